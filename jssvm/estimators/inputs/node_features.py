"""The features of nodes and edges, for models whose examples differ in size."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator

from jssvm.estimators.inputs import hosts, named_features
from jssvm.estimators.inputs.containers import (
    column_names,
    length,
    listed,
    numbers,
    selected,
    text_names,
)
from jssvm.runtime import limits
from jssvm.runtime.arrays import Matrix
from jssvm.runtime.options import COUNT, check
from jssvm.runtime.ragged import Ragged, row_counts


def node_features(
    estimator: BaseEstimator, parts: Sequence[Any], *, reset: bool
) -> Sequence[Matrix]:
    """A matrix for each example, from matrices, data frames or lists of dicts."""
    if not len(parts):
        raise ValueError("X holds no examples")
    parts = list(map(listed, parts))
    counts = list(map(length, parts))
    for i, (part, count) in enumerate(zip(parts, counts, strict=True)):
        if isinstance(part, Mapping):
            raise ValueError(
                f"example {i} is one dict: X must be a list of sequences, each a list of "
                "dicts, so pass a single sequence as [sequence]"
            )
        if not count and (reset or not _is_empty(part)):
            raise ValueError(f"example {i} must hold the features of at least one node")
        limits.NODES.check(count, f"example {i}: ")
    named = named_features.are_named(parts)
    if reset:
        check(COUNT, min_count=estimator.min_count)
        if estimator.min_count > 1 and not named:
            raise ValueError("min_count applies only to feature dicts, but X holds matrices")
        estimator.vocabulary_ = None
        estimator.__dict__.pop("feature_names_in_", None)
        if names := text_names(parts[0]):
            estimator.feature_names_in_ = np.array(names, object)
    elif named and estimator.vocabulary_ is None:
        raise ValueError("the model was fitted on matrices of features, not on dicts")
    if named or estimator.vocabulary_ is not None:
        matrices = [
            _vectorised(estimator, [p if n else [] for p, n in zip(parts, counts, strict=True)])
        ]
    else:
        matrices = [
            _matrix(estimator, i, part) if counts[i] else np.zeros((0, estimator.n_features_in_))
            for i, part in enumerate(parts)
        ]
    if reset:
        estimator.n_features_in_ = matrices[0].shape[1]
        limits.FEATURES.check(estimator.n_features_in_)
        if not estimator.n_features_in_:
            raise ValueError("X holds no features")
    for i, matrix in enumerate(matrices):
        if matrix.shape[1] != estimator.n_features_in_:
            raise ValueError(
                f"example {i} has {matrix.shape[1]} features, not {estimator.n_features_in_}"
            )
    return matrices if estimator.vocabulary_ is None else Ragged(matrices[0], counts)


def _matrix(estimator: BaseEstimator, index: int, part: Any) -> Matrix:
    if hasattr(part, "columns") and hasattr(estimator, "feature_names_in_"):
        names = estimator.feature_names_in_.tolist()
        for name in sorted(set(names).difference(column_names(part))):
            raise ValueError(f"example {index} lacks the column {name!r}")
        part = selected(part, names)
    return numbers(part, f"example {index}: features", "[nodes, features]")


def _vectorised(estimator: BaseEstimator, parts: Sequence[Any]) -> Matrix:
    """The named features of all examples' nodes, as one matrix."""
    for i, part in enumerate(parts):
        if getattr(part, "ndim", 1) != 1:
            raise ValueError(f"example {i} is a matrix, but the model takes dicts of features")
    if estimator.vocabulary_ is not None:
        return named_features.transform(parts, estimator.vocabulary_)
    estimator.vocabulary_, matrix = named_features.fit_transform(
        parts,
        lambda names: hosts.union(estimator.devices, names),
        functools.partial(_frequent, estimator),
    )
    return matrix


def _frequent(estimator: BaseEstimator, counts: np.ndarray) -> np.ndarray:
    """Which names to keep, from how often each occurs on this host."""
    if estimator.min_count == 1:
        return np.ones(len(counts), bool)
    kept = np.sum(hosts.from_all(estimator.devices, counts.tolist()), axis=0) >= estimator.min_count
    if not kept.any():
        raise ValueError(f"no feature occurs min_count={estimator.min_count} times: lower it")
    return kept


def edge_features(
    estimator: BaseEstimator, parts: Sequence[Any], counts: Sequence[int], *, reset: bool
) -> list[np.ndarray] | None:
    """[edges, F] for each example; None if no example has any."""
    if reset:
        widths = (
            numbers(part, f"example {i}: edge features", "[edges, features]").shape[1]
            for i, (part, count) in enumerate(zip(parts, counts, strict=True))
            if count and part is not None
        )
        estimator.n_edge_features_ = max(hosts.from_all(estimator.devices, next(widths, 0)))
    width, checked = estimator.n_edge_features_, []
    if not width and all(part is None for part in parts):
        return None
    for i, (part, count) in enumerate(zip(parts, counts, strict=True)):
        matrix = np.zeros((count, 0 if count else width))
        if count and part is not None:
            matrix = numbers(part, f"example {i}: edge features", "[edges, features]")
            matrix = matrix.toarray() if scipy.sparse.issparse(matrix) else matrix
        if matrix.shape != (count, width):
            raise ValueError(
                f"example {i}: edge features must be {(count, width)}, not {matrix.shape}"
            )
        for edge, feature in np.argwhere(~np.isfinite(matrix)):
            raise ValueError(f"example {i}, edge {edge}, feature {feature} is NaN or infinite")
        checked.append(matrix)
    return checked if width else None


def feature_names(estimator: BaseEstimator) -> list[str] | None:
    """The name of each column, if training had feature dicts or a table with names."""
    if vocabulary := getattr(estimator, "vocabulary_", None):
        return sorted(vocabulary, key=vocabulary.__getitem__)
    return list(getattr(estimator, "feature_names_in_", ())) or None


def node_counts(inputs: Any) -> list[int]:
    """How many nodes each example has, of inputs in the model's form."""
    if not isinstance(inputs, Sequence):  # a matrix, with a row for each example's one node
        return [1] * inputs.shape[0]
    nodes = [x[0] for x in inputs] if isinstance(inputs[0], tuple) else inputs
    return row_counts(nodes).tolist()


def _is_empty(value: Any) -> bool:
    """Whether it is a container with no rows."""
    if hasattr(value, "shape"):
        return value.shape[:1] == (0,)
    return isinstance(value, list | tuple) and not value
