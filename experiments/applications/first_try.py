"""Our estimators with no option but `scoring`, against tuned scikit-learn classifiers.

python -m experiments.first_try [--datasets=scene,projects] [--quick]
"""

import collections
import functools
import json
import math
import time
import warnings
from typing import Any

import numpy as np
import scipy.sparse
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, train_test_split
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.extmath import row_norms
from threadpoolctl import threadpool_limits

from experiments.common import Cell, Run, launch
from jssvm import datasets
from jssvm.datasets.download import fetch
from jssvm.datasets.files import open_text
from jssvm.estimators import MultiLabelSSVM
from jssvm.selection.calibration import calibrate, log_odds
from jssvm.selection.offsets import tuned_offsets

SETS = [
    *("flags", "emotions", "scene", "yeast", "medical", "enron", "cal500", "mediamill-subset"),
    *("tmc2007", "bibtex", "reuters", "corel5k", "imdb"),
]
TEXT = "projects"  # shown below the mean of the benchmark sets
DETAILED = ["flags", "emotions", "scene", "yeast"]  # whose Brier scores and searches are shown
BASELINES = {"logistic": "Logistic", "svc": "LinearSVC", "chain": "Chain"}
SCORING = {"hamming": "hamming", "micro_f1": "f1_micro"}
_QUICK_ROWS = 60
_FEWEST_PROJECTS = 30  # that a tag needs to be a label
_ENOUGH_HELD_OUT = 800  # rows, after which more folds are skipped, as in jssvm's search
# A baseline's search starts at this C × the mean ‖x‖², and steps while the held-out measure gains.
_STARTS, _STEP, _MOST_STEPS = {"logistic": 10.0, "chain": 10.0, "svc": 1.0}, 3.0, 8

Split = tuple[Any, np.ndarray, Any, np.ndarray]  # training X and Y, then test X and Y


def _projects() -> Split:
    """The tf-idf of each title and description. Every third row is a test row."""
    with open_text(fetch("projects/projects.json.gz")) as stream:
        rows = json.loads("".join(stream))
    counts = collections.Counter(tag for row in rows for tag in set(row["tags"]))
    tags = sorted(tag for tag, count in counts.items() if count >= _FEWEST_PROJECTS)
    Y = np.array([[tag in row["tags"] for tag in tags] for row in rows], int)
    texts = np.array([f"{row['title']} {row['description']}" for row in rows])
    test, words = np.arange(len(rows)) % 3 == 2, TfidfVectorizer(sublinear_tf=True, min_df=2)
    return words.fit_transform(texts[~test]), Y[~test], words.transform(texts[test]), Y[test]


@functools.lru_cache(maxsize=1)
def split(dataset: str, rows: int | None, seed: int) -> Split:
    """Features as the file has them, in at most `rows` training rows.

    A set with no test rows gives up a third.
    """
    if dataset == TEXT:
        X, Y, X_test, Y_test = _projects()
    else:
        train, test = datasets.load(dataset)
        if test is None:
            X, X_test, Y, Y_test = train_test_split(
                train.X, train.Y, test_size=1 / 3, random_state=seed
            )
        else:
            X, X_test, Y, Y_test = train.X, test.X, train.Y, test.Y
    if rows and len(Y) > rows:
        X, _, Y, _ = train_test_split(X, Y, train_size=rows, random_state=seed)
    return X, Y, X_test, Y_test


def measures(truth: np.ndarray, found: np.ndarray) -> dict[str, float]:
    """Of labels, or of probabilities, where a label is on above a half."""
    on, true = found > 0.5, truth == 1
    return {
        "hamming": float(np.mean(on != true)),
        "micro_f1": float(2 * np.sum(on & true) / max(on.sum() + true.sum(), 1)),
        "brier": float(np.mean((1.0 * found - truth) ** 2)),
    }


def f1_offsets(truth: np.ndarray, scores: np.ndarray, *, thorough: bool) -> np.ndarray:
    """[L]: what to add to held-out `scores` [rows, L] for micro-F1, by jssvm's own search."""
    true, weights = truth == 1, np.ones(len(truth))

    def loss(offsets: np.ndarray) -> float:
        on = scores > -offsets
        return -2 * np.sum(on & true) / max(on.sum() + true.sum(), 1)

    calibration, odds = calibrate(scores, truth, weights), log_odds(truth, weights, truth.shape[1])
    return tuned_offsets(loss, calibration, odds, true.sum(axis=0), binary=True, thorough=thorough)


