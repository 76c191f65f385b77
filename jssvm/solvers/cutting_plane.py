"""The n-slack cutting-plane method: Algorithm 1 of Finley and Joachims (2008).

Comments that begin with "Line" give the line numbers of the algorithm in that paper.
"""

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

# A violation of ε in every example adds Cε to the objective. By default, that is this share of the
# gap that `tol` allows.
_EPSILON_SHARE = 0.25
_LEAST_ITERATIONS = 3  # on the QP in a step, so that the oracle sees new weights
# While the gap is wide, the sets lack the constraints that matter, so solving their QP is wasted. A
# step therefore makes 2 / √gap iterations. If the gap stays wide, the QP is the bottleneck, so a
# step also makes at least 1 iteration for every 3 steps so far.
_ITERATIONS_AT_FULL_GAP, _STEPS_AN_ITERATION = 2, 3
_MOST_ROUNDS = 20  # the QP after a batch gets at most this many rounds of `iterations`


@dataclasses.dataclass(frozen=True, kw_only=True)
class CuttingPlane(Solver):
    """The n-slack cutting-plane method, which is Algorithm 1 of Finley and Joachims (2008).

    The solver keeps a working set of constraints for each example. A step asks the oracle for each
    example's most violated constraint, adds it if it beats the set by more than ε, and then
    improves the QP over all sets. The QP is solved by a primal-dual method that is preconditioned
    with XᵀX, so it copes with unscaled or correlated features. With more than 2,048 features, the
    preconditioner keeps only the leading directions of XᵀX, and with `nonnegative` node weights it
    is diagonal.

    A set has a fixed number of slots, and stores only the parts where a constraint differs from the
    true output. A full set merges its two least important constraints. Constraints that stay unused
    are dropped, unless the oracle proves nothing and so might not find them again. The sets stay
    valid for a warm start at another C or other sample weights.

    This solver accepts every problem, and suits dense features, exact multi-label training and
    models that are JAX functions. Its name is "cutting_plane", and its default `max_iter` is 5,000.

    Attributes:
      batch_size: The number of examples whose constraints are added between two solves of the QP.
        With 1, this is the algorithm as printed. By default all examples form one batch, and the QP
        gets a few iterations in each step instead of being solved.
      epsilon: The ε by which a constraint must beat its working set to be added. If it is given,
        the solver also stops when no set changes. By default it is derived from `tol`.
      set_size: The number of constraints kept for each example, at least 3. The default is 12 to
        96, and is larger when there are few examples.
      iterations: The maximum number of iterations on the QP between two checks of its gap.
    """

    batch_size: int | None = setting(None, COUNT)
    epsilon: float | None = setting(None, NON_NEGATIVE)
    set_size: int | None = setting(None, at_least(3))
    iterations: int = setting(20, COUNT)

    name = "cutting_plane"
    default_max_iter = 5000
    portable = factors = True

    def init(self, problem: MarginProblem, weights: Tree, seed: ArrayLike) -> WorkingSetQP:
        # Line 2: Sᵢ ← ∅
        return WorkingSetQP.at(problem, weights, WorkingSets.empty(problem, self.set_size))

    def step(
        self, problem: MarginProblem, state: WorkingSetQP, tol: ArrayLike
    ) -> tuple[WorkingSetQP, Certificate]:
        """Makes one pass of Algorithm 1's outer loop, which `fit` and `solve` repeat (line 3)."""
        qp, changed = state, jnp.bool_(False)
        from_tol = _EPSILON_SHARE * tol * qp.dual / qp.step_size.C
        epsilon = from_tol if self.epsilon is None else self.epsilon
        if self.batch_size:
            qp, changed = self._batch_by_batch(problem, qp, epsilon)

        point, slack = qp.point, qp.slack
        # Line 4: for i = 1, …, n
        # All examples go at once, because a certificate needs every answer at the same weights.
        qp, found, added = _add_violated(problem, qp, None, epsilon)
        certificate = certify(problem, point, found, slack, qp.dual)

        # Line 10: w ← optimise the primal over ∪ Sᵢ
        # The QP is solved only roughly while the gap shows that constraints are still missing.
        qp = qp.iterated(problem, self._iterations(qp, relative_gap(certificate.estimate, qp.dual)))

        # Line 13: until no Sᵢ has changed
        # The paper assumes that the QP is solved, so its gap must be small too.
        finished = (self.epsilon is not None) & ~(changed | added) & (qp.gap <= problem.C * epsilon)
        return qp, dataclasses.replace(certificate, dual=qp.dual, finished=finished)

    def _iterations(self, qp: WorkingSetQP, gap: Array) -> Array:
        by_gap = _ITERATIONS_AT_FULL_GAP / jnp.sqrt(jnp.maximum(gap, 0))
        wanted = jnp.maximum(by_gap, qp.step_size.adaptations / _STEPS_AN_ITERATION)
        return jnp.clip(wanted, _LEAST_ITERATIONS, min(self.iterations, 2**30)).astype(jnp.int32)

    def _batch_by_batch(
        self, problem: MarginProblem, qp: WorkingSetQP, epsilon: ArrayLike
    ) -> tuple[WorkingSetQP, Array]:
        """Runs lines 4 to 10 with a solve after each batch, and says whether a set changed."""
        count, traceable = len(problem.shares), problem.traits.traceable
        size = min(self.batch_size or count, count)

        def solve(loop: tuple[Array, WorkingSetQP]) -> tuple[Array, WorkingSetQP]:
            qp = loop[1].iterated(problem, jnp.int32(self.iterations))
            # σ adapts less with each adaptation, so these many small solves are not counted.
            step_size = dataclasses.replace(qp.step_size, adaptations=jnp.int32(0))
            qp = dataclasses.replace(qp, step_size=step_size)
            return (loop[0] - 1) * (qp.gap > problem.C * epsilon), qp

        def visit(batch: Array, carry: tuple[WorkingSetQP, Array]) -> tuple[WorkingSetQP, Array]:
            in_batch = indices(count) // size == batch
            qp, _, added = _add_violated(problem, carry[0], in_batch, epsilon)
            loop = jnp.int32(_MOST_ROUNDS) * added, qp
            _, qp = while_loop(lambda loop: loop[0] > 0, solve, loop, traceable=traceable)
            return qp, carry[1] | added

        return repeat(-(-count // size), visit, (qp, jnp.bool_(False)), traceable=traceable)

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


def _add_violated(
    problem: MarginProblem, qp: WorkingSetQP, batch: Array | None, epsilon: ArrayLike
) -> tuple[WorkingSetQP, Constraints, Array]:
    """Runs lines 5 to 9 for the examples in the mask `batch` [n], or for all if it is None.

    Returns the QP with the new constraints, the oracle's answers, and whether any set changed.
    """
    # Lines 5 and 6: ŷ = argmax H(y)
    found = problem.separate(qp.point, qp.slack, batch, room=qp.sets.room)
    # Line 7: ξᵢ = max{0, max over Sᵢ of H(y)}
    slack = qp.slack
    # Line 8: if H(ŷ) > ξᵢ + ε
    violated = beats(problem, found, slack, epsilon)
    # Line 9: Sᵢ ← Sᵢ ∪ {ŷ}
    qp = qp.add(problem, found, violated)
    return qp, found, problem.count(violated) > 0
