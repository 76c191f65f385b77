"""Padding runs of different lengths to one size, which is what a compiled program needs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jssvm.runtime.arrays import namespace
from jssvm.runtime.pytree import Leaf


def padded_size(size: int, *, least: int, base: int) -> int:
    """The first of `least`, `least` × `base`, `least` × `base`², … that is at least `size`."""
    while least < size:
        least *= base
    return least


def starts_of(lengths: ArrayLike) -> np.ndarray:
    """[n]: where each run starts, if runs of these `lengths` [n] lie end to end."""
    return np.cumsum(lengths) - np.asarray(lengths)


def positions(starts: np.ndarray, lengths: np.ndarray, size: int) -> np.ndarray:
    """[n, size]: the positions in each of n runs, followed by −1. A longer run is cut short."""
    steps = np.arange(size)
    return np.where(steps < lengths[:, None], starts[:, None] + steps, -1)


def padded(values: Leaf, places: np.ndarray, fill: float = 0) -> Leaf:
    """`values[places]`, with `fill` wherever a place is −1. The values may be traced."""
    if not len(values):
        return np.full(places.shape + values.shape[1:], fill, values.dtype)
    real = (places >= 0).reshape(places.shape + (1,) * (values.ndim - 1))
    return namespace(values).where(real, values[places], values.dtype.type(fill))


def stacked(arrays: Sequence[np.ndarray], size: int, fill: float, dtype: DTypeLike) -> np.ndarray:
    """[len(arrays), size, ...]: each array, followed by `fill`."""
    lengths, values = np.array([len(array) for array in arrays]), np.concatenate(arrays)
    return padded(values.astype(dtype), positions(starts_of(lengths), lengths, size), fill)
