"""The n-slack cutting-plane method: Algorithm 1 of Finley and Joachims."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jssvm.models import MultiLabel
from jssvm.models.base import Model, Tabular, Weights
from jssvm.problems.batching import Examples, put
from jssvm.problems.objective import Objective, Point, Report
from jssvm.runtime.arrays import take, tiny
from jssvm.runtime.pytree import pytree
from jssvm.solvers import primal_dual
from jssvm.solvers.base import Solver, State, setting
from jssvm.solvers.working_set import (
    EDGE_WEIGHT,
    WorkingSet,
    empty_sets,
    grow,
    mean_violation,
    stretched,
    survey,
)
from jssvm.structures import MRF, BinaryMRF

_MOST_ROUNDS = 20  # of iterations, in solving the QP after a batch


@pytree
class Restricted:
    """The QP over the working sets, and how far it is solved."""

    weights: Weights
    pace: primal_dual.Pace
    sets: tuple[WorkingSet, ...]
    centres: tuple[Array, ...]  # α as over-relaxed, which may lie outside the simplex

    def with_sets(self, sets: Any) -> "Restricted":
        """The QP over sets that have grown."""
        return Restricted(self.weights, self.pace, tuple(sets), tuple(kept.alpha for kept in sets))

    def iterated(
        self, objective: Objective, count: Any
    ) -> tuple["Restricted", Point, Array, Array]:
        """The QP after more primal-dual iterations; then its best point, dual bound and gap."""
        sets, pace = self.sets, self.pace

        def ascend(
            mrf: MRF, example: Examples, kept: WorkingSet, alpha: Array, centre: Array
        ) -> Array:
            gains = pace.of(objective, example) * kept.violations(mrf)
            return dataclasses.replace(kept, alpha=alpha).improved(centre, gains, steps=3)

        def iterate(_: int, carry: tuple) -> tuple:
            weights, alphas, centres = carry
            alphas = objective.each(ascend, objective.at(weights), sets, alphas, centres)
            ahead = jax.tree.map(lambda new, old: 2 * new - old, alphas, centres)
            slope = objective.plane(mean_violation, sets, ahead)[1]
            moved = pace.descend(objective, weights, slope, 1.0)
            return primal_dual.relax(weights, moved), alphas, primal_dual.relax(centres, alphas)

        def travel(group: Examples, kept: WorkingSet, alpha: Array, scores: Array) -> tuple:
            change = alpha - kept.alpha
            moved = jnp.sum(change[:, None] * kept.gram * change[:, :, None], axis=(1, 2))
            pushed = jnp.sum(scores**2, axis=(1, 2))
            if not _edges_are_weights(objective.data.model):
                squares = optax.tree.mul(shift.edge, shift.edge)
                pushed += optax.tree.vdot(pace.edge, squares) / objective.count
            return moved, pace.of(objective, group) ** 2 * pushed

        start = self.weights, tuple(kept.alpha for kept in sets), self.centres
        weights, alphas, centres = jax.lax.fori_loop(0, count, iterate, start)
        shift = optax.tree.sub(weights, self.weights)
        each = map(travel, objective.groups, sets, alphas, objective.at(shift).scores)
        travelled = list(zip(*each, strict=True))
        sets = tuple(map(WorkingSet.with_alpha, sets, alphas))
        plane = objective.plane(mean_violation, sets, [kept.alpha for kept in sets])
        point, slack = stretched(objective, objective.at(objective.pruned(weights, plane[1])), sets)
        dual, gap, adapted = pace.review(objective, weights, point, slack, plane, travelled)
        return Restricted(weights, adapted, sets, centres), point, dual, gap


@dataclasses.dataclass(frozen=True, kw_only=True)
class CuttingPlane(Solver):
    """Grows a working set for each example (lines 5 to 9), and solves the QP over them (line 10).

    Attributes:
      batch_size: the examples whose constraints are added between solves of the QP. With 1 this is
        the algorithm as printed. By default all are, and the QP only gets some iterations further.
      epsilon: a constraint is added if it beats its set by this much. If given, the solver also
        stops when no set changes (line 13). By default it follows from `tol`.
      set_size: the constraints kept for each example; by default 12 to 96, more for few examples.
      iterations: the most iterations on the QP between looks at its gap.
    """

    batch_size: int | None = setting(None, 1)
    epsilon: float | None = setting(None, 0.0)
    set_size: int | None = setting(None, 3)
    iterations: int = setting(20, 1)

    name = "cutting_plane"
    default_max_iter = 5000
    preconditioned = True

    def init(self, objective: Objective, weights: Weights, key: Array) -> State:
        model = objective.data.model
        if _edges_are_weights(model):
            mirrored = isinstance(model, Tabular) and model.symmetric
            edge = primal_dual.identity_curvature(objective, (1 + mirrored) / EDGE_WEIGHT)
        else:
            edge = primal_dual.edge_curvature(objective, _scaled_scores)
        # Before the first constraints, iterating would only shrink the starting weights.
        whole = primal_dual.first_pace(objective, 0.2, edge), jnp.zeros((), jnp.int32)
        return State(weights, key, whole, empty_sets(objective, self.set_size))

    def step(self, objective: Objective, state: State, tol: Array) -> tuple[State, Report]:
        pace, count = state.whole
        qp = Restricted(state.weights, pace, (), ()).with_sets(state.split)
        qp, point, dual, qp_gap = qp.iterated(objective, count)
        # Violations of ε everywhere cost Cε, which must leave room inside the tolerance.
        epsilon = tol * dual / (4 * objective.C) if self.epsilon is None else self.epsilon
        found = survey(objective, point, qp.sets, epsilon)
        unchanged = objective.total(sum(f.added.sum() for f in found)) == 0
        finished = self.epsilon is not None and unchanged & (qp_gap <= objective.C * epsilon)
        proven, seen = [f.proven for f in found], [f.seen for f in found]
        report = objective.report(point, proven, seen, dual, finished)
        if self.batch_size is None:
            qp = qp.with_sets([f.kept for f in found])
        else:
            accuracy = jnp.maximum(objective.C * epsilon, 0.01 * (report.estimate - dual))
            for index in range(len(objective.groups)):
                qp = self._sweep(objective, qp, index, epsilon, accuracy)
        whole = qp.pace, self._next_count(report, qp.pace)
        return State(qp.weights, state.key, whole, qp.sets), report

    def _next_count(self, report: Report, pace: primal_dual.Pace) -> Array:
        """Few iterations while the gap is wide: the sets then lack the constraints that matter.

        If it stays wide for many steps, the QP is the hard part after all.
        """
        gap = jnp.maximum(1 - report.dual / (report.estimate + tiny(report.dual)), 1e-6)
        count = jnp.maximum(2 / jnp.sqrt(gap), pace.reviews / 3)
        return jnp.minimum(jnp.maximum(count, 3), self.iterations).astype(jnp.int32)

    def _sweep(
        self, objective: Objective, qp: Restricted, index: int, epsilon: Any, accuracy: Array
    ) -> Restricted:
        """Lines 4 to 12 over one group of examples, a batch at a time."""
        group = objective.groups[index]

        def visit(qp: Restricted, rows: Array) -> tuple[Restricted, None]:
            def one(scores: Array, example: Examples, kept: WorkingSet) -> Any:
                mrf = objective.mrf(scores, qp.weights.edge, example)
                return grow(objective, mrf, example, kept, epsilon)

            def solve(carry: tuple) -> tuple:
                better, _, _, gap = carry[0].iterated(objective, self.iterations)
                return better, gap > accuracy, carry[2] + 1

            batch, sets = take(group, rows), list(qp.sets)
            _, scores = objective.data.batch(qp.weights.node, batch)
            found = jax.vmap(one)(scores, batch, take(sets[index], rows))
            sets[index] = put(sets[index], rows, found.kept)
            start = qp.with_sets(sets), objective.total(found.added.sum()) > 0, 0
            solved = jax.lax.while_loop(lambda c: c[1] & (c[2] < _MOST_ROUNDS), solve, start)[0]
            # σ is tuned once a step: the many small solves would freeze it at once.
            return dataclasses.replace(solved, pace=qp.pace), None

        count = len(group.rows)
        size = min(self.batch_size or count, count)
        return jax.lax.scan(
            visit, qp, jnp.arange(-(-count // size) * size).reshape(-1, size) % count
        )[0]


def _edges_are_weights(model: Model) -> bool:
    """Whether the edge scores are the edge weights themselves, the same for every example."""
    return isinstance(model, MultiLabel) or (isinstance(model, Tabular) and not model.edge_features)


def _scaled_scores(mrf: MRF) -> tuple[Array, Array]:
    """θ in the units in which working sets measure distance."""
    node = mrf.node - mrf.off if isinstance(mrf, BinaryMRF) else mrf.node
    return node, mrf.edge / EDGE_WEIGHT**0.5
