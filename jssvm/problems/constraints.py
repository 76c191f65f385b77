"""What the separation oracle returns: one constraint for each example, with a sparse δ."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jssvm.runtime.arrays import default_float
from jssvm.runtime.loops import offsets
from jssvm.runtime.pytree import Leaf, pytree


class Entries(NamedTuple):
    """The nonzero entries of all δ, sorted by example and then by part, and padded with zeros."""

    owners: Leaf  # [room]: the example that each entry belongs to
    parts: Leaf  # [room]
    values: Leaf  # [room]
    count: Leaf  # []: the number of entries, which exceeds `room` if some did not fit

    @classmethod
    def empty(cls, room: int) -> Self:
        numbers = jnp.zeros(room, jnp.int32)
        return cls(numbers, numbers, jnp.zeros(room, default_float()), jnp.int32(0))

    def appended(self, owners: Array, parts: Array, values: Array, real: Array) -> Self:
        """Returns the list with these entries appended, except where `real` is False."""
        places = jnp.where(real, self.count + offsets(real)[:-1], len(self.values))
        return self._replace(
            owners=self.owners.at[places].set(owners.astype(jnp.int32)),
            parts=self.parts.at[places].set(parts.astype(jnp.int32)),
            values=self.values.at[places].set(values),
            count=self.count + jnp.sum(real, dtype=jnp.int32),
        )


@pytree
class Constraints:
    """The oracle's answer ŷ for each example. An example that was skipped gets its true output."""

    losses: Leaf  # [n]: Δ(yᵢ, ŷ)
    violations: Leaf  # [n]: H(ŷ)
    bounds: Leaf  # [n]: an upper bound on H over all outputs; +∞ if the oracle proves nothing
    sizes: Leaf  # [n]: how many entries each δ has
    entries: Entries
    inexact: Leaf = False  # whether a known output beats an argmax that the user declared exact

    def violations_at(self, scores: Array) -> Array:
        """[n]: H = Δ + δ·θ at other `scores` [parts]. It is right only where all entries fitted."""
        owners, parts, values, _ = self.entries
        return self.losses.at[owners].add(values * scores[parts])

    def combined(self, coefficients: Array, size: int) -> Array:
        """[size]: Σᵢ `coefficients[i]` δᵢ. It is NaN unless there was room for all entries."""
        owners, parts, values, count = self.entries
        total = jnp.zeros(size, values.dtype).at[parts].add(values * coefficients[owners])
        return jnp.where(count <= len(values), total, jnp.nan)
