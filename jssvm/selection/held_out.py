"""A network's predictions for the examples that its fit has not seen."""

import dataclasses
import functools
from typing import Any

import numpy as np
from jax.sharding import Mesh

from jssvm.choice import is_own
from jssvm.inference.oracle import OracleLike
from jssvm.prediction import Predictor
from jssvm.prediction.questions import MaxMarginals
from jssvm.runtime.arrays import Matrix
from jssvm.selection.calibration import calibrate, log_odds, probabilities, with_other_labels
from jssvm.selection.folds import Fold

Offsets = np.ndarray | float  # [K], or 0 for none


@dataclasses.dataclass(frozen=True, eq=False)
class Decoding:
    """How the estimator turns a model's scores into classes."""

    classes: np.ndarray
    hidden: int  # how many of the model's states each class has
    decoder: OracleLike
    mesh: Mesh | None


@dataclasses.dataclass(frozen=True, eq=False)
class _Rescored(Predictor):
    """A model with given node scores, which a search then need not compute again."""

    scores: Any = None

    def node_scores(self, matrix: Matrix) -> np.ndarray:
        return self.scores


@dataclasses.dataclass(frozen=True, eq=False)
class FoldPredictions:
    """The predictions for one fold. Each array has a row for each row of features."""

    decoding: Decoding
    fold: Fold
    predictor: Predictor  # with no offsets

    @functools.cached_property
    def truth(self) -> np.ndarray:
        """[rows, L] for labels, and [rows] for classes."""
        return self._rows(self.fold.truth)

    @functools.cached_property
    def weights(self) -> np.ndarray:
        """[rows]: the weight of each row's example."""
        varies = self.predictor.model.nodes_vary
        return self.fold.weights.repeat(list(map(len, self.fold.truth)) if varies else 1)

    def _rows(self, examples: Any) -> np.ndarray:
        return np.concatenate(examples) if self.predictor.model.nodes_vary else examples

    @functools.cached_property
    def _scores(self) -> np.ndarray:
        unpacked = self.predictor.model.unpack(self.fold.inputs)
        return self.predictor.node_scores(self.predictor.features(unpacked))

    @property
    def _edgeless(self) -> bool:
        return not self.predictor.weights.edge.size

    def _with(self, offsets: Offsets) -> _Rescored:
        each = np.broadcast_to(offsets, len(self.decoding.classes)).repeat(self.decoding.hidden)
        scores = self.predictor.model.shifted(self._scores, each)
        return _Rescored(self.predictor.model, self.predictor.weights, scores=scores)

    def decoded(self, offsets: Offsets) -> Any:
        """The decoder's answer for each example, in the model's states."""
        inputs, decoder, mesh = self.fold.inputs, self.decoding.decoder, self.decoding.mesh
        return self._with(offsets).decode(inputs, decoder, fractions=False, mesh=mesh)["labels"]

    def maxima(self, offsets: Offsets) -> Any:
        """The max-marginals of each example, in the model's states."""
        inputs, mesh = self.fold.inputs, self.decoding.mesh
        return self._with(offsets).run(MaxMarginals(), inputs, mesh=mesh)["answer"]

    def states(self, offsets: Offsets) -> np.ndarray:
        """The decoder's answer, shaped like `truth`."""
        if self._edgeless and not is_own(self.decoding.decoder):
            scores = self._with(offsets).scores
            return 1 * (scores > 0) if self.truth.ndim == 2 else scores.argmax(axis=1)
        return self._rows(self.decoded(offsets)) // self.decoding.hidden

    def margins(self, offsets: Offsets) -> np.ndarray:
        """[rows, K]: the max-marginals. A class has the largest of its hidden states'."""
        if self._edgeless:
            return self._with(offsets).scores
        table = self._rows(self.maxima(offsets))
        return table.reshape(len(table), -1, self.decoding.hidden).max(axis=2)

    def by_example(self, rows: np.ndarray) -> Any:
        """The rows that count, in the form that the model's answers have."""
        counts = self.truth >= 0
        if self.truth.ndim == 2:
            return np.where(counts, rows, 0)
        before = np.cumsum(counts)[np.cumsum(list(map(len, self.fold.truth)))[:-1] - 1]
        return np.split(rows[counts], before)


@dataclasses.dataclass(frozen=True, eq=False)
class HeldOutPredictions:
    """The predictions for all folds together, under some offsets."""

    folds: list[FoldPredictions]
    offsets: Offsets = 0.0

    def under(self, offsets: np.ndarray | None) -> "HeldOutPredictions":
        """The predictions with these offsets, if there are any."""
        return self if offsets is None else HeldOutPredictions(self.folds, offsets)

    def _joined(self, name: str) -> np.ndarray:
        return np.concatenate([getattr(fold, name) for fold in self.folds])

    @functools.cached_property
    def truth(self) -> np.ndarray:
        return self._joined("truth")

    @functools.cached_property
    def margins(self) -> np.ndarray:
        return np.concatenate([fold.margins(self.offsets) for fold in self.folds])

    @functools.cached_property
    def calibration(self) -> np.ndarray:
        """[2, K]: see `calibrate`."""
        return calibrate(self.margins, self.truth, self._joined("weights"))

    @functools.cached_property
    def joint_calibration(self) -> np.ndarray:
        """The calibration that `predict_proba` uses. For labels, see `with_other_labels`."""
        if self.truth.ndim == 1:
            return self.calibration
        return with_other_labels(
            self.calibration, self.margins, self.truth, self._joined("weights")
        )

    @property
    def log_odds(self) -> np.ndarray:
        return log_odds(self.truth, self._joined("weights"), self.margins.shape[1])

    @property
    def cases(self) -> np.ndarray:
        """[K]: how often each label is on, or each class is the true one."""
        if self.truth.ndim == 2:
            return (self.truth == 1).sum(axis=0)
        return np.bincount(self.truth[self.truth >= 0], minlength=self.margins.shape[1])

    def probabilities(self, margins: np.ndarray) -> np.ndarray:
        return probabilities(margins, self.joint_calibration, binary=self.truth.ndim == 2)
