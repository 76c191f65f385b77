"""The edge weights of binary labels, in the forms that bounds on the host use."""

import functools

import numpy as np
import scipy.sparse

from jssvm.models.base import is_forest
from jssvm.runtime.arrays import Matrix, default_float

_SPARSE_BELOW = 0.05  # the share of pairs with an edge at which a sparse product beats BLAS
_MOST_RANKED = 64  # of a label's attractions; a sum of more is close to that of all


class Couplings:
    """The score W[u, v] of each pair of labels being on. Each form is made when first used."""

    def __init__(self, labels: int, pairs: np.ndarray, weights: np.ndarray) -> None:
        self.labels, self.forest = labels, is_forest(labels, pairs)
        self.size = float(np.abs(weights).sum())
        self._pairs, self._weights = pairs, weights

    @functools.cached_property
    def upper(self) -> np.ndarray:
        """[L, L], strictly upper."""
        return self._upper(self._weights).astype(default_float()).toarray()

    @functools.cached_property
    def attraction(self) -> Matrix:
        """[L, L], symmetric: max(W, 0)."""
        return self._symmetric(np.maximum(self._weights, 0))

    @functools.cached_property
    def repulsion(self) -> Matrix:
        """[L, L], symmetric: min(W, 0)."""
        return self._symmetric(np.minimum(self._weights, 0))

    @functools.cached_property
    def strongest(self) -> np.ndarray:
        """Row k is the sum of each label's k largest attractions, and the last row that of all."""
        sums, rows = np.zeros((_MOST_RANKED + 1, self.labels)), self.attraction
        if scipy.sparse.issparse(rows):
            rows = np.split(rows.data, rows.indptr[1:-1])
        for label, row in enumerate(rows):
            largest = np.sort(row)[::-1][: _MOST_RANKED - 1]
            sums[1:, label] = row.sum()
            sums[1 : len(largest) + 1, label] = largest.cumsum()
        return sums

    def _upper(self, weights: np.ndarray) -> scipy.sparse.csr_array:
        return scipy.sparse.csr_array((weights, tuple(self._pairs.T)), (self.labels,) * 2, float)

    def _symmetric(self, weights: np.ndarray) -> Matrix:
        upper = self._upper(weights)
        both = upper + upper.T
        return both if 2 * len(weights) < _SPARSE_BELOW * self.labels**2 else both.toarray()
