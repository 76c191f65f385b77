"""Chains: graphs that join each node to the next."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jssvm.runtime.options import require
from jssvm.runtime.pytree import pytree
from jssvm.structures.base import as_scores
from jssvm.structures.graph import ForestMRF, pairwise_mrf


@pytree
class ChainMRF(ForestMRF):
    """A forest whose edge t is (t, t + 1) or padding."""

    @property
    def is_chain(self) -> bool:
        return True

    def end_states(self, labels: Array) -> tuple[Array, Array]:
        return labels[:-1], labels[1:]


def chain_mrf(node: ArrayLike, edge: ArrayLike, *, length: ArrayLike | None = None) -> ChainMRF:
    """The pairwise MRF whose edges join each node to the next.

    Args:
      node: [T, K].
      edge: [K, K] indexed [from, to], or [T − 1, K, K].
      length: nodes from here on are padding: they have no edges and score 0.
    """
    (node,) = as_scores(node)
    require(node.ndim == 2, f"node must be [T, K], not {node.shape}")
    steps = jnp.arange(len(node))
    real = steps < (len(node) if length is None else length)
    edges = jnp.where(real[1:, None], jnp.stack([steps[:-1], steps[1:]], axis=1), -1)
    mrf = pairwise_mrf(jnp.where(real[:, None], node, 0), edges, edge)
    return ChainMRF(node=mrf.node, edges=mrf.edges, edge=mrf.edge)
