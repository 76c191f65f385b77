"""The one loop that runs every solver: stopping, history, warm starts and progress."""

import contextlib
import math
import numbers
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jssvm.problems.objective import Objective, Report
from jssvm.problems.problem import Problem
from jssvm.problems.training_set import describe, digest
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float
from jssvm.runtime.devices import SPLIT, WHOLE
from jssvm.solvers.base import Solver, State
from jssvm.solvers.choice import choose_solver
from jssvm.training.solution import Resume, Solution, relative_gap

STATE_SPECS = State(WHOLE, WHOLE, WHOLE, SPLIT)  # type: ignore[arg-type]
_REPORT_SPECS = Report(WHOLE, WHOLE, WHOLE, WHOLE, WHOLE, SPLIT)  # type: ignore[arg-type]
_HISTORY = ("seconds", "primal", "dual", "estimate")
_CROSSING = 1e-4  # rounding may put the dual above the primal by this fraction
_CROSSED = (
    "the lower bound passed the upper one, so neither holds: scale the features, and check that a "
    "kernel of your own is positive semi-definite and an oracle's bound is true"
)


class ConvergenceWarning(UserWarning):
    """A fit ended before its gap reached the tolerance."""


def solve(
    problem: Problem,
    *,
    solver: str | Solver = "auto",
    tol: float = 1e-3,
    max_iter: int | None = None,
    start: Solution | None = None,
    seed: int = 0,
    callback: Callable[[Solution], bool | None] | None = None,
    verbose: bool = False,
) -> Solution:
    """Trains until (primal − dual) / primal ≤ `tol`.

    Args:
      problem: what to solve. Its mesh, if any, splits the work over devices.
      solver: a name, a configured solver, or "auto" for the fastest that fits.
      tol: the relative gap to reach. Without a primal bound, the oracle's estimate stands in.
      max_iter: the most steps. Each is many iterations and one certificate.
      start: an earlier solution. On the same data the solver goes on from its whole state, and
        otherwise from its weights. docs/solvers.md has the exceptions.
      seed: of the solvers that draw examples.
      callback: gets the best solution so far after each step, and stops the fit by returning True.
      verbose: whether to show progress on standard error.
    """
    began, examples = time.perf_counter(), problem.training_set
    if not (isinstance(tol, numbers.Real) and 0 <= tol < 1):
        raise ValueError(f"tol must be a number from 0 up to 1, not {tol!r}")
    if not (max_iter is None or (isinstance(max_iter, numbers.Integral) and max_iter >= 1)):
        raise ValueError(f"max_iter must be a whole number >= 1 or None, not {max_iter!r}")
    solver = choose_solver(solver, problem)
    objective, digests = problem.objective(solver.preconditioned), state_digests(problem, solver)
    state = _resumed(problem, solver, start) or first_state(problem, solver, start, seed)
    tolerance = devices.place(examples.mesh, np.asarray(tol, default_float()), WHOLE)
    rows: list[tuple[float, float, float, float]] = []
    best: Any = None
    primal, dual, estimate, gap = math.inf, 0.0, math.inf, math.inf

    def so_far(status: str) -> Solution:
        history = dict(zip(_HISTORY, np.array(rows).T, strict=True))
        slack = np.array(examples.layout.collect(best.slack))
        predictor, resume = (
            examples.predictor(best.weights),
            Resume(state, best.weights, *digests, problem.oracle),
        )
        return Solution(primal, dual, estimate, status, solver, slack, history, predictor, resume)

    status = "max_iter"
    try:
        with _progress(verbose, solver.name, tol) as show:
            for _ in range(max_iter or solver.default_max_iter):
                moved, report = step(objective, state, tolerance, solver=solver, mesh=examples.mesh)
                upper, seen, lower, finished = _read(report)
                # Without a proof, an earlier low estimate may mean that the oracle missed more.
                if upper <= primal:
                    best, primal, estimate = report, upper, seen
                state, dual = moved, max(dual, lower)
                crossed = dual > primal * (1 + _CROSSING)
                primal = math.inf if crossed else max(primal, dual)
                rows.append((time.perf_counter() - began, primal, dual, estimate))
                gap = relative_gap(primal if primal < math.inf else estimate, dual)
                show(gap)
                if crossed:
                    warnings.warn(_CROSSED, ConvergenceWarning, stacklevel=2)
                    status, dual = "stopped", 0.0
                    break
                if gap <= tol:
                    status = "converged"
                    break
                if finished or (callback and callback(so_far("running"))):
                    status = "stopped"
                    break
    except KeyboardInterrupt:
        if not rows:
            raise
        status = "interrupted"
    if status in ("max_iter", "interrupted"):
        cause = "was interrupted" if status == "interrupted" else "reached max_iter"
        warnings.warn(
            f"{solver.name} {cause} after {len(rows)} steps, so the fit is unfinished: the gap is "
            f"{gap:.3g} and tol is {tol:g}",
            ConvergenceWarning,
            stacklevel=2,
        )
    return so_far("uncertified" if primal == math.inf and status != "interrupted" else status)


