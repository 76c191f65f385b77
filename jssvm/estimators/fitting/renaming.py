"""Matching the weights of two models by the names of their features and classes."""

import itertools
from collections.abc import Hashable, Iterable
from typing import NamedTuple, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from jssvm.estimators.inputs.node_features import feature_names
from jssvm.models.base import Model, Weights

Estimator = TypeVar("Estimator")


def snapshot(estimator: Estimator) -> Estimator:
    """A shallow copy. Unlike `copy.copy`, it keeps what a pickle leaves out."""
    twin = object.__new__(type(estimator))
    vars(twin).update(vars(estimator))
    return twin


class Renaming(NamedTuple):
    """For each index of an earlier model, its index in a later model, or −1 if it has none."""

    features: np.ndarray
    states: np.ndarray  # or labels
    rows: np.ndarray  # of the node weights
    columns: np.ndarray  # of the node weights: one run for each score that a state has
    edges: np.ndarray  # the edge weights, flattened
    zeros: Weights  # of the later model

    @classmethod
    def between(cls, before: BaseEstimator, after: BaseEstimator, model: Model) -> Self:
        """Maps a fitted estimator to the `model` of one that has read its features and classes.

        Columns without names are matched by position, if their number is the same.
        """
        old, width = before.predictor_, after.n_features_in_
        if (names := feature_names(before)) and (later := feature_names(after)):
            features = _places(names, later)
        else:
            features = _by_place(before.n_features_in_, width)
        if old.kernel or old.feature_map:
            rows = np.arange(width := len(old.weights.node))
        else:
            last = width if after.fit_intercept else -1
            rows, width = np.append(features, [last] * old.intercept), width + after.fit_intercept

        then, now = _state_names(before), _state_names(after)
        numbered = model.pairs is not None and not (before.label_names_ and after.label_names_)
        states = _by_place(len(then), len(now)) if numbered else _places(then, now)
        zeros, runs = model.zeros(width), np.arange(old.weights.node.shape[1] // len(then))
        columns = len(now) * runs[:, None] + states
        columns = np.where((states >= 0) & (columns < zeros.node.shape[1]), columns, -1).ravel()
        edges = _edges(old.model, model, states, len(now))
        return cls(features, states, rows.astype(int), columns, edges, zeros)

    def __call__(self, weights: Weights) -> Weights:
        """The earlier model's weights in their later places. New ones are 0."""
        node, edge = (
            np.zeros_like(zero, own.dtype) for zero, own in zip(self.zeros, weights, strict=True)
        )
        rows, columns, edges = (
            np.flatnonzero(to >= 0) for to in (self.rows, self.columns, self.edges)
        )
        node[np.ix_(self.rows[rows], self.columns[columns])] = weights.node[np.ix_(rows, columns)]
        edge.flat[self.edges[edges]] = weights.edge.flat[edges]
        return Weights(node, edge)


def _state_names(estimator: BaseEstimator) -> list[Hashable]:
    return list(itertools.product(estimator._output_names(), range(estimator._hidden)))


def _places(old: Iterable[Hashable], new: Iterable[Hashable]) -> np.ndarray:
    index = dict(zip(new, itertools.count()))
    return np.fromiter(map(index.get, old, itertools.repeat(-1)), int)


def _by_place(before: int, after: int) -> np.ndarray:
    return np.arange(before) if before == after else np.full(before, -1)


def _edges(old: Model, new: Model, states: np.ndarray, count: int) -> np.ndarray:
    """`Renaming.edges`, where the new model has `count` states."""
    before, after = old.zeros(0).edge, new.zeros(0).edge
    if old == new and np.array_equal(states, np.arange(count)):
        return np.arange(before.size)
    if not new.nodes_vary:
        pairs = np.sort(states[_coupled(old)]), _coupled(new)
        return _places(*(map(tuple, each.tolist()) for each in pairs))
    if before.ndim == after.ndim == 1:  # these weights belong to no state
        return _by_place(before.size, after.size)
    if before.ndim != after.ndim or before.shape[:-2] != after.shape[:-2]:
        return np.full(before.size, -1)
    # A table has a column and a row for each state, and may then have more rows.
    more = _by_place(before.shape[-2] - len(states), after.shape[-2] - count)
    rows = np.append(states, np.where(more >= 0, count + more, -1))
    places = np.arange(after.size).reshape(after.shape)[..., rows[:, None], states]
    return np.where(np.minimum.outer(rows, states) >= 0, places, -1).ravel()


def _coupled(model: Model) -> np.ndarray:
    """[edge weights, 2]: the two columns of the node weights that each is for."""
    return np.asarray(getattr(model, "coupled", model.pairs))
