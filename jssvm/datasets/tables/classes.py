"""Label columns that hold classes, such as a queue or a priority, and not just on and off."""

import re

import numpy as np

from jssvm.datasets.dataset import Schema
from jssvm.datasets.files import quote, quote_some, warn
from jssvm.datasets.tables.table import Table, category_key, column_numbers, label_value
from jssvm.labels.unknown_marks import IGNORED, MARKS
from jssvm.runtime import limits

_FEWEST_OTHERS = 2  # one cell beside on and off is more likely a typo, or a row of totals
_DOUBTFUL_SHARE = 0.05  # classes in a smaller share of the rows may still be typos
_MANY_CLASSES = 10  # more classes, with under 2 rows each, are amounts or identifiers


def label_classes(table: Table, columns: list[int]) -> dict[str, list[str]] | None:
    """Each column's classes; None if all columns are binary labels."""
    holding = [column for column in columns if _holds_classes(table, column)]  # each may warn
    if not holding:
        return None
    return {table.names[column]: _classes(table, column) for column in columns}


def _holds_classes(table: Table, column: int) -> bool:
    values, cells = column_numbers(table, column, label_value), table.column(column)
    present = ~np.isnan(cells)
    others = present & ~np.isin(values, (0, 1, *MARKS))
    if column in table.nominal:  # the file declares them, so they are no mistake
        declared = set(map(label_value, table.words[column]))
        return not (declared <= {0, 1, *MARKS} and not {0, 1, -1} <= declared)
    are_fractions = np.any(values[np.isfinite(values)] % 1)
    if others.sum() < _FEWEST_OTHERS or are_fractions or len(np.unique(cells[present])) < 2:
        return False
    if others.sum() < _DOUBTFUL_SHARE * present.sum():
        row = int(others.argmax())
        warn(
            table.path,
            f"{table.place(row, column)}: took {quote(table.texts(column)[row])} for a class of "
            "its own, though nearly every label in the column is on or off",
        )
    return True


def _classes(table: Table, column: int) -> list[str]:
    name, texts = quote(table.names[column]), [text for text in table.texts(column) if text]
    classes = sorted(set(texts) - {str(IGNORED)})
    if len(classes) > max(_MANY_CLASSES, len(texts) / 2):
        raise ValueError(
            f"the label column {name} has {len(classes)} values in {len(texts)} rows, such as "
            f"{quote_some(classes[:2])}; classes must repeat; if it lists labels, name it in tags"
        )
    limits.CLASSES.check(len(classes), f"column {name}: ")
    known = set(map(category_key, classes))
    for text in classes:
        parts = set(map(category_key, re.split("[,;|]", text)))
        if len(parts) > 1 and parts & known:
            advice = f"if column {name} lists labels, name it in tags and not in labels"
            warn(table.path, f"took {quote(text)} for one class; {advice}")
            break
    return classes


def read_classes(table: Table, columns: list[int], schema: Schema, *, partial: bool) -> np.ndarray:
    """[n, m] of text, spelt as in the training file, with None for an unknown label."""
    Y = np.empty((len(table.lines), len(columns)), object)
    for place, (name, column) in enumerate(zip(schema["label_names"], columns, strict=True)):
        classes, texts = schema["classes"][name], table.texts(column)
        if "" in texts and not partial:
            raise ValueError(
                f"{table.place(texts.index(''), column)}: missing label; fill it in, with a word "
                "such as none if that is a class, or give partial=True (--partial) if it is unknown"
            )
        exact: dict[str, str | None] = {"": None, str(IGNORED): None}
        exact |= {text: text for text in classes}
        alike = {_key(text): text for text in classes}
        spelt = {text: exact.get(text, alike.get(_key(text), text)) for text in set(texts)}
        Y[:, place] = [spelt[text] for text in texts]
    return Y


def _key(text: str) -> str:
    """A key that matches a class however a spreadsheet saves it, such as yes as TRUE or as 1."""
    value = label_value(text)
    return category_key(text if value is None or len(text) == 1 else str(value))