def _baseline_scores(method: str, C: float, X: Any, Y: np.ndarray, new: Any) -> np.ndarray:
    """[new rows, L]: decision values, which are log odds except for `LinearSVC`."""
    # liblinear is the fast solver for sparse rows. It penalises the intercept, less so if scaled.
    options = {"solver": "liblinear", "intercept_scaling": 10} if scipy.sparse.issparse(X) else {}
    binary = LinearSVC(C=C) if method == "svc" else LogisticRegression(C=C, **options)
    model = ClassifierChain(binary) if method == "chain" else OneVsRestClassifier(binary)
    varies = Y.any(axis=0) & ~Y.all(axis=0)  # a chain refuses a constant label
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        found = model.fit(X, Y[:, varies]).decision_function(new)
    # It scores as the rarest others do, so that its threshold suits a fit in which it varies.
    scores = np.tile(np.abs(np.median(found, axis=0).min()) * (2.0 * Y[0] - 1), (new.shape[0], 1))
    scores[:, varies] = found
    return scores


def _scalings(X: Any, X_test: Any) -> dict[str, tuple[Any, Any]]:
    """The features as given, and scaled if that changes them."""
    scaler = (MaxAbsScaler if scipy.sparse.issparse(X) else StandardScaler)().fit(X)
    if np.all(scaler.scale_ == 1):
        return {"given": (X, X_test)}
    return {"given": (X, X_test), "scaled": (scaler.transform(X), scaler.transform(X_test))}


def baseline(*, dataset: str, method: str, rows: int | None, seed: int) -> Cell:
    """For each measure, the test figure with the scaling and C that are best on held-out rows."""
    X, Y, X_test, Y_test = split(dataset, rows, seed)
    began, scalings = time.process_time(), _scalings(X, X_test)
    folds = list(KFold(3, shuffle=True, random_state=seed).split(Y))
    folds = folds[: math.ceil(_ENOUGH_HELD_OUT / len(folds[0][1]))]
    truth = np.concatenate([Y[held] for _, held in folds])

    def C_at(scaling: str, step: int) -> float:
        return _STARTS[method] / row_norms(scalings[scaling][0], squared=True).mean() * _STEP**step

    @functools.cache
    def held_out(scaling: str, step: int) -> np.ndarray:
        C, Z = C_at(scaling, step), scalings[scaling][0]
        return np.concatenate([_baseline_scores(method, C, Z[a], Y[a], Z[b]) for a, b in folds])

    @functools.cache
    def loss(name: str, scaling: str, step: int) -> float:
        scores = held_out(scaling, step)
        if name == "micro_f1":
            return -measures(truth, scores > -f1_offsets(truth, scores, thorough=False))[name]
        return measures(truth, expit(scores))[name]

    def climbed(name: str, scaling: str) -> tuple[str, int]:
        at, step = functools.partial(loss, name, scaling), 0
        # Too small a C always gives one answer, so a tie leads upwards.
        while step < _MOST_STEPS and at(step + 1) <= at(step):
            step += 1
        while at(step - 1) < at(step):
            step -= 1
        return scaling, step

    def best(name: str) -> tuple[str, int]:
        return min((climbed(name, each) for each in scalings), key=lambda at: loss(name, *at))

    @functools.cache
    def tested(scaling: str, step: int) -> tuple[np.ndarray, float]:
        (Z, Z_test), start = scalings[scaling], time.process_time()
        scores = _baseline_scores(method, C_at(scaling, step), Z, Y, Z_test)
        return scores, time.process_time() - start

    names = [*SCORING, *["brier"] * (method == "logistic" and dataset in DETAILED)]
    with threadpool_limits(1):  # idle threads would count as CPU time
        chosen = {name: best(name) for name in names}
        offsets = {"micro_f1": f1_offsets(truth, held_out(*chosen["micro_f1"]), thorough=True)}
        search = time.process_time() - began
        return {
            name: {
                "value": measures(Y_test, expit(tested(*at)[0] + offsets.get(name, 0)))[name],
                "scaling": at[0],
                "C": C_at(*at),
                "seconds": search + tested(*at)[1],
            }
            for name, at in chosen.items()
        }


