"""The concave-convex procedure (Yuille and Rangarajan, 2003) for a `Latent` problem.

Each round fixes a completion of every example, solves the convex problem that results, and then
takes the best completions under the new weights. Neither half of a round raises the objective.

A round trains the weights to prefer the completions that it was given, so the procedure tends to
end near where it starts. It therefore begins with a few rough *initial fits*. These may contradict
their completions, and each is allowed to do so less than the one before.
"""

import dataclasses
import math
from typing import Any

import jax
import numpy as np

from jssvm.problems.certificate import Certificate
from jssvm.problems.latent import Completions
from jssvm.problems.margin import MarginProblem
from jssvm.runtime import devices
from jssvm.runtime.pytree import Tree, pytree
from jssvm.solvers.base import Number, Solver
from jssvm.solvers.names import choose_solver
from jssvm.training.steps import Stepper

# An initial fit stops at this gap or after this many steps, as its completions are soon replaced.
_ROUGH_GAP, _ROUGH_STEPS = 0.1, 100
_MOST_STEPS = 25  # inner steps in one outer step, so that long rounds still report and checkpoint
_STEPS_A_ROUND = 10  # a typical number, by which the inner solver's `default_max_iter` is divided
# A round is solved only to this share of the gap that the previous round left.
_GAP_SHARE = 0.5


@pytree
class State:
    """The inner solver's state, and the best weights so far."""

    inner: Tree  # the inner solver's state, for the convex problem given `completions`
    completions: Completions
    best: Certificate  # after the initial fits, its bounds are for that convex problem
    best_completions: Completions  # during the initial fits, the completions that `best` is for
    fits: int  # the number of initial fits so far
    gap: float  # the gap that the current round must reach


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConcaveConvex(Solver):
    """Runs the solver `inner` in rounds. One step is a round, or a part of a long round.

    The problem is not convex, so `dual` bounds only the optimum of the latest round. The reported
    gap is that round's gap plus what the best completions then gain. A small gap therefore shows
    that neither half of a round can lower the objective much further.
    """

    inner: Solver

    convex = False
    traceable = False
    needs_allowance = False  # each round has allowed for rounding

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.inner.name

    @property
    def default_max_iter(self) -> int:  # type: ignore[override]
        return self.inner.default_max_iter // _STEPS_A_ROUND

    def refusal(self, problem: MarginProblem) -> str | None:
        return self.inner.refusal(problem)

    def init(self, problem: Any, weights: Tree, seed: Number) -> State:
        """Nonzero `weights` compete with the initial fits, and win if their objective is lower."""
        first = known = problem.first_completions
        best = Certificate(
            weights, math.inf, math.inf, 0.0, np.zeros(len(devices.fetch(problem.shares)))
        )
        if any(map(np.any, jax.tree.leaves(weights))):
            known, _, best = self._evaluated(problem, weights, first)
        first = first if problem.leeways else known
        convex = problem.given(first, *problem.leeways[:1])
        inner, _ = Stepper(convex, self.inner).begin(weights, int(seed))
        return State(inner, first, best, known, 0, _ROUGH_GAP)

    def step(self, problem: Any, state: State, tol: Number) -> tuple[State, Certificate]:
        if state.fits < len(problem.leeways):
            return self._initial_fit(problem, state)
        convex, goal = problem.given(state.completions), max(state.gap, _GAP_SHARE * float(tol))
        inner, best = self._solved(convex, state.inner, state.best, goal, _MOST_STEPS)
        if best.gap > max(goal, tol) and not best.finished:
            return dataclasses.replace(state, inner=inner, best=best), best

        completions, gains = problem.completed(best.weights, state.completions)
        gain = _total(convex, np.minimum(gains, best.slack))
        found = dataclasses.replace(
            best,
            primal=best.primal - gain,
            estimate=best.estimate - gain,
            dual=max(best.dual - 2 * gain, 0),
            slack=np.maximum(best.slack - gains, 0),
            finished=best.finished and not gain,
        )
        if _total(convex, gains):
            stepper = Stepper(problem.given(completions), self.inner)
            inner = stepper.relabelled(inner, best.weights, gains > 0)
            best = dataclasses.replace(found, dual=0.0)
        gap = min(_GAP_SHARE * found.gap, _ROUGH_GAP)
        changes = {"inner": inner, "completions": completions, "best": best, "gap": gap}
        return dataclasses.replace(state, **changes), found

    def certificate_at(self, problem: Any, weights: Tree) -> Certificate:
        return self._evaluated(problem, weights, problem.first_completions)[2]

    def _initial_fit(self, problem: Any, state: State) -> tuple[State, Certificate]:
        """Makes one initial fit. The rounds continue from the one with the lowest objective."""
        leeway, *later = problem.leeways[state.fits :]
        rough = problem.given(state.completions, leeway)
        inner, fit = self._solved(rough, state.inner, None, _ROUGH_GAP, _ROUGH_STEPS)
        completions, changed, found = self._evaluated(problem, fit.weights, state.completions)
        best, known = state.best, state.best_completions
        if (found.primal, found.estimate) < (best.primal, best.estimate):
            best, known = found, completions
        elif not later:
            completions, changed = known, np.ones_like(changed)
        following = problem.given(completions, *later[:1])
        inner = Stepper(following, self.inner).relabelled(inner, fit.weights, changed)
        fits = state.fits + 1
        return State(inner, completions, best, known, fits, state.gap), best

    def _evaluated(
        self, problem: Any, weights: Tree, completions: Completions
    ) -> tuple[Completions, np.ndarray, Certificate]:
        """Returns the best completions under `weights`, a mask [n] of those that changed, and the
        certificate of `weights` under the new completions."""
        completions, gains = problem.completed(weights, completions)
        bounds = Stepper(problem.given(completions), self.inner).bounds_at(weights)
        return completions, gains > 0, devices.fetch(bounds.best)

    def _solved(
        self, convex: MarginProblem, inner: Tree, best: Certificate | None, gap: float, steps: int
    ) -> tuple[Tree, Certificate]:
        """Runs the inner solver to `gap`, or for `steps`, and returns its state and best bounds."""
        stepper = Stepper(convex, self.inner)
        bounds = stepper.no_bounds() if best is None else stepper.bounds_of(best)
        for _ in range(steps):
            inner, bounds = stepper.advance(inner, bounds, gap)
            report = bounds.report()
            if report.failed:
                return inner, dataclasses.replace(devices.fetch(bounds.best), primal=math.nan)
            if report.gap <= gap or report.finished:
                break
        return inner, devices.fetch(bounds.best)


def solver_for(solver: str | Solver, problem: MarginProblem) -> Solver:
    """Calls `choose_solver`, and wraps the result in `ConcaveConvex` if the problem is latent."""
    chosen = choose_solver(solver, problem)
    return ConcaveConvex(inner=chosen) if problem.latent and chosen.convex else chosen


def _total(problem: MarginProblem, values: np.ndarray) -> float:
    """Σᵢ cᵢ valueᵢ, on the host."""
    return problem.C * devices.sum_over_hosts(problem.mesh, devices.fetch(problem.shares) @ values)
