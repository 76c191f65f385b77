"""Six slots of a restaurant from its description: `MultiOutputSSVM` against a `LinearSVC` a slot.

The data are the development set of the E2E challenge (Novikova, Dušek and Rieser, 2017; CC BY-SA
4.0). Every fourth set of slots is in the test, with all its descriptions.
"""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import KFold
from sklearn.svm import LinearSVC

import jssvm
from experiments import protocol
from experiments.common import Cell, Run, launch
from jssvm.datasets.download import fetch

_SLOTS = ["eatType", "food", "priceRange", "customer rating", "area", "familyFriendly"]
_FIGURES = ("valid", "slots", "whole_rows", "cpu_seconds")
_PEER_CS = (0.03, 0.1, 0.2, 0.3, 0.5, 1.0, 3.0)
_QUICK_ROWS, _QUICK = 400, {"C": 30, "tol": 0.05, "edges": "full"}
_MODELS = {
    "MultiOutputSSVM": {},
    "MultiOutputSSVM, no edges": {"edges": "none"},
    # A splitter is taken as it is, so this one parts the descriptions of a restaurant.
    "MultiOutputSSVM, folds of random rows": {"cv": "shuffled"},
}


class Part(NamedTuple):
    X: sparse.csr_matrix
    Y: np.ndarray


def split(rows: int | None) -> tuple[Part, Part]:
    """Tf-idf features and slots, in which "none" is the class of an absent one."""
    table = pd.read_csv(fetch("e2e/devset.csv.gz"), nrows=rows)
    slots = pd.DataFrame([dict(re.findall(r"(\w[\w ]*)\[(.*?)\]", mr)) for mr in table.mr])
    Y = slots.reindex(columns=_SLOTS).astype(object).fillna("none").to_numpy(str)
    test = pd.factorize(table.mr)[0] % 4 == 3
    words = TfidfVectorizer(sublinear_tf=True, min_df=2).fit(table.ref[~test])
    X = words.transform(table.ref)
    return Part(X[~test], Y[~test]), Part(X[test], Y[test])


def _measured(found: np.ndarray, train: Part, test: Part) -> Cell:
    valid = [np.isin(given, classes) for given, classes in zip(found.T, train.Y.T, strict=True)]
    right = found == test.Y
    return {
        "valid": 100 * np.all(valid, axis=0).mean(),
        "slots": 100 * right.mean(),
        "whole_rows": 100 * right.all(axis=1).mean(),
    }


def ssvm(*, rows: int | None, seed: int, options: dict) -> Cell:
    train, test = split(rows)
    if options.get("cv") == "shuffled":
        options = options | {"cv": KFold(5, shuffle=True, random_state=seed)}
    model = jssvm.estimators.MultiOutputSSVM(random_state=seed, **options).fit(*train)
    return _measured(model.predict(test.X), train, test) | protocol.certificate(model)


def linear_svc(*, rows: int | None, seed: int, C: float) -> Cell:
    train, test = split(rows)
    found = [
        LinearSVC(C=C, random_state=seed).fit(train.X, y).predict(test.X)
        if len(set(y)) > 1
        else np.full(len(test.Y), y[0])
        for y in train.Y.T
    ]
    return _measured(np.stack(found, axis=1), train, test)


def main(run: Run) -> None:
    data = {"rows": _QUICK_ROWS if run.quick else None, "seed": run.seed}
    models = {"MultiOutputSSVM": _QUICK} if run.quick else _MODELS
    ours = run.cells(ssvm, [data | {"options": options} for options in models.values()])
    peers = run.cells(linear_svc, [data | {"C": C} for C in _PEER_CS])
    fits = dict(zip(models, ours, strict=True))
    fits["LinearSVC a slot, at the C that is best on the test"] = max(
        peers, key=lambda fit: fit["slots"]
    )
    run.write_json(fits)
    table = [
        [name, f"{fit['C']:.3g}", *(f"{fit[key]:.1f}" for key in _FIGURES)]
        for name, fit in fits.items()
    ]
    run.write_table(["Model", "C", "Valid rows %", "Slots %", "Whole rows %", "CPU s"], table)


if __name__ == "__main__":
    launch("restaurants", main)
