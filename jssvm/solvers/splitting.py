"""The local polytope as the meeting of two sets that are each easy to project on.

Every edge holds its own copy of its marginals. One set makes each copy valid by itself, the other
makes the copies agree. Arrays here cover a whole group of examples.
"""

import dataclasses
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.inference import polytope
from jssvm.inference.admm import project_consistent
from jssvm.inference.graph import edge_tables, sum_at_nodes
from jssvm.mrf import BinaryMRF, Marginals, PairwiseMRF

Parts = tuple[Array, Array]  # scores or marginals, for the nodes and for each edge


class Splitting(Protocol):
    """The operations on one group. Its MRFs come stacked, and so do its labels."""

    @property
    def axis(self) -> int:
        """Where the examples lie, in every array of parts or copies."""

    @property
    def node_step(self) -> Any:
        """Node marginals move by at most this times σθ."""

    @property
    def edge_step(self) -> float:
        """And edge marginals by this."""

    @property
    def first_sigma(self) -> float:
        """A step length to start with, where a wrong node costs 1."""

    def real_edges(self, mrfs: Any) -> Array:
        """[n, edges]: which are the model's."""

    def scores(self, mrf: Any) -> Parts:
        """One example's θ."""

    def indicators(self, mrf: Any, labels: Array) -> Parts:
        """One example's μ for a labelling."""

    def copies(self, marginals: Parts) -> Any:
        """Copies that agree with `marginals`."""

    def project(self, copies: Any) -> Any:
        """The nearest valid copies."""

    def agree(self, mrfs: Any, copies: Any, scores: Parts) -> Parts:
        """The marginals whose copies are nearest to `copies`, when pulled along `scores`."""

    def feasible(self, mrfs: Any, valid: Any) -> Parts:
        """A point of the polytope near the valid copies."""

    def bound(self, mrfs: Any, scores: Parts, multipliers: Any, labels: Array) -> Array:
        """[n]: at least the largest ⟨θ, μ − labels⟩ on the polytope, for any multipliers."""


_KAPPA = 3.0  # the weight of m against a and b in the distance between copies


@dataclasses.dataclass(frozen=True)
class BinarySplitting:
    """Edge (u, v) copies (μᵤ, μᵥ, μᵤᵥ) as (a, b, m), and equations 5 and 6 make those valid.

    Examples lie along the last axis, so that the projection is plain vector arithmetic. A label
    with no edge gets an edge to itself, with score 0.
    """

    labels: int
    pairs: np.ndarray  # [E, 2]

    axis = -1
    edge_step = 1 / _KAPPA

    @property
    def _ends(self) -> np.ndarray:
        alone = np.setdiff1d(np.arange(self.labels), self.pairs)
        return np.concatenate([self.pairs, np.stack([alone, alone], axis=1)]).T

    @property
    def _degree(self) -> np.ndarray:
        return np.bincount(self._ends.ravel(), minlength=self.labels)[:, None]

    @property
    def node_step(self) -> np.ndarray:
        return 1 / self._degree[:, 0]

    @property
    def first_sigma(self) -> float:
        return 0.4 * float(self._degree.mean()) ** 0.5

    def _mean(self, first: Array, second: Array) -> Array:
        u, v = self._ends
        sums = jax.ops.segment_sum(
            first, u, self.labels, indices_are_sorted=len(u) == len(self.pairs)
        )
        return sums.at[v].add(second) / self._degree.astype(first.dtype)

    def real_edges(self, mrfs: BinaryMRF) -> Array:
        return jnp.tile(self._ends[0] != self._ends[1], (len(mrfs.node), 1))

    def scores(self, mrf: BinaryMRF) -> Parts:
        return mrf.node - mrf.off, mrf.edge[*self._ends]

    def indicators(self, mrf: BinaryMRF, labels: Array) -> Parts:
        on = labels.astype(mrf.node.dtype)
        return on, on[self._ends[0]] * on[self._ends[1]]

    def copies(self, marginals: Parts) -> tuple[Array, Array, Array]:
        return marginals[0][self._ends[0]], marginals[0][self._ends[1]], marginals[1]

    def project(self, copies: Any) -> tuple[Array, Array, Array]:
        # Minimising over a and b leaves a convex function of m, whose slope is a maximum of lines.
        a, b, m = copies
        k = _KAPPA
        both = jnp.maximum(m, (2 * k * m + a + b - 1) * (1 / (2 * k + 1)))
        both = jnp.minimum(both, (k * m + jnp.minimum(a, b)) * (1 / (k + 1)))
        both = jnp.clip(jnp.minimum(both, (k * m + a + b) * (1 / (k + 2))), 0, 1)
        excess = jnp.maximum(jnp.maximum((a + b - 1 - both) / 2, jnp.maximum(a, b) - 1), 0)
        return jnp.clip(a - excess, both, 1), jnp.clip(b - excess, both, 1), both

    def agree(self, mrfs: Any, copies: Any, scores: Parts) -> Parts:
        a, b, m = copies
        node = self._mean(a, b) + scores[0] / self._degree.astype(a.dtype)
        return node, m + scores[1] * self.edge_step

    def feasible(self, mrfs: Any, valid: Any) -> Parts:
        node = jnp.clip(self._mean(*valid[:2]), 0, 1)
        a, b, m = self.copies((node, valid[2]))
        low, high = jnp.minimum(a, b), jnp.maximum(a, b)
        return node, jnp.clip(m, jnp.maximum(high - 1 + low, 0), low)  # in this order, exact

    def bound(self, mrfs: Any, scores: Parts, multipliers: Any, labels: Array) -> Array:
        # A label's score is shared out among its copies; each edge then takes its own best state.
        first, second, _ = multipliers
        missing = scores[0] / self._degree.astype(first.dtype) - self._mean(first, second)
        u, v = self._ends
        first, second, on = first + missing[u], second + missing[v], labels.T > 0
        both = first + second + scores[1]
        truth = jnp.where(on[u], jnp.where(on[v], both, first), jnp.where(on[v], second, 0))
        return jnp.sum(jnp.maximum(jnp.maximum(first, second), jnp.maximum(both, 0)) - truth, 0)


