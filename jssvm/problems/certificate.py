"""The certificate: two bounds with the optimum between them.

    primal(w) = ½‖w‖² + Σᵢ cᵢ max over y of Hᵢ(y)
    dual(α)   = Σᵢ cᵢ Σᵧ αᵢᵧ Δ(yᵢ, y) − ½‖w(α)‖²,   where w(α) = −Σᵢ cᵢ Σᵧ αᵢᵧ Aᵀδᵢᵧ

and dual(α) ≤ optimum ≤ primal(w) for every w, and every α that is a distribution for each i. Under
sign constraints, w(α) has its forbidden negative entries set to 0.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jssvm.problems.constraints import Constraints
from jssvm.problems.margin import MarginProblem, Point
from jssvm.runtime.arrays import default_float, namespace
from jssvm.runtime.pytree import Leaf, Tree, changed, per_device, pytree

# What the last sums behind a bound may have lost, in units of rounding. `rounding.py` allows for
# the sums whose terms cancel.
_ROUNDINGS = 16
_TABLE_ROUNDINGS = 8  # times that: the tables of fractions from ADMM sum to 1 only up to rounding
# The multiples of w to try are 1 plus these: from next to nothing up to a tenth.
_LENGTHENINGS = np.array([0, 2e-4, 1e-3, 3e-3, 0.015, 0.1])


@pytree
class Certificate:
    """What is known after a solver's step."""

    weights: Tree
    primal: Leaf  # an upper bound on the objective at `weights`; +∞ if the oracle proves nothing
    estimate: Leaf  # the objective at `weights` over the constraints that were found
    dual: Leaf
    slack: Leaf = per_device()  # [n]: ξᵢ, as bounded or else as found
    finished: Leaf = False  # whether the solver's own stopping rule holds
    inexact: Leaf = False  # as in `Constraints`

    @classmethod
    def of_nothing(cls, problem: MarginProblem, weights: Tree) -> "Certificate":
        """Weights of which nothing is known yet."""
        unknown, no = jnp.asarray(np.inf, default_float()), jnp.bool_(False)
        return cls(weights, unknown, unknown, jnp.zeros(()), jnp.zeros(len(problem.shares)), no, no)

    @property
    def gap(self) -> Leaf:
        """The relative gap that stopping goes by: without a primal bound, the estimate's."""
        upper = namespace(self).where(self.primal < np.inf, self.primal, self.estimate)
        return relative_gap(upper, self.dual)


def relative_gap(upper: Leaf, lower: Leaf) -> Leaf:
    """(upper − lower) / upper, which is +∞ for no upper bound and 0 for an optimum of 0."""
    xp = namespace(upper, lower)
    divisor = xp.where((upper == 0) | (upper == np.inf), 1, upper)
    return xp.where(upper <= 0, 0, (upper - lower) / divisor)[()]


def rounding() -> float:
    """The fraction by which each bound is widened."""
    return _ROUNDINGS * float(np.finfo(default_float()).eps)


def primal_value(problem: MarginProblem, norm: Array, slack: Array) -> Array:
    """½‖w‖² + Σᵢ cᵢ ξᵢ."""
    return norm / 2 + problem.total(slack)


def dual_bound(loss: Leaf, norm: Leaf) -> Leaf:
    """The lower bound from Σᵢ cᵢ Σᵧ αᵢᵧ Δ(yᵢ, y) and ‖w(α)‖².

    Moving every αᵢ towards the truth stays feasible and scales both terms, so take the best scale.
    """
    xp = namespace(loss, norm)
    scale = xp.where(loss >= norm, 1, xp.maximum(loss, 0) / xp.where(norm > 0, norm, 1))
    return scale * (loss * (1 - rounding()) - scale * norm / 2)


def dual_of_answers(problem: MarginProblem, loss: Array, norm: Array) -> Array:
    """`dual_bound`, for an α over answers of the problem's oracle."""
    from_admm = problem.traits.relaxed and not problem.traits.binary
    return dual_bound(loss * (1 - from_admm * _TABLE_ROUNDINGS * rounding()), norm)


def certify_slack(
    problem: MarginProblem, point: Point, bounds: Array, seen: Array, dual: ArrayLike
) -> Certificate:
    """The certificate at `point`, from each example's bound on H and the largest H `seen`."""
    seen = jnp.maximum(seen, 0)
    bounds = jnp.maximum(bounds, seen)
    return Certificate(
        weights=point.weights,
        primal=primal_value(problem, point.norm, bounds) * (1 + rounding()),
        estimate=primal_value(problem, point.norm, seen),
        dual=dual,
        slack=jnp.where(bounds < np.inf, bounds, seen),
    )


@jax.jit
def certify(
    problem: MarginProblem, point: Point, found: Constraints, slack: ArrayLike, dual: ArrayLike
) -> Certificate:
    """The certificate from the oracle's answers at `point`, and the `slack` [n] known before."""
    seen = jnp.maximum(found.violations, slack)
    return changed(certify_slack(problem, point, found.bounds, seen, dual), inexact=found.inexact)


def trial_scales() -> np.ndarray:
    """Multiples s > 1 of w, the best of which gets the certificate.

    When the data are separable and C is large, the last traces of slack cost a great deal, and
    slightly longer weights remove them for next to nothing. Even the least s puts the tight
    constraints clear of rounding, which could hide a slack that C magnifies.
    """
    return (1 + 8 * rounding() + _LENGTHENINGS).astype(default_float())


def best_scale(problem: MarginProblem, norm: Array, slack_at: Callable[[Array], Array]) -> Array:
    """Which of the `trial_scales` has the least objective. `slack_at(k)` is ξ [n] at the k-th."""
    scales = jnp.asarray(trial_scales())
    values = jax.vmap(lambda k: primal_value(problem, scales[k] ** 2 * norm, slack_at(k)))
    return jnp.argmin(values(jnp.arange(len(scales))))
