"""What every estimator with a certificate shares: choosing C, solving, and the fitted bounds."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import jax
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from jssvm.problems.digests import describe, digest
from jssvm.runtime.options import BELOW_ONE, COUNT, NONE, POSITIVE, Rule, check, one_of
from jssvm.selection.folds import CV
from jssvm.selection.scoring import SCORING
from jssvm.selection.selector import Choices, Selector, is_searched
from jssvm.solvers.names import choose_solver
from jssvm.storage import schema
from jssvm.storage.checkpoint import Checkpoint
from jssvm.training.driver import solve
from jssvm.training.solution import Solution

Callback = Callable[[Solution], bool | None]
_LISTED = Rule("a list of them", lambda C: isinstance(C, list | tuple | range) or np.ndim(C) == 1)
# The options that leave the choice of C as it is.
_LATE = ("devices", "max_iter", "tol", "verbose", "warm_start")


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class Certified(BaseEstimator):
    """docs/estimators.md has the options and the fitted attributes."""

    C: Any = 100.0
    cv: Any = 5
    scoring: Any = None
    solver: Any = "auto"
    tol: float = 1e-3
    max_iter: int | None = None
    warm_start: bool = False
    random_state: Any = 0
    verbose: bool = False

    _likelihood: ClassVar[bool] = False  # whether scores are in nats, and not in units of the loss

    @contextlib.contextmanager
    def _fitting(self) -> Iterator[int]:
        """Checks the options and gives the seed. A fit that fails changes nothing."""
        check(POSITIVE | _LISTED | one_of("auto", "cv"), C=self.C)
        check(BELOW_ONE, tol=self.tol)
        check(COUNT | NONE, max_iter=self.max_iter)
        check(SCORING, scoring=self.scoring)
        if is_searched(self.C):
            check(CV, cv=self.cv)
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

    def _selector_options(self, seed: int) -> dict[str, Any]:
        names = "C", "cv", "scoring", "solver"
        return {name: getattr(self, name) for name in names} | {
            "verbose": bool(self.verbose),
            "seed": seed,
        }

    def _select(self, selector: Selector, checkpoint: Checkpoint | None) -> Choices:
        """All that is chosen on held-out examples. A checkpoint remembers it."""
        if not (checkpoint and selector.holds_out):
            return selector.select()
        options = self._search_options()
        if selector.is_plain_grid:  # its results are all that there is to remember
            results = checkpoint.remembered(options, lambda: selector.select().results)
            return Choices(selector.problem, results.best_C, results)
        fresh: list[Choices] = []

        def search() -> dict[str, Any]:
            fresh.append(selector.select())
            return fresh[0].findings

        findings = checkpoint.remembered(
            options + digest("", np.asarray(selector.groups, str)), search
        )
        return fresh[0] if fresh else selector.restored(findings)

    def _solve(
        self,
        choices: Choices,
        seed: int,
        last: Any,
        callback: Callback | None,
        checkpoint: Checkpoint | None = None,
    ) -> Solution:
        """Sets the attributes that describe the fit. `last` is the last fit's predictor, if any."""
        shared = {"solver": self.solver, "seed": seed, "verbose": bool(self.verbose)}
        problem, start = choices.priced, choices.start
        solver, self.cv_results_ = choose_solver(self.solver, problem), choices.results
        if self.warm_start and last is not None:
            start = Solution.at(last, solver, getattr(self, "_resume", None))
        if checkpoint:
            start = checkpoint.start(problem, solver, seed) or start
        solution = (checkpoint.solve if checkpoint else solve)(
            problem, tol=self.tol, max_iter=self.max_iter, start=start, callback=callback, **shared
        )
        self.primal_, self.dual_, self.estimate_ = solution.primal, solution.dual, solution.estimate
        self.status_, self.history_, self.slack_ = solution.status, solution.history, solution.slack
        self.C_, self.solver_ = float(choices.C), solution.solver.name
        self.n_iter_ = len(solution.history["dual"])
        self._resume = solution.resume if self.warm_start else None
        return solution

    def _search_options(self) -> str:
        # An option that a later release adds must not outdate the search in a checkpoint.
        skipped = {*_LATE, *schema.unset_options(self)}
        options = {key: value for key, value in self.get_params().items() if key not in skipped}
        return describe(options)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model, not the solver's state."""
        return {key: value for key, value in super().__getstate__().items() if key != "_resume"}
