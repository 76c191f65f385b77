"""Algorithm 1 with its QP solved by an interior-point method, for problems with few weights.

`auto` turns to it when a large C or badly scaled features stall a first-order method.
"""

import dataclasses
from typing import Any

import numpy as np

from jssvm.problems.certificate import Certificate, certify
from jssvm.problems.margin import MarginProblem
from jssvm.runtime.arrays import take
from jssvm.runtime.pytree import pytree
from jssvm.solvers.base import Solver
from jssvm.solvers.interior_point import SlackQP
from jssvm.solvers.one_slack import flattened, shaped_like
from jssvm.solvers.working_sets import beats

_QP_SHARE = 0.1  # of `tol`, for the gap that the QP is left with
_IDLE_SOLVES = 5  # in which a constraint was far from its set's worst, after which it is dropped
_FAR = 0.5  # of its loss


@pytree
class State:
    """The constraints of all sets, sorted by example. Each example's first is its truth."""

    weights: Any
    owners: np.ndarray  # [m]: numbered among the examples that have a price
    losses: np.ndarray  # [m]
    slopes: np.ndarray  # [m, weights]: Aᵀδ
    idle: np.ndarray  # [m]
    dual: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExactCuttingPlane(Solver):
    """Keeps every constraint as Aᵀδ. Its bounds close on any features only in float64."""

    name = "cutting_plane"
    default_max_iter = 500
    portable = False

    def refusal(self, problem: MarginProblem) -> str | None:
        facts, hosts = problem.facts, problem.mesh is not None and problem.mesh.is_multi_process
        if not facts.features or facts.kernel or hosts:
            return 'this needs explicit features, and one host: use solver="auto"'
        return None

    def init(self, problem: MarginProblem, weights: Any, seed: int) -> State:
        count = np.count_nonzero(problem.prices)
        slopes = np.zeros((count, problem.facts.weights))
        return State(weights, np.arange(count), np.zeros(count), slopes, np.zeros(count, int), 0.0)

    def step(self, problem: Any, state: State, tol: float) -> tuple[State, Certificate]:
        priced, slack = np.flatnonzero(problem.prices), np.zeros(len(problem.prices))
        violations = state.losses + state.slopes @ flattened(state.weights)
        np.maximum.at(slack, priced[state.owners], violations)
        point = problem.at(state.weights)
        found = problem.separate(point, slack)
        new = np.flatnonzero(beats(found, slack, 0)[priced])
        if len(new) or not state.dual:
            far = violations < slack[priced[state.owners]] - _FAR * state.losses
            idle = np.where(far & (state.losses > 0), state.idle + 1, 0)
            old = state.owners, state.losses, state.slopes, idle
            slopes = problem.data.slopes(found.vectors)[priced[new]]
            added = new, found.losses[priced[new]], slopes, np.zeros(len(new), int)
            joined = [
                np.concatenate([some[idle < _IDLE_SOLVES], more])
                for some, more in zip(old, added, strict=True)
            ]
            owners, losses, slopes, idle = take(joined, np.argsort(joined[0], kind="stable"))
            signed = np.flatnonzero(flattened(problem.floor) == 0)
            qp = SlackQP(owners, losses, slopes, problem.prices[priced], signed)
            answer = qp.solve(_QP_SHARE * tol)
            weights = shaped_like(problem.zeros, answer.weights)
            state = State(weights, owners, losses, slopes, idle, answer.dual)
        return state, certify(problem, point, found.bounds, found.violations, state.dual)
