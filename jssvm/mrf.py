"""The vocabulary: Markov random fields, their marginals, and score = ⟨θ, μ⟩.

Everything here describes one example; batch with `jax.vmap`. A score of −∞ forbids a state, and
0 × −∞ counts as 0.
"""

from typing import Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jssvm.pytree import pytree


def matmul(a: Array, b: Array) -> Array:
    """`a @ b` in full precision: accelerators round the default product too far for a bound."""
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def finite(scores: Array) -> Array:
    """The scores with 0 in place of −∞."""
    return jnp.where(scores == -jnp.inf, 0, scores)


def _inner(scores: Array, marginals: Array) -> Array:
    return jnp.sum(jnp.where(marginals != 0, scores, 0) * marginals)


@pytree
class Marginals:
    """μ: indicators of a labelling, or fractions for a point of the local polytope.

    Each field has the shape of the MRF's scores of that name. Where all edges share one table,
    `edge` is therefore the sum of their marginals.
    """

    node: Array  # [L] or [V, K]
    edge: Array  # [L, L], [E, K, K] or [K, K]


def _allowed_inner(node: Array, edge: Array, marginals: Marginals) -> Array:
    # As a product, edge scores that all examples share are never copied for each.
    return jnp.sum(finite(node) * marginals.node) + matmul(
        marginals.edge.ravel(), finite(edge).ravel()
    )


@pytree
class BinaryMRF:
    """score(y) = node·y + off·(1 − y) + yᵀ edge y, for y in {0, 1}ᴸ."""

    node: Array  # [L]
    edge: Array  # [L, L], strictly upper
    off: Array  # [L]

    def indicators(self, labels: Array) -> Marginals:
        """The marginals of the labelling `labels` [L]."""
        on = labels.astype(self.node.dtype)
        return Marginals(node=on, edge=jnp.triu(on[:, None] * on[None, :], 1))

    def value(self, marginals: Marginals) -> Array:
        """⟨θ, μ⟩."""
        nodes = _inner(self.node, marginals.node) + _inner(self.off, 1 - marginals.node)
        return nodes + _inner(self.edge, marginals.edge)

    def score(self, labels: Array) -> Array:
        """The score of the labelling `labels` [L]; −∞ if it is forbidden."""
        return self.value(self.indicators(labels))

    def allowed_score(self, labels: Array) -> Array:
        """`score` of a labelling known to be allowed. Under `vmap` it is one matrix product."""
        on, off = labels.astype(self.node.dtype), finite(self.off)
        return jnp.sum(on * (finite(self.node) - off + matmul(on, finite(self.edge)))) + off.sum()

    def allowed_value(self, marginals: Marginals) -> Array:
        """`value` of allowed marginals, less its constant, so it takes their differences too."""
        return _allowed_inner(self.node - finite(self.off), self.edge, marginals)

    def with_scores(self, node: Array, edge: Array) -> Self:
        """The same graph under other scores."""
        return type(self)(node=node, edge=edge, off=jnp.zeros_like(self.off))


@pytree
class PairwiseMRF:
    """score(y) = Σᵥ node[v, yᵥ] + Σₑ edge[e, yᵤ, yᵥ], with (u, v) = edges[e] and y in {0..K−1}ⱽ."""

    node: Array  # [V, K]
    edges: Array  # [E, 2] of integers; a row of −1 is padding
    edge: Array  # [E, K, K], or [K, K] shared by all edges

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
        """The marginals of the labelling `labels` [V]."""
        states, dtype = self.node.shape[1], self.node.dtype
        first, second = (jax.nn.one_hot(y, states, dtype=dtype) for y in self.end_states(labels))
        first = first * self.present[:, None]
        edge = matmul(first.T, second) if self.shared else first[:, :, None] * second[:, None, :]
        return Marginals(node=jax.nn.one_hot(labels, states, dtype=dtype), edge=edge)

    def value(self, marginals: Marginals) -> Array:
        """⟨θ, μ⟩."""
        return _inner(self.node, marginals.node) + _inner(self.edge, marginals.edge)

    def score(self, labels: Array) -> Array:
        """The score of the labelling `labels` [V]; −∞ if it is forbidden."""
        labels = labels.astype(jnp.int32)
        first, second = self.end_states(labels)
        which = () if self.shared else (jnp.arange(len(self.edges)),)
        nodes = self.node[jnp.arange(len(labels)), labels]
        return nodes.sum() + jnp.where(self.present, self.edge[*which, first, second], 0).sum()

    allowed_score = score

    def allowed_value(self, marginals: Marginals) -> Array:
        """`value` of allowed marginals, or of a difference of them."""
        return _allowed_inner(self.node, self.edge, marginals)

    def with_scores(self, node: Array, edge: Array) -> Self:
        """The same graph under other scores."""
        return type(self)(node=node, edges=self.edges, edge=edge)


@pytree
class ForestMRF(PairwiseMRF):
    """A pairwise MRF known to have no cycle, so that exact inference is dynamic programming."""


@pytree
class ChainMRF(ForestMRF):
    """A forest whose edge t is (t, t + 1) or padding."""

    def end_states(self, labels: Array) -> tuple[Array, Array]:
        return labels[:-1], labels[1:]


MRF = BinaryMRF | PairwiseMRF


def _as_scores(*arrays: ArrayLike) -> list[Array]:
    converted = [jnp.asarray(array) for array in arrays]
    dtype = jnp.result_type(*converted, float)
    return [array.astype(jnp.promote_types(dtype, jnp.float32)) for array in converted]


