"""Loopy belief propagation, with all messages updated at once."""

import functools
from typing import Any

import jax
from jax import Array

from jssvm.inference.algorithms import graph
from jssvm.inference.algorithms.propagation import (
    OPTIONS,
    binary_messages,
    decode,
    decode_binary,
    messages,
)
from jssvm.inference.oracle import named_oracle
from jssvm.inference.result import Inference, from_labels
from jssvm.runtime.semiring import maximum
from jssvm.structures import MRF, BinaryMRF


@named_oracle(proves=False, fractional=False, **OPTIONS)
@jax.jit
def lbp(mrf: MRF, *, damping: float | None = None, iterations: int | None = None) -> Inference:
    """Finds a labelling by max-product loopy belief propagation (Pearl, 1988).

    All messages are updated at once. The nodes are then labelled outwards from a root, and each
    node uses the states of its labelled neighbours in place of their messages. Labelling the nodes
    independently could mix two tied optima.

    A graph with fewer edges than connected nodes, such as any forest, has other defaults: no
    damping, and enough iterations for a message to cross it. So the defaults are exact on forests.

    Args:
      mrf: Any MRF.
      damping: The weight of the old message in each update, from 0 to below 1. The default is 0.5.
      iterations: How many times every message is updated. The default is 30.

    Returns:
      A labelling, with a bound of +∞.
    """
    return from_labels(mrf, _propagate(mrf, damping, iterations), optimal=False)


@functools.singledispatch
def _propagate(mrf: Any, damping: float | None, iterations: int | None) -> Array:
    if not len(mrf.edges):
        return mrf.node.argmax(axis=1)
    merged = graph.merge_repeats(mrf)
    return decode(merged, messages(merged, maximum, damping, iterations))


@_propagate.register
def _(mrf: BinaryMRF, damping: float | None, iterations: int | None) -> Array:
    forced, gain = graph.free_gains(mrf)
    pair = graph.couplings(mrf)
    return forced | decode_binary(gain, pair, binary_messages(gain, pair, damping, iterations))
