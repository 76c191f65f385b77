"""The constraints kept for one example, Algorithm 1's Sᵢ, with their dual variables.

A constraint is a labelling, or marginals if the oracle gives fractions. Ψ is never stored: the
violations are linear in the MRF, and transposing that gives the weights. The set has a fixed size.
When it is full, the constraint with the least weight joins a blend of earlier ones, which is a
valid constraint too, so no progress is lost.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jssvm.batching import Examples, put, take
from jssvm.inference import Inference
from jssvm.mrf import MRF, Marginals, finite, matmul
from jssvm.objective import Objective, Point, tiny
from jssvm.pytree import pytree

EDGE_WEIGHT = 0.5  # of edge marginals against node marginals, in the distance between constraints


@pytree
class WorkingSet:
    """Slot 0 is the true labelling, and the last slot is the blend."""

    found: Any  # labels [S − 1, V], or `Marginals` stacked S − 1 times
    blend: Marginals
    alpha: Array  # [S], on the simplex
    gram: Array  # [S, S]: ⟨μₛ, μₜ⟩

    def _scores(self, mrf: MRF) -> Array:
        score = mrf.allowed_value if isinstance(self.found, Marginals) else mrf.allowed_score
        return jnp.append(jax.vmap(score)(self.found), mrf.allowed_value(self.blend))

    def violations(self, mrf: MRF) -> Array:
        """H of each constraint, [S], in the loss-augmented `mrf`."""
        scores = self._scores(mrf)
        return scores - scores[0]

    def with_alpha(self, alpha: Array) -> "WorkingSet":
        """The set under other weights, put back on the simplex that rounding drifts from."""
        alpha = jnp.maximum(alpha, 0)
        return dataclasses.replace(self, alpha=alpha / alpha.sum(axis=-1, keepdims=True))

    def add(self, mrf: MRF, answer: Inference, wanted: Array, violations: Array) -> "WorkingSet":
        """The set with the oracle's answer, if `wanted`, in place of the least useful constraint."""
        alpha, gram = self.alpha, self.gram
        slots, idleness = jnp.arange(len(alpha)), -1 / (1 + violations.max() - violations)
        slot = 1 + jnp.argmin(jnp.where(alpha > 0, alpha, idleness)[1:-1])
        chosen, last = slots == slot, slots == slots[-1]

        moved = jnp.where(wanted, alpha[slot], 0)
        part = moved / jnp.maximum(moved + alpha[-1], tiny(alpha))
        old = take(self.found, slot)
        blend = jax.tree.map(lambda a, b: a + part * (b - a), self.blend, _marginals(mrf, old))
        gram += last[:, None] * part * (gram[slot] - gram[-1])
        gram += last * part * (gram[:, slot] - gram[:, -1])[:, None]
        alpha = jnp.where(chosen, alpha - moved, alpha + last * moved)

        new = answer.marginals if isinstance(self.found, Marginals) else answer.labels
        new = jax.tree.map(lambda a, b: jnp.where(wanted, a, b), new, old)
        grown = WorkingSet(put(self.found, slot, new), blend, alpha, gram)
        row = grown._scores(_as_scores(mrf, _marginals(mrf, new)))
        gram = jnp.where(chosen[:, None], row, jnp.where(chosen, row[:, None], gram))
        return dataclasses.replace(grown, gram=gram)

    def improved(self, centre: Array, gains: Array, steps: int) -> Array:
        """`alpha`, moved towards the maximum of gains·α − ½‖μ(α) − μ(centre)‖² on the simplex.

        Each step is a pairwise one: from the worst constraint that has weight to the best.
        """
        slots = jnp.arange(len(self.alpha))

        def move(_: int, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            alpha, slope = carry
            best, worst = jnp.argmax(slope), jnp.argmin(jnp.where(alpha > 0, slope, jnp.inf))
            bend = self.gram[best] - self.gram[worst]
            curvature = jnp.maximum(bend[best] - bend[worst], 1e-6)
            moved = jnp.minimum((slope[best] - slope[worst]) / curvature, alpha[worst])
            return alpha + moved * (slots == best) - moved * (slots == worst), slope - moved * bend

        slope = gains - jnp.sum(self.gram * (self.alpha - centre), axis=1)
        return jax.lax.fori_loop(0, steps, move, (self.alpha, slope))[0]


def _marginals(mrf: MRF, constraint: Any) -> Marginals:
    return constraint if isinstance(constraint, Marginals) else mrf.indicators(constraint)


def _as_scores(mrf: MRF, marginals: Marginals) -> MRF:
    """The MRF in which a constraint's score is its inner product with `marginals`."""
    return mrf.with_scores(marginals.node, EDGE_WEIGHT * marginals.edge)


def empty_sets(objective: Objective, size: int) -> tuple[WorkingSet, ...]:
    """For every example, `size` slots that all hold its true labelling."""

    def empty(mrf: MRF, example: Examples) -> WorkingSet:
        truth = mrf.indicators(example.truth)
        one = truth if getattr(objective.oracle, "fractional", True) else example.truth
        found = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (size - 1, *leaf.shape)), one)
        alpha = jax.nn.one_hot(0, size, dtype=mrf.node.dtype)
        gram = jnp.full((size, size), _as_scores(mrf, truth).allowed_value(truth))
        return WorkingSet(found, truth, alpha, gram)

    return objective.each(empty, objective.origin())


def violations(mrf: MRF, example: Examples, kept: WorkingSet) -> Array:
    """`WorkingSet.violations`, for `Objective.each`."""
    return kept.violations(mrf)


def mean_violation(mrf: MRF, example: Examples, kept: WorkingSet, alpha: Array) -> Array:
    """H at the marginals that `alpha` mixes, for `Objective.plane`."""
    return jnp.sum(alpha * kept.violations(mrf))


@pytree
class Survey:
    """What lines 5 to 9 of Algorithm 1 found for an example."""

    kept: WorkingSet
    proven: Array  # the largest violation is at most this
    seen: Array  # and at least this
    gap: Array  # `seen` less the mean violation under α: the example's part of the duality gap
    added: Array


def grow(
    objective: Objective, mrf: MRF, example: Examples, kept: WorkingSet, epsilon: Array | float
) -> Survey:
    """Calls the oracle, and keeps its answer if that beats the set by more than `epsilon`."""
    answer, proven, found = objective.separate(mrf, example)
    known = kept.violations(mrf)
    # The same constraint, scored twice, differs by rounding.
    noise = 8 * jnp.finfo(known.dtype).eps * jnp.abs(finite(answer.score))
    wanted = found > known.max() + epsilon + noise
    seen = jnp.maximum(found, known.max())
    gap = seen - matmul(kept.alpha, known)
    added = wanted & (example.share > 0)
    return Survey(kept.add(mrf, answer, wanted, known), proven, seen, gap, added)


def survey(
    objective: Objective, point: Point, sets: tuple[WorkingSet, ...], epsilon: Array | float = 0.0
) -> tuple[Survey, ...]:
    """`grow` for every example."""
    return objective.each(lambda *one: grow(objective, *one, epsilon), point, sets, chunked=True)
