"""The 1-slack cutting-plane method (Joachims, Finley and Yu, 2009).

A constraint is a plane: one output for every example, summed. The QP has one variable a plane,
however many examples there are. Most planes come from a cache of the oracle's earlier answers, and
all are cut near the best weights so far, which steadies the method (Franc and Sonnenburg, 2008).
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike

from jssvm.problems.certificate import Certificate, certify, dual_of_answers, primal_value
from jssvm.problems.constraints import Constraints
from jssvm.problems.margin import MarginProblem, Point
from jssvm.problems.score_maps import flattened
from jssvm.runtime.arrays import matmul
from jssvm.runtime.loops import while_loop
from jssvm.runtime.options import COUNT, at_least
from jssvm.runtime.pytree import Tree, pytree
from jssvm.solvers.base import Solver, setting
from jssvm.solvers.planes import Planes
from jssvm.solvers.working_sets import WorkingSets, beats

_DAMPING = 0.2  # how far from the best weights, towards the QP's, a plane is cut
# The cache underrates the objective away from where it was filled, so the oracle is asked only this
# far towards the weights that the cache likes best.
_ORACLE_DAMPING = 0.5
_CACHE_GAP = 0.3  # once the cache's own gap is this share of the true one, only the oracle helps
_MOST_CACHED_PLANES = 50  # in a step, so that progress is still shown and saved
_PLANES_RANGE = 48, 256
_MOST_SLOPE_ENTRIES = 2**22  # of all planes, unless that leaves fewer than the least above


@pytree
class State:
    """The planes, and the points that the next one is cut between."""

    weights: Tree  # where the oracle is asked next
    best: Tree  # the weights with the least objective that the oracle has seen
    least: Array  # that objective
    planes: Planes
    cache: WorkingSets


@dataclasses.dataclass(frozen=True, kw_only=True)
class OneSlack(Solver):
    """Adds one plane at a time to a small QP.

    Attributes:
      planes: the planes kept, each as large as the weights; by default 48 to 256, as fit.
      set_size: the oracle's answers cached for each example.
      cached_planes: the fewest planes cut from the cache for each pass of the oracle. More are cut
        while that closes the gap.
    """

    planes: int | None = setting(None, at_least(3))
    set_size: int = setting(8, at_least(3))
    cached_planes: int = setting(3, COUNT)

    name = "one_slack"
    default_max_iter = 10_000

    def init(self, problem: MarginProblem, weights: Tree, seed: ArrayLike) -> State:
        size = problem.traits.weights
        count = self.planes or int(
            np.clip(min(_MOST_SLOPE_ENTRIES // size, 2 * size), *_PLANES_RANGE)
        )
        cache = WorkingSets.empty(_as_cached(problem), self.set_size)
        return State(
            weights,
            weights,
            jnp.full((), jnp.inf),
            Planes.empty(count, size, kernel=problem.traits.kernel),
            cache,
        )

    def step(
        self, problem: MarginProblem, state: State, tol: ArrayLike
    ) -> tuple[State, Certificate]:
        """One pass of the oracle, and then planes from the cache."""
        point, slack = _start(problem, state)
        found = problem.separate(
            point, slack, room=state.cache.room, in_weights=_caches_weights(problem)
        )
        return _cut_from_cache(problem, state, point, found, slack, self.cached_planes)

    def demand(self, state: State) -> Array:
        return state.cache.demand

    def grown(self, problem: MarginProblem, state: State, demand: float) -> State:
        return dataclasses.replace(state, cache=state.cache.grown(_as_cached(problem), demand))


def _caches_weights(problem: MarginProblem) -> bool:
    """Whether the cache holds Aᵀδ, as it does if weights are fewer than an example's parts. A plane
    then costs the same however many nodes there are."""
    return not problem.traits.kernel and problem.traits.weights < problem.traits.parts


def _as_cached(problem: MarginProblem) -> MarginProblem:
    return problem.in_weights() if _caches_weights(problem) else problem


@jax.jit
def _start(problem: MarginProblem, state: State) -> tuple[Point, Array]:
    """Where to ask the oracle, and the cache's slack [n] there."""
    cached = _as_cached(problem)
    point, slack = state.cache.best_multiple(cached, cached.at(state.weights))
    return point if cached is problem else problem.at(point.weights), slack


@pytree
class _Cutting:
    """The method with the cache as its oracle, between two cuts."""

    weights: Tree  # where the next plane is cut
    planes: Planes
    target: Tree  # the QP's weights
    dual: Array
    centre: Tree  # the best weights as far as the cache can tell
    lowest: Array  # the objective there
    uses: Array  # [n, S]: how often each cached answer was in a plane
    cuts: Array


@functools.partial(jax.jit, static_argnums=5)
def _cut_from_cache(
    problem: MarginProblem,
    state: State,
    point: Point,
    found: Constraints,
    slack: Array,
    fewest: int,
) -> tuple[State, Certificate]:
    certificate, problem = certify(problem, point, found, slack, 0.0), _as_cached(problem)
    cache = state.cache.add(problem, found, beats(problem, found, slack, 0), None)
    best, least = optax.tree.where(
        certificate.estimate < state.least,
        (point.weights, certificate.estimate),
        (state.best, state.least),
    )
    signed = None if problem.floor is None else flattened(problem.floor) == 0

    def cut(last: _Cutting) -> _Cutting:
        point = problem.at(last.weights)
        violations = cache.losses + cache.gains(point.scores)
        value = primal_value(problem, point.norm, violations.max(axis=1))
        better = (last.cuts > 0) & (value < last.lowest)
        centre, lowest = optax.tree.where(
            better, (point.weights, value), (last.centre, last.lowest)
        )
        worst = jax.nn.one_hot(violations.argmax(axis=1), violations.shape[1])
        slope = problem.transpose(-cache.change(problem, worst))
        planes = last.planes.add(
            cache.loss(problem, worst), flattened(slope), flattened(problem.image(slope))
        )
        planes = planes.solved(signed)
        target = problem.project(problem.weight_shapes.unflatten(planes.weights))
        of_beta = problem.weight_shapes.unflatten(-matmul(planes.beta, planes.slopes))
        dual = dual_of_answers(
            problem, jnp.sum(planes.beta * planes.losses), problem.norm(problem.project(of_beta))
        )
        weights = optax.incremental_update(target, centre, _DAMPING)
        return _Cutting(
            weights, planes, target, dual, centre, lowest, last.uses + worst, last.cuts + 1
        )

    def goes_on(last: _Cutting) -> Array:
        helps = (last.lowest - last.dual > _CACHE_GAP * (least - last.dual)) & (
            last.cuts < _MOST_CACHED_PLANES
        )
        return (last.cuts < min(fewest, 2**30)) | helps

    first = _Cutting(
        point.weights, state.planes, best, jnp.zeros(()), best, least, 0 * cache.alpha, jnp.int32(0)
    )
    last = while_loop(goes_on, cut, first)
    towards, damping = optax.tree.where(
        last.lowest < least, (last.centre, _ORACLE_DAMPING), (last.target, _DAMPING)
    )
    weights = problem.score_map.pruned(
        optax.incremental_update(towards, best, damping), last.target
    )
    state = State(weights, best, least, last.planes, cache.with_alpha(last.uses))
    return state, dataclasses.replace(certificate, dual=last.dual)
