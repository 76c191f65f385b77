"""`jssvm predict`."""

import csv
import json
import re
import sys
from collections.abc import Sequence
from itertools import compress
from typing import Any

from jssvm.cli import inputs

# A name that has an apostrophe gains one too, or =x and '=x would be written alike.
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r']")
_NUMBER_OR_DATE = re.compile(r"\.?\d[\d.,:/\-]*([eE][-+]?\d+|%)?")
_PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d{0,10}")

_Columns = list[tuple[str, Sequence[Any]]]  # a heading, and a cell for each row


def run(options: dict[str, Any]) -> int:
    """Prints a row for each example or, for sequences, for each step."""
    model, data = inputs.model_and_data(options)
    with inputs.naming(options["data"]):
        found = model.predict(data.X)
    if data.task == "multilabel":
        names = model.label_names_ or list(map(str, model.classes_))
        answer = {"labels": names, "predictions": found.astype(int).tolist()}
        columns = _label_columns(answer["predictions"], names, data.schema.get("tags"))
    else:
        answer = {"predictions": [row.tolist() for row in found]}
        columns = _step_columns(answer["predictions"])
    if data.ids is not None:
        answer["ids"] = data.ids
        columns.insert(0, (options.get("id") or data.schema["id"], data.ids))
    if options.get("json"):
        print(json.dumps(answer))
        return 0
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    rows = zip(*([heading, *cells] for heading, cells in columns), strict=True)
    csv.writer(sys.stdout, lineterminator="\n").writerows(map(as_text, row) for row in rows)
    return 0


def _label_columns(found: list[list[int]], names: list[str], tags: str | None) -> _Columns:
    """The labels as the training file had them: a column each, or all in the column `tags`."""
    if tags:
        return [(tags, [", ".join(compress(names, row)) for row in found])]
    return list(zip(names, zip(*found, strict=True), strict=True))


def _step_columns(found: list[list[Any]]) -> _Columns:
    steps = [(i, t, label) for i, row in enumerate(found, 1) for t, label in enumerate(row, 1)]
    return list(zip(("sequence", "position", "label"), zip(*steps, strict=True), strict=True))


def as_text(name: Any) -> Any:
    """A name that a spreadsheet would run as a formula, or rewrite, goes behind an apostrophe."""
    if not isinstance(name, str) or _PLAIN_INTEGER.fullmatch(name):
        return name
    return f"'{name}" if _FORMULA.match(name) or _NUMBER_OR_DATE.fullmatch(name) else name
