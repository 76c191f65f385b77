"""ADMM on the marginal dual, for any layout of the marginals.

Every edge holds its own copies z of its marginals and its two nodes' marginals, and keeps them
consistent with each other. Multipliers λ make the copies of different edges agree. One array t = z
+ σλ stores both, since z is the projection of t. `step_size.py` has the half of an iteration that
updates the weights.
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
    """The operations that ADMM needs on one device's examples, inside a compiled program."""

    @property
    def score_map(self) -> ScoreMap:
        """The map A from weights to scores."""

    def project(self, copies: Tree) -> Tree:
        """Returns the nearest copies that are consistent within each edge."""

    def agree(self, copies: Tree, scores: Scores) -> Tree:
        """Returns the marginals that are nearest to `copies`, after a step along σᵢ (θ + ℓ)."""

    def copies(self, marginals: Tree) -> Tree:
        """Copies that agree with `marginals`."""

    def plane(self, marginals: Tree) -> tuple[Array, Tree]:
        """The two terms of the dual, over all devices: Σᵢ cᵢ Δ(yᵢ, μᵢ), and −w(μ)."""


class Ridge(NamedTuple):
    """The arguments of `descend`, the ridge solve for the weights."""

    preconditioner: Tree
    scale: Array
    floor: Tree


def iterate(
    dual: MarginalDual, ridge: Ridge, iterations: int, weights: Tree, t: Tree, z: Tree
) -> tuple[Tree, Tree, Tree]:
    """Runs `iterations` of ADMM, and returns the weights, t, and its projection z."""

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

    bounds: Array  # [n, scales]: upper bounds on H over the polytope, at each of the `trial_scales`
    moved: Array  # [n]: the squared change of z
    pulled: Array  # [n]: the squared change of σλ
    roundings: Array  # [n]: how much too high the marginals' loss may be, in machine epsilons


class Iterate(NamedTuple):
    """What a step gives for the certificate. Its μ is feasible for the whole problem."""

    weights: Tree
    bounded: Tree  # `weights`, slightly adjusted: the upper bounds hold for these
    loss: Array  # Σᵢ cᵢ Δ(yᵢ, μᵢ)
    dual_weights: Tree  # w(μ)
    examples: EachExample


class DualVariables(Protocol):
    """The copies and multipliers of a device's examples."""

    @classmethod
    def at_truth(cls, problem: NetworkProblem) -> tuple[Self, Array]:
        """Returns the variables at the true labellings, and an initial step size σ."""

    def improved(
        self, problem: NetworkProblem, weights: Tree, step_size: StepSize, iterations: int
    ) -> tuple[Self, Iterate]:
        """Runs ADMM, and returns the new variables and what the certificate needs."""

    def marginals(self, problem: NetworkProblem) -> list[tuple[Array, Array, Array]]:
        """Returns each group's feasible node and edge marginals, and a mask of its real edges."""

    @property
    def demand(self) -> Array:
        """`Solver.demand`."""

    def grown(self, demand: float) -> Self:
        """`Solver.grown`."""
