"""Printing results, for people or as JSON."""

import json
import math
from typing import Any

_PERCENTAGES = {
    "hamming_loss": "Hamming loss",
    "node_error": "node error",
    "subset_accuracy": "subset accuracy",
    "micro_f1": "micro F1",
    "macro_f1": "macro F1",
    "chunk_f1": "chunk F1",
}


def label_name(label: Any) -> str:
    """A label or class as text. The class of a column is COLUMN=CLASS."""
    return "=".join(map(str, label)) if isinstance(label, tuple) else str(label)


def show(results: dict[str, Any], as_json: bool) -> None:
    """Prints the results. An infinite bound is null, or "none"."""
    known = {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in results.items()
    }
    if as_json:
        print(json.dumps(known))
        return
    error, per_label = known.pop("hamming_loss_se", None), known.pop("per_label", None)
    per_column = known.pop("per_column", None)
    for name, value in known.items():
        text = f"{value:.6g}" if isinstance(value, float) else "none" if value is None else value
        if name in _PERCENTAGES or name.startswith("precision_at"):
            spread = f" +- {error:.2%}" if name == "hamming_loss" and error is not None else ""
            text = f"{value:.2%}{spread}"
        elif name in ("gap", "seconds") and value is not None:
            text = f"{value:.2e}" if name == "gap" else f"{value:.1f}"
        print(f"{_PERCENTAGES.get(name, name.replace('_', ' ')):<17}{text}")
    if per_column:
        print(f"\n{'accuracy':>9}")
        for name, share in per_column.items():
            print(f"{'none' if share is None else f'{share:.2%}':>9}", "", name)
    if per_label:
        print(f"\n{'precision':>9}{'recall':>9}{'F1':>9}{'support':>9}")
        for name, row in per_label.items():
            print("{precision:9.2%}{recall:9.2%}{f1:9.2%}{support:9}".format(**row), "", name)
