"""Lines of `index:value` pairs: LIBSVM multi-label, Extreme Classification and SVM^hmm."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.files import quote
from jssvm.datasets.tables.labels import binarize
from jssvm.runtime import limits

_SIZES_HEADER = re.compile(r"(\d+)\s+(\d+)\s+(\d+)")
_FIRST_PAIR = re.compile(r"(?<!\S)[^\s:]*:")
_LABEL_NUMBER = re.compile(r"\+?(\d+)(?:\.0*)?")
_QID = re.compile(r"qid:(\S+)\s*(.*)", re.IGNORECASE)


class _Row(NamedTuple):
    line: int
    labels: str
    pairs: str


def read_libsvm(
    path: Path, stream: Iterator[str], schema: Schema | None, *, index_base: int | None = None
) -> Dataset:
    rows = _split_rows(stream)
    n_features = n_labels = None
    if rows and not rows[0].pairs and (sizes := _SIZES_HEADER.fullmatch(rows[0].labels)):
        n_rows, n_features, n_labels = map(int, sizes.groups())
        rows = rows[1:]
        _check_sizes(n_rows, n_features, n_labels, len(rows))
        index_base = index_base or 0
    X, index_base = _features(rows, index_base, n_features, schema)
    on = [_label_numbers(row, n_labels) for row in rows]
    if schema is None:
        numbers = _label_range(on, n_labels)
        schema = {
            "task": "multilabel",
            "format": "libsvm",
            "n_features": X.shape[1],
            "n_labels": len(numbers),
            "label_names": [str(number) for number in numbers],
            "label_numbers": numbers,
            "index_base": index_base,
        }
    # A training file of another format numbers its labels by position.
    numbers = schema.get("label_numbers", range(schema["n_labels"]))
    Y = binarize(path, on, list(numbers)) if any(on) else None
    return Dataset(X, Y, "multilabel", None, schema.get("label_names"), schema)


def read_svmhmm(
    path: Path, stream: Iterator[str], schema: Schema | None, *, index_base: int | None = None
) -> Dataset:
    rows, qids = [], []
    for row in _split_rows(stream):
        if not (row.labels or row.pairs):
            continue
        match = _QID.fullmatch(row.pairs)
        if not match or not re.fullmatch(r"[^\s,]*", row.labels):
            raise ValueError(f"line {row.line}: expected TAG qid:SEQUENCE index:value ...")
        qids.append(match[1])
        rows.append(_Row(row.line, row.labels, match[2]))
    X, index_base = _features(rows, index_base, None, schema)
    spans = sequence_spans(qids, [row.line for row in rows], "qid")
    Y = None
    if schema is None or any(row.labels for row in rows):
        tags = _tags(rows, schema)
        Y = [tags[span] for span in spans]
    if schema is None:
        schema = {
            "task": "chain",
            "format": "svmhmm",
            "n_features": X.shape[1],
            "index_base": index_base,
            "text_tags": tags.dtype.kind == "U",
        }
    return Dataset([X[span] for span in spans], Y, "chain", schema=schema)


def sequence_spans(keys: list[str], lines: list[int], key_name: str) -> list[slice]:
    """The runs of equal keys. A key that comes back would silently split its sequence."""
    seen, starts = set(), [0]
    for key, run in groupby(keys):
        if key in seen:
            raise ValueError(
                f"line {lines[starts[-1]]}: {key_name} {key} comes back after another; "
                "keep the lines of a sequence together"
            )
        seen.add(key)
        starts.append(starts[-1] + len(list(run)))
    return [slice(start, stop) for start, stop in pairwise(starts)]


def _split_rows(stream: Iterable[str]) -> list[_Row]:
    rows = []
    for number, line in enumerate(stream, 1):
        text = " ".join(line.partition("#")[0].split())
        # A lone space is how a row with neither labels nor features is written.
        if text or line == " \n":
            pair = _FIRST_PAIR.search(text)
            split = pair.start() if pair else len(text)
            rows.append(_Row(number, text[:split].strip(), text[split:]))
    return rows


def _check_sizes(n_rows: int, n_features: int, n_labels: int, rows_found: int) -> None:
    limits.FEATURES.check(n_features, "the header's ")
    limits.LABELS.check(n_labels, "the header's ")
    if n_rows != rows_found:
        raise ValueError(
            f"the header promises {n_rows} rows but {rows_found} follow; "
            "correct it, or get a whole copy of the file"
        )


def _parse_pairs(rows: list[_Row]) -> sparse.csr_matrix:
    """The rows' features with their indices as written; bisection finds the row of an error."""
    from sklearn.datasets import load_svmlight_file

    text = io.BytesIO("".join(f"0 {row.pairs}\n" for row in rows).encode())
    try:
        return sparse.csr_matrix(load_svmlight_file(text, zero_based=True)[0])
    except (ValueError, OverflowError):
        if len(rows) == 1:
            raise _bad_pairs(rows[0]) from None
        _parse_pairs(rows[: len(rows) // 2])
        _parse_pairs(rows[len(rows) // 2 :])
        raise


def _sorted(pairs: str) -> str:
    def index(pair: str) -> int:
        digits = pair.partition(":")[0]
        return int(digits) if digits.isdecimal() else 0

    return " ".join(sorted(pairs.split(), key=index))


def _bad_pairs(row: _Row) -> ValueError:
    for pair in row.pairs.split():
        if not re.fullmatch(r"\d+:[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", pair):
            cause = f"expected index:value, such as 3:0.5, not {quote(pair)}"
            return ValueError(f"line {row.line}: {cause}")
    _check_largest_index(row)
    return ValueError(f"line {row.line}: a feature index comes twice; keep one of its values")


def _check_largest_index(row: _Row) -> None:
    limits.FEATURES.check(max(map(int, re.findall(r"(\d+):", row.pairs))), f"line {row.line}: ")


def _features(
    rows: list[_Row], base: int | None, declared: int | None, schema: Schema | None
) -> tuple[sparse.csr_matrix, int]:
    if not rows:
        raise ValueError("no rows")
    for row in rows:
        if row.pairs.startswith("qid"):
            raise ValueError(f"line {row.line}: qid marks sequences; give format=svmhmm")
    try:
        X = _parse_pairs(rows)
    except ValueError:
        # scikit-learn wants rising indices. Most files have them, and are spared the sorting.
        X = _parse_pairs([row._replace(pairs=_sorted(row.pairs)) for row in rows])

    def first_row(entries: np.ndarray) -> _Row:
        return rows[np.searchsorted(X.indptr, entries.argmax(), side="right") - 1]

    if (too_far := X.indices > limits.FEATURES.most).any():
        _check_largest_index(first_row(too_far))
    for name, wrong in (("NaN", np.isnan(X.data)), ("infinite", np.isinf(X.data))):
        if wrong.any():
            raise ValueError(
                f"line {first_row(wrong).line}: feature {X.indices[wrong.argmax()]} is {name}; "
                "give it a finite value or remove the row"
            )
    if not X.nnz and schema is None:
        raise ValueError("no features: no line has an index:value pair")
    if base is None:
        base = _index_base(X.indices, schema)
    if (below := X.indices < base).any():
        raise ValueError(
            f"line {first_row(below).line}: feature index 0, but indices were taken to start "
            "at 1; if they start at 0, give index_base=0, for the training file too"
        )
    indices = X.indices - base
    if declared is not None and (beyond := indices >= declared).any():
        raise ValueError(
            f"line {first_row(beyond).line}: a feature index is past the header's {declared} "
            "features; correct the header, or give index_base=1 if indices start at 1"
        )
    width = declared or int(indices.max(initial=0)) + 1
    X = sparse.csr_matrix((X.data, indices, X.indptr), shape=(len(rows), width))
    if schema is not None:
        # A feature that training never saw has weight zero, so dropping it loses nothing.
        X.resize(len(rows), schema["n_features"])
    return X, base


def _index_base(indices: np.ndarray, schema: Schema | None) -> int:
    if schema is not None and "index_base" in schema:
        return schema["index_base"]
    if (indices == 0).any():
        return 0
    if schema is None or indices.max(initial=0) == schema["n_features"]:
        return 1
    raise ValueError(
        "the training file had another format, and this one does not show whether its feature "
        "indices start at 0 or 1; give index_base=0 or index_base=1"
    )


def _label_numbers(row: _Row, declared: int | None) -> list[int]:
    numbers = []
    for text in filter(None, map(str.strip, row.labels.split(","))):
        match = _LABEL_NUMBER.fullmatch(text)
        if not match:
            raise ValueError(
                f"line {row.line}: expected the numbers of the labels that are on, from 0 up "
                f"and with commas between, not {quote(text)}"
            )
        number = int(match[1])
        limits.LABELS.check(number, f"line {row.line}: ")
        if declared is not None and number >= declared:
            raise ValueError(
                f"line {row.line}: label {number} is past the header's {declared} labels, "
                "which count from 0; correct the header"
            )
        numbers.append(number)
    return numbers


def _label_range(on: list[list[int]], declared: int | None) -> list[int]:
    seen = set().union(*on)
    if not seen:
        raise ValueError("no labels: start each line with the numbers of the labels that are on")
    return list(range(declared) if declared else range(min(1, *seen), max(seen) + 1))


def _tags(rows: list[_Row], schema: Schema | None) -> np.ndarray:
    for row in rows:
        if not row.labels:
            raise ValueError(f"line {row.line}: no label; put the tag before qid")
    tags = [row.labels for row in rows]
    numbered = all(re.fullmatch(r"[-+]?\d{1,18}(\.0*)?", tag) for tag in tags)
    if numbered and not (schema or {}).get("text_tags"):
        return np.array([int(tag.partition(".")[0]) for tag in tags])
    return np.array(tags)
