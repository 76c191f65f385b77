"""The marginal dual of Taskar, Guestrin and Koller (their equation 10), by ADMM.

    maximise Σᵢ cᵢ Δ(yᵢ, μᵢ) − ½‖w(μ)‖²,   where w(μ) = Σᵢ cᵢ [Ψ(xᵢ, yᵢ) − Ψ(xᵢ, μᵢ)]

The dual variables μᵢ of an example are marginals in the local polytope. That is exact on a forest
and the relaxation on a loopy graph. No oracle is called: feasible marginals give the lower bound,
and the multipliers of their constraints give the upper one.

`admm` has the iteration. `all_edges` keeps marginals for every edge of every example. With many
labels `active_edges` keeps those that matter, and `support` finds them.
"""

import dataclasses
from typing import Any

import jax
import numpy as np

from jssvm.problems.certificate import (
    Certificate,
    best_scale,
    certify,
    dual_bound,
    primal_value,
    trial_scales,
)
from jssvm.problems.margin import MarginProblem, Point
from jssvm.problems.problem import Problem
from jssvm.runtime import precision
from jssvm.runtime.arrays import default_float
from jssvm.runtime.options import COUNT
from jssvm.runtime.pytree import pytree
from jssvm.solvers.base import Solver, setting
from jssvm.solvers.m3n.active_edges import ActiveEdges
from jssvm.solvers.m3n.admm import DualVariables
from jssvm.solvers.m3n.all_edges import AllEdges
from jssvm.solvers.step_size import StepSize
from jssvm.structures import Marginals

__all__ = ["M3N", "marginal_duals"]

_LEAST_SIGMA = 1e5  # units of rounding, where a wrong node costs 1: below, t loses σλ beside z
# An edge costs several times more in a list than in a table of all rows and edges. So the list
# pays only past so many labels, and past so many rows × labels².
_FEW_LABELS, _SMALL_TABLE = 24, 2**24
# Of one wrong node: where float32 begins to stall, and one well within its reach. See `_first_c`.
_HIGH_PRICE, _FIRST_PRICE = 1000, 10
_REAL_SLACK = 2  # times the gap: slack that costs more than this is no mere trace of inaccuracy
_C_GROWTH = 4  # little enough that the marginals are a good start at the next C


@pytree
class State:
    """The two halves of the saddle point."""

    weights: Any
    variables: DualVariables
    step_size: StepSize  # for the next step, and with its C
    C: float  # that the variables were last improved at


@dataclasses.dataclass(frozen=True, kw_only=True)
class M3N(Solver):
    """Alternates between projecting every edge's marginals and a ridge solve for the weights.

    Attributes:
      iterations: the iterations in a step, between two certificates.
    """

    iterations: int = setting(25, COUNT)

    name = "m3n"
    default_max_iter = 2000
    donates = True

    def refusal(self, problem: MarginProblem) -> str | None:
        if problem.facts.forbids:
            return 'm3n cannot train a model that forbids states: use solver="cutting_plane"'
        if not problem.facts.compiled:
            return 'm3n needs the MRFs of a built-in or JAX model: use solver="frank_wolfe"'
        if not problem.facts.linear:
            return (
                "m3n needs margin rescaling and a loss that adds up over nodes: "
                'use solver="cutting_plane"'
            )
        if not problem.facts.polytope:
            return (
                "m3n solves the relaxed problem, which is exact only on forests: "
                'use oracle="relaxed", or solver="cutting_plane"'
            )
        return None

    def init(self, problem: Any, weights: Any, seed: int) -> State:
        variables, sigma = (ActiveEdges if has_many_labels(problem) else AllEdges).at_truth(problem)
        return State(weights, variables, StepSize(sigma, _first_c(problem)), problem.C)

    def relabelled(self, problem: Any, state: State, changed: np.ndarray, seed: int) -> State:
        """Marginals hold under any truth, but a list of edges is built on the true pairs."""
        if has_many_labels(problem):
            return self.init(problem, state.weights, seed)
        size = state.step_size
        return dataclasses.replace(state, step_size=StepSize(size.sigma, size.C))

    def step(self, problem: Any, state: State, tol: float) -> tuple[State, Certificate]:
        C = min(max(state.step_size.C, _first_c(problem)), problem.C)
        working = problem if C == problem.C else problem.replace(C=C)
        variables, found = state.variables.improved(
            working, state.weights, state.step_size, self.iterations
        )
        norm, dual_norm, mismatch = (abs(float(norm)) for norm in found.norms)
        loss, each = float(found.loss), found.examples

        def best_for(priced: MarginProblem) -> tuple[Point, np.ndarray]:
            best = best_scale(priced, norm, each.bounds.T)
            point = Point(found.bounded, np.zeros(0), norm).times(trial_scales()[best])
            return point, each.bounds[:, best]

        (point, bounds), eps = best_for(working), float(np.finfo(default_float()).eps)
        dual = dual_bound(loss, dual_norm) - eps * working.total(each.roundings)
        gap = primal_value(working, point.norm, bounds) - (loss - dual_norm / 2)
        step_size = state.step_size.adapted(
            C,
            gap=gap,
            mismatch=mismatch / 2,
            moved=working.total(each.moved),
            pulled=working.total(each.pulled),
            least=_LEAST_SIGMA * eps / problem.unit_loss(),
        )
        if working is not problem:
            if working.total(bounds) > _REAL_SLACK * gap:
                step_size = StepSize(step_size.sigma, min(_C_GROWTH * C, problem.C))
            point, bounds = best_for(problem)
        certificate = certify(problem, point, bounds, bounds, dual)
        return State(found.weights, variables, step_size, C), certificate


def _first_c(problem: MarginProblem) -> float:
    """The C that the iterations start at. A lower bound at a smaller C holds at any larger one.

    If the data are separable, all large C have one solution, whose marginals leave the truth by
    some 1 / C: too little for float32. So a very large C is raised only while slack remains.
    """
    price = problem.facts.price
    return problem.C if price < _HIGH_PRICE else problem.C * _FIRST_PRICE / price


def has_many_labels(problem: Problem) -> bool:
    """Whether `m3n` keeps edge marginals only among the labels that are active in a row."""
    if not problem.facts.binary or problem.data.pairs is None:
        return False
    labels = problem.facts.parts
    return labels > _FEW_LABELS and problem.facts.examples * labels**2 > _SMALL_TABLE


def marginal_duals(problem: Problem, solution: Any) -> list[Marginals]:
    """Each example's dual variables after `m3n`, scaled to sum to 1 where equation 10 has C.

    `node` is [V, K] and `edge` is [E, K, K], a table for each edge. For binary labels they are [L]
    and [E]: the marginals of "on", and of "both on" for each pair in the model's order.
    """
    if not (solution.solver.name == M3N.name and solution.resume and solution.resume.intact):
        raise ValueError('marginal duals come from a finished fit with solver="m3n"')
    state = solution.resume.state
    if precision.in_float32() and jax.tree.leaves(state.weights)[0].dtype == np.float64:
        with precision.float64():  # the fit restarted in it
            return marginal_duals(problem.in_float64() or problem, solution)
    found, share = state.variables.marginals(problem), state.C / problem.C
    if share >= 1:
        return found
    truths = state.variables.at_truth(problem)[0].marginals(problem)
    return jax.tree.map(lambda mu, truth: truth + share * (mu.astype(float) - truth), found, truths)
