"""Graphs with few labelled nodes: what `GraphSSVM` gains from the edges, if they say anything.

python -m experiments.few_labels [--datasets=documents,webkb] [--quick]
"""

import time
from typing import Any

import numpy as np
import scipy.sparse
from absl import app

from experiments import protocol
from experiments.applications.partial_labels import planted_partition, tuned_logistic
from experiments.common import Cell, Run, launch
from jssvm.estimators import GraphSSVM

NODES, VOCABULARY, QUICK_NODES = 3000, 1500, 600
WORDS, TOPICAL = 20, 0.3  # of a document: from 150 of them, logistic regression gets half right
SEEDS = 3
# `alike` is the share of edges within a class, which chance alone would make 1 / classes.
ROWS: dict[str, list[dict[str, Any]]] = {
    "documents": [
        *({"classes": classes, "alike": 0.8, "labelled": 0.05} for classes in (3, 5, 7)),
        *({"classes": 5, "alike": alike, "labelled": 0.05} for alike in (0.2, 0.02)),
    ],
    "webkb": [{"labelled": 0.05}, {"labelled": 0.2}],
}
_COLUMNS = {
    "logistic": "Logistic regression",
    "alone": "Node weights alone",
    "free": "`predict(X)`",
    "known": "With `known=y`",
}


def linked_documents(
    nodes: int, seed: int, classes: int, alike: float, vocabulary: int = VOCABULARY
) -> tuple[tuple[scipy.sparse.csr_array, np.ndarray], np.ndarray]:
    """A `planted_partition` whose nodes are bags of words, and its classes.

    A share `TOPICAL` of a node's words come from its class's own part of the vocabulary.
    """
    (_, edges), y = planted_partition(nodes, seed, classes, alike=alike)
    random, shape = np.random.default_rng([seed, 1]), (nodes, WORDS)
    topical = random.integers(vocabulary // classes, size=shape) * classes + y[:, None]
    general = random.integers(vocabulary, size=shape)
    words = np.where(random.random(shape) < TOPICAL, topical, general).ravel()
    places = np.arange(nodes).repeat(WORDS), words
    return (scipy.sparse.csr_array((np.ones(len(words)), places), (nodes, vocabulary)), edges), y


def fit(*, dataset: str, labelled: float, quick: bool, seed: int, **generated: Any) -> Cell:
    """The percentage of the unlabelled nodes that each method gets right."""
    if dataset == "webkb":
        train, test = protocol.load(dataset)
        X, Y = train[0] + test[0], train[1] + test[1]
    else:
        graph, classes = linked_documents(QUICK_NODES if quick else NODES, seed, **generated)
        X, Y = [graph], [classes]
    features = scipy.sparse.vstack([scipy.sparse.csr_array(x[0]) for x in X], "csr")
    y = np.concatenate(Y)
    hidden = np.random.default_rng([seed, 2]).permutation(len(y)) >= labelled * len(y)
    known = np.split(np.where(hidden, np.array(None), y), np.cumsum(list(map(len, Y)))[:-1])
    began = time.process_time()
    svm = GraphSSVM(C="auto").fit(X, known)
    found = {"known": svm.predict(X, known=known)}
    seconds = time.process_time() - began
    found |= {
        "free": svm.predict(X),
        "alone": svm.classes_[np.argmax(features @ svm.coef_.T + svm.intercept_, axis=1)],
        "logistic": tuned_logistic(features[~hidden], y[~hidden]).predict(features),
    }
    right = {name: 100 * np.mean((np.hstack(own) == y)[hidden]) for name, own in found.items()}
    return right | {"agreement": getattr(svm, "agreement_", None), "seconds": seconds}


def main(run: Run) -> None:
    if unknown := set(run.datasets) - set(ROWS):
        raise app.UsageError(f"--datasets takes {' and '.join(ROWS)}, not {', '.join(unknown)}")
    table, seeds = [], range(run.seed, run.seed + (1 if run.quick else SEEDS))
    for name in run.datasets:
        for row in ROWS[name][: 1 if run.quick else None]:
            shared = {"dataset": name, "quick": run.quick, **row}
            cells = run.cells(fit, [shared | {"seed": seed} for seed in seeds])
            about = (
                f"{row['classes']} classes, {row['alike']:.0%} alike" if "alike" in row else name
            )
            means = [f"{np.mean([cell[key] for cell in cells]):.1f}" for key in _COLUMNS]
            rewards = ", ".join(str(cell["agreement"]) for cell in cells)
            seconds = max(cell["seconds"] for cell in cells)
            table.append([about, f"{row['labelled']:.0%}", *means, rewards, f"{seconds:.0f}"])
    run.write_json(list(run.used.values()))
    run.write_table(["Graph", "Labelled", *_COLUMNS.values(), "`agreement_`", "Most CPU s"], table)


if __name__ == "__main__":
    launch("few_labels", main, datasets=list(ROWS), quick_datasets=["documents"])
