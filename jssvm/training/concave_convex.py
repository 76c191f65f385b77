"""The concave-convex procedure (Yuille and Rangarajan, 2003) for a `Latent` problem.

A round fixes a completion of each example, solves the convex problem that results, and then takes
the best completions under the new weights. Neither half raises the objective.

A round defends the completions that it is given, so the procedure ends near where it starts. The
start is therefore a few rough fits that may contradict their completions, by less each time.
"""

import dataclasses
import math
from typing import Any

import jax
import numpy as np

from jssvm.problems.certificate import Certificate
from jssvm.problems.margin import MarginProblem
from jssvm.runtime import devices
from jssvm.runtime.pytree import Tree, pytree
from jssvm.solvers.base import Number, Solver
from jssvm.solvers.names import choose_solver
from jssvm.training.steps import Stepper

_ROUGH_GAP, _ROUGH_STEPS = 0.1, 100  # end a fit of the start, whose completions are soon replaced
_MOST_STEPS = 25  # of the inner solver in a step, so that a long round is still shown and saved
_STEPS_A_ROUND = 10  # about, which scales the inner solver's `default_max_iter`
# A round's gap need be no smaller than this share of what the round before left open.
_GAP_SHARE = 0.5


@pytree
class State:
    """The inner solver's state, and the best weights so far."""

    inner: Any  # for the problem given `completions`
    completions: Any
    best: Certificate  # after the start, in that problem
    best_completions: Any  # during the start, those that `best` is for
    fits: int  # of the start, so far
    gap: float  # that this round is to reach


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConcaveConvex(Solver):
    """Runs `inner` in rounds. A step is a round, or a part of a long one.

    Its dual bound is on the optimum of the latest round alone. The gap is that round's own plus
    what the best completions then gain, so a small one shows that neither half has much left to do.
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
        """Weights other than 0 compete with the start's, and win if their objective is lower."""
        first = known = problem.first_completions
        best = Certificate(
            weights, math.inf, math.inf, 0.0, np.zeros(len(devices.fetch(problem.shares)))
        )
        if any(map(np.any, jax.tree.leaves(weights))):
            known, _, best = self._evaluated(problem, weights, first)
        first = first if problem.leeways else known
        inner = Stepper(problem.given(first, *problem.leeways[:1]), self.inner).begin(
            weights, int(seed)
        )[0]
        return State(inner, first, best, known, 0, _ROUGH_GAP)

    def step(self, problem: Any, state: State, tol: Number) -> tuple[State, Certificate]:
        if state.fits < len(problem.leeways):
            return self._start(problem, state)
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
            inner = Stepper(problem.given(completions), self.inner).relabelled(
                inner, best.weights, gains > 0
            )
            best = dataclasses.replace(found, dual=0.0)
        gap = min(_GAP_SHARE * found.gap, _ROUGH_GAP)
        changes = {"inner": inner, "completions": completions, "best": best, "gap": gap}
        return dataclasses.replace(state, **changes), found

    def certificate_at(self, problem: Any, weights: Tree) -> Certificate:
        return self._evaluated(problem, weights, problem.first_completions)[2]

    def _start(self, problem: Any, state: State) -> tuple[State, Certificate]:
        """One fit of the start. The rounds go on from the one whose objective is least."""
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
        self, problem: Any, weights: Tree, completions: Any
    ) -> tuple[Any, np.ndarray, Certificate]:
        """The best completions under `weights`, [n] which have changed, and the objective there."""
        completions, gains = problem.completed(weights, completions)
        return (
            completions,
            gains > 0,
            devices.fetch(Stepper(problem.given(completions), self.inner).bounds_at(weights).best),
        )

    def _solved(
        self, convex: MarginProblem, inner: Any, best: Certificate | None, gap: float, steps: int
    ) -> tuple[Any, Certificate]:
        """The inner solver's state and the best bounds, once they are within `gap`."""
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
    """`choose_solver`, inside the concave-convex procedure if the problem needs it."""
    chosen = choose_solver(solver, problem)
    return ConcaveConvex(inner=chosen) if problem.latent and chosen.convex else chosen


def _total(problem: MarginProblem, values: np.ndarray) -> float:
    """Σᵢ cᵢ valueᵢ, on the host."""
    return problem.C * devices.sum_over_hosts(problem.mesh, devices.fetch(problem.shares) @ values)
