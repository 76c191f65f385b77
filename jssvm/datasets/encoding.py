"""From a table to features and labels, under a schema that other files can follow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.files import quote, warn
from jssvm.datasets.table import (
    Table,
    complete_column,
    find_columns,
    finite_columns,
    fold_word,
    is_id_name,
    numeric_column,
    require_columns,
    word_value,
)
from jssvm.runtime import limits


def to_dataset(
    table: Table, labels: Sequence[str], ignore: Sequence[str], schema: Schema | None
) -> Dataset:
    """Split a table as `labels` and `ignore` say or, given a schema, as the training file was."""
    if schema is None:
        schema = _infer_schema(table, labels, ignore)
        Y: np.ndarray | None = _labels(
            table, require_columns(table, schema["label_names"], "label")
        )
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


def _infer_schema(table: Table, labels: Sequence[str], ignore: Sequence[str]) -> Schema:
    label_columns = require_columns(table, labels, "label")
    ignored = require_columns(table, ignore, "ignored")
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
            limits.CATEGORIES.check(len(words), f"column {quote(table.names[column])}: ")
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
    called_id = is_id_name(name)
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
    if all(column is None for column in find_columns(table, names)):
        return None
    columns = require_columns(table, names, "label")
    if all(np.isnan(table.column(column)).all() for column in columns):
        return None
    return _labels(table, columns)


def _labels(table: Table, columns: list[int]) -> np.ndarray:
    limits.LABELS.check(len(columns))
    limits.DENSE_CELLS.check(len(table.lines) * len(columns))
    Y = np.empty((len(table.lines), len(columns)), dtype=np.int32)
    for label, column in enumerate(columns):
        values = numeric_column(table, column, "a label must be 0 or 1")
        wrong = np.flatnonzero((values != 0) & (values != 1))
        if len(wrong):
            raise ValueError(
                f"{table.place(wrong[0], column)}: a label must be 0 or 1, not "
                f"{values[wrong[0]]:g}; give each label a column of its own, and remove totals"
            )
        Y[:, label] = values
    return Y


def _indicators(table: Table, column: int, categories: list[str]) -> sparse.csc_matrix:
    """Not OneHotEncoder, which cannot match a word whatever its case, nor name its line."""
    values = complete_column(table, column)
    if column in table.words:
        words, codes = table.words[column], values.astype(int)
    else:
        distinct, codes = np.unique(values, return_inverse=True)
        words = [f"{value:.15g}" for value in distinct]
    exact = {word: place for place, word in enumerate(categories)}
    folded = {fold_word(word): place for word, place in exact.items()}
    places = np.array([exact.get(word, folded.get(fold_word(word), -1)) for word in words])[codes]
    for row in np.flatnonzero(places < 0)[:1]:
        warn(
            table.path,
            f"{table.place(row, column)}: the training file has no category "
            f"{quote(words[codes[row]])}, so it sets no feature",
        )
    rows = np.flatnonzero(places >= 0)
    shape = (len(values), len(categories))
    return sparse.csc_matrix((np.ones(len(rows)), (rows, places[rows])), shape=shape)


def _features(table: Table, schema: Schema) -> Any:
    is_sparse = sparse.issparse(table.cells)
    if not is_sparse:
        limits.DENSE_CELLS.check(len(table.lines) * schema["n_features"])
    blocks: list[Any] = []
    # Neighbouring columns that need no recoding are cut out together, which wide files need.
    unchanged: list[int] = []
    columns = require_columns(table, schema["columns"], "feature")
    for name, column in zip(schema["columns"], columns, strict=True):
        if name in schema["categories"]:
            block = _indicators(table, column, schema["categories"][name])
        elif table.words.get(column, ["0", "1"]) != ["0", "1"]:
            block = numeric_column(table, column, "expected a number")[:, None]
        else:
            unchanged.append(column)
            continue
        blocks += [
            finite_columns(table, unchanged),
            sparse.csc_matrix(block) if is_sparse else block,
        ]
        unchanged = []
    blocks.append(finite_columns(table, unchanged))
    if is_sparse:
        return sparse.hstack(blocks, format="csc").tocsr()
    dense = [block.toarray() if sparse.issparse(block) else block for block in blocks]
    return np.ascontiguousarray(np.hstack(dense))
