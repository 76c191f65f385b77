"""Belief propagation with parallel updates, and decoding a labelling from its messages."""

import jax
import jax.numpy as jnp
from jax import Array

from jssvm.inference.algorithms import graph
from jssvm.inference.algorithms.lanes import batch_last
from jssvm.inference.oracle import STEPS
from jssvm.runtime.arrays import finite
from jssvm.runtime.options import BELOW_ONE, NONE
from jssvm.runtime.semiring import Reduce, normalise
from jssvm.structures import PairwiseMRF
from jssvm.structures.table_polytope import ends, sum_at_nodes

OPTIONS = {"damping": BELOW_ONE | NONE, "iterations": STEPS | NONE}
_LOOPY_DAMPING = 0.5  # without damping, parallel updates oscillate on short cycles
_LOOPY_ITERATIONS = 30  # a fixed number, because on a loopy graph messages may never converge


def _schedule(
    degree: Array, damping: float | None, iterations: int | None
) -> tuple[Array | float, Array | int]:
    """Fills in the defaults for a graph whose nodes have the given degrees."""
    nodes = jnp.sum(degree > 0)
    sparse = degree.sum() < 2 * nodes
    crossing = jnp.maximum(sparse * nodes, _LOOPY_ITERATIONS)
    return (
        jnp.where(sparse, 0.0, _LOOPY_DAMPING) if damping is None else damping,
        crossing if iterations is None else iterations,
    )


def binary_messages(
    gain: Array, pair: Array, damping: float | None, iterations: int | None
) -> Array:
    """[L, L]: max-product messages [from, to], as the score of on minus that of off.

    A label whose other terms sum to c sends max(0, c + w) − max(0, c) along an edge of score w.
    """
    old_share, count = _schedule(jnp.sum(pair != 0, axis=0), damping, iterations)
    propagate = batch_last(_propagate_binary, cpu_lanes=16)
    gain, pair = jax.lax.stop_gradient((gain, pair))
    return propagate(gain, pair, jnp.asarray(old_share, gain.dtype), jnp.asarray(count))


def _propagate_binary(gain: Array, pair: Array, damping: Array, count: Array) -> Array:
    """The loop of `binary_messages`, for arguments with any batch axes last."""

    def update(step: Array, sent: Array) -> Array:
        cavity = (gain + sent.sum(axis=0))[:, None] - sent.swapaxes(0, 1)
        new = jnp.where(pair > 0, jnp.clip(cavity + pair, 0, pair), jnp.clip(-cavity, pair, 0))
        share = jnp.where(step < count, damping, 1)
        return share * sent + (1 - share) * new

    return jax.lax.fori_loop(0, count.max(), update, jnp.zeros_like(pair))


def decode_binary(gain: Array, pair: Array, sent: Array) -> Array:
    """[L]: labels from `binary_messages`, each decided after one of its neighbours."""
    nodes = jnp.arange(len(gain))

    def visit(waiting: Array, _: None) -> tuple[Array, Array]:
        # 2 marks a label beside a visited one, 1 any other that is waiting, and 0 a visited one.
        node = waiting.argmax()
        return jnp.where(
            nodes == node, 0, waiting.clip(2 * (pair[node] != 0) * (waiting > 0))
        ), node

    def label(belief: Array, node: Array) -> tuple[Array, Array]:
        on = belief[node] > 0
        return belief - sent[node] + jnp.where(on, pair[node], 0), on

    _, order = jax.lax.scan(visit, jnp.ones_like(nodes), length=len(nodes))
    _, on = jax.lax.scan(label, gain + sent.sum(axis=0), order)
    return on[jnp.argsort(order)]


def messages(
    mrf: PairwiseMRF, reduce: Reduce, damping: float | None, iterations: int | None
) -> Array:
    """[E, 2, K]: the message that each edge sends to each of its ends."""
    degree = sum_at_nodes(mrf, jnp.ones_like(mrf.edges))
    old_share, count = _schedule(degree, damping, iterations)
    old_share = jnp.asarray(old_share, mrf.node.dtype)

    def update(_: Array, received: Array) -> Array:
        cavity = cavities(mrf, received)
        to_first = reduce(mrf.edge + cavity[:, 1, None, :], 2)
        to_second = reduce(mrf.edge + cavity[:, 0, :, None], 1)
        new = normalise(jnp.stack([to_first, to_second], axis=1))
        return old_share * finite(received) + (1 - old_share) * new

    return jax.lax.fori_loop(0, count, update, jnp.zeros_like(mrf.node[mrf.edges]))


def beliefs(mrf: PairwiseMRF, received: Array) -> Array:
    """[V, K]: each node's scores plus the messages [E, 2, K] that it received."""
    return mrf.node + sum_at_nodes(mrf, received)


def cavities(mrf: PairwiseMRF, received: Array) -> Array:
    """[E, 2, K]: the belief at each end of each edge, without that edge's message.

    A message of −∞ is not subtracted, which avoids ∞ − ∞. That state is impossible in any case.
    """
    return beliefs(mrf, received)[mrf.edges] - finite(received)


def decode(mrf: PairwiseMRF, received: Array) -> Array:
    """Decodes labels [V] breadth-first. Nodes that share no edge are labelled in the same step."""
    depth, index = _depths(mrf)[mrf.edges], mrf.edges
    follows = (depth[:, ::-1] < depth) | ((depth[:, ::-1] == depth) & (index[:, ::-1] < index))

    def label_ready(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        labels, done = carry
        ready = ~done & ~graph.any_at_nodes(mrf, follows & ~done[index[:, ::-1]])
        heard = jnp.where(follows[:, :, None], graph.facing_scores(mrf, labels), received)
        states = beliefs(mrf, heard).argmax(axis=1).astype(labels.dtype)
        return jnp.where(ready, states, labels), done | ready

    start = (jnp.zeros(len(mrf.node), jnp.int32), jnp.zeros(len(mrf.node), bool))
    return jax.lax.while_loop(lambda carry: ~carry[1].all(), label_ready, start)[0]


def _depths(mrf: PairwiseMRF) -> Array:
    """[V]: each node's distance from the first node of its component."""

    def spread(carry: tuple) -> tuple:
        root, depth, _ = carry
        lowest = root.at[ends(mrf)].min(root[mrf.edges[:, ::-1]], mode="drop")
        # All nodes pass on the lowest index that they know, which travels one edge a step.
        changed = lowest < root
        return lowest, jnp.where(changed, depth.max() + 1, depth), changed.any()

    nodes = jnp.arange(len(mrf.node))
    return jax.lax.while_loop(lambda c: c[2], spread, (nodes, jnp.zeros_like(nodes), True))[1]
