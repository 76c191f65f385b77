"""Several categorical outputs of one row: an MRF over the columns of y."""

import dataclasses
import itertools
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.sparse.csgraph
import scipy.special
from jax import Array

from jssvm.models.base import Model, Weights, is_forest, zeros
from jssvm.models.multilabel import MultiLabel
from jssvm.models.packing import Unpacked
from jssvm.runtime.arrays import Matrix, matmul
from jssvm.runtime.options import COUNT, require
from jssvm.runtime.padding import starts_of
from jssvm.structures.categorical import CategoricalMRF


@dataclasses.dataclass(frozen=True)
class MultiOutput(Model):
    """A model of several categorical outputs, with a weight table for each linked pair.

        score(y) = Σᵤ x · node[:, (u, yᵤ)] + Σᵤᵥ tableᵤᵥ[yᵤ, yᵥ]

    An input is a feature vector `[d]`, and a data set is a dense or sparse matrix `[n, d]`. A
    labelling holds a class number for each of the m output columns.

    `node` has shape `[d, Σ Kᵤ]`: the classes of the first column, then those of the second, and so
    on. `edge` has shape `[Σ Kᵤ Kᵥ]`: the tables, each flattened row by row, in the order of
    `links`.

    Attributes:
      classes: The number of classes Kᵤ of each column.
      edges: `"full"` for all pairs of columns, `"none"`, or a list of pairs of column numbers. The
        order of the pairs, and any repeats, are ignored.
    """

    classes: tuple[int, ...]
    _: dataclasses.KW_ONLY
    edges: Any = "full"

    def __post_init__(self) -> None:
        counted = np.ndim(self.classes) == 1 and all(map(COUNT.holds, self.classes))
        require(
            counted and len(self.classes) > 0,
            f"classes must list the number of classes of each column, not {self.classes!r}",
        )
        object.__setattr__(self, "classes", tuple(map(int, self.classes)))
        object.__setattr__(self, "edges", MultiLabel(len(self.classes), edges=self.edges).edges)

    @property
    def links(self) -> np.ndarray:
        """The pairs of columns (u, v) that have a table, with u < v, as an array `[E, 2]`."""
        return MultiLabel(len(self.classes), edges=self.edges).pairs

    @property
    def real(self) -> np.ndarray:
        """A mask `[m, K]` of the MRF's states that are classes, where K is the largest Kᵤ.

        Its True entries, in order, correspond to the columns of `node`.
        """
        return np.arange(max(self.classes)) < np.array(self.classes)[:, None]

    @property
    def coupled(self) -> np.ndarray:
        """For each edge weight, the two columns of `node` that it links: `[edge weights, 2]`."""
        first, second = self.real[self.links.T]
        link, a, b = np.nonzero(first[:, :, None] & second[:, None])
        return starts_of(self.classes)[self.links[link]] + np.c_[a, b]

    def tables(self, edge: Array) -> Array:
        """Converts the edge weights to tables `[E, K, K]`, padded with zeros."""
        first, second = self.real[self.links.T]
        return _spread(edge, first[:, :, None] & second[:, None, :], 0)

    def forbidden_among(self, labels: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        for example, column in np.argwhere(labels.reshape(len(nodes), -1) >= self.classes):
            last = self.classes[column] - 1
            raise ValueError(f"example {example}: the label of column {column} is not 0 to {last}")
        return np.zeros(0, int)

    def zeros(self, features: int) -> Weights:
        entries = np.array(self.classes)[self.links].prod(axis=1).sum()
        return Weights(zeros(features, sum(self.classes)), zeros(entries))

    def mrf(self, scores: Array, edge: Array, structure: None) -> CategoricalMRF:
        node = _spread(scores[0], self.real, -jnp.inf)
        return CategoricalMRF(node, jnp.asarray(self.links), self.tables(edge), self.classes)

    def unpack(self, inputs: Matrix) -> Unpacked:
        sizes = np.tile([1, 0], (inputs.shape[0], 1))
        forest, each = is_forest(len(self.classes), self.links), np.full((1, 1), len(sizes) ** 0.5)
        return Unpacked(inputs, sizes, forest=forest, edge_features=lambda: each)

    def __call__(self, weights: Weights, x: Array) -> CategoricalMRF:
        return self.mrf(matmul(x[None], weights.node), weights.edge, None)


def column_tree(states: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The spanning tree [m − 1, 2] of greatest mutual information between the columns.

    `states` is [n, m], with −1 for an unknown label, and `weight` is [n].
    """
    count, size = states.shape[1], max(states.max(), 0) + 1
    information = np.zeros((count, count))
    for u, v in itertools.combinations(range(count), 2):
        known = (states[:, u] >= 0) & (states[:, v] >= 0)
        joint = np.bincount(states[known, u] * size + states[known, v], weight[known], size**2)
        joint = joint.reshape(size, size) / (joint.sum() or 1)
        apart = np.outer(joint.sum(axis=1), joint.sum(axis=0))
        information[u, v] = 1 + scipy.special.rel_entr(joint, apart).sum()  # 0 would be no edge
    return np.transpose(scipy.sparse.csgraph.minimum_spanning_tree(-information).nonzero())


def _spread(values: Array, real: np.ndarray, fill: float) -> Array:
    """An array shaped like `real`, with the `values` in its true entries and `fill` elsewhere."""
    places = np.cumsum(real).reshape(real.shape) - 1
    return jnp.where(real, jnp.asarray(values)[places], fill)
