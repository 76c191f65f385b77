"""Block-coordinate Frank-Wolfe with pairwise steps on cached answers of the oracle.

Lacoste-Julien, Jaggi, Schmidt and Pletscher (2013); Shah, Kolmogorov and Lampert (2015).
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jssvm.problems.certificate import Certificate, certify, dual_bound
from jssvm.problems.margin import Constraints, MarginProblem
from jssvm.problems.score_maps import RowScores, Scores, project
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float, take, tiny
from jssvm.runtime.devices import REPLICATED, SHARDED
from jssvm.runtime.options import COUNT, at_least
from jssvm.runtime.pytree import pytree
from jssvm.solvers import host_sweep
from jssvm.solvers.base import Solver, next_seed, setting
from jssvm.solvers.blocks import Blocks, pack
from jssvm.solvers.working_sets import WorkingSets, beats, dual_of, pairwise_steps

# More examples in a line search shorten its step. That pays only where each visit has a large
# fixed cost: with a row of the kernel to compute for every place in a block, or on an accelerator.
_BATCH, _KERNEL_BATCH, _ACCELERATOR_BATCH = 16, 32, 128
_PAIRWISE_STEPS = 2  # in an example's proposal: the line search shortens it anyway
_PASS_COST = {True: 1, False: 10}  # of the oracle, in sweeps, if it is compiled and if it is Python
# A cold start makes so many passes over each of some samples, which grow by this factor from at
# least this size. Together they cost less than two full passes.
_SAMPLE_PASSES, _SAMPLE_GROWTH, _LEAST_SAMPLE = 5, 4, 32


@pytree
class State:
    """The dual point, and where the oracle is asked next."""

    weights: Any  # the mean of the last sweep's iterates, which is far better than the last one
    sets: WorkingSets
    seed: int
    dual_weights: Any  # w(α), before any sign constraints
    loss: float  # the dual's first term at the mean α, whose weights are `weights`
    prices: np.ndarray  # that those three are for

    def is_for(self, problem: MarginProblem) -> bool:
        """Whether C and the sample weights are still the same."""
        return not problem.sum(np.any(self.prices != problem.prices))


@dataclasses.dataclass(frozen=True, kw_only=True)
class FrankWolfe(Solver):
    """Ascends the dual a few examples at a time, with an exact line search.

    A pass of the oracle adds constraints, and cheap sweeps then move weight among those. A sweep
    touches only the nodes where a constraint differs from the truth, so this suits wide sparse
    data, large kernels and costly oracles.

    Attributes:
      batch_size: the most examples that share one line search, on each device.
      set_size: the answers kept for each example; by default 12 to 96, more for few examples.
      rounds: the most sweeps after a pass of the oracle.
    """

    batch_size: int | None = setting(None, COUNT)
    set_size: int | None = setting(None, at_least(3))
    rounds: int = setting(8, COUNT)

    name = "frank_wolfe"
    default_max_iter = 3000

    def init(self, problem: MarginProblem, weights: Any, seed: int) -> State:
        """The weights follow from the dual, so the starting ones are not used.

        At small weights every node is a mistake, and such constraints are large and soon useless.
        So training starts on samples, whose weights spare the other examples most of those.
        """
        sets = WorkingSets.empty(problem, self.set_size)
        state = State(problem.zeros, sets, seed, problem.zeros, 0.0, problem.prices)
        samples = [np.random.default_rng(seed).permutation(len(problem.prices))]
        while (size := len(samples[0]) // _SAMPLE_GROWTH) >= _LEAST_SAMPLE:
            samples.insert(0, samples[0][:size])
        for sample in samples[:-1]:
            for _ in range(_SAMPLE_PASSES):
                state = self._pass(problem, state, sample)
        return state

    def step(self, problem: MarginProblem, state: State, tol: float) -> tuple[State, Certificate]:
        mean = problem.at(state.weights)
        dual = dual_bound(state.loss, mean.norm) if state.is_for(problem) else 0.0
        point, slack = state.sets.best_multiple(problem, mean)
        found = problem.separate(point, slack)
        state = self._ascend(problem, state, found, slack)
        if not problem.facts.compiled:
            # Calls are the cost, so the next ones go only where the last ones helped most.
            excess = problem.prices * np.maximum(found.violations - slack, 0)
            state = self._pass(problem, state, np.flatnonzero(excess > excess.mean()))
        if not problem.facts.recomputed:  # or this newer bound would cost a pass over the kernel
            dual = dual_of(problem, state.sets.loss(problem, state.sets.alpha), state.dual_weights)
        return state, certify(
            problem, point, found.bounds, np.maximum(found.violations, slack), dual
        )

    def _pass(self, problem: MarginProblem, state: State, examples: np.ndarray) -> State:
        """Asks the oracle about some examples alone, which gives no upper bound."""
        point = problem.at(state.weights)
        slack = state.sets.violations(point).max(axis=1)
        return self._ascend(problem, state, problem.separate(point, slack, examples), slack)

    def _ascend(
        self, problem: MarginProblem, state: State, found: Constraints, slack: np.ndarray
    ) -> State:
        """Adds the constraints, and sweeps while that gains faster than another pass would."""
        wanted = beats(found, slack, 0) & (problem.prices > 0)
        sets, random = (
            state.sets.add(found, wanted, problem.lengths),
            np.random.default_rng(state.seed),
        )
        weights = state.dual_weights if state.is_for(problem) else sets.weights(problem, sets.alpha)
        sweep, alpha, gained = self._sweeper(problem, sets, random), sets.alpha.copy(), 0.0
        for done in range(1, self.rounds + 1):
            weights, mean, gain = sweep(weights, alpha)
            gained += gain
            if problem.facts.recomputed or gain <= gained / (
                done + _PASS_COST[problem.facts.compiled]
            ):
                break
        sets, mean = sets.with_alpha(alpha), sets.with_alpha(mean).alpha
        return State(  # both weights afresh, so that rounding errors do not pile up in a bound
            weights=problem.project(sets.weights(problem, mean)),
            sets=sets,
            seed=next_seed(random),
            dual_weights=sets.weights(problem, sets.alpha),
            loss=sets.loss(problem, mean),
            prices=problem.prices,
        )

    def _sweeper(self, problem: MarginProblem, sets: WorkingSets, random: Any) -> Callable:
        """`_sweep` over these sets, as a function of w(α) and α."""
        if not problem.facts.compiled:
            active = np.flatnonzero((problem.prices > 0) & sets.occupied)
            return lambda *dual: host_sweep.sweep(problem, sets, random.permutation(active), *dual)
        size = _KERNEL_BATCH if problem.facts.recomputed else _BATCH
        size = self.batch_size or (size if devices.on_cpu() else _ACCELERATOR_BATCH)
        return functools.partial(_sweep, problem, pack(problem, sets, size, random))


def _sweep(problem: Any, chunks: list, weights: Any, alpha: np.ndarray) -> tuple:
    """Visits every block once, and updates `alpha` in place.

    Returns w(α), the mean of α over the visits, and the dual's gain.
    """
    results, mean = [], alpha.copy()
    for chunk in chunks:
        own = alpha[chunk.examples].astype(default_float())
        given = problem.data.score_map, chunk.blocks, own, problem.floor, weights
        weights, *result = _visit(problem.mesh, *given, moves=chunk.moves)
        results.append(result)
    visits, done, gain = sum(chunk.count for chunk in chunks), 0, 0.0
    for chunk, (moved, gained) in zip(chunks, devices.fetch(results), strict=True):
        block, place = np.nonzero(chunk.examples >= 0)
        examples, moved = chunk.examples[block, place], moved[block, place]
        since = (
            1
            - (done + block % (len(chunk.examples) // devices.local_shards(problem.mesh))) / visits
        )
        mean[examples] += since[:, None] * (moved - alpha[examples])
        alpha[examples], done, gain = moved, done + chunk.count, gain + float(gained)
    return weights, mean, gain


@devices.program(
    *[SHARDED] * 3, REPLICATED, REPLICATED, out=(REPLICATED, SHARDED, REPLICATED), donate=[4]
)
def _visit(
    score_map: RowScores, blocks: Blocks, alphas: Array, floor: Any, weights: Any, *, moves: int
) -> tuple[Any, Array, Array]:
    """w(α) and α after a visit to each block, and the dual's gain."""

    def visit(index: Array, carry: tuple) -> tuple:
        weights, alphas, gain = carry
        block = take(blocks._replace(used=None), index)
        own = score_map.take(block.rows)
        scores = own.scores(project(weights, floor)).flat()
        gram = own.joined().gram() if block.row_gram is None else block.times_row_gram
        move = functools.partial(_move, own, gram, block)
        start = alphas[index], scores, jnp.zeros_like(scores), gain
        alpha, _, change, gain = jax.lax.fori_loop(0, moves, lambda _, c: move(*c), start)
        weights = own.joined().add(weights, _joined(own.unflatten(change)))
        return weights, alphas.at[index].set(alpha), gain

    return jax.lax.fori_loop(
        0, blocks.used[0], visit, (weights, alphas, jnp.zeros((), alphas.dtype))
    )


