"""The certificate: two bounds with the optimum between them.

    primal(w) = ½‖w‖² + Σᵢ cᵢ max over y of Hᵢ(y)
    dual(α)   = Σᵢ cᵢ Σᵧ αᵢᵧ Δ(yᵢ, y) − ½‖w(α)‖²,   where w(α) = −Σᵢ cᵢ Σᵧ αᵢᵧ Aᵀδᵢᵧ

and dual(α) ≤ optimum ≤ primal(w) for every w, and every α that is a distribution for each i. Under
sign constraints, w(α) has its forbidden negative entries set to 0.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from jssvm.problems.margin import MarginProblem, Point
from jssvm.runtime.arrays import default_float

# What the last sums behind a bound may have lost, in units of rounding. `rounding.py` allows for
# the sums whose terms cancel.
_ROUNDINGS = 16
# The multiples of w to try are 1 plus these: from next to nothing up to a tenth.
_LENGTHENINGS = np.array([0, 2e-4, 1e-3, 3e-3, 0.015, 0.1])


@dataclasses.dataclass(frozen=True, eq=False)
class Certificate:
    """What is known after a solver's step."""

    weights: Any
    primal: float  # an upper bound on the objective at `weights`; +∞ if the oracle proves nothing
    estimate: float  # the objective at `weights` over the constraints that were found
    dual: float
    slack: np.ndarray  # [n]: ξᵢ, as bounded or else as found
    finished: bool = False  # whether the solver's own stopping rule holds
    error: float = 0.0  # of a score at `weights`, once `Rounding` has allowed for it

    @property
    def gap(self) -> float:
        """The relative gap that stopping goes by: without a primal bound, the estimate's."""
        return relative_gap(self.primal if self.primal < math.inf else self.estimate, self.dual)


def relative_gap(upper: float, lower: float) -> float:
    """(upper − lower) / upper, which is +∞ for no upper bound and 0 for an optimum of 0."""
    return math.inf if upper == math.inf else (upper - lower) / upper if upper > 0 else 0.0


def rounding() -> float:
    """The fraction by which each bound is widened."""
    return _ROUNDINGS * float(np.finfo(default_float()).eps)


def primal_value(problem: MarginProblem, norm: float, slack: np.ndarray) -> float:
    """½‖w‖² + Σᵢ cᵢ ξᵢ."""
    return norm / 2 + problem.total(slack)


def dual_bound(loss: float, norm: float) -> float:
    """The lower bound from Σᵢ cᵢ Σᵧ αᵢᵧ Δ(yᵢ, y) and ‖w(α)‖².

    Moving every αᵢ towards the truth stays feasible and scales both terms, so take the best scale.
    """
    scale = 1.0 if loss >= norm else max(loss, 0) / norm if norm else 0.0
    return scale * loss * (1 - rounding()) - scale**2 * norm / 2


def certify(
    problem: MarginProblem, point: Point, bounds: np.ndarray, found: np.ndarray, dual: float
) -> Certificate:
    """The certificate at `point`, from each example's bound on H and the largest H `found`."""
    found = np.maximum(found, 0)
    bounds = np.maximum(bounds, found)
    return Certificate(
        weights=point.weights,
        primal=primal_value(problem, point.norm, bounds) * (1 + rounding()),
        estimate=primal_value(problem, point.norm, found),
        dual=dual,
        slack=np.where(bounds < np.inf, bounds, found),
    )


def trial_scales() -> np.ndarray:
    """Multiples s > 1 of w, the best of which gets the certificate.

    When the data are separable and C is large, the last traces of slack cost a great deal, and
    slightly longer weights remove them for next to nothing. Even the least s puts the tight
    constraints clear of rounding, which could hide a slack that C magnifies.
    """
    return 1 + 8 * rounding() + _LENGTHENINGS


def best_scale(problem: MarginProblem, norm: float, slacks: Any) -> int:
    """Which of the `trial_scales` has the least objective, given `slacks` [scales, n] there."""
    pairs = zip(trial_scales(), slacks, strict=True)
    return int(np.argmin([primal_value(problem, s**2 * norm, slack) for s, slack in pairs]))
