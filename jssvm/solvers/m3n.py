"""The marginal dual of Taskar, Guestrin and Koller (their equation 10), by ADMM.

The dual variables of an example are marginals in the local polytope. That is exact on a forest and
the relaxation on a loopy graph. No oracle is called: feasible marginals give the lower bound, and
the multipliers of their constraints give the upper one. `step_size.py` has the weights' half of an
iteration.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jssvm.problems.certificate import (
    Certificate,
    best_scale,
    certify,
    dual_bound,
    primal_value,
    trial_scales,
)
from jssvm.problems.margin import MarginProblem, Point
from jssvm.problems.networks import Networks
from jssvm.problems.problem import Problem
from jssvm.problems.score_maps import Scores, project
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float
from jssvm.runtime.devices import REPLICATED, SHARDED
from jssvm.runtime.options import COUNT
from jssvm.runtime.pytree import pytree
from jssvm.solvers.base import Solver, setting
from jssvm.solvers.step_size import OVER_RELAXATION, StepSize, descend, over_relax
from jssvm.structures import Marginals
from jssvm.structures.polytope import LocalPolytope, Parts

_LEAST_SIGMA = 1e5  # units of rounding, where a wrong node costs 1: below, t loses σλ beside z


@pytree
class State:
    """ADMM's variables. t = z + σλ holds the valid copies z of the marginals, which are its
    projection, and the multipliers λ of their having to agree."""

    weights: Any
    t: list  # for each group, on the devices
    sigma: float  # the one in `t`
    step_size: StepSize  # for the next step


@dataclasses.dataclass(frozen=True, kw_only=True)
class M3N(Solver):
    """Alternates between projecting every edge's marginals and a ridge solve for the weights.

    Attributes:
      iterations: the iterations in a step, between two certificates.
    """

    iterations: int = setting(25, COUNT)

    name = "m3n"
    default_max_iter = 2000
    donates = True

    def refusal(self, problem: MarginProblem) -> str | None:
        if problem.facts.forbids:
            return 'm3n cannot train a model that forbids states: use solver="cutting_plane"'
        if not problem.facts.compiled:
            return 'm3n needs the MRFs of a built-in or JAX model: use solver="frank_wolfe"'
        if not problem.facts.polytope:
            return (
                "m3n solves the relaxed problem, which is exact only on forests: "
                'use oracle="relaxed", or solver="cutting_plane"'
            )
        return None

    def init(self, problem: Any, weights: Any, seed: int) -> State:
        polytope = problem.data.polytope
        sigma = polytope.first_sigma / problem.unit_loss()
        t = _true_copies(problem.mesh, problem.networks, polytope=polytope)
        return State(weights, t, sigma, StepSize(sigma, problem.C))

    def step(self, problem: Any, state: State, tol: float) -> tuple[State, Certificate]:
        data, polytope, step_size = problem.data, problem.data.polytope, state.step_size
        sigmas, scale = step_size.of_examples(problem)
        preconditioner = data.preconditioner(polytope.node_step, polytope.edge_step, tables=True)
        ratio = np.asarray(step_size.sigma / state.sigma, default_float())
        shared = preconditioner, scale, problem.floor, ratio, np.int32(self.iterations)
        given = problem.networks, data.layout.by_group(sigmas), shared, state.weights, state.t
        t, *results = _iterate(problem.mesh, *given, polytope=polytope)
        (weights, pruned, loss, norms), found = devices.fetch(results)
        norm, dual_norm, mismatch = map(float, np.abs(norms))
        each = _Examples(*(data.layout.joined(values) for values in zip(*found, strict=True)))

        best = best_scale(problem, norm, each.bounds.T)
        point, bounds = (
            Point(pruned, np.zeros(0), norm).times(trial_scales()[best]),
            each.bounds[:, best],
        )
        eps = float(np.finfo(default_float()).eps)
        dual = dual_bound(float(loss), dual_norm) - eps * problem.total(each.roundings)
        adapted = step_size.adapted(
            problem.C,
            gap=primal_value(problem, point.norm, bounds) - (float(loss) - dual_norm / 2),
            mismatch=mismatch / 2,
            moved=problem.total(each.moved),
            pulled=problem.total(each.pulled),
            least=_LEAST_SIGMA * eps / problem.unit_loss(),
        )
        return State(weights, t, step_size.sigma, adapted), certify(
            problem, point, bounds, bounds, dual
        )


class _Examples(NamedTuple):
    """What a step found out about each example."""

    bounds: Any  # [n, scales]: on H over the polytope, at each of the `trial_scales`
    moved: Any  # [n]: how far z went, squared
    pulled: Any  # [n]: and σλ
    roundings: Any  # [n]: units of rounding by which the loss of its marginals may be too high


@dataclasses.dataclass(frozen=True)
class _Dual:
    """The networks in the layout of their local polytope. A list has an entry for each group."""

    networks: Networks
    polytope: LocalPolytope

    @property
    def graphs(self) -> list:
        return self.networks.each(lambda mrf, _: mrf, self.networks.origin())

    @property
    def truths(self) -> list[Parts]:
        """The marginals of the true labellings."""
        networks, polytope = self.networks, self.polytope
        return networks.each(
            lambda mrf, x: polytope.indicators(mrf, x.truth), networks.origin(), polytope.axis
        )

    def scores(self, scores: Scores) -> list[Parts]:
        """θ + ℓ."""
        return self.networks.each(
            lambda mrf, _: self.polytope.scores(mrf), scores, self.polytope.axis
        )

    def times(self, factors: Any, parts: list) -> list:
        """Each example's parts, times its factor."""
        axis = self.polytope.axis
        return list(map(jax.vmap(optax.tree.scale, (0, axis), axis), factors, parts))

    def squares(self, parts: list) -> list[Array]:
        """Each example's sum of squares."""
        squares = jax.vmap(
            lambda part: optax.tree.sum(optax.tree.mul(part, part)), self.polytope.axis
        )
        return list(map(squares, parts))

    def plane(self, marginals: list[Parts]) -> tuple[Array, Any]:
        """The two terms of the marginal dual: Σᵢ cᵢ Δ(yᵢ, μᵢ), and −w(μ)."""
        changes = self.times(self.networks.prices, optax.tree.sub(marginals, self.truths))

        def summed(scores: Scores) -> Array:
            return optax.tree.sum(optax.tree.mul(self.scores(scores), changes))

        return self.networks.tangent(summed, self.networks.origin())

    def norm(self, weights: Any) -> Array:
        """‖w‖²."""
        score_map = self.networks.score_map
        return optax.tree.vdot(weights, score_map.image(weights, score_map.scores(weights)))


