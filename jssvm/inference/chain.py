"""Dynamic programming along a chain."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jssvm.inference.semiring import Reduce, maximum
from jssvm.mrf import ChainMRF, finite


def forward(mrf: ChainMRF, reduce: Reduce) -> tuple[Array, Array]:
    """The forward pass: prefix[t, k] reduces the scores of nodes 0 to t, with node t in state k.

    Returns the prefixes [T, K], each up to a constant, and the reduction over all labellings.
    """
    return _forward(mrf, reduce, lambda prefix, table: reduce(prefix[:, None] + table, 0))


def _forward(
    mrf: ChainMRF, reduce: Reduce, send: Callable[[Array, Array], Array]
) -> tuple[Array, Array]:
    def step(prefix: Array, inputs: tuple) -> tuple[Array, tuple[Array, Array]]:
        node, present, table = inputs
        # Taking out the total keeps a long chain precise, and is all that a missing edge does.
        total = reduce(prefix, 0)
        message = send(prefix - finite(total), mrf.edge if mrf.shared else table)
        return node + jnp.where(present, message, 0), (prefix, total)

    inputs = (mrf.node[1:], mrf.present, None if mrf.shared else mrf.edge)
    last, (prefixes, totals) = jax.lax.scan(step, mrf.node[0], inputs)
    return jnp.concatenate([prefixes, last[None]]), totals.sum() + reduce(last, 0)


def viterbi(mrf: ChainMRF) -> Array:
    """[T]: the best labelling.

    It stores no back-pointers. They take an argmax for every state, and only one is ever followed.
    """
    prefixes, _ = forward(mrf, maximum)

    def step(following: Array, inputs: tuple) -> tuple[Array, Array]:
        prefix, present, table = inputs
        column = (mrf.edge if mrf.shared else table).T[following]
        state = jnp.argmax(prefix + jnp.where(present, column, 0))
        return state, state

    last = prefixes[-1].argmax()
    inputs = (prefixes[:-1], mrf.present, None if mrf.shared else mrf.edge)
    return jnp.append(jax.lax.scan(step, last, inputs, reverse=True)[1], last)
