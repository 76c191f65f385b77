"""The marginal dual with marginals for every edge of every example, in its `LocalPolytope`."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jssvm.problems.certificate import trial_scales
from jssvm.problems.networks import Networks
from jssvm.problems.problem import Problem
from jssvm.problems.score_maps import ScoreMap, Scores, project
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float
from jssvm.runtime.devices import REPLICATED, SHARDED
from jssvm.runtime.pytree import pytree
from jssvm.solvers.m3n.admm import EachExample, Found, Ridge, iterate
from jssvm.solvers.step_size import StepSize
from jssvm.structures import Marginals
from jssvm.structures.polytope import LocalPolytope, Parts


@pytree
class AllEdges:
    """`DualVariables` that stay on the devices."""

    t: list  # for each group
    sigma: float  # the one in `t`

    @classmethod
    def at_truth(cls, problem: Problem) -> tuple[Self, float]:
        polytope = problem.data.polytope
        sigma = polytope.first_sigma / problem.unit_loss()
        return cls(_true_copies(problem.mesh, problem.networks, polytope=polytope), sigma), sigma

    def improved(
        self, problem: Problem, weights: Any, step_size: StepSize, iterations: int
    ) -> tuple[Self, Found]:
        data, polytope = problem.data, problem.data.polytope
        sigmas, scale = step_size.of_examples(problem)
        preconditioner = data.preconditioner(polytope.node_step, polytope.edge_step, tables=True)
        ratio = np.asarray(step_size.sigma / self.sigma, default_float())
        shared = Ridge(preconditioner, scale, problem.floor), ratio, np.int32(iterations), weights
        given = problem.networks, data.layout.by_group(sigmas), self.t, shared
        t, *results = _step(problem.mesh, *given, polytope=polytope)
        totals, groups = devices.fetch(results)
        each = EachExample(*map(data.layout.joined, zip(*groups, strict=True)))
        return type(self)(t, step_size.sigma), Found._make([*totals, each])

    def marginals(self, problem: Problem) -> list[Marginals]:
        data = problem.data
        groups = _feasible(problem.mesh, problem.networks, self.t, polytope=data.polytope)
        nodes, edges, real = (data.layout.collect(part) for part in zip(*groups, strict=True))
        return [
            Marginals(node[:size], edge[np.flatnonzero(present)])
            for node, size, edge, present in zip(nodes, data.nodes, edges, real, strict=True)
        ]


@dataclasses.dataclass
class _Dual:
    """The `MarginalDual` of the networks. A list has an entry for each group."""

    networks: Networks
    polytope: LocalPolytope
    sigmas: Any = None

    def __post_init__(self) -> None:
        networks, polytope, origin = self.networks, self.polytope, self.networks.origin()
        self.score_map: ScoreMap = networks.score_map
        self.graphs = networks.each(lambda mrf, _: mrf, origin)
        self.truths = networks.each(
            lambda mrf, example: polytope.indicators(mrf, example.truth), origin, polytope.axis
        )

    def scores(self, scores: Scores) -> list[Parts]:
        """θ + ℓ."""
        polytope = self.polytope
        return self.networks.each(lambda mrf, _: polytope.scores(mrf), scores, polytope.axis)

    def project(self, copies: list) -> list:
        return list(map(self.polytope.project, copies))

    def agree(self, copies: list, scores: Scores) -> list[Parts]:
        pulls = self.times(self.sigmas, self.scores(scores))
        return list(map(self.polytope.agree, self.graphs, copies, pulls))

    def copies(self, marginals: list[Parts]) -> list:
        return list(map(self.polytope.copies, marginals))

    def feasible(self, z: list) -> list[Parts]:
        return list(map(self.polytope.feasible, self.graphs, z))

    def plane(self, marginals: list[Parts]) -> tuple[Array, Any]:
        """Σᵢ cᵢ Δ(yᵢ, μᵢ) and −w(μ): the value at w = 0, and the slope, of Σᵢ cᵢ Hᵢ(μᵢ)."""
        changes = self.times(self.networks.prices, optax.tree.sub(marginals, self.truths))

        def summed(scores: Scores) -> Array:
            return optax.tree.sum(optax.tree.mul(self.scores(scores), changes))

        return self.networks.tangent(summed, self.networks.origin())

    def times(self, factors: Any, parts: list) -> list:
        """Each example's parts, times its factor."""
        axis = self.polytope.axis
        return list(map(jax.vmap(optax.tree.scale, (0, axis), axis), factors, parts))

    def squares(self, parts: list) -> list[Array]:
        """Each example's sum of squares."""
        square = jax.vmap(lambda one: optax.tree.sum(optax.tree.mul(one, one)), self.polytope.axis)
        return list(map(square, parts))

    def norm(self, weights: Any) -> Array:
        """‖w‖²."""
        score_map = self.score_map
        return optax.tree.vdot(weights, score_map.image(weights, score_map.scores(weights)))


