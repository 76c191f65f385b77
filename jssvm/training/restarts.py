"""A phase of `solve`, and restarts in a higher precision or with another solver.

A fit starts in the working precision, and goes on in float64 only if rounding would keep the gap
open. If `auto` stalls on a problem with few weights, it also changes to `ExactCuttingPlane`.
"""

import contextlib
import math
from typing import Self

import jax
import numpy as np

from jssvm.choice.oracles import TRAINING_LP
from jssvm.inference import Oracle
from jssvm.prediction import Predictor
from jssvm.problems.margin import MarginProblem
from jssvm.runtime import devices, precision
from jssvm.runtime.pytree import Tree
from jssvm.solvers.base import Solver
from jssvm.solvers.exact_cutting_plane import ExactCuttingPlane
from jssvm.training.steps import Report, Stepper
from jssvm.training.stopping import Settling, Tolerance
from jssvm.training.warm_start import Resume, Start, first_weights, identity, is_valid

_ROUNDING_SHARE = 0.9  # of `tol`: a larger allowance for rounding leaves the solver too little
_NEAR_ROUNDING = 300  # a stalled gap within this factor of the allowance is put down to rounding
# A gap has stalled if it kept this share over the later half of the steps, and after this many.
_STILL_SHARE, _STILL_STEPS = 0.8, 60
# An interior-point iteration costs about examples × weights². Up to the first size a whole fit
# takes about as long as compiling does, and up to the second it takes about a minute.
_CHEAP_QP, _AFFORDABLE_QP, _MOST_WEIGHTS = 2**23, 2**29, 1000
# The steps in which `auto` must halve the gap, if `ExactCuttingPlane` is cheap and if it is not.
_CHEAP_PATIENCE, _PATIENCE = 30, 150
# A large C magnifies the error of the relaxed oracle's ADMM, so `ExactCuttingPlane` runs it almost
# to the end. That is cheap up to this many examples × nodes × states.
_ACCURATE_LP, _CHEAP_LP = Oracle("relaxed", tol=1e-12), 2**12


