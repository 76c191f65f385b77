"""The multiclass SVM, which the papers compare with."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from jssvm.estimators.inputs.containers import is_missing, listed, plain
from jssvm.estimators.max_margin import MaxMargin, not_offered
from jssvm.inference.oracle import OracleLike
from jssvm.labels.unknown_marks import MARKS, Label
from jssvm.models.multiclass import Multiclass
from jssvm.prediction.questions import Question
from jssvm.runtime.arrays import Matrix


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class MulticlassSVM(ClassifierMixin, MaxMargin):
    """Crammer and Singer's multiclass SVM, which is the structural SVM of a single node.

    X is a matrix `[n, d]`, dense or sparse, and y has n classes. None marks an unknown class, and
    a set lists the possible ones. C multiplies the mean hinge, so it is n times the C of
    `LinearSVC`. `coef_` has a row for each class, even if there are only two.

    `MaxMargin` and `TrainingOptions` describe the other options and fitted attributes.
    It has no `oracle` or `decoder`.

    Args:
        classes: All the classes, if the training data lack some. Defaults to `None`.

    Examples:
        >>> MulticlassSVM().fit([[0.0], [1.0]], ["low", "high"]).predict([[0.9]]).tolist()
        ['high']
    """

    classes: Iterable[Label] | None = None
    oracle: OracleLike = not_offered("auto")
    decoder: OracleLike = not_offered("auto")

    def _inputs(self, X: Any, *, reset: bool) -> Matrix:
        X = listed(X)
        return validate_data(self, X, reset=reset, accept_sparse="csr", dtype=[float, np.float32])

    def _per_node(self, name: str, Y: Any, inputs: Any) -> list[list[Any]]:
        Y = listed(Y)
        if name == "y":
            if Y is None:
                raise ValueError("MulticlassSVM requires y to be passed, but the target y is None")
            # NumPy would turn a NaN or −1 among text into the class "nan" or "-1".
            if isinstance(cells := plain(Y), list | tuple) and any(
                _is_open(cell) or plain(cell) in MARKS for cell in cells
            ):
                Y = list(map(plain, cells))
            else:
                Y = column_or_1d(Y, warn=True).tolist()
            if known := [label for label in Y if not _is_open(label)]:
                check_classification_targets(known)
        if not hasattr(Y, "__len__") or len(Y) != inputs.shape[0]:
            raise ValueError(f"{name} must hold a class for each of the {inputs.shape[0]} rows")
        return [[label] for label in Y]

    def _labels(self, states: Any) -> np.ndarray:
        return self.classes_[np.concatenate(states)]

    def _model(self, inputs: Any, states: Any, sample_weight: ArrayLike | None) -> Multiclass:
        return Multiclass(len(self.classes_))

    def _ask(self, question: Question, X: Any, known: Any) -> np.ndarray:
        return np.concatenate(super()._ask(question, X, known))

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Returns the accuracy, over the rows whose class is known."""
        return MaxMargin.score(self, X, y, sample_weight)

    def predict_fractional(self, X: Any, *, known: Any = None) -> np.ndarray:
        """Returns `predict` as indicators `[n, classes]`, since one node has nothing to relax."""
        return (self.predict(X, known=known)[:, None] == self.classes_).astype(float)

    def decision_function(self, X: Any, *, known: Any = None) -> np.ndarray:
        """Returns the scores `[n, classes]`. For two classes, the second's minus the first's."""
        scores = super().decision_function(X, known=known)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _is_open(label: object) -> bool:
    """Whether a row's label is unknown, or a set of classes."""
    return isinstance(label, set | frozenset) or is_missing(plain(label))
