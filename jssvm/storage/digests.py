"""Fingerprints that tell whether a solver's state belongs to a problem."""

import functools
import hashlib
import re

import numpy as np
import scipy.sparse

from jssvm.runtime.arrays import Matrix


def digest(text: str, *matrices: Matrix) -> str:
    """A SHA-256 of the text and the arrays."""
    state = hashlib.sha256(text.encode())
    for matrix in matrices:
        sparse = scipy.sparse.issparse(matrix)
        for array in (matrix.data, matrix.indices, matrix.indptr) if sparse else (matrix,):
            state.update(f"{array.shape}{array.dtype}".encode())
            state.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return state.hexdigest()


def describe(value: object) -> str:
    """A description that is the same in every process: a function's has no address."""
    if isinstance(value, functools.partial):
        return f"{describe(value.func)}{describe(value.args)}{describe(value.keywords)}"
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
