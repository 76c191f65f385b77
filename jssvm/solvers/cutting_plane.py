"""The n-slack cutting-plane method: Algorithm 1 of Finley and Joachims."""

import dataclasses

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jssvm.problems.certificate import Certificate, certify, relative_gap
from jssvm.problems.constraints import Constraints
from jssvm.problems.margin import MarginProblem
from jssvm.runtime import devices
from jssvm.runtime.loops import indices, repeat, while_loop
from jssvm.runtime.options import COUNT, NON_NEGATIVE, at_least
from jssvm.runtime.pytree import Tree
from jssvm.solvers.base import Solver, setting
from jssvm.solvers.carrying import Carried
from jssvm.solvers.working_set_qp import WorkingSetQP
from jssvm.solvers.working_sets import WorkingSets, beats

_EPSILON_SHARE = 0.25  # of the gap allowed: violations of ε everywhere cost Cε
_LEAST_ITERATIONS = 3  # of the QP in a step, or the oracle would see the same weights again
# While the gap is wide, the sets lack the constraints that matter, and this many iterations over
# √gap keep up with them. If it stays wide, the QP is the hard part, so their count also grows.
_ITERATIONS_AT_FULL_GAP, _STEPS_AN_ITERATION = 2, 3
_MOST_ROUNDS = 20  # of iterations, in solving the QP after a batch


@dataclasses.dataclass(frozen=True, kw_only=True)
class CuttingPlane(Solver):
    """Grows a working set for each example, and solves the QP over them. `step` is Algorithm 1.

    Attributes:
      batch_size: the examples whose constraints are added between solves of the QP. With 1 this is
        the algorithm as printed. By default all are, and the QP only gets some iterations further.
      epsilon: a constraint is added if it beats its set by this much. If given, the solver also
        stops when no set changes (line 13). By default it follows from `tol`.
      set_size: the constraints kept for each example; by default 12 to 96, more for few examples.
      iterations: the most iterations on the QP between looks at its gap.
    """

    batch_size: int | None = setting(None, COUNT)
    epsilon: float | None = setting(None, NON_NEGATIVE)
    set_size: int | None = setting(None, at_least(3))
    iterations: int = setting(20, COUNT)

    name = "cutting_plane"
    default_max_iter = 5000
    portable = factors = True

    def init(self, problem: MarginProblem, weights: Tree, seed: ArrayLike) -> WorkingSetQP:
        return WorkingSetQP.at(
            problem, weights, WorkingSets.empty(problem, self.set_size)
        )  # line 2: Sᵢ ← ∅

    def step(
        self, problem: MarginProblem, state: WorkingSetQP, tol: ArrayLike
    ) -> tuple[WorkingSetQP, Certificate]:
        """One round of Algorithm 1's loop, which `fit` and `solve` repeat (line 3)."""
        qp, changed = state, jnp.bool_(False)
        from_tol = _EPSILON_SHARE * tol * qp.dual / qp.step_size.C
        epsilon = from_tol if self.epsilon is None else self.epsilon
        if self.batch_size:
            qp, changed = self._batch_by_batch(problem, qp, epsilon)

        # Line 4: for i = 1, …, n, all at once. A certificate needs every answer at the same
        # weights.
        point, slack = qp.point, qp.slack
        qp, found, added = _constrained(problem, qp, None, epsilon)
        certificate = certify(problem, point, found, slack, qp.dual)
        # Line 10: w ← the QP over ∪ Sᵢ, as far as the constraints still missing make worthwhile.
        qp = qp.iterated(problem, self._iterations(qp, relative_gap(certificate.estimate, qp.dual)))
        # Line 13: until no Sᵢ has changed. That presumes a solved QP.
        finished = (self.epsilon is not None) & ~(changed | added) & (qp.gap <= problem.C * epsilon)
        return qp, dataclasses.replace(certificate, dual=qp.dual, finished=finished)

    def _iterations(self, qp: WorkingSetQP, gap: Array) -> Array:
        by_gap = _ITERATIONS_AT_FULL_GAP / jnp.sqrt(jnp.maximum(gap, 0))
        wanted = jnp.maximum(by_gap, qp.step_size.adaptations / _STEPS_AN_ITERATION)
        return jnp.clip(wanted, _LEAST_ITERATIONS, min(self.iterations, 2**30)).astype(jnp.int32)

    def _batch_by_batch(
        self, problem: MarginProblem, qp: WorkingSetQP, epsilon: ArrayLike
    ) -> tuple[WorkingSetQP, Array]:
        """Lines 4 to 10 with a solved QP after each batch. Also returns whether a set has
        changed."""
        count = len(problem.shares)
        size = min(self.batch_size or count, count)

        def solve(loop: tuple[Array, WorkingSetQP]) -> tuple[Array, WorkingSetQP]:
            qp = loop[1].iterated(problem, jnp.int32(self.iterations))
            # Many small solves would freeze σ at once, so they do not count as adaptations.
            qp = dataclasses.replace(
                qp, step_size=dataclasses.replace(qp.step_size, adaptations=jnp.int32(0))
            )
            return (loop[0] - 1) * (qp.gap > problem.C * epsilon), qp

        def visit(batch: Array, carry: tuple[WorkingSetQP, Array]) -> tuple[WorkingSetQP, Array]:
            qp, _, added = _constrained(problem, carry[0], indices(count) // size == batch, epsilon)
            loop = jnp.int32(_MOST_ROUNDS) * added, qp
            _, qp = while_loop(
                lambda loop: loop[0] > 0, solve, loop, traceable=problem.traits.traceable
            )
            return qp, carry[1] | added

        return repeat(
            -(-count // size), visit, (qp, jnp.bool_(False)), traceable=problem.traits.traceable
        )

    def demand(self, state: WorkingSetQP) -> Array:
        return state.sets.demand

    def grown(self, problem: MarginProblem, state: WorkingSetQP, demand: float) -> WorkingSetQP:
        return dataclasses.replace(state, sets=state.sets.grown(problem, demand))

    def working_sets(self, state: WorkingSetQP) -> WorkingSets:
        return state.sets

    def carried(
        self, problem: MarginProblem, state: WorkingSetQP, earlier: Carried
    ) -> WorkingSetQP:
        sets = earlier.into(problem, state.sets, problem.metric)
        return _qp_at(None, problem, state.weights, sets)

    def relabelled(
        self, problem: MarginProblem, state: WorkingSetQP, weights: Tree, changed: Array
    ) -> WorkingSetQP:
        return WorkingSetQP.at(
            problem, state.point.weights, state.sets.emptied(changed), state.step_size.sigma
        )


_qp_at = devices.program(WorkingSetQP.at)


def _constrained(
    problem: MarginProblem, qp: WorkingSetQP, batch: Array | None, epsilon: ArrayLike
) -> tuple[WorkingSetQP, Constraints, Array]:
    """Lines 5 to 9 for the examples in a `batch` [n]. Also returns whether a set has changed."""
    slack = qp.slack  # line 7: ξᵢ = max{0, max over Sᵢ of H(y)}
    found = problem.separate(
        qp.point, slack, batch, room=qp.sets.room
    )  # lines 5, 6: ŷ = argmax H(y)
    violated = beats(problem, found, slack, epsilon)  # line 8: H(ŷ) > ξᵢ + ε
    return (
        qp.add(problem, found, violated),
        found,
        problem.count(violated) > 0,
    )  # line 9: Sᵢ ← Sᵢ ∪ {ŷ}
