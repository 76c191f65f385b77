"""`fit`: a whole certified fit as one pure function."""

import functools
from collections.abc import Hashable
from typing import NamedTuple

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
from jssvm.solvers.base import Number, Solver, State
from jssvm.solvers.names import choose_solver
from jssvm.training import gradients
from jssvm.training.steps import Bounds, advance, no_bounds, prepared
from jssvm.training.warm_start import Resume, Start, first_weights, identity, is_valid

# A fit gives up after this many consecutive steps that ran out of room. It waits this long because
# early constraints are large, and free their room when they are dropped.
_PATIENCE_WHEN_FULL = 50


@pytree
class Fit:
    """The result of `fit`: the weights, and bounds on how far they are from optimal.

    It is a pytree, so under `vmap` every array gets a batch axis. Pass it to `predict`, or as the
    `start` of `fit` or `solve`.

    Attributes:
      weights: The weights, in the form that the model takes. With a kernel, `weights.node` has a
        row of coefficients for each row of `support`.
      primal: An upper bound on the objective at `weights`. It is +∞ if the oracle proves nothing,
        and NaN if the objective overflowed or a traced argument was invalid.
      dual: A lower bound on the optimum.
      converged: Whether `gap` is at most `tol`. Check it, because `fit` never warns.
      steps: The number of steps that the solver made.
      solver: The solver that ran, with its settings.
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
        """The relative duality gap (primal − dual) / primal, or +∞ if `primal` is +∞."""
        return relative_gap(self.primal, self.dual)

    @property
    def support(self) -> Matrix | None:
        """The training rows that a kernel's coefficients belong to, or None without a kernel."""
        return self.layout.rows

    @property
    def predictor(self) -> Predictor:
        """The fitted model, which `predict` uses. A batch of fits has none."""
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
    weights: Tree  # the initial weights
    state: State  # an earlier state to continue from instead, or None
    state_is_valid: Array | None  # None if its validity was known before tracing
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
    """Trains a model to a relative duality gap of `tol`, as one pure, compiled function.

    `fit` works under `jit`, `vmap`, `scan` and `grad`. It makes the same steps as `solve`, but
    cannot enlarge the solver's arrays or restart in float64. Where either would be needed, it
    returns true bounds with `converged` false, and `solve(problem, start=result)` can finish the
    fit.

    `primal` and `weights` can be differentiated in C, the sample weights and dense inputs, in
    reverse mode and on one device. The gradient is that of the exact optimum, by implicit
    differentiation, and not that of the solver's iterations. To find it, the fit continues past
    `tol` with `CuttingPlane` until it knows which constraints are tight. Those steps count in
    `steps`, but not against `max_iter`. A gradient that cannot be trusted is NaN; docs/guide/jax.md
    lists the causes.

    Args:
      problem: The `Problem` to solve. If it has a mesh, the work is split over those devices.
      solver: "cutting_plane", "frank_wolfe", "m3n", "one_slack", "subgradient", or an object from
        `jssvm.solvers`. "auto" picks the one that is usually fastest for such a problem, and may
        pick differently when C is traced.
      tol: The relative gap (primal − dual) / primal to reach. If the oracle proves no upper bound,
        the fit stops by the objective over the constraints that it has found.
      max_iter: The maximum number of steps. A step is many iterations, after which both bounds are
        computed. By default each solver has its own limit.
      start: An earlier `Fit` or `Solution` to continue from. On the same data the solver reuses its
        whole state, and otherwise only its weights.
      seed: The random seed of the solvers that visit examples in random order.

    Returns:
      A `Fit` with the best weights found. Check its `converged`.

    Raises:
      ValueError: If the solver cannot solve this problem.
      TypeError: If the model is written in plain Python, or some labels are unknown.

    Examples:
      >>> from jssvm import Problem, models
      >>> problem = Problem(models.MultiLabel(2), np.eye(2), np.eye(2, dtype=int))
      >>> fits = jax.vmap(lambda C: fit(problem.replace(C=C)))(jnp.array([1.0, 10.0]))
      >>> fits.converged.tolist()
      [True, True]
    """
    check(BELOW_ONE, tol=tol)
    check(COUNT | NONE, max_iter=max_iter)
    solver = choose_solver(solver, problem)
    if problem.latent or not (problem.traits.traceable and solver.traceable):
        raise TypeError(
            "fit needs a model and a solver that JAX can trace, and no unknown labels: use "
            "jssvm.solve or an estimator, or write the model in JAX with jssvm.structure"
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
    limit: Number = solver.default_max_iter if max_iter is None else max_iter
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
    """Repeats `advance`, and returns the last state, the best bounds and the number of steps."""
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

    start = state, no_bounds(problem, solver=solver), jnp.int32(0), jnp.int32(0)
    return while_loop(goes_on, step, start)[:3]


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
