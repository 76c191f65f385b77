"""The valid values of every option, checked alike by the functions and by `Oracle`."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

_COUNT = ("iu", lambda value: 1 <= value < 2**31, "a positive integer")
_RULES: dict[str, tuple[str, Callable[[Any], bool], str]] = {
    "alpha": ("iuf", lambda value: 0 <= value <= 1, "a number from 0 to 1"),
    "damping": ("iuf", lambda value: 0 <= value < 1, "a number from 0 to below 1"),
    "tol": ("iuf", lambda value: 0 <= value < math.inf, "a non-negative number"),
    "budget": _COUNT,
    "iterations": _COUNT,
    "k": _COUNT,
    "max_iter": _COUNT,
}
_AUTOMATIC_IF_NONE = ("damping", "iterations")


def check_options(**options: Any) -> None:
    """Raises ValueError for a value out of range. Traced values cannot be checked, and pass."""
    for name, value in options.items():
        if isinstance(value, jax.core.Tracer) or (value is None and name in _AUTOMATIC_IF_NONE):
            continue
        kinds, in_range, wanted = _RULES[name]
        number = np.asarray(value)
        if number.ndim or number.dtype.kind not in kinds or not in_range(number):
            raise ValueError(f"{name} must be {wanted}, not {value!r}")
