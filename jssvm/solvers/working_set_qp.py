"""Line 10 of Algorithm 1: the QP over the working sets, by the iteration in `step_size.py`.

Here μᵢ = Σᵧ αᵢᵧ δᵢᵧ, and an iteration touches only the entries of the stored δ.
"""

import dataclasses
import functools
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.problems.certificate import primal_value
from jssvm.problems.margin import Constraints, MarginProblem, Point
from jssvm.problems.score_maps import ScoreMap
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float
from jssvm.runtime.devices import REPLICATED, SHARDED
from jssvm.runtime.pytree import pytree
from jssvm.solvers.step_size import StepSize, descend, over_relax
from jssvm.solvers.working_sets import WorkingSets, dual_of, pairwise_steps

_FIRST_SIGMA = 0.2  # where the least mistake costs 1
_PAIRWISE_STEPS = 3  # towards each projection on a simplex; the next iteration goes on from there
_CHUNK = 4096  # entries. A loop takes only the chunks in use, so spare room costs no time
_ENTRIES_A_SLOT = 32  # the first room, which is rarely outgrown; more needs another compilation
_ROOM_GROWTH = 4  # so that a fit compiles at most a few sizes


@pytree
class WorkingSetQP:
    """The QP, and how far it is solved."""

    weights: Any  # the iteration's own
    sets: WorkingSets
    step_size: StepSize  # σ is 0 until there are constraints to tell its scale
    point: Point  # the weights to ask the oracle at
    slack: np.ndarray  # [n]: the largest violation there in each set
    dual: float = 0.0
    gap: float = 0.0  # between `dual` and the objective over the sets

    @classmethod
    def empty(cls, problem: MarginProblem, weights: Any, set_size: int | None) -> Self:
        """The QP with no constraints, at `weights`."""
        sets = WorkingSets.empty(problem, set_size)
        start = sets.best_multiple(problem, problem.at(weights))
        return cls(weights, sets, StepSize(0.0, problem.C), *start)

    def add(self, problem: MarginProblem, found: Constraints, wanted: np.ndarray) -> Self:
        """The QP with the constraints `found` for the `wanted` [n]."""
        return dataclasses.replace(self, sets=self.sets.add(found, wanted, problem.metric))

    def iterated(self, problem: MarginProblem, iterations: int) -> Self:
        """The QP after so many more iterations."""
        sets, step_size = self.sets, self.step_size
        if not step_size.sigma:
            lengths = np.einsum("iss->is", sets.gram)
            step_size = StepSize(_FIRST_SIGMA / problem.unit_loss(sets.losses, lengths), problem.C)
        sigmas, scale = step_size.of_examples(problem)
        arrays = problem.prices, sigmas, sets.losses, sets.gram, sets.alpha
        examples = _Examples(*(array.astype(default_float(), copy=False) for array in arrays))
        shared = problem.preconditioner(sets.vectors), scale, problem.floor, np.int32(iterations)
        given = problem.score_map, _entries(problem, sets), examples, shared, self.weights
        weights, (alpha, moved) = devices.fetch(_iterate(problem.mesh, *given))

        sets = sets.with_alpha(alpha)
        loss, dual_weights = sets.loss(problem, sets.alpha), sets.weights(problem, sets.alpha)
        dual_norm = problem.norm(dual_weights := problem.project(dual_weights))
        last = problem.at(problem.pruned(problem.project(weights), dual_weights))
        point, slack = sets.best_multiple(problem, last)
        gap = primal_value(problem, point.norm, slack) - (loss - dual_norm / 2)
        shift = problem.row_scores(last.scores - self.point.scores)
        step_size = step_size.adapted(
            problem.C,
            gap=gap,
            mismatch=problem.norm(jax.tree.map(np.subtract, weights, dual_weights)) / 2,
            moved=problem.total(moved),
            pulled=float(scale) * step_size.sigma * problem.sum(np.vdot(shift, shift)),
        )
        dual = dual_of(problem, loss, dual_weights, dual_norm)
        return type(self)(weights, sets, step_size, point, slack, dual, gap)


