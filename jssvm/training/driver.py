"""`solve`: a Python loop over a solver's steps, with history, warm starts and progress."""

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
    "the lower bound is above the upper bound, so neither holds. Scale the features. If you wrote "
    "the kernel, check that it is positive semi-definite, and if you wrote the oracle, check that "
    "its bound is true"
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
    """Trains a model until its relative duality gap, (primal − dual) / primal, is at most `tol`.

    `solve` repeats the solver's compiled step in a Python loop, so it can act between steps. It
    records a history, enlarges the solver's arrays when they run out of room, and restarts in
    float64 when rounding keeps the gap open. Ctrl-C ends the fit and returns the best weights so
    far. To train under `jit`, `vmap` or `grad`, use `fit` instead.

    Args:
      problem: The `Problem` to solve. If it has a mesh, the work is split over those devices.
      solver: "cutting_plane", "frank_wolfe", "m3n", "one_slack", "subgradient", or an object from
        `jssvm.solvers`. "auto" picks the one that is usually fastest for such a problem.
      tol: The relative gap to reach. If the oracle proves no upper bound, `Solution.estimate` takes
        the place of `primal`. "auto" aims for 0.001, but stops earlier once the predictions have
        settled.
      max_iter: The maximum number of steps. A step is many iterations, after which both bounds are
        computed. By default each solver has its own limit.
      max_time: The number of seconds after which no new step begins. At least one step is made.
      start: An earlier `Solution` or `Fit` to continue from. On the same data the solver reuses its
        whole state, and otherwise only its weights. docs/solvers.md lists the exceptions.
      seed: The random seed of the solvers that visit examples in random order.
      callback: A function that is called with the best `Solution` so far after each step, unless
        the fit has just converged. It stops the fit by returning True.
      verbose: Whether to show a progress bar on standard error. "auto" shows one on a terminal.

    Returns:
      A `Solution` with the best weights found. Its `status` says why the fit ended.

    Raises:
      ValueError: If the solver cannot solve this problem, the objective overflows, or an argmax
        that was declared exact turns out not to be.
      TypeError: If `problem` or `tol` is traced.

    Warns:
      ConvergenceWarning: If the fit reaches `max_iter` or `max_time`, is interrupted, or finds its
        lower bound above its upper bound.
    """
    began, automatic = time.perf_counter(), solver == "auto"
    check(COUNT | NONE, max_iter=max_iter)
    if is_traced((problem, tol)):
        raise TypeError("solve runs on the host, so it cannot be traced: use jssvm.fit instead")
    tolerance, deadline = Tolerance.of(tol), Deadline.after(max_time)
    tol, largest_matrix = tolerance.gap, problem.traits.weights**2
    with threads.for_matrices_of(largest_matrix):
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
        with (
            progress.bar(verbose, phase.solver.name, 1) as show,
            threads.for_matrices_of(largest_matrix),
        ):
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
            "the structure's argmax is not exact: the true output or an earlier answer scores "
            "higher than what it returned. Check that the argmax can return every true output. If "
            "it cannot always find the maximum, pass exact=False"
        )
    return report


def _warn(message: str) -> None:
    from jssvm.training.convergence import ConvergenceWarning

    warnings.warn(message, ConvergenceWarning, stacklevel=3)


def _share_done(gap: float, tol: float) -> float:
    """Returns the progress from 0 to 1, as log(gap) / log(tol)."""
    return min(max(math.log(max(gap, 1e-9)) / math.log(max(tol, 1e-9)), 0), 1)
