"""Examples of different sizes, held as one matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jssvm.runtime.arrays import Matrix


class Ragged(Sequence):
    """A list of matrices that are consecutive rows of `stacked`, sliced only on demand.

    Slicing a SciPy matrix costs as much as tagging a sentence, and most callers need the whole
    matrix.
    """

    def __init__(self, stacked: Matrix, lengths: Sequence[int]) -> None:
        self.stacked = stacked
        self.lengths = np.asarray(lengths, np.int32)
        self._ends = np.cumsum(self.lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        return self.stacked[self._ends[index] - self.lengths[index] : self._ends[index]]


def row_counts(matrices: Sequence[Matrix]) -> np.ndarray:
    """The number of rows of each matrix, as int32 [n]."""
    if isinstance(matrices, Ragged):
        return matrices.lengths
    if len(shape := list(getattr(matrices, "shape", ()))) == 3:
        return np.full(shape[0], shape[1], np.int32)
    return np.array([matrix.shape[0] for matrix in matrices], np.int32)
