"""Sequence labelling."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jssvm.estimators.forms import listed
from jssvm.estimators.hidden import HiddenStates
from jssvm.estimators.max_margin import MaxMargin
from jssvm.estimators.nodes import NodeClassifier, for_lists_of_examples
from jssvm.labels.tag_schemes import SCHEMES, forbidden_pairs
from jssvm.models import Chain
from jssvm.runtime.options import one_of
from jssvm.runtime.ragged import row_counts


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class ChainClassifier(NodeClassifier):
    """A chain model, however it is trained."""

    forbidden: Any = None

    def _inputs(self, X: Any, *, reset: bool) -> Sequence[Any]:
        X = listed(X)
        if not hasattr(X, "__len__") or getattr(X, "ndim", 1) == 2:
            raise ValueError(
                "X must be a list of sequences, each [steps, features] or a list of dicts"
            )
        pairs = [x if _has_edge_features(x) else (x, None) for x in X]
        nodes = self._node_features([pair[0] for pair in pairs], reset)
        counts = np.maximum(row_counts(nodes) - 1, 0).tolist()
        edges = self._edge_features([pair[1] for pair in pairs], counts, reset)
        return nodes if edges is None else list(zip(nodes, edges, strict=True))

    def _model(self, inputs: Any, states: Any, sample_weight: Any) -> Chain:
        m = self._hidden
        own = {label: range(k * m, k * m + m) for label, k in self._index().items()} | {None: [-1]}
        if isinstance(self.forbidden, str) and self.forbidden in SCHEMES:
            pairs = forbidden_pairs(self.forbidden, self.classes_.tolist())
        else:
            pairs = _pairs(self.forbidden, self.classes_.tolist())
        return Chain(
            len(self.classes_) * m,
            edge_features=self.n_edge_features_,
            symmetric=bool(self.symmetric),
            forbidden=tuple(pair for a, b in pairs for pair in itertools.product(own[a], own[b])),
        )

    @property
    def transition_(self) -> np.ndarray:
        """[from, to], or [edge features, from, to]."""
        return self._tables()

    def __sklearn_tags__(self) -> Any:
        return for_lists_of_examples(super().__sklearn_tags__())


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


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class ChainSSVM(HiddenStates, ChainClassifier, MaxMargin):
    """A max-margin Markov network over sequences.

    X is a list of sequences: [T, d] matrices, dense or sparse, or lists of feature dicts. A tuple
    (sequence, edge features [T − 1, F]) gives each step its own transition scores. y is a list of
    [T] classes, with None for an unknown one, or a set of those that it may be.

    Attributes:
      classes: all classes, if training lacks some.
      symmetric: whether a → b and b → a share their weight.
      forbidden: pairs of classes (from, to) that never follow each other, with None for the start
        or the end; or the scheme that the tags follow: "bio", "iob1", "bioes", "bilou" or "bmes".
      min_count: how often a named feature must occur in training to be kept.
      hidden_states: how many states each class has, which the labels do not tell apart.
    """
