"""A y whose m columns each have their own classes."""

import dataclasses
from collections.abc import Sequence

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class Columns:
    """Translates between the forms of such labels.

    `states` [n, m] number each column's classes, with −1 for unknown. A table [n, m, K] is padded
    to the largest column. A flat table [n, S] has one column's classes after another's.
    """

    classes: Sequence[np.ndarray]

    @property
    def counts(self) -> list[int]:
        return list(map(len, self.classes))

    @property
    def real(self) -> np.ndarray:
        """[m, K]: which entries of a table are no padding."""
        return np.arange(max(self.counts)) < np.c_[self.counts]

    def labels(self, states: np.ndarray) -> np.ndarray:
        """[n, m]: the classes themselves; as objects if the columns are of different types."""
        columns = [own[column] for own, column in zip(self.classes, states.T, strict=True)]
        alike = len({own.dtype.kind for own in self.classes}) == 1
        return np.stack(columns if alike else [column.astype(object) for column in columns], axis=1)

    def indicators(self, states: np.ndarray) -> np.ndarray:
        """[n, S] of 0 and 1, with −1 throughout an unknown column."""
        on = states[:, :, None] == np.arange(max(self.counts))
        return np.where(states[:, :, None] < 0, -1, on)[:, self.real]

    def margins(self, maxima: np.ndarray) -> np.ndarray:
        """[n, S]: from max-marginals [n, m, K], the best score with each class less that
        without it."""
        ranked = np.sort(np.pad(maxima, [(0, 0), (0, 0), (1, 0)], constant_values=-np.inf))
        best, second = ranked[..., -1:], ranked[..., -2:-1]
        return (maxima - np.where(maxima == best, second, best))[:, self.real]

    def split(self, table: np.ndarray) -> list[np.ndarray]:
        """[n, Kᵤ] for each column, from a table or a flat one."""
        flat = table[:, self.real] if table.ndim == 3 else table
        return np.split(flat, np.cumsum(self.counts)[:-1], axis=1)

    def distributions(self, chances: np.ndarray) -> list[np.ndarray]:
        """[n, Kᵤ] for each column, from each class's own probability [n, S]. Rows sum to 1."""
        return [own / own.sum(axis=1, keepdims=True) for own in self.split(chances)]
