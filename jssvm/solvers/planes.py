"""The QP of the 1-slack method, solved exactly on the host in float64.

    minimise ½‖w‖² + maxⱼ (lossⱼ + slopeⱼ·w)      dual: max over β of loss·β − ½‖w(β)‖²

where β is on the simplex, and w(β) is −Σⱼ βⱼ slopeⱼ with its forbidden negative entries set to 0.
"""

import dataclasses
from typing import Self

import numpy as np
import scipy.optimize

from jssvm.runtime.pytree import pytree

_RIDGE = 1e-13  # of a plane's length: more planes than weights make the Gram matrix singular
_OPTIMAL = 1e-10  # of the loss: a plane that is violated by less stays out
_MOST_SIGN_CHANGES = 20  # a start from the last solve needs one or two


@pytree
class Planes:
    """M planes. Plane 0 is zero, and so is an empty place."""

    losses: np.ndarray  # [M]
    slopes: np.ndarray  # [M, weights]
    gram: np.ndarray  # [M, M]
    beta: np.ndarray  # [M]
    idle: np.ndarray  # [M]: the solves since each had weight

    @classmethod
    def empty(cls, count: int, size: int) -> Self:
        """Room for `count` planes of `size` weights."""
        zeros = np.zeros(count)
        slopes, gram = np.zeros((count, size)), np.zeros((count, count))
        return cls(zeros, slopes, gram, np.eye(count)[0], np.full(count, 2**30))

    def copy(self) -> Self:
        """Planes that `add` may change."""
        return type(self)(*(array.copy() for array in vars(self).values()))

    def add(self, loss: float, slope: np.ndarray, image: np.ndarray) -> None:
        """Puts this plane in place of the least useful, which joins the next if it has weight.

        `image` is `MarginProblem.image` of the slope.
        """
        beta = self.beta
        slot, other = 1 + np.argsort(np.where(beta > 0, beta, -self.idle)[1:])[:2]
        if beta[slot] > 0:
            beta[other] += beta[slot]
            for rows in (self.losses, self.slopes, self.gram, self.gram.T):
                rows[other] += beta[slot] / beta[other] * (rows[slot] - rows[other])
        self.losses[slot], self.slopes[slot], beta[slot], self.idle[slot] = loss, slope, 0, 0
        self.gram[slot] = self.gram[:, slot] = self.slopes @ image

    def solved(self, signed: np.ndarray) -> Self:
        """The planes under the best β. The weights numbered in `signed` must not be negative.

        While the same weights are held at 0, the dual is a quadratic. So this is Newton's method
        with a line search, and ends when those weights stay the same.
        """
        beta, columns = self.beta, self.slopes[:, signed]

        def rise(step: float) -> float:
            """The dual's slope on the way from `beta` to `target`."""
            at = beta + step * (target - beta)
            gradient = self.losses - self.gram @ at + columns @ np.maximum(at @ columns, 0)
            return float(gradient @ (target - beta))

        for _ in range(_MOST_SIGN_CHANGES):
            held = beta @ columns > 0
            target = simplex_qp(
                self.gram - columns[:, held] @ columns[:, held].T, self.losses, beta
            )
            if np.array_equal(target @ columns > 0, held):
                beta = target
                break
            if rise(0) <= 0:
                break
            beta = beta + (1 if rise(1) >= 0 else scipy.optimize.brentq(rise, 0, 1)) * (
                target - beta
            )
        return dataclasses.replace(self, beta=beta, idle=np.where(beta > 0, 0, self.idle + 1))


def simplex_qp(gram: np.ndarray, linear: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The maximum of linear·β − ½ βᵀ gram β on the simplex, by active sets from `start`."""
    beta, free, reached = start.copy(), start > 0, -np.inf
    lengths = np.abs(gram.diagonal())
    unit = 1 / np.sqrt(
        np.maximum(lengths, _RIDGE * lengths.max()) if lengths.any() else lengths + 1
    )
    for _ in range(10 * len(beta)):  # a guard against cycling; a warm start needs a few
        i = np.flatnonzero(free)
        # The best change of the free coordinates that keeps their sum, in units of their lengths.
        border = unit[i] / unit[i].max()
        system = np.zeros((len(i) + 1,) * 2)
        system[:-1, :-1] = gram[np.ix_(i, i)] * np.outer(unit[i], unit[i]) + _RIDGE * np.eye(len(i))
        system[-1, :-1] = system[:-1, -1] = border
        slope = linear[i] - gram[i] @ beta
        change = (
            unit[i] * np.linalg.solve(system, np.append(unit[i] * (slope - slope.max()), 0))[:-1]
        )
        room = np.divide(beta[i], -change, np.full(len(i), np.inf), where=change < 0)
        beta[i] = np.maximum(beta[i] + min(room.min(), 1) * change, 0)
        if room.min() < 1:
            beta[i[room.argmin()]], free[i[room.argmin()]] = 0, False
            continue
        slope = linear - gram @ beta
        best = np.argmax(np.where(free, -np.inf, slope))
        if free[best] or slope[best] <= slope @ beta + _OPTIMAL * abs(linear @ beta):
            break
        value = (linear + slope) @ beta / 2
        if value <= reached:  # only rounding made the last plane look violated, and would again
            break
        free[best], reached = True, value
    return beta / beta.sum()
