"""A sheet of an Excel or OpenDocument workbook."""

from pathlib import Path
from typing import Any, BinaryIO

from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.files import quote, quote_some
from jssvm.datasets.tables.frames import from_frame
from jssvm.datasets.tables.header import Rows, framed, is_blank, likeliest_header
from jssvm.datasets.tables.schema import Roles


def read_workbook(
    path: Path,
    content: BinaryIO,
    schema: Schema | None,
    *,
    sheet: str | None = None,
    **options: Any,
) -> Dataset:
    import pandas as pd
    from python_calamine import CalamineError

    roles = Roles(**options)
    try:
        book = pd.read_excel(
            content, None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except CalamineError as error:
        raise ValueError(f"not a workbook, or a damaged or locked one ({error})") from None
    sheets: dict[str, Rows] = {}
    for name, cells in book.items():
        rows = enumerate(cells.to_numpy().tolist(), 1)
        sheets[name] = [(number, row) for number, row in rows if not is_blank(row)]
    chosen = _choose(sheets, sheet, roles.names(schema) if roles.under(schema).header else [])
    frame = framed(path, chosen, lambda first: [r for r in chosen if r[0] >= first], roles, schema)
    return from_frame(path, "xlsx", frame, roles, schema)


def _choose(sheets: dict[str, Rows], sheet: str | None, wanted: list[str]) -> Rows:
    """The sheet that was named, or else the only one that has the wanted columns."""
    if sheet is not None and sheet not in sheets:
        raise ValueError(f"no sheet named {quote(sheet)}; it has {quote_some(list(sheets))}")
    filled = [name for name, rows in sheets.items() if rows and sheet in (None, name)]
    fitting = [name for name in filled if likeliest_header(sheets[name], wanted)[0]]
    if not filled:
        raise ValueError("no rows")
    if len(rivals := fitting if wanted else filled) > 1:
        raise ValueError(f"the sheets {quote_some(rivals)} could each be meant; give sheet=NAME")
    return sheets[(fitting or filled)[0]]
