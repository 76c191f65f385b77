"""Finds the labelling that maximises a function of its score and of a count, such as its errors.

Putting a node in a state adds that entry of `steps` [nodes, states] to the count. The true state
adds 0. Each search maximises worth(count, score − the true labelling's score). `worth` must not
decrease as the score rises, so only the best labelling for each count matters (Joachims, 2005).
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.inference.algorithms.enumeration import restore, split_in_thirds
from jssvm.runtime.arrays import finite
from jssvm.structures import MRF, ChainMRF

Worth = Callable[[Array, Array], Array]


def _allowed(worth: Worth, counts: Array, scores: Array) -> Array:
    return jnp.where(scores > -jnp.inf, worth(counts, scores), -jnp.inf)


def _gains(mrf: MRF, truth: Array) -> Array:
    """Each node score minus the true state's, [nodes, states], so that sums stay precise."""
    node = mrf.as_pairwise(sparse=True).node
    return node - finite(jnp.take_along_axis(node, truth[:, None], axis=1))


def of_one_node(mrf: MRF, truth: Array, steps: Array, worth: Worth) -> Array:
    """The best labelling [1] of a single node, found by trying each state."""
    return _allowed(worth, steps, _gains(mrf, truth)).argmax(axis=1)


def by_sorting(mrf: MRF, truth: Array, steps: Array, worth: Worth, *, fewer: int) -> Array:
    """The best labelling [nodes] of an MRF without edges, found by sorting the errors.

    Among errors with the same step, the best k are the k with the largest gains. A node's non-zero
    steps must all be equal. Across nodes the steps may have two sizes, and at most `fewer` nodes
    may have the rarer size.
    """
    gains, size = _gains(mrf, truth), steps.max(axis=1)
    right, wrong = (jnp.where(chosen, gains, -jnp.inf) for chosen in (steps == 0, steps > 0))
    gain, larger = wrong.max(axis=1) - right.max(axis=1), size == size.max()
    smaller = (size > 0) & ~larger
    rarer = jnp.where(larger.sum() < smaller.sum(), larger, smaller)

    def best_first(kind: Array, most: int) -> tuple[Array, Array, Array]:
        """The nodes of one kind, sorted by gain, and their cumulative steps and gains."""
        own = jnp.where(kind, gain, -jnp.inf)
        order = jnp.argsort(-own)[:most]
        return order, jnp.pad(size[order].cumsum(), (1, 0)), jnp.pad(own[order].cumsum(), (1, 0))

    orders, counts, sums = zip(best_first(rarer, fewer), best_first(~rarer, len(size)), strict=True)
    scores = right.max(axis=1).sum() + sums[0][:, None] + sums[1]
    values = _allowed(worth, counts[0][:, None] + counts[1], scores)
    errs = jnp.zeros(len(size), bool)
    for order, taken in zip(orders, jnp.unravel_index(values.argmax(), values.shape), strict=True):
        errs = errs.at[order].max(jnp.arange(len(order)) < taken)
    return jnp.where(errs, wrong.argmax(axis=1), right.argmax(axis=1))


def prefixes_by_count(mrf: ChainMRF, truth: Array, steps: Array, width: int) -> Array:
    """Viterbi over pairs of a state and a count, in O(T K² width) time, for integer `steps`.

    Entry [t, k, c] is the best score of nodes 0 to t, minus the true labelling's, with node t in
    state k and a count of c so far.
    """

    def step(before: Array, inputs: tuple) -> tuple[Array, Array]:
        gains, steps, present, table, true_pair = inputs
        table = mrf.edge if mrf.shared else table
        table = jnp.where(present, table - finite(table[*true_pair]), 0)
        best = visit((before[:, None] + table[:, :, None]).max(axis=0), gains, steps)
        return best, best

    def visit(best: Array, gains: Array, steps: Array) -> Array:
        earlier = jnp.arange(width) - steps[:, None]
        moved = jnp.take_along_axis(best, jnp.maximum(earlier, 0), 1, mode="promise_in_bounds")
        return jnp.where(earlier >= 0, moved, -jnp.inf) + gains[:, None]

    gains = _gains(mrf, truth)
    start = jnp.full((mrf.states, width), -jnp.inf, gains.dtype).at[:, 0].set(0)
    first, tables = visit(start, gains[0], steps[0]), None if mrf.shared else mrf.edge
    inputs = gains[1:], steps[1:], mrf.present, tables, mrf.end_states(truth)
    return jnp.concatenate([first[None], jax.lax.scan(step, first, inputs)[1]])


def along_chain(mrf: ChainMRF, truth: Array, steps: Array, worth: Worth, *, width: int) -> Array:
    """The best labelling [T] of a chain, for integer `steps` whose sums are below `width`."""
    prefixes = prefixes_by_count(mrf, truth, steps, width)
    values = _allowed(worth, jnp.arange(width), prefixes[-1])
    last, total = jnp.unravel_index(values.argmax(), values.shape)

    def step(following: tuple[Array, Array], t: Array) -> tuple[tuple[Array, Array], Array]:
        state, count = following
        count -= steps[t + 1, state]
        column = (mrf.edge if mrf.shared else mrf.edge[t])[:, state]
        state = (prefixes[t, :, count] + jnp.where(mrf.present[t], column, 0)).argmax()
        return (state, count), state

    earlier = jnp.arange(len(steps) - 1)
    if not len(earlier):
        return last[None]
    return jnp.append(jax.lax.scan(step, (last, total), earlier, reverse=True)[1], last)


def by_enumeration(mrf: MRF, truth: Array, steps: Array, worth: Worth) -> Array:
    """The best labelling [nodes], found by trying all of them. `steps` need not be integers."""
    thirds, true_score = split_in_thirds(mrf), finite(mrf.score(truth))
    ends = np.cumsum([states.shape[1] for states in thirds.states])
    first, second, third = (
        own[jnp.arange(len(own)), states].sum(axis=1)
        for own, states in zip(jnp.split(steps, ends[:2]), thirds.states, strict=True)
    )

    def values(i: Array) -> Array:
        outer, inner = thirds.terms(i)
        scores = restore(outer - true_score + inner)
        return _allowed(worth, first[i] + second + third[:, None], scores)

    i = thirds.map_first(lambda i: values(i).max()).argmax()
    k, j = jnp.unravel_index(values(i).argmax(), (len(third), len(second)))
    return thirds.labels(i, j, k)
