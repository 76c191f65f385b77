"""Taking the padding nodes out of an MRF, wherever they lie, without changing its shape."""

import dataclasses
import functools
from typing import Any

import jax.numpy as jnp
from jax import Array

from jssvm.runtime.options import require
from jssvm.structures.argmax import Argmax
from jssvm.structures.base import MRF
from jssvm.structures.binary import BinaryMRF
from jssvm.structures.chain import ChainMRF
from jssvm.structures.segments import SegmentChain


@functools.singledispatch
def without_padding(mrf: Any, real: Array) -> tuple[Any, Array]:
    """The MRF in which only the `real` [nodes] have scores or edges, and its order of nodes."""
    edges = jnp.where(real[mrf.edges].all(axis=1, keepdims=True), mrf.edges, -1)
    node = jnp.where(real[:, None], mrf.node, 0)
    return dataclasses.replace(mrf, node=node, edges=edges), jnp.arange(len(real))


@without_padding.register
def _(mrf: Argmax, real: Array) -> tuple[Argmax, Array]:
    return mrf, jnp.arange(len(real))  # only its own argmax knows what padding means


@without_padding.register
def _(mrf: BinaryMRF, real: Array) -> tuple[MRF, Array]:
    node, off = jnp.where(real, mrf.node, 0), jnp.where(real, mrf.off, 0)
    return BinaryMRF(node, jnp.where(real[:, None] & real, mrf.edge, 0), off), jnp.arange(len(real))


@without_padding.register
def _(mrf: ChainMRF, real: Array) -> tuple[MRF, Array]:
    """Moves the real nodes to the front, each with the edge that led into it."""
    past_length = jnp.cumsum(mrf.present[::-1])[::-1] == 0
    erased = jnp.any(past_length & real[1:]) & jnp.any(real[1:] & ~real[:-1])
    require(
        ~erased,
        "a labelled node lies past the chain's length: if the padding does not come last, leave "
        "length out",
    )
    order = jnp.argsort(~real, stable=True)
    into, kept = jnp.maximum(order[1:] - 1, 0), real[order]
    steps = jnp.arange(len(into))[:, None] + jnp.arange(2)
    edges = jnp.where((kept[1:] & jnp.asarray(mrf.present)[into])[:, None], steps, -1).astype(
        mrf.edges.dtype
    )
    node = jnp.where(kept[:, None], jnp.asarray(mrf.node)[order], 0)
    edge = mrf.edge if mrf.shared else jnp.asarray(mrf.edge)[into]
    return ChainMRF(jnp.where(erased, jnp.nan, node), edges, edge), order


@without_padding.register
def _(mrf: SegmentChain, real: Array) -> tuple[SegmentChain, Array]:
    steps = jnp.arange(len(real))
    require(jnp.all(real == (steps < mrf.length)), "the padding of segments must start at length")
    return mrf, steps
