"""Held-out choices for several categorical outputs.

Each class of each column counts as a binary label, which is on in the rows that have that class.
So offsets, calibration and scikit-learn's measures work as they do for multi-label data.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from jssvm.labels.columns import Columns
from jssvm.models.multioutput import MultiOutput, column_tree
from jssvm.runtime.options import COUNT
from jssvm.selection.folds import Fold
from jssvm.selection.held_out import Decoding, FoldPredictions, HeldOutPredictions, Offsets
from jssvm.selection.network_selector import NetworkSelector
from jssvm.selection.rare_classes import is_of_scikit_learn
from jssvm.selection.scoring import Scorer
from jssvm.selection.search import LOOSE_TOL, Search
from jssvm.structures.categorical import FEW_LABELLINGS
from jssvm.training.solution import Solution

_BEYOND_CHANCE = 0.25  # the share of rows, beyond chance, that must repeat their neighbour
_RUNS_A_FOLD = 20  # with fewer, the file is just sorted by class, and a fold would lack classes


@dataclasses.dataclass(frozen=True, eq=False)
class _Predictions(FoldPredictions):
    """`truth`, `states` and `margins` are [rows, classes of all columns]."""

    columns: Columns

    @functools.cached_property
    def truth(self) -> np.ndarray:
        return self.columns.indicators(self.fold.truth)

    def states(self, offsets: Offsets) -> np.ndarray:
        return self.columns.indicators(self.decoded(offsets))

    def margins(self, offsets: Offsets) -> np.ndarray:
        # A column's only class has no rival to be compared with.
        return np.nan_to_num(self.columns.margins(self.maxima(offsets)), posinf=0)

    def error(self, offsets: Offsets, costs: np.ndarray | float) -> float:
        """The Hamming loss over columns, where missing a class costs `costs` [S]."""
        missed = (self.truth == 1) & (self.states(offsets) == 0)
        known = np.maximum((self.truth == 1).sum(axis=1), 1)
        return float(np.average((missed * costs).sum(axis=1) / known, weights=self.fold.weights))


@dataclasses.dataclass(eq=False)
class _Scorer(Scorer):
    """Passes indicators to scikit-learn's measures, which refuse such a y, and y to a user's."""

    y: Any = None

    def of_network(self, predictions: Any, held_out: HeldOutPredictions) -> float:
        if isinstance(self.scoring, str) or is_of_scikit_learn(self._metric):
            return super().of_network(predictions, held_out)
        fold, columns, offsets = predictions.fold, predictions.columns, held_out.offsets

        def answer(method: str) -> Any:
            if method == "predict":
                return columns.labels(predictions.decoded(offsets))
            if method == "predict_proba":
                return columns.distributions(held_out.probabilities(predictions.margins(offsets)))
            return columns.split(predictions.maxima(offsets))

        # `make_scorer` takes no list of arrays for classes, and never passes them to its measure.
        classes = np.arange(3) if self._metric else columns.classes
        y = _safe_indexing(self.y, fold.examples)
        return self._called(fold, classes, y, answer, fold.weights)


class ColumnSelector(NetworkSelector):
    """Chooses for a `MultiOutput` model. `classes` has an array for each column."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.columns = Columns(list(self.classes))
        if self.scoring is not None:
            self.scorer = _Scorer(self.scoring, self.X, y=self.y)
        if self.groups is None and COUNT.holds(self.cv):
            self.groups = runs_of_rows(self.states, self.cv)

    @property
    def _solve_options(self) -> dict[str, Any]:
        """Tables between columns settle last, so fits that stop early would judge them unfairly."""
        return super()._solve_options | ({} if self.problem.latent else {"tol": LOOSE_TOL})

    def _present(self) -> np.ndarray:
        return self.columns.indicators(self.states) == 1

    def _predictions(
        self, parts: Sequence[Fold], solutions: Sequence[Solution]
    ) -> HeldOutPredictions:
        decoding = Decoding(np.arange(sum(self.columns.counts)), 1, self.decoder, self.problem.mesh)
        pairs = zip(parts, solutions, strict=True)
        return HeldOutPredictions(
            [_Predictions(decoding, fold, found.predictor, self.columns) for fold, found in pairs]
        )

    def _losses(self, held_out: Any) -> np.ndarray:
        if self.scorer and not self.scorer.is_hamming(labels=True):
            return super()._losses(held_out)
        costs = 1.0 if self.scorer or self.class_weights is None else self.class_weights[1]
        return np.array([fold.error(held_out.offsets, costs) for fold in held_out.folds])

    def _edges_to_try(self, search: Search) -> np.ndarray:
        """All pairs if they can be trained exactly, and otherwise a tree, which always can."""
        if math.prod(self.columns.counts) <= FEW_LABELLINGS:
            return MultiOutput(tuple(self.columns.counts)).links
        return column_tree(self.states, self.weights)

    def _loss_for_edges(self, search: Search) -> float:
        """The share of rows with an error, unless the user has a measure.

        Edges help to get all columns right together, which the share of wrong labels hardly shows.
        """
        if self.scorer or self.class_weights is not None:
            return super()._loss_for_edges(search)
        wrong, weights = [], []
        for fold in self._best_predictions(search).folds:
            wrong.append(np.any((fold.truth == 1) & (fold.states(0.0) == 0), axis=1))
            weights.append(fold.weights)
        return float(np.average(np.concatenate(wrong), weights=np.concatenate(weights)))


def runs_of_rows(states: np.ndarray, folds: int) -> np.ndarray | None:
    """[n]: groups of neighbouring rows with equal `states` [n, m], if those come in short runs.

    Such rows are usually about one thing, such as the messages of one ticket. Held out apart, they
    would reward a model that recognises the thing, and the search would choose too large a C.
    """
    distinct, counts = np.unique(states, axis=0, return_inverse=True, return_counts=True)[1:]
    starts = np.diff(distinct.ravel(), prepend=-1) != 0
    runs, by_chance = np.cumsum(starts), np.sum((counts / len(states)) ** 2)
    are_short = runs[-1] >= _RUNS_A_FOLD * folds and np.bincount(runs).max() <= len(runs) / folds
    return runs if are_short and np.mean(~starts) - by_chance >= _BEYOND_CHANCE else None
