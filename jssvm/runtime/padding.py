"""Padding examples to a few fixed sizes, so that new data rarely compiles a new program."""

import numpy as np


def padded_size(size: int, *, least: int, base: int) -> int:
    """The first of `least`, `least` × `base`, `least` × `base`², … that is at least `size`."""
    while least < size:
        least *= base
    return least


def padded(values: np.ndarray, starts: np.ndarray, lengths: np.ndarray, size: int) -> np.ndarray:
    """[n, size, ...]: for each i, `lengths[i]` rows of `values` from `starts[i]`, then zeros."""
    real = np.arange(size) < lengths[:, None]
    stacked = np.zeros((*real.shape, *values.shape[1:]), values.dtype)
    stacked[real] = values[(starts[:, None] + np.arange(size))[real]]
    return stacked
