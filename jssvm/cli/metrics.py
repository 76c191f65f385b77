"""How good predictions are. Every figure is a fraction, and an F1 with nothing to find is 0."""

from typing import Any

import numpy as np
from scipy.stats import sem
from sklearn.metrics import f1_score, precision_recall_fscore_support

from jssvm.cli.report import label_name
from jssvm.datasets import Dataset
from jssvm.labels.entities import entities, entity_f1, mark_entities


def measure(data: Dataset, found: Any) -> dict[str, Any]:
    """The figures that suit the data's task. An unknown label does not count."""
    if data.task == "multilabel":
        # scikit-learn takes one column for two classes, of which only 1 is the label.
        labels = np.arange(data.Y.shape[1]) if data.Y.shape[1] > 1 else [1]
        known = data.Y >= 0
        truth, found = data.Y * known, found * known  # no figure counts a true negative
        results = _by_example((found != truth).sum(axis=1), known.sum(axis=1))
        names = data.label_names or range(len(labels))
        return results | _f1(truth, found, labels) | _per_label(truth, found, labels, names)
    if data.task == "multioutput":
        return _of_columns(data.Y, found, data.label_names or [])
    masks = [np.not_equal(np.asarray(y, object), np.array(None)) for y in data.Y]
    # As text, since a file's tags can be numbers where the model's are not.
    true_rows, rows = (
        [np.asarray(y)[known].astype(str) for y, known in zip(side, masks, strict=True)]
        for side in (data.Y, found)
    )
    truth, found = np.concatenate(true_rows), np.concatenate(rows)
    classes = np.union1d(truth, found)
    errors = [np.sum(a != b) for a, b in zip(true_rows, rows, strict=True)]
    results = _by_example(np.array(errors), np.array(list(map(len, rows))))
    results |= {"node_error": float(np.mean(truth != found))} | _f1(truth, found, classes)
    # An unknown tag leaves the ends of the chunks beside it unknown.
    if data.task == "chain" and mark_entities(classes) and all(map(np.all, masks)):
        wanted, given = entities(true_rows), entities(rows)
        results["chunk_f1"] = entity_f1(wanted, given)
        # A chunk has its type on each side that has it, and no class on the other.
        chunks = list(wanted | given)
        kinds = np.array([kind for *_, kind in chunks])
        truth, found = (np.where([c in s for c in chunks], kinds, " ") for s in (wanted, given))
        classes = np.unique(kinds)
    return results | _per_label(truth, found, classes, classes)


def _of_columns(Y: np.ndarray, found: np.ndarray, names: list[str]) -> dict[str, Any]:
    """Each class of each column counts as a label."""
    known, prefixes = np.not_equal(Y, np.array(None)), [label_name((name, "")) for name in names]
    truth, given = (np.char.add(prefixes, side.astype(str)) for side in (Y, found))
    wrong, classes = (truth != given) & known, np.union1d(truth[known], given[known])
    counts = zip(names, wrong.sum(axis=0).tolist(), known.sum(axis=0).tolist(), strict=True)
    return {
        **_by_example(wrong.sum(axis=1), known.sum(axis=1)),
        **_f1(truth[known], given[known], classes),
        "per_column": {name: 1 - errors / n if n else None for name, errors, n in counts},
        **_per_label(truth[known], given[known], classes, classes),
    }


def precision_at(truth: np.ndarray, scores: np.ndarray, k: int) -> dict[str, float]:
    """For each j up to k, the share of the examples' j highest scores whose labels are on."""
    if (truth < 0).any():
        raise ValueError("--top needs every label, and some are unknown")
    hits = np.take_along_axis(truth, top_labels(scores, k), axis=1).mean(axis=0)
    return {f"precision_at_{j}": float(hits[:j].mean()) for j in range(1, len(hits) + 1)}


def top_labels(scores: np.ndarray, k: int) -> np.ndarray:
    """[n, k]: the columns of each row's highest scores, best first; all of them if fewer."""
    return np.argsort(-scores, axis=1, kind="stable")[:, :k]


def _by_example(errors: np.ndarray, known: np.ndarray) -> dict[str, Any]:
    """From [n] counts of labels. An example with none known is left out."""
    if not known.any():
        raise ValueError("no example has a known label to evaluate against")
    losses = errors[known > 0] / known[known > 0]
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


def _per_label(truth: Any, found: Any, labels: Any, names: Any) -> dict[str, Any]:
    figures = precision_recall_fscore_support(
        truth, found, labels=labels, average=None, zero_division=0
    )
    table = {
        str(name): {"precision": float(p), "recall": float(r), "f1": float(f1), "support": int(n)}
        for name, p, r, f1, n in zip(names, *figures, strict=True)
    }
    return {"per_label": table}
