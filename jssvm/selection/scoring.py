"""What `scoring` may be, and its value on a fold."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn  # its modules load on first use, so a plain fit starts sooner
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import _safe_indexing

from jssvm.labels.entities import entities, entity_f1, mark_entities
from jssvm.prediction.per_example import PerExample
from jssvm.runtime.options import FUNCTION, NONE, Rule, check, one_of
from jssvm.selection.folds import Fold
from jssvm.selection.held_out import FoldPredictions, HeldOutPredictions, Offsets
from jssvm.selection.rare_classes import for_any_fold, is_of_scikit_learn

_NAME = Rule(
    'the name of a scikit-learn scorer, such as "f1_micro",',
    lambda name: isinstance(name, str) and name in sklearn.metrics.get_scorer_names(),
)
SCORING = NONE | FUNCTION | _NAME | one_of("hamming", "entity_f1")


class _PrecomputedEstimator(ClassifierMixin, BaseEstimator):
    """The estimator that a scorer is given. It returns a fold's known answers."""

    def __init__(self, X: Any, classes: np.ndarray, answer: Callable[[str], Any]) -> None:
        self.X, self.classes_, self.answer = X, classes, answer

    def _for(self, X: Any, method: str) -> Any:
        if X is not self.X:
            raise ValueError(f"a scorer must pass the X that it was given to {method}")
        return self.answer(method)

    def predict(self, X: Any) -> Any:
        return self._for(X, "predict")

    def decision_function(self, X: Any) -> Any:
        return self._for(X, "decision_function")

    def predict_proba(self, X: Any) -> Any:
        return self._for(X, "predict_proba")


@dataclasses.dataclass(eq=False)
class Scorer:
    """`scoring` as a loss: minus the score."""

    scoring: str | Callable[..., float]
    X: Any  # the user's
    decides: bool = False  # whether it has looked at predictions, which offsets can change

    def __post_init__(self) -> None:
        check(SCORING, scoring=self.scoring)
        own = self.scoring in ("hamming", "entity_f1")
        self._function: Any = None if own else sklearn.metrics.check_scoring(None, self.scoring)
        self._metric = getattr(self._function, "_score_func", None)
        self._rows = functools.cache(lambda fold: _safe_indexing(self.X, fold.examples))

    def is_hamming(self, *, labels: bool) -> bool:
        """Whether it counts wrong nodes. For binary `labels`, accuracy counts whole rows."""
        names = ("hamming",) if labels else ("hamming", "accuracy")
        return self.scoring in names or self._metric is sklearn.metrics.hamming_loss

    def of_outputs(self, fold: Fold, found: list[Any]) -> float:
        """The loss of a Python model's outputs."""
        if self._function is None:
            sides = [[np.asarray(y) for y in side] for side in (fold.truth, found)]
            if self.scoring == "hamming":
                wrong = [np.mean(a != b) for a, b in zip(*sides, strict=True)]
                return float(np.average(wrong, weights=fold.weights))
            return self._of_entities(np.unique(np.concatenate(sides[0])), *sides)

        def answer(method: str) -> Any:
            if method != "predict":
                raise ValueError(f"scoring needs {method}, and a StructuredSVM can only predict")
            return found

        return self._called(fold, np.zeros(0), fold.truth, answer, fold.weights)

    def of_network(self, predictions: FoldPredictions, held_out: HeldOutPredictions) -> float:
        """The loss of one of the `held_out` folds."""
        fold, truth = predictions.fold, predictions.truth
        classes, offsets = predictions.decoding.classes, held_out.offsets
        if self.is_hamming(labels=truth.ndim == 2):
            return node_error(predictions, offsets)
        if self.scoring == "entity_f1":
            if not predictions.predictor.model.is_chain:
                raise ValueError('scoring="entity_f1" is for the tags of a chain')
            sides = [
                predictions.by_example(classes[rows])
                for rows in (truth, predictions.states(offsets))
            ]
            return self._of_entities(classes, *sides)
        # scikit-learn's own measures know no sequences, so they get all nodes in one array.
        flat = is_of_scikit_learn(self._metric)
        flat = truth.ndim == 1 and (flat or not predictions.predictor.model.rows_vary)

        def formed(rows: np.ndarray) -> Any:
            if truth.ndim == 2:
                return predictions.by_example(rows)
            return rows[truth >= 0] if flat else PerExample(predictions.by_example(rows))

        def answer(method: str) -> Any:
            if method == "predict":
                return formed(labelled(predictions.states(offsets)))
            margins = predictions.margins(offsets)
            if method == "predict_proba":
                return formed(held_out.probabilities(margins))
            two = flat and len(classes) == 2
            return formed(margins[:, 1] - margins[:, 0] if two else margins)

        def labelled(states: np.ndarray) -> np.ndarray:
            return states if truth.ndim == 2 else classes[states]

        weights = predictions.weights[truth >= 0] if flat else fold.weights
        # Each label's own classes, or scikit-learn would take two labels for the classes of one.
        shown = np.tile([0, 1], (len(classes), 1)) if truth.ndim == 2 else classes
        return self._called(fold, shown, formed(labelled(truth)), answer, weights)

    def _of_entities(self, classes: np.ndarray, truth: Any, found: Any) -> float:
        if not mark_entities(classes):
            raise ValueError('scoring="entity_f1" needs tags such as "B-PER", "I-PER" and "O"')
        self.decides = True
        return -entity_f1(entities(truth), entities(found))

    def _called(
        self, fold: Fold, classes: np.ndarray, y: Any, answer: Callable, weights: np.ndarray
    ) -> float:
        def noted(method: str) -> Any:
            self.decides |= method == "predict"
            return answer(method)

        X = None if self._metric else self._rows(fold)  # `make_scorer`'s never look at it
        takes = inspect.signature(self._metric or self._function).parameters
        weighted = (
            {"sample_weight": weights} if np.ptp(weights) and "sample_weight" in takes else {}
        )
        scorer = for_any_fold(self._function, classes)
        score = scorer(_PrecomputedEstimator(X, classes, noted), X, y, **weighted)
        if np.ndim(score) or not np.isfinite(score):
            raise ValueError(f"scoring gave {score!r} on a fold, and must give a finite number")
        return -float(score)


def is_users(scoring: object) -> bool:
    """Whether it is a function that sees whole examples, and not one of scikit-learn's measures."""
    return callable(scoring) and not is_of_scikit_learn(getattr(scoring, "_score_func", scoring))


def node_error(
    predictions: FoldPredictions, offsets: Offsets, costs: np.ndarray | float = 1.0
) -> float:
    """The Hamming loss of a fold, where an error costs `costs`, shaped like `predictions.truth`."""
    counts = predictions.truth >= 0
    wrong = (predictions.states(offsets) != predictions.truth) * costs * counts
    if counts.ndim == 2:
        errors, nodes = wrong.sum(axis=1), counts.sum(axis=1)
    else:
        starts = np.cumsum([0, *map(len, predictions.fold.truth)])[:-1]
        errors, nodes = np.add.reduceat(1.0 * wrong, starts), np.add.reduceat(1 * counts, starts)
    return float(np.average(errors / np.maximum(nodes, 1), weights=predictions.fold.weights))
