"""The margin problem that an estimator's options describe."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from jssvm.estimators.fitting import automatic, partial_labels, sizes
from jssvm.estimators.fitting.renaming import snapshot
from jssvm.estimators.inputs import hosts
from jssvm.estimators.inputs.node_features import node_counts
from jssvm.features import Fourier, Kernel, Nystroem
from jssvm.features.scaling import Scaling
from jssvm.labels.truth import Truth
from jssvm.losses.names import as_loss
from jssvm.problems.problem import Problem
from jssvm.runtime import devices

_FEATURE_MAPS = {"nystroem": Nystroem, "fourier": Fourier}


def build_problem(
    estimator: BaseEstimator,
    inputs: Any,
    truth: Truth,
    sample_weight: ArrayLike | None,
    node_weight: Any,
    *,
    seed: int,
    edges: np.ndarray | None = None,
    row_length: float = 1.0,
    segments: bool = False,
    scaling: Scaling | None = None,
) -> Problem:
    """The problem of a `MaxMargin` on checked data. A search may try `edges` or `segments`."""
    if segments:
        estimator = snapshot(estimator)
        estimator.segments_ = True
    feature_map, kernel, states = estimator.feature_map, estimator.kernel, truth.states
    if isinstance(feature_map, str) and feature_map in _FEATURE_MAPS:
        feature_map = _FEATURE_MAPS[feature_map](seed=seed)
    if not isinstance(kernel, Kernel):
        settings = {name: getattr(estimator, name) for name in ("degree", "gamma", "coef0")}
        kernel = None if kernel == "linear" else Kernel(kernel, **settings)
    model, width = estimator._model(inputs, states, sample_weight), estimator.n_features_in_
    if edges is not None:
        model = dataclasses.replace(model, edges=edges)
    if len(set(hosts.from_all(estimator.devices, f"{model}{width}"))) > 1:
        raise ValueError("every host must have the same options, number of features and labels")
    rows = sum(node_counts(inputs))
    sizes.check_weights(model, rows, width, kernel, feature_map)
    loss = as_loss(automatic.loss(estimator, model)).numbered(*estimator._names())
    latent = any(
        hosts.from_all(estimator.devices, estimator._hidden > 1 or truth.allowed is not None)
    )
    if latent:
        allowed = truth.masks(len(estimator._names()[1]))
        loss = partial_labels.loss_of_states(loss, allowed.shape[1], estimator._hidden)
        states = partial_labels.first_completions(model, inputs, allowed, estimator._hidden, seed)
    problem = Problem(
        model,
        inputs,
        states,
        loss=loss,
        rescaling=estimator.rescaling,
        oracle=estimator.oracle,
        kernel=kernel,
        feature_map=feature_map,
        intercept=estimator.fit_intercept,
        row_length=row_length,
        scaling=scaling,
        sample_weight=sample_weight,
        node_weight=node_weight,
        mesh=devices.as_mesh(estimator.devices),
    )
    if latent:
        allowed = allowed.repeat(estimator._hidden, axis=1)
        problem = partial_labels.partly_labelled(problem, allowed, estimator._decoder)
    weight = automatic.given_negative_weight(estimator)
    return problem if weight == 1 else problem.with_negative_weight(weight)
