"""The marginal dual of Taskar, Guestrin and Koller (their equation 10), by ADMM.

The dual variables of an example are marginals in the local polytope. That is exact on a forest and
the relaxation on a loopy graph. No oracle is called: feasible marginals give the lower bound, and
the multipliers of their constraints give the upper one.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jssvm.inference import Oracle
from jssvm.models import MultiLabel
from jssvm.models.base import Weights
from jssvm.problems.batching import Examples
from jssvm.problems.objective import Objective, Point, Report
from jssvm.problems.problem import Problem
from jssvm.runtime import devices
from jssvm.solvers import primal_dual
from jssvm.solvers.base import Solver, State, setting
from jssvm.structures import MRF, BinaryMRF, Marginals
from jssvm.structures.binary_polytope import BinaryPolytope
from jssvm.structures.polytope import LocalPolytope, Parts
from jssvm.structures.table_polytope import TablePolytope
from jssvm.training.solution import Solution


@dataclasses.dataclass(frozen=True, kw_only=True)
class M3N(Solver):
    """Alternates between projecting every edge's marginals and a ridge solve for the weights.

    The state is t = z + σλ: the valid copies z of the marginals, which are t's projection, plus
    the scaled multipliers λ of their having to agree.

    Attributes:
      iterations: the iterations in a step, between two certificates.
    """

    iterations: int = setting(25, 1)

    name = "m3n"
    default_max_iter = 2000
    preconditioned = True

    def refusal(self, problem: Problem) -> str | None:
        oracle, examples = problem.oracle, problem.training_set
        if examples.constrained:
            return 'm3n cannot train a model that forbids states: use solver="cutting_plane"'
        if isinstance(oracle, Oracle) and (oracle.fractional or examples.forest and oracle.proves):
            return None
        return (
            "m3n solves the relaxed problem, which is exact only on forests: "
            'use oracle="relaxed", or solver="cutting_plane"'
        )

    def init(self, objective: Objective, weights: Weights, key: Array) -> State:
        view = _View(objective)
        split = view.split

        def scaled(mrf: MRF) -> Parts:
            node, edge = split.scores(mrf)
            return node * jnp.sqrt(view.node_step), edge * split.edge_step**0.5

        if isinstance(objective.data.model, MultiLabel):
            edge = primal_dual.identity_curvature(objective, split.edge_step)
        else:
            edge = primal_dual.edge_curvature(objective, scaled)
        pace = primal_dual.first_pace(objective, split.first_sigma, edge)
        return State(weights, key, pace, list(map(split.copies, view.truths())))

    def step(self, objective: Objective, state: State, tol: Array) -> tuple[State, Report]:
        view, pace = _View(objective), state.whole
        split, graphs = view.split, view.mrfs(objective.origin())
        sigmas = [pace.of(objective, group) for group in objective.groups]

        def agree(reflected: list, point: Point) -> list[Parts]:
            return list(map(split.agree, graphs, reflected, view.times(sigmas, view.scores(point))))

        def iterate(_: int, carry: tuple) -> tuple:
            point, t, z = carry
            reflected = jax.tree.map(lambda t, z: 2 * z - t, t, z)
            slope = view.plane(agree(reflected, point))[1]
            moved = objective.at(pace.descend(objective, point.weights, slope, view.node_step))
            agreed = list(map(split.copies, agree(reflected, moved)))
            t = optax.tree.add_scale(t, primal_dual.RELAXATION, optax.tree.sub(agreed, z))
            # Carrying z lets XLA update t in place.
            return primal_dual.relax(point, moved), t, list(map(split.project, t))

        start = objective.at(state.weights), state.split, list(map(split.project, state.split))
        last, t, z = jax.lax.fori_loop(0, self.iterations, iterate, start)

        plane = view.plane(list(map(split.feasible, graphs, z)))
        multipliers = view.times([1 / sigma for sigma in sigmas], optax.tree.sub(t, z))
        truths = [group.truth for group in objective.groups]

        point = objective.at(objective.pruned(last.weights, plane[1]))

        def slack(scale: Array) -> list[Array]:
            at, scaled = point.times(scale), optax.tree.scale(scale, multipliers)
            return list(map(split.bound, graphs, view.scores(at), scaled, truths))

        best, proven = objective.stretched(point, slack)
        moved = optax.tree.sub(z, start[2])
        pushed = optax.tree.sub(optax.tree.sub(t, start[1]), moved)
        travel = view.squares(moved), view.squares(pushed)
        least = 1e5 * float(jnp.finfo(best.norm.dtype).eps)  # or σλ is lost in the rounding of t
        dual, _, adapted = pace.review(objective, last.weights, best, proven, plane, travel, least)
        t = jax.tree.map(lambda t, z: z + adapted.sigma / pace.sigma * (t - z), t, z)  # keeps λ
        if isinstance(split, TablePolytope):
            # Tables sum to 1 only up to rounding, which the scores and C magnify.
            sizes = view.squares(optax.tree.mul(view.scores(best), view.truths()))
            dual -= jnp.finfo(dual.dtype).eps * objective.weighted(list(map(jnp.sqrt, sizes)))
        report = objective.report(best, proven, proven, dual)
        return State(last.weights, state.key, adapted, t), report


def marginal_duals(problem: Problem, solution: Solution) -> list[Marginals]:
    """Each example's dual variables after `m3n`, scaled to sum to 1 where equation 10 has C.

    `node` is [V, K] and `edge` is [E, K, K], a table for each edge. For binary labels they are [L]
    and [E]: the marginals of "on", and of "both on" for each pair in the model's order.
    """
    examples = problem.training_set
    if not (isinstance(solution.solver, M3N) and solution.resume):
        raise ValueError('marginal duals come from a fit with solver="m3n"')

    def feasible(objective: Objective, t: list) -> list:
        view = _View(objective)
        z, graphs = map(view.split.project, t), view.mrfs(objective.origin())
        parts = list(map(view.split.feasible, graphs, z))
        parts = jax.tree.map(lambda part: jnp.moveaxis(part, view.split.axis, 0), parts)
        return [
            (*part, view.split.real_edges(mrfs)) for part, mrfs in zip(parts, graphs, strict=True)
        ]

    objective = problem.objective()
    run = devices.on_each(
        examples.mesh, feasible, (objective.specs(), devices.SPLIT), devices.SPLIT
    )
    groups = jax.jit(run)(objective, solution.resume.state.split)
    nodes, edges, real = (examples.layout.collect(part) for part in zip(*groups, strict=True))
    return [
        Marginals(node[:size], edge[np.flatnonzero(kept)])
        for node, size, edge, kept in zip(nodes, examples.nodes, edges, real, strict=True)
    ]


class _View:
    """An objective in the layout of the splitting that suits its MRFs. Lists have a group each."""

    def __init__(self, objective: Objective) -> None:
        self.objective, model = objective, objective.data.model
        shape = objective.data.shapes(objective.zeros)[0]
        self.split: LocalPolytope = TablePolytope()
        if isinstance(shape, BinaryMRF):
            known = model if isinstance(model, MultiLabel) else MultiLabel(len(shape.node))
            self.split = BinaryPolytope(known.labels, known.pairs)
        self.node_step = jnp.asarray(self.split.node_step, shape.node.dtype)

    def _each(self, function: Callable[[MRF, Examples], Any], point: Point) -> list:
        def one(scores: Array, example: Examples) -> Any:
            return function(self.objective.mrf(scores, point.weights.edge, example), example)

        return list(
            map(jax.vmap(one, out_axes=self.split.axis), point.scores, self.objective.groups)
        )

    def mrfs(self, point: Point) -> tuple:
        return self.objective.each(lambda mrf, _: mrf, point)

    def scores(self, point: Point) -> list[Parts]:
        return self._each(lambda mrf, _: self.split.scores(mrf), point)

    def truths(self) -> list[Parts]:
        return self._each(lambda m, x: self.split.indicators(m, x.truth), self.objective.origin())

    def times(self, factors: list[Array], parts: list) -> list:
        """Each example's parts, times its factor."""
        axis = self.split.axis
        return list(map(jax.vmap(optax.tree.scale, (0, axis), axis), factors, parts))

    def squares(self, parts: list) -> list[Array]:
        """Each example's sum of squares."""
        squares = jax.vmap(lambda part: optax.tree.sum(optax.tree.mul(part, part)), self.split.axis)
        return list(map(squares, parts))

    def plane(self, marginals: list[Parts]) -> tuple[Array, Weights]:
        """`Objective.plane` for marginals in this layout."""
        prices = [self.objective.C * group.share for group in self.objective.groups]
        changes = self.times(prices, optax.tree.sub(marginals, self.truths()))

        def summed(point: Point) -> Array:
            return optax.tree.sum(optax.tree.mul(self.scores(point), changes))

        return self.objective.affine(summed)
