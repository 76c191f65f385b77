"""Fitting graphs with few labels: node weights from the labelled nodes alone, then one reward."""

import dataclasses
import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from jssvm.estimators.fitting import automatic
from jssvm.estimators.fitting.cutting import Examples
from jssvm.estimators.inputs.node_features import node_counts
from jssvm.estimators.multiclass import MulticlassSVM
from jssvm.labels.truth import Truth
from jssvm.models import Weights
from jssvm.problems.prices import checked_sample_weight
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix
from jssvm.runtime.options import COUNT
from jssvm.selection import class_weights, folds
from jssvm.selection.agreement import NodeFold, RewardSearch, one_reward_explains
from jssvm.selection.held_out import Decoding
from jssvm.selection.scoring import Scorer
from jssvm.selection.selector import ENOUGH_EXAMPLES, is_auto
from jssvm.training.stopping import Deadline

# Attributes that an earlier fit may have left, and that this one need not set.
_OPTIONAL = "scale_ mean_ row_length_ loss_ class_weight_ calibration_ search_ _resume"


def suits(estimator: BaseEstimator, inputs: list[tuple], truth: Truth) -> bool:
    """Whether most edges of labelled nodes lead to unlabelled ones, and a reward fits the rest."""
    estimator._model(inputs, None, None).unpack(inputs)  # refuses an edge to no node
    ends = np.concatenate([own[x[1]] for x, own in zip(inputs, truth.states, strict=True)])
    known, classes = (ends >= 0).sum(axis=1), len(estimator.classes_)
    if np.sum(known == 1) <= np.sum(known == 2):
        return False
    pairs = np.bincount(ends[known == 2] @ [classes, 1], minlength=classes**2)
    pairs = pairs.reshape(classes, classes)
    if estimator.symmetric:
        pairs = (pairs + pairs.T) / 2
    return bool(estimator.attractive) or one_reward_explains(pairs)


def fit(
    estimator: BaseEstimator, data: Examples, seed: int, deadline: Deadline, **steering: Any
) -> None:
    """Sets the fitted attributes of a `GraphSSVM`. `steering` goes to the node weights' `fit`."""
    if estimator.warm_start and hasattr(estimator, "predictor_"):
        message = "warm_start has nothing to carry over to a graph with few labels"
        warnings.warn(f"{message}, so this fit starts afresh", stacklevel=4)
    estimator._keep(**dict.fromkeys(_OPTIONAL.split()))
    inputs, classes = data.inputs, estimator.classes_
    model, sizes = estimator._model(inputs, None, None), node_counts(inputs)
    matrix = automatic.features(model, inputs).matrix
    states, allowed = np.concatenate(data.truth.states), data.truth.masks(len(classes))
    sample_weight = checked_sample_weight(data.sample_weight, len(inputs))
    weights = sample_weight.repeat(sizes) * _node_weights(estimator, data, states)
    rows = np.flatnonzero(((states >= 0) | ~allowed.all(axis=1)) & (weights > 0))
    if not len(rows):
        raise ValueError("no node has both a known label and a weight")
    splits = _splits(estimator.cv, data, rows, seed)
    plain = COUNT.holds(estimator.cv) and data.groups is None
    svm = _node_classifier(estimator, estimator.cv if plain else splits, seed)
    svm.max_time = deadline.share(0.5).max_time  # the folds' fits need the rest
    labelled = matrix[rows], [set(classes[own].tolist()) for own in allowed[rows]]
    svm.fit(*labelled, weights[rows], **steering)

    reward = None if is_auto(estimator.agreement) else float(estimator.agreement)
    parts: list[NodeFold] = []
    for seen, held in splits if reward != 0 or estimator.probability else ():
        shares = weights[rows] * np.isin(np.arange(len(rows)), seen)
        svm.max_time = deadline.max_time
        scores = _refitted_scores(svm, labelled, shares, matrix)
        parts.append(NodeFold(scores, rows[seen], np.sort(rows[held])))
        if deadline.has_passed(None) or (plain and len(parts) * len(held) >= ENOUGH_EXAMPLES):
            break
    if estimator.probability and not parts:
        raise ValueError("probability=True needs enough labelled nodes to hold some out")
    estimator.agreement_ = 0.0  # `_decoder` goes by whether this attribute exists
    search = RewardSearch(
        model=model,
        edges=[x[1] for x in inputs],
        sizes=sizes,
        states=states,
        allowed=allowed,
        weights=weights,
        sample_weight=sample_weight,
        folds=parts,
        decoding=Decoding(classes, 1, estimator._decoder, devices.as_mesh(estimator.devices)),
        scorer=None if estimator.scoring is None else Scorer(estimator.scoring, data.X),
    )
    nodes = svm.predictor_
    best = search.best(scores := nodes.node_scores(matrix), reward)
    vars(estimator).update({name: value for name, value in vars(svm).items() if name[-1] == "_"})
    estimator.agreement_ = best.reward
    estimator.predictor_ = dataclasses.replace(
        nodes,
        model=model,
        weights=Weights(nodes.weights.node, best.edge_weights(model).astype(scores.dtype)),
        offsets=best.offsets(scores) if best.centred else None,
    )
    if estimator.probability:
        estimator.calibration_ = search.held_out(best).joint_calibration


