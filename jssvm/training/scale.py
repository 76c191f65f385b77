"""The C that a problem's features suggest, and a warning of columns that no C suits.

Scaling the features by s is the same as scaling C by s². So what matters is the price of one
node's error times the mean ‖x‖² of a node's features.
"""

import warnings
from typing import Any

import numpy as np
import scipy.sparse

from jssvm.problems import python_calls
from jssvm.problems.margin import MarginProblem
from jssvm.runtime import devices

# Of price × ‖x‖². On text, tagging and dense multi-label data the best was near 2 to 4.
_USUAL_PRODUCT = 3.0
_WILD = 100  # the largest feature over a small one: the small ones are then all but ignored
_SMALL_QUANTILE = 0.25  # so that a few nearly constant columns do not count
_SAMPLED_ROWS = 2048  # enough for an order of magnitude


def usual_c(problem: Any, *, likelihood: bool = False) -> float:
    """Where a search for C starts. With `likelihood`, scores are in nats, whatever the loss."""
    if not problem.traits.traceable:
        return _usual_by_constraints(problem)
    rows, data = _sample(problem), problem.data
    if data.kernel and callable(data.kernel.function):
        squares = data.row_squares()[data.layout.source >= 0].mean()
    else:
        squares = _mean_square(rows, data.kernel, data.intercept)
    squares = devices.over_hosts(problem.mesh, np.float64(squares)).mean() or 1.0
    price = (
        problem.C / devices.sum_over_hosts(problem.mesh, data.count)
        if likelihood
        else problem.price
    )
    return float(_USUAL_PRODUCT / squares * problem.C / price)


def row_length(problem: Any) -> float:
    """The root of the features' mean ‖x‖², or 1 if it is less or they are not the user's own."""
    data = problem.data
    if data.kernel or data.feature_map:
        return 1.0
    return max(float(f"{_mean_square(_sample(problem), None, data.intercept) ** 0.5:.2g}"), 1.0)


def _usual_by_constraints(problem: MarginProblem) -> float:
    """A Python model shows no features. But a wrong node adds about 2‖x‖² to ‖δ‖²."""
    data, count = problem.data, problem.data.count
    losses, features = data.answers(python_calls.most_violated, data.places, np.zeros(data.size))
    loss, squares = (
        problem.shares @ losses,
        problem.shares @ (features - data.truths).power(2).sum(axis=1),
    )
    return _USUAL_PRODUCT * count * (2 * loss / squares if loss and squares else 1.0)


def _sample(problem: Any) -> Any:
    """Some feature rows in float64, without the intercept."""
    data = problem.data
    real = np.flatnonzero(data.layout.source >= 0)
    rows = data.matrix[real[:: -(-len(real) // _SAMPLED_ROWS)]].astype(float)
    return rows[:, :-1] if data.intercept and not data.kernel else rows


def _mean_square(rows: Any, kernel: Any, intercept: bool) -> float:
    """The mean ‖x‖² or k(x, x). An intercept takes over the features' mean."""
    squares = (rows * rows).sum(axis=1)
    if kernel and kernel.function == "rbf":
        return 1.0 + intercept
    if kernel and kernel.function == "poly":
        return float(np.mean((kernel.gamma * squares + kernel.coef0) ** kernel.degree)) + intercept
    centre = rows.sum(axis=0) / rows.shape[0] * intercept
    return max(float(squares.mean() - centre @ centre), 0) + intercept


def _spread(rows: Any) -> float:
    """The size of the largest feature over that of a small one. A rare feature is not small."""
    if scipy.sparse.issparse(rows):
        sizes = np.sqrt((rows * rows).sum(axis=0) / np.maximum((rows != 0).sum(axis=0), 1))
    else:
        sizes = np.ptp(rows, axis=0)
    sizes = sizes[sizes > 0]
    return sizes.max() / np.quantile(sizes, _SMALL_QUANTILE, method="lower") if len(sizes) else 1.0


def warn_of_scale(problem: Any) -> None:
    """Of features on very different scales, which tuning C cannot make up for."""
    kernel = problem.data.kernel
    if kernel and callable(kernel.function):  # its rows may be anything, such as row numbers
        return
    if (spread := _spread(_sample(problem))) > _WILD:
        warnings.warn(
            f"some features are {spread:,.0f} times as large as others, so the small ones will "
            "count for little: pass scale=True",
            stacklevel=3,
        )
