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
    """Builds an MRF of T nodes with K states, in which each node is joined to the next.

    Args:
      node: The score of each node in each state, of shape `[T, K]`. −∞ forbids a state.
      edge: The transition scores, indexed `[from, to]`. They are one table `[K, K]`, or a table for
        each step, `[T − 1, K, K]`. −∞ forbids a transition.
      length: The number of real nodes, which may be traced. Later nodes are padding: they have no
        edges, and score 0. By default all nodes are real.

    Returns:
      An MRF like that of `pairwise_mrf`.
    """
    (node,) = as_scores(node)
    require(node.ndim == 2, f"node must be [T, K], not {node.shape}")
    steps = jnp.arange(len(node))
    real = steps < (len(node) if length is None else length)
    edges = jnp.where(real[1:, None], jnp.stack([steps[:-1], steps[1:]], axis=1), -1)
    mrf = pairwise_mrf(jnp.where(real[:, None], node, 0), edges, edge)
    return ChainMRF(node=mrf.node, edges=mrf.edges, edge=mrf.edge)
