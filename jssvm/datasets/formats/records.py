"""JSON Lines, Parquet and data frames, whose records are the rows of a table or are sentences."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.files import quote
from jssvm.datasets.formats.sentences import from_sentences, holds_sentences
from jssvm.datasets.tables.frames import from_frame
from jssvm.datasets.tables.schema import Roles

if TYPE_CHECKING:
    from pandas import DataFrame

_BETWEEN_RECORDS = re.compile(r"[\s,\ufeff]*")
_OF_SENTENCES = {"text", "tags", "features", "partial"}


def read_jsonl(path: Path, stream: Iterator[str], schema: Schema | None, **options: Any) -> Dataset:
    import pandas as pd

    lines, records = _parse_json("".join(stream))
    frame = pd.DataFrame(records, index=lines, dtype=object)
    return _from_records(path, "jsonl", frame, schema, options)


def read_parquet(path: Path, content: BinaryIO, schema: Schema | None, **options: Any) -> Dataset:
    import pandas as pd
    from pyarrow import ArrowException

    try:
        frame = pd.read_parquet(content, dtype_backend="pyarrow")
    except ArrowException as error:
        raise ValueError(f"not a Parquet file, or a damaged one ({error})") from None
    return read_frame(path, frame, schema, **options)


def read_frame(path: Path, frame: "DataFrame", schema: Schema | None, **options: Any) -> Dataset:
    """Reads typed columns, as Parquet has. An index counts as a column if it has a name."""
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    return _from_records(path, "parquet", frame.set_axis(frame.index + 1), schema, options)


def _parse_json(text: str) -> tuple[list[int], list[dict[str, object]]]:
    """Objects, one after another or in one list, and the line on which each starts.

    `pandas.read_json` names no line in its errors, and rounds long ids.
    """
    position, end = 0, len(text.rstrip())
    if text.lstrip().startswith("[") and text.endswith("]", 0, end):
        position, end = text.index("[") + 1, end - 1
    decode, line, counted = json.JSONDecoder().raw_decode, 1, 0
    lines, records = [], []
    while (gap := _BETWEEN_RECORDS.match(text, position)) and (start := gap.end()) < end:
        line, counted = line + text.count("\n", counted, start), start
        if text[start] != "{":
            found = quote(text[start:end].partition("\n")[0])
            raise ValueError(f"line {line}: expected a JSON object in braces, not {found}")
        try:
            record, position = decode(text, start)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {line}: the record is not valid JSON ({error})") from None
        lines.append(line)
        records.append(record)
    return lines, records


def _from_records(
    path: Path, format: str, frame: "DataFrame", schema: Schema | None, options: dict[str, Any]
) -> Dataset:
    # Training skips empty records, as it does blank rows. In prediction, each gets an answer.
    if schema is None:
        frame = frame.dropna(how="all")
    if frame.empty:
        raise ValueError("no rows")
    if schema:
        are_sentences = schema["task"] == "chain"
    else:
        are_sentences = "labels" not in options and holds_sentences(
            frame, options.get("text", ()), options.get("tags")
        )
    if not are_sentences and options.get("features") == "auto":
        del options["features"]
    for name in sorted(
        options.keys() - _OF_SENTENCES if are_sentences else {*options} & {"features"}
    ):
        kind = "tagged sentences" if are_sentences else "the rows of a table"
        raise ValueError(f"{name} does not apply to {kind}; leave it out")
    if are_sentences:
        return from_sentences(path, format, frame, schema, **options)
    return from_frame(path, format, frame, Roles(**options), schema)
