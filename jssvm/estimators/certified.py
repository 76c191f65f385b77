"""What every estimator with a certificate shares: choosing C, solving, and the fitted bounds."""

import contextlib
import dataclasses
import numbers
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from jssvm.problems.digests import describe
from jssvm.problems.margin import MarginProblem
from jssvm.runtime.options import BELOW_ONE, COUNT, NONE, POSITIVE, Rule, check, one_of
from jssvm.solvers.names import choose_solver
from jssvm.storage import schema
from jssvm.storage.checkpoint import Checkpoint
from jssvm.training.driver import solve
from jssvm.training.selection import PAPER_CS, CrossValidation, cross_validate
from jssvm.training.solution import Solution

Callback = Callable[[Solution], bool | None]
_LISTED = Rule("a list of them", lambda C: isinstance(C, list | tuple | range) or np.ndim(C) == 1)
# The options that leave the choice of C as it is.
_LATE = ("devices", "max_iter", "tol", "verbose", "warm_start")


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class Certified(BaseEstimator):
    """docs/estimators.md has the options and the fitted attributes."""

    C: Any = 100.0
    cv: int = 5
    solver: Any = "auto"
    tol: float = 1e-3
    max_iter: int | None = None
    warm_start: bool = False
    random_state: Any = 0
    verbose: bool = False

    @contextlib.contextmanager
    def _fitting(self) -> Iterator[int]:
        """Checks the options and gives the seed. A fit that fails changes nothing."""
        check(POSITIVE | _LISTED | one_of("cv"), C=self.C)
        check(BELOW_ONE, tol=self.tol)
        check(COUNT | NONE, max_iter=self.max_iter)
        if self._searches:
            check(Rule("a number of folds", COUNT.holds), cv=self.cv)
        before = dict(vars(self))
        try:
            yield int(check_random_state(self.random_state).randint(2**31))
        except BaseException as error:
            self.__dict__ = before
            if isinstance(error, jax.errors.JaxRuntimeError) and "RESOURCE_EXH" in str(error):
                raise MemoryError(
                    "the device is full: use fewer rows, edges or features, or more devices"
                ) from None
            raise

    @property
    def _searches(self) -> bool:
        return not (isinstance(self.C, numbers.Real) or POSITIVE.holds(self.C))

    def _solve(
        self,
        problem: MarginProblem,
        seed: int,
        last: Any,
        callback: Callback | None,
        checkpoint: Checkpoint | None = None,
    ) -> Solution:
        """Sets the attributes that describe the fit. `last` is the last fit's predictor, if any."""
        shared = {"solver": self.solver, "seed": seed, "verbose": bool(self.verbose)}
        solver, start = choose_solver(self.solver, problem), None
        if self.warm_start and last is not None:
            start = Solution.at(last, solver, getattr(self, "_resume", None))
        self.cv_results_ = self._cross_validation(problem, checkpoint, shared)
        problem = problem.replace(C=self.cv_results_.best_C if self.cv_results_ else self.C)
        if checkpoint:
            start = checkpoint.start(problem, choose_solver(self.solver, problem), seed) or start
        solution = (checkpoint.solve if checkpoint else solve)(
            problem, tol=self.tol, max_iter=self.max_iter, start=start, callback=callback, **shared
        )
        self.primal_, self.dual_, self.estimate_ = solution.primal, solution.dual, solution.estimate
        self.status_, self.history_, self.slack_ = solution.status, solution.history, solution.slack
        self.C_, self.solver_ = problem.C, solution.solver.name
        self.n_iter_ = len(solution.history["dual"])
        self._resume = solution.resume if self.warm_start else None
        return solution

    def _cross_validation(
        self, problem: MarginProblem, checkpoint: Checkpoint | None, shared: dict[str, Any]
    ) -> CrossValidation | None:
        if not self._searches:
            return None
        values = PAPER_CS if isinstance(self.C, str) else self.C
        decoder = getattr(self, "decoder", "auto")

        def search() -> CrossValidation:
            return cross_validate(problem, Cs=values, folds=self.cv, decoder=decoder, **shared)

        if not checkpoint:
            return search()
        # An option that a later release adds must not outdate the search in a checkpoint.
        skipped = {*_LATE, *schema.unset_options(self)}
        options = {key: value for key, value in self.get_params().items() if key not in skipped}
        return checkpoint.remembered(describe(options), search)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model, not the solver's state."""
        return {key: value for key, value in super().__getstate__().items() if key != "_resume"}
