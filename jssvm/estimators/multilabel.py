"""Multi-label classification."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from jssvm.estimators.base import for_label_matrices
from jssvm.estimators.fitting import automatic
from jssvm.estimators.inputs import label_matrices
from jssvm.estimators.max_margin import MaxMargin
from jssvm.labels.truth import Truth
from jssvm.models import MultiLabel, chow_liu
from jssvm.prediction.label_counts import Counts
from jssvm.runtime.arrays import Matrix
from jssvm.runtime.options import NONE, at_least, check
from jssvm.selection.selector import Choices


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class MultiLabelSSVM(MaxMargin):
    """A structural SVM for multi-label data, with a score for each linked pair of labels.

    This is the model of Finley and Joachims (2008). X is a matrix `[n, d]`, dense or sparse, or a
    data frame. y is `[n, L]` of 0 and 1, where −1, −100, None or NaN marks an unknown label.

    `MaxMargin` and `TrainingOptions` describe the other options and fitted attributes.

    Args:
        edges: The pairs of labels that have a weight: `"full"`, `"none"`, `"tree"` (Chow-Liu), or
            pairs of label numbers. `"auto"` tries the pairs whose held-out errors are correlated,
            and keeps them if they help. None is `"auto"` if C is, and otherwise `"full"`. Defaults
            to `None`.
        negative_weight: The weight, above 0 and up to 1, of the hinge of a label that is off. Less
            than 1 needs a model without edges. `"auto"` tries less than 1 if C is `"auto"` and
            `scoring` favours turning labels on, as F1 does for rare labels. Defaults to `"auto"`.

    Attributes:
        negative_weight_ (float): The weight that was given or chosen.
        label_names_ (list | None): The names of the columns, if y was a data frame.

    Examples:
        >>> X, y = [[0.0], [1.0]], [[1, 0], [0, 1]]
        >>> MultiLabelSSVM().fit(X, y).predict(X).tolist()
        [[1, 0], [0, 1]]
    """

    edges: str | ArrayLike | None = None
    negative_weight: float | str = "auto"

    def predict(
        self,
        X: Any,
        *,
        known: Any = None,
        return_proved: bool = False,
        min_labels: int | None = None,
        max_labels: int | None = None,
    ) -> Any:
        """Returns the best labelling of each row, optionally with a bounded number of labels on.

        Within such bounds the answer is exact for up to 20 free labels, and for any number if the
        edges have no cycle. Otherwise it is the best that a limited search finds.

        Args:
            X: The rows.
            known: Labels to hold fixed, in the form of y, where a free label is −1, −100, None or
                NaN. A data frame may have only some of the columns.
            return_proved: Whether to also return which labellings are proved to be the best.
            min_labels: The fewest labels that may be on in a row.
            max_labels: The most labels that may be on in a row.

        Returns:
            An array `[n, L]` of the training labels' type. With `return_proved`, a pair of that
                and a bool for each row.
        """
        if min_labels is None and max_labels is None:
            return super().predict(X, known=known, return_proved=return_proved)
        check(at_least(0) | NONE, min_labels=min_labels, max_labels=max_labels)
        inputs, settings = self._prepared(X, known)
        count, least = len(self.classes_), int(min_labels or 0)
        most = count if max_labels is None else min(int(max_labels), count)
        if least > most:
            limit = f"the {count} labels" if least > count else f"max_labels={max_labels}"
            raise ValueError(f"min_labels={min_labels} is more than {limit}")
        settings |= {"fractions": False, "counts": Counts(least, most)}
        answers = self.predictor_.decode(inputs, self._decoder, **settings)
        labels = self._labels(answers["labels"])
        return (labels, answers["proved"]) if return_proved else labels

    def _inputs(self, X: Any, *, reset: bool) -> Matrix:
        return label_matrices.features(self, X, reset=reset)

    def _truth(self, Y: Any, inputs: Matrix, *, reset: bool) -> Truth:
        return label_matrices.truth(self, Y, inputs, reset=reset)

    def _allowed(self, known: Any, inputs: Matrix) -> np.ndarray:
        return label_matrices.allowed_states(self, known, inputs)

    def _by_node(self, node_weight: Any, inputs: Matrix) -> Matrix:
        return label_matrices.checked(self, "node_weight", node_weight, inputs, len(self.classes_))

    def _keep_choices(self, choices: Choices) -> None:
        super()._keep_choices(choices)
        self.negative_weight_ = choices.negative_weight or automatic.given_negative_weight(self)

    def _names(self) -> tuple[list[Any], list[Any]]:
        return self.label_names_ or self.classes_.tolist(), [0, 1]

    def _labels(self, states: Any) -> np.ndarray:
        return states.astype(self.label_dtype_)

    def _model(
        self, inputs: Matrix, states: np.ndarray, sample_weight: ArrayLike | None
    ) -> MultiLabel:
        def tree(states: np.ndarray, weight: np.ndarray) -> np.ndarray:
            return chow_liu(states == 1, sample_weight=weight)

        edges = automatic.first_edges(self, states, sample_weight, tree)
        return MultiLabel(states.shape[1], edges=edges)

    @property
    def edges_(self) -> np.ndarray:
        """The pairs of labels `[E, 2]` that have a weight."""
        return np.asarray(self._fitted().model.pairs)

    @property
    def edge_coef_(self) -> np.ndarray:
        """The score of each pair of labels being on, as a strictly upper matrix `[L, L]`."""
        weights = self._fitted().weights.edge
        square = np.zeros((len(self.classes_),) * 2, weights.dtype)
        square[*self.edges_.T] = weights
        return square

    def __sklearn_tags__(self) -> Tags:
        return for_label_matrices(super().__sklearn_tags__(), multi_class=False)
