"""The LP relaxation of a binary MRF, solved exactly as a minimum cut.

Give each label u two vertices, "u is on" and "u is off", and choose a set S of vertices. An edge of
score w > 0 joins like vertices of its labels, and one of score w < 0 joins unlike ones, with
capacities such that

    2 × score = constant + Σ (excess of the vertices in S) − Σ (capacities of the arcs leaving S)

whenever S holds exactly one vertex of each label. Dropping that condition leaves a minimum cut,
whose value is the LP's (the roof dual); a label with both vertices in S, or neither, is at ½.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jssvm.inference.algorithms.graph import couplings, free_gains
from jssvm.inference.algorithms.lanes import batch_last
from jssvm.structures import BinaryMRF, Marginals


def roof_dual(mrf: BinaryMRF) -> tuple[Marginals, Array]:
    """An optimum of the LP, in {0, ½, 1}, and an upper bound that equals its value."""
    forced, gain = free_gains(mrf)
    free = gain > -jnp.inf
    pair = jnp.where(free[:, None] & free, couplings(mrf), 0)
    attract, repel = jnp.maximum(pair, 0) / 2, jnp.maximum(-pair, 0)
    # A tiny bias towards off keeps a label whose scores are all 0 from coming out at ½.
    field = jnp.where(free, gain, 0) + attract.sum(axis=0) - jnp.finfo(gain.dtype).tiny
    network = (jnp.stack([field, -field]), jnp.stack([attract + repel, attract]), pair < 0)
    # A large problem vectorises well by itself, so a CPU takes one at a time.
    cut = batch_last(_minimum_cut, cpu_lanes=32 if len(gain) <= 32 else 1)
    inside, stranded = cut(*jax.lax.stop_gradient(network))
    on = inside.astype(gain.dtype)
    node = jnp.where(free, (on[0] + 1 - on[1]) / 2, forced)
    # Each edge marginal is as large or as small as its ends allow, whichever its score prefers.
    most, least = jnp.minimum(node[:, None], node), jnp.maximum(node[:, None] + node - 1, 0)
    marginals = Marginals(node=node, edge=jnp.triu(jnp.where(mrf.edge > 0, most, least), 1))
    return marginals, mrf.value(marginals) + stranded / 2


def _minimum_cut(excess: Array, capacity: Array, crosses: Array) -> tuple[Array, Array]:
    """Push-relabel, with all vertices updated at once.

    Excess flows downhill to the vertices with a deficit. Each push empties a vertex or saturates
    its arcs exactly, so no tolerance is needed, and the scale of the scores does not matter. Every
    argument may have trailing batch axes.

    Args:
      excess: [2, L].
      capacity: [2, L, L], of the arc from vertex (s, u) to vertex (s xor crosses[u, v], v).
      crosses: [L, L], symmetric.

    Returns:
      The set S [2, L], and the excess left outside it, which bounds how far S is from optimal.
    """
    unreachable = 2 * excess.shape[1]

    def at_heads(values: Array) -> Array:
        return jnp.where(crosses, values[::-1], values)

    def relabel(excess: Array, residual: Array, height: Array) -> Array:
        nearest = jnp.where(residual > 0, at_heads(height[:, None]), unreachable).min(axis=2)
        height = jnp.where(excess < 0, 0, jnp.minimum(nearest + 1, unreachable))
        # No path leads down across a height that no vertex has.
        levels = jax.lax.broadcasted_iota(height.dtype, (unreachable, *height.shape[2:]), 0)
        occupied = (height[:, :, None] == levels).any(axis=(0, 1))
        gap = jnp.where(occupied, unreachable, levels).min(axis=0)
        return jnp.where(height > gap, unreachable, height)

    def active(excess: Array, height: Array) -> Array:
        return (excess > 0) & (height < unreachable)

    def sweep(carry: tuple) -> tuple:
        excess, residual, height, sweeps = carry
        # A finished example stays as it is, so that its answer does not depend on its batch.
        busy = active(excess, height).any(axis=(0, 1))
        height = jnp.where(busy, relabel(excess, residual, height), height)
        spare = jnp.where(active(excess, height), excess, 0)
        downhill = at_heads(height[:, None]) < height[:, :, None]
        # Capping the room at the excess makes infinite arcs finite.
        room = jnp.where(downhill, jnp.minimum(residual, spare[:, :, None]), 0)
        total = room.sum(axis=2)
        pushed = room * jnp.where(spare < total, spare / total, 1)[:, :, None]
        received = at_heads(pushed.swapaxes(1, 2))
        excess = excess - jnp.minimum(spare, total) + received.sum(axis=2)
        return excess, residual - pushed + received, height, sweeps + 1

    def unfinished(carry: tuple) -> Array:
        excess, _, height, sweeps = carry
        return active(excess, height).any() & (sweeps < min(4 * unreachable**2, 2**30))

    start = (excess, capacity, jnp.zeros_like(excess), 0)
    excess, _, height, _ = jax.lax.while_loop(unfinished, sweep, start)
    inside = height >= unreachable
    return inside, jnp.where(inside, 0, jnp.maximum(excess, 0)).sum(axis=(0, 1))
