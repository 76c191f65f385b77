"""Labelling the nodes of graphs."""

import copy
import dataclasses
import os
import warnings
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from jssvm.estimators.base import for_lists_of_examples
from jssvm.estimators.fitting import few_labels, stages
from jssvm.estimators.fitting.cutting import Examples
from jssvm.estimators.fitting.stages import Callback
from jssvm.estimators.inputs import graphs
from jssvm.estimators.inputs.containers import listed
from jssvm.estimators.max_margin import MaxMargin
from jssvm.inference import as_oracle
from jssvm.inference.oracle import OracleLike
from jssvm.labels.unknown_marks import Label
from jssvm.models import Graph
from jssvm.runtime import devices
from jssvm.runtime.options import FLAG, NON_NEGATIVE, NONE, NUMBER, check, one_of
from jssvm.selection.selector import is_auto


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

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        node_weight: Any = None,
        groups: ArrayLike | None = None,
        callback: Callback | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Trains to `tol`. The arguments are those of `ChainSSVM.fit`."""
        check(FLAG, attractive=self.attractive, probability=self.probability)
        reward = NON_NEGATIVE if self.attractive else NUMBER
        check(reward | NONE | one_of("auto"), agreement=self.agreement)
        X, y, before = listed(X), listed(y), dict(vars(self))
        steering: dict[str, Any] = {"callback": callback, "checkpoint": checkpoint}
        began_without = "agreement" in stages.inherited_options(self, checkpoint)
        if began_without or not self._has_one_reward(X, y):
            self._keep(agreement_=None)
            try:
                return super().fit(
                    X, y, sample_weight, node_weight=node_weight, groups=groups, **steering
                )
            except BaseException:
                self.__dict__ = before
                raise
        with stages.begin(self) as (seed, deadline):
            if self.warm_start and hasattr(self, "predictor_"):
                message = "warm_start has nothing to carry over to a graph with few labels"
                warnings.warn(f"{message}, so this fit starts afresh", stacklevel=2)
            self._keep(_resume=None, **{name: None for name in before if name.endswith("_")})
            decoder = as_oracle("lbp" if is_auto(self.decoder) else self.decoder)
            inputs = self._inputs(X, reset=True)
            truth = self._truth(y, inputs, reset=True)
            data = Examples(X, y, inputs, truth, sample_weight, node_weight, groups)
            few_labels.fit(self, data, seed, deadline, **steering)
            self.decoder_ = getattr(decoder, "name", "function")
        return self

    def _has_one_reward(self, X: Any, y: Any) -> bool:
        """Whether the edges get one reward for agreeing, and not weights of their own."""
        given = not is_auto(self.agreement)
        if self.agreement is None or not (given or is_auto(self.C)):
            return False
        mesh = devices.as_mesh(self.devices)
        if (
            self.hidden_states == 1
            and is_auto(self.oracle)
            and not (mesh and mesh.is_multi_process)
        ):
            probe = copy.copy(self)
            with warnings.catch_warnings(action="ignore"):  # the fit reads the data again
                inputs = probe._inputs(X, reset=True)
                truth = probe._truth(y, inputs, reset=True)
            if not probe.n_edge_features_:
                return given or few_labels.suits(probe, inputs, truth)
        if given:
            raise ValueError(
                "a number for agreement does not go with edge features, hidden_states, an oracle "
                'or several hosts: use agreement="auto"'
            )
        return False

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
