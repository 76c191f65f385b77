"""The multi-label MRF of Finley and Joachims, section 3.1."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.sparse
import scipy.special
from jax import Array

from jssvm.models.base import Model, Weights, is_forest, zeros
from jssvm.models.packing import Unpacked
from jssvm.runtime.arrays import Matrix, matmul
from jssvm.structures import BinaryMRF, binary_mrf


@dataclasses.dataclass(frozen=True)
class MultiLabel(Model):
    """A model of binary labels, with a weight vector for each label and a weight for each edge.

        score(y) = Σᵤ yᵤ (x · node[:, u]) + Σᵤᵥ yᵤ yᵥ wᵤᵥ

    The weights are `node`, of shape `[d, L]`, and `edge`, of shape `[E]`, which holds the wᵤᵥ in
    the order of `pairs`. An input is a feature vector `[d]`, and a data set is a dense or sparse
    matrix `[n, d]`.

    Attributes:
      labels: The number of labels L.
      edges: `"full"` for all pairs of labels, `"none"`, or a list of pairs of label numbers. The
        order of the pairs, and any repeats, are ignored.
    """

    labels: int
    _: dataclasses.KW_ONLY
    edges: Any = "full"

    def __post_init__(self) -> None:
        if isinstance(self.edges, str):
            if self.edges not in ("full", "none"):
                raise ValueError(f'edges must be "full", "none" or pairs, not {self.edges!r}')
            return
        pairs = np.asarray(self.edges)
        if pairs.size and (pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu"):
            raise ValueError("edges must be pairs of label numbers, such as [(0, 1), (1, 2)]")
        for u, v in pairs.tolist():
            if u == v or not (0 <= u < self.labels and 0 <= v < self.labels):
                raise ValueError(
                    f"edge ({u}, {v}) must join two different labels from 0 to {self.labels - 1}"
                )
        unique = {(min(pair), max(pair)) for pair in pairs.tolist()}
        object.__setattr__(self, "edges", tuple(sorted(unique)))

    @property
    def pairs(self) -> np.ndarray:
        """The edges (u, v), with u < v, as an array `[E, 2]`."""
        if self.edges == "full":
            return np.transpose(np.triu_indices(self.labels, 1)).astype(np.int32)
        return np.array(() if self.edges == "none" else self.edges, np.int32).reshape(-1, 2)

    def zeros(self, features: int) -> Weights:
        return Weights(zeros(features, self.labels), zeros(len(self.pairs)))

    def mrf(self, scores: Array, edge: Array, structure: None) -> BinaryMRF:
        square = jnp.zeros((self.labels, self.labels), scores.dtype).at[*self.pairs.T].set(edge)
        return binary_mrf(scores[0], square)

    def unpack(self, inputs: Matrix) -> Unpacked:
        sizes = np.tile([1, 0], (inputs.shape[0], 1))
        forest, each = is_forest(self.labels, self.pairs), np.full((1, 1), len(sizes) ** 0.5)
        return Unpacked(inputs, sizes, forest=forest, edge_features=lambda: each)

    def __call__(self, weights: Weights, x: Array) -> BinaryMRF:
        return self.mrf(matmul(x[None], weights.node), weights.edge, None)


def chow_liu(labels: np.ndarray, *, sample_weight: np.ndarray | None = None) -> np.ndarray:
    """Finds the spanning tree over the labels with the greatest total mutual information.

    Pass the result as `edges` to get a multi-label model in which exact inference is fast.

    Args:
      labels: A dense matrix of 0s and 1s, of shape `[n, L]`.
      sample_weight: The weight of each row, of shape `[n]`. By default all are equal.

    Returns:
      The tree's edges (u, v), with u < v, of shape `[L − 1, 2]`.
    """
    on = scipy.sparse.csr_array(np.asarray(labels)).astype(float)
    weight = np.ones(on.shape[0]) if sample_weight is None else np.asarray(sample_weight, float)
    together = (on.T @ on.multiply(weight[:, None] / weight.sum())).tocsr()
    alone, count = together.diagonal(), on.shape[1]

    def entropy(*shares: np.ndarray) -> np.ndarray:
        return scipy.special.entr(np.maximum(shares, 0)).sum(0)

    # Prim's algorithm needs one row of mutual information at a time, so no L × L table is built.
    own, outside = entropy(alone, 1 - alone), np.ones(count, bool)
    best, parent, label = np.full(count, -np.inf), np.zeros(count, int), 0
    for _ in range(count - 1):
        outside[label], both, share = False, together[[label]].toarray()[0], alone[label]
        joint = entropy(both, share - both, alone - both, 1 - share - alone + both)
        information = own[label] + own - joint
        closer = outside & (information > best)
        best[closer], parent[closer] = information[closer], label
        label = int(np.argmax(np.where(outside, best, -np.inf)))
    return np.unique(np.sort(np.c_[parent, np.arange(count)][1:]), axis=0).astype(np.int32)
