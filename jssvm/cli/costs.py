"""The costs and weights that the flags of `jssvm train` give to labels or classes."""

from pathlib import Path
from typing import Any

import numpy as np

from jssvm.cli import flags, report
from jssvm.datasets import Dataset
from jssvm.datasets.dataset import TABLE_TASKS
from jssvm.datasets.formats.csv import read_matrix
from jssvm.losses import CostMatrix, Hamming


def priced(options: dict[str, Any], train: Dataset) -> dict[str, Any]:
    """The estimator's `loss` and `class_weight`, where flags give costs or weights by name."""
    costs = {name: options[name] for name in flags.COSTS if name in options}
    weights, count = options.get("class_weight"), options.get("loss") == "hamming_count"
    if options.get("loss", "auto") == options.get("C", "auto") == "auto":
        count = train.task not in TABLE_TASKS
    if not costs and not isinstance(weights, dict):
        return {}
    # A flag has text. The estimator knows labels by their columns, and classes may be numbers.
    binary = train.task == "multilabel"
    keys: dict[str, Any]
    if binary:
        names = train.label_names or map(str, range(train.Y.shape[1]))
        keys = {name: column for column, name in enumerate(names)}
    elif train.task == "multioutput":
        if costs:
            raise ValueError(f"--{min(costs)} does not apply to multioutput data")
        keys = {
            report.label_name((name, label)): (column, label)
            for column, (name, classes) in enumerate(train.schema["classes"].items())
            for label in classes
        }
    else:
        keys = {str(name): name for y in train.Y for name in np.asarray(y).tolist()}

    def keyed(price: Any) -> Any:
        if not isinstance(price, dict):
            return price
        return {keys.get(name, name): value for name, value in price.items()}

    found = {"class_weight": keyed(weights)}
    if "cost_matrix" in costs:
        path = Path(costs["cost_matrix"]).expanduser()
        classes = {"0": 0, "1": 1} if binary else keys
        found["loss"] = _matrix(path, options.get("encoding"), classes, count)
    elif costs and binary:
        found["loss"] = Hamming(count=count, **costs).numbered(list(keys), ())
    elif costs:
        found["loss"] = Hamming(count=count, **{name: keyed(costs[name]) for name in costs})
    return found


def _matrix(path: Path, encoding: str | None, classes: dict[str, Any], count: bool) -> CostMatrix:
    """Reads a CSV file with the predicted classes in its header, and a row for each true one."""
    costs = {
        classes.get(true, true): {classes.get(name, name): cost for name, cost in row.items()}
        for true, row in read_matrix(path, encoding).items()
    }
    try:
        return CostMatrix(costs, count=count)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
