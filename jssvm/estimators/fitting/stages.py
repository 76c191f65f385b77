"""The stages of every fit that has a certificate. Each reads the estimator's options."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from sklearn.base import BaseEstimator

from jssvm.estimators.fitting import automatic, warm_start
from jssvm.problems.margin import MarginProblem
from jssvm.runtime import devices
from jssvm.runtime.options import COUNT, NONE, POSITIVE, Rule, check, one_of
from jssvm.runtime.progress import VERBOSE
from jssvm.selection.folds import CV
from jssvm.selection.scoring import SCORING
from jssvm.selection.selector import Choices, Selector, is_auto, is_searched
from jssvm.storage import schema
from jssvm.storage.checkpoint import Checkpoint, defaults_of
from jssvm.storage.destinations import FilePath
from jssvm.storage.digests import describe, digest
from jssvm.training.concave_convex import solver_for
from jssvm.training.driver import solve
from jssvm.training.solution import Solution
from jssvm.training.stopping import TOL, Deadline

Callback = Callable[[Solution], bool | None]
_LISTED = Rule("a list of them", lambda C: isinstance(C, list | tuple | range) or np.ndim(C) == 1)
# The options that have no effect on the search.
_LATE = ("devices", "max_iter", "tol", "verbose", "warm_start")
_MOST_GROWTH = 3  # in the number of examples, before a warm start searches for C again


@contextlib.contextmanager
def begin(
    estimator: BaseEstimator, checkpoint: FilePath | None = None
) -> Iterator[tuple[int, Deadline]]:
    """Checks the options, and yields the seed and the deadline. It undoes a fit that fails."""
    check(POSITIVE | _LISTED | one_of("auto", "cv"), C=estimator.C)
    check(TOL, tol=estimator.tol)
    check(COUNT | NONE, max_iter=estimator.max_iter)
    check(SCORING, scoring=estimator.scoring)
    check(VERBOSE, verbose=estimator.verbose)
    if is_searched(estimator.C):
        check(CV, cv=estimator.cv)
    deadline, before = Deadline.after(estimator.max_time), dict(vars(estimator))
    # An option that is at its default takes the default of the release that began the checkpoint.
    stored = {} if checkpoint is None else defaults_of(checkpoint)
    inherited = {name: stored[name] for name in stored if schema.is_default(estimator, name)}
    own = {name: getattr(estimator, name) for name in inherited}
    for name in ("online_", "column_statistics_"):  # what `partial_fit` goes on from
        vars(estimator).pop(name, None)
    vars(estimator).update(inherited)
    try:
        yield automatic.seed(estimator), deadline
    except BaseException as error:
        estimator.__dict__ = before
        if isinstance(error, jax.errors.JaxRuntimeError) and "RESOURCE_EXH" in str(error):
            raise MemoryError(
                "the device is full: use fewer rows, edges or features, or more devices"
            ) from None
        raise
    vars(estimator).update(own)


def selector_options(
    estimator: BaseEstimator,
    problem: MarginProblem,
    last: BaseEstimator | None,
    seed: int,
    deadline: Deadline,
) -> dict[str, Any]:
    """The arguments of a `Selector` that come from the estimator's options. It sets `search_`.

    A warm start keeps the C / n that `C="auto"` found in the `last` fit.
    """
    options = {
        name: getattr(estimator, name) for name in ("C", "cv", "scoring", "solver", "verbose")
    }
    examples = round(devices.sum_over_hosts(problem.mesh, problem.data.count))
    if last is not None and keeps_choices(estimator, last, examples):
        options["C"] = last.C_ * examples / devices.sum_over_hosts(problem.mesh, len(last.slack_))
    elif is_auto(estimator.C):
        estimator.search_ = {
            "examples": examples,
            "options": digest(_search_description(estimator)),
        }
    else:
        vars(estimator).pop("search_", None)
    return options | {"seed": seed, "deadline": deadline}


def keeps_choices(estimator: BaseEstimator, last: BaseEstimator, examples: int) -> bool:
    """Whether a warm start may keep what the search of the `last` fit chose."""
    if not (is_auto(estimator.C) and hasattr(last, "search_") and hasattr(last, "slack_")):
        return False
    same = last.search_["options"] == digest(_search_description(estimator))
    return same and 1 / _MOST_GROWTH <= examples / last.search_["examples"] <= _MOST_GROWTH


def select(estimator: BaseEstimator, selector: Selector, checkpoint: Checkpoint | None) -> Choices:
    """Runs the search, unless the checkpoint already holds its results."""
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
    deadline: Deadline,
    last: BaseEstimator | None,
    callback: Callback | None,
    checkpoint: Checkpoint | None = None,
) -> Solution:
    """Solves, and sets the fitted attributes. `last` is from `warm_start.last_fit`."""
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
        max_time=deadline.max_time,
        start=start,
        callback=callback,
        solver=estimator.solver,
        seed=seed,
        verbose=estimator.verbose,
    )
    for name in ("primal", "dual", "estimate", "status", "history", "slack"):
        setattr(estimator, f"{name}_", getattr(solution, name))
    estimator.C_, estimator.solver_ = float(choices.C), solution.solver.name
    estimator.n_iter_ = len(solution.history["dual"])
    estimator._resume = warm_start.kept(solution, problem) if estimator.warm_start else None
    return solution


def _search_description(estimator: BaseEstimator) -> str:
    """The options that steer a search, in the words that earlier releases would use.

    Otherwise a new option or default that changes nothing would outdate a checkpoint's search.
    """
    options, earlier = estimator.get_params(), schema.EARLIER_DEFAULTS
    if not is_auto(estimator.C):
        options |= {name: earlier[name] for name in earlier if is_auto(options.get(name))}
    if "edges" in options:
        options["edges"] = automatic.edges(estimator)

    def is_unused(name: str) -> bool:
        if name in earlier:
            return np.array_equal(options[name], earlier[name])
        return schema.is_default(estimator, name)

    skipped = {*_LATE, *filter(is_unused, options.keys() & schema.LATER_OPTIONS)}
    return describe({name: value for name, value in options.items() if name not in skipped})
