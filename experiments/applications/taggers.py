"""`ChainSSVM` with no option but the measure, against CRFsuite: accuracy and time.

python -m experiments.taggers [--datasets=crossner-ai,sticky-1x50000] [--quick]
"""

import time
from typing import Any

import numpy as np

import jssvm
from experiments import protocol
from experiments.applications.chunking import chunk_f1
from experiments.common import Cell, Run, launch
from experiments.crfsuite import require, train_and_tag
from jssvm import datasets
from jssvm.datasets.download import fetch

FEW = ["crossner-ai", "crossner-science", "conll2000-300"]  # judged by entity F1
SETS = [*FEW, "conll2000", "conll2002", "sticky-500x100", "sticky-1x50000"]
CRFSUITE = {"c1": 0.1, "c2": 0.1, "max_iterations": 100}
_FILES = {
    "crossner-ai": ("crossner/ai-train.txt.gz", "crossner/ai-test.txt.gz"),
    "crossner-science": ("crossner/science-train.txt.gz", "crossner/science-test.txt.gz"),
    "conll2000": ("conll2000/train.txt.gz", "conll2000/test.txt.gz"),
}
_STATES, _FEATURES, _STAY, _SPREAD = 4, 6, 0.95, 0.6  # of the generated chains


def sticky(count: int, steps: int, seed: int) -> list[protocol.Labelled]:
    """Training and test chains that mostly keep their state, which noisy features hint at."""
    random = np.random.default_rng(seed)
    means, shape = _SPREAD * random.normal(size=(_STATES, _FEATURES)), (2, count, steps)
    jumps = (random.random(shape) > _STAY) * random.integers(1, _STATES, shape)
    states = (random.integers(_STATES, size=(2, count, 1)) + jumps.cumsum(axis=2)) % _STATES
    features = means[states] + random.normal(size=(*shape, _FEATURES))
    return [(list(X), list(y.astype(str))) for X, y in zip(features, states, strict=True)]


def load(dataset: str, seed: int) -> list[protocol.Labelled]:
    """The training and the test sequences. Words have `token_features`."""
    name, _, size = dataset.rpartition("-")
    if name == "sticky":
        count, steps = map(int, size.split("x"))
        return sticky(count, steps, seed)
    if dataset == "conll2002":
        return list(protocol.load(dataset))
    files, first = (_FILES[name], int(size)) if size.isdigit() else (_FILES[dataset], None)
    train = datasets.read(fetch(files[0]), format="conll", features="token")
    test = datasets.read(fetch(files[1]), format="conll", schema=train.schema)
    return [(train.X[:first], train.Y[:first]), (test.X, test.Y)]


def _measures(truth: Any, found: Any) -> Cell:
    f1 = chunk_f1(truth, found) if any(tag[:2] == "B-" for y in truth for tag in y) else None
    return {"accuracy": 100 - protocol.node_error(truth, found), "f1": f1}


def crfsuite(*, dataset: str, seed: int) -> Cell:
    """Its seconds are of taking the features and training."""

    def named(x: Any) -> Any:
        if isinstance(x, list):
            return x
        return [{f"x{i}": value for i, value in enumerate([*row, 1.0])} for row in x.tolist()]

    (X, y), (X_test, y_test) = load(dataset, seed)
    found, seconds = train_and_tag(list(map(named, X)), y, map(named, X_test), CRFSUITE)
    return _measures(y_test, found) | {"seconds": seconds}


def _fit(*, dataset: str, seed: int, launched: float) -> Cell:
    reading = time.time()
    (X, y), (X_test, y_test) = load(dataset, seed)
    reading = time.time() - reading
    model = jssvm.estimators.ChainSSVM(scoring="entity_f1" if dataset in FEW else None).fit(X, y)
    found = {"seconds": time.time() - launched - reading, "segments": model.segments_}
    return found | _measures(y_test, model.predict(X_test)) | protocol.certificate(model)


def ssvm(**settings: Any) -> Cell:
    """Its seconds are of a new process, with imports and compilation, less reading the data."""
    return protocol.with_peak_memory(_fit, launched=time.time(), **settings)


def main(run: Run) -> None:
    require()
    grid, rows = [{"dataset": name, "seed": run.seed} for name in run.datasets], []
    for theirs, ours in zip(run.cells(crfsuite, grid), run.cells(ssvm, grid), strict=True):
        shown = [
            " / ".join(
                "–" if side[name] is None else f"{side[name]:{form}}" for side in (ours, theirs)
            )
            for name, form in (("f1", ".1f"), ("accuracy", ".2f"), ("seconds", ".1f"))
        ]
        ended = f"{ours['status']} at {ours['gap']:.1%}"
        rows.append([ours["dataset"], *shown, f"{ours['peak_gigabytes']:.2f}", ended])
    run.write_json(list(run.used.values()))
    run.write_table(["Data", "Entity F1, %", "Right tags, %", "Seconds", "GB", "Status"], rows)


if __name__ == "__main__":
    launch("taggers", main, datasets=SETS, quick_datasets=["sticky-2x400"])
