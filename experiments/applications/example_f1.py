"""Does training for example-F1 raise it, beside training for Hamming loss?

python -m experiments.example_f1 [--datasets=scene,yeast,emotions] [--quick]
"""

from typing import Any

import numpy as np

from experiments import protocol
from experiments.common import Run, launch
from jssvm.estimators import MultiLabelSSVM

METHODS: dict[str, dict[str, Any]] = {
    "Hamming": {},
    "Hamming, tuned threshold": {},
    "F1": {"loss": "f1"},
    "F1, slack rescaling": {"loss": "f1", "rescaling": "slack"},
}
FOLDS = 3
VALUES_OF_C = 10 ** np.arange(-1.5, 4.1, 0.5)
PATIENCE = 2  # values of C past the best, after which the search ends
THRESHOLDS = 50  # quantiles of the held-out scores


def example_f1(truth: np.ndarray, found: np.ndarray) -> np.ndarray:
    """[n]: each example's F1, which is 1 if nothing is true and nothing found."""
    sizes = truth.sum(axis=1) + found.sum(axis=1)
    return np.where(sizes > 0, 2 * (truth * found).sum(axis=1) / np.maximum(sizes, 1), 1)


def choose(svm: Any, X: Any, Y: Any, threshold: bool, seed: int) -> tuple[float, float]:
    """The C, and the threshold on the max-marginals, of the best cross-validated example-F1."""
    fold, tried = np.random.default_rng(seed).permutation(len(Y)) % FOLDS, []
    for index, C in enumerate(VALUES_OF_C):
        scores = np.zeros(Y.shape)
        for held in fold == np.arange(FOLDS)[:, None]:
            # Each example has the price that it will have in the last fit.
            svm.set_params(C=C * np.mean(~held), tol=0.01).fit(X, Y, ~held)
            scores[held] = svm.decision_function(X[held])
        cuts = np.quantile(scores, np.linspace(0, 1, THRESHOLDS)) if threshold else [0.0]
        tried += [(example_f1(Y, scores > cut).mean(), index, cut) for cut in cuts]
        if index >= max(tried)[1] + PATIENCE:
            break
    _, index, cut = max(tried)
    return float(VALUES_OF_C[index]), float(cut)


def fit(*, dataset: str, edges: str, method: str, rows: int | None, seed: int) -> dict[str, Any]:
    from sklearn.preprocessing import StandardScaler

    (X, Y), (X_test, Y_test) = protocol.load(dataset)
    scaler = StandardScaler().fit(X[:rows])
    X, Y, X_test = scaler.transform(X[:rows]), Y[:rows], scaler.transform(X_test)
    svm, tuned = MultiLabelSSVM(edges=edges, **METHODS[method]), "threshold" in method
    C, cut = choose(svm, X, Y, tuned, seed)
    svm.set_params(C=C, tol=1e-3).fit(X, Y)
    found = svm.decision_function(X_test) > cut if tuned else svm.predict(X_test)
    f1, error = protocol.mean_and_error(100 * example_f1(Y_test, found))
    measured = {"f1": f1, "f1_error": error, "hamming": protocol.node_error(Y_test, found)}
    return measured | protocol.certificate(svm)


def main(run: Run) -> None:
    common = {"rows": 100 if run.quick else None, "seed": run.seed}
    models = [(edges, method) for edges in ("none", "full")[: 2 - run.quick] for method in METHODS]
    grid = [
        {"dataset": name, "edges": edges, "method": method} | common
        for edges, method in models
        for name in run.datasets
    ]
    cells = run.cells(fit, grid)
    run.write_json(cells)
    texts = [f"{c['f1']:.1f} ± {c['f1_error']:.1f} ({c['hamming']:.1f})" for c in cells]
    rows = zip(models, np.reshape(texts, (len(models), -1)), strict=True)
    run.write_table(
        ["Edges", "Trained for", *run.datasets], [[*model, *row] for model, row in rows]
    )


if __name__ == "__main__":
    launch("example_f1", main, datasets=["scene", "yeast", "emotions"], quick_datasets=["synth2"])
