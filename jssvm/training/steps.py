"""One step of a solver, and the best bounds so far. `fit` and `solve` both repeat `advance`.

A solver's step returns a `Certificate` for its current weights. `recorded` widens that by the
allowance for rounding, and keeps the best bounds so far in `Bounds`. A `Report` holds the few
numbers from those that decide whether the fit ends.

A function compiled by `devices.program` takes a mesh, or None, before its own arguments.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike

from jssvm.problems.certificate import Certificate, relative_gap
from jssvm.problems.margin import MarginProblem
from jssvm.problems.rounding import Rounding
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float, is_traced, namespace
from jssvm.runtime.devices import PerDevice
from jssvm.runtime.loops import same_types
from jssvm.runtime.pytree import Leaf, Tree, changed, pytree
from jssvm.solvers.base import Solver, State
from jssvm.training.stopping import angle

_CROSSING = 1e-4  # rounding may put the dual above the primal by this fraction


class Report(NamedTuple):
    """The few numbers that decide whether a fit goes on."""

    primal: Leaf  # +∞ if nothing is proved
    estimate: Leaf
    dual: Leaf
    finished: Leaf  # whether the solver's own stopping rule holds
    failed: Leaf  # whether a bound overflowed or is NaN
    inexact: Leaf  # as in `Constraints`
    crossed: Leaf  # whether the lower bound passed the upper one, so that neither holds

    @property
    def gap(self) -> Leaf:
        """The relative gap. `estimate` replaces an infinite `primal`."""
        upper = namespace(self).where(self.primal < np.inf, self.primal, self.estimate)
        return relative_gap(upper, self.dual)


@pytree
class Bounds:
    """The best bounds that a fit has proved so far, including the allowance for rounding."""

    # the weights with the lowest upper bound, and the highest lower bound of any step
    best: Certificate
    error: Array  # the rounding error of a score at those weights
    rounding: Rounding
    failed: Array
    demand: Array  # `Solver.demand` after the last step

    def report(self) -> Report:
        """Returns the report, as Python numbers unless the bounds are traced."""
        best = self.best
        numbers = best.primal, best.estimate, best.dual, best.finished, self.failed, best.inexact
        if not is_traced(numbers):
            numbers = tuple(number.item() for number in devices.fetch(numbers))  # type: ignore[assignment]
        (primal, estimate, dual, *flags), xp = numbers, namespace(numbers)
        crossed = dual > primal * (1 + _CROSSING)
        primal = xp.where(crossed | flags[2], np.inf, xp.maximum(primal, dual))[()]
        return Report(primal, estimate, dual, *flags, crossed)  # type: ignore[call-arg]


def no_bounds(problem: MarginProblem, *, solver: Solver) -> Bounds:
    """Returns the trivial bounds that hold before the first step."""
    nothing, zero = Certificate.of_nothing(problem, problem.zeros), jnp.zeros(())
    return Bounds(nothing, zero, Rounding.of(problem), jnp.bool_(False), zero)


def advance(
    problem: MarginProblem, state: State, bounds: Bounds, tol: ArrayLike, *, solver: Solver
) -> tuple[State, Bounds]:
    """Makes one step of the solver, and updates the best bounds."""
    moved, found = solver.step(problem, state, tol)
    bounds = recorded(problem, bounds, found, solver.demand(moved), solver=solver)
    return same_types(state, moved), bounds


def recorded(
    problem: MarginProblem, bounds: Bounds, found: Certificate, demand: Array, *, solver: Solver
) -> Bounds:
    """Updates the best bounds with the certificate that a step has `found`."""
    old, error, found = bounds.best, jnp.zeros(()), same_types(bounds.best, found)
    failed = jnp.isnan(found.primal) | ~jnp.isfinite(found.estimate + found.dual)
    if solver.needs_allowance:
        found, error = bounds.rounding.upper(problem, found)
    # If the oracle proves nothing, both are +∞ and the latest weights win. An earlier, lower
    # estimate may only mean that the oracle missed more constraints.
    best, error = optax.tree.where(found.primal <= old.primal, (found, error), (old, bounds.error))
    dual = bounds.rounding.lower(found.dual, best, error) if solver.needs_allowance else found.dual
    dual = jnp.fmax(dual, old.dual if solver.convex else 0)
    best = dataclasses.replace(
        best, dual=dual, finished=found.finished, inexact=old.inexact | found.inexact
    )
    return same_types(bounds, Bounds(best, error, bounds.rounding, failed, demand))


def prepared(problem: MarginProblem, solver: Solver) -> MarginProblem:
    """Returns the problem in the form that the solver's steps take."""
    return (problem.factored() if solver.factors else problem).for_steps()


