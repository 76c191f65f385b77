"""Block-coordinate Frank-Wolfe with pairwise steps on cached answers of the oracle.

Lacoste-Julien, Jaggi, Schmidt and Pletscher (2013); Shah, Kolmogorov and Lampert (2015).
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jssvm.problems.certificate import Certificate, certify, dual_of_answers
from jssvm.problems.constraints import Constraints
from jssvm.problems.margin import MarginProblem, Point
from jssvm.problems.score_maps import Scores
from jssvm.runtime import devices
from jssvm.runtime.arrays import tiny
from jssvm.runtime.loops import repeat, while_loop
from jssvm.runtime.options import COUNT, at_least
from jssvm.runtime.pytree import Tree, per_device, pytree
from jssvm.solvers.base import Solver, setting
from jssvm.solvers.carrying import Carried
from jssvm.solvers.sweeps import Sweeper
from jssvm.solvers.working_sets import WorkingSets, beats, on_simplex

# More examples in a line search shorten its step. That pays only where each visit has a large
# fixed cost: with a row of the kernel to compute for every place in a block, or on an accelerator.
_BATCH, _KERNEL_BATCH, _ACCELERATOR_BATCH = 16, 64, 128
_PASS_COST = {True: 1, False: 10}  # of the oracle, in sweeps, if it is compiled and if it is Python
# A cold start makes so many passes over each of some samples, which grow by this factor from at
# least this size. Together they cost less than two full passes.
_SAMPLE_PASSES, _SAMPLE_GROWTH, _LEAST_SAMPLE, _MOST_LEVELS = 5, 4, 32, 16
# The first room in the sets, in each example's largest constraints: after the samples few nodes are
# wrong. A recomputed kernel's further answers and a Python model's entries of Ψ need all of it.
_ROOM_AFTER_SAMPLES = 1 / 3
# Under a recomputed kernel the oracle costs nothing beside the scores. So it is asked so many more
# times, with noise of this share of the least loss, which brings out each node's near-best states.
_PERTURBATIONS, _NOISE = 3, 0.5


@pytree
class State:
    """The dual point. The weights follow from it."""

    sets: WorkingSets
    mean: Array = per_device()  # [n, S]: of α over the last sweep, whose weights are far better
    prices: Array = per_device()  # [n]: those that α was last improved at
    row_lengths: Array = per_device()  # `MarginProblem.lengths`
    shared_lengths: Array
    seed: Array
    passes: Array  # of the oracle, since a cold start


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
    portable, starts_at_weights = True, False

    def init(self, problem: MarginProblem, weights: Tree, seed: ArrayLike) -> State:
        """The weights follow from the dual, so the starting ones are not used."""
        traits = problem.traits
        room = _ROOM_AFTER_SAMPLES if traits.traceable and not traits.recomputed else 1
        sets = WorkingSets.empty(problem, self.set_size, room)
        lengths = problem.lengths()
        return State(
            sets,
            sets.alpha,
            problem.prices,
            lengths.rows,
            lengths.shared,
            jnp.asarray(seed, jnp.uint32),
            jnp.int32(0),
        )

    def step(
        self, problem: MarginProblem, state: State, tol: ArrayLike
    ) -> tuple[State, Certificate]:
        """A pass over all examples, and after a cold start first some over samples of them.

        At small weights every node is a mistake, and such constraints are large and soon useless.
        The samples' weights spare the other examples most of those.
        """
        count, traceable = len(problem.shares), problem.traits.traceable
        alpha, mean = _repriced(
            jnp.stack([state.sets.alpha, state.mean]), state.prices, problem.prices
        )
        sets = dataclasses.replace(state.sets, alpha=alpha)
        state = dataclasses.replace(state, sets=sets, mean=mean, prices=problem.prices)
        levels = sum(
            count // _SAMPLE_GROWTH**level >= _LEAST_SAMPLE for level in range(1, _MOST_LEVELS)
        )
        luck = jax.random.uniform(jax.random.key(state.seed), (count,))

        def next_pass(_: Array, carry: tuple[State, Certificate, Array]) -> tuple:
            level = jnp.maximum(levels - carry[0].passes // _SAMPLE_PASSES, 0)
            return self._pass(problem, carry[0], luck * _SAMPLE_GROWTH**level < 1)

        passes = 1 + jnp.maximum(levels * _SAMPLE_PASSES - state.passes, 0)
        start = state, Certificate.of_nothing(problem, problem.zeros), jnp.zeros(count)
        state, certificate, excess = repeat(passes, next_pass, start, traceable=traceable)
        if not traceable:
            # Calls are the cost, so the next ones go only where the last ones helped most.
            state = self._pass(problem, state, excess > excess.mean())[0]
            # This newer bound may save a pass.
            dual = _start(problem, state.sets, state.mean, excess > 0)[-1]
            certificate = dataclasses.replace(certificate, dual=dual)
        return state, certificate

    def _pass(
        self, problem: MarginProblem, state: State, wanted: Array
    ) -> tuple[State, Certificate, Array]:
        """Asks the oracle about the `wanted` [n], and ascends. The certificate holds only if that
        is all of them. Also returns [n]: how much each answer raised the objective."""
        sets, key = state.sets, jax.random.fold_in(jax.random.key(state.seed), state.passes)
        weights, point, slack, dual = _start(problem, sets, state.mean, wanted)
        lengths = Scores(state.row_lengths, state.shared_lengths)

        def ask(point_asked: Point, sets: WorkingSets) -> tuple[WorkingSets, Constraints]:
            found = problem.separate(point_asked, slack, wanted, room=sets.room)
            if point_asked is not point:
                found = dataclasses.replace(found, violations=found.violations_at(point.scores))
            return _added(problem, sets, found, slack, lengths), found

        def perturb(index: Array, sets: WorkingSets) -> WorkingSets:
            noise = jax.random.uniform(jax.random.fold_in(key, index), problem.score_map.shape[:2])
            noise = Scores(
                _NOISE * problem.unit_loss() * noise, jnp.zeros(problem.score_map.shape[2])
            ).flat()
            return ask(dataclasses.replace(point, scores=point.scores + noise), sets)[0]

        if problem.traits.recomputed:
            sets = repeat(_PERTURBATIONS, perturb, sets)
        sets, found = ask(point, sets)
        # Going on from the mean saves a product, and gives up half of the last sweep. That is too
        # much under a recomputed kernel, where the sweep is the only one.
        if single := problem.traits.recomputed:
            weights = _weights(problem, sets, sets.alpha)
        rounds = 1 if single else min(self.rounds, 2**30)
        last, mean = _ascend(problem, sets, weights, key, self._batch_size(problem), rounds)
        sets = sets.with_alpha(last if single else mean)
        state = dataclasses.replace(
            state, sets=sets, mean=on_simplex(mean), passes=state.passes + 1
        )
        excess = problem.prices * jnp.maximum(found.violations - slack, 0)
        return state, certify(problem, point, found, slack, dual), excess

    def _batch_size(self, problem: MarginProblem) -> int:
        if (
            not problem.traits.traceable
        ):  # its examples share parts, and a block must list each once
            return 1
        size = _KERNEL_BATCH if problem.traits.recomputed else _BATCH
        return min(
            self.batch_size or (size if devices.on_cpu() else _ACCELERATOR_BATCH),
            len(problem.shares),
        )

    def demand(self, state: State) -> Array:
        return state.sets.demand

    def grown(self, problem: MarginProblem, state: State, demand: float) -> State:
        return dataclasses.replace(state, sets=state.sets.grown(problem, demand))

    def working_sets(self, state: State) -> WorkingSets:
        return state.sets

    def carried(self, problem: MarginProblem, state: State, earlier: Carried) -> State:
        """If most examples are new, it still starts on samples."""
        lengths = Scores(state.row_lengths, state.shared_lengths)
        sets = earlier.into(
            problem, state.sets, functools.partial(problem.score_map.look_up, lengths)
        )
        warm = 2 * (earlier.places >= 0).sum() >= (problem.places >= 0).sum()
        passes = jnp.int32(warm * _MOST_LEVELS * _SAMPLE_PASSES)
        return dataclasses.replace(state, sets=sets, mean=sets.alpha, passes=passes)

    def relabelled(
        self, problem: MarginProblem, state: State, weights: Tree, changed: Array
    ) -> State:
        """If most sets would be emptied, the start on samples is quicker."""
        cold = 2 * problem.total(changed) > problem.C
        sets = state.sets.emptied(changed | cold)
        return dataclasses.replace(state, sets=sets, mean=sets.alpha, passes=state.passes * ~cold)


@jax.jit
def _repriced(alpha: Array, old: Array, new: Array) -> Array:
    """α [..., n, S] with each cᵢαᵢ, and so the weights, as near as can be to what they were at the
    `old` prices [n]. Otherwise a warm start at 3 × C would triple the weights."""
    wrong = alpha[..., 1:] * old[:, None]
    wrong /= jnp.maximum(new, wrong.sum(-1))[..., None] + tiny(new)
    moved = jnp.concatenate([jnp.maximum(1 - wrong.sum(-1, keepdims=True), 0), wrong], axis=-1)
    return jnp.where((old == new)[:, None], alpha, moved)


def _weights(problem: MarginProblem, sets: WorkingSets, alpha: Array) -> Tree:
    """w(α) before any sign constraints, from the rows where α leaves the truth."""
    change = problem.score_map.unflatten(sets.change(problem, alpha))
    return devices.total(problem.score_map.add_sparse(problem.zeros, change))


@jax.jit
def _start(
    problem: MarginProblem, sets: WorkingSets, alpha: Array, wanted: Array
) -> tuple[Tree, Point, Array, Array]:
    """`_weights`; where to ask the oracle, and the slack [n] of the sets there; and the lower bound
    at α."""
    weights = _weights(problem, sets, alpha)
    point = problem.at(problem.project(weights), wanted)
    dual = dual_of_answers(problem, sets.loss(problem, alpha), point.norm)
    return weights, *sets.best_multiple(problem, point), dual


@jax.jit
def _added(
    problem: MarginProblem, sets: WorkingSets, found: Constraints, slack: Array, lengths: Scores
) -> WorkingSets:
    metric = functools.partial(problem.score_map.look_up, lengths)
    return sets.add(problem, found, beats(problem, found, slack, 0), metric)


@functools.partial(jax.jit, static_argnums=(4, 5))
def _ascend(
    problem: MarginProblem,
    sets: WorkingSets,
    weights: Tree,
    key: Array,
    batch_size: int,
    rounds: int,
) -> tuple[Array, Array]:
    """Sweeps from `weights` = w(α) while that gains faster than another pass would.

    Returns the last α, and the mean of α over the last sweep.
    """
    sweeper = Sweeper(problem, sets, batch_size)

    def goes_on(loop: tuple) -> Array:
        done, gained, gain, *_ = loop
        pays = gain > gained / (done + _PASS_COST[problem.traits.traceable])
        return (done == 0) | ((done < rounds) & pays)

    def sweep(loop: tuple) -> tuple:
        done, gained, _, weights, alpha, _ = loop
        weights, alpha, mean, gain = sweeper.sweep(weights, alpha, jax.random.fold_in(key, done))
        return done + 1, gained + gain, gain, weights, alpha, mean

    zero = jnp.zeros(())
    start = jnp.int32(0), zero, zero, weights, sets.alpha, sets.alpha
    return while_loop(goes_on, sweep, start)[-2:]
