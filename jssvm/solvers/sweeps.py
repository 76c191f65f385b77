"""A sweep of `frank_wolfe`, which visits every working set, in blocks of a few examples.

A block holds its examples' pieces of δ, and the rows of the scores that those pieces touch. A row
where every constraint agrees with the true output is in no block, and costs nothing.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike

from jssvm.problems.margin import MarginProblem
from jssvm.problems.score_maps import ScoreMap, Scores
from jssvm.runtime import devices
from jssvm.runtime.arrays import tiny
from jssvm.runtime.loops import indices, offsets, repeat, while_loop
from jssvm.runtime.pytree import Tree
from jssvm.solvers.pairwise import pairwise_steps
from jssvm.solvers.pieces import NO_PART, PIECE, Pieces, pieces_for
from jssvm.solvers.working_sets import WorkingSets

_PAIRWISE_STEPS = 2  # in each example's proposed move; the line search shortens the move anyway
# Blocks come in tiers of increasing size, so that one long sequence does not slow down the others.
# A larger tier is compiled only if some example may need it, and takes only such examples. Each
# tier is `batch_size` times as large as the one before, and at least this many times.
_LEAST_GROWTH = 4


class Block(NamedTuple):
    """E examples, with their constraints."""

    score_map: ScoreMap  # of the R rows that they touch
    pieces: Pieces  # with owners from 0 to E − 1, and parts numbered as in `score_map`
    prices: Array  # [E]; 0 is padding
    losses: Array  # [E, S]
    gram: Array  # [E, S, S]


class Sweeper:
    """Sweeps over fixed working sets. The constructor computes what all the sweeps share."""

    def __init__(self, problem: MarginProblem, sets: WorkingSets, batch_size: int) -> None:
        self.problem, self.sets, self.batch_size = problem, sets, batch_size
        (rows, self.width, _), pieces = problem.score_map.shape, pieces_for(sets.counts)
        self.own_parts, self.starts = rows * self.width, offsets(pieces)

        def count(first: Array, some: Pieces, counts: Array) -> Array:
            before = sets.pieces.parts[first - 1, -1], sets.pieces.owners[first - 1]
            new = self._new_rows(some, *before, first > 0)
            return counts.at[some.owners].add(new.sum(1, dtype=jnp.int32))

        touched = sets.pieces.in_chunks(sets.used, count, jnp.zeros_like(pieces))
        self.sizes = jnp.stack([touched, pieces], axis=1)  # [n, 2]: each example's rows and pieces
        self.capacities = _capacities(problem, sets, max(batch_size, _LEAST_GROWTH))
        too_large = jnp.any(self.sizes[:, None] > self.capacities, axis=2).sum(1)
        idle = (problem.shares == 0) | ((pieces == 0) & ~sets.losses.any(axis=1))
        self.tier = jnp.where(idle, len(self.capacities), too_large)  # [n]: an index of capacities

    def _new_rows(
        self, some: Pieces, part: ArrayLike, owner: Array, follows: Array | bool
    ) -> Array:
        """[Q, PIECE]: whether each part is its example's first in a row of the scores.

        If `follows` is true, `part` and `owner` belong to the entry just before `some` in the list.
        """
        rows, owners = some.parts.ravel() // self.width, some.owners.repeat(PIECE)
        before = jnp.append(jnp.where(follows, jnp.asarray(part) // self.width, -1), rows[:-1])
        new = (rows != before) | (owners != jnp.append(owner, owners[:-1]))
        return new.reshape(-1, PIECE) & (some.parts < self.own_parts)

    def sweep(self, weights: Tree, alpha: Array, key: Array) -> tuple[Tree, Array, Array, Array]:
        """Visits the examples in random order, since a fixed one converges many times more slowly.

        Returns w(α), α, the mean of α over the visits, and the dual's gain.
        """
        luck = jax.random.uniform(jax.random.fold_in(key, devices.index()), self.tier.shape)
        order = jnp.argsort(self.tier + luck / 2).astype(jnp.int32)
        loop = jnp.int32(0), weights, alpha, jnp.zeros(())
        for tier, capacity in enumerate(self.capacities):
            end = jnp.sum(self.tier <= tier, dtype=jnp.int32)

            def goes_on(loop: tuple, end: Array = end) -> Array:
                return devices.largest(end - loop[0]) > 0

            loop = while_loop(goes_on, functools.partial(self._visit, order, end, capacity), loop)
        done, weights, moved, gain = loop
        # An example's new α counts in the mean for the share of the sweep since its visit.
        shares = 1 - indices(len(order)) / jnp.maximum(done, 1).astype(gain.dtype)
        since = jnp.zeros(len(order)).at[order].set(shares)
        return weights, moved, alpha + since[:, None] * (moved - alpha), gain

    def _visit(self, order: Array, end: Array, capacity: np.ndarray, loop: tuple) -> tuple:
        """Takes as many of the next examples as fit in a block, and improves their α."""
        done, weights, alphas, gain = loop
        ranks = done + indices(self.batch_size)
        examples = order[ranks]
        fits = (ranks < end) & jnp.all(jnp.cumsum(self.sizes[examples], axis=0) <= capacity, axis=1)
        block = self._block(examples, fits, *capacity.tolist())
        own = block.score_map
        scores = own.scores(self.problem.project(weights))
        move = functools.partial(_move, block, own.joined().gram())
        start = alphas[examples], scores, optax.tree.zeros_like(scores), gain
        alpha, _, change, gain = repeat(own.block_size.moves, lambda _, at: move(*at), start)
        weights = own.joined().add(weights, _joined(change))
        alphas = alphas.at[jnp.where(fits, examples, len(alphas))].set(alpha)
        return done + fits.sum(), weights, alphas, gain

    def _block(self, examples: Array, fits: Array, rows: int, room: int) -> Block:
        sets, starts = self.sets, offsets(self.sizes[examples, 1] * fits)
        owners = jnp.sum(indices(room)[:, None] >= starts[1:], axis=1, dtype=jnp.int32)
        real = indices(room) < starts[-1]
        source = self.starts[examples[owners]] + indices(room) - starts[owners]
        parts = jnp.where(real[:, None], sets.pieces.parts[source], NO_PART)
        pieces = Pieces(owners, parts, sets.pieces.values[source] * real[:, None, None])

        new = self._new_rows(pieces, NO_PART, owners[0], False)
        row = jnp.cumsum(new, dtype=jnp.int32).reshape(new.shape) - 1
        touched = jnp.zeros(rows, jnp.int32).at[jnp.where(new, row, rows)].set(parts // self.width)
        shared = parts - self.own_parts + rows * self.width
        parts = jnp.where(parts < self.own_parts, row * self.width + parts % self.width, shared)
        prices = self.problem.prices[examples] * fits
        score_map = self.problem.score_map.take(touched)
        return Block(
            score_map,
            pieces._replace(parts=parts),
            prices,
            sets.losses[examples],
            sets.gram[examples],
        )


def _capacities(problem: MarginProblem, sets: WorkingSets, growth: int) -> np.ndarray:
    """[tiers, 2]: the rows and pieces in a block of each tier. The last tier fits any example."""
    usual, longest = problem.score_map.block_size, sets.longest(problem)
    largest = np.array(
        [min(max(extent.rows for extent in problem.extents), longest), pieces_for(longest)]
    )
    sizes = [
        np.minimum(
            [usual.rows, usual.parts // PIECE],
            [problem.score_map.shape[0], len(sets.pieces.owners)],
        )
    ]
    while np.any(2 * sizes[-1] < largest):
        sizes.append(np.maximum(sizes[-1], np.minimum(growth * sizes[-1], largest)))
    return np.array([*sizes[:-1], np.maximum(sizes[-1], largest)])


def _move(
    block: Block,
    gram: Callable[[Scores], Scores],
    alpha: Array,
    scores: Scores,
    change: Scores,
    gain: Array,
) -> tuple[Array, Scores, Scores, Array]:
    """Each example proposes a change of its α, and one exact line search scales them all.

    The block's Gram matrix keeps `scores` current, so the weights are read and written only once.
    """
    own, prices = block.score_map, block.prices[:, None]
    violations = block.pieces.add_products(scores.flat()[block.pieces.parts], block.losses)
    violations -= violations.max(axis=1, keepdims=True)  # avoids cancellation in the slope below
    propose = jax.vmap(functools.partial(pairwise_steps, steps=_PAIRWISE_STEPS))
    proposed = (
        propose(alpha, violations / jnp.where(prices > 0, prices, jnp.inf), block.gram) - alpha
    )
    push = own.unflatten(block.pieces.add_combination(-prices * proposed, jnp.zeros(own.size)))

    pushes = _joined(push)
    response = gram(pushes)
    slope = devices.total(jnp.sum(prices * proposed * violations))
    curvature = optax.tree.vdot(pushes, response)
    step = jnp.clip(slope / jnp.maximum(curvature, tiny(slope)), 0, 1)
    rows = response.rows.reshape(-1, *own.shape[:2])[devices.index()]
    scores = optax.tree.add_scale(scores, step, Scores(rows, response.shared))
    return (
        alpha + step * proposed,
        scores,
        optax.tree.add_scale(change, step, push),
        gain + step * (slope - step * curvature / 2),
    )


def _joined(change: Scores) -> Scores:
    """Gathers the changes of all devices, in the order of the joined block."""
    return Scores(devices.joined(change.rows), devices.total(change.shared))
