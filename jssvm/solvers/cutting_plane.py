"""The n-slack cutting-plane method: Algorithm 1 of Finley and Joachims."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jssvm.batching import put, take
from jssvm.models import MultiLabel
from jssvm.models.base import Tabular, Weights
from jssvm.mrf import MRF, BinaryMRF
from jssvm.objective import Objective, Report
from jssvm.solvers import primal_dual
from jssvm.solvers.base import Solver, State, setting
from jssvm.solvers.working_set import (
    EDGE_WEIGHT,
    WorkingSet,
    empty_sets,
    grow,
    mean_violation,
    survey,
)

_ROUND = 15  # iterations on the QP between looks at its gap
STEPS = 3
ROUNDS = 4
FRACTION = 0.5


@dataclasses.dataclass(frozen=True, kw_only=True)
class CuttingPlane(Solver):
    """Grows a working set for each example, and solves the QP over those sets (line 10).

    Attributes:
      batch_size: the examples whose constraints are added between solves; all by default. With 1
        this is the algorithm as printed.
      epsilon: a constraint is added if it beats its set by this much. If given, the solver also
        stops when no set changes (line 13). By default it follows from `tol`.
      set_size: the constraints kept for each example.
    """

    batch_size: int | None = setting(None, 1)
    epsilon: float | None = setting(None, 0.0)
    set_size: int = setting(12, 3)

    name = "cutting_plane"
    default_max_iter = 1000
    preconditioned = True

    def init(self, objective: Objective, weights: Weights, key: Array) -> State:
        model = objective.data.model
        if isinstance(model, MultiLabel) or isinstance(model, Tabular) and not model.edge_features:
            mirrored = isinstance(model, Tabular) and model.symmetric
            edge = primal_dual.identity_curvature(objective, (1 + mirrored) / EDGE_WEIGHT)
        else:
            edge = primal_dual.edge_curvature(objective, _scaled_scores)
        pace = primal_dual.first_pace(objective, 2.0, edge)
        sets = empty_sets(objective, self.set_size)
        return State(weights, key, pace, (sets, tuple(kept.alpha for kept in sets)))

    def step(self, objective: Objective, state: State, tol: Array) -> tuple[State, Report]:
        sets, centres = state.split
        loss, slope = objective.plane(mean_violation, sets, [kept.alpha for kept in sets])
        point = objective.at(objective.pruned(state.weights, slope))
        dual = objective.dual(loss, objective.at(slope).norm)
        # Violations of ε everywhere cost Cε, which must leave room inside the tolerance.
        epsilon = tol * dual / (4 * objective.C) if self.epsilon is None else self.epsilon
        found = survey(objective, point, sets, epsilon)
        report = objective.report(point, [f.proven for f in found], [f.seen for f in found], dual)
        gap = report.estimate - dual
        if self.batch_size is None:
            sets = tuple(f.kept for f in found)
            state = dataclasses.replace(state, split=(sets, tuple(kept.alpha for kept in sets)))
            state, dual = _solve_qp(objective, state, FRACTION * gap, ROUNDS)
        else:
            accuracy = jnp.maximum(objective.C * epsilon, 0.01 * gap)
            state = _sweep(objective, state, self.batch_size, epsilon, accuracy)
            state, dual = _solve_qp(objective, state, accuracy, 20)
        unchanged = objective.total(sum(f.added.sum() for f in found)) == 0
        finished = self.epsilon is not None and unchanged & (gap <= 2 * objective.C * epsilon)
        return state, dataclasses.replace(report, dual=dual, finished=jnp.asarray(finished))


def _scaled_scores(mrf: MRF) -> tuple[Array, Array]:
    node = mrf.node - mrf.off if isinstance(mrf, BinaryMRF) else mrf.node
    return node, mrf.edge / EDGE_WEIGHT**0.5


def _sweep(objective: Objective, state: State, size: int, epsilon: Any, accuracy: Array) -> State:
    """Lines 4 to 12, a batch of examples at a time."""

    def solved(state: State) -> State:
        return _solve_qp(objective, state, accuracy, 20)[0]

    for index, group in enumerate(objective.groups):

        def visit(state: State, rows: Array, index: int = index) -> tuple[State, None]:
            sets, examples = list(state.split[0]), take(objective.groups[index], rows)
            _, scores = objective.data.batch(state.weights.node, examples)

            def one(scores: Array, example: Any, kept: WorkingSet) -> Any:
                mrf = objective.mrf(scores, state.weights.edge, example)
                return grow(objective, mrf, example, kept, epsilon)

            found = jax.vmap(one)(scores, examples, take(sets[index], rows))
            sets[index] = put(sets[index], rows, found.kept)
            state = dataclasses.replace(state, split=(tuple(sets), tuple(s.alpha for s in sets)))
            changed = objective.total(found.added.sum()) > 0
            return jax.lax.cond(changed, solved, lambda state: state, state), None

        count = len(group.rows)
        batch = min(size, count)
        rows = jnp.arange(-(-count // batch) * batch).reshape(-1, batch) % count
        state, _ = jax.lax.scan(visit, state, rows)
    return state


def _solve_qp(
    objective: Objective, state: State, accuracy: Array, rounds: int
) -> tuple[State, Array]:
    """Iterates on the QP over the working sets until its gap is `accuracy`. Returns its dual too."""
    sets, centres = state.split

    def iterate(pace: primal_dual.Pace, weights: Weights, alphas: tuple, centres: tuple) -> tuple:
        def ascend(mrf: MRF, example: Any, kept: WorkingSet, alpha: Array, centre: Array) -> Array:
            gains = pace.of(objective, example) * kept.violations(mrf)
            return dataclasses.replace(kept, alpha=alpha).improved(centre, gains, STEPS)

        alphas = objective.each(ascend, objective.at(weights), sets, alphas, centres)
        ahead = jax.tree.map(lambda new, old: 2 * new - old, alphas, centres)
        _, slope = objective.plane(mean_violation, sets, ahead)
        moved = pace.descend(objective, weights, slope, 1.0)
        return primal_dual.relax(weights, moved), alphas, primal_dual.relax(centres, alphas)

    def one_round(carry: tuple) -> tuple:
        done, _, _, pace, before = carry
        after = jax.lax.fori_loop(0, _ROUND, lambda _, now: iterate(pace, *now), before)
        point, shift = objective.at(after[0]), objective.at(optax.tree.sub(after[0], before[0]))

        def measure(mrf: MRF, example: Any, kept: WorkingSet, change: Array, shifted: Array) -> Any:
            pushed = pace.of(objective, example) ** 2 * jnp.sum(shifted**2)
            return kept.violations(mrf).max(), jnp.sum(change * kept.gram * change[:, None]), pushed

        changes = optax.tree.sub(after[1], before[1])
        slack, *travel = zip(
            *objective.each(measure, point, sets, changes, shift.scores), strict=True
        )
        plane = objective.plane(mean_violation, sets, after[1])
        dual, gap, pace = pace.review(objective, point, slack, plane, travel)
        return done + 1, gap, dual, pace, after

    zero = jnp.zeros_like(objective.C)
    iterates = state.weights, tuple(kept.alpha for kept in sets), centres
    *_, dual, pace, (weights, alphas, centres) = jax.lax.while_loop(
        lambda carry: (carry[0] < rounds) & (carry[1] > accuracy),
        one_round,
        (0, zero + jnp.inf, zero, state.whole, iterates),
    )
    sets = tuple(kept.with_alpha(alpha) for kept, alpha in zip(sets, alphas, strict=True))
    return State(weights, state.key, pace, (sets, centres)), dual
