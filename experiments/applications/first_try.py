"""`C="auto", edges="auto"` against tuned scikit-learn classifiers, on every multi-label set."""

import functools
import math
import time
import warnings
from typing import Any

import numpy as np
import scipy.sparse
from absl import flags
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, hamming_loss
from sklearn.model_selection import KFold, train_test_split
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.extmath import row_norms
from threadpoolctl import threadpool_limits

from experiments.common import Cell, Run, launch
from jssvm import datasets
from jssvm.estimators import MultiLabelSSVM
from jssvm.selection.selector import ENOUGH_EXAMPLES

SETS = [
    *("flags", "emotions", "scene", "yeast", "medical", "enron", "cal500", "mediamill-subset"),
    *("tmc2007", "bibtex", "reuters", "corel5k", "imdb"),
]
CALIBRATED = ["flags", "emotions", "scene", "yeast"]  # the sets whose Brier scores are compared
BASELINES = {"logistic": "Logistic", "svc": "LinearSVC", "chain": "Chain"}
SCORING = {"hamming": "hamming", "micro_f1": "f1_micro"}
_QUICK_ROWS = 60
_CUT_LABELS = 30  # of a large set: every method's time is in proportion to the labels
# A baseline's search starts at this C × the mean ‖x‖², and steps while the held-out measure gains.
_STARTS, _STEP, _MOST_STEPS = {"logistic": 10.0, "chain": 10.0, "svc": 1.0}, 3.0, 8


def scaled(dataset: str, rows: int, seed: int) -> tuple[Any, np.ndarray, Any, np.ndarray]:
    """Training X and Y, then test X and Y. A set with no test rows gives up a third.

    A set of `rows` training rows or more is cut to so many, and to its most frequent labels.
    """
    train, test = datasets.load(dataset)
    if test is None:
        X, X_test, Y, Y_test = train_test_split(
            train.X, train.Y, test_size=1 / 3, random_state=seed
        )
    else:
        X, X_test, Y, Y_test = train.X, test.X, train.Y, test.Y
    if len(Y) > rows:
        X, _, Y, _ = train_test_split(X, Y, train_size=rows, random_state=seed)
    if len(Y) == rows:
        kept = np.sort(np.argsort(-Y.mean(axis=0), kind="stable")[:_CUT_LABELS])
        Y, Y_test = Y[:, kept], Y_test[:, kept]
    scaler = (MaxAbsScaler if scipy.sparse.issparse(X) else StandardScaler)().fit(X)
    return scaler.transform(X), Y, scaler.transform(X_test), Y_test


