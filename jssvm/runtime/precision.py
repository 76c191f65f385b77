"""Working in float64 for a while, with JAX's x64 switch left as it is."""

import contextlib
from typing import Any

import jax
import jax.experimental
import numpy as np

from jssvm.runtime.arrays import default_float


def has_float64() -> bool:
    """Whether the devices can work in it."""
    return jax.default_backend() in ("cpu", "gpu")


def in_float32() -> bool:
    """Whether float64 would be more precise than what is in force."""
    return default_float() == np.float32


def float64(on: bool = True) -> contextlib.AbstractContextManager:
    """Turns the x64 switch on, or off, in this thread. It left `jax.experimental` in JAX 0.8."""
    return getattr(jax if hasattr(jax, "enable_x64") else jax.experimental, "enable_x64")(on)  # noqa: B009


def promoted(tree: Any) -> Any:
    """The host's arrays, with float64 in place of float32."""
    return jax.tree.map(lambda a: a.astype(float) if a.dtype == np.float32 else a, tree)
