"""`y` and `known`, for models with a class at each node."""

import itertools
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import numpy as np
from sklearn.base import BaseEstimator

from jssvm.estimators.inputs import hosts
from jssvm.estimators.inputs.containers import is_missing, length, listed, plain
from jssvm.labels import unknown_marks
from jssvm.labels.truth import Truth
from jssvm.runtime import limits

_CLASS_TYPES = {str, int, float, bool}
_SETS = set | frozenset | list | tuple  # of classes, in place of one
_UNKNOWN = -2  # while y is read, since −1 is a class that training has not seen


def per_node(name: str, Y: Any, counts: list[int]) -> list[list[Any]]:
    """For each example, a plain label for each of its `counts` nodes. Errors call Y by `name`."""
    Y = np.asarray(Y) if hasattr(Y, "columns") else listed(Y)
    if length(Y) != len(counts):
        raise ValueError(f"{name} must hold the labels of each of the {len(counts)} examples")
    rows = []
    for i, (y, nodes) in enumerate(zip(Y, counts, strict=True)):
        row = plain(listed(y))
        if not isinstance(row, Sequence) or len(row) != nodes:
            raise ValueError(f"example {i} has {nodes} nodes, so {name}[{i}] needs {nodes} labels")
        rows.append(list(row if set(map(type, row)) <= _CLASS_TYPES else map(plain, row)))
    return rows


def _index(classes: np.ndarray) -> dict[Any, int]:
    return {label: state for state, label in enumerate(classes.tolist())}


def truth(estimator: BaseEstimator, rows: list[list[Any]], *, reset: bool) -> Truth:
    """The labels of `per_node` as whole numbers. With `reset`, it learns `classes_`."""
    labels, ends = list(itertools.chain.from_iterable(rows)), np.cumsum(list(map(len, rows)))

    def refuse(place: int, reason: str) -> NoReturn:
        i = int(np.searchsorted(ends, place, "right"))
        node = place - ends[i] + len(rows[i])
        raise ValueError(f"y[{i}][{node}] is {rows[i][node]!r}{reason}")

    sets: dict[int, list[Any]] = {}  # by place
    if not set(map(type, labels)) <= _CLASS_TYPES or any(map(is_missing, set(labels))):
        for place, label in enumerate(labels):
            members = list(map(plain, label)) if isinstance(label, _SETS) else [label]
            if len(members) == 1 and not _is_no_class(members[0]):
                labels[place] = members[0]
                continue
            if isinstance(label, _SETS) or not is_missing(label):
                # A repeat marks a row of indicators, which would pass for a set of 0 and 1.
                if any(map(_is_no_class, members)) or not 0 < len(members) == len(set(members)):
                    refuse(place, ": a label is a number or text, a set of those, or None")
                sets[place] = members
            labels[place] = None
    if reset:
        estimator.classes_ = _sorted_classes(estimator, set(labels).union(*sets.values()) - {None})
    own = _index(estimator.classes_)
    index = own | dict.fromkeys([None, *unknown_marks.marks_outside(own)], _UNKNOWN)
    states = np.fromiter(map(index.get, labels, itertools.repeat(-1)), np.int32, len(labels))
    for place in np.flatnonzero(states == -1).tolist() if reset else ():
        refuse(place, ", which is not in classes")
    allowed = None
    if (unknown := states == _UNKNOWN).any():
        allowed = (states[:, None] == np.arange(len(estimator.classes_))) | unknown[:, None]
        for place, members in sets.items():
            allowed[place] = False
            allowed[place, [own[label] for label in members if label in own]] = True
            if reset and allowed[place].sum() < len(members):
                refuse(place, ", of which a member is not in classes")
    return Truth(np.split(np.maximum(states, -1), ends[:-1]), allowed)


def _sorted_classes(estimator: BaseEstimator, present: set[Any]) -> np.ndarray:
    if isinstance(estimator.classes, str) or not isinstance(estimator.classes, Iterable | None):
        raise ValueError(f"classes must be a list of all classes, not {estimator.classes!r}")
    if estimator.classes is None:  # all hosts must take the same marks as unknown
        found = set(itertools.chain(*hosts.from_all(estimator.devices, list(present))))
        found -= unknown_marks.marks_among(found)
    try:
        if estimator.classes is None:
            classes = sorted(found)
        else:
            classes = hosts.union(estimator.devices, map(plain, estimator.classes))
    except TypeError:
        raise ValueError("the classes must be all text or all numbers") from None
    limits.CLASSES.check(len(classes))
    if not classes:
        raise ValueError("y has no known label")
    marks = [mark for mark in unknown_marks.MARKS if mark in classes]
    # −1 and 1 are an SVM's usual two classes, and −2 to 2 is plainly a scale.
    doubtful = classes != [-1, 1] and unknown_marks.are_numbered(set(classes) - set(marks))
    if marks and doubtful and estimator.classes is None:
        warnings.warn(
            f"{marks[0]} in y is taken as a class: mark an unknown label with None or NaN, or "
            "list all classes in classes= if it is one",
            stacklevel=5,
        )
    return np.array(classes)


def allowed_classes(rows: list[list[Any]], classes: np.ndarray) -> list[np.ndarray]:
    """For each example, [nodes, classes]: what the labels of `per_node` leave open."""
    index, names, masks = _index(classes), classes.tolist(), []
    marks = unknown_marks.marks_outside(index)
    for i, row in enumerate(rows):
        masks.append(np.ones((len(row), len(index)), bool))
        for node, given in enumerate(map(plain, row)):
            if is_missing(given) or given in marks:
                continue
            labels = given if isinstance(given, _SETS) else [given]
            if strangers := [label for label in labels if label not in names]:
                raise ValueError(f"known[{i}][{node}] holds {strangers[0]!r}, which is not a class")
            masks[-1][node] = False
            masks[-1][node, [index[label] for label in labels]] = True
    return masks


def _is_no_class(label: object) -> bool:
    return not isinstance(label, str | int | float) or is_missing(label)
