"""The k best labellings."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from jssvm.inference.algorithms.enumeration import restore, split_in_thirds
from jssvm.inference.algorithms.reach import require_mrf
from jssvm.inference.oracle import STEPS
from jssvm.runtime.options import check
from jssvm.structures import MRF, ChainMRF
from jssvm.structures.segments import SegmentChain


def top_k(mrf: MRF, k: int) -> tuple[Array, Array]:
    """Finds the k labellings with the highest scores.

    Args:
      mrf: A chain, a chain of segments, or any MRF with at most 2²⁶ labellings. A chain's padding
        nodes are left in state 0.
      k: The number of labellings. Each new value compiles a new program.

    Returns:
      The labellings, of shape `[k, V]`, and their scores, of shape `[k]`, best first. If fewer than
        k labellings are allowed, the remaining scores are −∞ and their labels are meaningless.

    Raises:
      ValueError: If the MRF is not a chain and has more than 2²⁶ labellings.
    """
    check(STEPS, k=k)
    return jax.jit(_top_k, static_argnums=1)(mrf, int(k))


def _largest(scores: Array, k: int) -> tuple[Array, tuple[Array, ...]]:
    """Up to k of the largest scores, and their indices along each axis."""
    values, flat = jax.lax.top_k(scores.ravel(), min(k, scores.size))
    return values, jnp.unravel_index(flat, scores.shape)


@functools.singledispatch
def _top_k(mrf: MRF, k: int) -> tuple[Array, Array]:
    """Enumerates one third of the nodes at a time, keeping the k choices with the best maxima."""
    require_mrf(mrf)
    thirds = split_in_thirds(mrf)
    _, (first,) = _largest(thirds.reduce_others(), k)
    _, (parent, second) = _largest(jax.vmap(thirds.reduce_third)(first), k)
    first = first[parent]
    scores, (parent, third) = _largest(jax.vmap(thirds.row)(first, second), k)
    labels, missing = thirds.labels(first[parent], second[parent], third), (0, k - len(scores))
    scores = jnp.pad(restore(scores), missing, constant_values=-jnp.inf)
    return jnp.pad(labels, (missing, (0, 0))), scores


_top_k.register(SegmentChain, SegmentChain.top_k)


@_top_k.register
def _along_chain(mrf: ChainMRF, k: int) -> tuple[Array, Array]:
    """Viterbi's algorithm with the k best prefixes [K, k] for each state."""
    states = mrf.node.shape[1]
    idle = ~mrf.present & jnp.all(mrf.node[1:] == 0, axis=1)
    padding = jnp.cumsum(~idle[::-1])[::-1] == 0
    node = jnp.where(padding[:, None] & (jnp.arange(states) > 0), -jnp.inf, mrf.node[1:])

    def extend(prefixes: Array, inputs: tuple) -> tuple[Array, Array]:
        node, present, table = inputs
        table = jnp.where(present, mrf.edge if mrf.shared else table, 0)
        best, source = jax.lax.top_k((table.T[:, :, None] + prefixes).reshape(states, -1), k)
        return node[:, None] + best, source.ravel()

    def retrace(entries: Array, source: Array) -> tuple[Array, Array]:
        return source[entries], entries

    start = jnp.where(jnp.arange(k) == 0, mrf.node[0][:, None], -jnp.inf)
    inputs = (node, mrf.present, None if mrf.shared else mrf.edge)
    prefixes, sources = jax.lax.scan(extend, start, inputs)
    scores, last = jax.lax.top_k(prefixes.ravel(), k)
    first, later = jax.lax.scan(retrace, last, sources, reverse=True)
    return jnp.concatenate([first[None], later]).T // k, scores
