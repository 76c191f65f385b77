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


def show(results: dict[str, Any], as_json: bool) -> None:
    """Prints the results. An infinite bound is null, or "none"."""
    known = {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in results.items()
    }
    if as_json:
        print(json.dumps(known))
        return
    error = known.pop("hamming_loss_se", None)
    for name, value in known.items():
        text = f"{value:.6g}" if isinstance(value, float) else "none" if value is None else value
        if name in _PERCENTAGES:
            spread = f" +- {error:.2%}" if name == "hamming_loss" and error is not None else ""
            text = f"{value:.2%}{spread}"
        elif name in ("gap", "seconds") and value is not None:
            text = f"{value:.2e}" if name == "gap" else f"{value:.1f}"
        print(f"{_PERCENTAGES.get(name, name.replace('_', ' ')):<17}{text}")
