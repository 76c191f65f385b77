"""Graphs whose nodes each have their own number of states."""

import dataclasses
import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.runtime.arrays import finite
from jssvm.runtime.pytree import pytree, static
from jssvm.structures.base import Marginals
from jssvm.structures.graph import PairwiseMRF
from jssvm.structures.polytope import Parts
from jssvm.structures.table_polytope import (
    TablePolytope,
    allowed_pairs,
    edge_tables,
    end_sums,
    outer_sum,
    project_consistent,
    sum_at_nodes,
)

# Up to this many labellings, training by enumeration is about as fast as by the relaxation.
FEW_LABELLINGS = 2**16


@pytree
class CategoricalMRF(PairwiseMRF):
    """A pairwise MRF in which node v has only the first `counts[v]` states. The rest score −∞.

    The counts are static, so enumeration skips the states that a node does not have.
    """

    counts: tuple[int, ...] = static()
    forest: bool = static(default=False)

    @property
    def state_counts(self) -> tuple[int, ...]:
        return self.counts

    @property
    def trains_exactly(self) -> bool:
        return math.prod(self.counts) <= FEW_LABELLINGS

    @property
    def acyclic(self) -> bool:
        return self.forest or super().acyclic

    def as_forest(self) -> Self:
        return dataclasses.replace(self, forest=True)

    def with_scores(self, node: Array, edge: Array) -> Self:
        return dataclasses.replace(self, node=node, edge=edge)

    def polytope(self, pairs: np.ndarray | None) -> TablePolytope:
        return _MaskedPolytope()


class _MaskedPolytope(TablePolytope):
    """The local polytope over the states that the nodes have."""

    def scores(self, mrf: PairwiseMRF) -> Parts:
        return finite(mrf.node), edge_tables(mrf)

    def agree(self, mrfs: PairwiseMRF, copies: Parts, scores: Parts) -> Parts:
        target = Marginals(copies[0] + scores[0], copies[1] + scores[1])
        nearest = jax.vmap(project_consistent)(mrfs, target)[0]
        return nearest.node, nearest.edge

    def bound(self, mrfs: PairwiseMRF, scores: Parts, multipliers: Parts, labels: Array) -> Array:
        def one(mrf: PairwiseMRF, scores: Parts, multipliers: Parts, labels: Array) -> Array:
            # The messages of `TablePolytope.bound`, with means and maxima over real states alone.
            (node, edge), real, pairs = scores, mrf.node > -jnp.inf, allowed_pairs(mrf)
            counts = real.sum(axis=1, keepdims=True)[mrf.edges]
            messages = end_sums(pairs * (edge - multipliers[1])) / counts[:, ::-1]
            messages -= messages.sum(axis=2, keepdims=True) / counts
            parts = 1 + sum_at_nodes(mrf, jnp.ones_like(messages))
            messages -= ((node + sum_at_nodes(mrf, messages) - multipliers[0]) / parts)[mrf.edges]
            node, edge = node + sum_at_nodes(mrf, messages), edge - outer_sum(messages)
            true_node, true_edge = self.indicators(mrf, labels)
            nodes = node.max(1, where=real, initial=-jnp.inf) - jnp.sum(node * true_node, 1)
            edges = edge.max((1, 2), where=pairs, initial=-jnp.inf)
            return nodes.sum() + jnp.sum(edges - jnp.sum(edge * true_edge, (1, 2)))

        return jax.vmap(one)(mrfs, scores, multipliers, labels)
