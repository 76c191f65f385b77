"""C and the sample weights s, which set the price of each example's slack: cᵢ = C sᵢ / Σ s.

A traced value cannot raise an error. So an invalid one becomes NaN, and the fit does not converge.
"""

import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from numpy.typing import ArrayLike

from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float, is_traced
from jssvm.runtime.options import POSITIVE, check, require
from jssvm.runtime.pytree import Leaf


def checked_c(C: Leaf) -> Leaf:
    """Checks that C is one positive number. A traced C that is not positive becomes NaN."""
    check(POSITIVE, C=C)
    if not is_traced(C):
        return float(C)
    require(
        jnp.ndim(C) == 0,
        f"C must be one number, not an array of shape {jnp.shape(C)}: use jax.vmap to fit several",
    )
    return jnp.where(C > 0, C, jnp.nan).astype(default_float())


def checked_sample_weight(sample_weight: ArrayLike | None, count: int) -> np.ndarray:
    """Checks for `count` finite weights >= 0, and returns them as an array. None gives ones."""
    weight = np.ones(count) if sample_weight is None else np.asarray(sample_weight, float)
    _check_shape(weight, count)
    for i in np.flatnonzero(~(np.isfinite(weight) & (weight >= 0))):
        raise ValueError(f"sample_weight[{i}] is {weight[i]}: weights must be finite and >= 0")
    return weight


def _check_shape(weight: Leaf, count: int) -> None:
    if weight.shape != (count,):
        raise ValueError(f"sample_weight must have shape ({count},), not {weight.shape}")


def shares_of(sample_weight: ArrayLike | None, places: Leaf, mesh: Mesh | None) -> Leaf:
    """Converts the sample weights of this host's examples to `MarginProblem.shares`."""
    if is_traced((sample_weight, places)):
        return _traced_shares(sample_weight, places, mesh)
    places = devices.fetch(places)
    weight = checked_sample_weight(sample_weight, int(np.sum(places >= 0)))
    largest = devices.over_hosts(mesh, weight.max()).max()
    if not largest > 0:
        raise ValueError("sample_weight is zero everywhere: some weight must be positive")
    weight = weight / largest  # or their sum could overflow
    return np.where(places >= 0, weight[places], 0) / devices.sum_over_hosts(mesh, weight.sum())


def _traced_shares(sample_weight: ArrayLike | None, places: Leaf, mesh: Mesh | None) -> Leaf:
    if mesh is not None and mesh.is_multi_process:
        raise TypeError("sample_weight cannot be traced across hosts: set it outside jit or vmap")
    given = jnp.ones(len(places)) if sample_weight is None else sample_weight
    weight, fits = jnp.asarray(given, default_float()), True
    if sample_weight is not None and is_traced(places):
        fits = weight.size == jnp.sum(places >= 0)
    elif sample_weight is not None:
        _check_shape(weight, int(np.sum(np.asarray(places) >= 0)))
    weight = jnp.where(places >= 0, weight[places], 0)
    return jnp.where(fits & jnp.all(weight >= 0), weight / weight.sum(), jnp.nan)
