"""Algorithm 1's working sets Sᵢ: each example's constraints so far, with their dual variables α.

A set has a fixed number of slots. Slot 0 is the true output, with Δ = 0 and δ = 0, and an empty
slot is a copy of it. When a set is full, the two constraints with the smallest α are merged into
their weighted mean. That mean is a valid constraint too, so no progress is lost.

All δ share one list of fixed capacity, in `pieces.py`. A constraint that does not fit waits for a
later step, which delays convergence but never makes a bound false. `demand` then rises above 1, and
`solve` enlarges the list.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jssvm.problems.certificate import best_scale, rounding, trial_scales
from jssvm.problems.constraints import Constraints
from jssvm.problems.margin import MarginProblem, Point
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float, round_up
from jssvm.runtime.loops import indices
from jssvm.runtime.pytree import per_device, pytree, static
from jssvm.solvers.pieces import (
    PIECE,
    Edit,
    Pieces,
    capacity_for,
    combinations,
    matched,
    merged,
    pieces_for,
)

_SIZES = (12, 24, 48, 96)  # there are few sizes, so that similar problems share compiled programs
_MOST_GRAM_ENTRIES = 2**17  # of all sets: past this, larger sets cost more than they save
_IDLE_SOLVES = 3  # a constraint whose α stays 0 for this many solves of the QP is dropped
# The constraints of a set overlap, so they touch about this share of the sum of their parts.
_DISTINCT_SHARE = 1 / 4
# Limits on the list's initial capacity, in values. Growing means compiling again, so the list gets
# spare room up to the first limit. It exceeds the second only by growing.
_GENEROUS_VALUES, _MOST_FIRST_VALUES = 2**23, 2**25
# the list grows at most 4 times at once, since early constraints are atypically large
_MOST_GROWTH = 4
_LEAST_LONGEST = 4096  # one example may always have at least this many parts


def _parts(problem: MarginProblem, constraints: float) -> int:
    """Returns the most parts that can be touched if each example has that many `constraints`."""
    each = ((e.examples, min(e.parts, math.ceil(constraints * e.entries))) for e in problem.extents)
    return sum(count * PIECE * int(pieces_for(parts)) for count, parts in each)


def _most_parts(problem: MarginProblem) -> int:
    return _parts(problem, max(extent.parts for extent in problem.extents))


def _first_room(problem: MarginProblem, slots: int, constraints: float) -> int:
    """Returns the initial capacity in parts. Every pass writes the whole list, so spare room costs
    time as well as memory."""
    if (most := _most_parts(problem)) * slots <= _GENEROUS_VALUES // 2:
        return most
    generous = min(_parts(problem, max(slots * _DISTINCT_SHARE, 1)), _GENEROUS_VALUES // slots)
    needed = min(_parts(problem, constraints), _MOST_FIRST_VALUES // slots)
    return min(round_up(max(generous, needed)), most)


@pytree
class WorkingSets:
    """The sets of a device's n examples, with S slots each."""

    losses: Array = per_device()  # [n, S]: Δ
    alpha: Array = per_device()  # [n, S], each row on the simplex
    gram: Array = per_device()  # [n, S, S]: the products of an example's δ, in the metric of `add`
    idle: Array = per_device()  # [n, S]: the number of solves since each last had α > 0
    mixed: Array = per_device()  # [n, S]: whether each is a mean of several outputs
    pieces: Pieces = per_device()  # δ
    counts: Array = per_device()  # [n]: the parts that each example has in `pieces`
    demand: Array  # as in `Solver.demand`
    growth: int = static(default=1)  # the factor by which the room has grown since the start

    @classmethod
    def empty(cls, problem: MarginProblem, size: int | None, constraints: float = 1) -> Self:
        """Returns sets of `size` slots that hold only the true outputs.

        The default size is what an example is likely to need at the optimum, if that is affordable.
        The list has room for about `constraints` of the largest size for each example, or more.
        """
        count = len(problem.shares)
        entries = sum(extent.examples * extent.entries for extent in problem.extents)
        affordable = min((_MOST_GRAM_ENTRIES / count) ** 0.5, _MOST_FIRST_VALUES / entries)
        most = min(problem.traits.support, affordable)
        size = size or max(s for s in _SIZES if s <= max(most, _SIZES[0]))
        return cls(
            losses=jnp.zeros((count, size)),
            alpha=jnp.zeros((count, size)).at[:, 0].set(1),
            gram=jnp.zeros((count, size, size)),
            idle=jnp.full((count, size), _IDLE_SOLVES, jnp.int32),
            mixed=jnp.zeros((count, size), bool),
            pieces=Pieces.empty(capacity_for(_first_room(problem, size, constraints)), size),
            counts=jnp.zeros(count, jnp.int32),
            demand=jnp.zeros(()),
        )

    @property
    def room(self) -> int:
        """The capacity of the list, in parts."""
        return self.pieces.parts.size

    def longest(self, problem: MarginProblem) -> int:
        """The most parts that one example may have. It grows with the room."""
        slots = self.alpha.shape[1]
        each = (
            min(e.parts, self.growth * max(slots * e.entries, _LEAST_LONGEST))
            for e in problem.extents
        )
        return min(max(each), self.room)

    def grown(self, problem: MarginProblem, demand: float) -> Self:
        """Returns the sets with up to 2 or 4 times the room, so that a fit compiles few sizes."""
        most, factor = _most_parts(problem), 2 if demand < 1.5 else _MOST_GROWTH
        parts = self.room * factor
        capacity = capacity_for(parts if self.room >= most else min(parts, most))
        more = Pieces.empty(capacity - len(self.pieces.owners), self.alpha.shape[1])
        pieces = jax.tree.map(lambda *both: jnp.concatenate(both), self.pieces, more)
        return dataclasses.replace(
            self, pieces=pieces, demand=jnp.zeros(()), growth=self.growth * factor
        )

    @property
    def used(self) -> Array:
        """The number of pieces in use."""
        return jnp.sum(pieces_for(self.counts), dtype=jnp.int32)

    def gains(self, scores: Array) -> Array:
        """[n, S]: δ·θ of each constraint."""

        def add(_: Array, some: Pieces, gains: Array) -> Array:
            return some.add_products(scores[some.parts], gains)

        return self.pieces.in_chunks(self.used, add, jnp.zeros_like(self.losses))

    def combined(self, coefficients: Array, size: int) -> Array:
        """[size]: Σ `coefficients` δ, for `coefficients` [n, S]."""

        def add(_: Array, some: Pieces, total: Array) -> Array:
            return some.add_combination(coefficients, total)

        return self.pieces.in_chunks(self.used, add, jnp.zeros(size, default_float()))

    def loss(self, problem: MarginProblem, alpha: Array) -> Array:
        """Σᵢ cᵢ Σᵧ αᵢᵧ Δ."""
        return problem.total(jnp.sum(alpha * self.losses, axis=1))

    def change(self, problem: MarginProblem, alpha: Array) -> Array:
        """[parts]: −Σᵢ cᵢ Σᵧ αᵢᵧ δ, whose transpose is w(α) before any sign constraints."""
        return self.combined(-problem.prices[:, None] * alpha, problem.score_map.size)

    def best_multiple(self, problem: MarginProblem, point: Point) -> tuple[Point, Array]:
        """Returns `point` times the best of the `trial_scales`, and the sets' slack [n] there."""
        gains, scales = self.gains(point.scores), jnp.asarray(trial_scales())
        # Each scale is tested slightly short, which rejects one that leaves a constraint within
        # rounding of being violated.
        shortened = scales - (scales[0] - 1) / 2
        best = scales[
            best_scale(problem, point.norm, lambda k: (self.losses + shortened[k] * gains).max(1))
        ]
        return point.times(best), (self.losses + best * gains).max(1)

    def with_alpha(self, alpha: Array) -> Self:
        """Returns the sets with the α of a solve, and with their idle counts updated."""
        alpha = on_simplex(alpha)
        return dataclasses.replace(self, alpha=alpha, idle=jnp.where(alpha > 0, 0, self.idle + 1))

    def emptied(self, examples: Array) -> Self:
        """Returns the sets with those of the `examples` [n] reset to hold only the true output."""
        kept, owners = ~examples[:, None], self.pieces.owners
        return dataclasses.replace(
            self,
            losses=self.losses * kept,
            alpha=jnp.where(kept, self.alpha, indices(self.alpha.shape[1]) == 0),
            gram=self.gram * kept[:, None],
            idle=jnp.where(kept, self.idle, _IDLE_SOLVES),
            pieces=self.pieces._replace(values=self.pieces.values * kept[owners, None]),
        )

    def add(
        self,
        problem: MarginProblem,
        found: Constraints,
        wanted: Array,
        metric: Callable[[Array], Array] | None,
    ) -> Self:
        """Adds the constraints `found` for the `wanted` [n], and drops long-idle constraints.

        A constraint that finds no room waits for a later step. `metric(parts)` gives the weight of
        each part in the products of `gram`. If it is None, `gram` is not updated.
        """
        match = matched(self.pieces, self.counts, found)
        admitted, demand = self._admitted(problem, found, match.absent, wanted)
        slots = indices(self.alpha.shape[1])
        usefulness = jnp.where(self.alpha > 0, self.alpha, -self.idle).at[:, 0].set(jnp.inf)
        slot = jnp.argmin(usefulness, axis=1).astype(jnp.int32)
        new = (slots == slot[:, None]) & admitted[:, None]
        other = slots == jnp.argmin(jnp.where(new, jnp.inf, usefulness), axis=1)[:, None]

        # If the slot's old constraint has α > 0, it is merged into the next least useful, `other`.
        moved = other * jnp.sum(self.alpha * new, axis=1, keepdims=True)
        alpha = jnp.where(new, 0, self.alpha + moved)
        folded = moved / jnp.where(moved > 0, alpha, 1)
        # An oracle that proves nothing may never find a dropped constraint again.
        stays = (self.idle < _IDLE_SOLVES) | jnp.any(found.bounds == jnp.inf)
        kept = (1 - folded) * (~new & stays)
        edit = Edit(kept, folded, slot)
        pieces, counts = merged(self.pieces, self.counts, edit, found, match, admitted)
        sets = dataclasses.replace(
            self,
            losses=edit.applied(
                indices(len(slot)), self.losses[:, None], (found.losses * admitted)[:, None]
            )[:, 0],
            alpha=alpha,
            idle=jnp.where(new, 0, self.idle),
            mixed=(self.mixed & (kept > 0)) | (moved > 0),
            pieces=pieces,
            counts=counts,
            demand=demand,
        )
        return sets if metric is None else sets._with_gram(edit, new, metric)

    def _admitted(
        self, problem: MarginProblem, found: Constraints, absent: Array, wanted: Array
    ) -> tuple[Array, Array]:
        """Returns a mask [n] of the `wanted` examples whose constraints fit, and the `demand`."""
        capacity, longest = len(self.pieces.owners), self.longest(problem)
        listed = jnp.cumsum(found.sizes) <= len(found.entries.parts)
        counts = self.counts + wanted * jnp.where(listed, absent, found.sizes)
        growth = (pieces_for(counts) - pieces_for(self.counts)) * (counts <= longest)
        fits = listed & (counts <= longest) & (self.used + jnp.cumsum(growth) <= capacity)
        demands = (
            pieces_for(counts).sum() / capacity,
            counts.max() / longest,
            found.entries.count / self.room,
        )
        demand = jnp.max(jnp.array(demands)) * jnp.any(wanted & ~fits)
        return wanted & fits, devices.largest(demand.astype(default_float()))

    def _with_gram(self, edit: Edit, new: Array, metric: Callable[[Array], Array]) -> Self:
        """Applies `edit` to `gram`, and adds the products of the `new` [n, S] constraints."""
        gram, examples = self.gram, indices(len(new))
        for _ in range(2):
            gram = edit.applied(examples, gram, jnp.zeros_like(self.losses)).mT

        def add(_: Array, some: Pieces, products: Array) -> Array:
            values = combinations(some.values, new[some.owners].astype(gram.dtype))
            return some.add_products(values * metric(some.parts), products)

        products = self.pieces.in_chunks(self.used, add, jnp.zeros_like(self.losses))
        gram = jnp.where(
            new[:, None], products[:, :, None], jnp.where(new[:, :, None], products[:, None], gram)
        )
        return dataclasses.replace(self, gram=gram)


def on_simplex(alpha: Array) -> Array:
    """Clips and renormalises α [n, S], which rounding moves off the simplex."""
    alpha = jnp.maximum(alpha, 0)
    return alpha / alpha.sum(axis=1, keepdims=True)


def beats(problem: MarginProblem, found: Constraints, slack: Array, epsilon: ArrayLike) -> Array:
    """[n]: whether H(ŷ) > ξᵢ + ε, by more than rounding.

    The allowance for rounding keeps a known constraint from being added again. An example whose
    sample weight is 0 needs no constraints, and gets False.
    """
    same = rounding() / 2 * (jnp.abs(found.losses) + slack)
    return (found.violations > slack + epsilon + same) & (problem.shares > 0)
