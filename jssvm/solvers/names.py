"""Solvers by name."""

from jssvm.choice.solvers import fastest_solver
from jssvm.problems.margin import MarginProblem
from jssvm.runtime.options import check, instance, one_of
from jssvm.solvers.base import Solver
from jssvm.solvers.cutting_plane import CuttingPlane
from jssvm.solvers.frank_wolfe import FrankWolfe
from jssvm.solvers.m3n import M3N
from jssvm.solvers.one_slack import OneSlack
from jssvm.solvers.subgradient import Subgradient

SOLVERS: dict[str, type[Solver]] = {
    kind.name: kind for kind in (CuttingPlane, OneSlack, M3N, FrankWolfe, Subgradient)
}


def choose_solver(solver: str | Solver, problem: MarginProblem) -> Solver:
    """Returns the solver for a name, or raises a ValueError if it cannot solve the problem."""
    check(one_of("auto", *SOLVERS) | instance(Solver, "a Solver"), solver=solver)
    if isinstance(solver, str):
        name = fastest_solver(problem.traits, problem.price) if solver == "auto" else solver
        solver = SOLVERS[name]()
    if reason := solver.refusal(problem):
        raise ValueError(reason)
    return solver
