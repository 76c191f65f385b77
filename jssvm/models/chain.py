"""Sequences: each node is joined to the next."""

import dataclasses
import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.models.base import Tabular, Weights, stack_rows
from jssvm.models.packing import Unpacked
from jssvm.runtime.arrays import Matrix, default_float, matmul
from jssvm.runtime.padding import stacked, starts_of
from jssvm.runtime.pytree import Leaf
from jssvm.runtime.ragged import row_counts
from jssvm.structures import ChainMRF, chain_mrf


@dataclasses.dataclass(frozen=True)
class Chain(Tabular):
    """A model of sequences, in which each node is joined to the next.

        score(y) = Σₜ xₜ · node[:, yₜ] + Σₜ edge[yₜ, yₜ₊₁]

    With edge features fₜ, the second sum is `Σₜ fₜ · edge[:, yₜ, yₜ₊₁]`. The weights are `node`, of
    shape `[d, K]`, and `edge`, of shape `[K, K]` or `[F, K, K]`.

    An input is a feature matrix `[T, d]`, or a tuple of that matrix and edge features `[T − 1, F]`.
    A data set is a list of inputs, which may differ in length.

    Attributes:
      states: The number of states K.
      edge_features: The number of edge features F, or 0 for none.
      symmetric: Whether the transitions (a, b) and (b, a) share one weight.
      forbidden: The transitions (from, to) that may never occur. The pair (−1, k) forbids starting
        in state k, and (k, −1) forbids ending in it.
    """

    _: dataclasses.KW_ONLY
    forbidden: tuple[tuple[int, int], ...] = ()

    def __post_init__(self) -> None:
        pairs = tuple(sorted({(int(a), int(b)) for a, b in self.forbidden}))
        if not all(min(pair) >= -1 and 0 <= max(pair) < self.states for pair in pairs):
            raise ValueError(f"forbidden must be pairs of states from 0 to {self.states - 1}")
        object.__setattr__(self, "forbidden", pairs)

    @property
    def may_forbid(self) -> bool:
        return bool(self.forbidden)

    @property
    def is_chain(self) -> bool:
        return True

    @property
    def _barrier(self) -> np.ndarray:
        """[K + 1, K]: −∞ for a forbidden transition, else 0. Row K is the start."""
        barrier = np.zeros((self.states + 1, self.states + 1), default_float())
        barrier[*np.array(self.forbidden, int).reshape(-1, 2).T] = -np.inf
        return barrier[:, :-1]

    @property
    def never_last(self) -> np.ndarray | None:
        states = [a for a, b in self.forbidden if b < 0]
        return np.isin(np.arange(self.states), states) if states else None

    def forbidden_among(self, labels: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        before = np.roll(labels, 1)
        before[starts_of(nodes)] = -1
        wrong, last = self._barrier[before, labels] < 0, np.cumsum(nodes) - 1
        if self.never_last is not None:
            wrong[last] |= self.never_last[labels[last]]
        return np.repeat(np.arange(len(nodes)), nodes)[wrong]

    def graph(self, x: Any) -> tuple[np.ndarray, Matrix | None]:
        nodes, edge_features = x if self.edge_features else (x, None)
        return np.arange(nodes.shape[0] - 1)[:, None] + [0, 1], edge_features

    def transitions(self, edge: Leaf) -> np.ndarray | None:
        if self.edge_features:
            return None
        table = self._barrier.astype(float)
        table[:-1] += np.triu(edge) + np.triu(edge, 1).T if self.symmetric else edge
        return table

    def mrf(self, scores: Array, edge: Array, structure: tuple[Leaf, Array | None]) -> ChainMRF:
        length, edge_features = structure
        tables = self.edge_scores(edge, edge_features)
        if self.forbidden:
            barrier = self._barrier.astype(scores.dtype)
            scores, tables = jnp.asarray(scores).at[0].add(barrier[-1]), tables + barrier[:-1]
        if self.never_last is not None:
            last = jnp.arange(len(scores)) == (len(scores) if length is None else length) - 1
            scores = jnp.where(last[:, None] & self.never_last, -jnp.inf, scores)
        return chain_mrf(scores, tables, length=length)

    def unpack(self, inputs: Any) -> Unpacked:
        nodes = [x[0] for x in inputs] if self.edge_features else inputs
        lengths = row_counts(nodes)

        def stack(examples: np.ndarray, rows: int, edges: int) -> tuple:
            if not self.edge_features:
                return lengths[examples], None
            features = [inputs[i][1] for i in examples]
            return lengths[examples], stacked(features, rows - 1, 0, default_float())

        edge_features = functools.partial(self.all_edge_features, inputs, np.sum(lengths - 1))
        sizes = np.stack([lengths, 0 * lengths], 1)
        return Unpacked(stack_rows(nodes), sizes, stack, True, edge_features)

    def __call__(self, weights: Weights, x: Any) -> ChainMRF:
        nodes, edge_features = x if self.edge_features else (x, None)
        return self.mrf(matmul(nodes, weights.node), weights.edge, (None, edge_features))
