"""`jssvm predict`."""

import csv
import json
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, compress, islice, pairwise, zip_longest
from typing import Any

import numpy as np

from jssvm.cli import inputs, metrics, report
from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.files import quote
from jssvm.datasets.tables.tags import tag_cell
from jssvm.datasets.words import token_offsets
from jssvm.labels.spans import Span

# A name that starts with an apostrophe gains another, or =x and '=x would be written alike.
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r']")
_NUMBER_OR_DATE = re.compile(r"\.?\d[\d.,:/\-]*([eE][-+]?\d+|%)?")
_PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d{0,10}")
_DECIMALS = 6  # of a score; float32 holds no more
# JSON may hold these as they are, but some readers of lines would cut a record at them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
# By key in JSON: the flag, and the first word of the headings in CSV.
_SHOWN = {"probabilities": ("probability", "probability"), "scores": ("scores", "score")}

_Columns = list[tuple[str, Sequence[Any]]]  # a heading, and a cell for each row


def run(options: dict[str, Any]) -> int:
    """Prints a row for each example or, for sequences, for each step."""
    model, data = inputs.model_and_data(options)
    if options.get("probability") and not hasattr(model, "predict_proba"):
        raise ValueError(f"{options['model']}: has no probabilities; train it with --probability")
    if options.get("spans") and data.words is None:
        raise ValueError("--spans needs a tagger, and a file that has words")
    if "top" in options and data.task == "multioutput":
        raise ValueError("--top does not apply to multioutput data")
    _warn_of_lost_words(options["data"], data, model)
    # A tagger gives a table for each sequence, and a multi-output model one for each column.
    stack = np.hstack if data.task == "multioutput" else np.vstack
    with inputs.naming(options["data"]):
        if options.get("spans"):
            found = model.predict_spans(data.X)
        else:
            found = inputs.predictions(model, data, options)
        values = {}
        if options.get("probability"):
            values["probabilities"] = stack(list(model.predict_proba(data.X)))
        if options.get("scores") or ("top" in options and not values):
            values["scores"] = stack(list(model.decision_function(data.X)))
        leads = _rounded(model.confidence(data.X)).tolist() if options.get("confidence") else None
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    if options.get("spans"):
        for place, record in enumerate(_span_records(data, found)):
            more = {"confidence": leads[place]} if leads else {}
            print(json.dumps(record | more, ensure_ascii=False).translate(_LINE_BREAKS))
        return 0
    names, answer, columns = _answers(model, data, found)
    if leads:
        answer["confidence"] = leads
        rows_of_each = list(map(len, found)) if data.task == "chain" else 1
        columns.append(("confidence", np.array(leads, object).repeat(rows_of_each).tolist()))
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
    written = [map(as_text, [heading, *cells]) for heading, cells in columns]
    if data.ids is not None:
        # An id such as 007 is copied as it is, so that it still matches the input's.
        heading = options.get("id") or data.schema["id"]
        written.insert(0, map(_no_formula, [heading, *data.ids]))
    csv.writer(sys.stdout, lineterminator="\n").writerows(zip(*written, strict=True))
    return 0


def _answers(model: Any, data: Dataset, found: Any) -> tuple[list[Any], dict[str, Any], _Columns]:
    """The name of each label or class that has a score, and the predictions for JSON and CSV."""
    if data.task == "chain":
        answer: dict[str, Any] = {"predictions": [row.tolist() for row in found]}
        columns = _step_columns(answer["predictions"])
        if data.words is not None:
            answer["words"] = data.words
            columns.append(("word", list(chain.from_iterable(data.words))))
        return model.classes_.tolist(), answer, columns
    headings = data.schema["label_names"]
    if data.task == "multilabel":
        rows = found.astype(int).tolist()
        columns = _label_columns(rows, headings, data.schema)
        return headings, {"labels": headings, "predictions": rows}, columns
    names = [
        report.label_name((heading, label))
        for heading, classes in zip(headings, model.classes_, strict=True)
        for label in classes.tolist()
    ]
    rows = found.tolist()
    return names, {"columns": headings, "predictions": rows}, _label_columns(rows, headings, {})


def _warn_of_lost_words(path: str, data: Dataset, model: Any) -> None:
    """Warns if sentences of two words each may have been read as tokens with their tags."""
    if data.words is None or data.texts is not None or data.Y is None:
        return
    tags = set(map(str, chain.from_iterable(data.Y)))
    if tags.isdisjoint(model.classes_.astype(str)) and any(map(str.isalpha, "".join(tags))):
        warnings.warn(
            f"{path}: took {quote(min(tags))} for a tag, though the model has no such tag; if "
            "each line is a sentence, give --format=text",
            stacklevel=2,
        )


def _span_records(data: Dataset, found: list[list[Span]]) -> Iterator[dict[str, Any]]:
    """Each text with its [start, end, type] in characters, as doccano has them.

    A sentence that came as tokens is written with a space between them.
    """
    for words, text, spans in zip_longest(data.words or (), data.texts or (), found):
        if text is None:
            ends = list(accumulate(len(word) + 1 for word in words))
            offsets = [(start, end - 1) for start, end in pairwise([0, *ends])]
            text = " ".join(words)
        else:
            offsets = token_offsets(text, data.schema.get("tokenizer", "runs"))
        label = [[offsets[start][0], offsets[end - 1][1], kind] for start, end, kind in spans]
        yield {"text": text, "label": label}


def _rounded(numbers: np.ndarray) -> np.ndarray:
    """Rounds to objects, with None for the −∞ of a forbidden tag, since JSON has no infinity."""
    return np.where(np.isfinite(numbers), numbers.astype(float).round(_DECIMALS), np.array(None))


def _label_columns(found: list[list[Any]], names: list[str], schema: Schema) -> _Columns:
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
            tables[key] = _rounded(table)
            columns += zip((f"{heading} {name}" for name in names), tables[key].T, strict=True)
    return tables, columns


def as_text(name: Any) -> Any:
    """A name that a spreadsheet would run as a formula, or rewrite, goes behind an apostrophe."""
    if not isinstance(name, str) or _PLAIN_INTEGER.fullmatch(name):
        return name
    return f"'{name}" if _FORMULA.match(name) or _NUMBER_OR_DATE.fullmatch(name) else name


def _no_formula(text: str) -> str:
    return as_text(text) if _FORMULA.match(text) else text
