"""The step size σ of the primal-dual methods, and its adaptation between their steps.

Both `m3n` and the QP of `cutting_plane` seek the saddle point min over w, max over μ of
½‖w‖² + Σᵢ cᵢ Hᵢ(μᵢ) by the iteration of Chambolle and Pock (2011). Every example takes a projected
step of length σᵢ in μ, all at once. Then, with μ̄ = 2μ⁺ − μ,

    w⁺ = w − (I + σ c AᵀA)⁻¹ (w − w(μ̄)).

With the exact AᵀA this is ADMM and the inverse is a ridge solve; any upper bound converges too.
w is a variable of its own and never formed from μ, which keeps float32 safe on unscaled features.
Every σ converges, but a wrong one takes ten times as long.
"""

import math
from typing import Any, Self

import jax
import numpy as np
import optax
from jax import Array

from jssvm.features import spectrum
from jssvm.problems.margin import MarginProblem
from jssvm.problems.score_maps import project
from jssvm.runtime.arrays import default_float
from jssvm.runtime.pytree import pytree

OVER_RELAXATION = 1.8  # iterates move this far along each step; below 2 converges

# Both ratios below are near 1 at the best σ on the papers' data sets when multiplied by these.
_GAP_BALANCE, _RESIDUAL_BALANCE = 1.5, 0.5
# Near the optimum the weights' part of the gap vanishes faster whatever σ is, so it counts less.
_GAP_RATIO_RANGE = 1 / 16, 4
_MOST_RATIO = 256  # with the exponent below, σ at most doubles or halves in a step
_EXPONENT = 1 / 8  # σ is multiplied by this power of the ratio: a step measures it only roughly
_HALF_LIFE = 20  # steps after which that power has halved, so that σ settles
_FREE_STEPS = 10  # the first steps, in which σ may rise although the gap does not fall
_RECOVERY_RATIO = 16  # brings back a σ that has sunk below its least useful value
_SIGMA_RANGE = 1e-6, 1e6  # beyond it, float32 loses one of the two steps beside the other


@pytree
class StepSize:
    """σ, and what its adaptation remembers."""

    sigma: float
    C: float
    adaptations: int = 0  # at this C
    least_gap: float = math.inf  # among those, after the free steps

    def of_examples(self, problem: MarginProblem) -> tuple[np.ndarray, np.ndarray]:
        """σᵢ [n], and the cᵢσᵢ that all share, so that one factoring serves any sample weights."""
        shared = self.sigma * problem.C / problem.sum(np.count_nonzero(problem.prices))
        own = np.divide(
            shared,
            problem.prices,
            np.full_like(problem.prices, self.sigma),
            where=problem.prices > 0,
        )
        return own.astype(default_float()), np.asarray(shared, default_float())

    def adapted(
        self,
        C: float,
        *,
        gap: float,
        mismatch: float,
        moved: float,
        pulled: float,
        least: float = 0,
    ) -> Self:
        """The σ for the next step, by residual balancing (He, Yang and Wang, 2000).

        Args:
          C: the problem's. At a new C, adaptation starts again.
          gap: the duality gap. Short steps leave most of it in μ, far from the best answer to w.
          mismatch: ½‖w − w(μ)‖², the part of the gap that long steps leave large.
          moved, pulled: how far μ and σθ went in the last step, squared. They should be alike.
          least: a σ to return to if the gap stalls.
        """
        small, count = np.finfo(default_float()).tiny ** 0.5, self.adaptations * (C == self.C)
        by_gap = _GAP_BALANCE * (max(gap - mismatch, 0) + small) / (mismatch + small)
        by_residuals = _RESIDUAL_BALANCE * (max(moved, 0) + small) / (pulled + small)
        ratio = np.clip(by_gap, *_GAP_RATIO_RANGE) * by_residuals
        ratio = np.clip(ratio, 1 / _MOST_RATIO, _MOST_RATIO)
        # Long steps leave μ swinging, which asks for longer ones. So σ rises only on progress.
        least_gap = self.least_gap if count >= _FREE_STEPS else math.inf
        if not gap < least_gap:
            ratio = _RECOVERY_RATIO if self.sigma < least else min(ratio, 1)
        sigma = np.clip(self.sigma * ratio ** (_EXPONENT / (1 + count / _HALF_LIFE)), *_SIGMA_RANGE)
        return type(self)(float(sigma), C, count + 1, min(gap, least_gap))


def descend(preconditioner: Any, scale: Array, floor: Any, weights: Any, slope: Any) -> Any:
    """w⁺, where `slope` is −w(μ̄) and `scale` is σc."""
    change = spectrum.solve(preconditioner, scale, optax.tree.add(weights, slope))
    return project(optax.tree.sub(weights, change), floor)


def over_relax(old: Any, new: Any) -> Any:
    """Goes past `new`, as seen from `old`."""
    return jax.tree.map(lambda a, b: a + OVER_RELAXATION * (b - a), old, new)
