"""`jssvm predict`."""

import csv
import json
import re
import sys
from collections.abc import Sequence
from itertools import compress, islice
from typing import Any

import numpy as np

from jssvm.cli import inputs, metrics
from jssvm.datasets.dataset import Schema
from jssvm.datasets.tables.tags import tag_cell

# A name that has an apostrophe gains one too, or =x and '=x would be written alike.
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r']")
_NUMBER_OR_DATE = re.compile(r"\.?\d[\d.,:/\-]*([eE][-+]?\d+|%)?")
_PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d{0,10}")
_DECIMALS = 6  # of a score; float32 holds no more
# By key in JSON: the flag, and the first word of the headings in CSV.
_SHOWN = {"probabilities": ("probability", "probability"), "scores": ("scores", "score")}

_Columns = list[tuple[str, Sequence[Any]]]  # a heading, and a cell for each row


def run(options: dict[str, Any]) -> int:
    """Prints a row for each example or, for sequences, for each step."""
    model, data = inputs.model_and_data(options)
    if options.get("probability") and not hasattr(model, "predict_proba"):
        raise ValueError(f"{options['model']}: has no probabilities; train it with --probability")
    with inputs.naming(options["data"]):
        found = inputs.predictions(model, data, options)
        values = {}
        if options.get("probability"):
            values["probabilities"] = np.vstack(list(model.predict_proba(data.X)))
        if options.get("scores") or ("top" in options and not values):
            values["scores"] = np.vstack(list(model.decision_function(data.X)))
    if data.task == "multilabel":
        names = model.label_names_ or list(map(str, model.classes_))
        answer = {"labels": names, "predictions": found.astype(int).tolist()}
        columns = _label_columns(answer["predictions"], names, data.schema)
    else:
        names = model.classes_.tolist()
        answer = {"predictions": [row.tolist() for row in found]}
        columns = _step_columns(answer["predictions"])
    if values:
        tables, more_columns = _ranking(values, names, options)
        columns += more_columns
        answer["labels"] = names
        for key, table in tables.items():
            rows = iter(table.tolist())
            by_sequence = data.task == "chain"
            answer[key] = [list(islice(rows, len(y))) for y in found] if by_sequence else list(rows)
    if data.ids is not None:
        answer["ids"] = data.ids
    if options.get("json"):
        print(json.dumps(answer))
        return 0
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    written = [map(as_text, [heading, *cells]) for heading, cells in columns]
    if data.ids is not None:
        # An id such as 007 is copied as it is, so that it still matches the input's.
        heading = options.get("id") or data.schema["id"]
        written.insert(0, map(_no_formula, [heading, *data.ids]))
    csv.writer(sys.stdout, lineterminator="\n").writerows(zip(*written, strict=True))
    return 0


def _label_columns(found: list[list[int]], names: list[str], schema: Schema) -> _Columns:
    """The labels as the training file had them: a column each, or all in the column `tags`."""
    if tags := schema.get("tags"):
        separator = schema.get("tag_separator")
        return [(tags, [tag_cell(list(compress(names, row)), separator) for row in found])]
    return list(zip(names, zip(*found, strict=True), strict=True))


def _step_columns(found: list[list[Any]]) -> _Columns:
    steps = [(i, t, label) for i, row in enumerate(found, 1) for t, label in enumerate(row, 1)]
    return list(zip(("sequence", "position", "label"), zip(*steps, strict=True), strict=True))


def _ranking(
    values: dict[str, np.ndarray], names: list[Any], options: dict[str, Any]
) -> tuple[dict[str, np.ndarray], _Columns]:
    """What --top, --probability and --scores add, as arrays of objects and as columns."""
    tables = {}
    columns: _Columns = []
    if "top" in options:
        best = metrics.top_labels(next(iter(values.values())), options["top"])
        tables["top"] = np.array(names, object)[best]
        columns += [(f"top {rank}", cells) for rank, cells in enumerate(tables["top"].T, 1)]
        values = {key: np.take_along_axis(table, best, axis=1) for key, table in values.items()}
        names = [heading for heading, _ in columns]
    for key, table in values.items():
        flag, heading = _SHOWN[key]
        if options.get(flag):
            tables[key] = table.astype(float).round(_DECIMALS).astype(object)
            tables[key][~np.isfinite(table)] = None  # JSON lacks a forbidden tag's minus infinity
            columns += zip((f"{heading} {name}" for name in names), tables[key].T, strict=True)
    return tables, columns


def as_text(name: Any) -> Any:
    """A name that a spreadsheet would run as a formula, or rewrite, goes behind an apostrophe."""
    if not isinstance(name, str) or _PLAIN_INTEGER.fullmatch(name):
        return name
    return f"'{name}" if _FORMULA.match(name) or _NUMBER_OR_DATE.fullmatch(name) else name


def _no_formula(text: str) -> str:
    return as_text(text) if _FORMULA.match(text) else text
