"""Labelling the nodes of graphs."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from jssvm.estimators.base import for_lists_of_examples
from jssvm.estimators.inputs import graphs
from jssvm.estimators.max_margin import MaxMargin
from jssvm.labels.unknown_marks import Label
from jssvm.models import Graph
from jssvm.runtime.options import FLAG, check


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class GraphSSVM(MaxMargin):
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

    classes: Iterable[Label] | None = None
    symmetric: bool = False
    attractive: bool = False
    min_count: int = 1
    hidden_states: int = 1

    def _inputs(self, X: Any, *, reset: bool) -> list[tuple]:
        return graphs.checked(self, X, reset=reset)

    def _model(self, inputs: Any, states: Any, sample_weight: ArrayLike | None) -> Graph:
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

    def __sklearn_tags__(self) -> Tags:
        return for_lists_of_examples(super().__sklearn_tags__())
