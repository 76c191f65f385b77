"""Frozen dataclasses that pass through `jit` and `vmap`."""

import dataclasses
import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, dataclass_transform

import jax

T = TypeVar("T")

Leaf = Any  # an array that is built in NumPy on the host, and later put on a device


def static(**options: Any) -> Any:
    """A field that is part of the compiled program, and so must be hashable."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def pytree(cls: type[T]) -> type[T]:
    """Makes `cls` a frozen dataclass whose fields are its leaves, apart from `static` ones."""
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, eq=False)(cls))


def hashable(function: Callable) -> Callable:
    """A user's callable, fit to be static: one that has no hash is known by its identity."""
    return function if isinstance(function, Hashable) else functools.partial(function)
