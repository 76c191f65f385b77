"""ADMM on the marginal dual, whatever the layout of the marginals.

Every edge holds copies z of its marginals, which it keeps valid by itself, and multipliers λ make
the copies agree. One array t = z + σλ holds both, since z is its projection. `step_size.py` has
the weights' half of an iteration.
"""

from typing import NamedTuple, Protocol, Self

import jax
import optax
from jax import Array

from jssvm.problems.networks import NetworkProblem
from jssvm.problems.score_maps import ScoreMap, Scores
from jssvm.runtime.loops import repeat
from jssvm.runtime.pytree import Tree
from jssvm.solvers.step_size import OVER_RELAXATION, StepSize, descend, over_relax


class MarginalDual(Protocol):
    """One device's examples, inside a compiled program."""

    @property
    def score_map(self) -> ScoreMap:
        """A."""

    def project(self, copies: Tree) -> Tree:
        """The nearest valid copies."""

    def agree(self, copies: Tree, scores: Scores) -> Tree:
        """The marginals whose copies are nearest to `copies`, when pulled along σᵢ (θ + ℓ)."""

    def copies(self, marginals: Tree) -> Tree:
        """Copies that agree with `marginals`."""

    def plane(self, marginals: Tree) -> tuple[Array, Tree]:
        """The two terms of the dual, over all devices: Σᵢ cᵢ Δ(yᵢ, μᵢ), and −w(μ)."""


class Ridge(NamedTuple):
    """What `descend` needs."""

    preconditioner: Tree
    scale: Array
    floor: Tree


def iterate(
    dual: MarginalDual, ridge: Ridge, iterations: int, weights: Tree, t: Tree, z: Tree
) -> tuple[Tree, Tree, Tree]:
    """The weights, t and its projection z after so many iterations."""

    def iteration(_: Array, carry: tuple) -> tuple:
        (weights, scores), t, z = carry
        reflected = jax.tree.map(lambda t, z: 2 * z - t, t, z)
        moved = descend(*ridge, weights, dual.plane(dual.agree(reflected, scores))[1])
        point = moved, dual.score_map.scores(moved)
        agreed = dual.copies(dual.agree(reflected, point[1]))
        t = optax.tree.add_scale(t, OVER_RELAXATION, optax.tree.sub(agreed, z))
        # Carrying z lets XLA update t in place.
        return over_relax((weights, scores), point), t, dual.project(t)

    start = (weights, dual.score_map.scores(weights)), t, z
    (weights, _), t, z = repeat(iterations, iteration, start)
    return weights, t, z


class EachExample(NamedTuple):
    """What a step found out about each example."""

    bounds: Array  # [n, scales]: on H over the whole polytope, at each of the `trial_scales`
    moved: Array  # [n]: how far z went, squared
    pulled: Array  # [n]: and σλ
    roundings: Array  # [n]: units of rounding by which the loss of its marginals may be too high


class Iterate(NamedTuple):
    """What the certificate is made of, with μ feasible for the whole problem."""

    weights: Tree
    bounded: Tree  # the weights near those for which the bounds hold
    loss: Array  # Σᵢ cᵢ Δ(yᵢ, μᵢ)
    dual_weights: Tree  # w(μ)
    examples: EachExample


class DualVariables(Protocol):
    """The copies and multipliers of a device's examples."""

    @classmethod
    def at_truth(cls, problem: NetworkProblem) -> tuple[Self, Array]:
        """The marginals of the true labellings, and a σ to start with."""

    def improved(
        self, problem: NetworkProblem, weights: Tree, step_size: StepSize, iterations: int
    ) -> tuple[Self, Iterate]:
        """The variables after so many iterations."""

    def marginals(self, problem: NetworkProblem) -> list[tuple[Array, Array, Array]]:
        """For each group: the feasible marginals of its nodes and edges, and which edges are
        real."""

    @property
    def demand(self) -> Array:
        """`Solver.demand`."""

    def grown(self, demand: float) -> Self:
        """`Solver.grown`."""
