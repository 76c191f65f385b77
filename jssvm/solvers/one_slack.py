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

from jssvm.problems.certificate import Certificate, certify, primal_value
from jssvm.problems.margin import MarginProblem
from jssvm.runtime.options import COUNT, at_least
from jssvm.runtime.pytree import pytree
from jssvm.solvers.base import Solver, setting
from jssvm.solvers.planes import Planes
from jssvm.solvers.working_sets import WorkingSets, beats, dual_of

_DAMPING = 0.2  # how far from the best weights, towards the QP's, a plane is cut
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
      cached_planes: the planes cut from the cache for each pass of the oracle.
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
        cache = WorkingSets.empty(problem, self.set_size)
        return State(weights, weights, math.inf, Planes.empty(count, size), cache)

    def step(self, problem: MarginProblem, state: State, tol: float) -> tuple[State, Certificate]:
        point, slack = state.cache.best_multiple(problem, problem.at(state.weights))
        found = problem.separate(point, slack)
        cache = state.cache.add(found, beats(found, slack, 0), None)
        certificate = certify(problem, point, found.bounds, np.maximum(found.violations, slack), 0)
        best, least = state.best, state.least
        if certificate.estimate < least:
            best, least = point.weights, certificate.estimate

        signed = np.flatnonzero(_flat(problem.floor) == 0)
        planes, used, centre, lowest = state.planes.copy(), np.zeros_like(cache.alpha), best, least
        for index in range(self.cached_planes):
            violations = cache.violations(point)
            if index and (value := primal_value(problem, point.norm, violations.max(1))) < lowest:
                centre, lowest = point.weights, value
            worst = np.eye(self.set_size)[violations.argmax(axis=1)]
            used += worst
            loss, weights = cache.mixed(problem, worst)
            planes.add(loss, -_flat(weights), -_flat(problem.image(weights)))
            planes = planes.solved(signed)
            target = problem.project(_like(problem.zeros, -planes.beta @ planes.slopes))
            weights = jax.tree.map(lambda a, b: a + _DAMPING * (b - a), centre, target)
            point = problem.at(weights) if index + 1 < self.cached_planes else point

        dual = dual_of(problem, planes.beta @ planes.losses, target)
        state = State(problem.pruned(weights, target), best, least, planes, cache.with_alpha(used))
        return state, dataclasses.replace(certificate, dual=dual)


def _flat(weights: Any) -> np.ndarray:
    return np.concatenate([np.zeros(0), *map(np.ravel, jax.tree.leaves(weights))])


def _like(weights: Any, flat: np.ndarray) -> Any:
    """The inverse of `_flat`."""
    leaves, tree = jax.tree.flatten(weights)
    parts = zip(np.split(flat, np.cumsum([leaf.size for leaf in leaves])[:-1]), leaves, strict=True)
    return tree.unflatten([part.reshape(leaf.shape).astype(leaf.dtype) for part, leaf in parts])
