"""Operations on an MRF's graph that several oracles share.

Values that live on the two ends of each edge, such as messages, have shape [E, 2, ...].
"""

import jax
import jax.numpy as jnp
from jax import Array

from jssvm.runtime.arrays import finite
from jssvm.structures import BinaryMRF, PairwiseMRF
from jssvm.structures.table_polytope import edge_tables, sum_at_nodes


def any_at_nodes(mrf: PairwiseMRF, flags: Array) -> Array:
    """[V]: whether any of the `flags` [E, 2] at each node is set."""
    return sum_at_nodes(mrf, flags.astype(jnp.int32)) > 0


def transpose_where(flip: Array, tables: Array) -> Array:
    """The tables [E, K, K], transposed where `flip` [E] is set."""
    return jnp.where(flip[:, None, None], tables.swapaxes(1, 2), tables)


def facing_scores(mrf: PairwiseMRF, labels: Array) -> Array:
    """[E, 2, K]: each edge's score for the states of one end, with the other end as labelled."""
    first, second = mrf.end_states(labels)
    which = () if mrf.shared else (jnp.arange(len(mrf.edges)),)
    return jnp.stack([mrf.edge.swapaxes(-1, -2)[*which, second], mrf.edge[*which, first]], axis=1)


def first_copies(mrf: PairwiseMRF) -> Array:
    """[E]: the index of the first edge that joins the same two nodes, in either direction."""
    low, high = mrf.edges.min(axis=1), mrf.edges.max(axis=1)
    order = jnp.lexsort((high, low))
    low, high = low[order], high[order]
    repeats = (low == jnp.roll(low, 1)) & (high == jnp.roll(high, 1))
    run_start = jax.lax.cummax(jnp.where(repeats, 0, jnp.arange(len(order))))
    return jnp.zeros_like(order).at[order].set(order[run_start])


def merge_repeats(mrf: PairwiseMRF) -> PairwiseMRF:
    """An equivalent MRF: each repeated edge is added to its first copy, and becomes padding."""
    first = first_copies(mrf)
    tables = transpose_where(mrf.edges[:, 0] != mrf.edges[first, 0], edge_tables(mrf))
    edges = jnp.where((first == jnp.arange(len(first)))[:, None], mrf.edges, -1)
    return PairwiseMRF(mrf.node, edges, jnp.zeros_like(tables).at[first].add(tables))


def couplings(mrf: BinaryMRF) -> Array:
    """[L, L], symmetric: the score of each pair being on."""
    return mrf.edge + mrf.edge.T


def free_gains(mrf: BinaryMRF) -> tuple[Array, Array]:
    """Removes the labels that are forced on from the problem.

    Returns a mask [L] of those labels, and the gain [L] of turning each other label on as well. The
    gain is −∞ for a label that is forced either way. If any labelling is allowed, then so is the
    one with only the forced labels on.
    """
    forced = mrf.off == -jnp.inf
    gain = mrf.node - finite(mrf.off) + jnp.where(forced[:, None], couplings(mrf), 0).sum(axis=0)
    return forced, jnp.where(forced, -jnp.inf, gain)
