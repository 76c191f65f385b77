"""The containers that users' data come in: generators, and tables of pandas, polars and pyarrow."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import scipy.sparse

from jssvm.runtime.arrays import Matrix


def listed(value: Any) -> Any:
    """A generator as a list, and anything else as it is."""
    return list(value) if isinstance(value, Iterator) else value


def plain(value: Any) -> Any:
    """Converts an array, column or scalar of NumPy, pandas, polars or pyarrow to Python's types."""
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


def numbers(value: Any, name: str, shape: str) -> Matrix:
    """A dense or CSR matrix of numbers, or a ValueError that names it."""
    try:
        matrix = (
            scipy.sparse.csr_array(value) if scipy.sparse.issparse(value) else np.asarray(value)
        )
        if matrix.dtype.kind not in "biuf":
            matrix = matrix.astype(
                float, casting="same_kind" if matrix.dtype.kind == "c" else "unsafe"
            )
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers, shaped {shape}: {error}") from None
    if matrix.ndim != 2:
        raise ValueError(f"{name} must be shaped {shape}, not {matrix.shape}")
    return matrix


def length(value: Any) -> int:
    """The rows of a matrix or the items of a list; 0 for anything else."""
    if hasattr(value, "shape"):
        return value.shape[0] if value.shape else 0
    return len(value) if hasattr(value, "__len__") and not isinstance(value, Mapping) else 0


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