def _move(
    own: RowScores,
    gram: Any,
    block: Blocks,
    alpha: Array,
    scores: Array,
    change: Array,
    gain: Array,
) -> tuple[Array, Array, Array, Array]:
    """Each example proposes a change of its α, and one exact line search scales them all.

    The block's Gram matrix keeps `scores` current, so the weights are read and written only once.
    """

    def times(vector: Array, read: Array, write: Array, like: Array) -> Array:
        terms = block.values * vector.ravel().at[read].get(mode="promise_in_bounds")
        sums = jnp.zeros(like.size, like.dtype).at[write].add(terms, mode="promise_in_bounds")
        return sums.reshape(like.shape)

    prices = block.prices[:, None]
    violations = block.losses + times(scores, block.parts, block.constraints, alpha)
    violations -= violations.max(axis=1, keepdims=True)  # or the slope below would cancel
    propose = jax.vmap(functools.partial(pairwise_steps, steps=_PAIRWISE_STEPS))
    proposed = (
        propose(alpha, violations / jnp.where(prices > 0, prices, jnp.inf), block.gram) - alpha
    )
    push = times(-prices * proposed, block.constraints, block.parts, scores)

    pushes = _joined(own.unflatten(push))
    response = gram(pushes)
    slope = devices.total(jnp.sum(prices * proposed * violations))
    curvature = optax.tree.vdot(pushes, response)
    step = jnp.clip(slope / jnp.maximum(curvature, tiny(slope)), 0, 1)
    rows = response.rows.reshape(-1, *own.shape[:2])[devices.index()]
    scores += step * Scores(rows, response.shared).flat()
    return (
        alpha + step * proposed,
        scores,
        change + step * push,
        gain + step * (slope - step * curvature / 2),
    )


def _joined(change: Scores) -> Scores:
    """All devices' changes as one, for the joined block."""
    return Scores(devices.joined(change.rows), devices.total(change.shared))
