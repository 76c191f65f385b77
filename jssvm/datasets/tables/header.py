"""The header of a sheet or a CSV file, which may have titles above it or be absent."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jssvm.datasets.dataset import Schema
from jssvm.datasets.files import quote, quote_some
from jssvm.datasets.tables.table import check_commas, fold_name, tidy

if TYPE_CHECKING:
    from pandas import DataFrame

TITLE_ROWS = 50  # the header is among so many, and reading them under every separator is quick

Rows = Sequence[tuple[int, Sequence[object]]]  # each with its line, or its number in a sheet


def is_blank(cells: Sequence[object]) -> bool:
    return not any(tidy(str(cell)) for cell in cells)


def likeliest_header(rows: Rows, wanted: Sequence[str]) -> tuple[int, int, int]:
    """How many of the wanted names the best row shows, how many cells it fills, and its line."""
    names = set(map(fold_name, wanted))
    filled = [(line, [fold_name(str(cell)) for cell in cells]) for line, cells in rows[:TITLE_ROWS]]
    # Width breaks ties, for a title can be the name of a label too.
    scores = [(len(names & {*row}), sum(map(bool, row)), line) for line, row in filled]
    return max(scores, key=lambda score: score[:2], default=(0, 0, 0))


def header_line(rows: Rows, wanted: list[str]) -> int:
    matches, width, line = likeliest_header(rows, wanted)
    # Columns were named by their places, and a row of data happens to hold such a number.
    is_data = all(map(str.isdecimal, wanted)) and (
        matches < len(set(wanted))
        or any(n < line and len(row) >= width > 1 for n, row in rows)
        or (wanted == ["1"] and _is_like_the_next([row for n, row in rows if n >= line][:2]))
    )
    if not matches or is_data:
        check_commas([str(cell) for _, row in rows[:TITLE_ROWS] for cell in row], wanted)
        raise ValueError(
            f"no column named {quote_some(list(wanted))} in a file that begins "
            f"{quote(','.join(map(str, rows[0][1])))}; if it has no header, give header=False "
            "(--noheader) and number the columns from 1"
        )
    return line


def _is_like_the_next(rows: list[Sequence[object]]) -> bool:
    """Whether the first row has digits where the second has, unless it numbers the columns."""
    digits = [[any(map(str.isdigit, str(cell))) for cell in cells] for cells in rows]
    places = [int(name) for name in map(tidy, map(str, rows[0])) if name.isdecimal()]
    is_numbering = places == sorted(set(places)) and len(places) == _width(rows[0])
    return digits[:1] == digits[1:] and not is_numbering


def under_header(rows: Rows) -> "DataFrame":
    """The rows below the first, which names the columns."""
    (_, header), *body = rows
    if not body:
        raise ValueError("no rows below the header")
    return _frame(body, [tidy(str(cell)) for cell in header[: _width(header)]])


def without_header(rows: Rows, schema: Schema | None) -> "DataFrame":
    """Columns are named by their places in the training file, of which labels may be absent."""
    width = max(_width(cells) for _, cells in rows[:TITLE_ROWS])
    names = [str(place + 1) for place in range(max(width, len(rows[0][1])))]
    if schema and (trained := schema.get("unnamed_columns")):
        labels = [schema["tags"]] if "tags" in schema else schema["label_names"]
        every = [str(place + 1) for place in range(trained)]
        inputs = [name for name in every if name not in labels]
        if not width <= trained <= len(names) and not width <= len(inputs) <= len(names):
            raise ValueError(
                f"has {width} columns; as training had no header, it needs the same {trained} "
                f"columns, or the {len(inputs)} that are not labels"
            )
        return _frame(rows, every if len(names) >= trained else inputs)
    return _frame(rows, names[: max(_width(cells[: len(names)]) for _, cells in rows)])


def _width(cells: Sequence[object]) -> int:
    """Without the empty cells that spreadsheets add at the end."""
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
