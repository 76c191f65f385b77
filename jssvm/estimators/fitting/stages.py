"""The stages of every fit that has a certificate. Each reads the estimator's options."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from jssvm.estimators.fitting import automatic, warm_start
from jssvm.problems.margin import MarginProblem
from jssvm.runtime import devices
from jssvm.runtime.options import COUNT, NONE, POSITIVE, Rule, check, one_of
from jssvm.runtime.progress import VERBOSE
from jssvm.selection.folds import CV, FoldsLike
from jssvm.selection.scoring import SCORING
from jssvm.selection.selector import Choices, Selector, is_auto, is_searched
from jssvm.solvers.base import Solver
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
# The options that leave the choice of C as it is.
_LATE = ("devices", "max_iter", "tol", "verbose", "warm_start")
_MOST_GROWTH = 3  # of the examples since a search: the best price changes more slowly than they do


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class TrainingOptions:
    """Those of every estimator that has a certificate. docs/estimators.md describes them."""

    C: float | str | Sequence[float] = "auto"
    cv: FoldsLike = 5
    scoring: str | Callable[..., float] | None = None
    solver: str | Solver = "auto"
    tol: float | str = "auto"
    max_iter: int | None = None
    max_time: float | None = None
    warm_start: bool = False
    random_state: int | np.random.RandomState | None = 0
    verbose: bool | str = "auto"


@contextlib.contextmanager
def begin(estimator: Any, checkpoint: FilePath | None = None) -> Iterator[tuple[int, Deadline]]:
    """Checks the options, and gives the seed and the deadline. A fit that fails changes nothing."""
    check(POSITIVE | _LISTED | one_of("auto", "cv"), C=estimator.C)
    check(TOL, tol=estimator.tol)
    check(COUNT | NONE, max_iter=estimator.max_iter)
    check(SCORING, scoring=estimator.scoring)
    check(VERBOSE, verbose=estimator.verbose)
    if is_searched(estimator.C):
        check(CV, cv=estimator.cv)
    deadline, before = Deadline.after(estimator.max_time), dict(vars(estimator))
    inherited = inherited_options(estimator, checkpoint)
    own = {name: getattr(estimator, name) for name in inherited}
    for name in ("online_", "column_statistics_"):  # what `partial_fit` goes on from
        vars(estimator).pop(name, None)
    vars(estimator).update(inherited)
    try:
        yield int(check_random_state(estimator.random_state).randint(2**31)), deadline
    except BaseException as error:
        estimator.__dict__ = before
        if isinstance(error, jax.errors.JaxRuntimeError) and "RESOURCE_EXH" in str(error):
            raise MemoryError(
                "the device is full: use fewer rows, edges or features, or more devices"
            ) from None
        raise
    vars(estimator).update(own)


def inherited_options(estimator: Any, checkpoint: FilePath | None) -> dict[str, Any]:
    """For the options that are at their defaults, any others that the checkpoint was begun with."""
    stored = {} if checkpoint is None else defaults_of(checkpoint)
    return {name: stored[name] for name in stored if schema.is_default(estimator, name)}


def selector_options(
    estimator: Any, problem: MarginProblem, last: Any, seed: int, deadline: Deadline
) -> dict[str, Any]:
    """What a `Selector` takes of the estimator's options. It sets `search_`.

    A warm start keeps the price of an error that `C="auto"` found in the `last` fit.
    """
    options = {
        name: getattr(estimator, name) for name in ("C", "cv", "scoring", "solver", "verbose")
    }
    examples = round(devices.sum_over_hosts(problem.mesh, problem.data.count))
    if keeps_choices(estimator, last, examples):
        options["C"] = last.C_ * examples / devices.sum_over_hosts(problem.mesh, len(last.slack_))
    elif is_auto(estimator.C):
        estimator.search_ = {
            "examples": examples,
            "options": digest(_search_description(estimator)),
        }
    else:
        vars(estimator).pop("search_", None)
    return options | {"seed": seed, "deadline": deadline}


def keeps_choices(estimator: Any, last: Any, examples: int) -> bool:
    """Whether the search of the `warm_start.last_fit` will do for these options and examples."""
    if not (is_auto(estimator.C) and hasattr(last, "search_") and hasattr(last, "slack_")):
        return False
    same = last.search_["options"] == digest(_search_description(estimator))
    return same and 1 / _MOST_GROWTH <= examples / last.search_["examples"] <= _MOST_GROWTH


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
    deadline: Deadline,
    last: Any,
    callback: Callback | None,
    checkpoint: Checkpoint | None = None,
) -> Solution:
    """Solves, and sets the fitted attributes. `last` is from `warm_start.last_fit`."""
    shared = {"solver": estimator.solver, "seed": seed, "verbose": estimator.verbose}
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


def _search_description(estimator: Any) -> str:
    """The options that steer a search. One that a later release adds, or a new default that comes
    to the same thing, must not outdate the search in a checkpoint."""
    options, chooses = estimator.get_params(), is_auto(estimator.C)
    off: dict[str, Any] = {
        "scale": False,
        "segments": False,
        "agreement": None,
        "negative_weight": 1,
    }
    skipped = {*_LATE, *schema.unset_options(estimator)} - (off.keys() if chooses else set())
    skipped |= {
        key for key in off.keys() & options.keys() if np.array_equal(options[key], off[key])
    }
    if not chooses:
        same = {"loss": "hamming", "forbidden": None}
        options |= {key: same[key] for key in same if is_auto(options.get(key))}
    if "edges" in options:
        options["edges"] = automatic.edges(estimator)
    return describe({key: value for key, value in options.items() if key not in skipped})


def without_solver_state(attributes: dict[str, Any]) -> dict[str, Any]:
    """A pickle holds the model, not the solver's state."""
    return {key: value for key, value in attributes.items() if key != "_resume"}
