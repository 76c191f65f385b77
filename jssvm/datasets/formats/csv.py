"""CSV and TSV as spreadsheets save them: any usual separator, title rows, decimal commas.

The standard library splits the rows. The parser of pandas fills a short row, joins two rows that
start with a stray quote, and cannot say on which line a row starts.
"""

import csv
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.files import open_text, quote, uncompressed_name
from jssvm.datasets.tables import header
from jssvm.datasets.tables.frames import from_frame
from jssvm.datasets.tables.header import Rows, is_blank
from jssvm.datasets.tables.numbers import cell_number, decimal_mark
from jssvm.datasets.tables.schema import Roles
from jssvm.datasets.tables.table import Table, tidy

_SEPARATORS = "\t;|,"  # the comma is last, since cells hold it most often
_QUOTED_CELL = re.compile(r'\s*"((?:[^"]|"")*+)"\s*')
_LONGEST_CELL = 2**31 - 1  # the most that the csv module takes on every platform


def read_csv(path: Path, stream: Iterator[str], schema: Schema | None, **options: Any) -> Dataset:
    roles = Roles(**options)
    lines = list(stream)
    heads = _heads(lines)
    wanted = roles.names(schema)
    if roles.under(schema).header:
        # A header of one name shows no separator, so then the file's name says which.
        named = "\t" if uncompressed_name(path).suffix.lower() == ".tsv" else ","
        separator = max(
            heads,
            key=lambda each: (*header.likeliest_header(heads[each], wanted)[:2], each == named),
        )
    else:
        separator = _evenest(heads)
    frame = header.framed(path, heads[separator], partial(_rows, lines, separator), roles, schema)
    return from_frame(path, "csv", frame, roles, schema, separator)


def read_matrix(path: Path, encoding: str | None = None) -> dict[str, dict[str, float]]:
    """Reads a header, and rows that start with their names, as {row: {column: number}}."""
    with open_text(path, encoding) as stream:
        lines = list(stream)
        separator = _evenest(heads := _heads(lines))
        line, first = heads[separator][0]
        if is_blank(first[1:]):
            raise ValueError(f"expected a header, not {quote(str(first[0]))}; remove any title")
        frame = header.under_header(_rows(lines, separator, line))
        rows, names = list(map(tidy, frame.iloc[:, 0])), list(frame.columns[1:])
        if len(set(rows)) < len(rows) or len(set(names)) < len(names):
            raise ValueError("a name has two rows, or two columns; give each class one of each")
        table = Table(path, "csv", names, None, {}, frame.index.tolist())
        cells = frame.iloc[:, 1:]
        decimal = decimal_mark(table, dict(enumerate(cells.T.to_numpy().tolist())), separator)
        numbers = cells.map(cell_number, decimal=decimal).astype(float).set_axis(rows)
        for row, column in np.argwhere(~np.isfinite(numbers)):
            cell = quote(cells.iat[row, column])
            raise ValueError(f"{table.place(row, column)}: expected a number, not {cell}")
        return numbers.to_dict("index")


def _heads(lines: list[str]) -> dict[str, Rows]:
    """The first rows under each separator."""
    heads: dict[str, Rows] = {
        each: list(islice(_split(lines, each, 1, False), header.TITLE_ROWS)) for each in _SEPARATORS
    }
    if not all(heads.values()):
        raise ValueError("no rows")
    return heads


def _evenest(heads: dict[str, Rows]) -> str:
    """The separator that splits the most rows, and best of all into equally many cells."""
    widths = {each: [len(cells) for _, cells in rows] for each, rows in heads.items()}
    return max(
        heads, key=lambda each: (np.mean(np.greater(widths[each], 1)), np.ptp(widths[each]) == 0)
    )


def _rows(lines: list[str], separator: str, first: int) -> Rows:
    """The rows that are not blank, from line `first` on."""
    if separator != "\t":
        return list(_split(lines, separator, first, True))
    # Most TSV has no quoting. A quote does not open a cell if its line is a whole row as it is.
    plain = [(n, line.rstrip("\n").split("\t")) for n, line in enumerate(lines, 1)][first - 1 :]
    width = len(plain[0][1])
    with_quotes = [cells for line, cells in plain if '"' in lines[line - 1]]
    if all(len(cells) >= width and is_blank(cells[width:]) for cells in with_quotes):
        return [(line, list(map(unquote, cells))) for line, cells in plain if not is_blank(cells)]
    rows = list(_split(lines, separator, first, True))
    for line, cells in rows:
        if any("\n" in cell and cell.count("\t") >= width - 1 for cell in cells):
            raise ValueError(
                f"line {line}: a quote seems to swallow the next rows; give every row {width} "
                "cells or, if one cell does hold tabs and line breaks, save the file as CSV"
            )
    return rows


def unquote(cell: str) -> str:
    """A cell between tabs, without the quotes that a spreadsheet put around it."""
    match = _QUOTED_CELL.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell


def _split(
    lines: list[str], separator: str, first: int, strict: bool
) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(_LONGEST_CELL)
    rows = csv.reader(lines[first - 1 :], delimiter=separator, skipinitialspace=True, strict=strict)
    line = first
    try:
        for cells in rows:
            if not is_blank(cells):
                yield line, cells
            line = first + rows.line_num
    except csv.Error as error:
        raise ValueError(
            f"line {line}: {error}; look for a quote left open, or text after a closing one"
        ) from None
