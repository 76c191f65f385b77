"""Products with sparse features in SciPy, which on a CPU are several times as fast as XLA's."""

import numpy as np
import scipy.sparse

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
    # In each block, a column takes the number of one of its entries. So no two blocks share one.
    columns, numbers = blocks.indices, np.empty(matrix.shape[1], blocks.indices.dtype)
    for start, end in zip(blocks.indptr[:-1:size], blocks.indptr[size::size], strict=True):
        numbers[columns[start:end]] = np.arange(start, end)
        columns[start:end] = numbers[columns[start:end]]
    apart = scipy.sparse.csr_array(
        (blocks.data, columns, blocks.indptr), (used * size, blocks.nnz + 1)
    )
    square, grams = apart @ apart.T, np.zeros((*rows.shape, size), matrix.dtype)
    stacked = square.data, square.indices % size, square.indptr
    scipy.sparse.csr_array(stacked, (used * size, size)).toarray(out=grams[:used].reshape(-1, size))
    return grams