class Phase:
    """A solver on a problem, with its state, its bounds and the gaps that it has reached.

    Args:
      automatic: whether the solver may be changed.
      promoted: whether it works in float64, although JAX's x64 switch is off.
    """

    def __init__(
        self,
        problem: MarginProblem,
        solver: Solver,
        weights: Tree,
        seed: int,
        *,
        automatic: bool,
        promoted: bool,
    ) -> None:
        self.problem, self.solver = problem, solver
        self.automatic, self.promoted = automatic, promoted
        self.gaps: list[float] = []
        with self._precision():
            self.stepper, self.identity = Stepper(problem, solver), identity(problem, solver)
            self.state, self.bounds = self.stepper.begin(weights, seed)
        self.settling = Settling(problem, self.stepper.turn)

    @classmethod
    def first(
        cls, problem: MarginProblem, solver: Solver, automatic: bool, start: Start | None, seed: int
    ) -> Self:
        """The first phase, which goes on from as much of `start` as is valid on every host.

        A Python model is trained in float64 throughout, which costs nothing beside its calls.
        """
        promoted = not problem.traits.traceable and precision.has_float64()
        with precision.float64() if promoted else contextlib.nullcontext():
            phase = cls(
                problem,
                solver,
                first_weights(problem, start),
                seed,
                automatic=automatic,
                promoted=promoted,
            )
            resume = start.resume if start else None
            if devices.over_hosts(problem.mesh, is_valid(resume, *phase.identity)).all():
                phase.state = resume.state  # type: ignore[union-attr]
            if resume and resume.keeps_best:  # a dual method cannot start at given weights
                phase.bounds = phase.stepper.bounds_at(resume.best)
        return phase

    def _precision(self) -> contextlib.AbstractContextManager:
        return precision.float64() if self.promoted else contextlib.nullcontext()

    def advance(self, tol: float) -> Report:
        """One step. If Ctrl-C cuts it short, the last state stays."""
        with self._precision(), np.errstate(over="ignore", invalid="ignore"):
            self.state, self.bounds = self.stepper.advance(self.state, self.bounds, tol)
        self.gaps.append(float((report := self.bounds.report()).gap))
        return report

    def has_settled(self, tolerance: Tolerance) -> bool:
        """To be asked once after each step."""
        with self._precision():
            return self.settling.has_settled(self.bounds.best.weights, self.gaps, tolerance)

    def slack(self) -> np.ndarray:
        """ξ at the best weights, in the user's order."""
        return self.problem.in_order(self.bounds.best.slack).astype(float)

    def predictor(self) -> Predictor:
        """The model under the best weights."""
        layout, weights = devices.fetch((self.problem.layout, self.bounds.best.weights))
        return layout.predictor(layout.outward(jax.tree.map(np.array, weights)))

    def resume(self) -> Resume:
        """What a later fit can go on from."""
        return Resume(self.state, devices.fetch(self.bounds.best.weights), *self.identity)

    def restarted(self, tol: float, seed: int) -> Self | None:
        """The next phase, or None if this one should go on.

        It starts from the best weights alone, because the solver's state holds rounded sums.
        """
        # The concave-convex procedure's gap need not fall, and a restart would lose its start.
        if not self.solver.convex or not (
            tol and self.solver.needs_allowance and precision.has_float64()
        ):
            return None
        proved, traits = self.bounds.report().primal < math.inf, self.problem.traits
        size = self._qp_size() if proved else math.inf
        large_lp = self._uses_admm and traits.examples * traits.parts > _CHEAP_LP
        patience = _CHEAP_PATIENCE if size <= _CHEAP_QP and not large_lp else _PATIENCE
        slow = size <= _AFFORDABLE_QP and self._kept(0.5, patience)
        if not (slow or self._is_blocked(tol)):
            return None
        with precision.float64():
            problem = self.problem if self.promoted else self.problem.in_float64()
            if problem is None:
                return None
            solver, automatic = self.solver, self.automatic
            if slow or size <= _CHEAP_QP:
                problem = problem.replace(oracle=_ACCURATE_LP) if self._uses_admm else problem
                solver, automatic = ExactCuttingPlane(), False
            best = precision.promoted(devices.fetch(self.bounds.best))
            # An oracle that proves nothing finds most of its constraints on the way from w = 0.
            weights = best.weights if proved else first_weights(problem, None)
            other = type(self)(problem, solver, weights, seed, automatic=automatic, promoted=True)
            other.bounds = other.stepper.bounds_of(best)
        return other

    def advice(self, tol: float) -> str:
        """What a warning adds if rounding was the obstacle."""
        if not (tol and self.solver.needs_allowance) or self._allowance(tol) <= tol:
            return ""
        return ". Rounding keeps it open: centre and scale the features, lower C, or raise tol"

    def _is_blocked(self, tol: float) -> bool:
        """Whether float32 is what keeps the gap above `tol`."""
        if self.promoted or not precision.in_float32():
            return False
        if self._allowance(tol, self.bounds.report().dual) > _ROUNDING_SHARE * tol:
            return True
        steps, gap = len(self.gaps), self.gaps[-1]
        still = steps >= _STILL_STEPS and self._kept(_STILL_SHARE, steps // 2)
        return still and gap < _NEAR_ROUNDING * self._allowance(gap)

    def _allowance(self, tol: float, *optima: float) -> float:
        """`Rounding.gap`, if the optimum is the estimate or one of these."""
        rounding, error = jax.tree.map(float, (self.bounds.rounding, self.bounds.error))
        return rounding.gap(error, (self.bounds.report().estimate, *optima), tol)

    def _kept(self, share: float, steps: int) -> bool:
        """Whether the last so many steps left more than this share of the gap."""
        return len(self.gaps) > steps and self.gaps[-1] > share * self.gaps[-1 - steps]

    @property
    def _uses_admm(self) -> bool:
        return self.problem.traits.relaxed and not self.problem.traits.binary

    def _qp_size(self) -> float:
        """The cost of an iteration of `ExactCuttingPlane`, or +∞ if it cannot take over."""
        traits = self.problem.traits
        barred = traits.weights > _MOST_WEIGHTS or bool(ExactCuttingPlane().refusal(self.problem))
        if self._uses_admm:  # the user's own options for the LP must not be replaced
            barred = barred or self.problem.oracle != TRAINING_LP  # type: ignore[attr-defined]
        return traits.examples * traits.weights**2 if self.automatic and not barred else math.inf
