"""The costs and weights that the flags of `jssvm train` give to labels or classes."""

import csv
import os
from typing import Any

import numpy as np

from jssvm.cli import flags
from jssvm.datasets import Dataset
from jssvm.losses import CostMatrix, Hamming


def priced(options: dict[str, Any], train: Dataset) -> dict[str, Any]:
    """The estimator's `loss` and `class_weight`, where flags give costs or weights by name."""
    costs = {name: options[name] for name in flags.COSTS if name in options}
    weights, count = options.get("class_weight"), options.get("loss") == "hamming_count"
    if not costs and not isinstance(weights, dict):
        return {}
    # A flag has text. The estimator knows labels by their columns, and classes may be numbers.
    binary = train.task == "multilabel"
    if binary:
        names = train.label_names or map(str, range(train.Y.shape[1]))
        keys = {name: column for column, name in enumerate(names)}
    else:
        keys = {str(name): name for y in train.Y for name in np.asarray(y).tolist()}

    def keyed(price: Any) -> Any:
        if not isinstance(price, dict):
            return price
        return {keys.get(name, name): value for name, value in price.items()}

    found = {"class_weight": keyed(weights)}
    if "cost_matrix" in costs:
        found["loss"] = _matrix(costs["cost_matrix"], {"0": 0, "1": 1} if binary else keys, count)
    elif costs and binary:
        found["loss"] = Hamming(count=count, **costs).numbered(list(keys), ())
    elif costs:
        found["loss"] = Hamming(count=count, **{name: keyed(costs[name]) for name in costs})
    return found


def _matrix(path: str, classes: dict[str, Any], count: bool) -> CostMatrix:
    """From a CSV file with the predicted classes in its header, and a row for each true one."""
    costs: dict[Any, dict[Any, float]] = {}
    try:
        with open(os.path.expanduser(path), encoding="utf-8-sig", newline="") as file:
            table = [[cell.strip() for cell in row] for row in csv.reader(file) if row]
        if len(table) < 2 or len(set(map(len, table))) > 1 or len(table[0]) < 2:
            raise ValueError(
                "expected a header with the predicted classes, and for each true class a row as "
                "long, which starts with its name"
            )
        predicted = [classes.get(name, name) for name in table[0][1:]]
        for true, *cells in table[1:]:
            costs[classes.get(true, true)] = dict(zip(predicted, map(float, cells), strict=True))
        if len(costs) < len(table) - 1 or len(set(predicted)) < len(predicted):
            raise ValueError("a class has two rows, or two columns")
        return CostMatrix(costs, count=count)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None
