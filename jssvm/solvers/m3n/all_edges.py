"""The marginal dual with marginals for every edge of every example, in its `LocalPolytope`."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jssvm.features import spectrum
from jssvm.problems.certificate import trial_scales
from jssvm.problems.networks import NetworkProblem
from jssvm.problems.score_maps import ScoreMap, Scores
from jssvm.runtime import precision
from jssvm.runtime.pytree import Tree, per_device, pytree
from jssvm.solvers.m3n.admm import EachExample, Iterate, Ridge, iterate
from jssvm.solvers.step_size import StepSize
from jssvm.structures.polytope import Parts

# The conjugate gradients in `corrected` need this many iterations for columns in the ten thousands.
# Their preconditioner assumes this mean variance of a node's marginals, most of which are 0 or 1.
_CORRECTION_ITERATIONS, _CORRECTION_TOL, _TYPICAL_VARIANCE = 12, 1e-7, 0.03


@pytree
class AllEdges:
    """`DualVariables` with nothing that varies in size."""

    t: list = per_device()  # for each group
    sigma: Array  # the σ in t = z + σλ

    @classmethod
    def at_truth(cls, problem: NetworkProblem) -> tuple[Self, Array]:
        dual = _Dual(problem)
        sigma = dual.polytope.first_sigma / problem.unit_loss()
        return cls(dual.copies(dual.truths), sigma), sigma

    def improved(
        self, problem: NetworkProblem, weights: Tree, step_size: StepSize, iterations: int
    ) -> tuple[Self, Iterate]:
        sigmas, scale = step_size.of_examples(problem)
        dual, score_map = _Dual(problem, problem.by_group(sigmas)), problem.score_map
        polytope, scales = dual.polytope, problem.factored().scales
        preconditioner = scales.preconditioner(polytope.node_step, polytope.edge_step, tables=True)
        first_z, ratio = dual.project(self.t), step_size.sigma / self.sigma
        first_t = jax.tree.map(lambda t, z: z + ratio * (t - z), self.t, first_z)  # keeps λ
        ridge = Ridge(preconditioner, scale, problem.floor)
        weights, t, z = iterate(dual, ridge, iterations, weights, first_t, first_z)

        marginals = dual.feasible(z)
        # float32 would round the correction away, and columns that need it force float64 anyway.
        if not (precision.in_float32() or problem.traits.kernel):
            marginals = dual.corrected(marginals, weights, scale)
        loss, slope = dual.plane(marginals)
        dual_weights = problem.project(optax.tree.scale(-1, slope))
        pruned = score_map.pruned(problem.project(weights), dual_weights)
        scores, truths = score_map.scores(pruned), [group.truth for group in problem.groups]
        multipliers = dual.times(problem.by_group(1 / sigmas), optax.tree.sub(t, z))

        def bounds(multiple: Array) -> Array:
            at, scaled = optax.tree.scale(multiple, (scores, multipliers))
            return jnp.concatenate(
                list(map(polytope.bound, dual.graphs, dual.scores(at), scaled, truths))
            )

        moved = optax.tree.sub(z, first_z)
        pulled = optax.tree.sub(optax.tree.sub(t, first_t), moved)
        # Marginals sum to 1 only up to rounding, and large scores or a large C magnify that error.
        sizes = dual.squares(optax.tree.mul(dual.scores(scores), dual.truths))
        roundings = polytope.normalised * jnp.sqrt(sizes)
        each = EachExample(
            jax.lax.map(bounds, trial_scales()).T,
            dual.squares(moved),
            dual.squares(pulled),
            roundings,
        )
        return type(self)(t, step_size.sigma), Iterate(weights, pruned, loss, dual_weights, each)

    def marginals(self, problem: NetworkProblem) -> list[tuple[Array, Array, Array]]:
        dual = _Dual(problem)
        parts = dual.feasible(dual.project(self.t))
        parts = jax.tree.map(lambda part: jnp.moveaxis(part, dual.polytope.axis, 0), parts)
        pairs = zip(parts, dual.graphs, strict=True)
        return [(node, edge, dual.polytope.real_edges(mrfs)) for (node, edge), mrfs in pairs]

    @property
    def demand(self) -> Array:
        return jnp.zeros(())

    def grown(self, demand: float) -> Self:
        return self


@dataclasses.dataclass
class _Dual:
    """The `MarginalDual` of the problem. Each list has one entry for each group of examples."""

    problem: NetworkProblem
    sigmas: list[Array] | None = None

    def __post_init__(self) -> None:
        problem, origin = self.problem, self.problem.origin()
        assert problem.polytope
        polytope = self.polytope = problem.polytope
        self.score_map: ScoreMap = problem.score_map
        self.graphs = problem.each(lambda mrf, _: mrf, origin)
        self.truths = problem.each(
            lambda mrf, example: polytope.indicators(mrf, example.truth), origin, polytope.axis
        )

    def scores(self, scores: Scores) -> list[Parts]:
        """Returns the loss-augmented scores θ + ℓ."""
        polytope = self.polytope
        return self.problem.each(lambda mrf, _: polytope.scores(mrf), scores, polytope.axis)

    def project(self, copies: list) -> list:
        return list(map(self.polytope.project, copies))

    def agree(self, copies: list, scores: Scores) -> list[Parts]:
        pulls = self.times(self.sigmas, self.scores(scores))
        return list(map(self.polytope.agree, self.graphs, copies, pulls))

    def copies(self, marginals: list[Parts]) -> list:
        return list(map(self.polytope.copies, marginals))

    def feasible(self, z: list) -> list[Parts]:
        return list(map(self.polytope.feasible, self.graphs, z))

    def plane(self, marginals: list[Parts]) -> tuple[Array, Tree]:
        """Σᵢ cᵢ Δ(yᵢ, μᵢ) and −w(μ): the value at w = 0, and the slope, of Σᵢ cᵢ Hᵢ(μᵢ)."""
        return self._tangent(optax.tree.sub(marginals, self.truths))

    def corrected(self, marginals: list[Parts], weights: Tree, scale: Array) -> list[Parts]:
        """Returns feasible marginals near these, whose w(μ) is nearer to the `weights`.

        Along a large column of X, a tiny error in μ makes w(μ) long and the lower bound useless,
        long after w has converged. So the node marginals move by σDAv, where D is their covariance
        and v solves (I + σc AᵀDA) v = w(μ) − w. That makes w(μ) equal to w + v, and v is small.
        """
        problem = self.problem

        def change(v: Tree) -> list[Parts]:
            _, pulls = jax.jvp(self.scores, (problem.origin(),), (self.score_map.scores(v),))
            pairs = zip(marginals, self.times(self.sigmas, pulls), strict=True)
            return [(self.polytope.covariance(mu[0], pull[0]), 0 * mu[1]) for mu, pull in pairs]

        dual_weights = problem.project(optax.tree.scale(-1, self.plane(marginals)[1]))
        bound = problem.factored().scales.preconditioner(_TYPICAL_VARIANCE, 0.0, tables=True)
        v, _ = jax.scipy.sparse.linalg.cg(
            lambda v: optax.tree.add(v, self._tangent(change(v))[1]),
            optax.tree.sub(dual_weights, weights),
            M=lambda residual: spectrum.solve(bound, scale, residual),
            tol=_CORRECTION_TOL,
            maxiter=_CORRECTION_ITERATIONS,
        )
        return self.feasible(self.copies(optax.tree.add(marginals, change(v))))

    def _tangent(self, changes: list[Parts]) -> tuple[Array, Tree]:
        """The value at w = 0, and the slope, of Σᵢ cᵢ ⟨θᵢ + ℓᵢ, `changes`ᵢ⟩."""
        changes = self.times(self.problem.by_group(self.problem.prices), changes)

        def summed(scores: Scores) -> Array:
            return optax.tree.sum(optax.tree.mul(self.scores(scores), changes))

        return self.problem.tangent(summed, self.problem.origin())

    def times(self, factors: Tree, parts: list) -> list:
        """Each example's parts, times its factor."""
        axis = self.polytope.axis
        return list(map(jax.vmap(optax.tree.scale, (0, axis), axis), factors, parts))

    def squares(self, parts: list) -> Array:
        """[n]: each example's sum of squares."""
        square = jax.vmap(lambda one: optax.tree.sum(optax.tree.mul(one, one)), self.polytope.axis)
        return jnp.concatenate(list(map(square, parts)))
