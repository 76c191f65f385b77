"""The one loop that runs every solver: stopping, history, warm starts and progress."""

import concurrent.futures
import contextlib
import math
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jssvm.problems.certificate import Certificate, relative_gap
from jssvm.problems.digests import describe, digest
from jssvm.problems.margin import MarginProblem
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float
from jssvm.runtime.options import BELOW_ONE, COUNT, NONE, check
from jssvm.solvers.base import Solver
from jssvm.solvers.names import choose_solver
from jssvm.training.restarts import Phase
from jssvm.training.solution import Resume, Solution

_HISTORY = ("seconds", "primal", "dual", "estimate")
_CROSSING = 1e-4  # rounding may put the dual above the primal by this fraction
_CROSSED = (
    "the lower bound passed the upper one, so neither holds: scale the features, and check that a "
    "kernel of your own is positive semi-definite and an oracle's bound is true"
)


def solve(
    problem: MarginProblem,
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
    began, automatic = time.perf_counter(), solver == "auto"
    check(BELOW_ONE, tol=tol)
    check(COUNT | NONE, max_iter=max_iter)
    solver = choose_solver(solver, problem)
    digests = state_digests(problem, solver)
    state = _resumed(problem, solver, start) or first_state(problem, solver, start, seed)
    rows: list[tuple[float, float, float, float]] = []
    phase, most_steps = Phase(problem, solver, automatic), max_iter or solver.default_max_iter
    best: Any = start.resume.incumbent if start and start.resume else None
    best = best and phase.upper(best)
    primal, estimate = (best.primal, best.estimate) if best else (math.inf, math.inf)
    dual, gap = 0.0, math.inf

    def so_far(status: str) -> Solution:
        history = dict(zip(_HISTORY, np.array(rows).T, strict=True))
        data, solver = phase.problem.data, phase.solver
        slack, predictor = data.in_order(best.slack), data.predictor(best.weights)
        resume = Resume(state, best.weights, *digests, problem.oracle)
        return Solution(primal, dual, estimate, status, solver, slack, history, predictor, resume)

    status = "max_iter"
    try:
        with _progress(verbose, solver.name, tol) as show, _compiling_ahead(problem, solver, state):
            while len(rows) < most_steps:
                if rows and (other := phase.restarted(best, dual, gap, tol)):
                    with other.precision():
                        fresh = other.start(best, seed), state_digests(other.problem, other.solver)
                    phase, (state, digests) = other, fresh
                    most_steps = max_iter or len(rows) + phase.solver.default_max_iter
                held = _uninterrupted() if phase.solver.donates else contextlib.nullcontext()
                with held, phase.precision():
                    state, found = step(phase.problem, phase.solver, state, tol)
                # Without a proof, an earlier low estimate may mean that the oracle missed more.
                if found.primal <= primal and (found := phase.upper(found)).primal <= primal:
                    best, primal, estimate = found, found.primal, found.estimate
                dual = max(0.0 if solver.local else dual, phase.lower(found.dual, best))
                crossed = dual > primal * (1 + _CROSSING)
                primal = math.inf if crossed else max(primal, dual)
                rows.append((time.perf_counter() - began, primal, dual, estimate))
                gap = relative_gap(primal if primal < math.inf else estimate, dual)
                show(gap)
                if crossed:
                    _warn(_CROSSED)
                    status, dual = "stopped", 0.0
                    break
                if gap <= tol:
                    status = "stationary" if solver.local else "converged"
                    break
                if found.finished or (callback and callback(so_far("running"))):
                    status = "stopped"
                    break
    except KeyboardInterrupt:
        if not rows:
            raise
        status = "interrupted"
    if status in ("max_iter", "interrupted"):
        cause = "was interrupted" if status == "interrupted" else "reached max_iter"
        _warn(
            f"{phase.solver.name} {cause} after {len(rows)} steps, so the fit is unfinished: the "
            f"gap is {gap:.3g} and tol is {tol:g}{phase.advice(best, tol)}"
        )
    return so_far("uncertified" if primal == math.inf and status != "interrupted" else status)


def _warn(message: str) -> None:
    from jssvm.training.convergence import ConvergenceWarning

    warnings.warn(message, ConvergenceWarning, stacklevel=3)


def step(problem: MarginProblem, solver: Solver, state: Any, tol: float) -> tuple[Any, Certificate]:
    """`solver.step`, checked."""
    with np.errstate(over="ignore", invalid="ignore"):
        state, found = solver.step(problem, state, tol)
    if math.isnan(found.primal) or not math.isfinite(found.estimate + found.dual):
        raise ValueError("the objective overflowed or is NaN: scale the features down, or lower C")
    return state, found


def state_digests(problem: MarginProblem, solver: Solver) -> tuple[str, str]:
    """The `data` and `problem` of a `Resume`."""
    settings = problem.oracle, problem.loss_description, solver.name, *vars(solver).values()
    data = digest(f"{problem.data.digest}{list(map(describe, settings))}")
    return data, digest(f"{data}{problem.C}", problem.sample_weight)


def _resumed(problem: MarginProblem, solver: Solver, start: Solution | None) -> Any:
    """The state of `start`, if it is valid for this problem on every host."""
    if start is None or start.resume is None:
        return None
    resume, digests = start.resume, state_digests(problem, solver)
    valid = resume.data == digests[0] if solver.portable else resume.problem == digests[1]
    valid = valid and resume.oracle in (None, problem.oracle) and resume.intact
    if not devices.over_hosts(problem.mesh, valid).all():
        return None
    # `start` must stay as it is, so a step may use up only a copy.
    return jax.tree.map(_copy_on_device, resume.state)


def _copy_on_device(leaf: Any) -> Any:
    """Unlike `leaf.copy()`, this compiles nothing."""
    if not isinstance(leaf, jax.Array):
        return leaf
    return jax.device_put(leaf, leaf.sharding if leaf.committed else None, may_alias=False)


def first_state(problem: MarginProblem, solver: Solver, start: Solution | None, seed: int) -> Any:
    """A fresh state, at the weights of `start` if they fit."""
    weights = problem.data.weights_of(start.predictor) if start else None
    weights = problem.zeros if weights is None else problem.project(weights)
    return solver.init(problem, weights, int(seed) % 2**32)


@contextlib.contextmanager
def _compiling_ahead(problem: MarginProblem, solver: Solver, state: Any) -> Iterator[None]:
    """Runs `solver.compile_ahead` in another thread. A step would meet any error there too."""
    precision = default_float()

    def run(state: Any) -> None:
        if default_float() == precision:  # a thread does not see JAX's context managers
            solver.compile_ahead(problem, state)

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        if problem.mesh is None:  # devices must all run their programs in one order
            pool.submit(run, state)
        del state  # or it would stay in memory for the whole fit
        yield


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C back to the end of a step, in the middle of which there is no state to keep."""
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return
    held: list[tuple] = []
    signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if held:
        usual(*held[0])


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
