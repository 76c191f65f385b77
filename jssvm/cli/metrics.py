"""How good predictions are. Every figure is a fraction, and an F1 with nothing to find is 0."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import sem
from sklearn.metrics import f1_score

from jssvm.datasets import Dataset


def measure(data: Dataset, found: Any) -> dict[str, Any]:
    """The figures that suit the data's task."""
    if data.task == "multilabel":
        # scikit-learn takes one column for two classes, of which only 1 is the label.
        labels = np.arange(data.Y.shape[1]) if data.Y.shape[1] > 1 else [1]
        return _by_example((found != data.Y).mean(axis=1)) | _f1(data.Y, found, labels)
    # As text, since a file's tags can be numbers where the model's are not.
    true_rows, rows = ([np.asarray(y).astype(str) for y in side] for side in (data.Y, found))
    truth, found = np.concatenate(true_rows), np.concatenate(rows)
    classes = np.union1d(truth, found)
    results = _by_example(np.array([np.mean(a != b) for a, b in zip(true_rows, rows, strict=True)]))
    results |= {"node_error": float(np.mean(truth != found))} | _f1(truth, found, classes)
    if data.task == "chain" and _are_bio(classes):
        wanted, given = _chunks(true_rows), _chunks(rows)
        results["chunk_f1"] = 2 * len(wanted & given) / (len(wanted) + len(given))
    return results


def top_labels(scores: np.ndarray, k: int) -> np.ndarray:
    """[n, k]: the columns of each row's highest scores, best first; all of them if fewer."""
    return np.argsort(-scores, axis=1, kind="stable")[:, :k]


def _by_example(losses: np.ndarray) -> dict[str, Any]:
    count = len(losses)
    return {
        "test_examples": count,
        "hamming_loss": float(losses.mean()),
        "hamming_loss_se": float(sem(losses)) if count > 1 else None,
        "subset_accuracy": float(np.mean(losses == 0)),
    }


def _f1(truth: np.ndarray, found: np.ndarray, labels: Any) -> dict[str, float]:
    return {
        f"{mean}_f1": float(f1_score(truth, found, labels=labels, average=mean, zero_division=0))
        for mean in ("micro", "macro")
    }


def _are_bio(classes: np.ndarray) -> bool:
    tags = set(classes.tolist()) - {"O"}
    return bool(tags) and all(tag in ("B", "I") or tag[:2] in ("B-", "I-") for tag in tags)


def _chunks(sequences: Sequence[np.ndarray]) -> set[tuple[int, int, int, str]]:
    """(sequence, start, end, type). As in conlleval, an I- that continues nothing opens a chunk.

    scikit-learn has no measure of chunks.
    """
    chunks = set()
    for index, tags in enumerate(sequences):
        start, kind = 0, None
        for position, tag in enumerate([*tags.tolist(), "O"]):
            if tag[0] == "I" and tag[2:] == kind:
                continue
            if kind is not None:
                chunks.add((index, start, position, kind))
            start, kind = position, None if tag == "O" else tag[2:]
    return chunks
