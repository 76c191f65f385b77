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
# A step costs about as much as it has scores, but no less than so many, and a call of a Python
# model as much as so many.
_LEAST_SCORES, _SCORES_A_CALL = 2**16, 2**10


@dataclasses.dataclass(frozen=True)
class Tolerance:
    """What is near enough to the optimum."""

    gap: float
    turn: float = 0.0  # in radians, between two looks: less counts as settled
    least_work: int = 0  # in scores × steps, which are spent on the gap in any case

    @classmethod
    def of(cls, tol: "float | str | Tolerance") -> "Tolerance":
        """Of the option `tol`."""
        if isinstance(tol, Tolerance):
            return tol
        check(TOL, tol=tol)
        return _AUTO if isinstance(tol, str) else cls(tol)


# After such a turn, some 0.5% of new predictions differ from the optimum's. The work takes a few
# seconds.
_AUTO = Tolerance(1e-3, turn=0.1, least_work=2**23)


class Settling:
    """Watches the best weights of one phase of a fit. `turn` is `angle` for its problem."""

    def __init__(self, problem: MarginProblem, turn: Callable[[Tree, Tree], float]) -> None:
        traits, self.turn = problem.traits, turn
        each = (e.examples * e.parts for e in problem.extents)
        scores = sum(each) if traits.traceable else traits.examples * _SCORES_A_CALL
        self.step_work = max(scores, _LEAST_SCORES)
        self.steps, self.due, self.earlier = 0, 1, None

    def after_step(self, weights: Tree, gap: float, tolerance: Tolerance) -> bool:
        """Whether the fit has settled."""
        self.steps += 1
        if not tolerance.turn or self.steps < self.due:
            return False
        earlier, self.earlier = self.earlier, weights
        self.due += max(_LEAST_STEPS, int(_WATCHED_SHARE * self.steps))
        early = self.steps * self.step_work < tolerance.least_work
        if earlier is None or early or gap > WIDEST_SETTLED_GAP:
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
