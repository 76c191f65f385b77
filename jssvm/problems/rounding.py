"""What rounding may have done to a certificate, judged by the sizes of the terms that cancel.

A score is a sum of terms xⱼwⱼ. It is off by up to e = some units of rounding × the root of the sum
of their squares, however small the score itself is. Only the wrong nodes count in a constraint, so
the computed Ĥ(y) is within e·Sᵢ of H(y), and within ρΔ(y), where ρ = e / ℓ. `Sensitivity` has S
and ℓ, and each allowance takes the one that is less.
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

# Features, weights, products and sums each lose half a unit, and an oracle then adds up scores.
_UNITS = 4
# At the scale that `dual_bound` picks, Σᵢ cᵢ Σᵧ αᵢᵧ Δ is at most this many times the dual.
_LOSS_PER_DUAL = 2
_NO_MARGIN = 1e-18  # stands in for ℓ = 0, so that no product of it is NaN


def _unit() -> float:
    return _UNITS * float(np.finfo(default_float()).eps)


class Rounding(NamedTuple):
    """The numbers that set the allowance for one problem, in the precision of its fit."""

    per_loss: Leaf  # 1 / ℓ
    total: Leaf  # Σᵢ cᵢ Sᵢ
    length: Leaf  # √Σᵢ (cᵢ Sᵢ)²
    largest_price: Leaf
    row_error: Leaf  # the rounding of the longest row of A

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
        """The certificate with an upper bound that rounding cannot have made false, and e.

        With s = 1 / (1 − ρ), H at sw is at most sĤ at w. So slightly longer weights need no
        allowance in the slack, where C would magnify it.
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
        """A lower bound that rounding cannot have made false, given the `best` weights w so far and
        the `error` of their scores.

        If the computed w(α) is off by ε, the optimum is at least `dual` − ε·w*. Of that, ε·w errs
        as the scores do. The rest is at most ‖ε‖ ‖w − w*‖, and ½‖w − w*‖² is at most the gap.
        """
        dual, upper = (
            jnp.maximum(dual, 0),
            jnp.where(best.primal < np.inf, best.primal, best.estimate),
        )
        noise = self._noise(dual)
        dual -= error * self._weighted(dual)
        distance = noise + jnp.sqrt(noise**2 + 2 * jnp.maximum(upper - dual, 0))
        return dual - noise * distance

    def gap(self, error: float, optima: tuple[float, ...], tol: float) -> float:
        """On the host: about what both allowances add to a relative gap of `tol`. It is the least
        that they would at any of these guesses of the optimum."""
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
        """‖ε‖, if the errors of the nodes' terms cᵢ δ x in w(α) are independent."""
        xp = namespace(dual)
        mass = 2 * _LOSS_PER_DUAL * dual * self.per_loss  # Σ cᵢ |δ|: a wrong node changes two parts
        by_mass = xp.sqrt(mass) * xp.sqrt(xp.minimum(mass, self.largest_price))
        return self.row_error * xp.minimum(by_mass, 2**0.5 * self.length)
