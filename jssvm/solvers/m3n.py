"""The marginal dual of Taskar, Guestrin and Koller (their equation 10), by ADMM.

The dual variables of an example are marginals in the local polytope. That is exact on a forest and
the relaxation on a loopy graph. No oracle is called: feasible marginals give the lower bound, and
the multipliers of their constraints give the upper one.
"""

import dataclasses
import operator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jssvm.batching import Examples
from jssvm.inference import Oracle
from jssvm.models import MultiLabel
from jssvm.models.base import Weights
from jssvm.mrf import BinaryMRF
from jssvm.objective import Objective, Point, Report
from jssvm.problem import Problem
from jssvm.solvers import primal_dual
from jssvm.solvers.base import Solver, State, setting
from jssvm.solvers.splitting import BinarySplitting, Parts, TableSplitting

tree_map = jax.tree.map


@dataclasses.dataclass(frozen=True, kw_only=True)
class M3N(Solver):
    """Alternates between projecting every edge's marginals and a ridge solve for the weights.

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
        if isinstance(oracle, Oracle) and (
            oracle.fractional or (examples.forest and oracle.proves)
        ):
            return None
        return (
            "m3n solves the relaxed problem, which is exact only on forests: "
            'use oracle="relaxed", or solver="cutting_plane"'
        )

    def init(self, objective: Objective, weights: Weights, key: Array) -> State:
        view = _View(objective)
        split = view.split

        def scaled(mrf: Any) -> Parts:
            node, edge = split.scores(mrf)
            return node * jnp.sqrt(view.node_step), edge * split.edge_step**0.5

        pace = primal_dual.first_pace(objective, 3.0, scaled)
        return State(weights, key, pace, [split.copies(truth) for truth in view.truths()])

    def step(self, objective: Objective, state: State, tol: Array) -> tuple[State, Report]:
        view, pace = _View(objective), state.whole
        split, graphs = view.split, view.mrfs(objective.origin())
        sigmas = [view.along(pace.of(objective, group)) for group in objective.groups]

        def project(copies: list) -> list:
            return list(map(split.project, graphs, copies))

        def agree(reflected: list, point: Point) -> list[Parts]:
            pulls = map(_times, sigmas, view.scores(point))
            return list(map(split.agree, graphs, reflected, pulls))

        def iterate(_: int, carry: tuple) -> tuple:
            point, copies, valid = carry
            reflected = tree_map(lambda z, t: 2 * z - t, valid, copies)
            _, slope = view.plane(agree(reflected, point))
            moved = objective.at(pace.descend(objective, point.weights, slope, view.node_step))
            agreed = list(map(split.copies, agree(reflected, moved)))
            copies = tree_map(
                lambda t, a, z: t + primal_dual.RELAXATION * (a - z), copies, agreed, valid
            )
            return primal_dual.relax(point, moved), copies, project(copies)

        start = objective.at(state.weights), state.split, project(state.split)
        last, copies, valid = jax.lax.fori_loop(0, self.iterations, iterate, start)

        loss, slope = view.plane(list(map(split.feasible, graphs, valid)))
        moves = tree_map(operator.sub, copies, valid)
        multipliers = list(map(_times, [1 / sigma for sigma in sigmas], moves))
        truths = [group.truth for group in objective.groups]

        def slack(point: Point) -> list[Array]:
            return list(map(split.bound, view.mrfs(point), view.scores(point), multipliers, truths))

        point, kept = (
            objective.at(last.weights),
            objective.at(objective.pruned(last.weights, slope)),
        )
        dual, _, adapted = pace.review(objective, point, slack(point), loss, slope)
        proven = slack(kept)
        report = objective.report(kept, proven, proven, dual)
        # The multipliers stay as they are when σ changes.
        copies = tree_map(lambda t, z: z + adapted.sigma / pace.sigma * (t - z), copies, valid)
        return State(last.weights, state.key, adapted, copies), report


def _times(factor: Array, arrays: tuple) -> tuple:
    """Scales each example's entries, where `factor` broadcasts against a matrix."""
    return tuple(a * factor.reshape(factor.shape + (1,) * (a.ndim - 2)) for a in arrays)


class _View:
    """An objective in the layout of the splitting that suits its MRFs."""

    def __init__(self, objective: Objective) -> None:
        self.objective, model = objective, objective.data.model
        shape = objective.data.shapes(objective.zeros)[0]
        self.split: Any = TableSplitting()
        if isinstance(shape, BinaryMRF):
            known = model if isinstance(model, MultiLabel) else MultiLabel(len(shape.node))
            self.split = BinarySplitting(known.labels, known.pairs)
        self.node_step = jnp.asarray(self.split.node_step, shape.node.dtype)

    def along(self, values: Array) -> Array:
        """A number for each example, shaped to scale a matrix of parts."""
        return values[:, None] if self.split.axis == 0 else values[None, :]

    def _each(self, function: Any, point: Point) -> list:
        def one(scores: Array, example: Examples) -> Any:
            return function(self.objective.mrf(scores, point.weights.edge, example), example)

        return list(
            map(jax.vmap(one, out_axes=self.split.axis), point.scores, self.objective.groups)
        )

    def mrfs(self, point: Point) -> list:
        return list(self.objective.each(lambda mrf, _: mrf, point))

    def scores(self, point: Point) -> list[Parts]:
        return self._each(lambda mrf, _: self.split.scores(mrf), point)

    def truths(self) -> list[Parts]:
        return self._each(lambda m, x: self.split.indicators(m, x.truth), self.objective.origin())

    def plane(self, marginals: list[Parts]) -> tuple[Array, Weights]:
        """`Objective.plane` for marginals in this layout."""
        prices = [self.along(self.objective.C * group.share) for group in self.objective.groups]
        changes = list(map(_times, prices, tree_map(operator.sub, marginals, self.truths())))

        def summed(point: Point) -> Array:
            products = tree_map(lambda a, b: jnp.sum(a * b), self.scores(point), changes)
            return sum(jax.tree.leaves(products))

        return self.objective.affine(summed)
