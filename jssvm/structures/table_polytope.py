"""The local polytope of an MRF with K states.

The node marginals μᵥ sum to 1. Each edge has a non-negative table, whose rows sum to μᵤ and whose
columns sum to μᵥ. Any such point gives a lower bound on the LP, and any messages give an upper
bound.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax import Array

from jssvm.structures.base import Marginals
from jssvm.structures.polytope import Parts

if TYPE_CHECKING:
    from jssvm.structures.graph import PairwiseMRF


def ends(mrf: PairwiseMRF) -> Array:
    """[E, 2]: the edges, with padding pointed past the last node so that a scatter drops it."""
    return jnp.where(mrf.present[:, None], mrf.edges, len(mrf.node))


def sum_at_nodes(mrf: PairwiseMRF, values: Array) -> Array:
    """[V, ...]: for each node, the sum of `values` [E, 2, ...] over the edge ends there."""
    totals = jnp.zeros((len(mrf.node), *values.shape[2:]), values.dtype)
    return totals.at[ends(mrf)].add(values, mode="drop")


def edge_tables(mrf: PairwiseMRF) -> Array:
    """[E, K, K]: a table for each edge, of zeros for padding."""
    return jnp.where(mrf.present[:, None, None], mrf.edge, 0)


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
    """Sums per-edge marginals over the edges if they share a table, to match the scores' shape."""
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


def project_consistent(mrf: PairwiseMRF, target: Marginals) -> tuple[Marginals, Array]:
    """Projects onto the consistency constraints: nodes sum to 1, and tables sum to their nodes.

    Entries may be negative. A table is the orthogonal sum of a constant, row effects, column
    effects and an interaction. The constraints do not involve the interaction, and tie each effect
    to one node. So every node becomes a weighted mean of its own target and its edges' sums, and
    the tables shift to match. Forbidden node states are left out.

    Returns the projection, and the shifts [E, 2, K] of the rows and columns.
    """
    pairs = allowed_pairs(mrf)
    node, shifts = _nodes_and_shifts(mrf, target.node, end_sums(jnp.where(pairs, target.edge, 0)))
    return Marginals(node, jnp.where(pairs, target.edge + outer_sum(shifts), 0)), shifts


def _nodes_and_shifts(mrf: PairwiseMRF, node: Array, sums: Array) -> tuple[Array, Array]:
    """The nodes and shifts of `project_consistent`, from the target's nodes and `end_sums`."""
    allowed = mrf.node > -jnp.inf
    states = jnp.maximum(allowed.sum(axis=1, keepdims=True), 1).astype(mrf.node.dtype)
    per_entry = 1 / states[mrf.edges[:, ::-1]]  # [E, 2, 1]: one over the length of a row or column

    mean = (node + sum_at_nodes(mrf, per_entry * sums)) / (1 + sum_at_nodes(mrf, per_entry))
    mean = jnp.where(allowed, mean, 0)
    node = jnp.where(allowed, mean + (1 - mean.sum(axis=1, keepdims=True)) / states, 0)

    lack = node[mrf.edges] - sums
    # The rows and the columns each make up half of the total that the table lacks.
    return node, per_entry * (lack - lack.sum(axis=2, keepdims=True) * per_entry[:, ::-1] / 2)


@dataclasses.dataclass(frozen=True)
class TablePolytope:
    """The `LocalPolytope` of an MRF with K states.

    Copies are valid if they are non-negative. They agree if they satisfy the consistency and
    normalisation constraints (Taskar, Guestrin and Koller, equation 10).
    """

    axis = 0
    normalised = True
    first_sigma = node_step = edge_step = 1.0

    def real_edges(self, mrfs: PairwiseMRF) -> Array:
        return mrfs.edges[..., 0] >= 0

    def scores(self, mrf: PairwiseMRF) -> Parts:
        return mrf.node, edge_tables(mrf)

    def indicators(self, mrf: PairwiseMRF, labels: Array) -> Parts:
        marginals = mrf.with_scores(*self.scores(mrf)).indicators(labels)
        return marginals.node, marginals.edge

    def copies(self, marginals: Parts) -> Parts:
        return marginals

    def project(self, copies: Parts) -> Parts:
        return jnp.maximum(copies[0], 0), jnp.maximum(copies[1], 0)

    def agree(self, mrfs: PairwiseMRF, copies: Parts, scores: Parts) -> Parts:
        def one(mrf: PairwiseMRF, node: Array, edge: Array) -> Parts:
            # No state of an edge is forbidden in training, so the tables need no mask.
            node, shifts = _nodes_and_shifts(mrf, node, end_sums(edge))
            return node, edge + outer_sum(jnp.where(mrf.present[:, None, None], shifts, 0))

        return jax.vmap(one)(mrfs, copies[0] + scores[0], copies[1] + scores[1])

    def feasible(self, mrfs: PairwiseMRF, valid: Parts) -> Parts:
        marginals: Marginals = jax.vmap(repair)(mrfs, *valid)
        return marginals.node, marginals.edge

    def covariance(self, node: Array, scores: Array) -> Array:
        return node * (scores - jnp.sum(node * scores, axis=-1, keepdims=True))

    def bound(self, mrfs: PairwiseMRF, scores: Parts, multipliers: Parts, labels: Array) -> Array:
        def one(mrf: PairwiseMRF, scores: Parts, multipliers: Parts, labels: Array) -> Array:
            # At the optimum, θₑ less its multiplier is the outer sum of the edge's two messages.
            # What a node's own multiplier then lacks is shared out among it and its edges.
            (node, edge), states = scores, mrf.node.shape[1]
            messages = end_sums(edge - multipliers[1]) / states
            messages -= messages.mean(axis=2, keepdims=True)
            parts = 1 + sum_at_nodes(mrf, jnp.ones_like(messages))
            messages -= ((node + sum_at_nodes(mrf, messages) - multipliers[0]) / parts)[mrf.edges]
            node, edge = node + sum_at_nodes(mrf, messages), edge - outer_sum(messages)
            # Term by term, a table whose best entry is the true one adds exactly 0.
            true_node, true_edge = self.indicators(mrf, labels)
            nodes = node.max(1) - jnp.sum(node * true_node, 1)
            edges = edge.max((1, 2)) - jnp.sum(edge * true_edge, (1, 2))
            return nodes.sum() + jnp.sum(edges * mrf.present)

        return jax.vmap(one)(mrfs, scores, multipliers, labels)
