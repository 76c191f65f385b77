"""CoNLL-2000 chunking: `ChainSSVM` against python-crfsuite, on the same window features."""

import time
from collections.abc import Sequence
from typing import Any

from absl import flags

import jssvm
from experiments import protocol
from experiments.common import Cell, Run, launch, new_figure
from experiments.crfsuite import require, train_and_tag

PRICE = flags.DEFINE_float("price", 0.1, "C divided by the number of sentences.")


def chunks(tags: Sequence[str]) -> set[tuple[str, int, int]]:
    """The (type, first, last) of each chunk. As in conlleval, a stray I-X starts one."""
    found: list[tuple[str, int, int]] = []
    for place, tag in enumerate(tags):
        if tag.startswith("I-") and place and tags[place - 1][2:] == tag[2:]:
            found[-1] = (*found[-1][:2], place)
        elif tag != "O":
            found.append((tag[2:], place, place))
    return set(found)


def chunk_f1(truth: Sequence[Sequence[str]], found: Sequence[Sequence[str]]) -> float:
    """F1 in %, where a chunk is right only if its type and both its ends are."""
    pairs = [(chunks(a), chunks(b)) for a, b in zip(truth, found, strict=True)]
    return 200 * sum(len(a & b) for a, b in pairs) / sum(len(a) + len(b) for a, b in pairs)


def sampled(dataset: str, sentences: int | None, seed: int) -> list[protocol.Labelled]:
    """So many training sentences, and all test sentences: F1 on a few is off by points."""
    train, test = protocol.load(dataset)
    return [protocol.sample(train, sentences, seed), test]


def _ssvm(tol: float, seed: int) -> Any:
    return jssvm.estimators.ChainSSVM(
        C=100.0, loss="hamming_count", tol=tol, random_state=seed, verbose=True
    )


def _measures(truth: Any, found: Any, seconds: float) -> Cell:
    accuracy = 100 - protocol.node_error(truth, found)
    return {"accuracy": accuracy, "f1": chunk_f1(truth, found), "fit_seconds": seconds}


def _fit_ssvm(*, sentences: int | None, price: float, tol: float, seed: int) -> Cell:
    (X, y), (X_test, y_test) = sampled("conll2000", sentences, seed)
    estimator = _ssvm(tol, seed).set_params(C=price * len(y))
    began = time.perf_counter()
    estimator.fit(X, y)
    seconds = time.perf_counter() - began
    return _measures(y_test, estimator.predict(X_test), seconds) | protocol.certificate(estimator)


def _fit_crfsuite(*, sentences: int | None, seed: int) -> Cell:
    (X, y), (X_test, y_test) = sampled("conll2000", sentences, seed)
    return _measures(y_test, *train_and_tag(X, y, X_test))


def ssvm(**settings: Any) -> Cell:
    """A fit from nothing, with the indexing of the features and compilation."""
    return protocol.with_peak_memory(_fit_ssvm, **settings)


def crfsuite(**settings: Any) -> Cell:
    """A CRF by L-BFGS, with CRFsuite's default settings."""
    return protocol.with_peak_memory(_fit_crfsuite, **settings)


def main(run: Run) -> None:
    require()
    data = {"sentences": 60 if run.quick else None, "seed": run.seed}
    settings = data | {"tol": 0.1 if run.quick else 1e-2}
    [ours] = run.cells(ssvm, [settings | {"price": PRICE.value}])
    [peer] = run.cells(crfsuite, [data])
    fits = {"ChainSSVM": ours, "python-crfsuite": peer}
    run.write_json(fits)
    columns = {
        "Token accuracy %": "accuracy",
        "Chunk F1 %": "f1",
        "Fit, s": "fit_seconds",
        "Peak GB": "peak_gigabytes",
    }
    rows = [[name, *(f"{fit[key]:.2f}" for key in columns.values())] for name, fit in fits.items()]
    run.write_table(["Model", *columns], rows)
    figure = new_figure(10, 2.8)
    for axes, (title, key) in zip(figure.subplots(1, 4), columns.items(), strict=True):
        bars = axes.bar(list(fits), [fit[key] for fit in fits.values()], color=["C0", "0.65"])
        axes.bar_label(bars, fmt="%.2f")
        axes.margins(y=0.12)
        axes.set_title(title)
    run.write_figure(figure)


if __name__ == "__main__":
    launch("chunking", main)
