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
    """The inputs and methods of a model of sequences. `ChainSSVM` describes the options."""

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
        """Returns the spans of each sequence's best labelling.

        A span is a chunk under a tag scheme, and otherwise a run of one tag. The tag `O` is outside
        every span, unless all classes are single characters that follow no scheme.

        Args:
            X: The sequences.
            known: Labels to hold fixed, as in `predict`.

        Returns:
            For each sequence, a list of `(start, end, type)`, with the end exclusive.
        """
        inputs, settings = self._prepared(X, known)
        found = self.predictor_.decode(inputs, self._decoder, fractions=False, **settings)["labels"]
        return spans(self.classes_.tolist(), [row // self._hidden for row in found])

    @property
    def transition_(self) -> np.ndarray:
        """The transition weights `[from, to]`, or `[edge features, from, to]`."""
        return self._tables()

    def __sklearn_tags__(self) -> Tags:
        return for_lists_of_examples(super().__sklearn_tags__())


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class ChainSSVM(ChainClassifier, MaxMargin):
    """A structural SVM that labels sequences: a max-margin Markov network over a chain.

    X is a list of sequences. Each is a matrix `[T, d]`, dense or sparse, a data frame, or a list
    of T feature dicts in the forms that sklearn-crfsuite takes. A tuple of a sequence and its edge
    features `[T - 1, F]` gives each step its own transition scores. y has a list of T classes for
    each sequence, as numbers or text. None marks an unknown class, and a set lists the possible
    ones.

    `MaxMargin` and `TrainingOptions` describe the other options and fitted attributes.

    Args:
        classes: All the classes, if the training data lack some. Defaults to `None`.
        symmetric: Whether the transitions a → b and b → a share a weight. Defaults to `False`.
        forbidden: Pairs of classes `(from, to)` that never follow each other, with None for the
            start or the end. It may also name a tag scheme: `"bio"`, `"iob1"`, `"bioes"`, `"bilou"`
            or `"bmes"`. If C is `"auto"`, `"auto"` is the strictest scheme that all training tags
            keep to, and otherwise it forbids nothing. Defaults to `"auto"`.
        min_count: How often a named feature must occur in training to be kept. Defaults to `1`.
        hidden_states: How many states each class has, which the labels do not tell apart. State j
            of class k is number `k * hidden_states + j` in the weights. Defaults to `1`.
        segments: Whether each chunk, or run of one tag, also has scores for its length and for the
            features of its first and last token. The loss then counts wrong ends too. `"auto"`
            tries this if C is `"auto"` and the tags come in runs without a scheme, and keeps it if
            it predicts better. Defaults to `"auto"`.

    Attributes:
        forbidden_ (str | list | None): The tag scheme or the pairs that the model keeps to.
        segments_ (bool): Whether the model has segments.
        n_pieces_ (int): With `C="auto"`, a sequence of more than 192 steps trains as pieces of
            about 96. This is the number of examples that result, and the bounds are for those.
        vocabulary_ (dict | None): The column of each named feature.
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
        # The user's own folds and scorer refer to whole sequences. And the pieces' losses add up to
        # the sequence's only if the loss is a count of errors.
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
        """The weights `[2, classes, d + 1]` of a segment's first and last token, intercept last."""
        self._require_segments("boundary_coef_")
        return np.stack(np.split(super()._linear_weights(), 3)[1:])

    @property
    def length_coef_(self) -> np.ndarray:
        """The weights `[classes, L]` of a segment of 1, 2, …, L or more tokens, by its last tag."""
        self._require_segments("length_coef_")
        return self.predictor_.weights.edge[len(self.classes_) :].T

    def _require_segments(self, name: str) -> None:
        if self._fitted().model.scores_a_state == 1:
            raise AttributeError(f"{name} exists only for a model with segments")
