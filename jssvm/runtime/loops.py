"""Compiled loops over data of varying size.

An array has a fixed capacity, and a loop runs only up to the count of entries in use. So shapes
stay the same, and the time depends on the count.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

Carry = TypeVar("Carry")


def same_types(like: Carry, tree: Carry) -> Carry:
    """`tree` in the dtypes of `like`. Under JAX's x64 switch a count would otherwise widen."""
    return jax.tree.map(lambda old, new: jnp.asarray(new, jnp.result_type(old)), like, tree)


def while_loop(
    goes_on: Callable[[Carry], Array],
    body: Callable[[Carry], Carry],
    carry: Carry,
    *,
    traceable: bool = True,
) -> Carry:
    """`lax.while_loop`, or a Python loop if the body calls a model that JAX cannot trace."""
    if traceable:
        return jax.lax.while_loop(goes_on, lambda old: same_types(old, body(old)), carry)
    while goes_on(carry):
        carry = body(carry)
    return carry


def repeat(
    count: ArrayLike, body: Callable[[Array, Carry], Carry], carry: Carry, *, traceable: bool = True
) -> Carry:
    """`carry = body(i, carry)` for each i below `count`, which may be traced."""
    return while_loop(
        lambda loop: loop[0] < count,
        lambda loop: (loop[0] + 1, body(*loop)),
        (jnp.int32(0), carry),
        traceable=traceable,
    )[1]


def indices(count: int) -> Array:
    """0 to `count` − 1, in 32 bits even under JAX's x64 switch."""
    return jnp.arange(count, dtype=jnp.int32)


def offsets(counts: Array) -> Array:
    """The start of each of n consecutive runs of these lengths, and the last end: [..., n + 1]."""
    return jnp.cumulative_sum(counts, axis=-1, dtype=jnp.int32, include_initial=True)


def in_range(
    start: ArrayLike,
    stop: ArrayLike,
    size: int,
    visit: Callable[[Array, Array, Carry], Carry],
    carry: Carry,
) -> Carry:
    """`carry = visit(numbers, real, carry)` for `start` to `stop` − 1, `size` numbers at a time.

    `real` is False where the last batch runs past `stop`.
    """

    def batch(index: Array, carry: Carry) -> Carry:
        numbers = start + index * size + indices(size)
        return visit(numbers, numbers < stop, carry)

    return repeat((stop - start + size - 1) // size, batch, carry)  # type: ignore[operator]


def in_batches(
    mask: Array, size: int, visit: Callable[[Array, Array, Carry], Carry], carry: Carry
) -> Carry:
    """`in_range` over the places where `mask` [n] is True, in ascending order."""
    if not len(mask):
        return carry
    ranks = jnp.cumsum(mask, dtype=jnp.int32)
    places = jnp.zeros(len(mask), jnp.int32)
    places = places.at[jnp.where(mask, ranks - 1, len(mask))].set(indices(len(mask)))

    def batch(numbers: Array, real: Array, carry: Carry) -> Carry:
        return visit(places[numbers], real, carry)

    return in_range(0, ranks[-1], min(size, len(mask)), batch, carry)


def search(items: Array, start: Array, stop: Array, wanted: Array) -> tuple[Array, Array]:
    """Binary search for each of `wanted` in its own sorted run `items[start:stop]`.

    Returns the insertion points, and whether each value is already there.
    """

    def halve(bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bounds
        middle = (low + high) >> 1
        later = (items[middle] < wanted) & (low < high)
        return jnp.where(later, middle + 1, low), jnp.where(later, high, middle)

    place, _ = while_loop(lambda bounds: jnp.any(bounds[0] < bounds[1]), halve, (start, stop))
    return place, (place < stop) & (items[place] == wanted)