class _Examples(NamedTuple):
    prices: Any  # [n]
    sigmas: Any  # [n]
    losses: Any  # [n, S]
    gram: Any  # [n, S, S]
    alpha: Any  # [n, S]


class _Entries(NamedTuple):
    """One device's δ as a list, with zeros after its end."""

    constraints: Any  # [chunks, _CHUNK]
    parts: Any  # [chunks, _CHUNK]
    values: Any  # [chunks, _CHUNK]
    used: Any  # [1]: chunks

    def times(self, vector: Array, read: Array, write: Array, size: int) -> Array:
        """[size]: the sums of value · vector[`read`] at each `write`."""

        def add(chunk: Array, total: Array) -> Array:
            terms = self.values[chunk] * vector.at[read[chunk]].get(mode="promise_in_bounds")
            return total.at[write[chunk]].add(terms, mode="promise_in_bounds")

        return jax.lax.fori_loop(0, self.used[0], add, jnp.zeros(size, vector.dtype))


def _entries(problem: MarginProblem, sets: WorkingSets) -> _Entries:
    vectors, shards = sets.vectors, devices.local_shards(problem.mesh)
    slots, parts = np.floor_divide(vectors.shape, shards)
    ends = vectors.indptr[::slots]
    room = -(-slots * _ENTRIES_A_SLOT // _CHUNK) * _CHUNK
    most = devices.over_hosts(problem.mesh, np.diff(ends).max()).max()
    while room < most:
        room *= _ROOM_GROWTH
    arrays = [np.zeros((shards, room), kind) for kind in (np.int32, np.int32, default_float())]
    for shard, counts in enumerate(np.diff(vectors.indptr).reshape(shards, slots)):
        own, size = slice(*ends[shard : shard + 2]), counts.sum()
        arrays[0][shard, :size] = np.repeat(np.arange(slots, dtype=np.int32), counts)
        arrays[1][shard, :size] = vectors.indices[own] - shard * parts
        arrays[2][shard, :size] = vectors.data[own]
    used = -(-np.diff(ends) // _CHUNK)
    return _Entries._make([*(array.reshape(-1, _CHUNK) for array in arrays), used.astype(np.int32)])


@devices.program(*[SHARDED] * 3, *[REPLICATED] * 2, out=(REPLICATED, SHARDED), sparse=True)
def _iterate(
    score_map: ScoreMap, entries: _Entries, examples: _Examples, shared: tuple, weights: Any
) -> tuple[Any, tuple[Array, Array]]:
    """The weights and α after the iterations, and how far each μᵢ went, squared."""
    preconditioner, scale, floor, iterations = shared
    ascend = jax.vmap(functools.partial(pairwise_steps, steps=_PAIRWISE_STEPS))

    def times_gram(change: Array) -> Array:
        return jnp.sum(examples.gram * change[:, :, None], axis=1)

    def iterate(_: int, carry: tuple) -> tuple:
        weights, alpha, centre = carry  # the centre is α as over-relaxed, maybe off the simplex
        scores = score_map.scores(weights).flat()
        gains = entries.times(scores, entries.parts, entries.constraints, alpha.size)
        violations = examples.losses + gains.reshape(alpha.shape)
        # Towards the maximum of σᵢ Σᵧ αᵧ Hᵧ − ½‖μ(α) − μ(centre)‖².
        slope = examples.sigmas[:, None] * violations - times_gram(alpha - centre)
        alpha = ascend(alpha, slope, examples.gram)
        ahead = (examples.prices[:, None] * (2 * alpha - centre)).ravel()
        change = entries.times(ahead, entries.constraints, entries.parts, len(scores))
        slope = devices.total(score_map.transpose(score_map.unflatten(change)))
        moved = descend(preconditioner, scale, floor, weights, slope)
        return over_relax(weights, moved), alpha, over_relax(centre, alpha)

    start = examples.alpha
    weights, alpha, _ = jax.lax.fori_loop(0, iterations, iterate, (weights, start, start))
    return weights, (alpha, jnp.sum((alpha - start) * times_gram(alpha - start), axis=1))
