"""Frozen dataclasses that pass through `jit` and `vmap`."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias, TypeVar, dataclass_transform

import jax

T = TypeVar("T")

Leaf: TypeAlias = Any  # an array that may be built in NumPy on the host, and put on a device later
Tree: TypeAlias = Any  # any pytree of arrays, such as a model's weights


def static(**options: Any) -> Any:
    """A field that is part of the compiled program, and so must be hashable."""
    return dataclasses.field(metadata={"static": True}, **options)


def per_device(**options: Any) -> Any:
    """A field whose arrays are split over the devices along their first axis.

    All other fields are copied to every device.
    """
    return dataclasses.field(metadata={"per_device": True}, **options)


def host_only() -> Any:
    """A field that JAX does not see. It is None in the copy that a transformation works on."""
    return dataclasses.field(default=None, metadata={"host_only": True})


@dataclass_transform(frozen_default=True, field_specifiers=(static, per_device))
def pytree(cls: type[T]) -> type[T]:
    """Makes `cls` a frozen dataclass whose fields are its leaves, apart from `static` ones."""
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, eq=False)(cls))


@dataclass_transform(frozen_default=True, field_specifiers=(static, per_device, host_only))
def checked_pytree(cls: type[T]) -> type[T]:
    """Like `pytree`, for a class whose constructor checks and packs data, so JAX must skip it."""
    cls = dataclasses.dataclass(frozen=True, eq=False, init=False, repr=False)(cls)
    fields = [f for f in dataclasses.fields(cls) if "host_only" not in f.metadata]  # type: ignore[arg-type]
    fixed = [field.name for field in fields if "static" in field.metadata]
    arrays = [field.name for field in fields if field.name not in fixed]

    def flatten(node: T) -> tuple[list, tuple]:
        children = [(jax.tree_util.GetAttrKey(name), getattr(node, name)) for name in arrays]
        return children, tuple(getattr(node, name) for name in fixed)

    def unflatten(statics: tuple, children: Any) -> T:
        node = object.__new__(cls)
        vars(node).update(zip(fixed + arrays, (*statics, *children), strict=True))
        return node

    jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)
    return cls


def changed(node: T, **fields: Any) -> T:
    """Like `dataclasses.replace`, but without calling the constructor."""
    other = copy.copy(node)
    vars(other).update(fields)
    return other


def hashable(function: Callable) -> Callable:
    """Makes a user's callable usable as a static value. An unhashable one is hashed by identity."""
    return function if isinstance(function, Hashable) else functools.partial(function)