@dataclasses.dataclass(frozen=True)
class TableSplitting:
    """Every node and edge has a table. Valid means non-negative; agreeing is equation 10's
    consistency and normalisation.
    """

    axis = 0
    first_sigma = node_step = edge_step = 1.0

    def real_edges(self, mrfs: PairwiseMRF) -> Array:
        return mrfs.edges[..., 0] >= 0

    def scores(self, mrf: PairwiseMRF) -> Parts:
        return mrf.node, edge_tables(mrf)

    def indicators(self, mrf: PairwiseMRF, labels: Array) -> Parts:
        marginals = mrf.with_scores(*self.scores(mrf)).indicators(labels)
        return marginals.node, marginals.edge

    def copies(self, marginals: Parts) -> Parts:
        return marginals

    def project(self, copies: Parts) -> Parts:
        return jnp.maximum(copies[0], 0), jnp.maximum(copies[1], 0)

    def agree(self, mrfs: PairwiseMRF, copies: Parts, scores: Parts) -> Parts:
        target = Marginals(copies[0] + scores[0], copies[1] + scores[1])
        marginals, _ = jax.vmap(project_consistent)(mrfs, target)
        return marginals.node, marginals.edge

    def feasible(self, mrfs: PairwiseMRF, valid: Parts) -> Parts:
        marginals: Marginals = jax.vmap(polytope.repair)(mrfs, *valid)
        return marginals.node, marginals.edge

    def bound(self, mrfs: PairwiseMRF, scores: Parts, multipliers: Parts, labels: Array) -> Array:
        def one(mrf: PairwiseMRF, scores: Parts, multipliers: Parts, labels: Array) -> Array:
            # At the optimum, θₑ less its multiplier is the outer sum of the edge's two messages.
            # What a node's own multiplier then lacks is shared out among it and its edges.
            (node, edge), states = scores, mrf.node.shape[1]
            messages = polytope.end_sums(edge - multipliers[1]) / states
            messages -= messages.mean(axis=2, keepdims=True)
            parts = 1 + sum_at_nodes(mrf, jnp.ones_like(messages))
            messages -= ((node + sum_at_nodes(mrf, messages) - multipliers[0]) / parts)[mrf.edges]
            node, edge = node + sum_at_nodes(mrf, messages), edge - polytope.outer_sum(messages)
            # Term by term, a table whose best entry is the true one adds exactly 0.
            true_node, true_edge = self.indicators(mrf, labels)
            nodes = node.max(1) - jnp.sum(node * true_node, 1)
            edges = edge.max((1, 2)) - jnp.sum(edge * true_edge, (1, 2))
            return nodes.sum() + jnp.sum(edges * mrf.present)

        return jax.vmap(one)(mrfs, scores, multipliers, labels)