def require(condition: ArrayLike, message: str) -> None:
    """Raises unless the condition holds. Traced values cannot be checked, and pass."""
    if not isinstance(condition, jax.core.Tracer) and not condition:
        raise ValueError(message)


def _check_scores(**named: Array) -> None:
    for name, scores in named.items():
        require(jnp.all(scores < jnp.inf), f"{name} holds NaN or +inf; only -inf is allowed")


def binary_mrf(node: ArrayLike, edge: ArrayLike, *, off: ArrayLike | None = None) -> BinaryMRF:
    """The MRF with score node·y + yᵀ edge y over y in {0, 1}ᴸ (Finley and Joachims, section 2.1).

    Args:
      node: [L], the score of each label being on; −∞ forces it off.
      edge: [L, L], strictly upper: the score of both labels being on; −∞ forbids the pair.
      off: [L], the score of each label being off, 0 by default; −∞ forces it on.

    >>> float(binary_mrf([1.0, 2.0], [[0.0, -4.0], [0.0, 0.0]]).score(jnp.array([1, 1])))
    -1.0
    """
    node, edge, off = _as_scores(node, edge, 0.0 if off is None else off)
    require(
        node.ndim == 1 and node.size > 0 and edge.shape == node.shape * 2,
        f"node must be [L] and edge [L, L], not {node.shape} and {edge.shape}",
    )
    require(off.shape in ((), node.shape), f"off must be {node.shape}, not {off.shape}")
    _check_scores(node=node, edge=edge, off=off)
    require(jnp.all(jnp.tril(edge) == 0), "edge must be strictly upper: use triu(edge, 1)")
    return BinaryMRF(node=node, edge=jnp.triu(edge, 1), off=jnp.broadcast_to(off, node.shape))


def pairwise_mrf(
    node: ArrayLike, edges: ArrayLike, edge: ArrayLike, *, forest: bool = False
) -> PairwiseMRF:
    """The MRF with K states a node and a table of scores an edge.

    Args:
      node: [V, K]. A node with fewer states scores the others −∞.
      edges: [E, 2] node indices. A row of −1 is padding, and repeated edges add up.
      edge: [E, K, K], indexed by the states of the first and the second end, or one [K, K] table.
      forest: a promise that the graph has no cycle, which lets `inference.exact` use `tree`.
    """
    node, edge = _as_scores(node, edge)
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
        f"edge must be {(len(edges), *table)} or {table}, not {edge.shape}",
    )
    _check_scores(node=node, edge=edge)
    edges = edges.astype(jnp.int32)
    padding = jnp.all(edges == -1, axis=1)
    inside = jnp.all((edges >= 0) & (edges < nodes), axis=1)
    require(jnp.all(padding | inside), f"edges must name nodes 0 to {nodes - 1}")
    require(
        jnp.all(padding | (edges[:, 0] != edges[:, 1])),
        "edges holds a self-loop: add its scores to the node instead",
    )
    return (ForestMRF if forest else PairwiseMRF)(node=node, edges=edges, edge=edge)


def chain_mrf(node: ArrayLike, edge: ArrayLike, *, length: ArrayLike | None = None) -> ChainMRF:
    """The pairwise MRF whose edges join each node to the next.

    Args:
      node: [T, K].
      edge: [K, K] indexed [from, to], or [T − 1, K, K].
      length: nodes from here on are padding: they have no edges and score 0.
    """
    (node,) = _as_scores(node)
    require(node.ndim == 2, f"node must be [T, K], not {node.shape}")
    steps = jnp.arange(len(node))
    real = steps < (len(node) if length is None else length)
    edges = jnp.where(real[1:, None], jnp.stack([steps[:-1], steps[1:]], axis=1), -1)
    mrf = pairwise_mrf(jnp.where(real[:, None], node, 0), edges, edge)
    return ChainMRF(node=mrf.node, edges=mrf.edges, edge=mrf.edge)


def to_binary(mrf: PairwiseMRF) -> tuple[BinaryMRF, Array]:
    """Reduces a two-state MRF to scores for "on" and "both on" (Finley and Joachims, section 2.1).

    A table t equals t₀₀ + (t₁₀ − t₀₀) yᵤ + (t₀₁ − t₀₀) yᵥ + (t₁₁ − t₁₀ − t₀₁ + t₀₀) yᵤyᵥ.
    Returns the binary MRF and the constant that its scores lack. The form cannot forbid an edge
    state other than "both on", so −∞ there becomes a penalty that outweighs all other scores.
    """
    require(mrf.node.shape[1] == 2, f"to_binary needs 2 states, not {mrf.node.shape[1]}")
    size = len(mrf.node)
    tables = jnp.where(mrf.present[:, None, None], mrf.edge, 0)
    spread = jnp.abs(finite(tables)).sum() + jnp.abs(finite(mrf.node)).sum()
    penalised = jnp.where(tables == -jnp.inf, -jnp.where(spread > 0, 3 * spread, 1), tables)
    t00, t01, t10 = penalised[:, 0, 0], penalised[:, 0, 1], penalised[:, 1, 0]
    u, v = mrf.edges.T
    off = finite(mrf.node[:, 0])
    node = (mrf.node[:, 1] - off).at[u].add(t10 - t00).at[v].add(t01 - t00)
    edge = jnp.zeros((size, size), node.dtype)
    edge = edge.at[jnp.minimum(u, v), jnp.maximum(u, v)].add(tables[:, 1, 1] - t10 - t01 + t00)
    return BinaryMRF(node=node, edge=edge, off=mrf.node[:, 0] - off), off.sum() + t00.sum()