def _init(
    problem: MarginProblem, weights: Tree, seed: Array, *, solver: Solver
) -> tuple[State, Bounds]:
    return solver.init(problem, problem.project(weights), seed), no_bounds(problem, solver=solver)


def _grown(problem: MarginProblem, state: State, *, solver: Solver, demand: float) -> State:
    return solver.grown(problem, state, demand)


def _relabelled(
    problem: MarginProblem, state: State, weights: Tree, changed: PerDevice, *, solver: Solver
) -> State:
    return solver.relabelled(problem, state, weights, changed.rows)


def _certificate_at(problem: MarginProblem, weights: Tree, *, solver: Solver) -> Certificate:
    return solver.certificate_at(problem, problem.project(weights))


_compiled = functools.cache(devices.program)


class Stepper:
    """Calls the functions above from the host. They are compiled unless JAX cannot trace them."""

    def __init__(self, problem: MarginProblem, solver: Solver) -> None:
        self.solver, self.traceable = solver, solver.traceable and problem.traits.traceable
        self.problem = prepared(problem, solver)
        if self.traceable:
            self.problem = devices.place(
                problem.mesh, changed(self.problem, C=np.asarray(problem.C, default_float()))
            )

    def _call(
        self, function: Callable, *arrays: Tree, compiled: bool = True, **fixed: float
    ) -> Tree:
        function = (
            functools.partial(_compiled(function), self.problem.mesh) if compiled else function
        )
        return function(self.problem, *arrays, solver=self.solver, **fixed)

    def begin(self, weights: Tree, seed: int) -> tuple[State, Bounds]:
        """The solver's state at `weights`, and the bounds before any step."""
        weights = jax.tree.map(
            lambda leaf: np.asarray(leaf, default_float()), devices.fetch(weights)
        )
        if self.solver.traceable:
            return self._call(_init, weights, np.uint32(int(seed) % 2**32))
        return self.solver.init(self.problem, weights, seed), self.no_bounds()

    def no_bounds(self) -> Bounds:
        return self._call(no_bounds)

    def bounds_at(self, weights: Tree) -> Bounds:
        """Returns the upper bound at any `weights`, from one pass of the oracle."""
        found = self._call(_certificate_at, weights, compiled=self.traceable)
        return self._call(recorded, self.no_bounds(), found, 0.0)

    def bounds_of(self, best: Certificate) -> Bounds:
        """Returns `Bounds` for a certificate that already includes its allowance for rounding."""
        bounds = self._call(recorded, self.no_bounds(), best, 0.0)
        own = jax.tree.map(lambda new, old: np.asarray(old, new.dtype), bounds.best, best)
        return dataclasses.replace(bounds, best=devices.place(self.problem.mesh, own))

    def advance(self, state: State, bounds: Bounds, tol: float) -> tuple[State, Bounds]:
        """Makes one step, and enlarges the state if it ran out of room."""
        if self.traceable:
            state, bounds = self._call(advance, state, bounds, np.asarray(tol, default_float()))
        else:
            state, found = self.solver.step(self.problem, state, tol)
            bounds = self._call(recorded, bounds, found, self.solver.demand(state))
        if (demand := float(bounds.demand)) > 1:
            state = self._call(_grown, state, demand=demand)
        return state, bounds

    def turn(self, first: Tree, second: Tree) -> float:
        """Returns the angle between two sets of weights; see `stopping.angle`."""
        return float(_compiled(angle)(self.problem.mesh, self.problem, first, second))

    def relabelled(self, state: State, weights: Tree, changed: np.ndarray) -> State:
        """`Solver.relabelled`."""
        return self._call(_relabelled, state, weights, PerDevice(changed))
