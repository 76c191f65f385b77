"""ADMM on the marginal dual, whatever the layout of the marginals.

Every edge holds copies z of its marginals, which it keeps valid by itself, and multipliers λ make
the copies agree. One array t = z + σλ holds both, since z is its projection. `step_size.py` has
the weights' half of an iteration.
"""

from typing import Any, NamedTuple, Protocol, Self

import jax
import optax
from jax import Array

from jssvm.problems.problem import Problem
from jssvm.problems.score_maps import ScoreMap, Scores
from jssvm.solvers.step_size import OVER_RELAXATION, StepSize, descend, over_relax
from jssvm.structures import Marginals


class MarginalDual(Protocol):
    """One device's examples, inside a compiled program."""

    @property
    def score_map(self) -> ScoreMap:
        """A."""

    def project(self, copies: Any) -> Any:
        """The nearest valid copies."""

    def agree(self, copies: Any, scores: Scores) -> Any:
        """The marginals whose copies are nearest to `copies`, when pulled along σᵢ (θ + ℓ)."""

    def copies(self, marginals: Any) -> Any:
        """Copies that agree with `marginals`."""

    def plane(self, marginals: Any) -> tuple[Array, Any]:
        """The two terms of the dual, over all devices: Σᵢ cᵢ Δ(yᵢ, μᵢ), and −w(μ)."""


class Ridge(NamedTuple):
    """What `descend` needs."""

    preconditioner: Any
    scale: Any
    floor: Any


def iterate(
    dual: MarginalDual, ridge: Ridge, iterations: Array, weights: Any, t: Any, z: Any
) -> tuple[Any, Any, Any]:
    """The weights, t and its projection z after so many iterations."""

    def iteration(_: int, carry: tuple) -> tuple:
        (weights, scores), t, z = carry
        reflected = jax.tree.map(lambda t, z: 2 * z - t, t, z)
        moved = descend(*ridge, weights, dual.plane(dual.agree(reflected, scores))[1])
        point = moved, dual.score_map.scores(moved)
        agreed = dual.copies(dual.agree(reflected, point[1]))
        t = optax.tree.add_scale(t, OVER_RELAXATION, optax.tree.sub(agreed, z))
        # Carrying z lets XLA update t in place.
        return over_relax((weights, scores), point), t, dual.project(t)

    start = (weights, dual.score_map.scores(weights)), t, z
    (weights, _), t, z = jax.lax.fori_loop(0, iterations, iteration, start)
    return weights, t, z


class EachExample(NamedTuple):
    """What a step found out about each example."""

    bounds: Any  # [n, scales]: on H over the whole polytope, at each of the `trial_scales`
    moved: Any  # [n]: how far z went, squared
    pulled: Any  # [n]: and σλ
    roundings: Any  # [n]: units of rounding by which the loss of its marginals may be too high


class Found(NamedTuple):
    """What the certificate is made of, with μ feasible for the whole problem."""

    weights: Any  # the iterate
    bounded: Any  # the weights near it for which the bounds hold
    loss: Any  # Σᵢ cᵢ Δ(yᵢ, μᵢ)
    norms: Any  # of `bounded`, of w(μ), and of `weights` − w(μ); all squared
    examples: EachExample


class DualVariables(Protocol):
    """The copies and multipliers of all examples, as the host holds them between steps."""

    @classmethod
    def at_truth(cls, problem: Problem) -> tuple[Self, float]:
        """The marginals of the true labellings, and a σ to start with."""

    def improved(
        self, problem: Problem, weights: Any, step_size: StepSize, iterations: int
    ) -> tuple[Self, Found]:
        """The variables after so many iterations. These may be used up."""

    def marginals(self, problem: Problem) -> list[Marginals]:
        """Each example's feasible marginals, in the user's order."""
