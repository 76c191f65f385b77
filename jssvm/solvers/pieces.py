"""The vectors δ of all working sets, stored as one sparse list of fixed capacity.

For each part that any of an example's S constraints touches, the list holds the part's number and
its S values. An example's parts are in ascending order, and are padded to whole *pieces* of 8
parts. A sum over an example is then vector arithmetic, with only one scatter for each piece.
"""

from collections.abc import Callable
from typing import NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.problems.constraints import Constraints
from jssvm.runtime.arrays import default_float, matmul
from jssvm.runtime.loops import in_range, indices, offsets, repeat, search

Carry = TypeVar("Carry")

PIECE = 8  # parts in a piece; padding wastes half a piece for each example, on average
NO_PART = np.int32(2**31 - 1)  # pads a piece: it sorts last, and a scatter drops it
_AT_ONCE = 512  # pieces in one chunk of a loop, whose values then fit a CPU's cache


def pieces_for(parts: Array | int) -> Array:
    """Returns the number of pieces needed to hold `parts` parts."""
    return -(-parts // PIECE)  # type: ignore[return-value]


def capacity_for(parts: int) -> int:
    """Returns the number of pieces in a list for `parts` parts, rounded up to whole chunks."""
    pieces = int(pieces_for(parts))
    return pieces if pieces <= _AT_ONCE else -(-pieces // _AT_ONCE) * _AT_ONCE


def combinations(values: Array, coefficients: Array) -> Array:
    """[Q, M]: each of the matrices `values` [Q, M, S], times its own `coefficients` [Q, S]."""
    return matmul(values, coefficients[:, :, None])[:, :, 0]


class Pieces(NamedTuple):
    """A list of Q pieces. The values of an unused piece are 0."""

    owners: Array  # [Q]: the example that each piece belongs to
    parts: Array  # [Q, PIECE]
    values: Array  # [Q, PIECE, S]

    @classmethod
    def empty(cls, capacity: int, slots: int) -> Self:
        values = jnp.zeros((capacity, PIECE, slots), default_float())
        return cls(jnp.zeros(capacity, jnp.int32), jnp.full((capacity, PIECE), NO_PART), values)

    def add_products(self, factors: Array, products: Array) -> Array:
        """`products` [n, S] plus δ·`factors` of each constraint, for `factors` [Q, PIECE]."""
        terms = (self.values[:, k] * factors[:, k, None] for k in range(PIECE))
        return products.at[self.owners].add(sum(terms))

    def add_combination(self, coefficients: Array, total: Array) -> Array:
        """`total` [parts] plus Σ `coefficients` δ, for `coefficients` [n, S]."""
        return total.at[self.parts].add(combinations(self.values, coefficients[self.owners]))

    def in_chunks(
        self, used: Array, visit: Callable[[Array, Self, Carry], Carry], carry: Carry
    ) -> Carry:
        """Folds `visit(index of the first piece, chunk, carry)` over the first `used` pieces."""
        size = min(len(self.owners), _AT_ONCE)

        def chunk(index: Array, carry: Carry) -> Carry:
            some = jax.tree.map(lambda a: jax.lax.dynamic_slice_in_dim(a, index * size, size), self)
            return visit(index * size, some, carry)

        return repeat(-(-used // size), chunk, carry)


class Edit(NamedTuple):
    """How each example's working set changes when a new constraint is added."""

    kept: Array  # [n, S]: the factor on each old constraint: 1 if it stays, 0 if it is dropped
    folded: Array  # [n, S]: how much of the old constraint in `slot` is merged into each
    slot: Array  # [n]: the slot of the new constraint

    def applied(self, owners: Array, values: Array, new: Array) -> Array:
        """Returns the edited `values` [Q, PIECE, S], with `new` [Q, PIECE] in the freed slot."""
        in_slot = indices(values.shape[2]) == self.slot[owners][:, None]
        old = combinations(values, in_slot.astype(values.dtype))[..., None]
        return (
            values * self.kept[owners][:, None]
            + old * self.folded[owners][:, None]
            + in_slot[:, None] * new[..., None]
        )


class Matched(NamedTuple):
    """Where the entries of new constraints belong in the list."""

    places: Array  # [room]: each entry's position among the list's parts
    present: Array  # [room]: whether the part is there already
    absent: Array  # [n]: how many of each example's entries have a part that is not yet there


def matched(pieces: Pieces, counts: Array, found: Constraints) -> Matched:
    """Looks up the entries of `found` in the list, where each example has `counts` [n] parts."""
    starts, entries = PIECE * offsets(pieces_for(counts)), found.entries
    room = len(entries.parts)

    def match(numbers: Array, real: Array, old: Matched) -> Matched:
        owners = entries.owners[numbers]
        runs = starts[owners], starts[owners] + real * counts[owners]
        places, present = search(pieces.parts.ravel(), *runs, entries.parts[numbers])
        absent = old.absent.at[owners].add((real & ~present).astype(jnp.int32))
        return Matched(
            old.places.at[numbers].set(places), old.present.at[numbers].set(present), absent
        )

    empty = Matched(jnp.zeros(room, jnp.int32), jnp.zeros(room, bool), jnp.zeros_like(counts))
    return in_range(0, jnp.minimum(entries.count, room), min(room, _AT_ONCE * PIECE), match, empty)


def merged(
    pieces: Pieces, counts: Array, edit: Edit, found: Constraints, match: Matched, admitted: Array
) -> tuple[Pieces, Array]:
    """Applies `edit`, and merges the constraints `found` for the `admitted` [n] into the list.

    Returns the new list and its counts. The old parts and the new entries are both sorted, so the
    new position of a part is the number of parts before it in either. The merge has four stages: it
    marks where entries go, counts the parts that survive, finds the source of each new position,
    and copies the values.
    """
    starts, entries, size = offsets(pieces_for(counts)), found.entries, pieces.parts.size
    listed = jnp.minimum(entries.count, len(entries.parts))
    at_once = min(len(entries.parts), _AT_ONCE * PIECE)
    in_slot = indices(edit.kept.shape[1]) == edit.slot[:, None]
    matters = edit.kept + edit.folded.sum(1, keepdims=True) * in_slot

    def mark(numbers: Array, real: Array, marks: Array) -> Array:
        """Adds 1 at an old part that a new entry shares, and 2 for each inserted before it."""
        taken = real & admitted[entries.owners[numbers]]
        return marks.at[match.places[numbers]].add(
            taken * (2 - match.present[numbers].astype(jnp.int32))
        )

    marks = in_range(0, listed, at_once, mark, jnp.zeros(size, jnp.int32)).reshape(-1, PIECE)

    def survey(first: Array, some: Pieces, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        own = jax.lax.dynamic_slice_in_dim(marks, first, len(some.owners))
        alive = (combinations(jnp.abs(some.values), matters[some.owners]) > 0) | (own % 2 > 0)
        counts = carry[1].at[some.owners].add(alive.sum(1, dtype=jnp.int32))
        return jax.lax.dynamic_update_slice_in_dim(carry[0], alive, first, 0), counts

    alive, new_counts = pieces.in_chunks(
        starts[-1], survey, (jnp.zeros(marks.shape, bool), admitted * match.absent)
    )
    new_starts, ranks = offsets(jnp.stack([pieces_for(new_counts), new_counts]))
    padding = (PIECE * new_starts - ranks)[:-1]  # before each example

    def move_old(first: Array, some: Pieces, carry: tuple) -> tuple:
        (sources, alive_before, totals), numbers = carry, PIECE * first + indices(some.parts.size)
        own = alive.ravel()[numbers]
        both = totals[:, None] + offsets(jnp.stack([own, marks.ravel()[numbers] // 2]))
        places = both[0, :-1] + both[1, 1:] + padding[some.owners].repeat(PIECE)
        sources = sources.at[jnp.where(own, places, size)].set(numbers)
        return (
            sources,
            jax.lax.dynamic_update_slice_in_dim(alive_before, both[0], PIECE * first, 0),
            both[:, -1],
        )

    nowhere = jnp.full(size, size, jnp.int32)
    carry = nowhere, jnp.zeros(size + 1, jnp.int32), jnp.zeros(2, jnp.int32)
    sources, alive_before, _ = pieces.in_chunks(starts[-1], move_old, carry)

    def move_new(numbers: Array, real: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        owners = entries.owners[numbers]
        taken = real & admitted[owners]
        inserted = carry[1] + offsets(taken & ~match.present[numbers])
        places = alive_before[match.places[numbers]] + inserted[:-1] + padding[owners]
        return carry[0].at[jnp.where(taken, places, size)].set(numbers), inserted[-1]

    new, _ = in_range(0, listed, at_once, move_new, (nowhere, jnp.int32(0)))
    flat = pieces.parts.ravel(), pieces.values.reshape(size, -1)

    def fill(numbers: Array, real: Array, result: Pieces) -> Pieces:
        source, entry = (array.reshape(-1, PIECE)[numbers] for array in (sources, new))
        old_parts, old_values = flat[0][source], flat[1][source] * (source < size)[..., None]
        is_new = entry < size
        parts = jnp.where(
            is_new, entries.parts[entry], jnp.where(source < size, old_parts, NO_PART)
        )
        owners = jnp.minimum(
            jnp.searchsorted(new_starts[1:], numbers, "right"), len(counts) - 1
        ).astype(jnp.int32)
        values = edit.applied(owners, old_values, entries.values[entry] * is_new)
        pairs = zip(result, (owners, parts, values), strict=True)
        return Pieces(
            *(jax.lax.dynamic_update_slice_in_dim(*pair, numbers[0], 0) for pair in pairs)
        )

    empty = Pieces.empty(len(pieces.owners), flat[1].shape[1])
    return in_range(0, new_starts[-1], min(len(pieces.owners), _AT_ONCE), fill, empty), new_counts
