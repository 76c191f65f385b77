"""Learning from partial labels and with hidden states, beside what one would do without them.

python -m experiments.applications.partial_labels [--datasets=scene,graph] [--methods=off] [--quick]
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from absl import app, flags

from experiments import protocol
from experiments.common import Cell, Run, launch
from jssvm.estimators import ChainSSVM, GraphSSVM, MultiLabelSSVM
from jssvm.labels.entities import entities, entity_f1

METHODS = flags.DEFINE_list("methods", None, "Only these rows, such as partial,off,4.")

PRICE = 0.1  # C / n for chunks and letters, as with full labels in the other experiments
FOLDS = 3  # of every search for C
IMAGES = 30  # of the horses
TOL, QUICK_TOL = 0.01, 0.1
QUICK_EXAMPLES, QUICK_IMAGES, QUICK_NODES = 60, 2, 300
_NAMES = {
    "full": "all labels",
    "partial": "partial labels",
    "reward": "partial labels, with one reward for agreeing",
    "off": "unknown as off",
    "dropped": "only what is labelled",
    "logistic": "logistic regression on the labelled nodes",
}


def planted_partition(
    nodes: int, seed: int, classes: int = 3, degree: int = 6, alike: float = 0.85, width: int = 20
) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    """A graph in which a share `alike` of the edges joins nodes of one class, and its classes.

    A node's features are standard normal around its class's own unit vector.
    """
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=nodes)
    features = np.eye(classes, width)[y] + random.normal(size=(nodes, width))
    pairs = random.integers(nodes, size=(4 * classes * degree * nodes, 2))
    chance = np.where(y[pairs[:, 0]] == y[pairs[:, 1]], 1, (1 - alike) / alike / (classes - 1))
    kept = (pairs[:, 0] != pairs[:, 1]) & (random.random(len(pairs)) < chance / chance.max())
    return (features, pairs[kept][: degree * nodes // 2]), y


def _hide(Y: Any, share: float, seed: int) -> list[np.ndarray]:
    """For each example, which of its labels are hidden."""
    random = np.random.default_rng(seed)
    return [random.random(len(y)) < share for y in Y]


def _examples(method: str, X: Any, Y: Any, hidden: Any) -> tuple[Any, Any]:
    """What the method trains on. "dropped" keeps only the examples with every label."""
    if method == "full":
        return X, Y
    if method == "dropped":
        kept = [i for i, mask in enumerate(hidden) if not mask.any()]
        return [X[i] for i in kept], [Y[i] for i in kept]
    blank: Any = None if method == "partial" else 0
    return X, [np.where(mask, blank, y) for y, mask in zip(Y, hidden, strict=True)]


def _fit(estimator: Any) -> Cell:
    names = "C", "status", "primal", "dual", "n_iter"
    return {name: getattr(estimator, f"{name}_") for name in names}


def tuned_logistic(features: np.ndarray, y: np.ndarray) -> Any:
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV

    grid = {"C": np.logspace(-3, 2, 6)}
    return GridSearchCV(LogisticRegression(max_iter=1000), grid, cv=FOLDS).fit(features, y)


def labels(*, dataset: str, method: str, quick: bool, seed: int) -> Cell:
    """Half of the entries of the label matrix are hidden."""
    from sklearn.metrics import f1_score

    (X, Y), (X_test, Y_test) = protocol.load(dataset)
    X, Y = (np.array(part) for part in _examples(method, X, Y, _hide(Y, 0.5, seed)))
    if not len(Y):
        return {"result": "no row has every label"}
    settings = {"C": 100, "tol": QUICK_TOL} if quick else {"C": "auto", "tol": TOL}
    estimator = MultiLabelSSVM(cv=FOLDS, random_state=seed, **settings).fit(X, Y)
    found = estimator.predict(X_test)
    error, f1 = 100 * np.mean(found != Y_test), 100 * f1_score(Y_test, found, average="micro")
    result = f"Hamming loss {error:.2f}%, micro-F1 {f1:.1f}"
    return {"error": error, "f1": f1, "examples": len(Y), "result": result} | _fit(estimator)


def chunks(*, dataset: str, method: str, quick: bool, seed: int) -> Cell:
    """70% of the tags are hidden."""
    size = QUICK_EXAMPLES if quick else None
    (X, Y), (X_test, Y_test) = (
        protocol.sample(part, size, seed) for part in protocol.load(dataset)
    )
    X, Y = _examples(method, X, Y, _hide(Y, 0.7, seed))
    if not len(Y):
        return {"result": "no sentence has every tag"}
    settings: Any = {"C": PRICE * len(Y), "tol": QUICK_TOL if quick else TOL, "random_state": seed}
    estimator = ChainSSVM(loss="hamming_count", **settings).fit(X, Y)
    found = estimator.predict(X_test)
    error = protocol.node_error(Y_test, found)
    f1 = 100 * entity_f1(entities(Y_test), entities(found))
    result = f"tags right {100 - error:.2f}%, chunk F1 {f1:.2f}"
    return {"error": error, "f1": f1, "examples": len(Y), "result": result} | _fit(estimator)


def pixels(*, dataset: str, method: str, quick: bool, seed: int) -> Cell:
    """95% of the pixels are hidden. "Off" is the background."""
    train, test = protocol.load(dataset)
    X, Y = (part[: QUICK_IMAGES if quick else IMAGES] for part in train)
    X_test, Y_test = (part[: QUICK_IMAGES if quick else None] for part in test)
    hidden, fit = _hide(Y, 0.95, seed), {}
    if method == "logistic":
        known = ~np.hstack(hidden)
        model = tuned_logistic(np.vstack([x[0] for x in X])[known], np.hstack(Y)[known])
        found = [model.predict(x[0]) for x in X_test]
    else:
        tol = QUICK_TOL if quick else TOL
        estimator = GraphSSVM(C=100, attractive=True, tol=tol, random_state=seed)
        found = estimator.fit(*_examples(method, X, Y, hidden)).predict(X_test)
        fit = _fit(estimator)
    error = protocol.node_error(Y_test, found)
    return {"error": error, "result": f"pixels right {100 - error:.1f}%"} | fit


def graph(*, dataset: str, method: str, quick: bool, seed: int) -> Cell:
    """5% of the nodes of one graph are labelled, and the others are the test."""
    (features, edges), y = planted_partition(QUICK_NODES if quick else 2000, seed)
    [hidden], fit = _hide([y], 0.8 if quick else 0.95, seed + 1), {}
    if method == "logistic":
        found = tuned_logistic(features[~hidden], y[~hidden]).predict(features)
    else:
        settings: Any = (
            {"C": PRICE / len(y), "tol": QUICK_TOL} if quick else {"C": "auto", "tol": TOL}
        )
        settings |= {"symmetric": True, "cv": FOLDS, "agreement": None}
        estimator = GraphSSVM(
            random_state=seed, **{"C": "auto"} if method == "reward" else settings
        )
        known = [np.where(hidden, np.array(None), y)]
        if method != "dropped":
            estimator.fit([(features, edges)], known)
        else:
            among = (np.cumsum(~hidden) - 1)[edges[~hidden[edges].any(axis=1)]]
            estimator.fit([(features[~hidden], among)], [y[~hidden]])
        [found], fit = estimator.predict([(features, edges)], known=known), _fit(estimator)
    error = 100 * np.mean(found[hidden] != y[hidden])
    return {"error": error, "result": f"other nodes right {100 - error:.1f}%"} | fit


def letters(*, dataset: str, method: str, quick: bool, seed: int) -> Cell:
    """Nine folds with every label, and `method` hidden states for each letter."""
    size = QUICK_EXAMPLES if quick else None
    (X_test, Y_test), (X, Y) = (protocol.sample(p, size, seed) for p in protocol.load(dataset, 1))
    settings: Any = {"C": PRICE * len(Y), "tol": QUICK_TOL if quick else TOL, "random_state": seed}
    estimator = ChainSSVM(loss="hamming_count", hidden_states=int(method), **settings).fit(X, Y)
    error = protocol.node_error(Y_test, estimator.predict(X_test))
    return {"error": error, "result": f"letters wrong {error:.2f}%"} | _fit(estimator)


class Study(NamedTuple):
    row: Callable[..., Cell]
    methods: tuple[str, ...]


_FOUR = "full", "partial", "off", "dropped"
STUDIES = {
    "scene": Study(labels, _FOUR),
    "yeast": Study(labels, _FOUR),
    "graph": Study(graph, ("reward", "partial", "dropped", "logistic")),
    "horses": Study(pixels, ("full", "partial", "off", "logistic")),
    "conll2000": Study(chunks, ("full", "partial", "dropped")),
    "ocr": Study(letters, ("1", "2", "4")),
}


def main(run: Run) -> None:
    for name in set(run.datasets) - STUDIES.keys():
        raise app.UsageError(f"there is no study of {name}: choose from {', '.join(STUDIES)}")
    cells: list[Cell] = []
    for name in run.datasets:
        methods = [m for m in STUDIES[name].methods if m in (METHODS.value or [m])]
        shared = {"dataset": name, "quick": run.quick, "seed": run.seed}
        cells += run.cells(STUDIES[name].row, [shared | {"method": method} for method in methods])
    run.write_json(cells)
    rows = [
        [
            cell["dataset"],
            _NAMES.get(cell["method"], f"hidden_states={cell['method']}"),
            cell["result"],
            f"{cell['C']:.3g}" if "C" in cell else "",
            cell.get("status", ""),
            f"{cell['cpu_seconds']:.0f}",
        ]
        for cell in cells
    ]
    run.write_table(["Data", "Trained on", "Test", "C", "Status", "CPU s"], rows)


if __name__ == "__main__":
    launch("partial_labels", main, datasets=list(STUDIES), quick_datasets=["graph"])
