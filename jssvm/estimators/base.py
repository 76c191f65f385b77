"""What every estimator can answer once it is fitted."""

import dataclasses
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from jssvm.labels.truth import Truth
from jssvm.models.base import Model
from jssvm.prediction import Predictor
from jssvm.prediction.questions import MaxMarginals, Probabilities, TopK
from jssvm.problems.margin import checked_sample_weight
from jssvm.runtime import devices, limits
from jssvm.runtime.options import COUNT, check


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class Structured(BaseEstimator):
    """Prediction from a `Predictor`. Subclasses translate users' data to and from the model's.

    Every method takes `known`, labels to hold fixed. It has the form of Y, with None or NaN (or −1
    or −100, if it is no class) where a label is free. For a node, a set of classes allows those
    alone.
    """

    decoder: Any = "auto"
    devices: Any = None

    def _inputs(self, X: Any, *, reset: bool) -> Any:
        """X, checked, in the model's form. With `reset`, learns its features."""
        raise NotImplementedError

    def _truth(self, Y: Any, inputs: Any, *, reset: bool) -> Truth:
        """Y, checked, as whole numbers. With `reset`, learns classes."""
        raise NotImplementedError

    def _states(self, Y: Any, inputs: Any, *, reset: bool) -> Any:
        """`Truth.states`, where no label may be unknown."""
        truth = self._truth(Y, inputs, reset=reset)
        truth.require_all()
        return truth.states

    @property
    def _hidden(self) -> int:
        """How many of the model's states each class has."""
        return 1

    @property
    def _decoder(self) -> Any:
        """The decoder that prediction uses."""
        return self.decoder

    def _allowed(self, known: Any, inputs: Any) -> Any:
        """For each example, [nodes, states]: what `known` leaves open."""
        raise NotImplementedError

    def _labels(self, states: Any) -> Any:
        """The inverse of `_states`."""
        raise NotImplementedError

    def _model(self, inputs: Any, states: Any, sample_weight: Any) -> Model:
        """The model that the options describe, for this training data."""
        raise NotImplementedError

    def _node_counts(self, inputs: Any) -> list[int] | None:
        """Each example's nodes; None if they are the labels, which all examples share."""
        return None

    predictor_: Predictor = dataclasses.field(init=False)

    def _fitted(self) -> Predictor:
        if not hasattr(self, "predictor_"):  # scikit-learn's check is slow beside one sentence
            check_is_fitted(self, "predictor_")
        return self.predictor_

    def _prepared(self, X: Any, known: Any) -> tuple[Any, dict[str, Any]]:
        self._fitted()
        inputs = self._inputs(X, reset=False)
        allowed = None if known is None else self._allowed(known, inputs)
        return inputs, {"allowed": allowed, "mesh": devices.as_mesh(self.devices)}

    def _ask(self, question: Any, X: Any, known: Any) -> Any:
        inputs, settings = self._prepared(X, known)
        answers = self.predictor_.run(question, inputs, **settings)
        for example in np.flatnonzero(~answers["possible"]):
            raise ValueError(f"example {example} has no allowed labelling")
        return answers["answer"]

    def predict(self, X: Any, *, known: Any = None, return_proved: bool = False) -> Any:
        """The best labelling that the decoder finds for each example.

        With `return_proved`, also returns [n]: whether each is proved to be the best there is.
        """
        inputs, settings = self._prepared(X, known)
        answers = self.predictor_.decode(inputs, self._decoder, fractions=False, **settings)
        labels = self._labels(answers["labels"])
        return (labels, answers["proved"]) if return_proved else labels

    def predict_fractional(self, X: Any, *, known: Any = None) -> Any:
        """The node marginals of the LP relaxation's optimum, before any rounding."""
        inputs, settings = self._prepared(X, known)
        return self.predictor_.decode(inputs, "relaxed", **settings)["fractions"]

    def predict_top_k(self, X: Any, k: int, *, known: Any = None) -> list[list[tuple[Any, float]]]:
        """For each example, its k best (labelling, score), best first; fewer if it has fewer."""
        check(COUNT, k=k)
        limits.TOP_K.check(int(k))
        inputs, settings = self._prepared(X, known)
        return self._top_k(inputs, int(k), settings)

    def _top_k(self, inputs: Any, k: int, settings: dict[str, Any]) -> list[list[tuple]]:
        found = self.predictor_.run(TopK.at_least(k), inputs, **settings)
        return [
            [
                (y, s)
                for y, s in zip(self._labels(labels.T[:k]), scores[:k].tolist(), strict=True)
                if s > -np.inf
            ]
            for labels, scores in zip(found["labels"], found["scores"], strict=True)
        ]

    def predict_marginals(self, X: Any, *, known: Any = None) -> Any:
        """Node marginals of P(y) ∝ exp(score). A max-margin model's are not calibrated."""
        return self._ask(Probabilities(), X, known)

    def decision_function(self, X: Any, *, known: Any = None) -> Any:
        """Max-marginals: the best score with a node in each state, or with a label on minus off."""
        return self._ask(MaxMarginals(), X, known)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """1 − Hamming loss: the mean over examples of the fraction of nodes that are right.

        An unknown label does not count, and any class of a set is right.
        """
        inputs, settings = self._prepared(X, None)
        truth = self._truth(y, inputs, reset=False)
        found = self.predictor_.decode(inputs, self._decoder, fractions=False, **settings)["labels"]
        right, nodes = truth.agreement(np.concatenate(found) // self._hidden)
        weights = checked_sample_weight(sample_weight, len(right)) * (nodes > 0)
        if not weights.any():
            raise ValueError("there is nothing to score: no example has both a label and a weight")
        return float(np.average(right / np.maximum(nodes, 1), weights=weights))

    def _linear_weights(self) -> np.ndarray:
        """[labels or classes, features + 1], the intercept last."""
        predictor = self._fitted()
        if predictor.kernel or predictor.feature_map:
            raise AttributeError("coef_ and intercept_ exist only for a linear kernel")
        return np.pad(predictor.weights.node.T, [(0, 0), (0, int(not predictor.intercept))])

    @property
    def coef_(self) -> np.ndarray:
        """[labels or classes, features]."""
        return self._linear_weights()[:, :-1]

    @property
    def intercept_(self) -> np.ndarray:
        """[labels or classes]; zeros without `fit_intercept`."""
        return self._linear_weights()[:, -1]
