"""What every estimator over an MRF can answer once it is fitted."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Self, cast

import numpy as np
from jax.sharding import Mesh
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from jssvm.estimators.fitting import incremental
from jssvm.estimators.inputs import node_labels
from jssvm.estimators.inputs.node_features import feature_names, node_counts
from jssvm.inference.oracle import OracleLike
from jssvm.labels.truth import Truth
from jssvm.labels.unknown_marks import Label
from jssvm.models.base import Model, Tabular
from jssvm.prediction import Predictor, hidden_states
from jssvm.prediction.per_example import PerExample
from jssvm.prediction.questions import MaxMarginals, Probabilities, Question, TopK
from jssvm.problems.prices import checked_sample_weight
from jssvm.runtime import devices, limits
from jssvm.runtime.options import COUNT, check


def _has_explicit_features(estimator: BaseEstimator) -> bool:
    if getattr(estimator, "kernel", "linear") != "linear" and estimator.feature_map is None:
        raise AttributeError('partial_fit needs explicit features: set feature_map="fourier"')
    return True


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class NetworkEstimator(BaseEstimator):
    """The prediction methods of every estimator but `StructuredSVM`.

    A fitted estimator takes requests of any size, from any number of threads. An example's answer
    does not depend on what else is in the request.
    """

    decoder: OracleLike = "auto"
    devices: int | str | Mesh | None = None

    predictor_: Predictor = dataclasses.field(init=False)

    # A subclass implements `_inputs` and `_model`. If its nodes do not share one list of classes,
    # it also overrides the methods that translate labels.

    def _inputs(self, X: Any, *, reset: bool) -> Any:
        """Checks X and converts it to the model's form. With `reset`, it records the features."""
        raise NotImplementedError

    def _model(self, inputs: Any, states: Any, sample_weight: ArrayLike | None) -> Model:
        """The model that the options describe, for this training data."""
        raise NotImplementedError

    def _per_node(self, name: str, Y: Any, inputs: Any) -> list[list[Any]]:
        return node_labels.per_node(name, Y, node_counts(inputs))

    def _truth(self, Y: Any, inputs: Any, *, reset: bool) -> Truth:
        """Checks Y and converts it to state numbers. With `reset`, it records the classes."""
        return node_labels.truth(self, self._per_node("y", Y, inputs), reset=reset)

    def _states(self, Y: Any, inputs: Any, *, reset: bool) -> Any:
        """`Truth.states`, for callers that cannot take unknown labels."""
        truth = self._truth(Y, inputs, reset=reset)
        truth.require_all()
        return truth.states

    def _allowed(self, known: Any, inputs: Any) -> Any:
        """For each example, a mask [nodes, states] of the states that `known` allows."""
        masks = node_labels.allowed_classes(self._per_node("known", known, inputs), self.classes_)
        return hidden_states.of_states(masks, self._hidden)

    def _all_classes(self, *lists: Any) -> Any:
        """Joins several lists of classes into one value for the option `classes`."""
        return [label for classes in lists for label in classes]

    def _labels(self, states: Any) -> Any:
        """The inverse of `_states`."""
        return PerExample(self.classes_[row // self._hidden] for row in states)

    @property
    def _hidden(self) -> int:
        """How many of the model's states each class has."""
        return vars(self).get("hidden_states_", 1)

    @property
    def _decoder(self) -> OracleLike:
        """The decoder that prediction uses."""
        return self.decoder

    @available_if(_has_explicit_features)
    def partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        classes: Iterable[Label] | None = None,
    ) -> Self:
        """Learns from one more batch, in which new named features and new classes may appear.

        It goes on from `fit`, `jssvm.load` or an earlier batch, with passive-aggressive steps, and
        keeps no example. So it proves no bounds, and removes those of an earlier fit. A kernel
        needs a `feature_map`. A call that fails changes nothing.

        Args:
            X: The examples of the batch, as in `fit`.
            y: Their labels.
            sample_weight: A factor for each example's limit on how far it can move the weights.
                That limit is C / n, for the n examples of the last `fit` or else the first batch.
            classes: Classes to add, beside those of this batch and earlier ones.

        Returns:
            The estimator itself.
        """
        self.__dict__ = incremental.partial_fit(self, X, y, sample_weight, classes)
        return self

    def _fitted(self) -> Predictor:
        if not hasattr(self, "predictor_"):  # scikit-learn's check is slow beside one sentence
            check_is_fitted(self, "predictor_")
        return self.predictor_

    def _prepared(self, X: Any, known: Any) -> tuple[Any, dict[str, Any]]:
        self._fitted()
        inputs = self._inputs(X, reset=False)
        allowed = None if known is None else self._allowed(known, inputs)
        return inputs, {"allowed": allowed, "mesh": devices.as_mesh(self.devices)}

    def _ask(self, question: Question, X: Any, known: Any) -> Any:
        inputs, settings = self._prepared(X, known)
        answers = self.predictor_.run(question, inputs, **settings)
        for example in np.flatnonzero(~answers["possible"]):
            raise ValueError(f"example {example} has no allowed labelling")
        if not self.predictor_.model.nodes_vary:
            return answers["answer"]
        reduce = np.max if question == MaxMarginals() else np.sum
        return hidden_states.of_classes(answers["answer"], self._hidden, reduce)

    def predict(self, X: Any, *, known: Any = None, return_proved: bool = False) -> Any:
        """Returns the best labelling that the decoder finds for each example.

        Args:
            X: The examples.
            known: Labels to hold fixed, in the form of y. A free label is None or NaN, or −1 or
                −100 if that is not a class. A set of classes allows only those.
            return_proved: Whether to also return which labellings are proved to be the best.

        Returns:
            The labellings, in the form and type of the training labels. With `return_proved`, a
                pair of those and a bool for each example.
        """
        inputs, settings = self._prepared(X, known)
        answers = self.predictor_.decode(inputs, self._decoder, fractions=False, **settings)
        labels = self._labels(answers["labels"])
        return (labels, answers["proved"]) if return_proved else labels

    def predict_fractional(self, X: Any, *, known: Any = None) -> Any:
        """Returns the node marginals at the optimum of the LP relaxation, before any rounding.

        Args:
            X: The examples.
            known: Labels to hold fixed, as in `predict`.

        Returns:
            Values from 0 to 1, shaped like the result of `predict_marginals`.
        """
        inputs, settings = self._prepared(X, known)
        found = self.predictor_.decode(inputs, "relaxed", **settings)["fractions"]
        return found if self._hidden == 1 else hidden_states.of_classes(found, self._hidden, np.sum)

    def predict_top_k(self, X: Any, k: int, *, known: Any = None) -> list[list[tuple[Any, float]]]:
        """Returns the k best labellings of each example.

        It takes chains of any length, and other examples with at most 2²⁶ labellings.

        Args:
            X: The examples.
            k: How many labellings to return, up to 1,000.
            known: Labels to hold fixed, as in `predict`.

        Returns:
            For each example, a list of `(labelling, score)`, best first. It is shorter than k if
                the example has fewer labellings.
        """
        check(COUNT, k=k)
        limits.TOP_K.check(int(k))
        inputs, settings = self._prepared(X, known)
        k = int(k)
        if (m := self._hidden) > 1:
            lists = hidden_states.top_k(
                self.predictor_, inputs, node_counts(inputs), k, m, **settings
            )
            return [[(self._labels([y])[0], score) for y, score in best] for best in lists]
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
        """Returns the node marginals of P(y) ∝ exp(score).

        They are exact on chains, forests and examples with at most 2²⁰ labellings, and otherwise
        estimated by loopy belief propagation. An SVM's are not calibrated: see `predict_proba`.

        Args:
            X: The examples.
            known: Labels to hold fixed, as in `predict`.

        Returns:
            For chains and graphs, an array `[nodes, classes]` for each example. For multi-label
                data, `[n, labels]` of each label being on. For `MulticlassSVM`, `[n, classes]`,
                and for `MultiOutputSSVM` a list with such an array for each column.
        """
        return self._ask(Probabilities(), X, known)

    def decision_function(self, X: Any, *, known: Any = None) -> Any:
        """Returns the max-marginals: the best score of a labelling with each node in each class.

        For a binary label it is the best score with the label on, minus the best with it off. The
        values are exact where those of `predict_marginals` are.

        Args:
            X: The examples.
            known: Labels to hold fixed, as in `predict`.

        Returns:
            Scores, shaped like the result of `predict_marginals`.
        """
        return self._ask(MaxMarginals(), X, known)

    def confidence(self, X: Any, *, known: Any = None) -> np.ndarray:
        """Returns the score of each example's best labelling minus that of its second best.

        This is the smallest gap between the two best max-marginals of any node, so it is exact
        where they are. It is no probability: use it to rank one model's predictions.

        Args:
            X: The examples.
            known: Labels to hold fixed, as in `predict`.

        Returns:
            A number for each example. It is 0 for a tie, and +∞ if only one labelling is allowed.
        """
        # A subclass's own `_ask` may regroup the examples' tables.
        return np.array(
            list(map(_least_gap, NetworkEstimator._ask(self, MaxMarginals(), X, known)))
        )

    def top_features(self, k: int = 10) -> dict[Label, list[tuple[str, float]]]:
        """Returns the features with the largest weights for each label or class.

        It needs a linear kernel. With hidden states, a class has its states' largest weight.

        Args:
            k: How many features to return for each label or class.

        Returns:
            A dict from each label or class to a list of `(feature name, weight)`, largest first.
                Features without names are called `x0`, `x1` and so on.
        """
        check(COUNT, k=k)
        if self._fitted().kernel or self.predictor_.feature_map:
            raise ValueError("only a linear kernel has a weight for each feature")
        names = feature_names(self) or [f"x{i}" for i in range(self.n_features_in_)]
        rows = self.coef_.reshape(-1, self._hidden, len(names)).max(axis=1)
        return {
            label: [(names[i], float(row[i])) for i in np.argsort(-row, kind="stable")[: int(k)]]
            for label, row in zip(self._output_names(), rows, strict=True)
        }

    def _output_names(self) -> list[Any]:
        """The label or class of each row of `coef_`, or of each run of its hidden states."""
        return getattr(self, "label_names_", None) or self.classes_.tolist()

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Returns 1 − Hamming loss: the mean over examples of the fraction of correct nodes.

        Args:
            X: The examples.
            y: Their labels. An unknown label does not count, and any class of a set is correct.
            sample_weight: The weight of each example in the mean.

        Returns:
            A number from 0 to 1.
        """
        inputs, settings = self._prepared(X, None)
        truth = self._truth(y, inputs, reset=False)
        found = self.predictor_.decode(inputs, self._decoder, fractions=False, **settings)["labels"]
        right, nodes = truth.agreement(np.concatenate(found) // self._hidden)
        weights = checked_sample_weight(sample_weight, len(right)) * (nodes > 0)
        if not weights.any():
            raise ValueError("there is nothing to score: no example has both a label and a weight")
        return float(np.average(right / np.maximum(nodes, 1), weights=weights))

    def _tables(self) -> np.ndarray:
        """The edge weights of a chain or graph, as tables over pairs of states."""
        model = cast(Tabular, self._fitted().model)
        return np.asarray(model.tables(self.predictor_.weights.edge))

    def _linear_weights(self) -> np.ndarray:
        """[labels or classes, features + 1], the intercept last."""
        predictor = self._fitted()
        if predictor.kernel or predictor.feature_map:
            raise AttributeError("coef_ and intercept_ exist only for a linear kernel")
        return np.pad(predictor.weights.node.T, [(0, 0), (0, int(not predictor.intercept))])

    @property
    def coef_(self) -> np.ndarray:
        """The node weights `[labels or classes, features]`, if the kernel is linear."""
        return self._linear_weights()[:, :-1]

    @property
    def intercept_(self) -> np.ndarray:
        """The intercept of each label or class. It is 0 without `fit_intercept`."""
        return self._linear_weights()[:, -1]


def _least_gap(maxima: np.ndarray) -> float:
    """The confidence of one example, from its max-marginals [V, K] or [L]."""
    if maxima.ndim == 1:
        return float(np.abs(maxima).min())
    return float(np.diff(np.sort(maxima)[:, -2:]).min(initial=np.inf))


def for_lists_of_examples(tags: Tags) -> Tags:
    """scikit-learn's tags, where X has an item for each example and y a class for each node."""
    inputs, target = tags.input_tags, tags.target_tags
    inputs.two_d_array, inputs.three_d_array, inputs.dict = False, True, True
    target.required, target.two_d_labels = True, True
    target.multi_output, target.single_output = True, False
    return tags


def for_label_matrices(tags: Tags, *, multi_class: bool) -> Tags:
    """scikit-learn's tags, where y has a column for each output.

    The estimator is not tagged as a classifier. scikit-learn would take two labels for the two
    classes of one label, and would refuse NaN while it looks for classes to stratify by.
    """
    tags.input_tags.sparse = tags.target_tags.required = True
    tags.target_tags.multi_output, tags.target_tags.single_output = True, False
    tags.classifier_tags = ClassifierTags(multi_class=multi_class, multi_label=True)
    return tags
