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
from jssvm.inference.graph import edge_tables, sum_at_nodes
from jssvm.mrf import BinaryMRF, Marginals, PairwiseMRF, finite

Parts = tuple[Array, Array]  # scores or marginals, for the nodes and for each edge


class Splitting(Protocol):
    """The operations on one group. Its MRFs come stacked, and so do its labels."""

    axis: int  # of the examples, in every array of parts or copies
    node_step: float  # node marginals move by at most this times σθ
    edge_step: float

    def scores(self, mrf: Any) -> Parts:
        """One example's finite θ."""

    def indicators(self, mrf: Any, labels: Array) -> Parts:
        """One example's μ for a labelling."""

    def copies(self, marginals: Parts) -> Any:
        """Copies that agree with `marginals`."""

    def project(self, mrfs: Any, copies: Any) -> Any:
        """The nearest valid copies."""

    def agree(self, mrfs: Any, copies: Any, scores: Parts) -> Parts:
        """The marginals whose copies are nearest to `copies`, when pulled along `scores`."""

    def feasible(self, mrfs: Any, valid: Any) -> Parts:
        """A point of the polytope near the valid copies."""

    def bound(self, mrfs: Any, scores: Parts, multipliers: Any, labels: Array) -> Array:
        """[n]: at least the largest ⟨θ, μ − labels⟩ on the polytope, for any multipliers."""


KAPPA = 3.0


@dataclasses.dataclass(frozen=True)
class BinarySplitting:
    """Edge (u, v) copies (μᵤ, μᵥ, μᵤᵥ) as (a, b, m), and equations 5 and 6 make those valid.

    Examples lie along the last axis, so that the projection is plain vector arithmetic. A label
    with no edge gets an edge to itself, with score 0.
    """

    labels: int
    pairs: np.ndarray  # [E, 2]

    axis = -1
    edge_step = 1 / KAPPA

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

    def _mean(self, first: Array, second: Array) -> Array:
        u, v = self._ends
        sums = jax.ops.segment_sum(
            first, u, self.labels, indices_are_sorted=len(u) == len(self.pairs)
        )
        return sums.at[v].add(second) / self._degree.astype(first.dtype)

    def scores(self, mrf: BinaryMRF) -> Parts:
        return mrf.node - mrf.off, mrf.edge[*self._ends]

    def indicators(self, mrf: BinaryMRF, labels: Array) -> Parts:
        on = labels.astype(mrf.node.dtype)
        return on, on[self._ends[0]] * on[self._ends[1]]

    def copies(self, marginals: Parts) -> tuple[Array, Array, Array]:
        return marginals[0][self._ends[0]], marginals[0][self._ends[1]], marginals[1]

    def project(self, mrfs: Any, copies: Any) -> tuple[Array, Array, Array]:
        # Minimising over a and b leaves a convex function of m, whose slope is a maximum of lines.
        a, b, m = copies
        k = KAPPA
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
        return node, jnp.clip(m, jnp.maximum(a + b - 1, 0), jnp.minimum(a, b))

    def bound(self, mrfs: Any, scores: Parts, multipliers: Any, labels: Array) -> Array:
        # Each label's score is shared out among its copies; each edge then takes its own best state.
        first, second, _ = multipliers
        missing = scores[0] / self._degree.astype(first.dtype) - self._mean(first, second)
        u, v = self._ends
        first, second, on = first + missing[u], second + missing[v], labels.T > 0
        both = first + second + scores[1]
        truth = jnp.where(on[u], jnp.where(on[v], both, first), jnp.where(on[v], second, 0))
        return jnp.sum(jnp.maximum(jnp.maximum(first, second), jnp.maximum(both, 0)) - truth, 0)


OMEGA = 0.5


@dataclasses.dataclass(frozen=True)
class TableSplitting:
    """Every node and edge has a table. Valid means non-negative; agreeing is equation 10's
    consistency and normalisation.
    """

    axis = 0
    node_step = 1 / OMEGA
    edge_step = 1.0

    def scores(self, mrf: PairwiseMRF) -> Parts:
        return finite(mrf.node), jnp.where(mrf.present[:, None, None], finite(edge_tables(mrf)), 0)

    def indicators(self, mrf: PairwiseMRF, labels: Array) -> Parts:
        marginals = mrf.with_scores(*self.scores(mrf)).indicators(labels)
        return marginals.node, marginals.edge

    def copies(self, marginals: Parts) -> Parts:
        return marginals

    def project(self, mrfs: PairwiseMRF, copies: Parts) -> Parts:
        return jnp.maximum(copies[0], 0), jnp.maximum(copies[1], 0)

    def agree(self, mrfs: PairwiseMRF, copies: Parts, scores: Parts) -> Parts:
        def one(mrf: PairwiseMRF, node: Array, edge: Array) -> Parts:
            # Changing a table's row sums by δ costs ‖δ‖²/K, so a node takes a weighted mean.
            states, sums = node.shape[1], polytope.end_sums(edge)
            degree = sum_at_nodes(mrf, jnp.ones_like(sums[..., :1]))
            node = (OMEGA * node + sum_at_nodes(mrf, sums) / states) / (OMEGA + degree / states)
            node += (1 - node.sum(axis=1, keepdims=True)) / states
            lack = node[mrf.edges] - sums
            lack -= lack.mean(axis=2, keepdims=True) / 2
            return node, (edge + polytope.outer_sum(lack / states)) * mrf.present[:, None, None]

        return jax.vmap(one)(mrfs, copies[0] + scores[0] / OMEGA, copies[1] + scores[1])

    def feasible(self, mrfs: PairwiseMRF, valid: Parts) -> Parts:
        marginals: Marginals = jax.vmap(polytope.repair)(mrfs, *valid)
        return marginals.node, marginals.edge

    def bound(self, mrfs: PairwiseMRF, scores: Parts, multipliers: Parts, labels: Array) -> Array:
        def one(mrf: PairwiseMRF, difference: Array, labels: Array) -> Array:
            # At the optimum, θₑ less its multiplier is the outer sum of the edge's two messages.
            messages = polytope.end_sums(difference) / difference.shape[1]
            return polytope.upper_bound(mrf, messages) - mrf.score(labels)

        return jax.vmap(one)(mrfs, scores[1] - multipliers[1], labels)
