"""X and the model of a chain, however it is trained."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from jssvm.estimators.inputs.containers import listed
from jssvm.estimators.inputs.node_features import edge_features, node_features
from jssvm.labels.tag_schemes import SCHEMES, forbidden_pairs
from jssvm.models import Chain
from jssvm.runtime.options import one_of
from jssvm.runtime.ragged import row_counts


def checked(estimator: BaseEstimator, X: Any, *, reset: bool) -> Sequence[Any]:
    """Each sequence's features, paired with its edge features if there are any."""
    X = listed(X)
    if not hasattr(X, "__len__") or getattr(X, "ndim", 1) == 2:
        raise ValueError("X must be a list of sequences, each [steps, features] or a list of dicts")
    pairs = [x if _has_edge_features(x) else (x, None) for x in X]
    nodes = node_features(estimator, [pair[0] for pair in pairs], reset=reset)
    counts = np.maximum(row_counts(nodes) - 1, 0).tolist()
    edges = edge_features(estimator, [pair[1] for pair in pairs], counts, reset=reset)
    return nodes if edges is None else list(zip(nodes, edges, strict=True))


def chain_model(estimator: BaseEstimator, hidden: int) -> Chain:
    """The chain that the options describe, with `hidden` states for each class."""
    classes = estimator.classes_.tolist()
    own = {None: [-1]} | {
        label: range(k * hidden, (k + 1) * hidden) for k, label in enumerate(classes)
    }
    if isinstance(estimator.forbidden, str) and estimator.forbidden in SCHEMES:
        pairs = forbidden_pairs(estimator.forbidden, classes)
    else:
        pairs = _pairs(estimator.forbidden, classes)
    return Chain(
        len(classes) * hidden,
        edge_features=estimator.n_edge_features_,
        symmetric=bool(estimator.symmetric),
        forbidden=tuple(pair for a, b in pairs for pair in itertools.product(own[a], own[b])),
    )


def _pairs(forbidden: Any, classes: list[Any]) -> list[Any]:
    if forbidden is None:
        return []
    several = isinstance(forbidden, Iterable) and not isinstance(forbidden, str)
    pairs = list(forbidden) if several else [forbidden]
    for pair in pairs:
        is_pair = isinstance(pair, list | tuple | np.ndarray) and len(pair) == 2
        known = is_pair and all(end is None or end in classes for end in pair)
        if not known or all(end is None for end in pair):
            schemes = one_of(*SCHEMES).wanted
            raise ValueError(f"forbidden must be {schemes} or pairs of classes, not {pair!r}")
    return pairs


def _has_edge_features(x: Any) -> bool:
    """Whether a tuple is (sequence, edge features), and not a sequence of two steps."""
    return isinstance(x, tuple) and len(x) == 2 and any(map(_is_matrix, x))


def _is_matrix(value: Any) -> bool:
    if hasattr(value, "ndim"):
        return value.ndim == 2
    return isinstance(value, Sequence) and any(
        isinstance(row, list | tuple | dict | np.ndarray) for row in value[:1]
    )
