"""The stages of every fit that has a certificate. Each reads the estimator's options."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from jssvm.estimators.fitting import warm_start
from jssvm.runtime.options import BELOW_ONE, COUNT, NONE, POSITIVE, Rule, check, one_of
from jssvm.selection.folds import CV
from jssvm.selection.scoring import SCORING
from jssvm.selection.selector import Choices, Selector, is_searched
from jssvm.storage import schema
from jssvm.storage.checkpoint import Checkpoint
from jssvm.storage.digests import describe, digest
from jssvm.training.concave_convex import solver_for
from jssvm.training.driver import solve
from jssvm.training.solution import Solution

Callback = Callable[[Solution], bool | None]
_LISTED = Rule("a list of them", lambda C: isinstance(C, list | tuple | range) or np.ndim(C) == 1)
# The options that leave the choice of C as it is.
_LATE = ("devices", "max_iter", "tol", "verbose", "warm_start")


@contextlib.contextmanager
def begin(estimator: BaseEstimator) -> Iterator[int]:
    """Checks the options and gives the seed. A fit that fails changes nothing."""
    check(POSITIVE | _LISTED | one_of("auto", "cv"), C=estimator.C)
    check(BELOW_ONE, tol=estimator.tol)
    check(COUNT | NONE, max_iter=estimator.max_iter)
    check(SCORING, scoring=estimator.scoring)
    if is_searched(estimator.C):
        check(CV, cv=estimator.cv)
    before = dict(vars(estimator))
    vars(estimator).pop("online_", None)  # what `partial_fit` goes on from
    try:
        yield int(check_random_state(estimator.random_state).randint(2**31))
    except BaseException as error:
        estimator.__dict__ = before
        if isinstance(error, jax.errors.JaxRuntimeError) and "RESOURCE_EXH" in str(error):
            raise MemoryError(
                "the device is full: use fewer rows, edges or features, or more devices"
            ) from None
        raise


def selector_options(estimator: BaseEstimator) -> dict[str, Any]:
    """Those of the estimator's options that a `Selector` takes."""
    return {name: getattr(estimator, name) for name in ("C", "cv", "scoring", "solver", "verbose")}


def select(estimator: BaseEstimator, selector: Selector, checkpoint: Checkpoint | None) -> Choices:
    """All that is chosen on held-out examples. A checkpoint remembers it."""
    if not (checkpoint and selector.holds_out):
        return selector.select()
    options = _search_description(estimator)
    if selector.is_plain_grid:  # its results are all that there is to remember
        results = checkpoint.remembered(options, lambda: selector.select().results)
        return Choices(selector.problem, results.best_C, results)
    fresh: list[Choices] = []

    def search() -> dict[str, Any]:
        fresh.append(selector.select())
        return fresh[0].findings

    findings = checkpoint.remembered(options + digest("", np.asarray(selector.groups, str)), search)
    return fresh[0] if fresh else selector.restored(findings)


def train(
    estimator: BaseEstimator,
    choices: Choices,
    seed: int,
    last: Any,
    callback: Callback | None,
    checkpoint: Checkpoint | None = None,
) -> Solution:
    """Solves, and sets the fitted attributes. `last` is from `warm_start.last_fit`."""
    shared = {"solver": estimator.solver, "seed": seed, "verbose": bool(estimator.verbose)}
    problem, start = choices.priced, choices.start
    solver, estimator.cv_results_ = solver_for(estimator.solver, problem), choices.results
    if last is not None:
        start = warm_start.start(last, estimator, problem, solver, seed) or start
    if checkpoint:
        start = checkpoint.start(problem, solver, seed) or start
    solution = (checkpoint.solve if checkpoint else solve)(
        problem,
        tol=estimator.tol,
        max_iter=estimator.max_iter,
        start=start,
        callback=callback,
        **shared,
    )
    estimator.primal_, estimator.dual_, estimator.estimate_ = (
        solution.primal,
        solution.dual,
        solution.estimate,
    )
    estimator.status_, estimator.history_, estimator.slack_ = (
        solution.status,
        solution.history,
        solution.slack,
    )
    estimator.C_, estimator.solver_ = float(choices.C), solution.solver.name
    estimator.n_iter_ = len(solution.history["dual"])
    estimator._resume = warm_start.kept(solution, problem) if estimator.warm_start else None
    return solution


def _search_description(estimator: BaseEstimator) -> str:
    # An option that a later release adds must not outdate the search in a checkpoint.
    skipped = {*_LATE, *schema.unset_options(estimator)}
    options = {key: value for key, value in estimator.get_params().items() if key not in skipped}
    return describe(options)


def without_solver_state(attributes: dict[str, Any]) -> dict[str, Any]:
    """A pickle holds the model, not the solver's state."""
    return {key: value for key, value in attributes.items() if key != "_resume"}
