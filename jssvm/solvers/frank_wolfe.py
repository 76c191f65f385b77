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

# Default batch sizes. More examples in one line search shorten its step. That pays only where each
# block has a large fixed cost, as with a recomputed kernel or on an accelerator.
_BATCH, _KERNEL_BATCH, _ACCELERATOR_BATCH = 16, 64, 128
# The cost of a pass of the oracle, in sweeps, by whether the oracle is compiled.
_PASS_COST = {True: 1, False: 10}
# A cold start makes 5 passes over each of a series of random samples of the examples. Each sample
# is 4 times the one before, and has at least 32 examples. Together they cost under 2 full passes.
_SAMPLE_PASSES, _SAMPLE_GROWTH, _LEAST_SAMPLE, _MOST_LEVELS = 5, 4, 32, 16
# The sets' initial capacity, as a fraction of each example's largest constraint. Few nodes are
# wrong after the samples. A recomputed kernel or a Python model gets the whole size instead.
_ROOM_AFTER_SAMPLES = 1 / 3
# Under a recomputed kernel, the scores cost far more than the oracle. So the oracle runs 3 more
# times on scores with noise of up to 0.5 × one mistake's loss, which finds near-best outputs too.
_PERTURBATIONS, _NOISE = 3, 0.5


@pytree
class State:
    """The dual variables α with their constraints. The weights are derived from them."""

    sets: WorkingSets
    mean: Array = per_device()  # [n, S]: the mean α of the last sweep, which gives better weights
    prices: Array = per_device()  # [n]: the prices at which α was last improved
    row_lengths: Array = per_device()  # `MarginProblem.lengths`
    shared_lengths: Array
    seed: Array
    passes: Array  # the number of passes of the oracle since a cold start


@dataclasses.dataclass(frozen=True, kw_only=True)
class FrankWolfe(Solver):
    """Block-coordinate Frank-Wolfe, with pairwise steps on cached constraints.

    The solver keeps a working set of constraints for each example, with their dual variables. A
    step makes one pass of the oracle to add constraints, and then several cheap sweeps over the
    sets. A sweep takes a few examples at a time, and moves dual weight from each one's least
    violated constraints to its most violated, with an exact line search. A cold start first trains
    on small samples of the data. Under a kernel whose Gram matrix is too large to store, each pass
    also runs the oracle 3 times on noisy scores, to get more constraints from them.

    A sweep touches only the nodes where a constraint differs from the true output. So this solver
    suits wide sparse data such as text, large kernels and slow oracles. It has no preconditioner,
    and needs features of similar scale.

    The weights are derived from the dual variables. A warm start can therefore reuse the sets at
    another C or other sample weights, but cannot start from weights alone. The solver's name is
    "frank_wolfe", and its default `max_iter` is 3,000.

    Attributes:
      batch_size: The maximum number of examples on each device that share one line search. The
        default is 16 on a CPU, 64 there under a recomputed kernel, and 128 on an accelerator. A
        model in plain Python always takes 1.
      set_size: The number of constraints kept for each example, at least 3. The default is 12 to
        96, and is larger when there are few examples.
      rounds: The maximum number of sweeps after each pass of the oracle.
    """

    batch_size: int | None = setting(None, COUNT)
    set_size: int | None = setting(None, at_least(3))
    rounds: int = setting(8, COUNT)

    name = "frank_wolfe"
    default_max_iter = 3000
    portable, starts_at_weights = True, False

    def init(self, problem: MarginProblem, weights: Tree, seed: ArrayLike) -> State:
        """Returns the state at α = the true outputs. `weights` is not used."""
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
        """Makes one pass over all examples. After a cold start, passes over samples come first.

        At small weights the oracle gets every node wrong, and such constraints are large and soon
        useless. Training on samples first spares the other examples most of them.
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
            # Calls of a Python model dominate the cost, so an extra pass visits only the examples
            # whose last answers helped most.
            state = self._pass(problem, state, excess > excess.mean())[0]
            # This newer bound may save a pass.
            dual = _start(problem, state.sets, state.mean, excess > 0)[-1]
            certificate = dataclasses.replace(certificate, dual=dual)
        return state, certificate

    def _pass(
        self, problem: MarginProblem, state: State, wanted: Array
    ) -> tuple[State, Certificate, Array]:
        """Runs the oracle on the `wanted` [n] examples, and then improves α by sweeps.

        Returns the state, a certificate that is valid only if all examples were wanted, and how
        much each answer [n] raised the objective.
        """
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
        # Continuing from the mean α saves a product with A, but gives up half of the last sweep. A
        # recomputed kernel makes only one sweep, so it continues from the last α instead.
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
        # A Python model's examples share their parts, and a block must not list a part twice.
        if not problem.traits.traceable:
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
        """Takes over the earlier sets. If most examples are new, it still starts on samples."""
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
        """Empties the sets of the changed examples. If most have changed, it makes a cold start."""
        cold = 2 * problem.total(changed) > problem.C
        sets = state.sets.emptied(changed | cold)
        return dataclasses.replace(state, sets=sets, mean=sets.alpha, passes=state.passes * ~cold)


@jax.jit
def _repriced(alpha: Array, old: Array, new: Array) -> Array:
    """Rescales α [..., n, S] for `new` prices [n], keeping each cᵢαᵢ as close as possible to its
    value at the `old` prices. Otherwise a warm start at 3 × C would triple the weights."""
    wrong = alpha[..., 1:] * old[:, None]
    wrong /= jnp.maximum(new, wrong.sum(-1))[..., None] + tiny(new)
    moved = jnp.concatenate([jnp.maximum(1 - wrong.sum(-1, keepdims=True), 0), wrong], axis=-1)
    return jnp.where((old == new)[:, None], alpha, moved)


def _weights(problem: MarginProblem, sets: WorkingSets, alpha: Array) -> Tree:
    """Returns w(α) before any sign constraints, from only the rows that α changes."""
    change = problem.score_map.unflatten(sets.change(problem, alpha))
    return devices.total(problem.score_map.add_sparse(problem.zeros, change))


@jax.jit
def _start(
    problem: MarginProblem, sets: WorkingSets, alpha: Array, wanted: Array
) -> tuple[Tree, Point, Array, Array]:
    """Returns w(α), the point for the oracle, the sets' slack [n] there, and the dual bound."""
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
    """Sweeps from `weights` = w(α), while a sweep gains more for its cost than a new pass would.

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