@devices.program(SHARDED, out=SHARDED)
def _true_copies(networks: Networks, *, polytope: LocalPolytope) -> list:
    return list(map(polytope.copies, _Dual(networks, polytope).truths))


@devices.program(
    SHARDED,
    SHARDED,
    REPLICATED,
    REPLICATED,
    SHARDED,
    out=(SHARDED, REPLICATED, SHARDED),
    donate=[4],
)
def _iterate(
    networks: Networks,
    sigmas: list,
    shared: tuple,
    weights: Any,
    t: list,
    *,
    polytope: LocalPolytope,
) -> tuple[list, tuple, list[_Examples]]:
    """The iterations of a step, and what the certificate needs after them."""
    preconditioner, scale, floor, ratio, iterations = shared
    dual, score_map = _Dual(networks, polytope), networks.score_map
    graphs = dual.graphs

    def agree(reflected: list, scores: Scores) -> list[Parts]:
        return list(map(polytope.agree, graphs, reflected, dual.times(sigmas, dual.scores(scores))))

    def iterate(_: int, carry: tuple) -> tuple:
        (weights, scores), t, z = carry
        reflected = jax.tree.map(lambda t, z: 2 * z - t, t, z)
        moved = descend(
            preconditioner, scale, floor, weights, dual.plane(agree(reflected, scores))[1]
        )
        point = moved, score_map.scores(moved)
        agreed = list(map(polytope.copies, agree(reflected, point[1])))
        t = optax.tree.add_scale(t, OVER_RELAXATION, optax.tree.sub(agreed, z))
        # Carrying z lets XLA update t in place.
        return over_relax((weights, scores), point), t, list(map(polytope.project, t))

    first_z = list(map(polytope.project, t))
    first_t = jax.tree.map(lambda t, z: z + ratio * (t - z), t, first_z)  # the same λ at the new σ
    start = (weights, score_map.scores(weights)), first_t, first_z
    (weights, _), t, z = jax.lax.fori_loop(0, iterations, iterate, start)

    loss, slope = dual.plane(list(map(polytope.feasible, graphs, z)))
    dual_weights = project(optax.tree.scale(-1, slope), floor)
    pruned = score_map.pruned(project(weights, floor), dual_weights)
    scores, truths = score_map.scores(pruned), [group.truth for group in networks.groups]
    multipliers = dual.times([1 / sigma for sigma in sigmas], optax.tree.sub(t, z))

    def bounds(multiple: Array) -> list[Array]:
        at, scaled = optax.tree.scale(multiple, (scores, multipliers))
        return list(map(polytope.bound, graphs, dual.scores(at), scaled, truths))

    proved = [bound.T for bound in jax.lax.map(bounds, trial_scales().astype(loss.dtype))]
    moved = optax.tree.sub(z, first_z)
    pulled = optax.tree.sub(optax.tree.sub(t, first_t), moved)
    # Tables sum to 1 only up to rounding, which the scores and C magnify.
    sizes = dual.squares(optax.tree.mul(dual.scores(scores), dual.truths))
    roundings = [polytope.normalised * jnp.sqrt(size) for size in sizes]
    norms = [dual.norm(w) for w in (pruned, dual_weights, optax.tree.sub(weights, dual_weights))]
    found = map(_Examples, proved, dual.squares(moved), dual.squares(pulled), roundings)
    return t, (weights, pruned, loss, jnp.stack(norms)), list(found)


def marginal_duals(problem: Problem, solution: Any) -> list[Marginals]:
    """Each example's dual variables after `m3n`, scaled to sum to 1 where equation 10 has C.

    `node` is [V, K] and `edge` is [E, K, K], a table for each edge. For binary labels they are [L]
    and [E]: the marginals of "on", and of "both on" for each pair in the model's order.
    """
    if not (solution.solver.name == M3N.name and solution.resume and solution.resume.intact):
        raise ValueError('marginal duals come from a finished fit with solver="m3n"')
    data = problem.data
    groups = _feasible(
        problem.mesh, problem.networks, solution.resume.state.t, polytope=data.polytope
    )
    nodes, edges, real = (data.layout.collect(part) for part in zip(*groups, strict=True))
    return [
        Marginals(node[:size], edge[np.flatnonzero(present)])
        for node, size, edge, present in zip(nodes, data.nodes, edges, real, strict=True)
    ]


@devices.program(SHARDED, SHARDED, out=SHARDED)
def _feasible(networks: Networks, t: list, *, polytope: LocalPolytope) -> list:
    graphs = _Dual(networks, polytope).graphs
    parts = list(map(polytope.feasible, graphs, map(polytope.project, t)))
    parts = jax.tree.map(lambda part: jnp.moveaxis(part, polytope.axis, 0), parts)
    return [(*part, polytope.real_edges(mrfs)) for part, mrfs in zip(parts, graphs, strict=True)]
