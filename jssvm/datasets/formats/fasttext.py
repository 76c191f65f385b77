"""fastText's format: a text a line, with its labels among its words as `__label__NAME`."""

import re
from collections.abc import Iterator
from pathlib import Path

from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.tables.frames import from_frame
from jssvm.datasets.tables.schema import Roles

# A spreadsheet may put quotes and commas around a label.
LABEL = re.compile(r'__label__(\S+?)[",;]*(?=\s|__label__|$)')
_LABEL_CELL = re.compile(r'__label__([^\s",;]+)"?[,;]?')
_BEFORE_TEXT_CELL = re.compile(r"__label__[^\s,;]+[,;]")


def read_fasttext(path: Path, stream: Iterator[str], schema: Schema | None) -> Dataset:
    import pandas as pd

    lines = {number: line for number, line in enumerate(stream, 1) if line.strip()}
    if not lines:
        raise ValueError("no rows")
    # A model that was trained on a table has its own names for the two columns.
    text, tags = (next(iter(schema["text"])), schema["tags"]) if schema else ("text", "labels")
    # A label may hold a comma, unless commas part the labels from the text on every line.
    label = _LABEL_CELL if all(map(_BEFORE_TEXT_CELL.search, lines.values())) else LABEL
    rows = [(label.sub("", line), label.findall(line) or "") for line in lines.values()]
    frame = pd.DataFrame(rows, index=list(lines), columns=[text, tags], dtype=object)
    return from_frame(path, "fasttext", frame, Roles(text=[text], tags=tags), schema)
