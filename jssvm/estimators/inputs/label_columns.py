"""`y` and `known`, for a model whose columns each have their own classes."""

import contextlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator

from jssvm.estimators.inputs import node_labels
from jssvm.estimators.inputs.containers import column_names, length, listed, plain, text_names
from jssvm.labels.columns import Columns
from jssvm.labels.truth import Truth
from jssvm.runtime import limits


def truth(estimator: BaseEstimator, Y: Any, rows: int, *, reset: bool) -> Truth:
    """Y as the numbers of its classes. With `reset`, it learns the columns' names and classes."""
    if Y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None"
        )
    Y = listed(Y)
    cells = _cells("y", Y, rows, None if reset else estimator)
    given = estimator.classes if reset else estimator.classes_
    given = [None] * len(cells) if given is None else given
    if length(given) != len(cells):
        raise ValueError(f"classes must hold a list for each of the {len(cells)} columns of y")
    # A column is read as the nodes of a chain are, so it has their rules for unknown labels.
    readers = [SimpleNamespace(classes=k, classes_=k, devices=estimator.devices) for k in given]
    found = []
    for column, (reader, labels) in enumerate(zip(readers, cells, strict=True)):
        with _naming(column):
            found.append(node_labels.truth(reader, [labels], reset=reset))
    if reset:
        estimator.classes_ = [reader.classes_ for reader in readers]
        estimator.label_names_ = text_names(Y)
    states = np.stack([each.states[0] for each in found], axis=1)
    if all(each.allowed is None for each in found):
        return Truth(states)
    counts = Columns(estimator.classes_).counts
    allowed = _stacked([each.masks(count) for each, count in zip(found, counts, strict=True)])
    return Truth(states, allowed.reshape(-1, max(counts)))


def allowed_states(estimator: BaseEstimator, known: Any, rows: int) -> np.ndarray:
    """[n, m, K]: the classes that `known` leaves open. A table may have only some columns."""
    masks = []
    for column, labels in enumerate(_cells("known", listed(known), rows, estimator)):
        with _naming(column):
            masks += node_labels.allowed_classes([labels], estimator.classes_[column])
    return _stacked(masks)


def _stacked(masks: list[np.ndarray]) -> np.ndarray:
    """Pads each column's mask [n, Kᵤ] to make one array [n, m, K].

    An unknown label allows its padding too, because `Truth` knows it by all K states being allowed.
    """
    stacked = np.zeros((len(masks[0]), len(masks), max(mask.shape[1] for mask in masks)), bool)
    for column, mask in enumerate(masks):
        stacked[:, column, : mask.shape[1]] = mask
        # A column of one class has nothing to leave open.
        stacked[mask.all(axis=1) & (mask.shape[1] > 1), column] = True
    return stacked


def _cells(name: str, Y: Any, rows: int, fitted: BaseEstimator | None) -> list[list[Any]]:
    """Each column's plain labels. A table's columns go by the names that the model has."""
    names, given = fitted and fitted.label_names_, column_names(Y)
    if len(set(given)) < len(given):
        raise ValueError(f"{name} has two columns of the same name")
    if names and given and name == "known":
        for column in (column for column in given if column not in names):
            raise ValueError(f"known has the column {column!r}, which is not a column of y")
    elif names and given:
        for column in (column for column in names if column not in given):
            raise ValueError(f"{name} lacks the column {column!r}")
    if given:  # one at a time, since a common type would turn whole numbers into floats
        cells = [plain(Y[key]) if key in given else [None] * rows for key in names or given]
        shape: tuple[int, ...] = (length(Y), len(cells))
    else:
        array = np.asarray(Y.toarray() if scipy.sparse.issparse(Y) else Y, object)
        cells, shape = array.T.tolist(), array.shape
    width = fitted and len(fitted.classes_)
    if len(shape) != 2 or shape != (rows, width or max(shape[1], 1)):
        raise ValueError(
            f"{name} must be [{rows}, {width or 'columns'}], a row for each row of X and a column "
            f"for each output, not {shape}"
        )
    limits.LABELS.check(len(cells))
    return [list(map(plain, column)) for column in cells]


@contextlib.contextmanager
def _naming(column: int) -> Iterator[None]:
    """Adds the column to an error. `node_labels` saw it as example 0, with a node for each row."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"column {column}: {str(error).replace('[0][', '[', 1)}") from None
