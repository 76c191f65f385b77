"""CSV and TSV as spreadsheets save them: any usual separator, title rows, decimal commas."""

import csv
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.files import open_text, quote, quote_some, warn
from jssvm.datasets.formats.csv_numbers import (
    cell_number,
    column_cells,
    decimal_mark,
    refuse_spoilt_numbers,
    verbatim_cells,
)
from jssvm.datasets.tables.features import to_dataset
from jssvm.datasets.tables.labels import label_value
from jssvm.datasets.tables.schema import Roles, is_free_text
from jssvm.datasets.tables.table import (
    TRUTH_WORDS,
    Table,
    check_commas,
    find_columns,
    fold_name,
    is_id_name,
    visible,
)

_SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_UNKNOWN_LABELS = {"?", "na", "n/a", "nan", "<na>", "null"}

_Columns = dict[int, Sequence[str]]


def read_csv(
    path: Path,
    *,
    decimal: str | None = None,
    encoding: str | None = None,
    schema: Schema | None = None,
    **options: Any,
) -> Dataset:
    roles = Roles(**options).under(schema)
    with open_text(path, encoding) as stream:
        head = list(islice(stream, _TITLE_LINES))
        if not any(line.strip() for line in head):
            raise ValueError("no rows")
        if not (roles.labels or roles.tags):
            raise ValueError("no labels: name the label columns in labels, or one column in tags")
        wanted = [*(schema["columns"] if schema else ()), *roles.labels, *roles.verbatim]
        separator, title_lines = _find_header(head, wanted)
        records = _records(chain(head[title_lines:], stream), separator, title_lines)
        names, columns, lines = _read_columns(records)
        table = Table(path, "csv", names, np.zeros((len(lines), len(names)), order="F"), {}, lines)
        if schema is None:
            roles.require(table)
        # Only these are parsed, so that nothing in another column can get a file refused.
        others = {*range(len(names))} - _found(table, roles.ignore)
        used = _found(table, wanted) | (set() if schema else others)
        texts = {column: columns[column] for column in sorted(used)}
        for column in _found(table, roles.verbatim):
            table.cells[:, column], table.words[column] = verbatim_cells(texts.pop(column))
        labels = _found(table, roles.labels) & texts.keys()
        given = {column: texts[column] for column in sorted(labels)}
        texts |= _unknown_as_blank(given) if roles.partial else _blanks_as_off(table, given)
        categorical = _found(table, list(schema["categories"]) if schema else [])
        _parse(table, texts, decimal or decimal_mark(table, texts, separator), labels, categorical)
        return to_dataset(table, Roles(**options), schema)


def read_matrix(path: Path, encoding: str | None = None) -> dict[str, dict[str, float]]:
    """{row: {column: number}}, from a header and rows that start with their names."""
    with open_text(path, encoding) as stream:
        text = list(stream)
        head = [line for line in text if visible(line).strip(f"{_SEPARATORS} \n")]
        if not head:
            raise ValueError("no rows")
        separator = max(_SEPARATORS, key=lambda each: len(_row_at(head, each)[0]))
        if not any(map(_name, _row_at(head, separator)[0][1:])):
            raise ValueError(f"expected a header, not {quote(head[0].strip())}; remove any title")
        names, columns, lines = _read_columns(_records(iter(text), separator, 0))
        table = Table(path, "csv", names, np.zeros((len(lines), len(names))), {}, lines)
        texts = dict(enumerate(columns[1:], 1))
        decimal = decimal_mark(table, texts, separator)
        numbers = np.array(
            [[cell_number(cell, decimal) for cell in each] for each in columns[1:]], float
        ).T
        for row, column in np.argwhere(~np.isfinite(numbers)):
            cell = quote(texts[column + 1][row])
            raise ValueError(f"{table.place(row, column + 1)}: expected a number, not {cell}")
        rows = list(map(_name, columns[0]))
        if len(set(rows)) < len(rows) or len(set(names[1:])) < len(texts):
            raise ValueError("a name has two rows, or two columns")
        return {
            row: dict(zip(names[1:], values, strict=True))
            for row, values in zip(rows, numbers.tolist(), strict=True)
        }


