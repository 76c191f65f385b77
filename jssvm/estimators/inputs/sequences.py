"""X and the model of a chain, however it is trained."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from jssvm.estimators.inputs import hosts
from jssvm.estimators.inputs.containers import listed
from jssvm.estimators.inputs.node_features import edge_features, node_features
from jssvm.labels.spans import joined_pairs
from jssvm.labels.tag_schemes import SCHEMES, forbidden_pairs, schemes_kept
from jssvm.labels.truth import Truth
from jssvm.models import Chain
from jssvm.models.segments import Segments
from jssvm.runtime.options import one_of, require
from jssvm.runtime.ragged import row_counts
from jssvm.selection.selector import is_auto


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


def chosen_forbidden(estimator: BaseEstimator, truth: Truth) -> str | list[Any] | None:
    """Resolves the option `forbidden` for these tags to a scheme, pairs of classes, or None."""
    option, classes = estimator.forbidden, estimator.classes_.tolist()
    if not is_auto(option):
        is_scheme = isinstance(option, str) and option in SCHEMES
        return option if is_scheme or option is None else _pairs(option, classes)
    if not is_auto(getattr(estimator, "C", None)):
        return None
    kept = hosts.from_all(estimator.devices, schemes_kept(classes, truth))
    return next((name for name in kept[0] if all(name in own for own in kept)), None)


def chain_model(estimator: BaseEstimator, hidden: int) -> Chain:
    """The model that was chosen, with `hidden` states for each class."""
    classes = estimator.classes_.tolist()
    own = {None: [-1]} | {
        label: range(k * hidden, (k + 1) * hidden) for k, label in enumerate(classes)
    }
    # A model that an earlier release stored has only the option.
    pairs = getattr(estimator, "forbidden_", estimator.forbidden)
    pairs = forbidden_pairs(pairs, classes) if isinstance(pairs, str) else _pairs(pairs, classes)
    options: dict[str, Any] = {
        "edge_features": estimator.n_edge_features_,
        "symmetric": bool(estimator.symmetric),
        "forbidden": [pair for a, b in pairs for pair in itertools.product(own[a], own[b])],
    }
    if not getattr(estimator, "segments_", False):
        return Chain(len(classes) * hidden, **options)
    require(hidden == 1, "segments take no hidden_states: drop one or the other")
    return Segments(len(classes), joins=joined_pairs(classes), **options)


def _pairs(forbidden: Any, classes: list[Any]) -> list[Any]:
    if forbidden is None:
        return []
    several = isinstance(forbidden, Iterable) and not isinstance(forbidden, str)
    pairs = list(forbidden) if several else [forbidden]
    for pair in pairs:
        is_pair = isinstance(pair, list | tuple | np.ndarray) and len(pair) == 2
        known = is_pair and all(end is None or end in classes for end in pair)
        if not known or all(end is None for end in pair):
            schemes = one_of("auto", *SCHEMES).wanted
            raise ValueError(f"forbidden must be {schemes} or pairs of classes, not {pair!r}")
    return [tuple(pair) for pair in pairs]


def _has_edge_features(x: Any) -> bool:
    """Whether a tuple is (sequence, edge features), and not a sequence of two steps."""
    return isinstance(x, tuple) and len(x) == 2 and any(map(_is_matrix, x))


def _is_matrix(value: Any) -> bool:
    if hasattr(value, "ndim"):
        return value.ndim == 2
    return isinstance(value, Sequence) and any(
        isinstance(row, list | tuple | dict | np.ndarray) for row in value[:1]
    )
