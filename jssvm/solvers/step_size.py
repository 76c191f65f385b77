"""The step size σ of the primal-dual methods, and its adaptation between their steps.

Both `m3n` and the QP of `cutting_plane` seek the saddle point min over w, max over μ of
½‖w‖² + Σᵢ cᵢ Hᵢ(μᵢ) by the iteration of Chambolle and Pock (2011). Every example takes a projected
step of length σᵢ in μ, all at once. Then, with μ̄ = 2μ⁺ − μ,

    w⁺ = w − (I + σ c AᵀA)⁻¹ (w − w(μ̄)).

With the exact AᵀA this is ADMM and the inverse is a ridge solve; any upper bound converges too.
w is a variable of its own and never formed from μ, which keeps float32 safe on unscaled features.
Every σ converges, but a wrong one takes ten times as long.
"""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike

from jssvm.features import spectrum
from jssvm.problems.margin import MarginProblem
from jssvm.problems.score_maps import project
from jssvm.runtime.arrays import default_float
from jssvm.runtime.pytree import Tree, pytree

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

    sigma: Array
    C: Array
    adaptations: Array  # at this C
    least_gap: Array  # among those, after the free steps

    @classmethod
    def first(cls, sigma: ArrayLike, C: ArrayLike) -> Self:
        """Before any adaptation."""
        sigma, C, no_gap = (jnp.asarray(x, default_float()) for x in (sigma, C, jnp.inf))
        return cls(sigma, C, jnp.int32(0), no_gap)

    def of_examples(self, problem: MarginProblem) -> tuple[Array, Array]:
        """σᵢ [n], and the cᵢσᵢ that all share, so that one factoring serves any sample weights."""
        shares = jnp.asarray(problem.shares, default_float())
        each = self.sigma / problem.count(shares > 0)
        return jnp.where(shares > 0, each / shares, self.sigma), each * problem.C

    def adapted(
        self,
        C: Array,
        *,
        gap: Array,
        mismatch: Array,
        moved: Array,
        pulled: Array,
        least: ArrayLike = 0,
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
        by_gap = _GAP_BALANCE * (jnp.maximum(gap - mismatch, 0) + small) / (mismatch + small)
        by_residuals = _RESIDUAL_BALANCE * (jnp.maximum(moved, 0) + small) / (pulled + small)
        ratio = jnp.clip(by_gap, *_GAP_RATIO_RANGE) * by_residuals
        ratio = jnp.clip(ratio, 1 / _MOST_RATIO, _MOST_RATIO)
        # Long steps leave μ swinging, which asks for longer ones. So σ rises only on progress.
        least_gap = jnp.where(count >= _FREE_STEPS, self.least_gap, jnp.inf)
        stalled = jnp.where(self.sigma < least, _RECOVERY_RATIO, jnp.minimum(ratio, 1))
        power = (_EXPONENT / (1 + count / _HALF_LIFE)).astype(default_float())
        sigma = jnp.clip(
            self.sigma * jnp.where(gap < least_gap, ratio, stalled) ** power, *_SIGMA_RANGE
        )
        return type(self)(
            sigma, jnp.asarray(C, sigma.dtype), count + 1, jnp.minimum(gap, least_gap)
        )


def descend(preconditioner: Tree, scale: Array, floor: Tree, weights: Tree, slope: Tree) -> Tree:
    """w⁺, where `slope` is −w(μ̄) and `scale` is σc."""
    change = spectrum.solve(preconditioner, scale, optax.tree.add(weights, slope))
    return project(optax.tree.sub(weights, change), floor)


def over_relax(old: Tree, new: Tree) -> Tree:
    """Goes past `new`, as seen from `old`."""
    return jax.tree.map(lambda a, b: a + OVER_RELAXATION * (b - a), old, new)
