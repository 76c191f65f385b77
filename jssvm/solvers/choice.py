"""Solvers by name, and the choice that "auto" makes."""

from jssvm.features.kernels import Streamed
from jssvm.features.spectrum import MAX_EXACT_WIDTH
from jssvm.inference import Oracle
from jssvm.problems.problem import Problem
from jssvm.solvers.base import Solver
from jssvm.solvers.cutting_plane import CuttingPlane
from jssvm.solvers.frank_wolfe import FrankWolfe
from jssvm.solvers.m3n import M3N
from jssvm.solvers.one_slack import OneSlack
from jssvm.solvers.subgradient import Subgradient
from jssvm.solvers.working_set import expected_support
from jssvm.structures import BinaryMRF

SOLVERS: dict[str, type[Solver]] = {
    kind.name: kind for kind in (CuttingPlane, OneSlack, M3N, FrankWolfe, Subgradient)
}


def choose_solver(solver: str | Solver, problem: Problem) -> Solver:
    """The solver that a name stands for, or a ValueError if it cannot solve the problem."""
    if not isinstance(solver, Solver):
        if solver != "auto" and not (isinstance(solver, str) and solver in SOLVERS):
            raise ValueError(
                f"solver must be auto, {', '.join(SOLVERS)} or a Solver, not {solver!r}"
            )
        solver = _fastest(problem) if solver == "auto" else SOLVERS[solver]()
    if reason := solver.refusal(problem):
        raise ValueError(reason)
    return solver


def _fastest(problem: Problem) -> Solver:
    examples = problem.training_set
    features, binary = examples.data.features, isinstance(examples.shapes[0], BinaryMRF)
    if isinstance(features, Streamed):
        return FrankWolfe()
    # Marginals can hold what a few large examples would overflow any working set with.
    crowded = (
        not binary and examples.layout.count <= 32 and expected_support(problem.objective()) > 100
    )
    if (binary or crowded or problem.oracle == Oracle("relaxed")) and not M3N().refusal(problem):
        return M3N()
    factored = binary or features.shape[1] <= MAX_EXACT_WIDTH
    return CuttingPlane() if factored else FrankWolfe()
