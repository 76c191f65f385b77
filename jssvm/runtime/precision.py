"""Switches to float64 temporarily, without changing JAX's global x64 option."""

import contextlib

import jax
import jax.experimental
import numpy as np

from jssvm.runtime.arrays import default_float
from jssvm.runtime.pytree import Tree


def has_float64() -> bool:
    """Whether the default backend supports float64."""
    return jax.default_backend() in ("cpu", "gpu")


def in_float32() -> bool:
    """Whether the working precision is float32."""
    return default_float() == np.float32


def float64(on: bool = True) -> contextlib.AbstractContextManager:
    """A context that turns x64 on or off in this thread. JAX 0.8 moved it out of `experimental`."""
    return getattr(jax if hasattr(jax, "enable_x64") else jax.experimental, "enable_x64")(on)  # noqa: B009


def promoted(tree: Tree) -> Tree:
    """Converts the float32 NumPy arrays of a pytree to float64."""
    return jax.tree.map(lambda a: a.astype(float) if a.dtype == np.float32 else a, tree)
