"""Local search: change the one label that raises the score most, until none does."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from jssvm.inference.algorithms.graph import any_at_nodes, couplings, facing_scores
from jssvm.inference.oracle import named_oracle
from jssvm.inference.result import Inference, from_labels
from jssvm.runtime.arrays import finite, matmul
from jssvm.structures import MRF, BinaryMRF, PairwiseMRF
from jssvm.structures.table_polytope import sum_at_nodes

# A gain within this many rounding errors of 0 counts as a tie. Moving on a tie could cycle forever.
_ROUNDINGS = 4


@named_oracle(proves=False)
@jax.jit
def greedy(mrf: MRF) -> Inference:
    """Finds a labelling that no change of a single node improves.

    In a binary MRF, all labels start off unless they are forced on. Each step makes the best flip,
    which may turn a label off again (Finley and Joachims, section 2.2).

    In an MRF with K states, each node starts in the state with its best node score. Each step moves
    every node that gains more than all of its neighbours. On a complete graph, that is the single
    best move.

    Args:
      mrf: Any MRF.

    Returns:
      A local optimum, with a bound of +∞.
    """
    return from_labels(mrf, improve(mrf), optimal=False)


@functools.singledispatch
def improve(mrf: MRF, labels: Array | None = None) -> Array:
    """Makes greedy moves from `labels` to a local optimum.

    For a binary MRF, `labels` must not be a forbidden labelling.
    """
    return improve(mrf.as_pairwise(), labels)


@improve.register
def _flip_labels(mrf: BinaryMRF, labels: Array | None = None) -> Array:
    labels = mrf.off == -jnp.inf if labels is None else labels
    size, dtype = len(labels), mrf.node.dtype
    pair = couplings(mrf)
    # Replace −∞ by a finite number, so that one matrix product gives the gains without 0 × −∞.
    lowest = jnp.finfo(dtype).min / (2 * size + 2)
    bias, pair = jnp.maximum(mrf.node, lowest) - jnp.maximum(mrf.off, lowest), pair.clip(lowest)
    noise = _ROUNDINGS * jnp.finfo(dtype).eps

    def flip(carry: tuple) -> tuple:
        on, _, steps = carry
        gain = (1 - 2 * on) * (bias + matmul(on, pair)) - noise * jnp.abs(bias)
        chosen = (jnp.arange(size) == gain.argmax()) & (gain > 0)
        return jnp.where(chosen, 1 - on, on), chosen.any(), steps + 1

    start = (labels.astype(dtype), True, 0)
    return jax.lax.while_loop(lambda c: c[1] & (c[2] < size * size), flip, start)[0].astype(
        jnp.int32
    )


@improve.register
def _move_states(mrf: PairwiseMRF, labels: Array | None = None) -> Array:
    """Prefers moves that use fewer forbidden edge states to moves that only raise the score."""
    if labels is None or not len(mrf.edges):
        labels = mrf.node.argmax(axis=1)
    labels = labels.astype(jnp.int32)
    if not len(mrf.edges):
        return labels
    nodes = jnp.arange(len(labels))
    noise = _ROUNDINGS * jnp.finfo(mrf.node.dtype).eps

    def move(carry: tuple) -> tuple:
        labels, _, steps = carry
        facing = facing_scores(mrf, labels)
        local = finite(mrf.node) + sum_at_nodes(mrf, finite(facing))
        clashes = sum_at_nodes(mrf, (facing == -jnp.inf).astype(local.dtype))
        clashes = jnp.where(mrf.node == -jnp.inf, jnp.inf, clashes)
        local = jnp.where(clashes == clashes.min(axis=1, keepdims=True), local, -jnp.inf)
        best = local.max(axis=1)
        gain = best - local[nodes, labels] - noise * jnp.abs(best)

        mine, index = gain[mrf.edges], mrf.edges
        theirs = mine[:, ::-1]
        beaten = (theirs > mine) | ((theirs == mine) & (index[:, ::-1] < index))
        moving = (gain > 0) & ~any_at_nodes(mrf, beaten)
        states = local.argmax(axis=1).astype(labels.dtype)
        return jnp.where(moving, states, labels), moving.any(), steps + 1

    most_steps = 10 * mrf.node.size
    return jax.lax.while_loop(lambda c: c[1] & (c[2] < most_steps), move, (labels, True, 0))[0]