@devices.program(SHARDED, out=SHARDED)
def _true_copies(networks: Networks, *, polytope: LocalPolytope) -> list:
    dual = _Dual(networks, polytope)
    return dual.copies(dual.truths)


@devices.program(*[SHARDED] * 3, REPLICATED, out=(SHARDED, REPLICATED, SHARDED), donate=[2])
def _step(
    networks: Networks, sigmas: list, t: list, shared: tuple, *, polytope: LocalPolytope
) -> tuple[list, tuple, list[EachExample]]:
    """The iterations of a step, and what the certificate needs after them."""
    ridge, ratio, iterations, weights = shared
    dual, score_map = _Dual(networks, polytope, sigmas), networks.score_map
    first_z = dual.project(t)
    first_t = jax.tree.map(lambda t, z: z + ratio * (t - z), t, first_z)  # the same λ at the new σ
    weights, t, z = iterate(dual, ridge, iterations, weights, first_t, first_z)

    loss, slope = dual.plane(dual.feasible(z))
    dual_weights = project(optax.tree.scale(-1, slope), ridge.floor)
    pruned = score_map.pruned(project(weights, ridge.floor), dual_weights)
    scores, truths = score_map.scores(pruned), [group.truth for group in networks.groups]
    multipliers = dual.times([1 / sigma for sigma in sigmas], optax.tree.sub(t, z))

    def bounds(multiple: Array) -> list[Array]:
        at, scaled = optax.tree.scale(multiple, (scores, multipliers))
        return list(map(polytope.bound, dual.graphs, dual.scores(at), scaled, truths))

    proved = [bound.T for bound in jax.lax.map(bounds, trial_scales().astype(loss.dtype))]
    moved = optax.tree.sub(z, first_z)
    pulled = optax.tree.sub(optax.tree.sub(t, first_t), moved)
    # Tables sum to 1 only up to rounding, which the scores and C magnify.
    sizes = dual.squares(optax.tree.mul(dual.scores(scores), dual.truths))
    roundings = [polytope.normalised * jnp.sqrt(size) for size in sizes]
    norms = [dual.norm(w) for w in (pruned, dual_weights, optax.tree.sub(weights, dual_weights))]
    each = map(EachExample, proved, dual.squares(moved), dual.squares(pulled), roundings)
    return t, (weights, pruned, loss, jnp.stack(norms)), list(each)


@devices.program(SHARDED, SHARDED, out=SHARDED)
def _feasible(networks: Networks, t: list, *, polytope: LocalPolytope) -> list:
    dual = _Dual(networks, polytope)
    parts = dual.feasible(dual.project(t))
    parts = jax.tree.map(lambda part: jnp.moveaxis(part, polytope.axis, 0), parts)
    return [
        (*part, polytope.real_edges(mrfs)) for part, mrfs in zip(parts, dual.graphs, strict=True)
    ]
