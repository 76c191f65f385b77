"""jssvm's fits, through its estimators."""

from __future__ import annotations

import functools
import inspect
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

import jssvm
from experiments.benchmarks.worker import Clock, matrix, sequences, tokens
from jssvm.estimators import ChainSSVM, GraphSSVM, MultiLabelSSVM

if TYPE_CHECKING:
    from experiments.benchmarks.worker import Answer, Work


def prepared(
    task: str, work: Work, clock: Clock, price: float | None = None, **options: Any
) -> tuple[Any, Any, Any]:
    """An unfitted estimator with its X and Y. A `price` sets C to price × examples."""
    Y: Any
    with clock.paused():
        if task == "multilabel":
            X, Y = matrix(work, "X"), work["Y"]
        else:
            X, Y = (tokens if task == "chain" else _graphs)(work, "X"), sequences(work, "Y")
    estimators = {
        "multilabel": MultiLabelSSVM,
        "chain": functools.partial(ChainSSVM, loss="hamming_count"),
        "graph": GraphSSVM,
    }
    return estimators[task](**options, **({"C": price * len(Y)} if price else {})), X, Y  # type: ignore[operator]


def multilabel(work: Work, clock: Clock, **options: Any) -> Answer:
    answer = _fit(*prepared("multilabel", work, clock, **options), clock)
    return lambda: answer


def chain(
    work: Work,
    clock: Clock,
    *,
    compilation_cache: str | None = None,
    save_to: str | None = None,
    **options: Any,
) -> Answer:
    if compilation_cache:
        jssvm.enable_compilation_cache(compilation_cache)
    model, X, Y = prepared("chain", work, clock, **options)
    answer = _fit(model, X, Y, clock)

    def tested() -> dict[str, Any]:
        if save_to:
            jssvm.save(model, save_to)
        return answer | _error(model.predict(tokens(work, "test_X")), work)

    return tested


def graph(work: Work, clock: Clock, **options: Any) -> Answer:
    model, X, Y = prepared("graph", work, clock, **options)
    answer = _fit(model, X, Y, clock)
    if "test_Y" not in work:
        return lambda: answer
    return lambda: answer | _error(model.predict(_graphs(work, "test_X")), work)


def _error(found: list[np.ndarray], work: Work) -> dict[str, Any]:
    return {"error": np.mean(np.concatenate(found) != work["test_Y"])}


def _graphs(work: Work, name: str) -> list[Any]:
    nodes = [scipy.sparse.csr_array(x) if work["sparse"] else x for x in sequences(work, name)]
    parts = [name[:-1] + part for part in ("edges", "features") if part in work]
    return list(zip(nodes, *(sequences(work, part, "edge_counts") for part in parts), strict=True))


def _fit(model: Any, X: Any, Y: Any, clock: Clock) -> dict[str, Any]:
    model.fit(X, Y, callback=None if clock.cap is None else lambda _: clock.out_of_time())
    return bounds(model, clock) | {"solver": model.solver_}


def bounds(model: Any, clock: Clock) -> dict[str, Any]:
    """The certificate of a model that has just been fitted. Its history goes to the clock."""
    history = model.history_
    # The history times only the solver, so the rest of the fit's time is added at its start.
    seconds = history["seconds"] + clock.seconds() - history["seconds"][-1]
    clock.trace = list(zip(seconds, history["primal"], history["dual"], strict=True))
    return {"primal": model.primal_, "dual": model.dual_, "status": model.status_}


def choose_C(work: Work, clock: Clock, *, folds: int, max_iter: int) -> Answer:
    """Cross-validates, in a few steps, the paper's values of C that are near rows / labels."""
    rows, labels = work["Y"].shape
    papers = inspect.signature(jssvm.cross_validate).parameters["Cs"].default
    Cs = [C for C in papers if 0.01 <= C * labels / rows <= 12]
    model = jssvm.models.MultiLabel(labels)
    problem = jssvm.Problem(model, matrix(work, "X"), work["Y"], intercept=True)
    search = functools.partial(
        jssvm.cross_validate, problem, folds=folds, decoder="relaxed", max_iter=max_iter
    )
    found = search(Cs=Cs)
    if found.best_C == Cs[0]:
        Cs = [C for C in papers if Cs[-1] >= C]
        found = search(Cs=Cs)
    return lambda: {"C": found.best_C, "Cs": Cs, "losses": found.losses, "gaps": found.gaps}


def scores_of_test_rows(work: Work, clock: Clock, **options: Any) -> Answer:
    """The MRFs that a trained model gives the test rows."""
    model = MultiLabelSSVM(**options).fit(matrix(work, "X"), work["Y"])
    node = matrix(work, "test_X") @ model.coef_.T + model.intercept_
    return lambda: {"node": node, "edge": model.edge_coef_}
