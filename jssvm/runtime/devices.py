"""Examples split over devices and hosts, and the few sums that cross between them."""

import contextvars
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Spec

AXIS = "examples"
SHARDED, REPLICATED = Spec(AXIS), Spec()  # cut along the first axis, or copied to each device

_MESH: contextvars.ContextVar[Mesh | None] = contextvars.ContextVar("mesh", default=None)
_CPU_OPTIONS: dict[str, Any] = {
    # Projections are mostly min and max, and carrying NaN through them doubles their cost.
    "xla_cpu_enable_fast_min_max": True,
    "xla_cpu_prefer_vector_width": 512,
}
# XLA's older code generator compiles in half the time, but gathers and scatters at half the speed.
_OLDER_EMITTER = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}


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
    """Puts this host's arrays on its devices. Those already there stay."""
    if mesh is None:
        return jax.device_put(tree)

    def put(leaf: Any) -> jax.Array:
        if getattr(getattr(leaf, "sharding", None), "mesh", None) == mesh:
            return leaf
        return jax.make_array_from_process_local_data(NamedSharding(mesh, spec), np.asarray(leaf))

    return jax.tree.map(put, tree)


def copies(mesh: Mesh | None, tree: Any) -> Any:
    """Arrays of which each device gets a whole copy when they are `SHARDED`."""
    if mesh is None:
        return tree
    return jax.tree.map(lambda leaf: np.concatenate([leaf] * local_shards(mesh)), tree)


def chunks_of(mesh: Mesh | None, chosen: Sequence[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """[shards, size] at a time of each device's `chosen` numbers, padded with −1. All hosts get
    equally many chunks, since they must run the same programs."""
    count = -(-over_hosts(mesh, max(map(len, chosen))).max() // size)
    padded = np.full((len(chosen), count * size), -1, np.int32)
    for row, numbers in zip(padded, chosen, strict=True):
        row[: len(numbers)] = numbers
    return iter(padded.reshape(len(chosen), count, size).swapaxes(0, 1))


def fetch(tree: Any) -> Any:
    """The inverse of `place`: this host's part of each array, in NumPy."""

    def local(leaf: Any) -> Any:
        if not isinstance(leaf, jax.Array):
            return leaf
        if leaf.is_fully_addressable or leaf.is_fully_replicated:
            return np.asarray(leaf)
        shards = sorted(leaf.addressable_shards, key=lambda shard: shard.index[0].start)
        return np.concatenate([shard.data for shard in shards])

    return jax.tree.map(local, tree)


def on_cpu() -> bool:
    """Whether work should be cut to fit a CPU's caches, rather than fill an accelerator."""
    return jax.default_backend() == "cpu"


def program(
    *specs: Any, out: Any, donate: Sequence[int] = (), sparse: bool = False
) -> Callable[[Callable], Callable]:
    """Compiles a function for every device to run on its own examples: `f(mesh, *arrays, **fixed)`.

    Keyword arguments are static. Products are traced in full precision, those in a user's model or
    kernel too, because an accelerator's default rounds them too far for a bound.

    Args:
      specs: for each positional argument, `SHARDED` or `REPLICATED`.
      out: the same for the results.
      donate: the positional arguments whose memory the results may take over.
      sparse: whether gathers and scatters take most of its time.
    """

    def decorate(function: Callable) -> Callable:
        @functools.wraps(function, updated=())
        def traced(mesh: Mesh | None, fixed: tuple, *arrays: Any) -> Any:
            local: Any = functools.partial(function, **dict(fixed))
            if mesh is not None:
                local = jax.shard_map(
                    local, mesh=mesh, in_specs=specs, out_specs=out, check_vma=False
                )
            token = _MESH.set(mesh)
            try:
                with jax.default_matmul_precision("highest"):
                    return local(*arrays)
            finally:
                _MESH.reset(token)

        del traced.__wrapped__  # or `jit` would go by the signature of `function`

        @functools.cache
        def jitted() -> Callable:
            return jax.jit(
                traced,
                static_argnums=(0, 1),
                donate_argnums=[2 + index for index in donate],
                compiler_options=_compiler_options(sparse),
            )

        @functools.wraps(function)
        def call(mesh: Mesh | None, *arrays: Any, **fixed: Any) -> Any:
            if mesh is not None:
                arrays = tuple(map(functools.partial(place, mesh), arrays, specs))
            return run(jitted(), mesh, tuple(fixed.items()), *arrays)

        return call

    return decorate


def run(jitted: Callable, *arguments: Any) -> Any:
    """Where every `program` is called."""
    return jitted(*arguments)


@functools.cache
def _compiler_options(sparse: bool) -> dict[str, Any] | None:
    """The tuned options, unless this JAX refuses one of them."""
    if not on_cpu():
        return None
    options = _CPU_OPTIONS if sparse else _CPU_OPTIONS | _OLDER_EMITTER
    try:
        jax.jit(lambda: ()).lower().compile(options)
    except (jax.errors.JaxRuntimeError, ValueError):
        return None
    return options


def total(tree: Any) -> Any:
    """Inside a `program`: the sum over devices."""
    return tree if _MESH.get() is None else jax.lax.psum(tree, AXIS)


def joined(tree: Any) -> Any:
    """Inside a `program`: all devices' rows, one after another."""
    return tree if _MESH.get() is None else jax.lax.all_gather(tree, AXIS, tiled=True)


def index() -> Any:
    """Inside a `program`: this device's number."""
    return 0 if _MESH.get() is None else jax.lax.axis_index(AXIS)
