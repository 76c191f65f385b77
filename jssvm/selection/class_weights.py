"""`class_weight`: what an error costs, by the true class of its node."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from jssvm.runtime.options import NON_NEGATIVE, NONE, check, instance, one_of
from jssvm.runtime.padding import starts_of

_AS_NOTHING = 1e-3  # of the least other weight: stands in for 0, whose logarithm is not finite


def class_weights(
    option: Any, states: Any, classes: list[Any], names: Sequence[Hashable] | None = None
) -> np.ndarray:
    """[K] for classes; for a matrix of labels, [2, L]: the weights of each being off and on.

    "balanced" gives the classes that occur equal sums, as in scikit-learn. A dict has the weights
    of some `classes`, or of some labels being on, which may go by their `names`.
    """
    check(NONE | one_of("balanced") | instance(Mapping, "a dict"), class_weight=option)
    binary = isinstance(states, np.ndarray)
    if option == "balanced":
        if binary:
            counts = np.array([(states == state).sum(axis=0) for state in (0, 1)])
        else:
            flat = np.concatenate(states)
            counts = np.bincount(flat[flat >= 0], minlength=len(classes))
        even = counts.sum(axis=0) / np.maximum(np.count_nonzero(counts, axis=0), 1)
        return np.where(counts > 0, even / np.maximum(counts, 1), 1.0)
    place = {key: k for keys in (classes, names or ()) for k, key in enumerate(keys)}
    weights = np.ones(len(classes))
    for key, weight in option.items():
        if key not in place:
            kind = "label" if binary else "class"
            raise ValueError(f"class_weight has the key {key!r}, which is not a {kind}")
        check(NON_NEGATIVE, **{f"class_weight[{key!r}]": weight})
        weights[place[key]] = weight
    return np.array([np.ones(len(classes)), weights]) if binary else weights


def of_nodes(weights: np.ndarray, states: np.ndarray) -> np.ndarray:
    """The weight of each of the `states`; 1 for an unknown one."""
    found = np.where(states == 1, weights[1], weights[0]) if weights.ndim == 2 else weights[states]
    return np.where(states >= 0, found, 1.0)


def of_examples(weights: np.ndarray, states: Any) -> np.ndarray:
    """[n]: the mean weight of each example's nodes."""
    if weights.ndim == 2:
        return of_nodes(weights, states).mean(axis=1)
    lengths = np.array(list(map(len, states)))
    sums = np.add.reduceat(of_nodes(weights, np.concatenate(states)), starts_of(lengths))
    return sums / lengths


def as_log_odds(weights: np.ndarray) -> np.ndarray:
    """[K]: how far the weights move the best decision."""
    logs = np.log(np.maximum(weights, weights[weights > 0].min() * _AS_NOTHING))
    return logs[1] - logs[0] if weights.ndim == 2 else logs
