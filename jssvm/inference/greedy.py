"""Local search: change the one label that raises the score most, until none does."""

import jax
import jax.numpy as jnp
from jax import Array

from jssvm.inference.graph import any_at_nodes, couplings, facing_scores
from jssvm.inference.result import Inference, from_labels
from jssvm.runtime.arrays import finite, matmul
from jssvm.structures import MRF, BinaryMRF, PairwiseMRF
from jssvm.structures.table_polytope import sum_at_nodes

# A gain within this many roundings of zero is a tie. Moving on one could go round in circles.
_ROUNDINGS = 4


@jax.jit
def greedy(mrf: MRF) -> Inference:
    """A labelling that no change of one node improves (Finley and Joachims, section 2.2).

    Binary labels start off, unless forced on, and the best flip is made at each step, on or off.
    Nodes with K states start at their best node score, and each step moves every node that gains
    more than all its neighbours; on a complete graph that is again the single best move.
    """
    start = mrf.off == -jnp.inf if isinstance(mrf, BinaryMRF) else mrf.node.argmax(axis=1)
    return from_labels(mrf, improve(mrf, start), optimal=False)


def improve(mrf: MRF, labels: Array) -> Array:
    """The local optimum that greedy moves reach from `labels`, which if binary must be allowed."""
    if isinstance(mrf, BinaryMRF):
        return _flip_labels(mrf, labels).astype(jnp.int32)
    if not len(mrf.edges):
        return mrf.node.argmax(axis=1).astype(jnp.int32)
    return _move_states(mrf, labels.astype(jnp.int32))


def _flip_labels(mrf: BinaryMRF, labels: Array) -> Array:
    size, dtype = len(labels), mrf.node.dtype
    pair = couplings(mrf)
    # Finite stand-ins for −∞: one product then finds the gains, and 0 times them is 0.
    lowest = jnp.finfo(dtype).min / (2 * size + 2)
    bias, pair = jnp.maximum(mrf.node, lowest) - jnp.maximum(mrf.off, lowest), pair.clip(lowest)
    noise = _ROUNDINGS * jnp.finfo(dtype).eps

    def flip(carry: tuple) -> tuple:
        on, _, steps = carry
        gain = (1 - 2 * on) * (bias + matmul(on, pair)) - noise * jnp.abs(bias)
        chosen = (jnp.arange(size) == gain.argmax()) & (gain > 0)
        return jnp.where(chosen, 1 - on, on), chosen.any(), steps + 1

    start = (labels.astype(dtype), True, 0)
    return jax.lax.while_loop(lambda c: c[1] & (c[2] < size * size), flip, start)[0]


def _move_states(mrf: PairwiseMRF, labels: Array) -> Array:
    """Moves that use fewer forbidden edge states come before those that only raise the score."""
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
