"""The constraints kept for one example, Algorithm 1's Sᵢ, with their dual variables.

A constraint is a labelling, or marginals if the oracle gives fractions. Ψ is never stored: the
violations are linear in the MRF, and transposing that gives the weights. The set has a fixed size.
When it is full, the constraint with the least weight joins a blend of earlier ones, which is a
valid constraint too, so no progress is lost.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jssvm.inference import Inference
from jssvm.problems.batching import Examples, put
from jssvm.problems.objective import Objective, Point
from jssvm.runtime.arrays import finite, matmul, take, tiny
from jssvm.runtime.pytree import pytree
from jssvm.structures import MRF, Marginals

EDGE_WEIGHT = 0.5  # of edge marginals against node marginals, in the distance between constraints
_SIZES = (12, 24, 48, 96)


@pytree
class WorkingSet:
    """Slot 0 is the true labelling, and the last slot is the blend."""

    found: Any  # labels [S − 1, V], or `Marginals` stacked S − 1 times
    blend: Marginals  # as μ − y: beside the 1s of y, a small change would be rounded away
    alpha: Array  # [S], on the simplex
    gram: Array  # [S, S]: ⟨μₛ − y, μₜ − y⟩

    def violations(self, mrf: MRF) -> Array:
        """H of each constraint, [S], in the loss-augmented `mrf`."""
        score = mrf.allowed_value if isinstance(self.found, Marginals) else mrf.allowed_score
        scores = jax.vmap(score)(self.found)
        return jnp.append(scores - scores[0], mrf.allowed_value(self.blend))

    def with_alpha(self, alpha: Array) -> "WorkingSet":
        """The set under other weights, put back on the simplex that rounding drifts from."""
        alpha = jnp.maximum(alpha, 0)
        return dataclasses.replace(self, alpha=alpha / alpha.sum(axis=-1, keepdims=True))

    def add(self, mrf: MRF, answer: Inference, wanted: Array, violations: Array) -> "WorkingSet":
        """The set with the oracle's answer, if `wanted`, in place of the least useful one."""
        alpha, gram = self.alpha, self.gram
        slots, idleness = jnp.arange(len(alpha)), -1 / (1 + violations.max() - violations)
        slot = 1 + jnp.argmin(jnp.where(alpha > 0, alpha, idleness)[1:-1])
        chosen, last = slots == slot, slots == slots[-1]

        moved = jnp.where(wanted, alpha[slot], 0)
        part = moved / jnp.maximum(moved + alpha[-1], tiny(alpha))
        old, truth = take(self.found, slot), _marginals(mrf, take(self.found, 0))
        dropped = optax.tree.sub(_marginals(mrf, old), truth)
        blend = jax.tree.map(lambda a, b: a + part * (b - a), self.blend, dropped)
        gram += last[:, None] * part * (gram[slot] - gram[-1])
        gram += last * part * (gram[:, slot] - gram[:, -1])[:, None]
        alpha = jnp.where(chosen, alpha - moved, alpha + last * moved)

        new = answer.marginals if isinstance(self.found, Marginals) else answer.labels
        new = jax.tree.map(lambda a, b: jnp.where(wanted, a, b), new, old)
        grown = WorkingSet(put(self.found, slot, new), blend, alpha, gram)
        change = optax.tree.sub(_marginals(mrf, new), truth)
        # Under these scores, a constraint's violation is its inner product with the new one.
        row = grown.violations(mrf.with_scores(change.node, EDGE_WEIGHT * change.edge))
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

        slope = gains - jnp.sum(self.gram * (self.alpha - centre)[:, None], axis=0)
        return jax.lax.fori_loop(0, steps, move, (self.alpha, slope))[0]


def _marginals(mrf: MRF, constraint: Any) -> Marginals:
    return constraint if isinstance(constraint, Marginals) else mrf.indicators(constraint)


def expected_support(objective: Objective) -> float:
    """About how many constraints of an example can have weight at the optimum.

    Over all examples there are at most as many as weights, and few more than its node marginals.
    """
    examples = sum(len(group.rows) for group in objective.groups)
    marginals = max(mrf.node.size for mrf in objective.data.shapes(objective.zeros))
    return min(optax.tree.size(objective.zeros) / examples, marginals)


def _automatic_size(objective: Objective) -> int:
    """Room for the expected support, as far as the sets' Gram matrices and blends stay cheap."""
    counts = [len(group.rows) for group in objective.groups]
    shapes = objective.data.shapes(objective.zeros)
    cells = sum(n * (mrf.node.size + mrf.edge.size) for n, mrf in zip(counts, shapes, strict=True))
    most = min(expected_support(objective), (2**20 / sum(counts)) ** 0.5, 2**26 / cells)
    return max(size for size in _SIZES if size <= max(most, _SIZES[0]))


def empty_sets(objective: Objective, slots: int | None) -> tuple[WorkingSet, ...]:
    """For every example, `slots` places that all hold its true labelling."""
    size = slots or _automatic_size(objective)

    def empty(mrf: MRF, example: Examples) -> WorkingSet:
        truth = mrf.indicators(example.truth)
        one = truth if getattr(objective.oracle, "fractional", True) else example.truth
        found = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (size - 1, *leaf.shape)), one)
        alpha = jax.nn.one_hot(0, size, dtype=mrf.node.dtype)
        gram = jnp.zeros((size, size), alpha.dtype)
        return WorkingSet(found, optax.tree.zeros_like(truth), alpha, gram)

    return objective.each(empty, objective.origin())


def violations(mrf: MRF, example: Examples, kept: WorkingSet) -> Array:
    """`WorkingSet.violations`, for `Objective.each`."""
    return kept.violations(mrf)


def mean_violation(mrf: MRF, example: Examples, kept: WorkingSet, alpha: Array) -> Array:
    """H at the marginals that `alpha` mixes, for `Objective.plane`."""
    # Slot 0 adds nothing, but its α near 1 would drown the others in the transpose.
    return jnp.sum(alpha[1:] * kept.violations(mrf)[1:])


def stretched(
    objective: Objective, point: Point, sets: tuple[WorkingSet, ...]
) -> tuple[Point, list]:
    """`Objective.stretched` for the constraints in the sets."""
    known, losses = (objective.each(violations, at, sets) for at in (point, objective.origin()))

    def slack(scale: Array) -> list[Array]:
        # Judged a little short, a scale that leaves a constraint within rounding of tight loses.
        scale -= 64 * jnp.finfo(scale.dtype).eps
        return [
            (h + (scale - 1) * (h - loss)).max(1) for h, loss in zip(known, losses, strict=True)
        ]

    return objective.stretched(point, slack)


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
    one = functools.partial(grow, objective, epsilon=epsilon)
    return objective.each(one, point, sets, chunked=True)
