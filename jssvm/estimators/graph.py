"""Labelling the nodes of graphs."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from jssvm.estimators.base import for_lists_of_examples
from jssvm.estimators.fitting import few_labels
from jssvm.estimators.fitting.cutting import Examples
from jssvm.estimators.inputs import graphs, hosts
from jssvm.estimators.max_margin import MaxMargin
from jssvm.inference import as_oracle
from jssvm.inference.oracle import OracleLike
from jssvm.labels.truth import Truth
from jssvm.labels.unknown_marks import Label
from jssvm.models import Graph
from jssvm.runtime.options import FLAG, NON_NEGATIVE, NONE, NUMBER, check, one_of
from jssvm.selection.selector import is_auto
from jssvm.training.stopping import Deadline


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class GraphSSVM(MaxMargin):
    """A structural SVM that labels the nodes of graphs: a max-margin Markov network.

    X is a list of graphs. Each is a tuple of node features `[V, d]` and edges `[E, 2]`, and
    optionally edge features `[E, F]`. The node features take the same forms as a sequence's in
    `ChainSSVM`. An edge that is listed twice counts twice, and a self-loop is refused. y has a list
    of V classes for each graph. None marks an unknown class, and a set lists the possible ones.

    `MaxMargin` and `TrainingOptions` describe the other options and fitted attributes.

    Args:
        classes: All the classes, if the training data lack some. Defaults to `None`.
        symmetric: Whether an edge's direction makes no difference. Defaults to `False`.
        attractive: Whether an edge scores w·f if its ends agree and otherwise 0, for edge features
            f ≥ 0 and weights w ≥ 0. Prediction then uses graph cuts, and training with two classes
            is exact. Defaults to `False`.
        min_count: How often a named feature must occur in training to be kept. Defaults to `1`.
        hidden_states: How many states each class has, which the labels do not tell apart. State j
            of class k is number `k * hidden_states + j` in the weights. Defaults to `1`.
        agreement: One reward that every edge scores if its ends agree, for graphs with few labels.
            Given a number, the fit trains only the node weights, on the labelled nodes alone, and
            the bounds are for that problem. `"auto"` does the same if C is `"auto"` and few edges
            have both ends labelled, and chooses the reward on held-out labels. None always trains
            the node and edge weights together. Defaults to `"auto"`.

    Attributes:
        agreement_ (float): The reward, if the fit used one. `decoder="auto"` is then `"lbp"`.
        vocabulary_ (dict | None): The column of each named feature.
    """

    classes: Iterable[Label] | None = None
    symmetric: bool = False
    attractive: bool = False
    min_count: int = 1
    hidden_states: int = 1
    agreement: float | str | None = "auto"

    def _fit_in_two_steps(
        self, data: Examples, seed: int, deadline: Deadline, **steering: Any
    ) -> bool:
        if not self._has_one_reward(data.inputs, data.truth):
            return False
        few_labels.fit(self, data, seed, deadline, **steering)
        self.decoder_ = getattr(as_oracle(self._decoder), "name", "function")
        return True

    def _has_one_reward(self, inputs: list[tuple], truth: Truth) -> bool:
        """Whether the edges get one reward for agreeing, and not weights of their own."""
        reward = NON_NEGATIVE if self.attractive else NUMBER
        check(reward | NONE | one_of("auto"), agreement=self.agreement)
        plain = self.hidden_states == 1 and not self.n_edge_features_ and is_auto(self.oracle)
        possible = plain and not hosts.are_several(self.devices)
        if is_auto(self.agreement):
            return possible and is_auto(self.C) and few_labels.suits(self, inputs, truth)
        if self.agreement is not None and not possible:
            raise ValueError(
                f"agreement={self.agreement} does not go with edge features, hidden_states, an "
                'oracle or several hosts: use agreement="auto"'
            )
        return self.agreement is not None

    @property
    def _decoder(self) -> OracleLike:
        # Under a strong reward, the best labelling gives nearly all nodes one class. Belief
        # propagation stays closer to the node scores.
        if hasattr(self, "agreement_") and is_auto(self.decoder):
            return "lbp"
        return super()._decoder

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
        """The edge weights `[K, K]` by the classes of an edge's two ends, or `[F, K, K]`."""
        return self._tables()

    def __sklearn_tags__(self) -> Tags:
        return for_lists_of_examples(super().__sklearn_tags__())
