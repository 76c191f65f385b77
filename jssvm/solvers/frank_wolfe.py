"""Block-coordinate Frank-Wolfe with pairwise steps on cached answers of the oracle.

Lacoste-Julien, Jaggi, Schmidt and Pletscher (2013); Shah, Kolmogorov and Lampert (2015).
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jssvm.problems.certificate import Certificate, certify
from jssvm.problems.margin import Constraints, MarginProblem, Point
from jssvm.problems.score_maps import RowScores, Scores, project
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float, take, tiny
from jssvm.runtime.devices import REPLICATED, SHARDED
from jssvm.runtime.options import COUNT, at_least
from jssvm.runtime.pytree import pytree
from jssvm.solvers import host_sweep
from jssvm.solvers.base import Solver, next_seed, setting
from jssvm.solvers.blocks import Blocks, Chunk, pack
from jssvm.solvers.working_sets import WorkingSets, beats, dual_of, pairwise_steps

# More examples in a line search shorten its step. That pays only where each visit has a large
# fixed cost: with a row of the kernel to compute for every place in a block, or on an accelerator.
_BATCH, _KERNEL_BATCH, _ACCELERATOR_BATCH = 16, 64, 128
_PAIRWISE_STEPS = 2  # in an example's proposal: the line search shortens it anyway
_PASS_COST = {True: 1, False: 10}  # of the oracle, in sweeps, if it is compiled and if it is Python
# A cold start makes so many passes over each of some samples, which grow by this factor from at
# least this size. Together they cost less than two full passes.
_SAMPLE_PASSES, _SAMPLE_GROWTH, _LEAST_SAMPLE = 5, 4, 32
# Under a recomputed kernel the oracle costs nothing beside the scores. So it is asked so many more
# times, with noise of this share of the least loss, which brings out each node's near-best states.
_PERTURBATIONS, _NOISE = 3, 0.5
_REFRESH = 8  # passes after which w(α) is computed afresh, so that rounding errors do not pile up


@pytree
class State:
    """The dual point, and where the oracle is asked next."""

    weights: Any  # the mean of the last sweep's iterates, which is far better than the last one
    sets: WorkingSets
    seed: int
    dual_weights: Any  # w(α), before any sign constraints
    loss: float  # the dual's first term at the mean α, whose weights are `weights`
    prices: np.ndarray  # that those three are for
    passes: int = 0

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

    def relabelled(
        self, problem: MarginProblem, state: State, changed: np.ndarray, seed: int
    ) -> State:
        """If most sets would be emptied, the start on samples is quicker."""
        if 2 * problem.total(changed) > problem.C:
            return self.init(problem, state.weights, seed)
        # No problem has these prices, so all that follows from the sets is worked out afresh.
        return dataclasses.replace(state, sets=state.sets.emptied(changed), prices=0 * state.prices)

    def step(self, problem: MarginProblem, state: State, tol: float) -> tuple[State, Certificate]:
        mean = problem.at(state.weights)
        dual = dual_of(problem, state.loss, state.weights, mean.norm) * state.is_for(problem)
        point, slack = state.sets.best_multiple(problem, mean)
        found = problem.separate(point, slack)
        state = self._ascend(problem, _added(problem, state, point, found, slack))
        if not problem.facts.compiled:
            # Calls are the cost, so the next ones go only where the last ones helped most.
            excess = problem.prices * np.maximum(found.violations - slack, 0)
            state = self._pass(problem, state, np.flatnonzero(excess > excess.mean()))
            sets, alpha = state.sets, state.sets.alpha  # and this newer bound may save a pass
            dual = dual_of(problem, sets.loss(problem, alpha), sets.weights(problem, alpha))
        return state, certify(
            problem, point, found.bounds, np.maximum(found.violations, slack), dual
        )

    def _pass(self, problem: MarginProblem, state: State, examples: np.ndarray) -> State:
        """Asks the oracle about some examples alone, which gives no upper bound."""
        point = problem.at(state.weights)
        slack = state.sets.violations(point).max(axis=1)
        found = problem.separate(point, slack, examples)
        return self._ascend(problem, _added(problem, state, point, found, slack, examples))

    def _ascend(self, problem: MarginProblem, state: State) -> State:
        """Sweeps while that gains faster than another pass would."""
        sets, random, weights = state.sets, np.random.default_rng(state.seed), state.dual_weights
        if not (state.is_for(problem) and state.passes % _REFRESH):
            weights = sets.weights(problem, sets.alpha)
        sweep, alpha, gained = self._sweeper(problem, sets, random), sets.alpha.copy(), 0.0
        for done in range(1, self.rounds + 1):
            weights, mean, gain = sweep(weights, alpha)
            gained += gain
            if problem.facts.recomputed or gain <= gained / (
                done + _PASS_COST[problem.facts.compiled]
            ):
                break
        sets, mean = sets.with_alpha(alpha), sets.with_alpha(mean).alpha
        return State(
            weights=problem.project(sets.weights(problem, mean)),  # afresh: the bounds rest on it
            sets=sets,
            seed=next_seed(random),
            dual_weights=devices.fetch(weights),
            loss=sets.loss(problem, mean),
            prices=problem.prices,
            passes=state.passes + 1,
        )

    def _sweeper(self, problem: MarginProblem, sets: WorkingSets, random: Any) -> Callable:
        """`_sweep` over these sets, as a function of w(α) and α."""
        if not problem.facts.compiled:
            active = np.flatnonzero((problem.prices > 0) & sets.occupied)
            return lambda *dual: host_sweep.sweep(problem, sets, random.permutation(active), *dual)
        size = _KERNEL_BATCH if problem.facts.recomputed else _BATCH
        size = self.batch_size or (size if devices.on_cpu() else _ACCELERATOR_BATCH)
        chunks = pack(problem, sets, size, random)

        def sweep(weights: Any, alpha: np.ndarray) -> tuple:
            nonlocal chunks
            these, chunks = itertools.tee(chunks)  # the host packs one while the last is visited
            return _sweep(problem, these, weights, alpha)

        return sweep


def _added(
    problem: MarginProblem,
    state: State,
    point: Point,
    found: Constraints,
    slack: np.ndarray,
    examples: np.ndarray | None = None,
) -> State:
    """The state with the constraints `found` at `point`, where they beat the `slack`."""
    sets, random = state.sets, np.random.default_rng(state.seed)
    for constraints in [*_perturbed(problem, point, slack, examples, random), found]:
        wanted = beats(constraints, slack, 0) & (problem.prices > 0)
        sets = sets.add(constraints, wanted, problem.lengths)
    return dataclasses.replace(state, sets=sets)


def _perturbed(
    problem: MarginProblem, point: Point, slack: np.ndarray, examples: Any, random: Any
) -> Iterable[Constraints]:
    """More constraints for the same scores, from the oracle's answers under noise."""
    rows, width, shared = problem.shape
    for _ in range(_PERTURBATIONS if problem.facts.recomputed else 0):
        noise = random.random(point.scores.shape, point.scores.dtype)
        noise.reshape(-1, rows * width + shared)[:, rows * width :] = 0
        noise *= _NOISE * problem.unit_loss(np.zeros(0), np.zeros(0))
        noisy = dataclasses.replace(point, scores=point.scores + noise)
        found = problem.separate(noisy, slack, examples)
        yield dataclasses.replace(found, violations=point.violations(found.losses, found.vectors))


def _sweep(problem: Any, chunks: Iterable[Chunk], weights: Any, alpha: np.ndarray) -> tuple:
    """Visits every block once, and updates `alpha` in place.

    Returns w(α), the mean of α over the visits, and the dual's gain.
    """
    visited, results, mean = [], [], alpha.copy()
    for chunk in chunks:
        own = alpha[chunk.examples].astype(default_float())
        given = problem.data.score_map, chunk.blocks, own, problem.floor, weights
        weights, *result = _visit(problem.mesh, *given, moves=chunk.moves)
        visited.append(chunk)
        results.append(result)
    visits, done, gain = sum(chunk.visits for chunk in visited), 0, 0.0
    for chunk, (moved, gained) in zip(visited, devices.fetch(results), strict=True):
        block, place = np.nonzero(chunk.examples >= 0)
        examples, moved = chunk.examples[block, place], moved[block, place]
        since = (
            1
            - (done + block % (len(chunk.examples) // devices.local_shards(problem.mesh))) / visits
        )
        mean[examples] += since[:, None] * (moved - alpha[examples])
        alpha[examples], done, gain = moved, done + chunk.visits, gain + float(gained)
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