def _timed(estimator: Any, X: Any, Y: Any) -> float:
    """Fits, and returns the CPU seconds."""
    began = time.process_time()
    with threadpool_limits(1):
        estimator.fit(X, Y)
    return time.process_time() - began


def structural(*, dataset: str, measure: str, rows: int | None, seed: int) -> Cell:
    """One fit's test figure."""
    X, Y, X_test, Y_test = split(dataset, rows, seed)
    seconds = _timed(model := MultiLabelSSVM(scoring=SCORING[measure]), X, Y)
    value = measures(Y_test, model.predict(X_test))[measure]
    chosen = {"C": model.C_, "edges": len(model.edges_), "status": model.status_}
    return {"value": value, "seconds": seconds} | chosen


def details(*, dataset: str, rows: int | None, seed: int) -> Cell:
    """The Brier score, the Hamming loss without edges, and the cost of that search in fits."""
    X, Y, X_test, Y_test = split(dataset, rows, seed)
    calibrated = MultiLabelSSVM(scoring="hamming", probability=True).fit(X, Y)
    alone = MultiLabelSSVM(scoring="hamming", edges="none").fit(X, Y)
    single = MultiLabelSSVM(C=alone.C_, edges="none", scale=True).fit(X, Y)
    return {
        "brier": measures(Y_test, calibrated.predict_proba(X_test))["brier"],
        "no_edges": measures(Y_test, alone.predict(X_test))["hamming"],
        "fits": _timed(alone, X, Y) / _timed(single, X, Y),  # by now both are compiled
    }


def lead(measure: str, ours: float, theirs: list[float]) -> float:
    """Over the best of the others, relative to it."""
    return ours / max(theirs) - 1 if measure == "micro_f1" else 1 - ours / min(theirs)


def _label_tables(run: Run, sets: list[dict[str, Any]]) -> None:
    tables: dict[str, list[list[Any]]] = collections.defaultdict(list)
    leads: dict[str, list[float]] = collections.defaultdict(list)
    for given in sets:
        name, ours = given["dataset"], {}
        others = run.cells(baseline, [given | {"method": method} for method in BASELINES])
        for measure in SCORING:
            [ours[measure]] = run.cells(structural, [given | {"measure": measure}])
            *theirs, own = cells = [*(other[measure] for other in others), ours[measure]]
            ahead = lead(measure, own["value"], [cell["value"] for cell in theirs])
            shown = [f"{100 * cell['value']:.2f} ({cell['seconds']:.0f} s)" for cell in cells]
            tables[measure].append([name, *shown, f"{ahead:+.1%}", own["edges"]])
            leads[measure] += [ahead] * (name != TEXT)
        if name in DETAILED:
            [more], theirs_brier = run.cells(details, [given]), others[0]["brier"]["value"]
            ahead = lead("brier", more["brier"], [theirs_brier])
            briers = (f"{brier:.4f}" for brier in (theirs_brier, more["brier"]))
            tables["brier"].append([name, *briers, f"{ahead:+.1%}"])
            losses = (f"{100 * loss:.2f}" for loss in (more["no_edges"], ours["hamming"]["value"]))
            tables["search"].append([name, *losses, f"{more['fits']:.1f}"])
    for measure, own_leads in leads.items():
        if own_leads:
            mean = ["Mean", *[""] * (len(BASELINES) + 1), f"{np.mean(own_leads):+.1%}", ""]
            tables[measure].insert(len(own_leads), mean)
    headers = {
        **{measure: [*BASELINES.values(), "jssvm", "Lead", "Edges"] for measure in SCORING},
        "brier": ["Logistic", "jssvm", "Lead"],
        "search": ["No edges", "Chosen edges", "The search, in fits"],
    }
    for name, rows in tables.items():
        run.write_table(["Data", *headers[name]], rows, f"first_try-{name}")


def main(run: Run) -> None:
    shared = {"rows": _QUICK_ROWS if run.quick else None, "seed": run.seed}
    _label_tables(
        run, [{"dataset": name, **shared} for name in sorted(run.datasets, key=TEXT.__eq__)]
    )
    run.write_json(list(run.used.values()))


if __name__ == "__main__":
    launch("first_try", main, datasets=[*SETS, TEXT], quick_datasets=["synth2"])
