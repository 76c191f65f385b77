"""A faster memory layout for batches of small iterative problems.

`vmap` puts the batch axis first. The processor then vectorises along an example's own short axes,
and a loop runs until the hardest example in the batch is done. Here the batch axis goes last. A CPU
also takes only a few examples at a time, so they stay in its cache and wait only for each other.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap


def batch_last(kernel: Callable[..., Any], cpu_lanes: int) -> Callable[..., Any]:
    """Makes `vmap` of `kernel` use this layout. `kernel` must accept trailing batch axes."""
    batched_kernel = custom_vmap(kernel)

    def in_groups(lanes: int, *arrays: Array) -> Any:
        size = len(arrays[0])

        def split(array: Array) -> Array:
            padded = jnp.pad(array, [(0, -size % lanes)] + [(0, 0)] * (array.ndim - 1))
            return jnp.moveaxis(padded.reshape(-1, lanes, *array.shape[1:]), 1, -1)

        def join(array: Array) -> Array:
            return jnp.moveaxis(array, -1, 1).reshape(-1, *array.shape[1:-1])[:size]

        results = jax.lax.map(lambda group: batched_kernel(*group), [split(a) for a in arrays])
        return jax.tree.map(join, results)

    @batched_kernel.def_vmap
    def rule(size: int, batched: list[bool], *arrays: Array) -> tuple[Any, Any]:
        full = [
            array if has_axis else jnp.broadcast_to(array, (size, *array.shape))
            for array, has_axis in zip(arrays, batched, strict=True)
        ]
        results = jax.lax.platform_dependent(
            cpu=lambda: in_groups(max(min(cpu_lanes, size), 1), *full),
            default=lambda: in_groups(max(size, 1), *full),
        )
        return results, jax.tree.map(lambda _: True, results)

    return batched_kernel
