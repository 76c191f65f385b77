"""jssvm's fits, through its estimators."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

import jssvm
from experiments.benchmarks.worker import Clock, sequences
from jssvm.estimators import ChainSSVM, MultiLabelSSVM
from jssvm.training.selection import PAPER_CS

if TYPE_CHECKING:
    from experiments.benchmarks.worker import Answer, Work


def multilabel(work: Work, clock: Clock, **options: Any) -> Answer:
    answer = _fit(MultiLabelSSVM(**options), _features(work, "X"), work["Y"], clock)
    return lambda: answer


def chain(work: Work, clock: Clock, **options: Any) -> Answer:
    model = ChainSSVM(loss="hamming_count", **options)
    answer = _fit(model, sequences(work, "X"), sequences(work, "Y"), clock)

    def tested() -> dict[str, Any]:
        found = np.concatenate(model.predict(sequences(work, "test_X")))
        return answer | {"error": np.mean(found != work["test_Y"])}

    return tested


def _fit(model: Any, X: Any, Y: Any, clock: Clock) -> dict[str, Any]:
    model.fit(X, Y, callback=None if clock.cap is None else lambda _: clock.out_of_time())
    history = model.history_
    # The history starts at the solver: all the rest of the fit is charged before it.
    seconds = history["seconds"] + clock.seconds() - history["seconds"][-1]
    clock.trace = list(zip(seconds, history["primal"], history["dual"], strict=True))
    return {
        "primal": model.primal_,
        "dual": model.dual_,
        "status": model.status_,
        "solver": model.solver_,
    }


def choose_C(work: Work, clock: Clock, *, folds: int, max_iter: int) -> Answer:
    """A short cross-validation over the paper's values near rows / labels, C's natural scale."""
    rows, labels = work["Y"].shape
    Cs = [C for C in PAPER_CS if 0.01 <= C * labels / rows <= 12]
    model = jssvm.models.MultiLabel(labels)
    problem = jssvm.Problem(model, _features(work, "X"), work["Y"], intercept=True)
    search = functools.partial(
        jssvm.cross_validate, problem, folds=folds, decoder="relaxed", max_iter=max_iter
    )
    found = search(Cs=Cs)
    if found.best_C == Cs[0]:
        Cs = [C for C in PAPER_CS if Cs[-1] >= C]
        found = search(Cs=Cs)
    return lambda: {"C": found.best_C, "Cs": Cs, "losses": found.losses, "gaps": found.gaps}


def scores_of_test_rows(work: Work, clock: Clock, **options: Any) -> Answer:
    """The MRFs that a trained model gives the test rows."""
    model = MultiLabelSSVM(**options).fit(_features(work, "X"), work["Y"])
    node = _features(work, "test_X") @ model.coef_.T + model.intercept_
    return lambda: {"node": node, "edge": model.edge_coef_}


def _features(work: Work, name: str) -> Any:
    if name in work:
        return work[name]
    parts = tuple(work[f"{name}_{part}"] for part in ("data", "indices", "indptr"))
    return scipy.sparse.csr_array(parts, shape=work[f"{name}_shape"])
