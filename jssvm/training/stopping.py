"""When `solve` stops before the gap has closed: the answers have settled, or the time is up.

On small or separable data the gap closes long after the predictions have stopped changing.
Predictions depend only on the direction of the weights. The training examples' own predictions say
little, since training makes them right early on. So the rule watches the angle by which the weights
and the scores still turn.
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

WIDEST_SETTLED_GAP = (
    0.25  # above it the best weights can stand still only because no better are found
)
_LEAST_STEPS, _WATCHED_SHARE = 3, 1 / 3  # between two looks: so many, and of the steps before
# A step costs about as much as it has scores, and a call of a Python model as much as so many.
_SCORES_A_CALL = 2**10
# Up to so many scores a step takes a few milliseconds, so that many are worth trying for the gap.
_FEW_SCORES, _STEPS_IF_FEW = 2**16, 100


@dataclasses.dataclass(frozen=True)
class Tolerance:
    """What is near enough to the optimum."""

    gap: float
    turn: float = 0.0  # in radians, between two looks: less counts as settled
    spare_work: int = 0  # in scores × steps: a fit that would reach the gap with this goes on

    @classmethod
    def of(cls, tol: "float | str | Tolerance") -> "Tolerance":
        """Of the option `tol`."""
        if isinstance(tol, Tolerance):
            return tol
        check(TOL, tol=tol)
        return _AUTO if isinstance(tol, str) else cls(tol)


# After such a turn, some 0.5% of new predictions differ from the optimum's. The work takes about a
# second.
_AUTO = Tolerance(1e-3, turn=0.1, spare_work=2**23)


class Settling:
    """Watches the best weights of one phase of a fit. `turn` is `angle` for its problem."""

    def __init__(self, problem: MarginProblem, turn: Callable[[Tree, Tree], float]) -> None:
        traits, self.turn = problem.traits, turn
        each = (extent.examples * extent.parts for extent in problem.extents)
        self.scores = sum(each) if traits.traceable else traits.examples * _SCORES_A_CALL
        self.looked, self.earlier = 0, None

    def has_settled(self, weights: Tree, gaps: list[float], tolerance: Tolerance) -> bool:
        """After each step, with the gaps of all steps so far."""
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
    """Between two weights, or between their scores if that is larger, as where one column is."""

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
        """So many seconds from now."""
        check(MAX_TIME, max_time=max_time)
        return cls() if max_time is None else cls(time.monotonic() + max_time)

    @property
    def max_time(self) -> float | None:
        """The seconds that are left, as the option of `solve`, which always makes one step."""
        if self.moment == math.inf:
            return None
        return max(self.moment - time.monotonic(), math.ulp(1))

    def share(self, share: float) -> Self:
        """The moment when that share of the time left has passed."""
        return self.after(self.max_time and share * self.max_time)

    def has_passed(self, mesh: Mesh | None) -> bool:
        """On any host, so that all of them stop together."""
        if self.moment == math.inf:
            return False
        return bool(devices.over_hosts(mesh, time.monotonic() >= self.moment).any())
