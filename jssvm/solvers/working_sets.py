"""Algorithm 1's working sets Sᵢ: each example's constraints so far, with their dual variables α.

A set has a fixed number of slots. Slot 0 is the true output, with Δ = 0 and δ = 0, and an empty
slot is a copy of it. When a set is full, its two constraints of least weight become their weighted
mean. That is a valid constraint too, so no progress is lost.
"""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array

from jssvm.problems.certificate import best_scale, dual_bound, rounding, trial_scales
from jssvm.problems.margin import Constraints, MarginProblem, Point
from jssvm.runtime.arrays import default_float, tiny
from jssvm.runtime.pytree import pytree

_SIZES = (12, 24, 48, 96)  # few, so that like problems share compiled programs
_MOST_GRAM_ENTRIES = 2**20  # of all sets: past this, larger sets cost more than they save
_IDLE_SOLVES = 3  # a constraint that had no weight after so many solves of the QP is dropped
_TABLE_ROUNDINGS = 8  # allowed for: the tables of fractions from ADMM sum to 1 only up to rounding
_SAME = 1e-9  # of the loss: one constraint, summed in two orders, differs by less


@pytree
class WorkingSets:
    """The sets of all n examples, with S slots each, on the host."""

    losses: np.ndarray  # [n, S]: Δ
    vectors: scipy.sparse.csr_array  # [n·S, parts]: δ
    alpha: np.ndarray  # [n, S], each row on the simplex
    gram: np.ndarray  # [n, S, S]: the products of an example's δ, in the metric given to `add`
    idle: np.ndarray  # [n, S]: the solves since each had weight

    @classmethod
    def empty(cls, problem: MarginProblem, size: int | None) -> Self:
        """Sets of `size` slots; by default as many as the support needs, if that is cheap."""
        count, most = len(problem.prices), problem.facts.support
        most = min(most, (_MOST_GRAM_ENTRIES / count) ** 0.5)
        size = size or max(s for s in _SIZES if s <= max(most, _SIZES[0]))
        return cls(
            losses=np.zeros((count, size)),
            vectors=scipy.sparse.csr_array((count * size, problem.parts)),
            alpha=np.repeat(np.eye(1, size), count, axis=0),
            gram=np.zeros((count, size, size), default_float()),
            idle=np.full((count, size), _IDLE_SOLVES),
        )

    @property
    def occupied(self) -> np.ndarray:
        """[n]: whether a set has any constraint beside the truth."""
        entries = np.diff(self.vectors.indptr[:: self.alpha.shape[1]])
        return (entries > 0) | self.losses.any(axis=1)

    def violations(self, point: Point) -> np.ndarray:
        """[n, S]: H of each constraint. The largest of a row is that example's slack ξᵢ."""
        return point.violations(self.losses, self.vectors)

    def best_multiple(self, problem: MarginProblem, point: Point) -> tuple[Point, np.ndarray]:
        """The best of the `trial_scales` of `point` for these sets, and the slack [n] there."""
        gains, scales = (self.violations(point) - self.losses).T.copy(), trial_scales()
        # Judged a little short, a scale that leaves a constraint within rounding of tight loses.
        shortened, losses = scales - (scales[0] - 1) / 2, self.losses.T.copy()
        best = scales[
            best_scale(problem, point.norm, [(losses + s * gains).max(0) for s in shortened])
        ]
        return point.times(best), (losses + best * gains).max(0)

    def loss(self, problem: MarginProblem, alpha: np.ndarray) -> float:
        """Σᵢ cᵢ Σᵧ αᵢᵧ Δ."""
        return problem.total(np.einsum("is,is->i", alpha, self.losses))

    def weights(self, problem: MarginProblem, alpha: np.ndarray) -> Any:
        """w(α), before any sign constraints."""
        return problem.transpose(self.vectors.T @ (-problem.prices[:, None] * alpha).ravel())

    def with_alpha(self, alpha: np.ndarray) -> Self:
        """The sets after a solve, with α put back on the simplex that rounding drifts from."""
        alpha = np.maximum(alpha, 0, dtype=float)
        alpha /= alpha.sum(axis=1, keepdims=True)
        return dataclasses.replace(self, alpha=alpha, idle=np.where(alpha > 0, 0, self.idle + 1))

    def emptied(self, examples: np.ndarray) -> Self:
        """The sets, with nothing but the truth in those of the `examples` [n]."""
        kept, size = ~examples[:, None], self.alpha.shape[1]
        vectors = _scaled(self.vectors, kept.repeat(np.diff(self.vectors.indptr[::size]))).copy()
        vectors.eliminate_zeros()
        alpha, idle = (
            np.where(kept, self.alpha, np.eye(1, size)),
            np.where(kept, self.idle, _IDLE_SOLVES),
        )
        return type(self)(self.losses * kept, vectors, alpha, self.gram * kept[:, :, None], idle)

    def add(self, found: Constraints, wanted: np.ndarray, metric: np.ndarray | None) -> Self:
        """The sets with the constraints `found` for the `wanted` [n], and without the long idle.

        `metric` [parts] weighs the products in `gram`, which is not kept up without one.
        """
        (count, size), i = self.alpha.shape, np.flatnonzero(wanted)
        usefulness = np.where(self.alpha[i] > 0, self.alpha[i], -self.idle[i])
        slot, other = 1 + np.argsort(usefulness[:, 1:], axis=1)[:, :2].T

        alpha, idle, losses, gram = (
            a.copy() for a in (self.alpha, self.idle, self.losses, self.gram)
        )
        alpha[i, other] += alpha[i, slot]
        full = alpha[i, slot] > 0
        j, first, second = i[full], slot[full], other[full]
        share = (alpha[j, first] / alpha[j, second])[:, None]
        alpha[i, slot] = idle[i, slot] = 0

        # Where `slot` had weight, `other` becomes their mean: in Δ, the products and δ alike.
        for rows in (losses[:, :, None], gram, gram.mT):
            rows[j, second] += share * (rows[j, first] - rows[j, second])
        source = np.arange(count * size).reshape(count, size)  # each slot's row of `stacked`
        one, two = (self.vectors[source[j, slots]] for slots in (first, second))
        means = _scaled(one, share.repeat(np.diff(one.indptr))) + _scaled(
            two, 1 - share.repeat(np.diff(two.indptr))
        )
        nothing = scipy.sparse.csr_array((1, self.vectors.shape[1]))
        stacked = scipy.sparse.vstack([self.vectors, found.vectors, means, nothing], "csr")
        dropped = idle >= _IDLE_SOLVES
        source[dropped] = -1
        losses[dropped] = gram[dropped] = gram.mT[dropped] = 0
        source[i, slot], losses[i, slot] = count * size + i, found.losses[i]
        source[j, second] = count * (size + 1) + np.arange(len(j))
        vectors = stacked[source.ravel()]
        if metric is not None:
            products = _products(vectors, size, found.vectors, wanted, metric)
            gram[i, slot] = gram[i, :, slot] = products[i]
        return type(self)(losses, vectors, alpha, gram, idle)


