"""The figures of `jssvm evaluate`, as fractions. F1 is 0 if nothing is true or predicted."""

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
        truth, found = data.Y * known, found * known  # an unknown label becomes a true negative
        results = _by_example((found != truth).sum(axis=1), known.sum(axis=1))
        names = data.label_names or range(len(labels))
        return results | _f1(truth, found, labels) | _per_label(truth, found, labels, names)
    Y, per_column = data.Y, {}
    if data.task == "multioutput":  # a row counts as a sequence of classes COLUMN=CLASS
        names, known = data.label_names or [], np.not_equal(Y, np.array(None))
        prefixes = [label_name((name, "")) for name in names]
        Y, found = (np.char.add(prefixes, side.astype(str)) for side in (Y, found))
        shares = np.ma.array(found == Y, mask=~known).mean(axis=0).tolist()
        Y, per_column = np.where(known, Y, np.array(None)), dict(zip(names, shares, strict=True))
    masks = [np.not_equal(np.asarray(y, object), np.array(None)) for y in Y]
    # As text, since a file's tags can be numbers where the model's are not.
    true_rows, rows = (
        [np.asarray(y)[known].astype(str) for y, known in zip(side, masks, strict=True)]
        for side in (Y, found)
    )
    truth, found = np.concatenate(true_rows), np.concatenate(rows)
    classes = np.union1d(truth, found)
    errors = [np.sum(a != b) for a, b in zip(true_rows, rows, strict=True)]
    results = _by_example(np.array(errors), np.array(list(map(len, rows))))
    results |= (
        {"per_column": per_column} if per_column else {"node_error": float(np.mean(truth != found))}
    )
    results |= _f1(truth, found, classes)
    # An unknown tag leaves the ends of the chunks beside it unknown.
    if data.task == "chain" and mark_entities(classes) and all(map(np.all, masks)):
        wanted, given = entities(true_rows), entities(rows)
        results["chunk_f1"] = entity_f1(wanted, given)
        # Each chunk is one sample, whose class is its type, or blank on the side that lacks it.
        chunks = list(wanted | given)
        kinds = np.array([kind for *_, kind in chunks])
        truth, found = (np.where([c in s for c in chunks], kinds, " ") for s in (wanted, given))
        classes = np.unique(kinds)
    return results | _per_label(truth, found, classes, classes)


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
    """Figures from each example's counts of wrong and known labels."""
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
