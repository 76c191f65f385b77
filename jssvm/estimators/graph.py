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
from jssvm.estimators.fitting.stages import Callback
from jssvm.estimators.inputs import graphs, hosts
from jssvm.estimators.max_margin import MaxMargin
from jssvm.inference import as_oracle
from jssvm.inference.oracle import OracleLike
from jssvm.labels.truth import Truth
from jssvm.labels.unknown_marks import Label
from jssvm.models import Graph
from jssvm.runtime.options import FLAG, NON_NEGATIVE, NONE, NUMBER, check, one_of
from jssvm.selection.selector import is_auto
from jssvm.storage.destinations import FilePath
from jssvm.training.stopping import Deadline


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
      agreement: what an edge scores if its ends agree. With a number, only the node weights are
        trained, on the labelled nodes alone. "auto" does that where C is "auto" and few edges have
        both ends labelled, and chooses the number, `agreement_`, on held-out labels. With None,
        the edge weights are always trained together with the nodes'.
    """

    classes: Iterable[Label] | None = None
    symmetric: bool = False
    attractive: bool = False
    min_count: int = 1
    hidden_states: int = 1
    agreement: float | str | None = "auto"

    def _fit_in_two_steps(
        self,
        data: Examples,
        seed: int,
        deadline: Deadline,
        callback: Callback | None,
        checkpoint: FilePath | None,
    ) -> bool:
        if not self._has_one_reward(data.inputs, data.truth):
            return False
        few_labels.fit(self, data, seed, deadline, callback=callback, checkpoint=checkpoint)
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
                "a number for agreement does not go with edge features, hidden_states, an oracle "
                'or several hosts: use agreement="auto"'
            )
        return self.agreement is not None

    @property
    def _decoder(self) -> OracleLike:
        # Under a strong reward the very best labelling has one class. Belief propagation stays
        # near the node scores.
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
        """[first end's class, second end's class], after [edge features] if there are any."""
        return self._tables()

    def __sklearn_tags__(self) -> Tags:
        return for_lists_of_examples(super().__sklearn_tags__())
