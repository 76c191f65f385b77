"""The n-slack QP over listed constraints, by Mehrotra's predictor-corrector method in float64.

    minimise ½‖w‖² + Σᵢ cᵢ ξᵢ   subject to   sⱼ = ξᵢ − lossⱼ − slopeⱼ·w ≥ 0 for each j in Sᵢ

A sign constraint is one more row, with no loss and no ξ.

Its iterations hardly depend on C or on the scale of the features. It works with the slopes and
never with their Gram matrix, which would square the range of their sizes. A generic solver
will not do: on columns of sizes from 1e-3 to 1e5, Clarabel leaves some gaps above 0.1%.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from jssvm.problems.certificate import dual_bound, relative_gap

_MOST_ITERATIONS = 100  # each gains a digit or two, and the objective may have to fall by 20
_TO_BOUNDARY = 0.99  # of the longest step that keeps α and s positive
_RIDGE = 1e-14  # of the Newton matrix's diagonal, or rounding could leave it indefinite


class Answer(NamedTuple):
    """The best of the iterates on either side."""

    weights: np.ndarray
    dual: float


class _Iterate(NamedTuple):
    weights: np.ndarray
    alpha: np.ndarray  # [m + signs]
    room: np.ndarray  # [m + signs]: s

    def moved(self, change: "_Iterate", share: float) -> "_Iterate":
        """A step along `change`: all of it, or this `share` of the way to the boundary."""
        fall = -min((change.alpha / self.alpha).min(), (change.room / self.room).min())
        step = share / max(fall, share)
        return _Iterate(*(old + step * new for old, new in zip(self, change, strict=True)))


class SlackQP:
    """The QP for `losses` [m] and `slopes` [m, weights], sorted by their `owners` [m].

    Each of the examples 0 to n − 1 has a positive price and owns its truth, a constraint of zeros.
    The weights numbered in `signed` must not be negative.
    """

    def __init__(
        self,
        owners: np.ndarray,
        losses: np.ndarray,
        slopes: np.ndarray,
        prices: np.ndarray,
        signed: np.ndarray,
    ) -> None:
        self.owners, self.losses, self.slopes, self.prices = owners, losses, slopes, prices
        self.starts = np.flatnonzero(np.diff(owners, prepend=-1))
        self.signed = np.isin(np.arange(slopes.shape[1]), signed)
        # Offset features make columns nearly parallel. In this basis they differ only in length.
        self.basis = np.linalg.svd(np.linalg.qr(slopes, mode="r"))[2].T
        self.rotated, self.signs = slopes @ self.basis, -self.basis[self.signed]

    def solve(self, tol: float) -> Answer:
        """Iterates until the relative gap is at most `tol`, or rounding prevents that."""
        at, count = self._first(), len(self.owners)
        least, best = np.inf, Answer(np.zeros(len(self.basis)), 0.0)
        for _ in range(_MOST_ITERATIONS):
            weights = self._projected(self.basis @ at.weights)
            worst = np.maximum.reduceat(self.losses + self.slopes @ weights, self.starts)
            if (primal := weights @ weights / 2 + self.prices @ worst) < least:
                least, best = primal, best._replace(weights=weights)
            alpha = at.alpha[:count] * (self.prices / self._sums(at.alpha[:count]))[self.owners]
            dual_weights = self._projected(-alpha @ self.slopes)
            if (dual := dual_bound(alpha @ self.losses, dual_weights @ dual_weights)) > best.dual:
                best = best._replace(dual=float(dual))
            if relative_gap(least, best.dual) <= tol:
                break
            try:
                at = self._stepped(at)
            except np.linalg.LinAlgError:
                break
        return best

    def _first(self) -> _Iterate:
        """A point inside all constraints, where the products α∘s are alike."""
        owners, unit = self.owners, self.losses.max() or 1.0
        weights = self.signed * unit / (1 + len(self.basis) * np.abs(self.slopes).max(axis=0))
        alpha = (self.prices / np.bincount(owners))[owners]
        room = 3 * unit - self.losses - self.slopes @ weights
        held = weights[self.signed]
        alpha, room = np.append(alpha, np.mean(alpha * room) / held), np.append(room, held)
        return _Iterate(weights @ self.basis, alpha, room)

    def _projected(self, weights: np.ndarray) -> np.ndarray:
        return np.where(self.signed, np.maximum(weights, 0), weights)

    def _sums(self, values: np.ndarray) -> np.ndarray:
        """[n, ...]: over each set."""
        return np.add.reduceat(values, self.starts)

    def _stepped(self, at: _Iterate) -> _Iterate:
        """Newton's method on the optimality conditions, with α, s and ξ eliminated."""
        owners, count, ratio = self.owners, len(self.owners), at.alpha / at.room
        totals = self._sums(ratio[:count])
        means = self._sums(ratio[:count, None] * self.rotated) / totals[:, None]
        centred = np.vstack([self.rotated - means[owners], self.signs])
        root = np.sqrt(ratio)[:, None] * centred
        matrix = root.T @ root
        np.fill_diagonal(matrix, matrix.diagonal() * (1 + _RIDGE) + 1)
        factor = scipy.linalg.cho_factor(matrix, check_finite=False)
        unspent = self.prices - self._sums(at.alpha[:count])
        residual = at.weights + at.alpha @ centred + self.prices @ means

        def direction(products: Any) -> _Iterate:
            """Towards α∘s = `products`."""
            pull = products / at.room - at.alpha
            weights = scipy.linalg.cho_solve(factor, -residual - pull @ centred, check_finite=False)
            room = -centred @ weights
            room[:count] += ((self._sums(pull[:count]) - unspent) / totals)[owners]
            return _Iterate(weights, pull - ratio * room, room)

        predictor, gap = direction(0), at.alpha @ at.room
        ahead = at.moved(predictor, 1)
        target = (ahead.alpha @ ahead.room / gap) ** 3 * gap / len(ratio)
        return at.moved(direction(target - predictor.alpha * predictor.room), _TO_BOUNDARY)
