"""`fit`: a whole certified fit as one pure function."""

import functools
from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike

from jssvm.prediction import Predictor
from jssvm.problems.certificate import relative_gap
from jssvm.problems.margin import MarginProblem
from jssvm.problems.score_maps import WeightShapes
from jssvm.problems.weight_layout import WeightLayout
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix, is_traced
from jssvm.runtime.loops import while_loop
from jssvm.runtime.options import BELOW_ONE, COUNT, NONE, check
from jssvm.runtime.pytree import Tree, pytree, static
from jssvm.solvers.base import Solver, State
from jssvm.solvers.names import choose_solver
from jssvm.training import gradients
from jssvm.training.steps import Bounds, advance, no_bounds, prepared
from jssvm.training.warm_start import Resume, Start, first_weights, identity, is_valid

# Steps in a row that found no room for all they wanted, after which a fit gives up. Early
# constraints are large, and make room again when they are dropped.
_PATIENCE_WHEN_FULL = 50


@pytree
class Fit:
    """Weights, with what is known about them. Under `vmap` every array gets a batch axis.

    Attributes:
      weights: as the model takes them. With a kernel, `node` weighs the rows of `support`.
      primal: an upper bound on the objective at `weights`; +∞ if the oracle proves nothing, and NaN
        if the objective overflowed or a traced argument was not valid.
      dual: a lower bound on the optimum.
      converged: whether (primal − dual) / primal ≤ tol.
      steps: how many the solver made.
    """

    weights: Tree
    primal: Array
    dual: Array
    converged: Array
    steps: Array
    layout: WeightLayout
    resume: Resume
    solver: Solver = static()
    decoder: Hashable = static()

    @property
    def gap(self) -> Array:
        """(primal − dual) / primal; +∞ without a primal bound."""
        return relative_gap(self.primal, self.dual)

    @property
    def support(self) -> Matrix | None:
        """The rows that a kernel's weights are for."""
        return self.layout.rows

    @property
    def predictor(self) -> Predictor:
        """The model under the weights."""
        if np.ndim(self.primal):
            raise ValueError(
                "this is a batch of fits: use jax.vmap over it, or pick one with "
                "jax.tree.map(lambda leaf: leaf[i], fits)"
            )
        layout, weights = devices.fetch((self.layout, self.weights))
        return layout.predictor(weights)

    def __repr__(self) -> str:
        shown = (
            f"{name}={getattr(self, name)}" for name in ("primal", "dual", "converged", "steps")
        )
        return f"Fit({', '.join(shown)})"


class _Settings(NamedTuple):
    weights: Tree  # to start from
    state: State  # to go on from instead, or None
    state_is_valid: Array | None  # None if that was known before tracing
    tol: ArrayLike
    max_iter: ArrayLike
    seed: ArrayLike