def _node_weights(estimator: BaseEstimator, data: Examples, states: np.ndarray) -> np.ndarray:
    """[nodes]: `node_weight` times `class_weight`."""
    weights = np.ones(len(states))
    if data.node_weight is not None:
        given = np.concatenate(estimator._per_node("node_weight", data.node_weight, data.inputs))
        if given.dtype.kind not in "biuf" or not np.all((given >= 0) & (given < np.inf)):
            raise ValueError("node_weight must hold finite numbers, none of them negative")
        weights = weights * given
    if estimator.class_weight is not None:
        names = estimator.classes_.tolist()
        table = class_weights.class_weights(estimator.class_weight, [states], names)
        estimator.class_weight_, weights = table, weights * class_weights.of_nodes(table, states)
    return weights


def _splits(cv: folds.FoldsLike, data: Examples, rows: np.ndarray, seed: int) -> list[folds.Split]:
    """Folds of the labelled nodes, as indices into `rows`. A set of classes is never held out.

    The user's own folds and groups refer to graphs, or to nodes if there is only one graph.
    """
    states, sizes = np.concatenate(data.truth.states), node_counts(data.inputs)
    single = states[rows] >= 0
    if not single.any():
        return []
    if COUNT.holds(cv) and data.groups is None:
        present = folds.classes_present(states[rows], np.ones(len(rows), int), binary=False)
        return folds.splits(cv, single, folds.stratified_order(present, seed))
    one = len(sizes) == 1
    units = np.arange(len(states)) if one else np.arange(len(sizes)).repeat(sizes)
    every, own = np.arange(units[-1] + 1), units[rows]
    found = folds.splits(
        cv, np.isin(every, own[single]), every, states if one else data.y, data.groups
    )
    return [
        (np.flatnonzero(np.isin(own, seen)), np.flatnonzero(np.isin(own, held) & single))
        for seen, held in found
    ]


def _node_classifier(estimator: BaseEstimator, cv: folds.FoldsLike, seed: int) -> MulticlassSVM:
    """A `MulticlassSVM` with those of the estimator's options that apply to single nodes."""
    own = {"classes": estimator.classes_.tolist(), "cv": cv, "random_state": seed}
    own |= {"scoring": None, "class_weight": None, "probability": False, "warm_start": False}
    shared = {name: getattr(estimator, name) for name in MulticlassSVM().get_params()}
    return MulticlassSVM(**shared | own)


def _refitted_scores(
    svm: MulticlassSVM, labelled: tuple[Matrix, list], weights: np.ndarray, matrix: Matrix
) -> np.ndarray:
    """The scores [nodes, K] after a refit with other `weights`, at the C that `svm` chose."""
    given = {"C": svm.C_, "scale": hasattr(svm, "scale_"), "verbose": False}
    again = MulticlassSVM(**svm.get_params(deep=False) | given)
    with warnings.catch_warnings(action="ignore"):  # the first fit gave the same warnings
        again.fit(*labelled, weights)
    if again.status_ == "interrupted":
        raise KeyboardInterrupt
    return again.predictor_.node_scores(matrix)