def _scaled(vectors: Any, factors: np.ndarray) -> scipy.sparse.csr_array:
    """Each entry times its factor."""
    arrays = vectors.data * factors, vectors.indices, vectors.indptr
    return scipy.sparse.csr_array(arrays, vectors.shape)


def _products(vectors: Any, size: int, new: Any, wanted: np.ndarray, metric: np.ndarray) -> Any:
    """[n, S]: Σ metric · δ · `new` δ for each constraint of the `wanted` examples."""
    rows = np.flatnonzero((np.diff(vectors.indptr) > 0) & np.repeat(wanted, size))
    weighted = _scaled(new, metric[new.indices])
    products = np.zeros(vectors.shape[0])
    products[rows] = vectors[rows].multiply(weighted[rows // size]).sum(axis=1)
    return products.reshape(-1, size)


def beats(found: Constraints, slack: np.ndarray, epsilon: float) -> np.ndarray:
    """[n]: whether H(ŷ) > ξᵢ + ε."""
    return found.violations > slack + epsilon + _SAME * found.losses


def dual_of(problem: MarginProblem, loss: float, weights: Any, norm: float | None = None) -> float:
    """The lower bound from `WorkingSets.loss` and `WorkingSets.weights`, or the `norm` of their
    projection if that is known."""
    if problem.facts.relaxed and not problem.facts.binary:
        loss *= 1 - _TABLE_ROUNDINGS * rounding()
    return dual_bound(loss, problem.norm(problem.project(weights)) if norm is None else norm)


def pairwise_steps(alpha: Array, slope: Array, gram: Array, steps: int) -> Array:
    """One example's α [S], moved up a quadratic with this `slope` at α and the curvature `gram`.

    Each step moves weight from the worst constraint that has any to the best, as far as it pays.
    """
    slots = jnp.arange(len(alpha))

    def move(_: int, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        alpha, slope = carry
        best, worst = jnp.argmax(slope), jnp.argmin(jnp.where(alpha > 0, slope, jnp.inf))
        bend = gram[best] - gram[worst]
        # Two like constraints differ by less than the rounding of their lengths.
        least = jnp.finfo(gram.dtype).eps * gram[best, best] + tiny(gram)
        curvature = jnp.maximum(bend[best] - bend[worst], least)
        moved = jnp.minimum((slope[best] - slope[worst]) / curvature, alpha[worst])
        return alpha + moved * (slots == best) - moved * (slots == worst), slope - moved * bend

    return jax.lax.fori_loop(0, steps, move, (alpha, slope))[0]
