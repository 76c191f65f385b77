"""Cutting very long sequences into pieces, which `C="auto"` then trains on as examples.

An example gets one constraint from each pass of the oracle, and Viterbi's steps cannot run in
parallel. So one series of 50,000 steps takes thousands of slow passes, while its pieces take a few
dozen quick ones. One transition is lost at each cut.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from jssvm.estimators.inputs.node_features import node_counts
from jssvm.labels.truth import Truth
from jssvm.models.base import Model
from jssvm.problems.prices import checked_sample_weight
from jssvm.problems.training_loss import checked_node_weight
from jssvm.runtime.padding import starts_of
from jssvm.runtime.ragged import Ragged

_PIECE = 96  # steps: about 1% of the transitions are lost
_LONGEST_WHOLE = 2 * _PIECE


class Examples(NamedTuple):
    """The arguments of `fit`, as given and as checked."""

    X: Any
    y: Any
    inputs: Any  # X in the model's form
    truth: Truth
    sample_weight: ArrayLike | None
    node_weight: Any
    groups: ArrayLike | None


def in_pieces(
    data: Examples, model: Model, hidden: int, folds: int
) -> tuple[Examples, np.ndarray] | None:
    """The pieces, and the number of each piece's sequence. It is None if no sequence is long.

    The pieces of a sequence are held out together, unless there are fewer sequences than `folds`.
    """
    lengths = np.array(node_counts(data.inputs))
    if lengths.max() <= _LONGEST_WHOLE:
        return None
    states, firsts = np.concatenate(data.truth.states), starts_of(lengths)
    cuts = _cuts(model, states * hidden, firsts, lengths)
    starts = np.union1d(firsts, cuts)
    owners, spans = np.searchsorted(firsts, starts, "right") - 1, np.append(starts, len(states))

    def cut(values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, starts[1:])

    inputs: Any = Ragged(model.unpack(data.inputs).matrix, np.diff(spans).tolist())
    if isinstance(data.inputs[0], tuple):
        edges = (
            data.inputs[owner][1][start - firsts[owner] : end - firsts[owner] - 1]
            for owner, (start, end) in zip(owners, itertools.pairwise(spans), strict=True)
        )
        inputs = list(zip(inputs, edges, strict=True))
    weight = checked_sample_weight(data.sample_weight, len(lengths))
    counted = (lengths > _LONGEST_WHOLE) & (weight > 0) & data.truth.labelled()
    node_weight, groups = data.node_weight, data.groups
    if node_weight is not None:
        node_weight = cut(checked_node_weight(node_weight, lengths))
    if groups is not None:
        by_node = len(lengths) == 1
        if np.shape(groups) != (shape := (len(states) if by_node else len(lengths),)):
            raise ValueError(f"groups must have shape {shape}, not {np.shape(groups)}")
        groups = np.asarray(groups)[starts if by_node else owners]
    elif np.count_nonzero(counted) >= folds:
        groups = owners
    truth = Truth(cut(states), data.truth.allowed)
    return Examples(
        inputs, truth.states, inputs, truth, weight[owners], node_weight, groups
    ), owners


def report_for_sequences(estimator: BaseEstimator, whole: Examples, owners: np.ndarray) -> None:
    """Converts the fitted slack and C from pieces to the user's sequences, keeping C / n."""
    weight = checked_sample_weight(whole.sample_weight, len(whole.truth.states))
    pieces, results = weight[owners].sum() / weight.sum(), estimator.cv_results_
    estimator.slack_, estimator.C_ = np.bincount(owners, estimator.slack_), estimator.C_ / pieces
    estimator.cv_results_ = results and results.divided_by(pieces)
    estimator.n_pieces_ = len(owners)


def _cuts(model: Model, states: np.ndarray, firsts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Evenly spaced cuts, each moved forward to the next place that is not inside a chunk."""
    alone = np.ones(len(states), bool)
    if model.may_forbid:  # any other tag belongs to a chunk with its neighbours
        classes = np.arange(states.max() + 1)
        alone = (states >= 0) & ~np.isin(states, model.forbidden_among(classes, 0 * classes + 1))
    places = np.flatnonzero(alone[:-1] & alone[1:]) + 1
    wanted = np.concatenate(
        [
            first + np.linspace(0, length, -(-length // _PIECE), endpoint=False, dtype=int)[1:]
            for first, length in zip(firsts, lengths, strict=True)
            if length > _LONGEST_WHOLE
        ]
    )
    following = np.searchsorted(places, wanted)
    return places[following[following < len(places)]]
