"""Probabilities from max-marginals, by Platt's method.

A label is on with probability σ(aₖmₖ + bₖ), and a node's classes have softmax(a m + b). A rare
label has too few held-out cases for its own aₖ and bₖ, so they are drawn towards shared values:

    log aₖ = α + δₖ,   bₖ = β + κ · (the log odds of k) + εₖ,   with Gaussian priors on δ and ε.
"""

import numpy as np
import scipy.optimize
from scipy.special import expit, log_softmax, softmax

# The priors' standard deviations. The shared values' only keep them finite on separable data.
_SHARED_SPREAD, _SLOPE_SPREAD, _INTERCEPT_SPREAD = 3.0, 0.5, 0.7
_MOST_ITERATIONS, _ACCURACY = 200, 1e-7  # the log loss is far noisier than this


def probabilities(margins: np.ndarray, calibration: np.ndarray, *, binary: bool) -> np.ndarray:
    """[rows, K] from max-marginals [rows, K], and the slopes and intercepts [2, K]."""
    logits = calibration[0] * margins + calibration[1]
    return expit(logits) if binary else softmax(logits, axis=1)


def log_odds(truth: np.ndarray, weights: np.ndarray, states: int) -> np.ndarray:
    """[K]: those of each label being on, or the log share of each class, with half a case added."""
    on, counted = _cells(truth, weights, states)
    seen = (on * counted).sum(axis=0) + 0.5
    return np.log(seen / (counted.sum(axis=0) + 1 - seen if truth.ndim == 2 else seen.sum()))


def _cells(truth: np.ndarray, weights: np.ndarray, states: int) -> tuple[np.ndarray, np.ndarray]:
    """[rows, K] indicators, and their weights, which have a mean of 1 over the rows."""
    on = truth == 1 if truth.ndim == 2 else truth[:, None] == np.arange(states)
    return on, (truth >= 0).reshape(len(truth), -1) * (weights / weights.mean())[:, None]


def calibrate(margins: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[2, K]: the slopes and intercepts of greatest posterior probability.

    Args:
      margins: [rows, K], held-out max-marginals; −∞ for a forbidden class.
      truth: [rows, K] of 0 and 1 for labels, or [rows] classes; −1 does not count.
      weights: [rows].
    """
    binary, states = truth.ndim == 2, margins.shape[1]
    on, counted = _cells(truth, weights, states)
    odds = log_odds(truth, weights, states)
    odds -= odds.mean()
    possible = np.isfinite(margins)
    if not binary:
        margins = margins - margins.max(axis=1, keepdims=True)
        counted = counted * (on & possible).any(axis=1, keepdims=True)
    margins = np.where(possible, margins, 0).astype(float)
    unit = np.sqrt(np.mean(margins**2)) or 1.0
    margins, barrier = margins / unit, np.where(possible, 0, -np.inf)
    spreads = np.repeat([_SHARED_SPREAD, _SLOPE_SPREAD, _INTERCEPT_SPREAD], [3, states, states])
    # The curvature along each parameter, roughly, which L-BFGS would take long to learn.
    cases = (on * counted).sum(axis=0) / 4
    steps = (np.r_[[cases.sum()] * 3, cases, cases] + spreads**-2.0) ** -0.5

    def line(parameters: np.ndarray) -> np.ndarray:
        (alpha, beta, kappa), delta, epsilon = np.split(parameters, [3, 3 + states])
        return np.array([np.exp(alpha + delta * binary), beta + kappa * odds + epsilon])

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        parameters = scaled * steps
        slopes, intercepts = line(parameters)
        logits = slopes * margins + intercepts
        if binary:
            losses, given = np.logaddexp(0, np.where(on, -logits, logits)), expit(logits)
        else:
            logs = log_softmax(logits + barrier, axis=1)
            losses, given = -np.where(on & possible, logs, 0), np.exp(logs)
        errors = (given - on) * counted
        by_slope, by_intercept = slopes * (errors * margins).sum(axis=0), errors.sum(axis=0)
        shared = by_slope.sum(), by_intercept.sum(), by_intercept @ odds
        slope = np.r_[shared, by_slope * binary, by_intercept] + parameters / spreads**2
        return np.sum(losses * counted) + np.sum((parameters / spreads) ** 2) / 2, slope * steps

    options = {"maxiter": _MOST_ITERATIONS, "ftol": _ACCURACY}
    start = np.zeros(len(steps))
    found = scipy.optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    return line(found.x * steps) / [[unit], [1]]
