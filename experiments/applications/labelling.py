"""Labelling as you go: warm refits on CrossNER, `partial_fit` on Spanish names, `confidence`."""

import time
from typing import Any

import jax
import numpy as np

import jssvm
from experiments import protocol
from experiments.applications.chunking import chunk_f1
from experiments.common import Cell, Run, launch
from jssvm.datasets.download import fetch

_PRICE, _TOL = 0.3, 0.1  # on few sentences the predictions settle long before the gap closes
_BATCH = 200
_COMPILING = "/jax/core/compile/jaxpr_to_mlir_module_duration"  # sent even if a cache then answers


def _tagger(sentences: int, seed: int) -> Any:
    return jssvm.estimators.ChainSSVM(
        C=_PRICE * sentences, loss="hamming_count", tol=_TOL, random_state=seed
    )


def _science() -> list[Any]:
    train = jssvm.datasets.read(fetch("crossner/science-train.txt.gz"), features="token")
    return [train, jssvm.datasets.read(fetch("crossner/science-test.txt.gz"), schema=train.schema)]


def _doubt(model: Any, X: Any, y: Any) -> Cell:
    """The % of sentences with a wrong tag, among the tenth of lowest confidence and the rest."""
    wrong = np.array([list(a) != list(b) for a, b in zip(y, model.predict(X), strict=True)])
    lowest, rest = np.split(100 * wrong[np.argsort(model.confidence(X))], [len(y) // 10])
    return {"lowest": lowest.mean(), "rest": rest.mean()}


def refits(*, sizes: list[int], seed: int) -> Cell:
    """A warm and a cold fit at each size after the first."""
    (train, test), rows = _science(), []
    warm = _tagger(sizes[0], seed).set_params(forbidden="bio", warm_start=True)
    warm.fit(train.X[: sizes[0]], train.Y[: sizes[0]])
    for size in sizes[1:]:
        row: list[float] = [size]
        for model in (warm, _tagger(size, seed).set_params(forbidden="bio")):
            model.set_params(C=_PRICE * size).fit(train.X[:size], train.Y[:size])
            row += [model.n_iter_, round(chunk_f1(test.Y, model.predict(test.X)), 1)]
        rows.append(row)
    return {"rows": rows, "doubt": _doubt(warm, test.X, test.Y)}


def batches(*, sentences: int | None, seed: int) -> Cell:
    """One pass in the file's order, at the price that the features suggest."""
    (X, y), (X_test, y_test) = protocol.load("conll2002")
    events: list[str] = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, duration_secs, **_: events.append(event)
    )
    model, began = _tagger(_BATCH, seed).set_params(C="auto"), time.process_time()
    for first in range(0, sentences or len(y), _BATCH):
        model.partial_fit(X[first : first + _BATCH], y[first : first + _BATCH])
    found = {"programs": events.count(_COMPILING), "fit_seconds": time.process_time() - began}
    return found | {"f1": chunk_f1(y_test, model.predict(X_test))}


def whole(*, sentences: int | None, seed: int) -> Cell:
    """`fit` on the same sentences."""
    (X, y), (X_test, y_test) = protocol.load("conll2002")
    X, y, began = X[:sentences], y[:sentences], time.process_time()
    model = _tagger(len(y), seed).set_params(tol=0.01).fit(X, y)
    found = {"fit_seconds": time.process_time() - began, "doubt": _doubt(model, X_test, y_test)}
    return found | {"f1": chunk_f1(y_test, model.predict(X_test))}


def main(run: Run) -> None:
    sizes = [20, 30] if run.quick else [100, 150, 200]
    names = [{"sentences": 2 * _BATCH if run.quick else None, "seed": run.seed}]
    [streamed], [grown] = (
        run.cells(batches, names),
        run.cells(refits, [{"sizes": sizes, "seed": run.seed}]),
    )
    [fitted] = run.cells(whole, names)
    run.write_json({"refits": grown, "partial_fit": streamed, "fit": fitted})
    header = ["Sentences", "Warm steps", "Warm F1 %", "Cold steps", "Cold F1 %"]
    run.write_table(header, grown["rows"], "refits")
    rows = [
        [name, f"{cell['f1']:.1f}", cell.get("programs", ""), f"{cell['fit_seconds']:.0f}"]
        for name, cell in (("partial_fit", streamed), ("fit", fitted))
    ]
    run.write_table(["Spanish names", "F1 %", "Compilations", "CPU s"], rows, "batches")
    rows = [
        [name, f"{cell['doubt']['lowest']:.1f}", f"{cell['doubt']['rest']:.1f}"]
        for name, cell in (("CrossNER science", grown), ("Spanish names", fitted))
    ]
    run.write_table(["Sentences wrong, %", "Least confident tenth", "The rest"], rows, "confidence")


if __name__ == "__main__":
    launch("labelling", main)
