"""The rules by which `solve` stops before the gap has closed: settled predictions, and time.

On small or separable data, the gap closes long after the predictions have stopped changing.
Predictions depend only on the direction of the weights. Predictions on the training set say little,
since training makes them right early on. So the rule measures the angle by which the weights and
the scores have turned between two checks.
"""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh

from jssvm.problems.margin import MarginProblem
from jssvm.runtime import devices
from jssvm.runtime.arrays import tiny
from jssvm.runtime.options import BELOW_ONE, NONE, POSITIVE, check, one_of
from jssvm.runtime.pytree import Tree

TOL, MAX_TIME = BELOW_ONE | one_of("auto"), POSITIVE | NONE

# Above this gap, the best weights may stand still merely because the solver finds no better ones.
WIDEST_SETTLED_GAP = 0.25
# Two checks are at least this many steps apart, and at least this share of the steps so far.
_LEAST_STEPS, _WATCHED_SHARE = 3, 1 / 4
_SCORES_A_CALL = 2**10  # one call of a Python model costs about as much as this many scores
# With up to this many scores a step takes a few milliseconds, so a fit first tries this many steps
# to close the gap.
_FEW_SCORES, _STEPS_IF_FEW = 2**16, 100


@dataclasses.dataclass(frozen=True)
class Tolerance:
    """When a fit counts as close enough to the optimum."""

    gap: float
    turn: float = 0.0  # the weights have settled if they turn by at most this many radians
    spare_work: int = 0  # a settled fit continues if this many scores × steps should close the gap

    @classmethod
    def of(cls, tol: "float | str | Tolerance") -> "Tolerance":
        """Checks the option `tol`, and converts it to a `Tolerance`."""
        if isinstance(tol, Tolerance):
            return tol
        check(TOL, tol=tol)
        return _AUTO if isinstance(tol, str) else cls(tol)


# After a turn of 0.1, about 0.5% of new predictions differ from those of the optimum. The spare
# work takes about a second.
_AUTO = Tolerance(1e-3, turn=0.1, spare_work=2**23)


def step_work(problem: MarginProblem) -> int:
    """Estimates the cost of a solver's step, as a number of scores."""
    if not problem.traits.traceable:
        return problem.traits.examples * _SCORES_A_CALL
    return sum(extent.examples * extent.parts for extent in problem.extents)


class Settling:
    """Watches the best weights during one phase of a fit. `turn` computes their `angle`."""

    def __init__(self, problem: MarginProblem, turn: Callable[[Tree, Tree], float]) -> None:
        self.scores, self.turn = step_work(problem), turn
        self.looked, self.earlier = 0, None

    def has_settled(self, weights: Tree, gaps: list[float], tolerance: Tolerance) -> bool:
        """Returns whether the fit may stop. Call it after each step, with all the `gaps` so far."""
        steps = len(gaps) - self.looked
        due = max(_LEAST_STEPS, int(_WATCHED_SHARE * self.looked)) if self.looked else 1
        if not tolerance.turn or steps < due:
            return False
        earlier, self.earlier, self.looked = self.earlier, weights, len(gaps)
        if earlier is None or gaps[-1] > WIDEST_SETTLED_GAP:
            return False
        if tolerance.spare_work:
            if self.scores <= _FEW_SCORES and len(gaps) < _STEPS_IF_FEW:
                return False
            rate = math.log(max(min(gaps[-1 - steps], 1) / gaps[-1], 1)) / steps
            if math.log(gaps[-1] / tolerance.gap) * self.scores <= rate * tolerance.spare_work:
                return False
        return self.turn(earlier, weights) <= tolerance.turn


def angle(problem: MarginProblem, first: Tree, second: Tree) -> Array:
    """Returns the angle between two sets of weights, or between their scores if that is larger.

    The scores can turn while the weights hardly do, if one feature is much larger than the others.
    """

    def squares(weights: Tree) -> Array:
        point = problem.at(weights)
        return jnp.stack([point.norm, devices.total(jnp.sum(point.scores**2))])

    three = jax.tree.map(lambda a, b: jnp.stack([a, b, a - b]), first, second)
    a, b, apart = jax.lax.map(squares, three)
    cosines = (a + b - apart) / (2 * jnp.sqrt(a) * jnp.sqrt(b) + tiny(a))
    return jnp.arccos(jnp.clip(cosines.min(), -1, 1))


@dataclasses.dataclass(frozen=True)
class Deadline:
    """A moment on this host's clock."""

    moment: float = math.inf

    @classmethod
    def after(cls, max_time: float | None) -> Self:
        """Returns the deadline `max_time` seconds from now. None means no deadline."""
        check(MAX_TIME, max_time=max_time)
        return cls() if max_time is None else cls(time.monotonic() + max_time)

    @property
    def max_time(self) -> float | None:
        """The seconds left, as a `max_time` for `solve`. It stays positive after the deadline."""
        if self.moment == math.inf:
            return None
        return max(self.moment - time.monotonic(), math.ulp(1))

    def share(self, share: float) -> Self:
        """Returns the earlier deadline at which `share` of the remaining time has passed."""
        return self.after(self.max_time and share * self.max_time)

    def has_passed(self, mesh: Mesh | None) -> bool:
        """Returns whether the deadline has passed on any host, so that all hosts stop together."""
        if self.moment == math.inf:
            return False
        return bool(devices.over_hosts(mesh, time.monotonic() >= self.moment).any())
