"""Products with sparse features in SciPy, which on a CPU are several times as fast as XLA's."""

import functools
import itertools

import numpy as np
import scipy.sparse
import threadpoolctl

from jssvm.runtime.arrays import Matrix

_SPARSE_SHARE = 0.1  # of a change's entries: up to here, a product pays for skipping its zeros


def transpose(matrix: Matrix, change: np.ndarray) -> np.ndarray:
    """Xᵀ δ for δ [N, K], at a cost set by the entries of δ that are not zero."""
    entries = np.flatnonzero(change != 0)
    if len(entries) > _SPARSE_SHARE * change.size:
        return matrix.T @ change
    row, state = (i.astype(matrix.indptr.dtype) for i in np.divmod(entries, change.shape[1]))
    support = scipy.sparse.csr_array((change.ravel()[entries], (state, row)), change.shape[::-1])
    return (support @ matrix).T.toarray(order="C")


def block_grams(matrix: Matrix, rows: np.ndarray, used: int) -> np.ndarray:
    """[B, R, R]: X Xᵀ for the first `used` blocks of `rows` [B, R], and zeros for the others."""
    blocks, size = matrix[rows[:used].ravel()], rows.shape[1]
    row = np.repeat(np.arange(used * size) % size, np.diff(blocks.indptr))
    numbers, grams = (
        np.empty(matrix.shape[1], np.int32),
        np.zeros((*rows.shape, size), matrix.dtype),
    )
    with _blas().limit(limits=1):  # its threads would fight XLA's over such small products
        for gram, ends in zip(grams, itertools.pairwise(blocks.indptr[::size]), strict=False):
            # Only the few columns that occur twice in a block count off the diagonal.
            own = slice(*ends)
            columns, values = blocks.indices[own].astype(np.intp), blocks.data[own]
            numbers[columns] = np.arange(len(columns))
            entry = numbers[columns]  # the same for all of a column
            repeated = np.bincount(entry, minlength=1) > 1
            dense = np.zeros((size, np.count_nonzero(repeated) + 1), matrix.dtype)
            dense[row[own], (np.cumsum(repeated) * repeated)[entry]] = values
            np.matmul(dense[:, 1:], dense[:, 1:].T, out=gram)
            np.fill_diagonal(gram, np.bincount(row[own], values**2, size))
    return grams


_blas = functools.cache(threadpoolctl.ThreadpoolController)
