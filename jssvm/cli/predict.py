"""`jssvm predict`."""

import csv
import json
import re
import sys
from typing import Any

from jssvm.cli import inputs

# A name that has an apostrophe gains one too, or =x and '=x would be written alike.
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r']")
_NUMBER_OR_DATE = re.compile(r"\.?\d[\d.,:/\-]*([eE][-+]?\d+|%)?")
_PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d{0,10}")


def run(options: dict[str, Any]) -> int:
    """Prints a row for each example or, for sequences, for each step."""
    model, data = inputs.model_and_data(options)
    with inputs.naming(options["data"]):
        found = model.predict(data.X)
    multilabel = data.task == "multilabel"
    found = found.astype(int).tolist() if multilabel else [row.tolist() for row in found]
    names = (model.label_names_ or list(map(str, model.classes_))) if multilabel else []
    if options.get("json"):
        print(
            json.dumps({"labels": names, "predictions": found} if names else {"predictions": found})
        )
        return 0
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    if multilabel:
        writer.writerows([map(as_text, names), *found])
        return 0
    writer.writerow(["sequence", "position", "label"])
    for sequence, labels in enumerate(found, 1):
        writer.writerows([sequence, step, as_text(label)] for step, label in enumerate(labels, 1))
    return 0


def as_text(name: Any) -> Any:
    """A name that a spreadsheet would run as a formula, or rewrite, goes behind an apostrophe."""
    if not isinstance(name, str) or _PLAIN_INTEGER.fullmatch(name):
        return name
    return f"'{name}" if _FORMULA.match(name) or _NUMBER_OR_DATE.fullmatch(name) else name
