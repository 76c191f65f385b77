"""Restarting a fit in a higher precision, or with another solver.

A fit starts in the working precision. It goes on in float64, from its best weights, only when
rounding would keep the gap open. If `auto` stalls on few weights, it also changes the solver.
"""

import contextlib
import dataclasses
import math
from typing import Any, Self

from jssvm.choice.oracles import TRAINING_LP
from jssvm.inference import Oracle
from jssvm.problems.certificate import Certificate
from jssvm.problems.margin import MarginProblem
from jssvm.problems.rounding import Rounding
from jssvm.runtime import precision
from jssvm.solvers.base import Solver
from jssvm.solvers.exact_cutting_plane import ExactCuttingPlane

_ROUNDING_SHARE = 0.9  # of `tol`: an allowance above this leaves the solver too little
_NEAR_ROUNDING = 300  # times the allowance: a gap that stands still below this is put down to it
# A gap stands still if it kept this share over the later half of at least so many steps.
_STILL_SHARE, _STILL_STEPS = 0.8, 60
# An interior-point iteration costs some examples × weights². Up to the first size a whole fit takes
# about as long as compiling does, and up to the second about a minute.
_CHEAP_QP, _AFFORDABLE_QP, _MOST_WEIGHTS = 2**23, 2**29, 1000
# The steps in which `auto` must halve the gap, where that QP is cheap and where it is affordable.
_CHEAP_PATIENCE, _PATIENCE = 30, 150
# A large C magnifies what the relaxed oracle's ADMM leaves undone, so that QP needs it run almost
# to the end. That takes about a second for so many examples × nodes × states.
_ACCURATE_LP, _AFFORDABLE_LP = Oracle("relaxed", tol=1e-12), 2**12


@dataclasses.dataclass(eq=False)
class Phase:
    """A solver on a problem, with the gaps that it has reached."""

    problem: MarginProblem
    solver: Solver
    automatic: bool  # whether the solver may be changed
    promoted: bool = False  # whether `problem` is the float64 copy of the one that was given
    gaps: list[float] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        with self.precision():
            self.rounding = Rounding(self.problem)

    def precision(self) -> contextlib.AbstractContextManager:
        """The context for all work on `problem`."""
        return precision.float64() if self.promoted else contextlib.nullcontext()

    def upper(self, found: Certificate) -> Certificate:
        """`Rounding.upper`."""
        with self.precision():
            return self.rounding.upper(found) if self.solver.hinge else found

    def lower(self, dual: float, best: Certificate) -> float:
        """`Rounding.lower`."""
        with self.precision():
            return self.rounding.lower(dual, best) if self.solver.hinge else dual

    def restarted(self, best: Certificate, dual: float, gap: float, tol: float) -> Self | None:
        """The next phase, if a step that left this `gap` calls for one."""
        self.gaps.append(gap)
        # The concave-convex procedure's gap need not fall, and a restart would lose its start.
        if self.solver.local or not (tol and self.solver.hinge and precision.has_float64()):
            return None
        size = self._qp_size() if best.primal < math.inf else math.inf
        patience = _CHEAP_PATIENCE if size <= _CHEAP_QP else _PATIENCE
        slow = size <= _AFFORDABLE_QP and self._kept(0.5, patience)
        if not (slow or self._is_blocked(best, dual, tol)):
            return None
        with precision.float64():
            problem = self.problem if self.promoted else self.problem.in_float64()
        if problem is None:
            return None
        if slow or size <= _CHEAP_QP:
            with precision.float64():
                problem = problem.replace(oracle=_ACCURATE_LP) if self._uses_admm else problem
            return type(self)(problem, ExactCuttingPlane(), automatic=False, promoted=True)
        return type(self)(problem, self.solver, self.automatic, promoted=True)

    def start(self, best: Certificate, seed: int) -> Any:
        """The solver's state at the best weights. Its last one rests on rounded sums."""
        weights = self.problem.project(precision.promoted(best.weights))
        return self.solver.init(self.problem, weights, int(seed) % 2**32)

    def advice(self, best: Certificate, tol: float) -> str:
        """What a warning adds if rounding was the obstacle."""
        if not (tol and self.solver.hinge) or self._allowance(best, best.estimate, tol) <= tol:
            return ""
        return ". Rounding keeps it open: centre and scale the features, lower C, or raise tol"

    def _is_blocked(self, best: Certificate, dual: float, tol: float) -> bool:
        """Whether float32 is what keeps the gap above `tol`."""
        if self.promoted or not precision.in_float32():
            return False
        if self._allowance(best, dual, tol) > _ROUNDING_SHARE * tol:
            return True
        steps, gap = len(self.gaps), self.gaps[-1]
        still = steps >= _STILL_STEPS and self._kept(_STILL_SHARE, steps // 2)
        return still and gap < _NEAR_ROUNDING * self._allowance(best, best.estimate, gap)

    def _allowance(self, best: Certificate, optimum: float, tol: float) -> float:
        with self.precision():
            return self.rounding.gap(best, optimum, tol)

    def _kept(self, share: float, steps: int) -> bool:
        """Whether the last so many steps left more than this share of the gap."""
        return len(self.gaps) > steps and self.gaps[-1] > share * self.gaps[-1 - steps]

    @property
    def _uses_admm(self) -> bool:
        return self.problem.facts.relaxed and not self.problem.facts.binary

    def _qp_size(self) -> float:
        """Of `ExactCuttingPlane`; +∞ if it cannot take over."""
        facts = self.problem.facts
        barred = facts.weights > _MOST_WEIGHTS or bool(ExactCuttingPlane().refusal(self.problem))
        if self._uses_admm:
            barred = barred or facts.examples * facts.parts > _AFFORDABLE_LP
            barred = barred or self.problem.oracle != TRAINING_LP  # a user's options stay
        return facts.examples * facts.weights**2 if self.automatic and not barred else math.inf
