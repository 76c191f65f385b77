"""The local polytope of binary labels (Finley and Joachims, equations 4 to 6)."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.structures.polytope import Parts

if TYPE_CHECKING:
    from jssvm.structures.binary import BinaryMRF

_KAPPA = 3.0  # the weight of m against a and b in the distance between copies


@dataclasses.dataclass(frozen=True, eq=False)
class BinaryPolytope:
    """Edge (u, v) copies (μᵤ, μᵥ, μᵤᵥ) as (a, b, m), and equations 5 and 6 make those valid.

    Examples lie along the last axis, so that the projection is plain vector arithmetic. A label
    with no edge gets an edge to itself, with score 0.
    """

    labels: int
    pairs: np.ndarray  # [E, 2]

    axis = -1
    edge_step = 1 / _KAPPA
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
