"""Probabilities from max-marginals, by Platt's method.

A label is on with probability σ(aₖmₖ + bₖ), and a node's classes have softmax(a m + b). A rare
label has too few held-out cases for its own aₖ and bₖ, so they are drawn towards shared values:

    log aₖ = α + δₖ,   bₖ = β + κ · (the log odds of k) + εₖ,   with Gaussian priors on δ and ε.

Labels also crowd each other out, or come together. So a second logistic regression corrects each
label's log odds zₖ by uₖ zₖ + vₖ + tₖ · (the expected number of the other labels that are on).
"""

from collections.abc import Callable

import numpy as np
import scipy.optimize
from scipy.special import expit, log_softmax, softmax

# The priors' standard deviations. The shared values' only keep them finite on separable data.
_SHARED_SPREAD, _SLOPE_SPREAD, _INTERCEPT_SPREAD = 3.0, 0.5, 0.7
_MOST_ITERATIONS, _ACCURACY = 200, 1e-7  # the log loss is far noisier than this
_CORRECTION_SPREADS = np.array([0.2, 0.7, 0.7])  # of u, v and t: with few cases, z stays as it is


def probabilities(margins: np.ndarray, calibration: np.ndarray, *, binary: bool) -> np.ndarray:
    """[rows, K] from max-marginals [rows, K], and the rows a and b, or a, b, u, v and t."""
    logits = calibration[0] * margins + calibration[1]
    if len(calibration) > 2:
        logits = logits + np.einsum("nkf,fk->nk", _correction_terms(logits), calibration[2:])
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

    return line(_minimum(objective, len(steps)) * steps) / [[unit], [1]]


def _correction_terms(logits: np.ndarray) -> np.ndarray:
    """[rows, L, 3]: what u, v and t multiply. A label that is given has infinite log odds."""
    given = expit(logits)
    others = given.sum(axis=1, keepdims=True) - given
    return np.stack([np.where(np.isinf(logits), 0, logits), np.ones_like(given), others], axis=-1)


def with_other_labels(
    calibration: np.ndarray, margins: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """[5, L]: what `calibrate` found from these arguments, and below it u, v and t."""
    on, counted = _cells(truth, weights, margins.shape[1])
    logits = calibration[0] * margins + calibration[1]
    terms = _correction_terms(logits)
    usual = terms[..., 2].mean(axis=0)
    terms[..., 2] -= usual  # or the prior on v would hold t back

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        found = flat.reshape(steps.shape) * steps
        moved = logits + np.einsum("nkf,kf->nk", terms, found)
        loss = np.sum(np.logaddexp(0, np.where(on, -moved, moved)) * counted)
        slope = np.einsum("nk,nkf->kf", (expit(moved) - on) * counted, terms) + found * precisions
        return loss + np.sum(found**2 * precisions) / 2, (slope * steps).ravel()

    precisions, variances = _CORRECTION_SPREADS**-2, expit(logits) * expit(-logits) * counted
    steps = (np.einsum("nk,nkf->kf", variances, terms**2) + precisions) ** -0.5
    u, v, t = (_minimum(objective, steps.size).reshape(steps.shape) * steps).T
    return np.vstack([calibration, u, v - t * usual, t])


def _minimum(objective: Callable[[np.ndarray], tuple[float, np.ndarray]], size: int) -> np.ndarray:
    """Minimises a function that returns its value and gradient, starting from zeros."""
    settings = {"method": "L-BFGS-B", "options": {"maxiter": _MOST_ITERATIONS, "ftol": _ACCURACY}}
    return scipy.optimize.minimize(objective, np.zeros(size), jac=True, **settings).x
