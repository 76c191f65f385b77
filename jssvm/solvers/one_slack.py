"""The 1-slack cutting-plane method (Joachims, Finley and Yu, 2009).

A constraint is a plane: one output for every example, summed. The QP has one variable a plane,
however many examples there are. Most planes come from a cache of the oracle's earlier answers, and
all are cut near the best weights so far, which steadies the method (Franc and Sonnenburg, 2008).
"""

import dataclasses
import math
from typing import Any

import jax
import numpy as np
import scipy.sparse

from jssvm.problems.certificate import Certificate, certify, primal_value
from jssvm.problems.margin import MarginProblem, Point
from jssvm.runtime import devices
from jssvm.runtime.options import COUNT, at_least
from jssvm.runtime.pytree import pytree
from jssvm.solvers.base import Solver, setting
from jssvm.solvers.planes import Planes
from jssvm.solvers.working_sets import WorkingSets, beats, dual_of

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

    weights: Any  # where the oracle is asked next
    best: Any  # the weights with the least objective that the oracle has seen
    least: float  # that objective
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
    portable = False

    def init(self, problem: MarginProblem, weights: Any, seed: int) -> State:
        size = problem.facts.weights
        count = self.planes or int(np.clip(_MOST_SLOPE_ENTRIES // size, *_PLANES_RANGE))
        cache = WorkingSets.empty(_as_cached(problem), self.set_size)
        return State(weights, weights, math.inf, Planes.empty(count, size), cache)

    def step(self, problem: MarginProblem, state: State, tol: float) -> tuple[State, Certificate]:
        """One pass of the oracle, and then planes from the cache."""
        cached = _as_cached(problem)
        start, slack = state.cache.best_multiple(cached, cached.at(state.weights))
        point = start if cached is problem else problem.at(state.weights).times(start.scale)
        found = problem.separate(point, slack)
        certificate = certify(problem, point, found.bounds, np.maximum(found.violations, slack), 0)
        if cached is not problem:
            found = dataclasses.replace(found, vectors=cached.slopes(found.vectors))
        cache = state.cache.add(found, beats(found, slack, 0), None)
        state = dataclasses.replace(state, cache=cache)
        if certificate.estimate < state.least:
            state = dataclasses.replace(state, best=point.weights, least=certificate.estimate)
        state, dual = self._cut_from_cache(cached, state, start)
        return state, dataclasses.replace(certificate, dual=dual)

    def _cut_from_cache(self, problem: Any, state: State, point: Point) -> tuple[State, float]:
        """The method with the cache as its oracle, from `point`. Also returns the lower bound."""
        cache, planes, used = state.cache, state.planes.copy(), np.zeros_like(state.cache.alpha)
        signed = np.flatnonzero(flattened(problem.floor) == 0)
        centre, lowest = state.best, state.least  # the best weights as far as the cache can tell
        for cut in range(1, max(self.cached_planes, _MOST_CACHED_PLANES) + 1):
            violations = cache.violations(point)
            value = primal_value(problem, point.norm, violations.max(axis=1))
            if cut > 1 and value < lowest:
                centre, lowest = point.weights, value
            worst = np.eye(self.set_size)[violations.argmax(axis=1)]
            used += worst
            loss, weights = cache.loss(problem, worst), cache.weights(problem, worst)
            planes.add(loss, -flattened(weights), -flattened(problem.image(weights)))
            planes = planes.solved(signed)
            target = problem.project(shaped_like(problem.zeros, -planes.beta @ planes.slopes))
            dual = dual_of(problem, planes.beta @ planes.losses, target)
            if cut >= self.cached_planes and lowest - dual <= _CACHE_GAP * (state.least - dual):
                break
            point = problem.at(_between(centre, target, _DAMPING))

        towards = (centre, _ORACLE_DAMPING) if lowest < state.least else (target, _DAMPING)
        weights = problem.pruned(_between(state.best, *towards), target)
        return State(weights, state.best, state.least, planes, cache.with_alpha(used)), dual


@dataclasses.dataclass(frozen=True)
class _InWeights:
    """What `WorkingSets` needs of a problem, with Aᵀδ in place of each δ. A weight is then a part,
    and a plane from the cache costs the same however many nodes there are."""

    problem: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(self.problem, name)

    @property
    def parts(self) -> int:
        return self.problem.facts.weights

    def slopes(self, vectors: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
        return scipy.sparse.csr_array(self.problem.data.slopes(vectors), dtype=float)

    def at(self, weights: Any) -> Point:
        return Point(weights, flattened(weights), self.problem.norm(weights))

    def transpose(self, change: np.ndarray) -> Any:
        return shaped_like(self.problem.zeros, devices.over_hosts(self.problem.mesh, change).sum(0))


def _as_cached(problem: MarginProblem) -> Any:
    """The problem as the cache sees it: in weights, if they are fewer than an example's parts."""
    facts = problem.facts
    explicit = facts.features > 0 and not facts.kernel
    return _InWeights(problem) if explicit and facts.weights < facts.parts else problem


def _between(start: Any, end: Any, step: float) -> Any:
    return jax.tree.map(lambda a, b: a + step * (b - a), start, end)


def flattened(weights: Any) -> np.ndarray:
    """All weights in one vector."""
    return np.concatenate([np.zeros(0), *map(np.ravel, jax.tree.leaves(weights))])


def shaped_like(weights: Any, flat: np.ndarray) -> Any:
    """The inverse of `flattened`."""
    leaves, tree = jax.tree.flatten(weights)
    parts = zip(np.split(flat, np.cumsum([leaf.size for leaf in leaves])[:-1]), leaves, strict=True)
    shaped = [part.reshape(leaf.shape).astype(leaf.dtype) for part, leaf in parts]
    return jax.tree.unflatten(tree, shaped)
