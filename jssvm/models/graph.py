"""Pairwise networks whose graph comes with each example."""

import dataclasses
import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.models.base import Tabular, Unpacked, Weights, is_forest, stack_padded, stack_rows, zeros
from jssvm.runtime.arrays import default_float, matmul
from jssvm.structures import PairwiseMRF, pairwise_mrf


@dataclasses.dataclass(frozen=True)
class Graph(Tabular):
    """score = Σᵥ xᵥ·node[:, yᵥ] + Σᵤᵥ edge[yᵤ, yᵥ], or Σᵤᵥ fᵤᵥ·edge[:, yᵤ, yᵥ] with edge features.

    An input is (features [V, d], edges [E, 2]), followed by edge features [E, F] if there are
    any. A data set is a list of inputs, of any sizes. One node and no edge is the multiclass SVM.

    Attributes:
      states: K.
      edge_features: F, or 0 for none.
      symmetric: whether an edge's direction makes no difference.
      attractive: whether an edge scores fᵤᵥ·edge if its ends agree, and else 0. Then `edge` is [F],
        neither it nor fᵤᵥ is negative, and graph cuts apply. Without features fᵤᵥ is a single 1.
    """

    attractive: bool = dataclasses.field(default=False, kw_only=True)

    @property
    def nonnegative(self) -> Weights | None:
        return Weights(False, True) if self.attractive else None

    @property
    def edge_uses(self) -> int:
        return self.states if self.attractive else super().edge_uses

    def zeros(self, features: int) -> Weights:
        if not self.attractive:
            return super().zeros(features)
        return Weights(zeros(features, self.states), zeros(self.edge_features or 1))

    def tables(self, edge: Array) -> Array:
        if not self.attractive:
            return super().tables(edge)
        diagonals = edge[:, None, None] * jnp.eye(self.states, dtype=edge.dtype)
        return diagonals if self.edge_features else diagonals[0]

    def graph(self, x: Any) -> tuple[np.ndarray, Any]:
        return np.asarray(x[1], np.int64).reshape(-1, 2), x[2] if self.edge_features else None

    def mrf(self, scores: Array, edge: Array, structure: tuple[Array, Array | None]) -> PairwiseMRF:
        edges, edge_features = structure
        tables = self.edge_scores(edge, edge_features)
        return pairwise_mrf(scores, edges, tables, attractive=self.attractive)

    def unpack(self, inputs: Any) -> Unpacked:
        graphs = [np.asarray(x[1], np.int64).reshape(-1, 2) for x in inputs]
        sizes = np.array([(x[0].shape[0], len(g)) for x, g in zip(inputs, graphs, strict=True)])
        for i, (graph, nodes) in enumerate(zip(graphs, sizes[:, 0], strict=True)):
            wrong = ((graph < 0) | (graph >= nodes)).any(axis=1) | (graph[:, 0] == graph[:, 1])
            if wrong.any():
                raise ValueError(
                    f"example {i}: edge {graph[wrong][0].tolist()} must join two different nodes "
                    f"from 0 to {nodes - 1}"
                )
            if self.attractive and self.edge_features:
                for edge, feature in np.argwhere(np.asarray(inputs[i][2]) < 0):
                    raise ValueError(
                        f"example {i}, edge {edge}, feature {feature} is negative: attractive "
                        "edges need features >= 0, such as exp(-distance)"
                    )

        def stack(examples: np.ndarray, rows: int, edges: int) -> tuple:
            ends = stack_padded([graphs[i] for i in examples], edges, -1, np.int32)
            if not self.edge_features:
                return ends, None
            return ends, stack_padded([inputs[i][2] for i in examples], edges, 0, default_float())

        starts = np.cumsum(sizes[:, 0]) - sizes[:, 0]
        union = np.concatenate(graphs) + np.repeat(starts, sizes[:, 1])[:, None]
        matrix = stack_rows([x[0] for x in inputs])
        edge_features = functools.partial(self.all_edge_features, inputs, len(union))
        return Unpacked(matrix, sizes, stack, is_forest(matrix.shape[0], union), edge_features)

    def __call__(self, weights: Weights, x: Any) -> PairwiseMRF:
        structure = x[1], x[2] if self.edge_features else None
        return self.mrf(matmul(x[0], weights.node), weights.edge, structure)


def grid_edges(rows: int, columns: int, *, diagonals: bool = False) -> np.ndarray:
    """[E, 2]: each cell of a grid, numbered row by row, to its neighbours right and below.

    >>> grid_edges(2, 2).tolist()
    [[0, 1], [2, 3], [0, 2], [1, 3]]
    """
    cell = np.arange(rows * columns).reshape(rows, columns)
    ends = [(cell[:, :-1], cell[:, 1:]), (cell[:-1], cell[1:])]
    if diagonals:
        ends += [(cell[:-1, :-1], cell[1:, 1:]), (cell[:-1, 1:], cell[1:, :-1])]
    return np.concatenate([np.stack([a.ravel(), b.ravel()], axis=1) for a, b in ends])
