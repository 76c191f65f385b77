"""The inputs of each row, as plain arrays that every side's environment can read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from experiments.benchmarks.environments import Unavailable
from jssvm import datasets

_QUICK_ROWS = 60
_PROBLEMS = 1024


def work_file(name: str, folder: Path, quick: bool) -> Path:
    """The file for a data set's name, `ocr-one`, `ocr-nine`, `mrf-LABELS` or `synth-ROWS`."""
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
    train, test = datasets.load(kind)
    if kind == "ocr":
        assert test
        train, test = (train, test) if size == "one" else (test, train)
        return _chains(train, test, quick)
    return _table("", train, quick) | (_table("test_", test, quick) if test else {})


def _rows(count: int, quick: bool) -> slice:
    """Every row, or a few from all over, as the files are sorted."""
    return slice(None, None, count // _QUICK_ROWS if quick else 1)


def _table(prefix: str, data: datasets.Dataset, quick: bool) -> dict[str, np.ndarray]:
    rows = _rows(len(data.Y), quick)
    X, arrays = data.X[rows], {f"{prefix}Y": data.Y[rows]}
    if not scipy.sparse.issparse(X):
        return arrays | {f"{prefix}X": X}
    parts = ("data", "indices", "indptr", "shape")
    return arrays | {f"{prefix}X_{part}": getattr(X, part) for part in parts}


def _chains(train: datasets.Dataset, test: datasets.Dataset, quick: bool) -> dict[str, np.ndarray]:
    """Concatenated sequences. Training classes count from 0, and any other is −1."""
    arrays = {}
    for prefix, data in (("", train), ("test_", test)):
        rows = _rows(len(data.Y), quick)
        arrays[f"{prefix}X"] = np.concatenate(data.X[rows])
        arrays[f"{prefix}Y"] = np.concatenate(data.Y[rows])
        arrays[f"{prefix}lengths"] = np.array([len(y) for y in data.Y[rows]])
    number = {label: state for state, label in enumerate(np.unique(arrays["Y"]))}
    return arrays | {y: np.array([number.get(c, -1) for c in arrays[y]]) for y in ("Y", "test_Y")}
