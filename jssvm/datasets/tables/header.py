"""The header of a sheet or a CSV file, which may have titles above it or be absent."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jssvm.datasets.dataset import Schema
from jssvm.datasets.files import quote, quote_some, warn
from jssvm.datasets.tables.schema import Roles
from jssvm.datasets.tables.table import check_commas, fold_name, label_value, tidy

if TYPE_CHECKING:
    from pandas import DataFrame

TITLE_ROWS = 50  # rows to search for the header; so few are quick to split by every separator
_NO_HEADER = "give header=False (--noheader) and number the columns from 1"

Rows = Sequence[tuple[int, Sequence[object]]]  # each with its line, or its number in a sheet


def is_blank(cells: Sequence[object]) -> bool:
    return not any(tidy(str(cell)) for cell in cells)


def likeliest_header(rows: Rows, wanted: Sequence[str]) -> tuple[int, int, int]:
    """For the row with the most wanted names: their number, its filled cells, and its line."""
    names = set(map(fold_name, wanted))
    filled = [(line, [fold_name(str(cell)) for cell in cells]) for line, cells in rows[:TITLE_ROWS]]
    # The wider row wins a tie, because a title can be the name of a label too.
    scores = [(len(names & {*row}), sum(map(bool, row)), line) for line, row in filled]
    return max(scores, key=lambda score: score[:2], default=(0, 0, 0))


def framed(
    path: Path, head: Rows, rows_from: Callable[[int], Rows], roles: Roles, schema: Schema | None
) -> "DataFrame":
    """The table below any titles, given the file's first rows and its rows from any line on."""
    wanted = roles.names(schema)
    if roles.under(schema).header:
        return under_header(rows_from(_header_line(path, head, wanted, schema is None)))
    return _without_header(rows_from(head[0][0]), schema)


def _header_line(path: Path, rows: Rows, wanted: list[str], is_training: bool) -> int:
    """The header's line. If the wanted names are numbers, a row of data may pass for it."""
    matches, width, line = likeliest_header(rows, wanted)
    is_data = is_doubtful = False
    if matches and is_training and all(map(str.isdecimal, wanted)):
        texts = ([tidy(str(cell)) for cell in row] for n, row in rows[:TITLE_ROWS] if n >= line)
        first, *below = texts
        is_doubtful = _is_like_data(first, below, wanted)
        is_data = (
            matches < len(set(wanted))
            or any(n < line and len(row) >= width > 1 for n, row in rows)
            # Nearly every row of data has a 0 or a 1.
            or (is_doubtful and wanted in (["0"], ["1"]) and not _counts_columns(first))
        )
    if not matches or is_data:
        check_commas([str(cell) for _, row in rows[:TITLE_ROWS] for cell in row], wanted)
        raise ValueError(
            f"no column named {quote_some(list(wanted))} in a file that begins "
            f"{quote(','.join(map(str, rows[0][1])))}; if it has no header, {_NO_HEADER}"
        )
    if is_doubtful:
        warn(path, f"took line {line} for the header; if it is a row of data, {_NO_HEADER}")
    return line


def _is_like_data(first: list[str], below: list[list[str]], wanted: list[str]) -> bool:
    """Whether a row has digits where the next has, and no name such as 7 above binary labels."""
    digits = [[any(map(str.isdigit, cell)) for cell in row] for row in (first, *below[:1])]
    return digits[:1] == digits[1:] and not any(
        name in wanted and int(name) > 1 and set(map(label_value, cells)) <= {0, 1, -1}
        for name, *cells in zip(first, *below, strict=False)
    )


def _counts_columns(row: list[str]) -> bool:
    width = _width(row)
    return any(row[:width] == list(map(str, range(start, start + width))) for start in (0, 1))


def under_header(rows: Rows) -> "DataFrame":
    """The rows below the first, which names the columns."""
    (_, header), *body = rows
    if not body:
        raise ValueError("no rows below the header")
    return _frame(body, [tidy(str(cell)) for cell in header[: _width(header)]])


def _without_header(rows: Rows, schema: Schema | None) -> "DataFrame":
    """Names the columns by their places in the training file. Label columns may be absent."""
    width = max(_width(cells) for _, cells in rows[:TITLE_ROWS])
    names = [str(place + 1) for place in range(max(width, len(rows[0][1])))]
    if schema and (trained := schema.get("unnamed_columns")):
        labels = [schema["tags"]] if "tags" in schema else schema["label_names"]
        every = [str(place + 1) for place in range(trained)]
        inputs = [name for name in every if name not in labels]
        if not width <= trained <= len(names) and not width <= len(inputs) <= len(names):
            raise ValueError(
                f"has {width} columns; the training file had no header, so this one needs the "
                f"same {trained} columns, or the {len(inputs)} that are not labels"
            )
        return _frame(rows, every if len(names) >= trained else inputs)
    return _frame(rows, names[: max(_width(cells[: len(names)]) for _, cells in rows)])


def _width(cells: Sequence[object]) -> int:
    """The number of cells, not counting the empty ones that spreadsheets add at the end."""
    return next(end for end in range(len(cells), 0, -1) if not is_blank([cells[end - 1]]))


def _frame(rows: Rows, names: list[str]) -> "DataFrame":
    import pandas as pd

    for line, cells in rows:
        if len(cells) < len(names) or not is_blank(cells[len(names) :]):
            raise ValueError(
                f"line {line}: has {len(cells)} cells for {len(names)} columns; name every "
                "column, quote cells that hold the separator, and remove notes below the rows"
            )
    cut = [cells[: len(names)] for _, cells in rows]
    frame = pd.DataFrame(cut, index=[line for line, _ in rows], columns=names, dtype=object)
    return frame.loc[:, [bool(name) or not is_blank(cells) for name, cells in frame.items()]]
