"""Sequence labelling."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from jssvm.estimators.base import NetworkEstimator, for_lists_of_examples
from jssvm.estimators.fitting import automatic, cutting, stages
from jssvm.estimators.fitting.cutting import Examples
from jssvm.estimators.inputs import hosts, sequences
from jssvm.estimators.max_margin import MaxMargin
from jssvm.labels.spans import Span, come_in_runs, spans
from jssvm.labels.truth import Truth
from jssvm.labels.unknown_marks import Label
from jssvm.models import Chain
from jssvm.runtime.options import COUNT, FLAG, check, one_of
from jssvm.selection.scoring import is_users
from jssvm.selection.selector import Choices, is_auto

Forbidden = str | Iterable[tuple[Label | None, Label | None]] | None


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class ChainClassifier(NetworkEstimator):
    """A model of sequences, however it is trained. `ChainSSVM` describes the options."""

    classes: Iterable[Label] | None = None
    symmetric: bool = False
    forbidden: Forbidden = None
    min_count: int = 1

    def _inputs(self, X: Any, *, reset: bool) -> Sequence[Any]:
        return sequences.checked(self, X, reset=reset)

    def _truth(self, Y: Any, inputs: Any, *, reset: bool) -> Truth:
        truth = super()._truth(Y, inputs, reset=reset)
        if reset:
            self.forbidden_ = sequences.chosen_forbidden(self, truth)
        return truth

    def _model(self, inputs: Any, states: Any, sample_weight: ArrayLike | None) -> Chain:
        return sequences.chain_model(self, self._hidden)

    def predict_spans(self, X: Any, *, known: Any = None) -> list[list[Span]]:
        """Each sequence's (start, end, type), with the end exclusive.

        A span is a chunk under a tag scheme, and otherwise a run of one tag. The tag O is outside
        every span, unless all classes are single characters that follow no scheme.
        """
        inputs, settings = self._prepared(X, known)
        found = self.predictor_.decode(inputs, self._decoder, fractions=False, **settings)["labels"]
        return spans(self.classes_.tolist(), [row // self._hidden for row in found])

    @property
    def transition_(self) -> np.ndarray:
        """[from, to], or [edge features, from, to]."""
        return self._tables()

    def __sklearn_tags__(self) -> Tags:
        return for_lists_of_examples(super().__sklearn_tags__())


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class ChainSSVM(ChainClassifier, MaxMargin):
    """A max-margin Markov network over sequences.

    X is a list of sequences: [T, d] matrices, dense or sparse, or lists of feature dicts. A tuple
    (sequence, edge features [T − 1, F]) gives each step its own transition scores. y is a list of
    [T] classes, with None for an unknown one, or a set of those that it may be.

    Attributes:
      classes: all classes, if training lacks some.
      symmetric: whether a → b and b → a share their weight.
      forbidden: pairs of classes (from, to) that never follow each other, with None for the start
        or the end; or the scheme that the tags follow: "bio", "iob1", "bioes", "bilou" or "bmes".
        "auto" is the strictest scheme that all training tags keep to if C is "auto", else None.
      min_count: how often a named feature must occur in training to be kept.
      hidden_states: how many states each class has, which the labels do not tell apart.
      segments: whether each chunk, or run of one tag, also has scores for its first and last
        token's features and for its length. The loss then counts its wrong ends too. "auto" tries
        that if C is "auto" and the tags follow no scheme and come in runs, and keeps it if it
        predicts better.
    """

    forbidden: Forbidden = "auto"
    hidden_states: int = 1
    segments: bool | str = "auto"

    def _truth(self, Y: Any, inputs: Any, *, reset: bool) -> Truth:
        if reset:
            check(FLAG | one_of("auto"), segments=self.segments)
            self.segments_ = not is_auto(self.segments) and bool(self.segments)
        return super()._truth(Y, inputs, reset=reset)

    def _in_pieces(self, data: Examples) -> tuple[Examples, np.ndarray] | None:
        # The user's own folds and measure are of whole sequences, and only a count of errors adds
        # up over pieces.
        model = self._model(data.inputs, data.truth.states, None)
        counts = self._likelihood or automatic.loss(self, model) == "hamming_count"
        own = is_users(self.scoring) or not COUNT.holds(self.cv)
        if own or not (is_auto(self.C) and counts and self._is_plain):
            return None
        return cutting.in_pieces(data, model, self._hidden, cast(int, self.cv))

    @property
    def _is_plain(self) -> bool:
        """Whether it is trained with Viterbi's algorithm, on one host."""
        usual = is_auto(self.oracle) and self.rescaling == "margin"
        return usual and not hosts.are_several(self.devices)

    def _tries_segments(self, data: Examples, last: BaseEstimator | None) -> bool:
        if not (is_auto(self.segments) and is_auto(self.C) and self._is_plain):
            return False
        possible = self._hidden == 1 and not self.n_edge_features_ and data.truth.allowed is None
        usual = all(map(is_auto, (self.solver, self.decoder, self.loss)))
        if not (possible and usual and self.kernel == "linear"):
            return False
        if last is not None and stages.keeps_choices(self, last, len(data.truth.states)):
            self.segments_ = getattr(last, "segments_", False)
            return False
        return come_in_runs(self.classes_.tolist(), data.truth.states)

    def _keep_choices(self, choices: Choices) -> None:
        super()._keep_choices(choices)
        self.segments_ |= bool(choices.segments)

    def _linear_weights(self) -> np.ndarray:
        return np.split(super()._linear_weights(), self.predictor_.model.scores_a_state)[0]

    @property
    def boundary_coef_(self) -> np.ndarray:
        """[2, classes, features + 1]: for a segment's first and last token, the intercept last."""
        self._require_segments("boundary_coef_")
        return np.stack(np.split(super()._linear_weights(), 3)[1:])

    @property
    def length_coef_(self) -> np.ndarray:
        """[classes, L]: for a segment of 1, 2, …, L or more tokens, by its last tag."""
        self._require_segments("length_coef_")
        return self.predictor_.weights.edge[len(self.classes_) :].T

    def _require_segments(self, name: str) -> None:
        if self._fitted().model.scores_a_state == 1:
            raise AttributeError(f"{name} exists only for a model with segments")
