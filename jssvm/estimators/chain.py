"""Sequence labelling."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from jssvm.estimators.base import for_lists_of_examples
from jssvm.estimators.inputs import sequences
from jssvm.estimators.max_margin import MaxMargin
from jssvm.estimators.perceptron import ChainPerceptron
from jssvm.labels.unknown_marks import Label
from jssvm.models import Chain


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class ChainSSVM(MaxMargin):
    """A max-margin Markov network over sequences.

    X is a list of sequences: [T, d] matrices, dense or sparse, or lists of feature dicts. A tuple
    (sequence, edge features [T − 1, F]) gives each step its own transition scores. y is a list of
    [T] classes, with None for an unknown one, or a set of those that it may be.

    Attributes:
      classes: all classes, if training lacks some.
      symmetric: whether a → b and b → a share their weight.
      forbidden: pairs of classes (from, to) that never follow each other, with None for the start
        or the end; or the scheme that the tags follow: "bio", "iob1", "bioes", "bilou" or "bmes".
      min_count: how often a named feature must occur in training to be kept.
      hidden_states: how many states each class has, which the labels do not tell apart.
    """

    classes: Iterable[Label] | None = None
    symmetric: bool = False
    forbidden: str | Iterable[tuple[Label | None, Label | None]] | None = None
    min_count: int = 1
    hidden_states: int = 1

    def _inputs(self, X: Any, *, reset: bool) -> Sequence[Any]:
        return sequences.checked(self, X, reset=reset)

    def _model(self, inputs: Any, states: Any, sample_weight: ArrayLike | None) -> Chain:
        return sequences.chain_model(self, self._hidden)

    @property
    def transition_(self) -> np.ndarray:
        """[from, to], or [edge features, from, to]."""
        return self._tables()

    def __sklearn_tags__(self) -> Tags:
        return for_lists_of_examples(super().__sklearn_tags__())


ChainClassifier = ChainSSVM | ChainPerceptron  # any chain model, however it is trained
