"""Bringing the columns of the features to like sizes, since the penalty treats all weights alike.

A column that is mostly not 0 is standardised. Words, tags and other sparse columns keep their
relative sizes, which tf-idf or counting has chosen, unless one is far out of line with the rest.
"""

import functools
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse
from jax.sharding import Mesh

from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix, namespace
from jssvm.runtime.pytree import Leaf, pytree

# Among sparse columns, one is in line if its entries are within this factor of the usual size, as
# counts and tf-idf are. One that is set in most rows weighs more, so it may exceed that by less.
_IN_LINE, _IN_LINE_IF_FULL = 10, 3
_ROUNDINGS = 4  # of a column's mean: a deviation below this is no information
_DEVIATIONS = 2  # make a standardised column's size beside them: a fair 0/1 column deviates by ½


class ColumnStatistics(NamedTuple):
    """Of the rows of all hosts. Each array is [width]."""

    rows: float
    rounding: float  # the relative precision of the entries
    share: np.ndarray  # of the entries that are not 0
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, matrix: Matrix, mesh: Mesh | None) -> Self:
        rows = devices.sum_over_hosts(mesh, matrix.shape[0])

        def mean_of(values: np.ndarray, absent: np.ndarray | float = 0.0) -> np.ndarray:
            """Of a value for each stored entry, and the sum of those of the `absent` ones."""
            own = np.bincount(matrix.indices, values, width) if sparse else values.sum(axis=0)
            return devices.over_hosts(mesh, own + absent).sum(0) / rows

        sparse, width = scipy.sparse.issparse(matrix), matrix.shape[1]
        values = np.asarray(matrix.data if sparse else matrix, float)
        mean = mean_of(values)
        absent = matrix.shape[0] - np.bincount(matrix.indices, minlength=width) if sparse else 0
        deviations = values - (mean[matrix.indices] if sparse else mean)
        variance, rounding = (
            mean_of(deviations**2, absent * mean**2),
            np.finfo(np.result_type(matrix.dtype, np.float32)).eps,
        )
        return cls(rows, float(rounding), mean_of(values != 0), mean, variance)

    def joined(self, other: Self) -> Self:
        """Those of the rows of both."""
        mean_of = functools.partial(np.average, axis=0, weights=[self.rows, other.rows])
        mean = mean_of([self.mean, other.mean])
        variance = mean_of([each.variance + (each.mean - mean) ** 2 for each in (self, other)])
        rows, rounding = self.rows + other.rows, max(self.rounding, other.rounding)
        return type(self)(rows, rounding, mean_of([self.share, other.share]), mean, variance)

    @property
    def magnitude(self) -> np.ndarray:
        """The root mean square of the entries that are not 0."""
        return np.sqrt((self.variance + self.mean**2) / np.where(self.share > 0, self.share, 1))


@pytree
class Scaling:
    """x ↦ (x − mean) / scale. Only a column that is mostly not 0 has a mean, so sparse rows stay
    sparse."""

    mean: np.ndarray  # [width]
    scale: np.ndarray  # [width]

    @classmethod
    def of(cls, matrix: Matrix, *, centre: bool = True, mesh: Mesh | None = None) -> Self:
        """The scaling that suits these rows. Only a model with an intercept can `centre` them."""
        return cls.of_columns(ColumnStatistics.of(matrix, mesh), centre=centre)

    @classmethod
    def of_columns(cls, columns: ColumnStatistics, *, centre: bool) -> Self:
        """`of`, for rows that are no longer at hand."""
        magnitude, deviation = columns.magnitude, np.sqrt(columns.variance)
        full, sparse = columns.share > 0.5, (columns.share > 0) & (columns.share <= 0.5)
        standardised = full & centre & (deviation > _ROUNDINGS * columns.rounding * magnitude)
        scale, kept = np.where(standardised, deviation, magnitude), np.zeros(len(full), bool)
        if sparse.sum() > full.sum():
            usual, sizes = (
                np.median(magnitude[sparse]),
                np.where(standardised, _DEVIATIONS, 1) * scale,
            )
            most = np.where(full, _IN_LINE_IF_FULL, _IN_LINE)
            kept = (sizes >= usual / _IN_LINE) & (magnitude <= most * usual)
            # They are scaled together only if they are far from the intercept's 1.
            unit = 1 if _IN_LINE**-2 <= usual <= _IN_LINE else usual
            scale = unit * np.where(kept, 1, sizes / usual)
        return cls(np.where(full & ~kept & centre, columns.mean, 0), np.where(scale > 0, scale, 1))

    def __call__(self, matrix: Matrix) -> Matrix:
        """The scaled rows. The subtraction is in float64, which a large mean needs."""
        if matrix.shape[1] != len(self.scale):
            raise ValueError(
                f"there are {matrix.shape[1]} features, but the model has {len(self.scale)}"
            )
        if not scipy.sparse.issparse(matrix):
            return (matrix - self.mean) / self.scale
        if self.mean.any():
            ones = scipy.sparse.csr_array(np.ones((matrix.shape[0], 1)))
            matrix = matrix - ones @ scipy.sparse.csr_array(self.mean[None])
        values = matrix.data / self.scale[matrix.indices]
        return scipy.sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)

    def inward(self, weights: Leaf) -> Leaf:
        """The weights that give scaled rows the scores that `weights` [width, K] give the others.

        With one more row of weights, that is the intercept's.
        """
        own, intercept = weights[: len(self.scale)], weights[len(self.scale) :]
        return namespace(weights, self).vstack(
            [own * self.scale[:, None], intercept + self.mean @ own]
        )

    def outward(self, weights: Leaf) -> Leaf:
        """The inverse. They are in float64 if the intercept is to cancel a mean."""
        own, xp = weights[: len(self.scale)] / self.scale[:, None], namespace(weights, self)
        found = xp.vstack([own, weights[len(self.scale) :] - self.mean @ own])
        return found if xp is not np or self.mean.any() else found.astype(weights.dtype)
