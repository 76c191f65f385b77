"""The certificate: an upper and a lower bound on the optimum.

    primal(w) = ½‖w‖² + Σᵢ cᵢ max over y of Hᵢ(y)
    dual(α)   = Σᵢ cᵢ Σᵧ αᵢᵧ Δ(yᵢ, y) − ½‖w(α)‖²,   where w(α) = −Σᵢ cᵢ Σᵧ αᵢᵧ Aᵀδᵢᵧ

By weak duality, dual(α) ≤ optimum ≤ primal(w) for any w, and for any α in which each αᵢ is a
distribution over outputs. Under sign constraints, the entries of w(α) that must not be negative are
clipped at 0. `margin.py` defines H, A, δ and c.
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

# The relative error allowed for the final sums of a bound, in machine epsilons. `rounding.py` adds
# an allowance for the sums whose terms cancel.
_ROUNDINGS = 16
# This many times more is allowed for ADMM's marginals, which sum to 1 only up to rounding.
_TABLE_ROUNDINGS = 8
# `trial_scales` lengthens w by each of these fractions.
_LENGTHENINGS = np.array([0, 2e-4, 1e-3, 3e-3, 0.015, 0.1])


@pytree
class Certificate:
    """The weights after a solver's step, with an upper and a lower bound on the optimum."""

    weights: Tree
    primal: Leaf  # an upper bound on the objective at `weights`; +∞ if the oracle proves nothing
    estimate: Leaf  # the objective at `weights` over the constraints that were found
    dual: Leaf
    slack: Leaf = per_device()  # [n]: the proven bound on ξᵢ, or else the largest violation found
    finished: Leaf = False  # whether the solver's own stopping rule holds
    inexact: Leaf = False  # as in `Constraints`

    @classmethod
    def of_nothing(cls, problem: MarginProblem, weights: Tree) -> "Certificate":
        """Returns the trivial certificate for `weights`, with the bounds +∞ and 0."""
        unknown, no = jnp.asarray(np.inf, default_float()), jnp.bool_(False)
        return cls(weights, unknown, unknown, jnp.zeros(()), jnp.zeros(len(problem.shares)), no, no)

    @property
    def gap(self) -> Leaf:
        """The relative gap that decides when to stop. `estimate` replaces an infinite `primal`."""
        upper = namespace(self).where(self.primal < np.inf, self.primal, self.estimate)
        return relative_gap(upper, self.dual)


def relative_gap(upper: Leaf, lower: Leaf) -> Leaf:
    """(upper − lower) / upper, which is +∞ for no upper bound and 0 for an optimum of 0."""
    xp = namespace(upper, lower)
    divisor = xp.where((upper == 0) | (upper == np.inf), 1, upper)
    return xp.where(upper <= 0, 0, (upper - lower) / divisor)[()]


def rounding() -> float:
    """Returns the fraction by which each bound is widened to allow for rounding."""
    return _ROUNDINGS * float(np.finfo(default_float()).eps)


def primal_value(problem: MarginProblem, norm: Array, slack: Array) -> Array:
    """½‖w‖² + Σᵢ cᵢ ξᵢ."""
    return norm / 2 + problem.total(slack)


def dual_bound(loss: Leaf, norm: Leaf) -> Leaf:
    """Returns the lower bound, given `loss` = Σᵢ cᵢ Σᵧ αᵢᵧ Δ(yᵢ, y) and `norm` = ‖w(α)‖².

    Shrinking every αᵢ towards the true output by a factor s ≤ 1 keeps it feasible, and makes the
    dual s · loss − s² · norm / 2. The bound uses the best s.
    """
    xp = namespace(loss, norm)
    scale = xp.where(loss >= norm, 1, xp.maximum(loss, 0) / xp.where(norm > 0, norm, 1))
    return scale * (loss * (1 - rounding()) - scale * norm / 2)


def dual_of_answers(problem: MarginProblem, loss: Array, norm: Array) -> Array:
    """Returns `dual_bound` for an α whose outputs came from the problem's oracle."""
    from_admm = problem.traits.relaxed and not problem.traits.binary
    return dual_bound(loss * (1 - from_admm * _TABLE_ROUNDINGS * rounding()), norm)


def certify_slack(
    problem: MarginProblem, point: Point, bounds: Array, seen: Array, dual: ArrayLike
) -> Certificate:
    """Returns the certificate at `point`, given each example's upper bound on H in `bounds` [n] and
    its largest known violation in `seen` [n]."""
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
    """Returns the certificate at `point`, given the oracle's answers there and the `slack` [n] over
    the constraints that were already known."""
    seen = jnp.maximum(found.violations, slack)
    return changed(certify_slack(problem, point, found.bounds, seen, dual), inexact=found.inexact)


def trial_scales() -> np.ndarray:
    """Returns the factors s > 1 to try on w. The certificate is given for the best s·w.

    When the data are separable and C is large, the last traces of slack cost a great deal, and
    slightly longer weights remove them almost for free. Even the smallest s moves the tight
    constraints further than rounding can, so rounding cannot hide a slack that C would magnify.
    """
    return (1 + 8 * rounding() + _LENGTHENINGS).astype(default_float())


def best_scale(problem: MarginProblem, norm: Array, slack_at: Callable[[Array], Array]) -> Array:
    """Returns the index of the trial scale with the lowest objective.

    `slack_at(k)` gives the slacks [n] at the k-th of the `trial_scales`.
    """
    scales = jnp.asarray(trial_scales())
    values = jax.vmap(lambda k: primal_value(problem, scales[k] ** 2 * norm, slack_at(k)))
    return jnp.argmin(values(jnp.arange(len(scales))))
