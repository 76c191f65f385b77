"""The local polytope: node marginals μᵥ that sum to 1, and for each edge a non-negative table whose
rows sum to μᵤ and whose columns sum to μᵥ.

A point of it bounds the LP from below, and any messages bound it from above.
"""

import jax.numpy as jnp
from jax import Array

from jssvm.inference.graph import edge_tables, sum_at_nodes
from jssvm.mrf import Marginals, PairwiseMRF


def _ratio(numerator: Array, denominator: Array) -> Array:
    return numerator / jnp.where(denominator > 0, denominator, 1)


def end_sums(tables: Array) -> Array:
    """[E, 2, K]: the row sums and the column sums of the tables [E, K, K]."""
    return jnp.stack([tables.sum(axis=2), tables.sum(axis=1)], axis=1)


def outer_sum(values: Array) -> Array:
    """[E, K, K]: the transpose of `end_sums`, which adds `values` [E, 2, K] to rows and columns."""
    return values[:, 0, :, None] + values[:, 1, None, :]


def repair(mrf: PairwiseMRF, node: Array, edge: Array) -> Marginals:
    """A point of the polytope near the approximate marginals `node` [V, K] and `edge` [E, K, K].

    Rows and then columns that hold too much are scaled down, and what they still lack is added as
    an outer product (Altschuler, Weed and Rigollet, 2017). The result has a table for each edge,
    zero for padding. Forbidden node states get no mass, but forbidden edge states may.
    """
    allowed = mrf.node > -jnp.inf
    node = jnp.where(allowed, jnp.maximum(node, 0), 0)
    node = jnp.where(node.sum(axis=1, keepdims=True) > 0, node, allowed)
    node = _ratio(node, node.sum(axis=1, keepdims=True))
    wanted = jnp.where(mrf.present[:, None, None], node[mrf.edges], 0)

    edge = jnp.maximum(edge, 0)
    edge *= jnp.minimum(_ratio(wanted[:, 0], edge.sum(axis=2)), 1)[:, :, None]
    edge *= jnp.minimum(_ratio(wanted[:, 1], edge.sum(axis=1)), 1)[:, None, :]
    rows, columns = jnp.maximum(wanted - end_sums(edge), 0).swapaxes(0, 1)
    rows = _ratio(rows, rows.sum(axis=1, keepdims=True))
    return Marginals(node=node, edge=edge + rows[:, :, None] * columns[:, None, :])


def like_scores(mrf: PairwiseMRF, marginals: Marginals) -> Marginals:
    """Marginals with a table for each edge, summed over the edges if those share their scores."""
    return Marginals(marginals.node, marginals.edge.sum(axis=0)) if mrf.shared else marginals


def allowed_pairs(mrf: PairwiseMRF) -> Array:
    """[E, K, K]: the edge states whose two node states are allowed; none for padding."""
    allowed = (mrf.node > -jnp.inf)[mrf.edges] & mrf.present[:, None, None]
    return allowed[:, 0, :, None] & allowed[:, 1, None, :]


def upper_bound(mrf: PairwiseMRF, messages: Array) -> Array:
    """A bound on the LP, and so on every labelling, from any finite `messages` [E, 2, K].

    Moving scores from an edge to its ends changes no labelling's score, so the sum of every node's
    and every edge's own maximum is a bound. The best messages make it the LP's value.
    """
    nodes = (mrf.node + sum_at_nodes(mrf, messages)).max(axis=1)
    tables = jnp.where(allowed_pairs(mrf), edge_tables(mrf) - outer_sum(messages), -jnp.inf)
    return nodes.sum() + jnp.where(mrf.present, tables.max(axis=(1, 2)), 0).sum()
