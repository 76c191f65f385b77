"""The inputs of each row, as plain arrays that every side's environment can read."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from experiments.benchmarks.environments import Unavailable
from experiments.own_models import parsing
from jssvm import datasets, models

_QUICK_ROWS = 60
_PROBLEMS = 1024
_QUICK_NODES = 8192
_LEFT_OUT = ("shape", "digits")  # the known optimum of conll2002 is for the other token features


def work_file(name: str, folder: Path, quick: bool) -> Path:
    """The file that holds the inputs called `name`. It is written if it is missing.

    Real data has the name of its data set, with `-N` for the first N sequences or graphs, or the
    name `ocr-one`, `ocr-nine` or `trees`. Generated data is called `mrf-LABELS`, `grid-SIDE`,
    `synth-ROWS`, `labels-LABELS`, `images-SIDE`, `letters-SEQUENCES` or `words-SEQUENCES`.
    """
    path = folder / f"{name}.npz"
    if not path.exists():
        try:
            arrays = _arrays(name, quick)
        except OSError as error:
            raise Unavailable(f"no data for {name}: see docs/data.md") from error
        save(path, arrays)
    return path


def save(path: Path, arrays: Mapping[str, Any]) -> None:
    partial = path.with_suffix(".partial.npz")
    np.savez(partial, **arrays)
    partial.replace(path)


def _arrays(name: str, quick: bool) -> dict[str, np.ndarray]:
    kind, _, size = name.partition("-")
    if kind == "mrf":
        count, labels = _QUICK_ROWS if quick else _PROBLEMS, int(size)
        scores = np.random.default_rng(0).standard_normal((count, labels + 1, labels), np.float32)
        return {"node": scores[:, 0], "edge": np.triu(scores[:, 1:], 1)}
    if kind == "synth":
        return _table("", datasets.make_synth2(int(size) // (20 if quick else 1)), False)
    if kind == "grid":
        return _attractive_grid(int(size) // (8 if quick else 1))
    if kind == "labels":
        return _table("", _three_labels_on(int(size) // (5 if quick else 1)), quick)
    if kind == "images":
        side = int(size) // (8 if quick else 1)
        return _graphs("", datasets.make_grids(4, rows=side, columns=side, n_states=2), None, False)
    if kind in ("letters", "words"):
        sequences = _noisy_sequences(_QUICK_ROWS if quick else int(size), named=kind == "words")
        return _chains(*sequences, None, False)
    if kind == "trees":
        parts = [part[: _QUICK_ROWS if quick else None] for part in parsing.treebank()]
        return {"sentences": encoded(parts)}
    train, test = datasets.load(kind)
    if train.task == "multilabel":
        return _table("", train, quick) | (_table("test_", test, quick) if test else {})
    assert test
    if kind == "ocr":
        return _chains(*((train, test) if size == "one" else (test, train)), None, quick)
    first = int(size) if size else None
    if train.task == "chain":
        return _chains(train, test, first, quick)
    return _graphs("", train, first, quick) | _graphs("test_", test, None, quick)


def encoded(value: Any) -> np.ndarray:
    """JSON as bytes. An array of strings would pad each to the longest."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _attractive_grid(side: int) -> dict[str, np.ndarray]:
    """A grid with a random score for each pixel being on, and for each two neighbours agreeing."""
    rng, edges = np.random.default_rng(0), np.asarray(models.grid_edges(side, side))
    gain, agreement = rng.standard_normal(side**2, np.float32), rng.random(len(edges), np.float32)
    return {"gain": gain, "edges": edges, "agreement": agreement}


def _three_labels_on(labels: int, rows: int = 2000, words: int = 1000) -> datasets.Dataset:
    """Each label has ten words, and a row shows about half of those of its three labels."""
    rng = np.random.default_rng(0)
    on = rng.random((rows, labels)).argsort(axis=1)[:, :3]
    X, Y = np.zeros((rows, words), np.float32), np.zeros((rows, labels), np.int32)
    shown = rng.integers(words, size=(labels, 10))[on].reshape(rows, -1)
    np.put_along_axis(X, shown, rng.random(shown.shape) < 0.5, axis=1)
    np.put_along_axis(Y, on, 1, axis=1)
    return datasets.Dataset(scipy.sparse.csr_array(X), Y, "multilabel")


