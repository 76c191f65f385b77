"""Dynamic programming along a chain."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jssvm.runtime.arrays import finite, matmul
from jssvm.runtime.semiring import Reduce, argmax, log_sum_exp, maximum
from jssvm.structures import ChainMRF

# The widest range of edge scores whose exponentials, and their gradients, are safe in float32.
_SAFE_RANGE = 30.0


def _forward(
    mrf: ChainMRF, reduce: Reduce, send: Callable[[Array, Array], Array] | None = None
) -> tuple[Array, Array, Array]:
    """The forward pass: `prefix[t, k]` reduces the scores of nodes 0 to t, with t in state k.

    Returns the first T − 1 prefixes [T − 1, K], the last prefix [K], and the reduction over all
    labellings. Each prefix is known up to a constant. `send(prefix, table)` optionally replaces the
    computation of a message with a faster one.
    """
    send = send or (lambda prefix, table: reduce(prefix[:, None] + table, 0))

    def step(prefix: Array, inputs: tuple) -> tuple[Array, tuple]:
        node, present, table = inputs
        # Subtracting the total keeps a long chain precise. Across a missing edge, only the total is
        # passed on.
        total = reduce(prefix, 0)
        message = send(prefix - finite(total), mrf.edge if mrf.shared else table)
        return node + jnp.where(present, message, 0), (prefix, total)

    inputs = (mrf.node[1:], mrf.present, None if mrf.shared else mrf.edge)
    last, (prefixes, totals) = jax.lax.scan(step, mrf.node[0], inputs)
    return prefixes, last, totals.sum() + reduce(last, 0)


def viterbi(mrf: ChainMRF) -> Array:
    """The best labelling [T].

    No back-pointers are stored: they cost an argmax per state, and only one per node is followed.
    """
    prefixes, last, _ = _forward(mrf, maximum)

    def step(following: Array, inputs: tuple) -> tuple[Array, Array]:
        prefix, present, table = inputs
        column = (mrf.edge if mrf.shared else table).T[following]
        state = argmax(prefix + jnp.where(present, column, 0))
        return state, state

    final = argmax(last)
    inputs = (prefixes, mrf.present, None if mrf.shared else mrf.edge)
    return jnp.append(jax.lax.scan(step, final, inputs, reverse=True)[1], final)


def max_beliefs(mrf: ChainMRF) -> tuple[Array, Array]:
    """The max-marginals [T, K], each node's up to a constant, and the best score."""
    tables = (mrf.edge if mrf.shared else mrf.edge[::-1]).swapaxes(-1, -2)
    edges = jnp.where(mrf.present[::-1, None], len(mrf.edges) - mrf.edges[::-1, ::-1], -1)
    *prefixes, best = _forward(mrf, maximum)
    *suffixes, _ = _forward(ChainMRF(mrf.node[::-1], edges, tables), maximum)
    return jnp.vstack(prefixes) - finite(mrf.node) + jnp.vstack(suffixes)[::-1], best


def log_partition(mrf: ChainMRF) -> Array:
    """log Σ exp score(y). If the edges share a table of moderate range, each step is a matmul."""

    def in_logs(mrf: ChainMRF) -> Array:
        return _forward(mrf, log_sum_exp)[2]

    def by_products(mrf: ChainMRF) -> Array:
        peak = jax.lax.stop_gradient(mrf.edge.max())
        # Under `vmap` both branches may run, so this one must stay finite for any table.
        weights = jnp.exp(jnp.where(moderate, mrf.edge - peak, 0))

        def send(prefix: Array, _: Array) -> Array:
            total = matmul(jnp.exp(prefix), weights)
            return jnp.log(jnp.where(total > 0, total, 1)) + finite(peak)

        return _forward(mrf, log_sum_exp, send)[2]

    if not mrf.shared:
        return in_logs(mrf)
    moderate = mrf.edge.min() > mrf.edge.max() - _SAFE_RANGE
    # Without the checkpoint, a gradient would store the slow branch's [T, K, K] even when unused.
    return jax.lax.cond(moderate, by_products, jax.checkpoint(in_logs), mrf)
