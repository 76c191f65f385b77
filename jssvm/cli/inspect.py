"""`jssvm inspect`."""

import json
import sys
from typing import Any

import numpy as np

import jssvm
from jssvm.cli import report
from jssvm.estimators.fitting import automatic

_SHOWN = 10  # features of each label, and edges, unless --top says otherwise


def run(options: dict[str, Any]) -> int:
    """Prints what `auto` chose, each label's strongest features and the strongest edges."""
    model, count = jssvm.load(options["model"]), options.get("top", _SHOWN)
    by_label = model.top_features(count) if hasattr(model, "coef_") else {}  # a kernel has none
    results: dict[str, Any] = {
        "estimator": type(model).__name__,
        "status": getattr(model, "status_", None),
        "chosen": _chosen(model),
        "features": {report.label_name(label): best for label, best in by_label.items()},
        "edges": _strongest_edges(model, count),
    }
    if options.get("json"):
        print(json.dumps(results))
        return 0
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    report.show({key: results[key] for key in ("estimator", "status") if results[key]}, False)
    if results["chosen"]:
        print("\nChosen by auto")
        report.show(results["chosen"], False)
    for label, best in results["features"].items():
        _show_weights(f"Features of {label}", best)
    joint = "then" if hasattr(model, "transition_") else "with"
    _show_weights("Edges", [(f"{a} {joint} {b}", weight) for a, b, weight in results["edges"]])
    return 0


def _chosen(model: Any) -> dict[str, Any]:
    """The fitted values of the options that were left at "auto". A model may lack any of them."""
    options = model.get_params()
    if getattr(model, "cv_results_", None):  # a search among given values chose it too
        options["C"] = "auto"
    if "edges" in options:
        options["edges"] = automatic.edges(model)
    chosen = {}
    for name in (
        "C",
        "loss",
        "scale",
        "negative_weight",
        "forbidden",
        "segments",
        "edges",
        "agreement",
        "solver",
    ):
        given = options.get(name, "auto")
        if isinstance(given, str) and given == "auto" and hasattr(model, f"{name}_"):
            chosen[name] = _described(name, getattr(model, f"{name}_"))
    return chosen


def _described(name: str, value: Any) -> Any:
    """A value that fits on one line, and in JSON."""
    if value is None or isinstance(value, str | int | float | np.generic):
        return value.item() if isinstance(value, np.generic) else value
    if name == "scale":
        return None if np.all(value == 1) else f"from {value.min():.3g} to {value.max():.3g}"
    return len(value) if name in ("edges", "forbidden") else str(value)


def _strongest_edges(model: Any, count: int) -> list[tuple[str, str, float]]:
    """(one end, the other, weight), by the size of the weight."""
    tables = getattr(model, "transition_", getattr(model, "edge_coef_", None))
    if tables is None:
        return []
    names = list(map(report.label_name, model._output_names()))
    if hidden := getattr(model, "hidden_states_", None):
        names = [f"{name} ({state})" for name in names for state in range(hidden)]
    if getattr(model, "symmetric", False):
        tables = np.triu(tables)
    places = np.argwhere(tables)
    strongest = places[np.argsort(-np.abs(tables[*places.T]), kind="stable")[:count]]
    return [
        (names[a], names[b] + "".join(f", edge feature {f}" for f in feature), float(weight))
        for (*feature, a, b), weight in zip(strongest, tables[*strongest.T], strict=True)
    ]


def _show_weights(heading: str, weights: list[tuple[str, float]]) -> None:
    if weights:
        print(f"\n{_printable(heading)}")
    for name, weight in weights:
        print(f"{weight:10.3g}  {_printable(name)}")


def _printable(text: str) -> str:
    """A name comes from the training data, and may hold a line break or a terminal's codes."""
    return text if text.isprintable() else repr(text)
