"""`X`, `y`, `known` and `node_weight`, for a model with a column of y for each label."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from jssvm.estimators.inputs.containers import column_names, listed, selected, text_names, with_nan
from jssvm.labels.truth import Truth
from jssvm.labels.unknown_marks import MARKS
from jssvm.runtime import limits
from jssvm.runtime.arrays import Matrix


def features(estimator: BaseEstimator, X: Any, *, reset: bool) -> Matrix:
    """X as a dense or CSR matrix. The model names the place of a NaN, so it is not refused here."""
    X = listed(X)
    form = {"accept_sparse": "csr", "dtype": [float, np.float32], "ensure_all_finite": False}
    if not reset and hasattr(estimator, "schema_"):
        try:
            if hasattr(X, "columns"):
                return validate_data(estimator, X, reset=False, **form)
            # The reader has matched the columns by name, so an array's lack of names is no risk.
            return check_array(X, **form)
        except ValueError as error:
            advice = "jssvm.datasets.read(file or data frame, schema=model.schema_).X"
            raise ValueError(f"{error}\nThis model takes the features in {advice}") from None
    matrix = validate_data(estimator, X, reset=reset, **form)
    limits.FEATURES.check(matrix.shape[1])
    return matrix


def checked(
    estimator: BaseEstimator, name: str, labels: Any, inputs: Matrix, width: int | None
) -> Matrix:
    """A dense or sparse matrix of numbers in the type that they came in; NaN if missing."""
    if labels is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None"
        )
    if width and estimator.label_names_ and hasattr(labels, "columns"):
        for column in sorted(set(estimator.label_names_).difference(column_names(labels))):
            raise ValueError(f"{name} lacks the label {column!r}")
        labels = selected(labels, estimator.label_names_)
    try:
        matrix = labels if scipy.sparse.issparse(labels) else with_nan(labels)
    except (TypeError, ValueError) as error:
        cells = "numbers" if name == "node_weight" else "0 and 1"
        raise ValueError(f"{name} must be a matrix of {cells}: {error}") from None
    rows = inputs.shape[0]
    if matrix.ndim != 2 or matrix.shape != (rows, width or max(matrix.shape[1], 1)):
        raise ValueError(
            f"{name} must be [{rows}, {width or 'labels'}], a row for each row of X and a "
            f"column for each label, not {matrix.shape}"
        )
    limits.LABELS.check(matrix.shape[1])
    return matrix


def truth(estimator: BaseEstimator, Y: Any, inputs: Matrix, *, reset: bool) -> Truth:
    """Y as 0, 1 and −1 for unknown. With `reset`, it learns the labels' number, names and type."""
    Y = listed(Y)
    matrix = checked(estimator, "y", Y, inputs, None if reset else len(estimator.classes_))
    if scipy.sparse.issparse(matrix):
        rows, labels, values = scipy.sparse.find(matrix)
    else:
        rows, labels = np.nonzero(matrix)
        values = matrix[rows, labels]
    unknown = np.isin(values, MARKS) | np.isnan(values)
    for i in np.flatnonzero((values != 1) & ~unknown):
        raise ValueError(
            f"y[{rows[i]}, {labels[i]}] is {values[i]:g}: labels must be 0 or 1, or −1, −100, "
            "None or NaN if unknown"
        )
    # Either −1 was meant as off, or the best model turns every label on.
    if len(values) == np.prod(matrix.shape) and (unknown if reset else values == -1).any():
        raise ValueError(
            "y has no label that is known to be off: labels must be 0 or 1, and −1, None or "
            "NaN marks an unknown one"
        )
    if reset:
        estimator.classes_ = np.arange(matrix.shape[1])
        dtype = Y.dtype if scipy.sparse.issparse(Y) else np.asarray(Y).dtype
        estimator.label_dtype_ = dtype.name if dtype.kind in "biuf" else "int64"
        estimator.label_names_ = text_names(Y)
    states = np.zeros(matrix.shape, np.int8)
    states[rows, labels] = np.where(unknown, -1, 1)
    return Truth(states, states.reshape(-1, 1) != [1, 0] if unknown.any() else None)


def allowed_states(estimator: BaseEstimator, known: Any, inputs: Matrix) -> np.ndarray:
    """[n, L, 2]: whether `known` lets each label be off, and on."""
    known, names = listed(known), estimator.label_names_
    if names and hasattr(known, "columns"):
        given = column_names(known)
        for column in (column for column in given if column not in names):
            raise ValueError(f"known has the column {column!r}, which is not a label")
        cells, known = np.asarray(known), np.full((len(known), len(names)), None)
        known[:, [names.index(column) for column in given]] = cells
    matrix = checked(estimator, "known", known, inputs, len(estimator.classes_))
    matrix = matrix.toarray() if scipy.sparse.issparse(matrix) else matrix
    for row, label in np.argwhere(~(np.isin(matrix, (*MARKS, 0, 1)) | np.isnan(matrix))):
        raise ValueError(f"known[{row}, {label}] is {matrix[row, label]:g}, not 0, 1 or −1")
    return np.stack([matrix != 1, matrix != 0], axis=-1)
