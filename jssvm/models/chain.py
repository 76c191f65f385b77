"""Sequences: each node is joined to the next."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.models.base import Tabular, Unpacked, Weights, stack_padded, stack_rows
from jssvm.runtime.arrays import default_float, matmul
from jssvm.runtime.ragged import row_counts
from jssvm.structures import ChainMRF, chain_mrf


@dataclasses.dataclass(frozen=True)
class Chain(Tabular):
    """score = Σₜ xₜ·node[:, yₜ] + Σₜ edge[yₜ, yₜ₊₁], or Σₜ fₜ·edge[:, yₜ, yₜ₊₁] with edge features.

    An input is features [T, d], or a tuple of those and edge features [T − 1, F]. A data set is a
    list of inputs, of any lengths.

    Attributes:
      states: K.
      edge_features: F, or 0 for none.
      symmetric: whether (a, b) and (b, a) share their weight.
      forbidden: pairs of states (from, to) that never follow each other. From −1 is the start.
    """

    _: dataclasses.KW_ONLY
    forbidden: tuple[tuple[int, int], ...] = ()

    def __post_init__(self) -> None:
        pairs = tuple(sorted({(int(a), int(b)) for a, b in self.forbidden}))
        if not all(-1 <= a < self.states and 0 <= b < self.states for a, b in pairs):
            raise ValueError(f"forbidden must be pairs of states from 0 to {self.states - 1}")
        object.__setattr__(self, "forbidden", pairs)

    @property
    def may_forbid(self) -> bool:
        return bool(self.forbidden)

    @property
    def is_chain(self) -> bool:
        return True

    def graph(self, x: Any) -> tuple[np.ndarray, Any]:
        nodes, edge_features = x if self.edge_features else (x, None)
        return np.arange(nodes.shape[0] - 1)[:, None] + [0, 1], edge_features

    def transitions(self, edge: Any) -> np.ndarray | None:
        if self.edge_features:
            return None
        table = np.zeros((self.states + 1, self.states))
        table[:-1] = np.triu(edge) + np.triu(edge, 1).T if self.symmetric else edge
        table[*np.array(self.forbidden, int).reshape(-1, 2).T] = -np.inf
        return table

    def mrf(self, scores: Array, edge: Array, structure: tuple[Any, Array | None]) -> ChainMRF:
        length, edge_features = structure
        tables = self.edge_scores(edge, edge_features)
        if self.forbidden:
            barrier = np.zeros((self.states + 1, self.states), scores.dtype)
            barrier[*np.transpose(self.forbidden)] = -np.inf
            scores, tables = jnp.asarray(scores).at[0].add(barrier[-1]), tables + barrier[:-1]
        return chain_mrf(scores, tables, length=length)

    def unpack(self, inputs: Any) -> Unpacked:
        nodes = [x[0] for x in inputs] if self.edge_features else inputs
        lengths = row_counts(nodes)

        def stack(examples: np.ndarray, rows: int, edges: int) -> tuple:
            if not self.edge_features:
                return lengths[examples], None
            features = [inputs[i][1] for i in examples]
            return lengths[examples], stack_padded(features, rows - 1, 0, default_float())

        return Unpacked(stack_rows(nodes), np.stack([lengths, 0 * lengths], 1), stack, forest=True)

    def __call__(self, weights: Weights, x: Any) -> ChainMRF:
        nodes, edge_features = x if self.edge_features else (x, None)
        return self.mrf(matmul(nodes, weights.node), weights.edge, (None, edge_features))
