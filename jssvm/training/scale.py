"""A first guess of C from the size of the features, and a warning about badly scaled columns.

Multiplying the features by s has the same effect as multiplying C by s². So what matters is the
product of `problem.price` and the mean ‖x‖² of a node's features.
"""

import warnings

import numpy as np
import scipy.sparse

from jssvm.features import Kernel
from jssvm.problems import python_calls
from jssvm.problems.margin import MarginProblem
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix

# The usual best value of price × ‖x‖². It was 2 to 4 on text, tagging and dense multi-label data.
_USUAL_PRODUCT = 3.0
_MOST_SPREAD = 100  # a feature this many times smaller than the largest is almost ignored
_SMALL_QUANTILE = 0.25  # so that a few nearly constant columns do not count
SAMPLED_ROWS = 2048  # enough for an order of magnitude


def usual_c(problem: MarginProblem, *, likelihood: bool = False) -> float:
    """Returns the C at which a search starts. `likelihood` is for a CRF, which ignores the loss."""
    if not problem.traits.traceable:
        return _usual_by_constraints(problem)
    rows, data = _sample(problem), problem.data
    if data.kernel and callable(data.kernel.function):
        squares = data.row_squares()[data.layout.source >= 0].mean()
    else:
        squares = _mean_square(rows, data.kernel, data.intercept)
    squares = devices.over_hosts(problem.mesh, np.float64(squares)).mean() or 1.0
    if likelihood:
        price = problem.C / devices.sum_over_hosts(problem.mesh, data.count)
    else:
        price = problem.price
    return float(_USUAL_PRODUCT / squares * problem.C / price)


def row_length(problem: MarginProblem) -> float:
    """Returns √(mean ‖x‖²) to 2 digits, but at least 1. It is 1 under a kernel or a feature map."""
    data = problem.data
    if data.kernel or data.feature_map:
        return 1.0
    return max(float(f"{_mean_square(_sample(problem), None, data.intercept) ** 0.5:.2g}"), 1.0)


def _usual_by_constraints(problem: MarginProblem) -> float:
    """`usual_c` for a Python model, whose features are hidden. It estimates their size from the
    oracle's answers at w = 0, since each wrong node adds about 2‖x‖² to ‖δ‖²."""
    data, count = problem.data, problem.data.count
    losses, features = data.answers(python_calls.most_violated, data.places, np.zeros(data.size))
    loss = problem.shares @ losses
    squares = problem.shares @ (features - data.truths).power(2).sum(axis=1)
    return _USUAL_PRODUCT * count * (2 * loss / squares if loss and squares else 1.0)


def _sample(problem: MarginProblem) -> Matrix:
    """Some feature rows in float64, without the intercept."""
    data = problem.data
    real = np.flatnonzero(data.layout.source >= 0)
    rows = data.matrix[real[:: -(-len(real) // SAMPLED_ROWS)]].astype(float)
    return rows[:, :-1] if data.intercept and not data.kernel else rows


def _mean_square(rows: Matrix, kernel: Kernel | None, intercept: bool) -> float:
    """Returns the mean ‖x‖² or k(x, x). With an intercept, explicit features count as centred."""
    squares = (rows * rows).sum(axis=1)
    if kernel and kernel.function == "rbf":
        return 1.0 + intercept
    if kernel and kernel.function == "poly":
        return float(np.mean((kernel.gamma * squares + kernel.coef0) ** kernel.degree)) + intercept
    centre = rows.sum(axis=0) / rows.shape[0] * intercept
    return max(float(squares.mean() - centre @ centre), 0) + intercept


def _spread(rows: Matrix) -> float:
    """Returns the ratio of the largest feature's size to a small feature's.

    Sparse features are measured over their nonzero values, so a rare feature does not count as
    small.
    """
    if scipy.sparse.issparse(rows):
        sizes = np.sqrt((rows * rows).sum(axis=0) / np.maximum((rows != 0).sum(axis=0), 1))
    else:
        sizes = np.ptp(rows, axis=0)
    sizes = sizes[sizes > 0]
    return sizes.max() / np.quantile(sizes, _SMALL_QUANTILE, method="lower") if len(sizes) else 1.0


def warn_of_scale(problem: MarginProblem) -> None:
    """Warns if the features are on very different scales, which tuning C cannot compensate for."""
    kernel = problem.data.kernel
    if kernel and callable(kernel.function):  # its rows may be anything, such as row numbers
        return
    if (spread := _spread(_sample(problem))) > _MOST_SPREAD:
        warnings.warn(
            f"some features are {spread:,.0f} times as large as others, so the small ones will "
            "count for little: pass scale=True",
            stacklevel=3,
        )
