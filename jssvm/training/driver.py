"""`solve`: the host's loop over a solver's steps, with history, warm starts and progress."""

import math
import time
import warnings
from collections.abc import Callable

import numpy as np

from jssvm.problems.margin import MarginProblem
from jssvm.runtime import progress, threads
from jssvm.runtime.arrays import is_traced
from jssvm.runtime.options import COUNT, NONE, check
from jssvm.solvers.base import Solver
from jssvm.training.concave_convex import solver_for
from jssvm.training.restarts import Phase
from jssvm.training.solution import Solution
from jssvm.training.steps import Report
from jssvm.training.stopping import Deadline, Tolerance
from jssvm.training.warm_start import Start

_HISTORY = ("seconds", "primal", "dual", "estimate")
_CROSSED = (
    "the lower bound passed the upper one, so neither holds: scale the features, and check that a "
    "kernel of your own is positive semi-definite and an oracle's bound is true"
)


def solve(
    problem: MarginProblem,
    *,
    solver: str | Solver = "auto",
    tol: float | str | Tolerance = 1e-3,
    max_iter: int | None = None,
    max_time: float | None = None,
    start: Start | None = None,
    seed: int = 0,
    callback: Callable[[Solution], bool | None] | None = None,
    verbose: bool | str = False,
) -> Solution:
    """Trains until (primal − dual) / primal ≤ `tol`.

    Args:
      problem: what to solve. Its mesh, if any, splits the work over devices.
      solver: a name, a configured solver, or "auto" for the fastest that fits.
      tol: the relative gap to reach. Without a primal bound, the oracle's estimate stands in.
        "auto" is 0.1%, or less accuracy once the predictions have settled.
      max_iter: the most steps. Each is many iterations and one certificate.
      max_time: the seconds after which no further step begins.
      start: an earlier `Solution` or `Fit`. On the same data the solver goes on from its whole
        state, and otherwise from its weights. docs/solvers.md has the exceptions.
      seed: of the solvers that draw examples.
      callback: gets the best solution so far after each step, and stops the fit by returning True.
      verbose: whether to show progress on standard error. "auto" does on a terminal.
    """
    began, automatic = time.perf_counter(), solver == "auto"
    check(COUNT | NONE, max_iter=max_iter)
    if is_traced((problem, tol)):
        raise TypeError("solve runs on the host, so it cannot be traced: use jssvm.fit instead")
    tolerance, deadline = Tolerance.of(tol), Deadline.after(max_time)
    tol, tiny = tolerance.gap, problem.traits.weights**2  # the host's matrices are at most square
    with threads.for_matrices_of(tiny):
        phase = Phase.first(problem, solver_for(solver, problem), automatic, start, seed)
    rows: list[tuple[float, float, float, float]] = []
    most_steps = max_iter or phase.solver.default_max_iter

    def so_far(status: str) -> Solution:
        history = dict(zip(_HISTORY, np.array(rows).T, strict=True))
        _, primal, dual, estimate = rows[-1]
        return Solution(
            primal,
            dual,
            estimate,
            status,
            phase.solver,
            phase.slack(),
            history,
            phase.predictor(),
            phase.resume(),
            problem.decoder,
        )

    status = "max_iter"
    try:
        with progress.bar(verbose, phase.solver.name, 1) as show, threads.for_matrices_of(tiny):
            while len(rows) < most_steps:
                if rows and (other := phase.restarted(tol, seed)):
                    phase, most_steps = other, max_iter or len(rows) + other.solver.default_max_iter
                report = _checked(phase.advance(tol))
                dual = 0.0 if report.crossed else report.dual
                rows.append(
                    (time.perf_counter() - began, float(report.primal), dual, report.estimate)
                )
                show(_share_done(report.gap, tol), f"gap {report.gap:.2e}")
                if report.crossed:
                    _warn(_CROSSED)
                elif report.gap <= tol:
                    status = "converged" if phase.solver.convex else "stationary"
                    break
                if report.crossed or report.finished or (callback and callback(so_far("running"))):
                    status = "stopped"
                    break
                if phase.has_settled(tolerance):
                    status = "settled"
                    break
                if deadline.has_passed(problem.mesh):
                    status = "max_time"
                    break
    except KeyboardInterrupt:
        if not rows:
            raise
        status = "interrupted"
    if status in ("max_iter", "max_time", "interrupted"):
        cause = "was interrupted" if status == "interrupted" else f"reached {status}"
        _warn(
            f"{phase.solver.name} {cause} after {len(rows)} steps, so the fit is unfinished: the "
            f"gap is {report.gap:.3g} and tol is {tol:g}{phase.advice(tol)}"
        )
    return so_far("uncertified" if rows[-1][1] == math.inf and status != "interrupted" else status)


def _checked(report: Report) -> Report:
    if report.failed:
        raise ValueError("the objective overflowed or is NaN: scale the features down, or lower C")
    if report.inexact:
        raise ValueError(
            "the structure's argmax is not exact: the truth or an earlier answer beats its answer. "
            "Check that each true output is one that it can return. If it cannot find the "
            "maximum, pass exact=False"
        )
    return report


def _warn(message: str) -> None:
    from jssvm.training.convergence import ConvergenceWarning

    warnings.warn(message, ConvergenceWarning, stacklevel=3)


def _share_done(gap: float, tol: float) -> float:
    """It grows as the logarithm of the gap falls to that of the tolerance."""
    return min(max(math.log(max(gap, 1e-9)) / math.log(max(tol, 1e-9)), 0), 1)
