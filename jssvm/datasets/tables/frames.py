"""From a pandas frame of cells, whatever file they came from, to features and labels."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.files import quote_some, warn
from jssvm.datasets.tables.features import to_dataset
from jssvm.datasets.tables.labels import blanks_as_off, unknown_as_blank
from jssvm.datasets.tables.numbers import column_cells, decimal_mark, refuse_spoilt_numbers
from jssvm.datasets.tables.schema import Roles
from jssvm.datasets.tables.table import Table, find_columns, tidy

if TYPE_CHECKING:
    from pandas import DataFrame

_NUMBER_TYPES = {"integer", "floating", "mixed-integer-float", "decimal"}  # as pandas names them
_CODE = re.compile(r"\s*(0\d+|\d{16,})\s*")  # a class such as 007, which a number would respell


def from_frame(
    path: Path,
    format: str,
    frame: "DataFrame",
    roles: Roles,
    schema: Schema | None,
    separator: str = ",",
) -> Dataset:
    """The data set in a frame whose index holds each row's line. Cells are text or typed values."""
    import pandas as pd

    settled = roles.under(schema)
    names = [tidy(str(name)).replace("\n", " ") for name in frame.columns]
    table = Table(path, format, names, np.zeros(frame.shape, order="F"), {}, frame.index.tolist())
    labels, verbatim = _found(table, settled.labels), _found(table, settled.verbatim)
    categorical = _found(
        table, [*schema["categories"], *schema.get("classes", ())] if schema else []
    )
    # Only these are parsed, so that nothing in another column can get a file refused.
    used = _found(table, settled.names(schema))
    if schema is None:
        # This also refuses a misspelt name, before its column is taken for a feature.
        others = {*range(len(names))} - used - set(roles.columns(table)["ignored"])
        if nested := [column for column in sorted(others) if _is_nested(frame, column)]:
            left_out = [names[column] for column in nested]
            warn(path, f"left out {quote_some(left_out)}, whose cells hold lists or objects")
            roles = replace(roles, ignore=[*roles.ignore, *left_out])
        used |= others.difference(nested)

    as_text = labels | verbatim | categorical
    texts: dict[int, list[str]] = {}
    typed: dict[int, list[object]] = {}  # the cells of columns that are not all text
    for column in sorted(used):
        series = frame.iloc[:, column]
        kind = pd.api.types.infer_dtype(series)
        if kind in _NUMBER_TYPES and column not in as_text:
            table.cells[:, column] = series.to_numpy(float, na_value=np.nan)
            continue
        texts[column] = series.tolist()
        if kind != "string" or series.hasnans:
            cells = zip(texts[column], series.isna(), strict=True)
            typed[column] = ["" if is_missing else cell for cell, is_missing in cells]
            # A typed number has no decimal mark to show.
            texts[column] = [cell if isinstance(cell, str) else "" for cell in typed[column]]
    for column in verbatim:
        _fill_verbatim(table, column, typed.pop(column, texts.pop(column)))
    decimal = roles.decimal or decimal_mark(table, texts, separator)
    texts |= {column: [_text(cell, decimal) for cell in typed[column]] for column in typed}
    given = {column: texts[column] for column in sorted(labels - verbatim)}
    texts |= unknown_as_blank(given) if roles.partial else blanks_as_off(table, given)
    for column, each in texts.items():
        values, words = column_cells(each, decimal, has_categories=column in categorical)
        table.cells[:, column] = values
        if words:
            table.words[column] = words
            if column not in as_text:
                refuse_spoilt_numbers(table, column, decimal)
        elif column in labels and any(map(_CODE.fullmatch, set(each))):
            _fill_verbatim(table, column, np.where(np.isnan(values), "", each).tolist())
    return to_dataset(table, roles, schema)


def _found(table: Table, names: Sequence[str]) -> set[int]:
    return {column for column in find_columns(table, names) if column is not None}


def _fill_verbatim(table: Table, column: int, cells: Sequence[object]) -> None:
    """Stores a column of ids, tags or free text as it is written. Only a blank is missing."""
    import pandas as pd

    codes, words = pd.factorize(np.array([tidy(_text(cell)) or None for cell in cells], object))
    table.cells[:, column], table.words[column] = np.where(codes < 0, np.nan, codes), list(words)


def _is_nested(frame: "DataFrame", column: int) -> bool:
    series = frame.iloc[:, column]
    return series.dtype.kind == "O" and not {list, dict}.isdisjoint(map(type, series.tolist()))


def _text(cell: object, decimal: str = ".") -> str:
    """A typed value as a CSV file would have it."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):  # some writers of Parquet do not mark their strings as text
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, float):
        return str(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return str(cell)
