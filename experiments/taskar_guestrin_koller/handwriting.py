"""Handwriting recognition, as in Taskar, Guestrin and Koller: train on one fold, test on nine."""

from typing import Any

import numpy as np
from absl import flags

from experiments import protocol
from experiments.common import Cell, Run, launch, new_figure
from experiments.taskar_guestrin_koller import ocr
from jssvm.estimators import ChainCRF, ChainSSVM, MulticlassSVM

FOLDS = flags.DEFINE_integer("folds", 10, "How many of the folds to train on, in turn.", 1, 10)

# (model, kernel): character error in %. The sources are in docs/results/sequences.md.
PUBLISHED = {
    ("SVM", "linear"): 28.6,
    ("SVM", "quadratic"): None,
    ("SVM", "cubic"): None,
    ("CRF", "linear"): None,
    ("M3N", "linear"): 20.0,
    ("M3N", "quadratic"): 13.0,
    ("M3N", "cubic"): 13.0,
}
QUICK_METHODS = [("SVM", "linear"), ("CRF", "linear"), ("M3N", "quadratic")]


def fit(*, model: str, kernel: str, fold: int, words: int | None, tol: float, seed: int) -> Cell:
    """Chooses C on a fifth of the training words, trains on all of them, and tests."""
    (X, y), test = (protocol.sample(part, words, seed) for part in protocol.load("ocr", fold))
    X_test, y_test = test
    held, prices = protocol.held_out(len(y), seed), ocr.prices_for(kernel)
    options: dict[str, Any] = ocr.KERNELS[kernel] | {"tol": tol, "random_state": seed}
    estimator: Any
    if model == "SVM":
        estimator, held = MulticlassSVM(**options), np.repeat(held, list(map(len, y)))
        X, y, X_test = (np.concatenate(part) for part in (X, y, X_test))
    elif model == "CRF":
        estimator, prices = ChainCRF(**options), [0.1, 0.3, 1.0, 3.0]
    else:
        estimator = ChainSSVM(loss="hamming_count", **options)
    choice = protocol.choose_price(estimator, X, y, held, prices[:2] if words else prices)
    estimator.set_params(C=choice["price"] * len(y)).fit(X, y)
    error = protocol.node_error(y_test, estimator.predict(X_test))
    return {"error": error} | choice | protocol.certificate(estimator)


def main(run: Run) -> None:
    methods = QUICK_METHODS if run.quick else list(PUBLISHED)
    shared = {"words": 60, "tol": 0.1} if run.quick else {"words": None, "tol": 1e-2}
    grid = [
        {"model": model, "kernel": kernel, "fold": fold, "seed": run.seed} | shared
        for fold in range(1 if run.quick else FOLDS.value)
        for model, kernel in methods
    ]
    cells = run.cells(fit, grid)
    run.write_json(cells)
    by_method = {method: cells[index :: len(methods)] for index, method in enumerate(methods)}
    header = ["Model", "Kernel", "Character error %", "Published", "Median C / n", "Largest gap"]
    rows = [
        [
            *method,
            protocol.summary([cell["error"] for cell in folds]),
            "" if PUBLISHED[method] is None else f"{PUBLISHED[method]:g}",
            f"{np.median([cell['price'] for cell in folds]):g}",
            f"{max(cell['gap'] for cell in folds):.2%}",
        ]
        for method, folds in by_method.items()
    ]
    run.write_table(header, rows)
    run.write_figure(chart(by_method))


def chart(by_method: dict[tuple[str, str], list[Cell]]) -> Any:
    figure = new_figure(7.5, 3.8)
    axes = figure.subplots()
    names = [f"{model}\n{kernel}" for model, kernel in by_method]
    errors = [[cell["error"] for cell in folds] for folds in by_method.values()]
    means, spreads = zip(*map(protocol.mean_and_error, errors), strict=True)
    colours = [{"SVM": "C1", "CRF": "C2", "M3N": "C0"}[model] for model, _ in by_method]
    bars = axes.bar(names, means, yerr=spreads, color=colours)
    axes.bar_label(bars, fmt="%.1f", label_type="center", color="white")
    published = [PUBLISHED[method] or np.nan for method in by_method]
    axes.plot(names, published, "kD", label="published")
    axes.set(ylabel="character error, %", title="Handwriting: trained on one fold, tested on nine")
    axes.legend()
    return figure


if __name__ == "__main__":
    launch("handwriting", main)
