"""The containers that users' data come in: generators, and tables of pandas, polars and pyarrow."""

from collections.abc import Iterator
from typing import Any

import numpy as np


def listed(value: Any) -> Any:
    """A generator as a list, and anything else as it is."""
    return list(value) if isinstance(value, Iterator) else value


def plain(value: Any) -> Any:
    """An array, column or scalar of NumPy, pandas, polars or pyarrow in Python's own types."""
    for method in ("tolist", "to_list", "to_pylist", "as_py"):
        if hasattr(value, method):
            return getattr(value, method)()
    return value


def is_missing(value: Any) -> bool:
    """Whether a plain value is None, or unequal to itself as NaN and pandas' NA are."""
    return value is None or (value != value) is not False


def with_nan(values: Any) -> np.ndarray:
    """Numbers as an array, in their own type if none is missing, and otherwise with NaN."""
    array = np.asarray(values)
    if array.dtype == object:
        cells = map(plain, array.flat)
        floats = [np.nan if is_missing(cell) else float(cell) for cell in cells]
        return np.reshape(floats, array.shape)
    return array if array.dtype.kind in "biuf" else array.astype(float)


def column_names(table: Any) -> list[Any]:
    """A table's names; none for an array."""
    # pyarrow's `columns` are the values, and pandas would take `column_names` for a column.
    return list(getattr(table, "column_names" if _is_arrow(table) else "columns", ()))


def text_names(table: Any) -> list[str] | None:
    """A table's names, if it has some and all are text."""
    names = column_names(table)
    return names if names and all(isinstance(name, str) for name in names) else None


def selected(table: Any, names: list[str]) -> Any:
    """Those columns of a table."""
    return table.select(names) if _is_arrow(table) else table[names]


def _is_arrow(table: Any) -> bool:
    return hasattr(type(table), "column_names")