def _noisy_sequences(count: int, *, named: bool) -> tuple[datasets.Dataset, datasets.Dataset]:
    """Training and test sequences from a hidden Markov model with 26 states.

    A step has 128 noisy pixels, or 10 named features if `named`.
    """
    rng, states, length, total = np.random.default_rng(0), 26, 12, count + _QUICK_ROWS
    Y = rng.integers(states, size=(total, 1)) + rng.integers(4, size=(total, length)).cumsum(1)
    Y %= states
    if named:
        words = rng.integers(1000, size=(states, 10))[Y] + rng.geometric(0.01, (total, length, 10))
        X = [[{f"f{i}": str(word) for i, word in enumerate(step)} for step in x] for x in words]
    else:
        ink = rng.uniform(0.1, 0.4, (states, 128))[Y]
        X = list((rng.random(ink.shape) < ink).astype(np.float32))
    train, test = (
        datasets.Dataset(X[part], list(Y[part]), "chain")
        for part in (slice(count), slice(count, None))
    )
    return train, test


def _rows(count: int, quick: bool) -> slice:
    """All rows, or in a quick run a few evenly spaced ones, because the files are sorted."""
    return slice(None, None, max(count // _QUICK_ROWS, 1) if quick else 1)


def _table(prefix: str, data: datasets.Dataset, quick: bool) -> dict[str, np.ndarray]:
    rows = _rows(len(data.Y), quick)
    X, arrays = data.X[rows], {f"{prefix}Y": data.Y[rows]}
    if not scipy.sparse.issparse(X):
        return arrays | {f"{prefix}X": X}
    parts = ("data", "indices", "indptr", "shape")
    return arrays | {f"{prefix}X_{part}": getattr(X, part) for part in parts}


def _chains(
    train: datasets.Dataset, test: datasets.Dataset, count: int | None, quick: bool
) -> dict[str, np.ndarray]:
    """Concatenated sequences. Training classes count from 0, and any other is −1.

    With named features, X has a column for each name in "keys", and holds indices into "values".
    """
    arrays: dict[str, np.ndarray] = {}
    values: dict[str, int] = {}
    for prefix, X, Y in (("", train.X[:count], train.Y[:count]), ("test_", test.X, test.Y)):
        rows = _rows(len(Y), quick)
        nodes = [node for x in X[rows] for node in x]
        if isinstance(nodes[0], dict):
            kept = [key for key in nodes[0] if key not in _LEFT_OUT]
            keys = arrays.setdefault("keys", np.array(kept)).tolist()
            places = [[values.setdefault(node[key], len(values)) for key in keys] for node in nodes]
            arrays |= {f"{prefix}X": np.array(places, np.int32), "values": encoded(list(values))}
        else:
            arrays[f"{prefix}X"] = np.array(nodes)
        arrays[f"{prefix}Y"] = np.concatenate(Y[rows])
        arrays[f"{prefix}lengths"] = np.array([len(y) for y in Y[rows]])
    number = {label: state for state, label in enumerate(np.unique(arrays["Y"]))}
    return arrays | {y: np.array([number.get(c, -1) for c in arrays[y]]) for y in ("Y", "test_Y")}


def _graphs(
    prefix: str, data: datasets.Dataset, count: int | None, quick: bool
) -> dict[str, np.ndarray]:
    """Concatenated graphs, with their edge features if they have any."""
    if quick:
        count = min(_QUICK_NODES // len(data.Y[0]), _QUICK_ROWS // 6)
    (nodes, edges, *features), Y = zip(*data.X[:count], strict=True), data.Y[:count]
    dense = [x.toarray() if scipy.sparse.issparse(x) else x for x in nodes]
    parts = {"X": dense, "Y": Y, "edges": edges} | ({"features": features[0]} if features else {})
    arrays = {name: np.concatenate(part) for name, part in parts.items()}
    arrays |= {"lengths": np.array([*map(len, Y)]), "edge_counts": np.array([*map(len, edges)])}
    arrays["sparse"] = np.array(scipy.sparse.issparse(nodes[0]))
    return {prefix + name: array for name, array in arrays.items()}
