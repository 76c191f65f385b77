"""Saving and loading fitted estimators."""

import inspect
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import jssvm
from jssvm.runtime.options import COUNT
from jssvm.storage import archive, destinations, model_state
from jssvm.storage.destinations import FilePath
from jssvm.storage.schema import ESTIMATORS
from jssvm.storage.values import decode, encode

_STEERING = {"scoring": None, "cv": 5}  # with their defaults


def save(estimator: BaseEstimator, path: FilePath) -> Path:
    """Writes a fitted estimator to one file, which holds no code.

    It replaces only a jssvm model or an empty file, and only once the new file is complete. A fit
    that Ctrl-C ended does not replace a finished one, but is saved beside it with a warning.

    Args:
        estimator: A fitted estimator of `jssvm.estimators`. A `StructuredSVM` is saved without its
            `model`, which is code.
        path: The file to write.

    Returns:
        The path of the file that was written.

    Raises:
        ValueError: The estimator is not fitted, or it holds a function of your own.
        OSError: `path` cannot be written, or it holds something other than a model.
    """
    name = type(estimator).__name__
    if name not in ESTIMATORS or ESTIMATORS[name].kind is not type(estimator):
        raise ValueError(
            f"save takes one of {', '.join(ESTIMATORS)} and then a path, not a {name}; pickle a "
            "Pipeline or a subclass, save a search's best_estimator_, and store the weights of a "
            "Fit or a Solution as arrays"
        )
    check_is_fitted(estimator)
    options = _without_code(ESTIMATORS[name].parts(estimator))
    fitted = {key: value for key, value in vars(estimator).items() if _is_fitted_name(key)}
    arrays: list[np.ndarray] = []
    content = {
        "estimator": name,
        "options": {key: encode(value, arrays, key) for key, value in options.items()},
        "fitted": {key: encode(value, arrays, key) for key, value in fitted.items()},
    }
    if fitted.get("status_") == "interrupted" and _holds_finished_model(path):
        kept, path = path, destinations.unused_beside(path, "interrupted")
        warnings.warn(
            f"{kept} holds a finished model, so the interrupted one is saved as {path}",
            stacklevel=2,
        )
    archive.write(path, "model", content, arrays, compress=True)
    return Path(path).expanduser()


def _holds_finished_model(path: FilePath) -> bool:
    fitted = archive.document_at(path).get("fitted") if destinations.holds_data(path) else None
    return fitted is not None and fitted.get("status_") != "interrupted"


def load(path: FilePath, *, model: Any = None) -> Any:
    """Reads an estimator that `save` or `jssvm train` wrote. No code from the file is run.

    Args:
        path: The file to read.
        model: For a `StructuredSVM`, the model that it was trained with. The attributes that the
            model's `initialize` set in training are set again.

    Returns:
        The fitted estimator.

    Raises:
        ValueError: The file is damaged, is not a model, or is from a newer jssvm. Or `model` is
            missing, or does not fit the weights.
        OSError: The file cannot be opened.
    """
    document, arrays = archive.read(path, "model")
    try:
        with archive.reporting_damage(path, "model"):
            options, fitted = (
                {key: decode(value, arrays) for key, value in document[part].items()}
                for part in ("options", "fitted")
            )
            record = ESTIMATORS[document["estimator"]]
            needs_model = "model" in inspect.signature(record.kind).parameters
            estimator = record.build(options, **({"model": model} if needs_model else {}))
            vars(estimator).update({key: fitted[key] for key in filter(_is_fitted_name, fitted)})
            (_check_coefficients if needs_model else _check_predictor)(estimator)
    except ValueError as error:
        if (release := document.get("written_by")) == jssvm.__version__:
            raise
        raise ValueError(f"{error}; jssvm {release} wrote it, so try that release") from None
    if needs_model:
        _check_model(path, model, len(estimator.coef_))
        _initialize(model, estimator)
    elif model is not None:
        raise ValueError(f"{path} holds a whole {document['estimator']}: load it without model=")
    return estimator


def _without_code(options: dict[str, Any]) -> dict[str, Any]:
    """Resets a scorer or splitter that is the user's code. Prediction needs neither."""
    for key in options.keys() & _STEERING.keys():
        try:
            encode(options[key], [], key)
        except ValueError:
            options[key] = _STEERING[key]
            warnings.warn(
                f"{key} is code, so the file has {key}={options[key]}: it predicts the same, "
                f"but set {key} again before another fit",
                stacklevel=3,
            )
    return options


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _check_model(path: FilePath, model: Any, size: int) -> None:
    if model is None or inspect.isclass(model):
        raise ValueError(
            f"{path} holds the weights of a StructuredSVM, and no code: give the model that it "
            "was trained with, as in load(path, model=MyModel())"
        )
    # Many models learn their size only in `initialize`.
    if (own := getattr(model, "size_joint_feature", None)) not in (None, 0, size):
        raise ValueError(f"{path} holds {size} weights, but size_joint_feature is {own}")


def _initialize(model: Any, estimator: BaseEstimator) -> None:
    if state := getattr(estimator, "model_state_", None):
        model_state.restore(model, state)
    if not getattr(model, "size_joint_feature", None):  # all that a file of 0.2.0 can tell
        model.size_joint_feature = len(estimator.coef_)


def _check_coefficients(estimator: BaseEstimator) -> None:
    if estimator.coef_.ndim != 1 or not np.isfinite(estimator.coef_).all():
        raise ValueError("its weights are not a finite vector")


def _check_predictor(estimator: BaseEstimator) -> None:
    """JAX clamps an index that is out of range, so wrong shapes could predict without an error."""
    predictor = estimator.predictor_
    if predictor.kernel:
        rows = predictor.support.shape[0]
    elif predictor.feature_map:
        rows = predictor.feature_map.mixing.shape[1] + predictor.intercept
    else:
        rows = estimator.n_features_in_ + predictor.intercept
    for weights, zeros in zip(predictor.weights, predictor.model.zeros(rows), strict=True):
        if weights.shape != zeros.shape or not np.isfinite(weights).all():
            raise ValueError("its weights do not fit its model")
    if (scaling := predictor.scaling) and not (
        scaling.mean.shape == scaling.scale.shape == (estimator.n_features_in_,)
    ):
        raise ValueError("its scaling does not fit its features")
    classes = sum(map(np.size, estimator.classes_))
    states = predictor.weights.node.shape[1] // predictor.model.scores_a_state
    hidden = getattr(estimator, "hidden_states_", 1)
    if not COUNT.holds(hidden) or classes * hidden != states:
        raise ValueError("its classes do not fit its model")
    calibration = getattr(estimator, "calibration_", None)
    terms = 2 if predictor.model.nodes_vary else 5  # see `calibration.probabilities`
    for array, shape in ((predictor.offsets, (states,)), (calibration, (terms, classes))):
        if array is not None and (array.shape != shape or not np.isfinite(array).all()):
            raise ValueError("its offsets or its calibration do not fit its model")
