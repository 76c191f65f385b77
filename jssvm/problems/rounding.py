"""The allowance for rounding errors that is added to both bounds.

A score is a sum of terms xⱼwⱼ. Large terms may cancel, as a column of years does against an
intercept. So the error e of a score depends on the terms and not on their sum: it is taken to be a
few machine epsilons × √Σⱼ (xⱼwⱼ)². This is an estimate, not interval arithmetic.

Only the wrong nodes count in a constraint. So the computed violation Ĥ(y) differs from H(y) by at
most e·Sᵢ, and also by at most ρΔ(y), where ρ = e / ℓ. `Sensitivity` defines Sᵢ and ℓ. Each
allowance uses the smaller of the two limits.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jssvm.problems.certificate import Certificate
from jssvm.problems.margin import MarginProblem
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float, namespace
from jssvm.runtime.pytree import Leaf, changed

# The error of a score in machine epsilons. The features, the weights, their products and the sum
# each lose half of one, and the oracle loses more when it adds up scores.
_UNITS = 4
# At the scale that `dual_bound` picks, Σᵢ cᵢ Σᵧ αᵢᵧ Δ is at most this many times the dual.
_LOSS_PER_DUAL = 2
_NO_MARGIN = 1e-18  # replaces ℓ = 0, so that no product with 1 / ℓ is NaN


def _unit() -> float:
    return _UNITS * float(np.finfo(default_float()).eps)


class Rounding(NamedTuple):
    """The numbers that set the allowance for one problem, in the precision of its fit."""

    per_loss: Leaf  # 1 / ℓ
    total: Leaf  # Σᵢ cᵢ Sᵢ
    length: Leaf  # √Σᵢ (cᵢ Sᵢ)²
    largest_price: Leaf
    row_error: Leaf  # the rounding error of the longest row of A

    @classmethod
    def of(cls, problem: MarginProblem) -> Self:
        (margin, each), largest = problem.sensitivity(), devices.largest(problem.prices.max())
        return cls(
            per_loss=1 / jnp.maximum(margin, _NO_MARGIN),
            total=problem.total(each),
            length=jnp.sqrt(largest) * jnp.sqrt(problem.total(problem.prices / largest * each**2)),
            largest_price=largest,
            row_error=_unit() * problem.longest_row(),
        )

    def upper(self, problem: MarginProblem, found: Certificate) -> tuple[Certificate, Array]:
        """Returns the certificate with its upper bound widened for rounding, and the score error e.

        With s = 1 / (1 − ρ), the true H at s·w is at most s times the computed Ĥ at w. So
        lengthening the weights by s can replace an allowance in the slack, which C would magnify.
        The method takes whichever gives the lower objective.
        """
        error = _unit() * problem.term_size(found.weights)
        added, share = found.primal + error * self.total, error * self.per_loss
        lengthens = (share < 1) & (found.primal <= added * (1 - share) ** 2) & (added < np.inf)
        scale = jnp.where(lengthens, 1 / (1 - share), 1)
        more = jnp.where(lengthens | (added == np.inf), 0, error) * problem.sensitivity().each
        weights, slack = optax.tree.scale(scale, found.weights), scale * found.slack + more
        primal = jnp.where(lengthens, scale**2 * found.primal, added)
        return changed(found, weights=weights, primal=primal, slack=slack), error

    def lower(self, dual: Array, best: Certificate, error: Array) -> Array:
        """Returns `dual`, lowered to allow for rounding.

        `best` has the best weights w so far, and `error` is the error e of their scores. If the
        computed w(α) is off by a vector ε, the optimum is at least `dual` − ε·w*, where w* are the
        optimal weights. That product is ε·w + ε·(w* − w). The first term is bounded like the error
        of the scores. The second is at most ‖ε‖ ‖w − w*‖, and ½‖w − w*‖² is at most the duality
        gap.
        """
        dual = jnp.maximum(dual, 0)
        upper = jnp.where(best.primal < np.inf, best.primal, best.estimate)
        noise = self._noise(dual)
        dual -= error * self._weighted(dual)
        distance = noise + jnp.sqrt(noise**2 + 2 * jnp.maximum(upper - dual, 0))
        return dual - noise * distance

    def gap(self, error: float, optima: tuple[float, ...], tol: float) -> float:
        """Estimates, on the host, how much both allowances add to a relative gap of `tol`.

        `optima` are guesses of the optimum, and the result is the smallest estimate over them.
        """
        gaps = [
            2 * error * self._weighted(value) / value
            + self._noise(value) * (2 * tol / value) ** 0.5
            for value in optima
            if value > 0
        ]
        return min(gaps, default=0.0)

    def _weighted(self, dual: Leaf) -> Leaf:
        """A bound on Σᵢ cᵢ Σᵧ αᵢᵧ (the error of H(y)), in units of e."""
        return namespace(dual).minimum(_LOSS_PER_DUAL * dual * self.per_loss, self.total)

    def _noise(self, dual: Leaf) -> Leaf:
        """Estimates ‖ε‖, taking the errors of the terms cᵢ δ x of w(α) to be independent."""
        xp = namespace(dual)
        mass = 2 * _LOSS_PER_DUAL * dual * self.per_loss  # Σ cᵢ |δ|: a wrong node changes two parts
        by_mass = xp.sqrt(mass) * xp.sqrt(xp.minimum(mass, self.largest_price))
        return self.row_error * xp.minimum(by_mass, 2**0.5 * self.length)
