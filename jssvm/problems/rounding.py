"""What rounding may have done to a certificate, judged by the sizes of the terms that cancel.

A score is a sum of terms xⱼwⱼ. It is off by up to e = some units of rounding × the root of the sum
of their squares, however small the score itself is. Only the wrong nodes count in a constraint, so
the computed Ĥ(y) is within e·Sᵢ of H(y), and within ρΔ(y), where ρ = e / ℓ. `Sensitivity` has S
and ℓ, and each allowance takes the one that is less.
"""

import dataclasses
import functools
import math

import jax
import numpy as np

from jssvm.problems.certificate import Certificate
from jssvm.problems.margin import MarginProblem
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float

# Features, weights, products and sums each lose half a unit, and an oracle then adds up scores.
_UNITS = 4
# At the scale that `dual_bound` picks, Σᵢ cᵢ Σᵧ αᵢᵧ Δ is at most this many times the dual.
_LOSS_PER_DUAL = 2


class Rounding:
    """The allowance for one problem, in the precision that is in force when this is made."""

    def __init__(self, problem: MarginProblem) -> None:
        self.problem, self.unit = problem, _UNITS * float(np.finfo(default_float()).eps)
        margin, self.each = problem.sensitivity()
        self.per_loss = 1 / margin if margin > 0 else math.inf
        self.total = problem.total(self.each)

    def upper(self, found: Certificate) -> Certificate:
        """The certificate with an upper bound that rounding cannot have made false.

        With s = 1 / (1 − ρ), H at sw is at most sĤ at w. So slightly longer weights need no
        allowance in the slack, where C would magnify it.
        """
        error = self.unit * self.problem.data.term_size(found.weights)
        found = dataclasses.replace(found, error=error)
        if found.primal == math.inf or not error:
            return found
        added, share = found.primal + error * self.total, error * self.per_loss
        if share >= 1 or found.primal > added * (1 - share) ** 2:
            return dataclasses.replace(found, primal=added, slack=found.slack + error * self.each)
        scale = 1 / (1 - share)
        return dataclasses.replace(
            found,
            weights=jax.tree.map(lambda leaf: leaf * scale, found.weights),
            primal=scale**2 * found.primal,
            slack=scale * found.slack,
        )

    def lower(self, dual: float, best: Certificate) -> float:
        """A lower bound that rounding cannot have made false, given the `best` weights w so far.

        If the computed w(α) is off by ε, the optimum is at least `dual` − ε·w*. Of that, ε·w errs
        as the scores do. The rest is at most ‖ε‖ ‖w − w*‖, and ½‖w − w*‖² is at most the gap.
        """
        if dual <= 0:
            return dual
        noise, upper = self._noise(dual), best.primal if best.primal < math.inf else best.estimate
        dual -= best.error * self._weighted(dual)
        distance = noise + math.sqrt(noise**2 + 2 * max(upper - dual, 0))
        return dual - noise * distance

    def gap(self, best: Certificate, dual: float, tol: float) -> float:
        """About what both allowances add to a relative gap of `tol`: the less of what they would if
        the optimum were either bound."""
        if min(dual, best.estimate) <= 0:
            return self.gap(best, best.estimate, tol) if best.estimate > 0 else 0.0
        return min(
            2 * best.error * self._weighted(value) / value
            + self._noise(value) * math.sqrt(2 * tol / value)
            for value in (dual, best.estimate)
        )

    def _weighted(self, dual: float) -> float:
        """A bound on Σᵢ cᵢ Σᵧ αᵢᵧ (the error of H(y)), in units of e."""
        return min(_LOSS_PER_DUAL * dual * self.per_loss, self.total)

    def _noise(self, dual: float) -> float:
        """‖ε‖, if the errors of the nodes' terms cᵢ δ x in w(α) are independent."""
        largest_price, most = self._prices
        mass = 2 * _LOSS_PER_DUAL * dual * self.per_loss  # Σ cᵢ |δ|: a wrong node changes two parts
        squares = min(mass * min(mass, largest_price), 2 * most)
        return self.unit * self.problem.data.longest_row * math.sqrt(squares)

    @functools.cached_property
    def _prices(self) -> tuple[float, float]:
        """The largest cᵢ, and Σᵢ (cᵢ Sᵢ)²."""
        problem = self.problem
        largest = float(devices.over_hosts(problem.mesh, problem.prices.max()).max())
        return largest, problem.total(problem.prices * self.each**2)