def _read(report: Report) -> list[float]:
    """The one transfer from the devices in a step."""
    scalars = [report.primal, report.estimate, report.dual, report.finished]
    upper, seen, lower, finished = map(float, jax.device_get(scalars))
    if math.isnan(upper) or not math.isfinite(seen + lower):
        raise ValueError("the objective overflowed or is NaN: scale the features down, or lower C")
    return [upper, seen, lower, finished]


def state_digests(problem: Problem, solver: Solver) -> tuple[str, str]:
    """The `data` and `problem` of a `Resume`."""
    settings = [describe(value) for value in (problem.oracle, solver.name, *vars(solver).values())]
    data = digest(f"{problem.training_set.digest}{settings}")
    return data, digest(f"{data}{problem.C}{problem.loss}", problem.sample_weight)


def _resumed(problem: Problem, solver: Solver, start: Solution | None) -> State | None:
    """The state of `start`, if it is valid for this problem on every host."""
    if start is None or start.resume is None:
        return None
    data, whole = state_digests(problem, solver)
    valid = start.resume.data == data if solver.portable else start.resume.problem == whole
    valid = valid and start.resume.oracle in (None, problem.oracle)
    return (
        start.resume.state if devices.over_hosts(problem.training_set.mesh, valid).all() else None
    )


def first_state(problem: Problem, solver: Solver, start: Solution | None, seed: int) -> State:
    """A fresh state, at the weights of `start` if they fit."""
    examples = problem.training_set
    weights = (start and examples.weights_of(start.predictor)) or examples.zeros
    key = devices.place(examples.mesh, np.array([0, int(seed) % 2**32], np.uint32), WHOLE)
    objective = problem.objective(solver.preconditioned)
    return _init(objective, weights, key, solver=solver, mesh=examples.mesh)


@devices.compiled("solver", "mesh")
def _init(
    objective: Objective, weights: Any, key: Array, *, solver: Solver, mesh: Mesh | None
) -> State:
    run = devices.on_each(mesh, solver.init, (objective.specs(), WHOLE, WHOLE), STATE_SPECS)
    return run(objective, weights, key)


@devices.compiled("solver", "mesh")
def step(
    objective: Objective, state: State, tol: Array, *, solver: Solver, mesh: Mesh | None
) -> tuple[State, Report]:
    """`solver.step`, compiled, on every device."""
    specs = (objective.specs(), STATE_SPECS, WHOLE), (STATE_SPECS, _REPORT_SPECS)
    return devices.on_each(mesh, solver.step, *specs)(objective, state, tol)


@contextlib.contextmanager
def _progress(shown: bool, name: str, tol: float) -> Iterator[Callable[[float], None]]:
    """A bar that fills as the logarithm of the gap falls to that of the tolerance."""
    if not shown or jax.process_index():
        yield lambda gap: None
        return
    from tqdm.auto import tqdm

    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
    with tqdm(desc=name, total=1.0, bar_format=layout, leave=False, miniters=0) as bar:

        def show(gap: float) -> None:
            bar.set_postfix_str(f"gap {gap:.2e}", refresh=False)
            done = math.log(max(gap, 1e-9)) / math.log(max(tol, 1e-9))
            bar.update(min(max(done, 0), 1) - bar.n)

        yield show
