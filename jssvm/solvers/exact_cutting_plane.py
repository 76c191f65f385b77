"""Algorithm 1 with its QP solved by an interior-point method, for problems with few weights.

`auto` turns to it when a large C or badly scaled features stall a first-order method. Its
sets grow without a limit, so it runs on the host, and only under `solve`.
"""

import dataclasses

import jax
import numpy as np

from jssvm.problems.certificate import Certificate, certify
from jssvm.problems.margin import MarginProblem
from jssvm.runtime import devices
from jssvm.runtime.arrays import take
from jssvm.runtime.devices import PerDevice
from jssvm.runtime.pytree import Tree, pytree
from jssvm.solvers.base import Number, Solver
from jssvm.solvers.interior_point import SlackQP
from jssvm.solvers.working_sets import beats

_QP_SHARE = 0.1  # of `tol`, for the gap that the QP is left with
_IDLE_SOLVES = 5  # in which a constraint was far from its set's worst, after which it is dropped
_FAR = 0.5  # of its loss


@pytree
class State:
    """The constraints of all sets, sorted by example. Each example's first is its truth."""

    weights: np.ndarray  # in one vector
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
    traceable = False

    def refusal(self, problem: MarginProblem) -> str | None:
        traits, hosts = problem.traits, problem.mesh is not None and problem.mesh.is_multi_process
        if not traits.features or traits.kernel or hosts:
            return 'this needs explicit features, and one host: use solver="auto"'
        return None

    def init(self, problem: MarginProblem, weights: Tree, seed: Number) -> State:
        count = np.count_nonzero(problem.shares)
        slopes, flat = np.zeros((count, problem.traits.weights)), _on_host(weights)
        return State(flat, np.arange(count), np.zeros(count), slopes, np.zeros(count, int), 0.0)

    def step(self, problem: MarginProblem, state: State, tol: Number) -> tuple[State, Certificate]:
        shares = devices.fetch(problem.shares)
        priced, slack = np.flatnonzero(shares), np.zeros(len(shares))
        violations = state.losses + state.slopes @ state.weights
        np.maximum.at(slack, priced[state.owners], violations)
        given = problem, state.weights, PerDevice(slack)
        certificate, found = (
            _compiled_ask(problem.mesh, *given) if problem.traits.traceable else _ask(*given)
        )
        violated, losses, slopes = (part[priced] for part in devices.fetch(found.rows))
        new = np.flatnonzero(violated)
        if len(new) or not state.dual:
            far = violations < slack[priced[state.owners]] - _FAR * state.losses
            idle = np.where(far & (state.losses > 0), state.idle + 1, 0)
            old = state.owners, state.losses, state.slopes, idle
            added = new, losses[new], slopes[new], np.zeros(len(new), int)
            joined = [
                np.concatenate([some[idle < _IDLE_SOLVES], more])
                for some, more in zip(old, added, strict=True)
            ]
            owners, losses, slopes, idle = take(joined, np.argsort(joined[0], kind="stable"))
            signed = np.flatnonzero(_on_host(problem.floor) == 0)
            qp = SlackQP(owners, losses, slopes, float(problem.C) * shares[priced], signed)
            answer = qp.solve(_QP_SHARE * float(tol))
            state = State(answer.weights, owners, losses, slopes, idle, answer.dual)
        return state, dataclasses.replace(certificate, dual=state.dual)


def _on_host(weights: Tree) -> np.ndarray:
    return np.concatenate([np.zeros(0), *map(np.ravel, jax.tree.leaves(devices.fetch(weights)))])


def _ask(problem: MarginProblem, weights: Tree, slack: PerDevice) -> tuple[Certificate, PerDevice]:
    """The upper bound; and for each example whether its answer is new, its loss, and its Aᵀδ."""
    point, shape = (
        problem.at(problem.weight_shapes.unflatten(weights)),
        (len(slack.rows), len(weights)),
    )
    found = problem.separate(point, slack.rows, room=shape[0] * shape[1], in_weights=True)
    owners, parts, values, _ = found.entries
    slopes = jax.numpy.zeros(shape).at[owners, parts].add(values)
    answers = beats(problem, found, slack.rows, 0), found.losses, slopes
    return certify(problem, point, found, 0.0, 0.0), PerDevice(answers)


_compiled_ask = devices.program(_ask)