def _found(table: Table, names: Sequence[str]) -> set[int]:
    return {column for column in find_columns(table, names) if column is not None}


def _parse(
    table: Table, columns: _Columns, decimal: str, labels: set[int], categorical: set[int]
) -> None:
    for column, texts in columns.items():
        cells, words = column_cells(texts, decimal, has_categories=column in categorical)
        table.cells[:, column] = cells
        if words:
            table.words[column] = words
            is_known_text = (
                column in labels
                or column in categorical
                or is_id_name(table.names[column])
                or all(word.lower() in TRUTH_WORDS for word in words)
            )
            if not (is_known_text or _is_prose(table, column)):
                refuse_spoilt_numbers(table, column, decimal)


def _is_prose(table: Table, column: int) -> bool:
    """Free text, in which a cell may happen to be a number. Dates and amounts have digits."""
    words = table.words[column]
    with_digits = sum(any(map(str.isdigit, word.split()[0])) for word in words)
    return 2 * with_digits < len(words) and is_free_text(table, column)


def _unknown_as_blank(labels: _Columns) -> _Columns:
    return {
        column: ["" if fold_name(text) in _UNKNOWN_LABELS else text for text in texts]
        for column, texts in labels.items()
    }


def _blanks_as_off(table: Table, labels: _Columns) -> _Columns:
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


def _row_at(lines: list[str], separator: str) -> tuple[list[str], int]:
    """The row that starts at the first line, and how many lines it takes."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        # Under the wrong separator, a wide header is one field that is too long.
        return [], 1


def _find_header(head: list[str], wanted: Sequence[str]) -> tuple[str, int]:
    """The separator and the line that show the most of the wanted names."""
    names = {fold_name(name) for name in wanted}
    candidates = []
    for separator in _SEPARATORS:
        next_row = 0
        for place in range(len(head)):
            cells, length = _row_at(head[place:], separator)
            # A line inside a quoted cell can show as many names as the whole header does.
            if starts_row := place >= next_row:
                next_row = place + length
            # Width breaks ties, for a title can be the name of a label too.
            width = sum(bool(cell.strip()) for cell in cells)
            matches = len(names.intersection(map(fold_name, cells)))
            candidates.append((matches, starts_row, width, -place, separator, cells))
    matches, _, _, place, separator, _ = max(candidates, key=lambda candidate: candidate[:4])
    if not matches:
        check_commas([cell for *_, cells in candidates for cell in cells], wanted)
        first = next(line.strip() for line in head if line.strip())
        raise ValueError(
            f"no column named {quote_some(list(wanted))}; the file needs a header row, with "
            f"commas, semicolons or tabs between the names, and begins {quote(first)}"
        )
    return separator, -place


def _records(lines: Iterator[str], separator: str, offset: int) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with the line on which it starts."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = offset + 1
    try:
        for row in reader:
            if any(visible(cell).strip() for cell in row):
                yield start, row
            start = offset + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {start}: {error}; look for a quote left open, or text after a closing one"
        ) from None


def _name(cell: str) -> str:
    return unicodedata.normalize("NFC", visible(cell)).strip().replace("\n", " ")


def _read_columns(
    records: Iterator[tuple[int, list[str]]],
) -> tuple[list[str], list[Sequence[str]], list[int]]:
    _, header = next(records)
    names = list(map(_name, header))
    while not names[-1]:
        names.pop()
    rows, lines = [], []
    for line, row in records:
        if len(row) < len(names) or any(cell.strip() for cell in row[len(names) :]):
            raise ValueError(
                f"line {line}: has {len(row)} cells for the header's {len(names)} names; name "
                "every column, quote cells that hold the separator, and remove notes below the rows"
            )
        rows.append(row[: len(names)])
        lines.append(line)
    if not rows:
        raise ValueError("no rows below the header")
    kept = [
        (name, column)
        for name, column in zip(names, zip(*rows, strict=True), strict=True)
        if name or any(cell.strip() for cell in column)
    ]
    return [name for name, _ in kept], [column for _, column in kept], lines
