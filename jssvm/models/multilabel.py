"""The multi-label MRF of Finley and Joachims, section 3.1."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.sparse
import scipy.special
from jax import Array

from jssvm.models.base import Model, Unpacked, Weights, is_forest, zeros
from jssvm.runtime.arrays import matmul
from jssvm.structures import BinaryMRF, binary_mrf


@dataclasses.dataclass(frozen=True)
class MultiLabel(Model):
    """A weight vector a label and one weight a pair: score = Σᵤ yᵤ wᵤ·x + Σᵤᵥ yᵤ yᵥ wᵤᵥ.

    An input is a feature vector [d], a data set a dense or sparse matrix [n, d]. The weights are
    `node` [d, L] and `edge` [E], in the order of `pairs`.

    Attributes:
      labels: L.
      edges: "full", "none" or pairs of labels. Order and repeats make no difference.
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
        """[E, 2]: the edges (u, v), with u < v."""
        if self.edges == "full":
            return np.transpose(np.triu_indices(self.labels, 1)).astype(np.int32)
        return np.array(() if self.edges == "none" else self.edges, np.int32).reshape(-1, 2)

    def zeros(self, features: int) -> Weights:
        return Weights(zeros(features, self.labels), zeros(len(self.pairs)))

    def mrf(self, scores: Array, edge: Array, structure: None) -> BinaryMRF:
        square = jnp.zeros((self.labels, self.labels), scores.dtype).at[*self.pairs.T].set(edge)
        return binary_mrf(scores[0], square)

    def unpack(self, inputs: Any) -> Unpacked:
        sizes = np.tile([1, 0], (inputs.shape[0], 1))
        forest, each = is_forest(self.labels, self.pairs), np.full((1, 1), len(sizes) ** 0.5)
        return Unpacked(inputs, sizes, forest=forest, edge_features=lambda: each)

    def __call__(self, weights: Weights, x: Array) -> BinaryMRF:
        return self.mrf(matmul(x[None], weights.node), weights.edge, None)


def chow_liu(labels: np.ndarray, *, sample_weight: np.ndarray | None = None) -> np.ndarray:
    """[L − 1, 2]: the spanning tree of greatest mutual information between 0/1 `labels` [n, L]."""
    on = scipy.sparse.csr_array(np.asarray(labels)).astype(float)
    weight = np.ones(on.shape[0]) if sample_weight is None else np.asarray(sample_weight, float)
    together = (on.T @ on.multiply(weight[:, None] / weight.sum())).tocsr()
    alone, count = together.diagonal(), on.shape[1]

    def entropy(*shares: np.ndarray) -> np.ndarray:
        return scipy.special.entr(np.maximum(shares, 0)).sum(0)

    # Prim's algorithm needs one label's information at a time, and so no table of all pairs.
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
