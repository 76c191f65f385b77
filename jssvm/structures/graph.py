"""Graphs with K states per node, and a table of scores per edge."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jssvm.runtime.arrays import matmul
from jssvm.runtime.options import require
from jssvm.runtime.pytree import pytree
from jssvm.structures.base import MRF, Marginals, as_scores, check_scores
from jssvm.structures.table_polytope import TablePolytope


@pytree
class PairwiseMRF(MRF):
    """score(y) = Σᵥ node[v, yᵥ] + Σₑ edge[e, yᵤ, yᵥ], with (u, v) = edges[e] and y in {0..K−1}ⱽ."""

    node: Array  # [V, K]
    edges: Array  # [E, 2] of integers; a row of −1 is padding
    edge: Array  # [E, K, K], or [K, K] shared by all edges

    @property
    def states(self) -> int:
        return self.node.shape[1]

    @property
    def acyclic(self) -> bool:
        return not len(self.edges)

    @property
    def cells(self) -> int:
        return self.node.size + len(self.edges) * self.states**2

    @property
    def entries(self) -> int:
        return 2 * len(self.node) + min(2 * len(self.edges), self.edge.size)

    @property
    def present(self) -> Array:
        """[E]: which edges are not padding."""
        return self.edges[:, 0] >= 0

    @property
    def shared(self) -> bool:
        """Whether all edges use one table."""
        return self.edge.ndim == 2

    def end_states(self, labels: Array) -> tuple[Array, Array]:
        """The states [E] at the first and at the second end of each edge."""
        return labels[self.edges[:, 0]], labels[self.edges[:, 1]]

    def indicators(self, labels: Array) -> Marginals:
        states, dtype = self.node.shape[1], self.node.dtype
        first, second = (jax.nn.one_hot(y, states, dtype=dtype) for y in self.end_states(labels))
        first = first * self.present[:, None]
        edge = matmul(first.T, second) if self.shared else first[:, :, None] * second[:, None, :]
        return Marginals(node=jax.nn.one_hot(labels, states, dtype=dtype), edge=edge)

    def score(self, labels: Array) -> Array:
        labels = labels.astype(jnp.int32)
        first, second = self.end_states(labels)
        which = () if self.shared else (jnp.arange(len(self.edges)),)
        nodes = self.node[jnp.arange(len(labels)), labels]
        return nodes.sum() + jnp.where(self.present, self.edge[*which, first, second], 0).sum()

    def with_scores(self, node: Array, edge: Array) -> Self:
        return type(self)(node=node, edges=self.edges, edge=edge)

    def restricted(self, allowed: Array) -> Self:
        return self.with_scores(jnp.where(allowed, self.node, -jnp.inf), self.edge)

    def polytope(self, pairs: np.ndarray | None) -> TablePolytope:
        return TablePolytope()

    def as_pairwise(self, *, sparse: bool = False) -> Self:
        return self

    def as_forest(self) -> "PairwiseMRF":
        return self if self.acyclic else ForestMRF(self.node, self.edges, self.edge)


@pytree
class ForestMRF(PairwiseMRF):
    """A pairwise MRF known to have no cycle, so that exact inference is dynamic programming."""

    @property
    def acyclic(self) -> bool:
        return True


@pytree
class AttractiveMRF(PairwiseMRF):
    """A pairwise MRF whose edges are known to favour agreement, as `inference.graph_cut` needs."""

    @property
    def attractive(self) -> bool:
        return True


def pairwise_mrf(
    node: ArrayLike,
    edges: ArrayLike,
    edge: ArrayLike,
    *,
    forest: bool = False,
    attractive: bool = False,
) -> PairwiseMRF:
    """Builds an MRF over any graph of V nodes with K states, and a table of scores per edge.

        score(y) = Σᵥ node[v, yᵥ] + Σₑ edge[e, yᵤ, yᵥ],  where (u, v) = edges[e]

    Args:
      node: The score of each node in each state, of shape `[V, K]`. −∞ forbids a state, so a node
        with fewer states has −∞ for the others.
      edges: Pairs of node indices, of shape `[E, 2]`. A row of −1 is padding, and the scores of a
        repeated edge add up.
      edge: The edge scores, indexed by the states of the first and the second node. They are a
        table for each edge, `[E, K, K]`, or one shared table `[K, K]`. −∞ forbids a pair of states.
      forest: Declares that the graph has no cycle, so that `inference.exact` uses `tree`.
      attractive: Declares that every edge favours agreement, so that `inference.exact` can use
        `graph_cut` under `jit` and `vmap`.

    Returns:
      An MRF with the arrays `node`, `edges` and `edge`, and the methods `score(labels)`,
        `indicators(labels)` and `value(marginals)`.
    """
    node, edge = as_scores(node, edge)
    edges = jnp.asarray(edges)
    require(node.ndim == 2 and node.size > 0, f"node must be [V, K], not {node.shape}")
    if edges.size == 0:
        edges = jnp.zeros((0, 2), jnp.int32)
    require(
        edges.ndim == 2 and edges.shape[1] == 2 and jnp.issubdtype(edges.dtype, jnp.integer),
        f"edges must be [E, 2] integers, not {edges.shape} of {edges.dtype}",
    )
    nodes, states = node.shape
    table = (states, states)
    require(
        edge.shape in (table, (len(edges), *table)),
        f"edge must be of shape {(len(edges), *table)} or {table}, not {edge.shape}",
    )
    check_scores(node=node, edge=edge)
    edges = edges.astype(jnp.int32)
    padding = jnp.all(edges == -1, axis=1)
    inside = jnp.all((edges >= 0) & (edges < nodes), axis=1)
    require(jnp.all(padding | inside), f"edges must name nodes 0 to {nodes - 1}")
    require(
        jnp.all(padding | (edges[:, 0] != edges[:, 1])),
        "edges holds a self-loop: add its scores to the node instead",
    )
    kind = ForestMRF if forest else AttractiveMRF if attractive else PairwiseMRF
    return kind(node=node, edges=edges, edge=edge)