def measures(truth: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    """A label is on if its probability is above a half."""
    found = probabilities > 0.5
    return {
        "hamming": hamming_loss(truth, found),
        "micro_f1": f1_score(truth, found, average="micro", zero_division=0),
        "brier": float(np.mean((probabilities - truth) ** 2)),
    }


def _baseline_answers(method: str, C: float, X: Any, Y: np.ndarray, new: Any) -> np.ndarray:
    """[new rows, L]: logistic regression's probabilities, or the others' labels."""
    # liblinear is the fast solver for sparse rows. It penalises the intercept, less so if scaled.
    options = {"solver": "liblinear", "intercept_scaling": 10} if scipy.sparse.issparse(X) else {}
    binary = LinearSVC(C=C) if method == "svc" else LogisticRegression(C=C, **options)
    model = ClassifierChain(binary) if method == "chain" else OneVsRestClassifier(binary)
    varies = Y.any(axis=0) & ~Y.all(axis=0)  # a chain refuses a constant label
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(X, Y[:, varies])
    answers = np.tile(Y[0], (new.shape[0], 1)).astype(float)
    answers[:, varies] = model.predict_proba(new) if method == "logistic" else model.predict(new)
    return answers


def baseline(*, dataset: str, method: str, rows: int, seed: int) -> Cell:
    """For each measure, the test figure at the C that is best by it on held-out training rows."""
    X, Y, X_test, Y_test = scaled(dataset, rows, seed)
    began = time.process_time()
    folds = list(KFold(3, shuffle=True, random_state=seed).split(Y))
    folds = folds[: math.ceil(ENOUGH_EXAMPLES / len(folds[0][1]))]  # as many as jssvm holds out
    truth = np.concatenate([Y[held] for _, held in folds])
    squares = row_norms(X, squared=True).mean()

    def C_at(step: int) -> float:
        return _STARTS[method] / squares * _STEP**step

    @functools.cache
    def held_out(step: int) -> dict[str, float]:
        answers = [_baseline_answers(method, C_at(step), X[a], Y[a], X[b]) for a, b in folds]
        found = measures(truth, np.concatenate(answers))
        return found | {"micro_f1": -found["micro_f1"]}

    def best_step(name: str) -> int:
        step = 0  # too small a C always gives one answer, so a tie leads upwards
        while step < _MOST_STEPS and held_out(step + 1)[name] <= held_out(step)[name]:
            step += 1
        while held_out(step - 1)[name] < held_out(step)[name]:
            step -= 1
        return step

    names = [*SCORING, *["brier"] * (method == "logistic" and dataset in CALIBRATED)]
    with threadpool_limits(1):  # idle threads would count as CPU time
        chosen = {name: C_at(best_step(name)) for name in names}
        search, tested = time.process_time() - began, {}
        for C in set(chosen.values()):
            began = time.process_time()
            found = measures(Y_test, _baseline_answers(method, C, X, Y, X_test))
            tested[C] = found | {"seconds": search + time.process_time() - began}
    return {
        name: {"value": tested[C][name], "C": C, "seconds": tested[C]["seconds"]}
        for name, C in chosen.items()
    }


def structural(*, dataset: str, measure: str, rows: int, seed: int) -> Cell:
    """One fit's test figure. For Hamming loss, also that without edges, and the search's cost."""
    X, Y, X_test, Y_test = scaled(dataset, rows, seed)

    def fitted(**options: Any) -> tuple[MultiLabelSSVM, float]:
        began = time.process_time()
        with threadpool_limits(1):
            model = MultiLabelSSVM(scoring=SCORING[measure], random_state=seed, **options).fit(X, Y)
        return model, time.process_time() - began

    calibrated = measure == "hamming" and dataset in CALIBRATED
    model, seconds = fitted(C="auto", edges="auto", probability=calibrated)
    cell = {
        "value": measures(Y_test, model.predict(X_test))[measure],
        "seconds": seconds,
        "C": model.C_,
        "edges": len(model.edges_),
        "status": model.status_,
    }
    if calibrated:
        cell["brier"] = measures(Y_test, model.predict_proba(X_test))["brier"]
    if measure == "hamming":  # by now all is compiled
        alone, searching = fitted(C="auto", edges="none")
        cell["no_edges"] = measures(Y_test, alone.predict(X_test))[measure]
        cell["fits"] = searching / fitted(C=alone.C_, edges="none")[1]
    return cell


def _lead(measure: str, ours: float, theirs: list[float]) -> float:
    """Over the best of the others, relative to it."""
    return ours / max(theirs) - 1 if measure == "micro_f1" else 1 - ours / min(theirs)


def main(run: Run) -> None:
    shared = {"rows": _QUICK_ROWS if run.quick else flags.FLAGS.rows, "seed": run.seed}
    tables: dict[str, list[list[Any]]] = {name: [] for name in (*SCORING, "brier", "search")}
    leads: dict[str, list[float]] = {name: [] for name in SCORING}
    for name in run.datasets:
        given = {"dataset": name, **shared}
        others = run.cells(baseline, [given | {"method": method} for method in BASELINES])
        for measure in SCORING:
            (ours,) = run.cells(structural, [given | {"measure": measure}])
            theirs = [other[measure] for other in others]
            leads[measure].append(_lead(measure, ours["value"], [c["value"] for c in theirs]))
            shown = [f"{100 * c['value']:.2f} ({c['seconds']:.0f} s)" for c in (*theirs, ours)]
            tables[measure].append([name, *shown, f"{leads[measure][-1]:+.1%}", ours["edges"]])
            if "brier" in ours:
                both = others[0]["brier"]["value"], ours["brier"]
                lead = _lead("brier", both[1], [both[0]])
                tables["brier"].append([name, *(f"{b:.4f}" for b in both), f"{lead:+.1%}"])
            if "fits" in ours:
                losses = (f"{100 * ours[key]:.2f}" for key in ("no_edges", "value"))
                tables["search"].append([name, *losses, f"{ours['fits']:.1f}"])
    run.write_json(list(run.used.values()))
    for measure, own in leads.items():
        mean = ["Mean", *[""] * (len(BASELINES) + 1), f"{np.mean(own):+.1%}", ""]
        header = ["Data", *BASELINES.values(), "jssvm", "Lead", "Edges"]
        run.write_table(header, [*tables[measure], mean], f"first_try-{measure}")
    run.write_table(["Data", "Logistic", "jssvm", "Lead"], tables["brier"], "first_try-brier")
    header = ["Data", 'edges="none"', 'edges="auto"', 'C="auto", in fits']
    run.write_table(header, tables["search"], "first_try-search")


if __name__ == "__main__":
    flags.DEFINE_integer("rows", 3000, "A set with so many training rows is cut down.", 10)
    launch("first_try", main, datasets=SETS, quick_datasets=["synth2"])
