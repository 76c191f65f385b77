"""X of a model over graphs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from jssvm.estimators.inputs.containers import listed, numbers
from jssvm.estimators.inputs.node_features import edge_features, node_features


def checked(estimator: BaseEstimator, X: Any, *, reset: bool) -> list[tuple]:
    """Each graph's node features and edges, and its edge features if there are any."""
    X = listed(X)
    if not hasattr(X, "__len__"):
        raise ValueError("X must be a list of (node features, edges)")
    for i, x in enumerate(X):
        if not (isinstance(x, Sequence) and len(x) in (2, 3)):
            raise ValueError(f"example {i} must be (node features, edges[, edge features])")
    nodes = node_features(estimator, [x[0] for x in X], reset=reset)
    edges = [_edges(i, x[1]) for i, x in enumerate(X)]
    given = [x[2] if len(x) == 3 else None for x in X]
    features = edge_features(estimator, given, list(map(len, edges)), reset=reset)
    return list(zip(nodes, edges, *([features] if features else []), strict=True))


def _edges(index: int, given: Any) -> np.ndarray:
    if not hasattr(given, "shape") and hasattr(given, "__iter__"):
        given = list(given) or None
    if given is None or getattr(given, "shape", ())[:1] == (0,):
        return np.zeros((0, 2), int)
    edges = numbers(given, f"example {index}: edges", "[edges, 2]")
    if not isinstance(edges, np.ndarray) or edges.shape[1] != 2 or np.any(edges % 1 != 0):
        raise ValueError(f"example {index}: edges must be [edges, 2] node numbers")
    return edges.astype(np.int64)
