"""The labels of a table: a column for each, or one column that lists each row's tags."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jssvm.datasets.dataset import Schema
from jssvm.datasets.files import quote, quote_some, warn
from jssvm.datasets.tables.classes import read_classes
from jssvm.datasets.tables.table import (
    Table,
    column_numbers,
    find_columns,
    fold_name,
    label_value,
    require_columns,
)
from jssvm.datasets.tables.tags import tags_by_row
from jssvm.labels.unknown_marks import IGNORED, UNLABELLED, marks_outside
from jssvm.runtime import limits

_UNKNOWN_LABELS = {"?", "na", "n/a", "nan", "<na>", "null"}

_Columns = dict[int, list[str]]


def read_labels(
    table: Table, schema: Schema, *, required: bool, partial: bool
) -> np.ndarray | None:
    """[n, L], or None for a file to predict from, whose label columns are absent or empty."""
    names = [schema["tags"]] if "tags" in schema else schema["label_names"]
    if not required and all(column is None for column in find_columns(table, names)):
        return None
    columns = require_columns(table, names, "label")
    if not required and all(np.isnan(table.column(column)).all() for column in columns):
        return None
    if "tags" in schema:
        if partial:
            raise ValueError(
                "partial needs a column for each label, since a label that tags do not list is off"
            )
        return _tag_labels(table, columns[0], schema)
    _check_size(len(table.lines), len(columns))
    if "classes" in schema:
        return read_classes(table, columns, schema, partial=partial)
    values = [column_numbers(table, column, label_value) for column in columns]
    if partial and any((each == 0).any() and (each == -1).any() for each in values):
        values = [np.where(each == -1, IGNORED, each) for each in values]
    return np.stack(
        [_label(table, *pair, partial) for pair in zip(columns, values, strict=True)], 1
    )


def _tag_labels(table: Table, column: int, schema: Schema) -> np.ndarray:
    """A row that lists only −100 or −1 is unknown. Beside other tags, these numbers are padding."""
    rows = tags_by_row(table, column, schema)
    if not rows[-1] and fold_name(table.texts(0)[-1]) in ("total", "totals"):
        raise ValueError(f"line {table.lines[-1]}: remove the row of totals")
    marks = set(marks_outside(schema["label_names"]))
    Y = binarize(table.path, [set(row) - marks for row in rows], schema["label_names"])
    Y[[bool(row) and marks.issuperset(row) for row in rows]] = UNLABELLED
    return Y


def binarize(path: Path, on: Sequence[Iterable[Any]], labels: Sequence[Any]) -> np.ndarray:
    """[n, L] from the labels that are on in each row."""
    from sklearn.preprocessing import MultiLabelBinarizer

    _check_size(len(on), len(labels))
    if unknown := set().union(*on) - set(labels):
        names = quote_some([str(label) for label in sorted(unknown)])
        warn(path, f"left out labels that the training file does not have: {names}")
    binarizer = MultiLabelBinarizer(classes=labels, sparse_output=True)
    return binarizer.fit_transform(set(row) - unknown for row in on).astype(np.int32).toarray()


def unknown_as_blank(labels: _Columns) -> _Columns:
    return {
        column: ["" if fold_name(text) in _UNKNOWN_LABELS else text for text in texts]
        for column, texts in labels.items()
    }


def blanks_as_off(table: Table, labels: _Columns) -> _Columns:
    """The label columns that are only ticked where the label is on, with 0 for each blank."""
    values = {
        column: {label_value(word) if word else "" for word in map(fold_name, set(texts))}
        for column, texts in labels.items()
    }
    ticked = [column for column in labels if values[column] <= {"", 1}]
    with_blanks = [column for column in ticked if "" in values[column]]
    if len(ticked) == len(labels):
        blank_is_off = any(1 in values[column] for column in ticked)
    elif blank_is_off := any(1 in values[column] for column in with_blanks):
        names = quote_some([table.names[column] for column in with_blanks])
        warn(table.path, f"took blanks for off in {names}, though other labels are written out")
    return {
        column: [text if fold_name(text) else "0" for text in labels[column]]
        for column in (with_blanks if blank_is_off else [])
    }


def _check_size(rows: int, labels: int) -> None:
    limits.LABELS.check(labels)
    limits.DENSE_CELLS.check(rows * labels)


def _label(table: Table, column: int, values: np.ndarray, partial: bool) -> np.ndarray:
    missing, words = np.isnan(table.column(column)), table.words.get(column)
    unknown = missing | (values == IGNORED)
    for row in () if partial else np.flatnonzero(missing).tolist():
        raise ValueError(
            f"{table.place(row, column)}: missing label; fill it in, remove the row, or give "
            "partial=True (--partial) if it is unknown"
        )
    off = 0 if (values == 0).any() else -1
    wrong = np.flatnonzero((values != 1) & (values != off) & ~unknown)
    for row in wrong[:1]:
        if values[row] == -1:
            remedy = "write off as 0 in every row, or give partial=True if -1 means unknown"
        elif wrong.tolist() == [len(values) - 1] and values[row] == (values[:-1] == 1).sum():
            remedy = "remove the row of totals"
        else:
            remedy = "correct it or, if the column holds the names of labels, name it in tags"
        cell = table.texts(column)[row]
        raise ValueError(
            f"{table.place(row, column)}: a label must be 0 or 1, not "
            f"{quote(cell) if words else cell}; {remedy}"
        )
    return np.where(unknown, UNLABELLED, values == 1).astype(np.int32)
