"""The local polytope of binary labels (Finley and Joachims, equations 4 to 6)."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.runtime.arrays import tiny
from jssvm.structures.polytope import Parts

if TYPE_CHECKING:
    from jssvm.structures.binary import BinaryMRF

Copies = tuple[Array, Array, Array]  # (a, b, m), each [edges, n]

KAPPA = 3.0  # the weight of m against a and b in the distance between copies
# Iterations of `shared_by_room`. More would tighten the bound only for labels about to turn on.
_ROUNDS = 6


def project(a: Array, b: Array, m: Array) -> tuple[Array, Array, Array]:
    """The nearest (μᵤ, μᵥ, μᵤᵥ) that obey equations 5 and 6."""
    # Minimising over a and b leaves a convex function of m, whose slope is a maximum of lines.
    k = KAPPA
    both = jnp.maximum(m, (2 * k * m + a + b - 1) * (1 / (2 * k + 1)))
    both = jnp.minimum(both, (k * m + jnp.minimum(a, b)) * (1 / (k + 1)))
    both = jnp.clip(jnp.minimum(both, (k * m + a + b) * (1 / (k + 2))), 0, 1)
    excess = jnp.maximum(jnp.maximum((a + b - 1 - both) / 2, jnp.maximum(a, b) - 1), 0)
    return jnp.clip(a - excess, both, 1), jnp.clip(b - excess, both, 1), both


def feasible(a: Array, b: Array, m: Array) -> Array:
    """The μᵤᵥ nearest to m that μᵤ = a and μᵥ = b allow."""
    low, high = jnp.minimum(a, b), jnp.maximum(a, b)
    return jnp.clip(m, jnp.maximum(high - 1 + low, 0), low)  # in this order, exact


def shares(score: Array, first: Array, second: Array) -> tuple[Array, Array, Array]:
    """Returns (p, q, r) such that score · μᵤᵥ ≤ p μᵤ + q μᵥ + r on the polytope.

    A positive score is split between the two labels, since μᵤᵥ is at most μᵤ and μᵥ. For a negative
    score, r is the multiplier of μᵤᵥ ≥ μᵤ + μᵥ − 1. The bound is tight if `first` and `second` are
    the optimal multipliers of the two copies.
    """
    positive = jnp.maximum(score, 0)
    own = jnp.clip((score - first + second) / 2, 0, positive)
    constant = jnp.clip((first + second) / 2, 0, positive - score)
    return own - constant, positive - own - constant, constant


def edge_slack(score: Array, shares: tuple[Array, ...], first: Array, second: Array) -> Array:
    """By how much the `shares` exceed the score at the labels `first` and `second`."""
    p, q, r = shares
    both = jnp.maximum(-score, 0) - r
    return jnp.where(first > 0, jnp.where(second > 0, both, p + r), jnp.where(second > 0, q + r, r))


def shared_by_room(room: Array, scores: Array, u: Array, v: Array) -> Array:
    """Splits the edge `scores` [edges, n] ≥ 0 between their ends, and returns each label's sum.

    Any split gives a bound, which is tight if no label's sum exceeds its `room` [L, n]. Each edge
    is split in the ratio of the room s that its ends have left, where s is the fixed point of

        sᵤ = roomᵤ / (1 + Σᵥ scoreᵤᵥ / (sᵤ + sᵥ)).

    This is the maximum-entropy split, so it fits whenever any split does. It also needs no
    multiplier per edge.
    """
    room = jnp.maximum(room, tiny(room))

    def refine(_: int, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        left = carry[0]
        ratios = scores / (left[u] + left[v])
        sums = jnp.zeros_like(left).at[u].add(ratios).at[v].add(ratios)
        return jnp.maximum(room / (1 + sums), tiny(room)), left * sums

    return jax.lax.fori_loop(0, _ROUNDS, refine, (room, room))[1]


@dataclasses.dataclass(frozen=True, eq=False)
class BinaryPolytope:
    """The `LocalPolytope` of binary labels.

    Edge (u, v) has copies (a, b, m) of (μᵤ, μᵥ, μᵤᵥ), which are valid if they obey equations 5 and
    6. Examples lie along the last axis, so that the projection is plain vector arithmetic. A label
    without edges gets an edge to itself, with score 0.
    """

    labels: int
    pairs: np.ndarray  # [E, 2]

    axis = -1
    edge_step = 1 / KAPPA
    normalised = False

    def __hash__(self) -> int:
        return hash((self.labels, len(self.pairs)))

    def __eq__(self, other: Any) -> bool:
        return hash(self) == hash(other) and np.array_equal(self.pairs, other.pairs)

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

    def copies(self, marginals: Parts) -> Copies:
        return marginals[0][self._ends[0]], marginals[0][self._ends[1]], marginals[1]

    def project(self, copies: Copies) -> Copies:
        return project(*copies)

    def agree(self, mrfs: BinaryMRF, copies: Copies, scores: Parts) -> Parts:
        a, b, m = copies
        node = self._mean(a, b) + scores[0] / self._degree.astype(a.dtype)
        return node, m + scores[1] * self.edge_step

    def feasible(self, mrfs: BinaryMRF, valid: Copies) -> Parts:
        node = jnp.clip(self._mean(*valid[:2]), 0, 1)
        return node, feasible(*self.copies((node, valid[2])))

    def covariance(self, node: Array, scores: Array) -> Array:
        return node * (1 - node) * scores

    def bound(self, mrfs: BinaryMRF, scores: Parts, multipliers: Copies, labels: Array) -> Array:
        # A label's score is shared out among its copies; each edge then takes its own best state.
        first, second, _ = multipliers
        missing = scores[0] / self._degree.astype(first.dtype) - self._mean(first, second)
        u, v = self._ends
        first, second, on = first + missing[u], second + missing[v], labels.T > 0
        both = first + second + scores[1]
        truth = jnp.where(on[u], jnp.where(on[v], both, first), jnp.where(on[v], second, 0))
        return jnp.sum(jnp.maximum(jnp.maximum(first, second), jnp.maximum(both, 0)) - truth, 0)
