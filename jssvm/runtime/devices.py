"""Splits examples over devices and hosts, and sums results across them."""

import contextvars
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Spec
from numpy.typing import ArrayLike

from jssvm.runtime import memory_maps
from jssvm.runtime.pytree import Leaf, Tree, per_device, pytree

AXIS = "examples"

_MESH: contextvars.ContextVar[Mesh | None] = contextvars.ContextVar("mesh", default=None)


@pytree
class PerDevice:
    """An argument or result of a `program`, of which each device has its own rows."""

    rows: Tree = per_device()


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


def sum_over_hosts(mesh: Mesh | None, value: float) -> float:
    """The sum of a number that each host has."""
    return float(over_hosts(mesh, np.float64(value)).sum())


def local_shards(mesh: Mesh | None) -> int:
    """The number of this process's devices, over which it splits its rows."""
    return 1 if mesh is None else len(mesh.local_devices)


def over_hosts(mesh: Mesh | None, value: ArrayLike) -> np.ndarray:
    """Gathers `value` from every host, as [hosts, ...]. It must have the same shape on each."""
    value = np.asarray(value)
    if mesh is None or not mesh.is_multi_process:
        return value[None]
    # As bytes, because JAX would round 64-bit numbers on the way.
    raw = multihost_utils.process_allgather(np.frombuffer(value.tobytes(), np.uint8))
    return np.ascontiguousarray(raw).view(value.dtype).reshape(-1, *value.shape)


def _own_fields(node: object) -> set[str]:
    fields = dataclasses.fields(node) if dataclasses.is_dataclass(node) else ()
    return {field.name for field in fields if "per_device" in field.metadata}


def sharded(tree: Tree) -> list[bool]:
    """For each leaf, whether it lies in a `per_device` field."""

    def of_node(node: object) -> list[bool]:
        if not (own := _own_fields(node)):
            return [False]
        children, _ = jax.tree.flatten_with_path(node, is_leaf=lambda child: child is not node)
        return [mark or key.name in own for (key,), child in children for mark in sharded(child)]

    nodes = jax.tree.leaves(tree, is_leaf=lambda node: bool(_own_fields(node)))
    return [mark for node in nodes for mark in of_node(node)]


def place(mesh: Mesh | None, tree: Tree) -> Tree:
    """Puts this host's arrays on its devices. Arrays that are already there are not copied."""

    def put(leaf: Leaf, own: bool) -> jax.Array:
        if isinstance(leaf, jax.core.Tracer):
            return leaf
        if mesh is None:
            return leaf if isinstance(leaf, jax.Array) else jax.device_put(leaf)
        if getattr(getattr(leaf, "sharding", None), "mesh", None) == mesh:
            return leaf
        sharding = NamedSharding(mesh, Spec(AXIS) if own else Spec())
        return jax.make_array_from_process_local_data(sharding, np.asarray(leaf))

    leaves, structure = jax.tree.flatten(tree)
    with jax.ensure_compile_time_eval():  # arrays kept for later fits must not become tracers
        return jax.tree.unflatten(structure, map(put, leaves, sharded(tree)))


def copies(mesh: Mesh | None, tree: Tree) -> Tree:
    """Repeats each array once per local device, so a `per_device` field gives each a whole copy."""
    if mesh is None:
        return tree
    return jax.tree.map(lambda leaf: np.concatenate([leaf] * local_shards(mesh)), tree)


def fetch(tree: Tree) -> Tree:
    """The inverse of `place`: this host's part of each array, in NumPy."""

    def local(leaf: Leaf) -> Leaf:
        if not isinstance(leaf, jax.Array) or isinstance(leaf, jax.core.Tracer):
            return leaf
        if leaf.is_fully_addressable or leaf.is_fully_replicated:
            return np.asarray(leaf)
        shards = sorted(leaf.addressable_shards, key=lambda shard: shard.index[0].start)
        return np.concatenate([shard.data for shard in shards])

    return jax.tree.map(local, tree)


def on_cpu() -> bool:
    """Whether work should be cut to fit a CPU's caches, rather than fill an accelerator."""
    return jax.default_backend() == "cpu"


def program(function: Callable) -> Callable:
    """Compiles a function so that every device runs it on its own examples.

    The result is called as `f(mesh, *arrays, **fixed)`, and its keyword arguments are static.
    Matrix products are traced in full precision, including those in a user's model or kernel,
    because an accelerator's default precision is too low for a valid bound.
    """

    def traced(mesh: Mesh | None, fixed: tuple, *arrays: Tree) -> Tree:
        memory_maps.make_room()
        local = functools.partial(function, **dict(fixed))
        token = _MESH.set(mesh)
        try:
            with jax.default_matmul_precision("highest"):
                results = local(*arrays) if mesh is None else _on_each_device(mesh, local, arrays)
        finally:
            _MESH.reset(token)
        # A weakly typed number would make the next call with these results compile again.
        return jax.tree.map(
            lambda leaf: jax.numpy.asarray(leaf, jax.numpy.result_type(leaf)), results
        )

    traced.__name__ = function.__name__
    jitted = jax.jit(traced, static_argnums=(0, 1))

    @functools.wraps(function)
    def call(mesh: Mesh | None, *arrays: Tree, **fixed: Any) -> Tree:
        return jitted(
            mesh, tuple(fixed.items()), *(arrays if mesh is None else place(mesh, arrays))
        )

    return call


def _on_each_device(mesh: Mesh, function: Callable, arguments: tuple) -> Tree:
    """`shard_map`, with the `per_device` fields of the arguments and of the results sharded."""

    def split(tree: Tree) -> tuple[tuple[list, list], Callable[[list, list], Tree]]:
        (leaves, structure), marks = jax.tree.flatten(tree), sharded(tree)
        own, common = ([a for a, m in zip(leaves, marks, strict=True) if m == k] for k in (1, 0))

        def join(own: list, common: list) -> Tree:
            sources = iter(common), iter(own)
            return jax.tree.unflatten(structure, [next(sources[mark]) for mark in marks])

        return (own, common), join

    halves, join_arguments = split(arguments)
    joins, specs = [], (Spec(AXIS), Spec())

    def local(*halves: list) -> tuple[list, list]:
        results, join = split(function(*join_arguments(*halves)))
        joins.append(join)
        return results

    results = jax.shard_map(local, mesh=mesh, in_specs=specs, out_specs=specs, check_vma=False)(
        *halves
    )
    return joins[-1](*results)


def total(tree: Tree) -> Tree:
    """Inside a `program`: the sum over devices."""
    return tree if _MESH.get() is None else jax.lax.psum(tree, AXIS)


def largest(value: jax.Array) -> jax.Array:
    """Inside a `program`: the maximum over devices."""
    return value if _MESH.get() is None else jax.lax.pmax(value, AXIS)


def joined(tree: Tree) -> Tree:
    """Inside a `program`: all devices' rows, one after another."""
    return tree if _MESH.get() is None else jax.lax.all_gather(tree, AXIS, tiled=True)


def index() -> jax.Array | int:
    """Inside a `program`: this device's number."""
    return 0 if _MESH.get() is None else jax.lax.axis_index(AXIS)