def fit(
    problem: MarginProblem,
    *,
    solver: str | Solver = "auto",
    tol: ArrayLike = 1e-3,
    max_iter: int | None = None,
    start: Start | None = None,
    seed: ArrayLike = 0,
) -> Fit:
    """Trains until (primal − dual) / primal ≤ `tol`, in one compiled loop.

    It works under `jit`, `vmap`, `scan` and `grad`. Unlike `solve`, it cannot make more room or
    restart in float64, so where it would need either it returns true bounds that have not
    converged.

    Under `grad` it goes on past `tol` until it knows which constraints are tight, and then
    differentiates the conditions of the optimum. Where it cannot, the gradient is NaN.

    Args:
      problem: what to solve. Its mesh, if any, splits the work over devices.
      solver: a name, a configured solver, or "auto" for the fastest that fits.
      tol: the relative gap to reach. Without a primal bound, the oracle's estimate stands in.
      max_iter: the most steps. Each is many iterations and one certificate.
      start: an earlier `Fit` or `Solution`. On the same data the solver goes on from its whole
        state, and otherwise from its weights.
      seed: of the solvers that draw examples.

    >>> from jssvm import Problem, models
    >>> problem = Problem(models.MultiLabel(2), np.eye(2), np.eye(2, dtype=int))
    >>> jax.vmap(lambda C: fit(problem.replace(C=C)).converged)(jnp.array([1.0, 10.0])).tolist()
    [True, True]
    """
    check(BELOW_ONE, tol=tol)
    check(COUNT | NONE, max_iter=max_iter)
    solver = choose_solver(solver, problem)
    if problem.latent or not (problem.traits.traceable and solver.traceable):
        raise TypeError(
            "fit needs a model and a solver that JAX can trace, and every label: use jssvm.solve "
            "or an estimator, or write the model in JAX with jssvm.structure"
        )
    fingerprint, form = identity(
        jax.lax.stop_gradient(problem) if is_traced(problem) else problem, solver
    )
    resume = start.resume if start else None
    valid = is_valid(resume, fingerprint, form)
    if not is_traced(valid):
        valid = bool(devices.over_hosts(problem.mesh, valid).all())
    warm: tuple[State, Array | None] = (
        (None, None)
        if valid is False or resume is None
        else (resume.state, None if valid is True else valid)
    )
    limit: Any = solver.default_max_iter if max_iter is None else max_iter
    limit = limit if is_traced(limit) else min(limit, 2**31 - 1)
    seed = seed if is_traced(seed) else np.uint32(int(seed) % 2**32)  # type: ignore[arg-type]
    settings = _Settings(first_weights(problem, start), *warm, tol, limit, seed)
    state, weights, primal, dual, converged, steps = _optimum(
        solver, prepared(problem, solver), settings
    )
    resume = Resume(state, weights, fingerprint, form)
    outward = problem.layout.outward(weights)
    return Fit(
        outward, primal, dual, converged, steps, problem.layout, resume, solver, problem.decoder
    )


@devices.program
def _run(
    problem: MarginProblem, settings: _Settings, *, solver: Solver
) -> tuple[State, Bounds, Array]:
    """The last state, the best bounds and the number of steps."""
    weights, given, is_valid, tol, max_iter, seed = settings
    state = solver.init(problem, problem.project(weights), seed)
    if given is not None and is_valid is None:
        state = given
    elif given is not None and WeightShapes.of(given) == WeightShapes.of(state):
        state = optax.tree.where(is_valid, given, state)

    def goes_on(loop: tuple) -> Array:
        _, bounds, steps, full = loop
        report = bounds.report()
        over = (
            (report.gap <= tol) | report.finished | report.failed | report.inexact | report.crossed
        )
        return ~over & (steps < max_iter) & (full < _PATIENCE_WHEN_FULL)

    def step(loop: tuple) -> tuple:
        state, bounds = advance(problem, loop[0], loop[1], tol, solver=solver)
        return state, bounds, loop[2] + 1, (loop[3] + 1) * (bounds.demand > 1)

    return while_loop(
        goes_on, step, (state, no_bounds(problem, solver=solver), jnp.int32(0), jnp.int32(0))
    )[:3]


@jax.jit
def _results(state: State, bounds: Bounds, steps: Array, tol: Array) -> tuple:
    report = bounds.report()
    primal, dual = (
        jnp.where(report.failed, jnp.nan, bound)
        for bound in (report.primal, report.dual * ~report.crossed)
    )
    return state, bounds.best.weights, primal, dual, relative_gap(primal, dual) <= tol, steps


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _optimum(solver: Solver, problem: MarginProblem, settings: _Settings) -> tuple:
    return _results(*_run(problem.mesh, problem, settings, solver=solver), settings.tol)


def _forward(solver: Solver, problem: MarginProblem, settings: _Settings) -> tuple[tuple, tuple]:
    gradients.check_differentiable(problem)
    state, bounds, steps = _run(problem.mesh, problem, settings, solver=solver)
    bounds, more, tight = gradients.tight_constraints(None, problem.factored(), bounds)
    return _results(state, bounds, steps + more, settings.tol), (problem, tight)


def _backward(solver: Solver, residuals: tuple, cotangents: tuple) -> tuple:
    _, weights, primal, dual, *_ = cotangents
    return gradients.pull_back(None, *residuals, weights, primal + dual), None


_optimum.defvjp(_forward, _backward)
