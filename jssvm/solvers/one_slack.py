"""The 1-slack cutting-plane method (Joachims, Finley and Yu, 2009).

Planes are cut near the best weights so far, as in Franc and Sonnenburg (2008). `planes.py` has the
QP over them.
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

_DAMPING = 0.2  # a plane is cut this fraction of the way from the best weights to the QP's
# The cache underestimates the objective far from where it was filled. So the oracle is run only
# this fraction of the way towards the weights that are best according to the cache.
_ORACLE_DAMPING = 0.5
# Cutting from the cache stops once the gap over the cache is below this share of the true gap.
_CACHE_GAP = 0.3
_MOST_CACHED_PLANES = 50  # in a step, so that progress is still shown and saved
_PLANES_RANGE = 48, 256
_MOST_SLOPE_ENTRIES = 2**22  # numbers stored in all planes, unless that allows fewer than 48


@pytree
class State:
    """The planes, the cache, and the weights between which the next plane is cut."""

    weights: Tree  # where the oracle is asked next
    best: Tree  # the weights with the least objective that the oracle has seen
    least: Array  # that objective
    planes: Planes
    cache: WorkingSets


@dataclasses.dataclass(frozen=True, kw_only=True)
class OneSlack(Solver):
    """The 1-slack cutting-plane method of Joachims, Finley and Yu (2009).

    A constraint here is a *plane*: one output for every example, summed into one vector as large as
    the weights. The QP has one variable for each plane, however many examples there are, and is
    solved by an active-set method. A step makes one pass of the oracle, caches the answers, and
    then cuts up to 50 planes from the cache. Every plane is cut near the best weights so far, which
    keeps the iterates from oscillating.

    It needs about one plane for each weight, but its number of passes hardly grows with the size of
    an example or with C. So it suits models with up to about 200 weights and large examples or slow
    oracles, as in image segmentation. It needs features of similar scale.

    A warm start at another C or other sample weights reuses only the weights. The solver's name is
    "one_slack", and its default `max_iter` is 10,000.

    Attributes:
      planes: The number of planes kept, at least 3. The default is twice the number of weights,
        within 48 to 256, and fewer if the planes are very large.
      set_size: The number of the oracle's answers cached for each example, at least 3.
      cached_planes: The minimum number of planes cut from the cache after each pass of the oracle.
        More are cut while that still narrows the gap.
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
        planes = Planes.empty(count, size, kernel=problem.traits.kernel)
        return State(weights, weights, jnp.full((), jnp.inf), planes, cache)

    def step(
        self, problem: MarginProblem, state: State, tol: ArrayLike
    ) -> tuple[State, Certificate]:
        """Makes one pass of the oracle, and then cuts planes from the cache."""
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
    """Returns whether the cache stores Aᵀδ instead of δ.

    It does if there are fewer weights than parts in an example. The cost of a plane then does not
    depend on the number of nodes.
    """
    return not problem.traits.kernel and problem.traits.weights < problem.traits.parts


def _as_cached(problem: MarginProblem) -> MarginProblem:
    return problem.in_weights() if _caches_weights(problem) else problem


@jax.jit
def _start(problem: MarginProblem, state: State) -> tuple[Point, Array]:
    """Returns the point at which to run the oracle, and the cache's slack [n] there."""
    cached = _as_cached(problem)
    point, slack = state.cache.best_multiple(cached, cached.at(state.weights))
    return point if cached is problem else problem.at(point.weights), slack


@pytree
class _Cutting:
    """The state of the inner loop, which cuts planes with the cache in place of the oracle."""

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
        helps = last.lowest - last.dual > _CACHE_GAP * (least - last.dual)
        helps &= last.cuts < _MOST_CACHED_PLANES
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
