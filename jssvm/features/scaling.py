"""Scales feature columns to similar sizes, because the regulariser treats all weights alike."""

import functools
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse
from jax.sharding import Mesh

from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix, namespace
from jssvm.runtime.pytree import Leaf, pytree

# In mostly sparse data, a column keeps its scale if its entries are within a factor of 10 of the
# median column's, as counts and tf-idf are. A column that is non-zero in most rows has more
# influence, so it may be at most 3 times as large.
_IN_LINE, _IN_LINE_IF_FULL = 10, 3
_ROUNDINGS = 4  # a standard deviation within this many rounding errors counts as constant
# Beside sparse columns, a standardised column's size is 2 standard deviations, as a fair 0/1
# column's is.
_DEVIATIONS = 2


class ColumnStatistics(NamedTuple):
    """Statistics of each column, over the rows of all hosts. Each array is [width]."""

    rows: float
    rounding: float  # the relative precision of the entries
    share: np.ndarray  # the fraction of the entries that are not 0
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, matrix: Matrix, mesh: Mesh | None) -> Self:
        rows = devices.sum_over_hosts(mesh, matrix.shape[0])

        def mean_of(values: np.ndarray, absent: np.ndarray | float = 0.0) -> np.ndarray:
            """Column means of `values`. `absent` is the sum for the entries that are not stored."""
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
        """The statistics of both sets of rows together."""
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
    """The map x ↦ (x − mean) / scale, applied to each column of the features.

    `Scaling.of(X)` chooses a scaling for the data X.

    Attributes:
      mean: The value subtracted from each column, of shape `[d]`.
      scale: The value that each column is then divided by, of shape `[d]`.
    """

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, matrix: Matrix, *, centre: bool = True, mesh: Mesh | None = None) -> Self:
        """Chooses a scaling that brings the columns of `matrix` to similar sizes.

        A column that is non-zero in most rows is standardised. Other columns are not centred, so
        sparse data stay sparse. If most columns are sparse, as words and tags are, they keep the
        relative sizes that counts or tf-idf gave them, and only a column that is far larger or
        smaller than the rest is rescaled.

        Args:
          matrix: Dense or sparse features, of shape `[n, d]`.
          centre: Whether means may be subtracted. This needs a model with an intercept.
          mesh: With several hosts, the devices over whose rows the statistics are taken.

        Returns:
          The scaling.
        """
        return cls.of_columns(ColumnStatistics.of(matrix, mesh), centre=centre)

    @classmethod
    def of_columns(cls, columns: ColumnStatistics, *, centre: bool) -> Self:
        """Like `of`, from column statistics that were computed earlier."""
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
            # The sparse columns get a common factor only if they are far from the intercept's 1.
            unit = 1 if _IN_LINE**-2 <= usual <= _IN_LINE else usual
            scale = unit * np.where(kept, 1, sizes / usual)
        return cls(np.where(full & ~kept & centre, columns.mean, 0), np.where(scale > 0, scale, 1))

    def __call__(self, matrix: Matrix) -> Matrix:
        """Returns the scaled rows. The mean is subtracted in float64, in case it is large."""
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
        """Converts weights `[d, K]` for the original features to weights for the scaled features.

        The scores stay the same. If `weights` has one more row, that row is the intercept.
        """
        own, intercept = weights[: len(self.scale)], weights[len(self.scale) :]
        return namespace(weights, self).vstack(
            [own * self.scale[:, None], intercept + self.mean @ own]
        )

    def outward(self, weights: Leaf) -> Leaf:
        """The inverse of `inward`. The result is float64 if the intercept has to cancel a mean."""
        own, xp = weights[: len(self.scale)] / self.scale[:, None], namespace(weights, self)
        found = xp.vstack([own, weights[len(self.scale) :] - self.mean @ own])
        return found if xp is not np or self.mean.any() else found.astype(weights.dtype)
