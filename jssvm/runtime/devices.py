"""Examples split over devices and hosts, and the few sums that cross between them."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Spec

AXIS = "examples"
SPLIT, WHOLE = Spec(AXIS), Spec()


def as_mesh(devices: int | str | Mesh | None) -> Mesh | None:
    """A one-axis mesh for a count, "all" or any mesh; None for a single device."""
    if devices is None:
        return None
    if isinstance(devices, Mesh):
        chosen = list(devices.devices.flat)
    elif devices == "all":
        chosen = jax.devices()
    elif isinstance(devices, int | np.integer) and 1 <= devices <= jax.local_device_count():
        chosen = jax.local_devices()[:devices]
    else:
        raise ValueError(
            f'devices must be "all" or a count from 1 to {jax.local_device_count()}, '
            f"not {devices!r}"
        )
    return Mesh(np.array(chosen), (AXIS,)) if len(chosen) > 1 else None


def local_shards(mesh: Mesh | None) -> int:
    """How many parts this process cuts its rows into."""
    return 1 if mesh is None else len(mesh.local_devices)


def over_hosts(mesh: Mesh | None, value: Any) -> np.ndarray:
    """[hosts, ...]: each host's `value`, which has one shape everywhere."""
    value = np.asarray(value)
    if mesh is None or not mesh.is_multi_process:
        return value[None]
    # As bytes, because JAX would round 64-bit numbers on the way.
    raw = multihost_utils.process_allgather(np.frombuffer(value.tobytes(), np.uint8))
    return np.ascontiguousarray(raw).view(value.dtype).reshape(-1, *value.shape)


def place(mesh: Mesh | None, tree: Any, spec: Spec) -> Any:
    """Puts this host's arrays on its devices, split along their first axis or whole."""
    if mesh is None:
        return jax.device_put(tree)
    put = functools.partial(jax.make_array_from_process_local_data, NamedSharding(mesh, spec))
    return jax.tree.map(lambda leaf: put(np.asarray(leaf)), tree)


def fetch(tree: Any) -> Any:
    """The inverse of `place`: this host's part of each array, in NumPy."""

    def local(leaf: Any) -> np.ndarray:
        if not isinstance(leaf, jax.Array) or leaf.is_fully_addressable or leaf.is_fully_replicated:
            return np.asarray(leaf)
        shards = sorted(leaf.addressable_shards, key=lambda shard: shard.index[0].start)
        return np.concatenate([shard.data for shard in shards])

    return jax.tree.map(local, tree)


def on_each(mesh: Mesh | None, function: Callable, in_specs: Any, out_specs: Any) -> Callable:
    """`function`, run by every device on its own examples."""
    if mesh is None:
        return function
    return jax.shard_map(
        function, mesh=mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False
    )


def on_cpu() -> bool:
    """Whether work should be cut to fit a CPU's caches, rather than fill an accelerator."""
    return jax.default_backend() == "cpu"


def compiled(*static_argnames: str) -> Callable[[Callable], Callable]:
    """`jax.jit` for outermost programs. It asks for the backend when first called."""

    def decorate(function: Callable) -> Callable:
        @functools.cache
        def jitted() -> Callable:
            # Projections are mostly min and max, and carrying NaN through them doubles their cost.
            tuned = {"xla_cpu_enable_fast_min_max": True, "xla_cpu_prefer_vector_width": 512}
            options = tuned if on_cpu() else None
            return jax.jit(function, static_argnames=static_argnames, compiler_options=options)

        return functools.wraps(function)(lambda *args, **kwargs: jitted()(*args, **kwargs))

    return decorate
