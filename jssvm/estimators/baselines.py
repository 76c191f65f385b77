"""What the papers compare with: a chain CRF, the averaged perceptron and the multiclass SVM."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from jssvm.estimators.chain import ChainClassifier
from jssvm.estimators.forms import is_missing, listed, plain
from jssvm.estimators.max_margin import MaxMargin
from jssvm.estimators.nodes import NodeClassifier
from jssvm.labels.unknown_marks import MARKS
from jssvm.models.multiclass import Multiclass
from jssvm.problems.problem import Problem
from jssvm.runtime import devices
from jssvm.runtime.options import COUNT, check
from jssvm.solvers.baselines import Likelihood, averaged_perceptron


def _fixed(value: Any) -> Any:
    """An inherited option that this estimator does not offer."""
    return dataclasses.field(default=value, init=False)


def _is_open(label: Any) -> bool:
    """Whether a row's label is unknown, or a set of classes."""
    return isinstance(label, set | frozenset) or is_missing(plain(label))


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class ChainCRF(ChainClassifier, MaxMargin):
    """A linear-chain conditional random field: `ChainSSVM`'s model, trained for likelihood.

    It minimises ½‖w‖² + C · meanᵢ −log p(yᵢ | xᵢ) by L-BFGS, where p(y | x) ∝ exp score(y).
    `primal_` and `dual_` bound that minimum, `slack_` holds each −log p(yᵢ | xᵢ), and
    `predict_marginals` gives the model's probabilities.

    Data and options are those of `ChainSSVM`, less `solver`, `oracle`, `loss` and `rescaling`. A
    kernel needs a `feature_map`, and `max_iter` counts steps of ten iterations.
    """

    solver: Any = _fixed(Likelihood())
    oracle: Any = _fixed("auto")
    loss: Any = _fixed("hamming")
    rescaling: str = _fixed("margin")

    _likelihood = True


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class ChainPerceptron(ChainClassifier):
    """The averaged structured perceptron: `ChainSSVM`'s model, with no margin and no objective.

    Attributes:
      epochs: the passes over the data, each in a new random order.
      batch_size: the examples whose updates are averaged, on each device. An update touches every
        weight, so raise this for wide sparse features.
    """

    epochs: int = 10
    batch_size: int = 1
    fit_intercept: bool = True
    random_state: Any = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains on sequences, as `ChainSSVM` takes them. `sample_weight` [n] scales updates."""
        check(COUNT, epochs=self.epochs, batch_size=self.batch_size)
        fitted = copy.copy(self)  # so that a fit that fails changes nothing
        inputs = fitted._inputs(X, reset=True)
        states = fitted._states(y, inputs, reset=True)
        problem = Problem(
            fitted._model(inputs, states, sample_weight),
            inputs,
            states,
            C=1.0,
            intercept=self.fit_intercept,
            sample_weight=sample_weight,
            mesh=devices.as_mesh(self.devices),
        )
        fitted.predictor_ = averaged_perceptron(
            problem,
            epochs=int(self.epochs),
            batch_size=int(self.batch_size),
            seed=int(check_random_state(self.random_state).randint(2**31)),
        )
        self.__dict__ = fitted.__dict__
        return self


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class MulticlassSVM(ClassifierMixin, NodeClassifier, MaxMargin):
    """Crammer and Singer's multiclass SVM: the structural SVM of a single node.

    X is [n, d], dense or sparse, and y is [n] classes, with None for an unknown one, or a set of
    those that it may be. The options are those of `ChainSSVM` that do not concern edges, hidden
    states or inference. C multiplies the mean hinge, so it is n times `LinearSVC`'s. `coef_` has
    a row for each class, even if there are only two.

    >>> MulticlassSVM().fit([[0.0], [1.0]], ["low", "high"]).predict([[0.9]]).tolist()
    ['high']
    """

    oracle: Any = _fixed("auto")
    decoder: Any = _fixed("auto")
    symmetric: bool = _fixed(False)
    min_count: int = _fixed(1)

    def _inputs(self, X: Any, *, reset: bool) -> Any:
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

    def _labels(self, states: Any) -> Any:
        return self.classes_[np.concatenate(states)]

    def _model(self, inputs: Any, states: Any, sample_weight: Any) -> Multiclass:
        return Multiclass(len(self.classes_))

    def _ask(self, question: Callable, X: Any, known: Any) -> np.ndarray:
        return np.concatenate(super()._ask(question, X, known))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy over the known labels. scikit-learn's would count the unknown ones."""
        return NodeClassifier.score(self, X, y, sample_weight)

    def predict_fractional(self, X: Any, *, known: Any = None) -> np.ndarray:
        """[n, classes]: the indicators of `predict`, since one node leaves nothing to relax."""
        return (self.predict(X, known=known)[:, None] == self.classes_).astype(float)

    def decision_function(self, X: Any, *, known: Any = None) -> np.ndarray:
        """The scores [n, classes]; for two classes [n], the second's less the first's."""
        scores = super().decision_function(X, known=known)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
