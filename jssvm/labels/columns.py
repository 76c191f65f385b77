"""A y whose m columns each have their own classes."""

import dataclasses
from collections.abc import Sequence

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class Columns:
    """Converts multi-output labels and scores between their forms.

    `states` [n, m] hold each class's number within its column, or −1 if it is unknown. A table
    [n, m, K] is padded to the column with the most classes. A flat table [n, S] has no padding,
    and lists the classes of one column after another.
    """

    classes: Sequence[np.ndarray]

    @property
    def counts(self) -> list[int]:
        return list(map(len, self.classes))

    @property
    def real(self) -> np.ndarray:
        """[m, K]: True for the entries of a table that are not padding."""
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
        """[n, S]: the best score with each class minus the best score without it, from the
        max-marginals [n, m, K]."""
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
