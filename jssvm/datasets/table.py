"""From named columns, whether ARFF or CSV, to features and labels."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from jssvm.datasets.dataset import (
    MAX_CATEGORIES,
    Dataset,
    Schema,
    check_dense_size,
    check_label_count,
)
from jssvm.datasets.files import quote, quote_some, warn

_TRUTH = {"false": 0.0, "true": 1.0, "no": 0.0, "yes": 1.0}
_ID_NAME = re.compile(r"(?i:|id|.*[ _.-]id|unnamed: 0)|.*[a-z]I[dD]")


@dataclass(frozen=True)
class Table:
    """Cells as ARFF holds them: a number, or a place in the column's list of words."""

    path: Path
    format: str
    names: list[str]
    cells: Any  # [rows, columns], dense or CSC; NaN where a value is missing
    words: dict[int, list[str]]  # for each nominal column
    lines: Sequence[int]  # where each row is in the file

    def column(self, column: int) -> np.ndarray:
        cells = self.cells[:, column]
        return cells.toarray().ravel() if sparse.issparse(cells) else cells

    def place(self, row: int, column: int) -> str:
        return f"line {self.lines[row]}, column {quote(self.names[column])}"


def fold_name(name: str) -> str:
    """A name without the differences of case, spacing and accent encoding that re-saving makes."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def word_value(word: str) -> float | None:
    """The number that a word stands for, if any."""
    try:
        return float(word)
    except ValueError:
        return _TRUTH.get(word.strip().lower())


def to_dataset(
    table: Table, labels: Sequence[str], ignore: Sequence[str], schema: Schema | None
) -> Dataset:
    """Split a table as `labels` and `ignore` say or, given a schema, as the training file was."""
    if schema is None:
        schema = _infer_schema(table, labels, ignore)
        Y: np.ndarray | None = _labels(table, _require(table, schema["label_names"], "label"))
    else:
        Y = _labels_if_present(table, schema["label_names"])
    categories = schema["categories"]
    feature_names = [
        feature
        for name in schema["columns"]
        for feature in (
            [f"{name}={word}" for word in categories[name]] if name in categories else [name]
        )
    ]
    X = _features(table, schema)
    return Dataset(X, Y, "multilabel", feature_names, list(schema["label_names"]), schema)


def _find(table: Table, wanted: Sequence[str]) -> list[int | None]:
    exact, folded = defaultdict(list), defaultdict(list)
    for column, name in enumerate(table.names):
        exact[name].append(column)
        folded[fold_name(name)].append(column)
    found: list[int | None] = []
    for name in wanted:
        matches = exact.get(name) or folded.get(fold_name(name), [])
        if len(matches) > 1:
            raise ValueError(f"{len(matches)} columns are named {quote(name)}; rename all but one")
        found.append(matches[0] if matches else None)
    return found


def _require(table: Table, wanted: Sequence[str], role: str) -> list[int]:
    found = _find(table, wanted)
    absent = [name for name, column in zip(wanted, found, strict=True) if column is None]
    if absent:
        raise ValueError(
            f"no {role} column named {quote_some(absent)}; check the spelling against the "
            f"file's columns, which are {quote_some(table.names)}"
        )
    return [column for column in found if column is not None]


def _infer_schema(table: Table, labels: Sequence[str], ignore: Sequence[str]) -> Schema:
    label_columns = _require(table, labels, "label")
    ignored = _require(table, ignore, "ignored")
    taken = {*label_columns, *ignored}
    if len(taken) < len(label_columns) + len(set(ignored)):
        raise ValueError("a column is named twice in labels and ignore; name each once")
    features = [
        column
        for column in range(len(table.names))
        if column not in taken and not _identifies_rows(table, column)
    ]
    if not features:
        raise ValueError("no features: every column is a label, an id or ignored")
    categories = {}
    for column in features:
        if not table.names[column]:
            raise ValueError(f"column {column + 1} has no name; give it one in the header")
        words = table.words.get(column, [])
        if any(word_value(word) is None for word in words):
            if len(words) > MAX_CATEGORIES:
                raise ValueError(
                    f"column {quote(table.names[column])} has {len(words):,} categories, past the "
                    f"limit of {MAX_CATEGORIES:,}; encode it as numbers or list it in ignore"
                )
            categories[table.names[column]] = words
    return {
        "task": "multilabel",
        "format": table.format,
        "n_features": len(features) + sum(len(words) - 1 for words in categories.values()),
        "n_labels": len(label_columns),
        "label_names": [table.names[column] for column in label_columns],
        "columns": [table.names[column] for column in features],
        "categories": categories,
    }


def _identifies_rows(table: Table, column: int) -> bool:
    """Whether a column differs in every row and is either called an id or made of text."""
    name = table.names[column]
    called_id = _ID_NAME.fullmatch(name) is not None
    is_text = any(word_value(word) is None for word in table.words.get(column, []))
    if not (called_id or is_text):
        return False
    values = table.column(column)
    if len(np.unique(values)) < len(values) or (values != np.round(values)).any():
        return False
    # Two rows differ by chance too often for that to say anything.
    if not called_id and len(values) <= 2:
        return False
    if not called_id:
        warn(table.path, f"left out column {quote(name)}, whose text differs in every row")
    return True


def _labels_if_present(table: Table, names: Sequence[str]) -> np.ndarray | None:
    if all(column is None for column in _find(table, names)):
        return None
    columns = _require(table, names, "label")
    if all(np.isnan(table.column(column)).all() for column in columns):
        return None
    return _labels(table, columns)


def _labels(table: Table, columns: list[int]) -> np.ndarray:
    check_label_count(len(table.lines), len(columns))
    Y = np.empty((len(table.lines), len(columns)), dtype=np.int32)
    for label, column in enumerate(columns):
        values = _numbers(table, column, "a label must be 0 or 1")
        wrong = np.flatnonzero((values != 0) & (values != 1))
        if len(wrong):
            raise ValueError(
                f"{table.place(wrong[0], column)}: a label must be 0 or 1, not "
                f"{values[wrong[0]]:g}; give each label a column of its own"
            )
        Y[:, label] = values
    return Y


def _complete_column(table: Table, column: int) -> np.ndarray:
    values = table.column(column)
    for row in np.flatnonzero(~np.isfinite(values))[:1]:
        raise _not_finite(table, row, column)
    return values


def _not_finite(table: Table, row: int, column: int) -> ValueError:
    if np.isnan(table.cells[row, column]):
        cause = "missing value or NaN; fill it in or remove the row"
    else:
        cause = "infinite value; replace it with a finite one or remove the row"
    return ValueError(f"{table.place(row, column)}: {cause}")


def _numbers(table: Table, column: int, rule: str) -> np.ndarray:
    values = _complete_column(table, column)
    if column not in table.words:
        return values
    words, codes = table.words[column], values.astype(int)
    numbers = np.array([word_value(word) for word in words], dtype=float)[codes]
    for row in np.flatnonzero(~np.isfinite(numbers))[:1]:
        raise ValueError(f"{table.place(row, column)}: {rule}, not {quote(words[codes[row]])}")
    return numbers


def _indicators(table: Table, column: int, categories: list[str]) -> sparse.csr_matrix:
    values = _complete_column(table, column)
    if column in table.words:
        words, codes = table.words[column], values.astype(int)
    else:
        distinct, codes = np.unique(values, return_inverse=True)
        words = [f"{value:.15g}" for value in distinct]
    exact = {word: place for place, word in enumerate(categories)}
    folded = {fold_name(word): place for word, place in exact.items()}
    places = np.array([exact.get(word, folded.get(fold_name(word), -1)) for word in words])[codes]
    for row in np.flatnonzero(places < 0)[:1]:
        warn(
            table.path,
            f"{table.place(row, column)}: the training file has no category "
            f"{quote(words[codes[row]])}, so it sets no feature",
        )
    rows = np.flatnonzero(places >= 0)
    shape = (len(values), len(categories))
    return sparse.csr_matrix((np.ones(len(rows)), (rows, places[rows])), shape=shape)


def _features(table: Table, schema: Schema) -> Any:
    is_sparse = sparse.issparse(table.cells)
    if not is_sparse:
        cells = len(table.lines) * schema["n_features"]
        check_dense_size("the features", cells, "use sparse ARFF or LIBSVM text")
    blocks: list[Any] = []
    # Neighbouring columns that need no recoding are cut out together, which wide files need.
    unchanged: list[int] = []
    columns = _require(table, schema["columns"], "feature")
    for name, column in zip(schema["columns"], columns, strict=True):
        if name in schema["categories"]:
            block = _indicators(table, column, schema["categories"][name])
        elif table.words.get(column, ["0", "1"]) != ["0", "1"]:
            block = _numbers(table, column, "expected a number")[:, None]
        else:
            unchanged.append(column)
            continue
        blocks += [_finite_columns(table, unchanged), block]
        unchanged = []
    blocks.append(_finite_columns(table, unchanged))
    if is_sparse:
        return sparse.hstack([sparse.csr_matrix(block) for block in blocks], format="csr")
    dense = [block.toarray() if sparse.issparse(block) else block for block in blocks]
    return np.ascontiguousarray(np.hstack(dense))


def _finite_columns(table: Table, columns: list[int]) -> Any:
    block = table.cells[:, columns]
    if not np.isfinite(block.data if sparse.issparse(block) else block).all():
        entries = sparse.coo_matrix(block)
        first = np.flatnonzero(~np.isfinite(entries.data))[0]
        raise _not_finite(table, entries.row[first], columns[entries.col[first]])
    return block
