"""Labelling the nodes of graphs."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jssvm.estimators.forms import listed
from jssvm.estimators.hidden import HiddenStates
from jssvm.estimators.max_margin import MaxMargin
from jssvm.estimators.nodes import for_lists_of_examples, numbers
from jssvm.models import Graph
from jssvm.runtime.options import FLAG, check


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class GraphSSVM(HiddenStates, MaxMargin):
    """A max-margin Markov network over graphs.

    X is a list of (node features [V, d], edges [E, 2]), or of those and edge features [E, F].
    y is a list of [V] classes, with None for an unknown one, or a set of those that it may be.
    An edge listed twice counts twice, and a self-loop is refused.

    Attributes:
      classes: all classes, if training lacks some.
      symmetric: whether an edge's direction makes no difference.
      attractive: whether an edge scores w·f if its ends agree and else 0, for edge features f ≥ 0
        and weights w ≥ 0. Prediction then uses graph cuts, and two classes train exactly.
      hidden_states: how many states each class has, which the labels do not tell apart.
    """

    attractive: bool = False

    def _inputs(self, X: Any, *, reset: bool) -> list[Any]:
        X = listed(X)
        if not hasattr(X, "__len__"):
            raise ValueError("X must be a list of (node features, edges)")
        for i, x in enumerate(X):
            if not (isinstance(x, Sequence) and len(x) in (2, 3)):
                raise ValueError(f"example {i} must be (node features, edges[, edge features])")
        nodes = self._node_features([x[0] for x in X], reset)
        graphs = [_edges(i, x[1]) for i, x in enumerate(X)]
        given = [x[2] if len(x) == 3 else None for x in X]
        features = self._edge_features(given, list(map(len, graphs)), reset)
        return list(zip(nodes, graphs, *([features] if features else []), strict=True))

    def _model(self, inputs: Any, states: Any, sample_weight: Any) -> Graph:
        check(FLAG, attractive=self.attractive)
        return Graph(
            len(self.classes_) * self._hidden,
            edge_features=self.n_edge_features_,
            symmetric=bool(self.symmetric),
            attractive=bool(self.attractive),
        )

    @property
    def edge_coef_(self) -> np.ndarray:
        """[first end's class, second end's class], after [edge features] if there are any."""
        return self._tables()

    def __sklearn_tags__(self) -> Any:
        return for_lists_of_examples(super().__sklearn_tags__())


def _edges(index: int, given: Any) -> np.ndarray:
    if not hasattr(given, "shape") and hasattr(given, "__iter__"):
        given = list(given) or None
    if given is None or getattr(given, "shape", ())[:1] == (0,):
        return np.zeros((0, 2), int)
    edges = numbers(given, f"example {index}: edges", "[edges, 2]")
    if not isinstance(edges, np.ndarray) or edges.shape[1] != 2 or np.any(edges % 1 != 0):
        raise ValueError(f"example {index}: edges must be [edges, 2] node numbers")
    return edges.astype(np.int64)
