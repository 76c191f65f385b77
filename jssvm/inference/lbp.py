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
    """Max-product belief propagation (Pearl, 1988). With the defaults it is exact on forests.

    Nodes are then labelled one by one, outwards from a root, each taking the states of labelled
    neighbours in place of their messages. Labelling them independently would mix tied optima.

    Args:
      damping: the share of the old message in the new one.
      iterations: how often every message is updated.

    The defaults are 0.5 and 30, but a graph with fewer edges than nodes, as every forest has, gets
    no damping and enough iterations for a message to cross it.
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
