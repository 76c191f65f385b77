"""CSV and TSV as spreadsheets save them: any usual separator, title rows, decimal commas."""

import csv
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from jssvm.datasets.csv_numbers import column_cells, decimal_mark, refuse_spoilt_numbers
from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.encoding import to_dataset
from jssvm.datasets.files import open_text, quote, quote_some
from jssvm.datasets.table import TRUTH_WORDS, Table, find_columns, fold_name, is_id_name

_SEPARATORS = ",;\t|"
_TITLE_LINES = 50


def read_csv(
    path: Path,
    *,
    labels: Sequence[str] = (),
    ignore: Sequence[str] = (),
    decimal: str | None = None,
    schema: Schema | None = None,
) -> Dataset:
    with open_text(path) as stream:
        head = list(islice(stream, _TITLE_LINES))
        if not any(line.strip() for line in head):
            raise ValueError("no rows")
        if schema is None and not labels:
            raise ValueError("no labels: name the label columns in labels")
        wanted = [*schema["columns"], *schema["label_names"]] if schema else labels
        separator, title_lines = _find_header(head, wanted)
        stream.seek(0)
        records = _records(islice(stream, title_lines, None), separator, title_lines)
        names, columns, lines = _read_columns(records)
        table = Table(path, "csv", names, np.zeros((len(lines), len(names)), order="F"), {}, lines)
        used = {column: columns[column] for column in _used_columns(table, ignore, schema)}
        decimal = decimal or decimal_mark(table, used, separator)
        for column, texts in used.items():
            table.cells[:, column], words = column_cells(texts, decimal)
            if words:
                table.words[column] = words
                if not _is_known_text(table, column, labels, schema):
                    refuse_spoilt_numbers(table, column, decimal)
        return to_dataset(table, labels, ignore, schema)


def _split_line(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        # Under the wrong separator, a wide header is one field that is too long.
        return []


def _find_header(head: list[str], wanted: Sequence[str]) -> tuple[str, int]:
    """The separator and the line that show the most of the wanted names."""
    names = {fold_name(name) for name in wanted}
    candidates = []
    for place, line in enumerate(head):
        for separator in _SEPARATORS:
            cells = [fold_name(cell) for cell in _split_line(line, separator)]
            matches = len(names.intersection(cells))
            # Width breaks ties, for a title can be the name of a label too.
            candidates.append((matches, sum(map(bool, cells)), -place, separator))
    matches, _, place, separator = max(candidates, key=lambda candidate: candidate[:3])
    if not matches:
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
            if any(cell.strip() for cell in row):
                yield start, row
            start = offset + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {start}: {error}; look for a quote left open, or text after a closing one"
        ) from None


def _read_columns(
    records: Iterator[tuple[int, list[str]]],
) -> tuple[list[str], list[Sequence[str]], list[int]]:
    _, header = next(records)
    names = [unicodedata.normalize("NFC", name.strip()) for name in header]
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


def _used_columns(table: Table, ignore: Sequence[str], schema: Schema | None) -> list[int]:
    """Only these are parsed, so that nothing in another column can get a file refused."""
    if schema is None:
        return sorted(set(range(len(table.names))).difference(find_columns(table, ignore)))
    needed = find_columns(table, [*schema["columns"], *schema["label_names"]])
    return sorted(column for column in needed if column is not None)


def _is_known_text(table: Table, column: int, labels: Sequence[str], schema: Schema | None) -> bool:
    """Whether the column's role, or its holding only yes and no, settles how to read its words."""
    settled = [*schema["categories"], *schema["label_names"]] if schema else labels
    return (
        fold_name(table.names[column]) in map(fold_name, settled)
        or is_id_name(table.names[column])
        or all(word.lower() in TRUTH_WORDS for word in table.words[column])
    )
