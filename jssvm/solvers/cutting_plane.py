"""The n-slack cutting-plane method: Algorithm 1 of Finley and Joachims."""

import dataclasses
from typing import Any

import numpy as np

from jssvm.problems.certificate import Certificate, certify
from jssvm.problems.margin import MarginProblem
from jssvm.runtime.options import COUNT, NON_NEGATIVE, at_least
from jssvm.solvers.base import Solver, setting
from jssvm.solvers.step_size import StepSize
from jssvm.solvers.working_set_qp import WorkingSetQP
from jssvm.solvers.working_sets import beats

_EPSILON_SHARE = 0.25  # of the gap allowed: violations of ε everywhere cost Cε
_LEAST_ITERATIONS = 3  # of the QP in a step, or the oracle would see the same weights again
# While the gap is wide, the sets lack the constraints that matter, and this many iterations over
# √gap keep up with them. If it stays wide, the QP is the hard part, so their count also grows.
_ITERATIONS_AT_FULL_GAP, _STEPS_AN_ITERATION = 2, 3
_MOST_ROUNDS = 20  # of iterations, in solving the QP after a batch


def _violated(problem: MarginProblem, found: Any, slack: Any, epsilon: float) -> Any:
    """[n]: whether the constraint found must be added. An example with no price needs none."""
    return beats(found, slack, epsilon) & (problem.prices > 0)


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

    def init(self, problem: MarginProblem, weights: Any, seed: int) -> WorkingSetQP:
        return WorkingSetQP.empty(problem, weights, self.set_size)  # line 2: Sᵢ ← ∅

    def relabelled(
        self, problem: MarginProblem, state: WorkingSetQP, changed: np.ndarray, seed: int
    ) -> WorkingSetQP:
        sets = state.sets.emptied(changed)
        start = sets.best_multiple(problem, problem.at(state.point.weights))
        return WorkingSetQP(state.weights, sets, StepSize(state.step_size.sigma, problem.C), *start)

    def step(
        self, problem: MarginProblem, state: WorkingSetQP, tol: float
    ) -> tuple[WorkingSetQP, Certificate]:
        """One round of Algorithm 1's loop. `training.driver.solve` repeats it (line 3)."""
        qp, epsilon, changed = state, self._epsilon(problem, state, tol), False
        for batch in self._batches(problem):  # line 4: for i = 1, …, n
            point, slack = qp.point, qp.slack  # line 7: ξᵢ = max{0, max over Sᵢ of H(y)}
            found = problem.separate(point, slack, batch)  # lines 5, 6: ŷ = argmax H(y)
            violated = _violated(problem, found, slack, epsilon)  # line 8: H(ŷ) > ξᵢ + ε
            if problem.sum(violated.sum()):
                qp, changed = qp.add(problem, found, violated), True  # line 9: Sᵢ ← Sᵢ ∪ {ŷ}
            elif batch is not None:
                continue
            qp = self._optimise(problem, qp, point, found, epsilon)  # line 10: w ← the QP over ∪ Sᵢ

        if self.batch_size:  # a certificate needs every example's answer at the same weights
            qp = qp if changed else self._optimise(problem, qp, point, found, epsilon)
            point, slack = qp.point, qp.slack
            found = problem.separate(point, slack)
            changed |= bool(problem.sum(_violated(problem, found, slack, epsilon).sum()))
        certificate = certify(
            problem, point, found.bounds, np.maximum(found.violations, slack), qp.dual
        )
        # Line 13: until no Sᵢ has changed. That presumes a solved QP.
        finished = self.epsilon is not None and not changed and qp.gap <= problem.C * epsilon
        return qp, dataclasses.replace(certificate, finished=finished)

    def compile_ahead(self, problem: MarginProblem, state: WorkingSetQP) -> None:
        if not state.step_size.sigma:
            state.iterated(problem, 0)

    def _epsilon(self, problem: MarginProblem, qp: WorkingSetQP, tol: float) -> float:
        if self.epsilon is not None:
            return self.epsilon
        return _EPSILON_SHARE * tol * qp.dual / qp.step_size.C

    def _batches(self, problem: MarginProblem) -> list[Any]:
        """The rows of each batch; None stands for all."""
        rows, size = np.arange(len(problem.prices)), self.batch_size
        return np.split(rows, rows[size::size]) if size else [None]

    def _optimise(
        self, problem: MarginProblem, qp: WorkingSetQP, point: Any, found: Any, epsilon: float
    ) -> WorkingSetQP:
        """Solves the QP as far as the constraints still missing from it make worthwhile."""
        if self.batch_size:
            for _ in range(_MOST_ROUNDS):
                # Many small solves would freeze σ at once, so they do not count as adaptations.
                qp = qp.iterated(problem, self.iterations)
                qp = dataclasses.replace(
                    qp, step_size=dataclasses.replace(qp.step_size, adaptations=0)
                )
                if qp.gap <= problem.C * epsilon:
                    break
            return qp
        gap = certify(problem, point, found.violations, found.violations, qp.dual).gap
        by_gap = _ITERATIONS_AT_FULL_GAP / gap**0.5 if gap > 0 else self.iterations
        iterations = max(by_gap, qp.step_size.adaptations / _STEPS_AN_ITERATION, _LEAST_ITERATIONS)
        return qp.iterated(problem, int(min(iterations, self.iterations)))
