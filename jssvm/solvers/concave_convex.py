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
from jssvm.runtime.pytree import pytree
from jssvm.solvers.base import Solver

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
    best: tuple  # the fields of a `Certificate`; after the start, in that problem
    best_completions: Any  # during the start, those that `best` is for
    fits: int  # of the start, so far
    gap: float  # that this round is to reach
    seed: int

    @property
    def weights(self) -> Any:
        return self.inner.weights


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConcaveConvex(Solver):
    """Runs `inner` in rounds. A step is a round, or a part of a long one.

    Its dual bound is on the optimum of the latest round alone. The gap is that round's own plus
    what the best completions then gain, so a small one shows that neither half has much left to do.
    """

    inner: Solver

    portable = False
    local = True

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.inner.name

    @property
    def default_max_iter(self) -> int:  # type: ignore[override]
        return self.inner.default_max_iter // _STEPS_A_ROUND

    @property
    def donates(self) -> bool:  # type: ignore[override]
        return self.inner.donates

    def refusal(self, problem: MarginProblem) -> str | None:
        return self.inner.refusal(problem)

    def init(self, problem: Any, weights: Any, seed: int) -> State:
        """Weights other than 0 compete with the start's, and win if their objective is lower."""
        first = known = problem.first_completions
        best = Certificate(weights, math.inf, math.inf, 0.0, np.zeros(len(problem.prices)))
        if any(map(np.any, jax.tree.leaves(weights))):
            known, _, best = self._evaluated(problem, weights, first)
        first = first if problem.leeways else known
        inner = self.inner.init(problem.given(first, *problem.leeways[:1]), weights, seed)
        return State(inner, first, _fields(best), known, 0, _ROUGH_GAP, seed)

    def step(self, problem: Any, state: State, tol: float) -> tuple[State, Certificate]:
        if state.fits < len(problem.leeways):
            return self._start(problem, state)
        convex, goal = problem.given(state.completions), max(state.gap, _GAP_SHARE * tol)
        inner, best = self._solved(convex, state.inner, Certificate(*state.best), goal, _MOST_STEPS)
        if best.gap > max(goal, tol) and not best.finished:
            return dataclasses.replace(state, inner=inner, best=_fields(best)), best

        completions, gains = problem.completed(best.weights, state.completions)
        gain = convex.total(np.minimum(gains, best.slack))
        found = dataclasses.replace(
            best,
            primal=best.primal - gain,
            estimate=best.estimate - gain,
            dual=max(best.dual - 2 * gain, 0),
            slack=np.maximum(best.slack - gains, 0),
            finished=best.finished and not gain,
        )
        if convex.total(gains):
            inner = self.inner.relabelled(problem.given(completions), inner, gains > 0, state.seed)
            best = dataclasses.replace(found, dual=0.0)
        gap = min(_GAP_SHARE * found.gap, _ROUGH_GAP)
        changes = {"inner": inner, "completions": completions, "best": _fields(best), "gap": gap}
        return dataclasses.replace(state, **changes), found

    def certificate_at(self, problem: Any, weights: Any) -> Certificate:
        return self._evaluated(problem, weights, problem.first_completions)[2]

    def _start(self, problem: Any, state: State) -> tuple[State, Certificate]:
        """One fit of the start. The rounds go on from the one whose objective is least."""
        leeway, *later = problem.leeways[state.fits :]
        rough = problem.given(state.completions, leeway)
        inner, fit = self._solved(rough, state.inner, None, _ROUGH_GAP, _ROUGH_STEPS)
        completions, changed, found = self._evaluated(problem, fit.weights, state.completions)
        best, known = Certificate(*state.best), state.best_completions
        if (found.primal, found.estimate) < (best.primal, best.estimate):
            best, known = found, completions
        elif not later:
            completions, changed = known, np.ones_like(changed)
        following = problem.given(completions, *later[:1])
        inner = self.inner.relabelled(following, inner, changed, state.seed)
        fits = state.fits + 1
        return State(inner, completions, _fields(best), known, fits, state.gap, state.seed), best

    def _evaluated(
        self, problem: Any, weights: Any, completions: Any
    ) -> tuple[Any, np.ndarray, Certificate]:
        """The best completions under `weights`, [n] which have changed, and the objective there."""
        completions, gains = problem.completed(weights, completions)
        return (
            completions,
            gains > 0,
            self.inner.certificate_at(problem.given(completions), weights),
        )

    def _solved(
        self, convex: MarginProblem, inner: Any, best: Certificate | None, gap: float, steps: int
    ) -> tuple[Any, Certificate]:
        """The inner solver's state and the best bounds, once they are within `gap`."""
        for _ in range(steps):
            inner, found = self.inner.step(convex, inner, gap)
            if math.isnan(found.primal) or not math.isfinite(found.estimate + found.dual):
                return inner, found  # for the driver to report
            best = best or found
            better = found if found.primal <= best.primal else best
            dual = max(best.dual, found.dual)
            best = dataclasses.replace(better, dual=dual, finished=bool(found.finished))
            if best.gap <= gap or best.finished:
                break
        assert best is not None
        return inner, best


def _fields(certificate: Certificate) -> tuple:
    """As a pytree, which a checkpoint can hold."""
    return tuple(vars(certificate).values())
