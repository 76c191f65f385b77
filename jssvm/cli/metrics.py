"""How good predictions are. Every figure is a fraction, and an F1 with nothing to find is 0."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jssvm.datasets import Dataset


def measure(data: Dataset, found: Any) -> dict[str, Any]:
    """The figures that suit the data's task."""
    if data.task == "multilabel":
        truth, found = data.Y.astype(bool), found.astype(bool)
        hits, sizes = (truth & found).sum(0), truth.sum(0) + found.sum(0)
        return _by_example((truth != found).mean(axis=1)) | _f1(hits, sizes)
    # As text, since a file's tags can be numbers where the model's are not.
    true_rows, rows = ([np.asarray(y).astype(str) for y in side] for side in (data.Y, found))
    classes, codes = np.unique(np.concatenate([*true_rows, *rows]), return_inverse=True)
    true_codes, found_codes = codes.reshape(2, -1)
    right = true_codes == found_codes
    results = _by_example(np.array([np.mean(a != b) for a, b in zip(true_rows, rows, strict=True)]))
    results["node_error"] = float(np.mean(~right))
    results |= _f1(np.bincount(true_codes[right], minlength=len(classes)), np.bincount(codes))
    if data.task == "chain" and _are_bio(classes):
        wanted, given = _chunks(true_rows), _chunks(rows)
        results["chunk_f1"] = 2 * len(wanted & given) / (len(wanted) + len(given))
    return results


def _by_example(losses: np.ndarray) -> dict[str, Any]:
    count = len(losses)
    return {
        "test_examples": count,
        "hamming_loss": float(losses.mean()),
        "hamming_loss_se": float(losses.std(ddof=1) / math.sqrt(count)) if count > 1 else None,
        "subset_accuracy": float(np.mean(losses == 0)),
    }


def _f1(hits: np.ndarray, sizes: np.ndarray) -> dict[str, float]:
    """From each label's true positives, and its true plus its predicted occurrences."""
    return {
        "micro_f1": float(2 * hits.sum() / max(sizes.sum(), 1)),
        "macro_f1": float(np.mean(2 * hits / np.maximum(sizes, 1))),
    }


def _are_bio(classes: np.ndarray) -> bool:
    tags = set(classes.tolist()) - {"O"}
    return bool(tags) and all(tag in ("B", "I") or tag[:2] in ("B-", "I-") for tag in tags)


def _chunks(sequences: Sequence[np.ndarray]) -> set[tuple[int, int, int, str]]:
    """(sequence, start, end, type). As in conlleval, an I- that continues nothing opens a chunk."""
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
