"""A sweep of `frank_wolfe` in NumPy, for a problem whose parts are the weights themselves.

There δ is Ψ(xᵢ, y) − Ψ(xᵢ, yᵢ), so a working set's Gram matrix is the dual's true curvature and
needs no line search. A visit costs far less than a call of a Python oracle, and compiles nothing.
"""

import numpy as np

from jssvm.problems.margin import MarginProblem
from jssvm.solvers.working_sets import WorkingSets

_PAIRWISE_STEPS = 4  # in a visit: the other examples' moves soon undo finer ones


def sweep(
    problem: MarginProblem,
    sets: WorkingSets,
    order: np.ndarray,
    weights: np.ndarray,
    alpha: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Visits the examples in `order`, and updates `alpha` in place.

    Returns w(α), the mean of α over the visits, and the dual's gain.
    """
    (count, slots), columns, values = alpha.shape, sets.vectors.indices, sets.vectors.data
    bounds = np.lib.stride_tricks.sliding_window_view(sets.vectors.indptr, slots + 1)[::slots]
    weights, start, gain = weights.copy(), alpha.copy(), 0.0
    for i in order.tolist():
        ends, price, own = bounds[i], problem.prices[i], slice(bounds[i, 0], bounds[i, -1])
        scores = weights.take(columns[own])
        if problem.floor is not None:
            scores = np.maximum(scores, problem.floor.take(columns[own]))
        sums = np.add.reduceat(np.append(values[own] * scores, 0), ends[:-1] - ends[0])
        violations = sets.losses[i] + sums * (ends[1:] > ends[:-1])
        gain += price * _ascend(alpha[i], violations, price * sets.gram[i].astype(float))
        for slot in np.flatnonzero(alpha[i] != start[i]).tolist():
            own = slice(ends[slot], ends[slot + 1])
            weights[columns[own]] -= price * (alpha[i, slot] - start[i, slot]) * values[own]
    since = np.zeros((count, 1))
    since[order, 0] = np.linspace(1, 0, len(order), endpoint=False)
    return weights, start + since * (alpha - start), gain


def _ascend(alpha: np.ndarray, slope: np.ndarray, gram: np.ndarray) -> float:
    """`working_sets.pairwise_steps`, in place. Returns the gain."""
    gain = 0.0
    for _ in range(_PAIRWISE_STEPS):
        best, worst = slope.argmax(), np.where(alpha > 0, slope, np.inf).argmin()
        rise, bend = slope[best] - slope[worst], gram[best] - gram[worst]
        if rise <= 0:
            break
        curvature = max(bend[best] - bend[worst], 0)
        moved = alpha[worst] if rise >= curvature * alpha[worst] else rise / curvature
        alpha[best], alpha[worst] = alpha[best] + moved, alpha[worst] - moved
        slope -= moved * bend
        gain += moved * (rise - moved * curvature / 2)
    return gain
