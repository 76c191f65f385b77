"""Binary labels with a score for each pair (Finley and Joachims, section 2.1)."""

import dataclasses
import functools
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jssvm.runtime.arrays import finite
from jssvm.runtime.options import require
from jssvm.runtime.pytree import pytree
from jssvm.structures.base import MRF, Marginals, as_scores, check_scores, inner
from jssvm.structures.binary_polytope import BinaryPolytope
from jssvm.structures.graph import PairwiseMRF


@pytree
class BinaryMRF(MRF):
    """score(y) = node·y + off·(1 − y) + yᵀ edge y, for y in {0, 1}ᴸ."""

    node: Array  # [L]
    edge: Array  # [L, L], strictly upper
    off: Array  # [L]

    @property
    def states(self) -> int:
        return 2

    @property
    def dense(self) -> bool:
        return True

    @property
    def cells(self) -> int:
        return 16 * self.edge.size  # the minimum cut has 2 vertices per label, and makes copies

    @property
    def entries(self) -> int:
        return len(self.node) * (len(self.node) + 1) // 2

    def indicators(self, labels: Array) -> Marginals:
        on = labels.astype(self.node.dtype)
        return Marginals(node=on, edge=jnp.triu(on[:, None] * on[None, :], 1))

    def value(self, marginals: Marginals) -> Array:
        nodes = inner(self.node, marginals.node) + inner(self.off, 1 - marginals.node)
        return nodes + inner(self.edge, marginals.edge)

    def gradient(self) -> Marginals:
        return Marginals(finite(self.node) - finite(self.off), finite(self.edge))

    def with_scores(self, node: Array, edge: Array) -> Self:
        return type(self)(node=node, edge=edge, off=jnp.zeros_like(self.off))

    def restricted(self, allowed: Array) -> Self:
        off, on = jnp.where(allowed, 0, -jnp.inf).astype(self.node.dtype).T
        return dataclasses.replace(self, node=self.node + on, off=self.off + off)

    def polytope(self, pairs: np.ndarray | None) -> BinaryPolytope:
        labels = len(self.node)
        every = np.transpose(np.triu_indices(labels, 1))
        return BinaryPolytope(labels, every if pairs is None else pairs)

    def as_pairwise(self, *, sparse: bool = False) -> PairwiseMRF:
        if sparse:
            edges = jnp.argwhere(self.edge != 0, size=len(self.node), fill_value=-1)
        else:
            edges = jnp.asarray(np.transpose(np.triu_indices(len(self.node), 1)))
        both_on = jnp.asarray(self.edge)[edges[:, 0], edges[:, 1]]
        tables = jnp.zeros((len(edges), 2, 2), both_on.dtype).at[:, 1, 1].set(both_on)
        return PairwiseMRF(jnp.stack([self.off, self.node], 1), edges.astype(jnp.int32), tables)


def binary_mrf(node: ArrayLike, edge: ArrayLike, *, off: ArrayLike | None = None) -> BinaryMRF:
    """Builds an MRF of L binary labels, with a score for each pair of them.

    A labelling y in {0, 1}ᴸ scores node·y + off·(1 − y) + yᵀ edge y (Finley and Joachims, section
    2.1).

    Args:
      node: The score of each label being on, of shape `[L]`. −∞ forces the label off.
      edge: The score of each pair of labels both being on, as a strictly upper triangular matrix
        `[L, L]`. −∞ forbids the pair.
      off: The score of each label being off, of shape `[L]`. The default is 0, and −∞ forces the
        label on.

    Returns:
      An MRF with the arrays `node`, `edge` and `off`, and the methods `score(labels)`,
        `indicators(labels)` and `value(marginals)`.

    Examples:
      >>> float(binary_mrf([1.0, 2.0], [[0.0, -4.0], [0.0, 0.0]]).score(jnp.array([1, 1])))
      -1.0
    """
    node, edge, off = as_scores(node, edge, 0.0 if off is None else off)
    require(
        node.ndim == 1 and node.size > 0 and edge.shape == node.shape * 2,
        f"node must be [L] and edge [L, L], not {node.shape} and {edge.shape}",
    )
    require(off.shape in ((), node.shape), f"off must be of shape {node.shape}, not {off.shape}")
    check_scores(node=node, edge=edge, off=off)
    require(
        jnp.all(jnp.tril(edge) == 0), "edge must be strictly upper triangular: use triu(edge, 1)"
    )
    return BinaryMRF(node=node, edge=jnp.triu(edge, 1), off=jnp.broadcast_to(off, node.shape))


def to_binary(mrf: MRF) -> tuple[BinaryMRF, Array]:
    """Converts an MRF with 2 states to the form of `binary_mrf`.

    Each edge's table t is rewritten as

        t₀₀ + (t₁₀ − t₀₀) yᵤ + (t₀₁ − t₀₀) yᵥ + (t₁₁ − t₁₀ − t₀₁ + t₀₀) yᵤyᵥ.

    The binary form can forbid only the edge state "both on". A score of −∞ for another edge state
    becomes a finite penalty that outweighs all other scores.

    Args:
      mrf: An MRF with 2 states.

    Returns:
      The binary MRF, and the constant that must be added to its scores to give those of `mrf`.
    """
    require(mrf.states == 2, f"to_binary needs 2 states, not {mrf.states}")
    return _to_binary(mrf)


@functools.singledispatch
def _to_binary(mrf: Any) -> tuple[BinaryMRF, Array]:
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


@_to_binary.register
def _(mrf: BinaryMRF) -> tuple[BinaryMRF, Array]:
    return mrf, jnp.zeros((), mrf.node.dtype)
