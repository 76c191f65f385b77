"""Pairwise networks whose graph comes with each example."""

import dataclasses
import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.models.base import Tabular, Weights, is_forest, stack_rows, zeros
from jssvm.models.packing import Unpacked
from jssvm.runtime.arrays import Matrix, default_float, matmul
from jssvm.runtime.padding import stacked, starts_of
from jssvm.structures import PairwiseMRF, pairwise_mrf


@dataclasses.dataclass(frozen=True)
class Graph(Tabular):
    """A model of graphs, in which each example has its own nodes and edges.

        score(y) = Σᵥ xᵥ · node[:, yᵥ] + Σᵤᵥ edge[yᵤ, yᵥ]

    With edge features fᵤᵥ, the second sum is `Σᵤᵥ fᵤᵥ · edge[:, yᵤ, yᵥ]`. The weights are `node`,
    of shape `[d, K]`, and `edge`, of shape `[K, K]` or `[F, K, K]`.

    An input is a tuple of node features `[V, d]`, edges `[E, 2]` and, if the model has them, edge
    features `[E, F]`. A data set is a list of inputs, which may differ in size. With one node and
    no edges, this is the multiclass SVM.

    Attributes:
      states: The number of states K.
      edge_features: The number of edge features F, or 0 for none.
      symmetric: Whether an edge scores the same in both directions.
      attractive: If True, an edge scores `fᵤᵥ · edge` when its two nodes agree, and 0 otherwise, so
        that graph cuts apply. `edge` then has shape `[F]`, and training keeps it non-negative. The
        edge features must be non-negative too. Without edge features, fᵤᵥ is the single number 1.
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

    def graph(self, x: Any) -> tuple[np.ndarray, Matrix | None]:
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
            ends = stacked([graphs[i] for i in examples], edges, -1, np.int32)
            if not self.edge_features:
                return ends, None
            return ends, stacked([inputs[i][2] for i in examples], edges, 0, default_float())

        starts = starts_of(sizes[:, 0])
        union = np.concatenate(graphs) + np.repeat(starts, sizes[:, 1])[:, None]
        matrix = stack_rows([x[0] for x in inputs])
        edge_features = functools.partial(self.all_edge_features, inputs, len(union))
        return Unpacked(matrix, sizes, stack, is_forest(matrix.shape[0], union), edge_features)

    def __call__(self, weights: Weights, x: Any) -> PairwiseMRF:
        structure = x[1], x[2] if self.edge_features else None
        return self.mrf(matmul(x[0], weights.node), weights.edge, structure)


def grid_edges(rows: int, columns: int, *, diagonals: bool = False) -> np.ndarray:
    """Lists the edges that join each cell of a grid to its neighbours on the right and below.

    Cells are numbered row by row, as in a flattened image.

    Args:
      rows: The height of the grid.
      columns: The width of the grid.
      diagonals: Whether to join diagonal neighbours too.

    Returns:
      Pairs of cell numbers, of shape `[E, 2]`.

    Examples:
      >>> grid_edges(2, 2).tolist()
      [[0, 1], [2, 3], [0, 2], [1, 3]]
    """
    cell = np.arange(rows * columns).reshape(rows, columns)
    ends = [(cell[:, :-1], cell[:, 1:]), (cell[:-1], cell[1:])]
    if diagonals:
        ends += [(cell[:-1, :-1], cell[1:, 1:]), (cell[:-1, 1:], cell[1:, :-1])]
    return np.concatenate([np.stack([a.ravel(), b.ravel()], axis=1) for a, b in ends])
