"""Semi-Markov chains (Sarawagi and Cohen, 2004), whose outputs are a tag for each node.

The tags determine the segments: each pair of consecutive tags either stays inside one segment or
starts a new one. The state of the dynamic programme is a node's tag and its segment's length so
far. All lengths of L or more share one state, so a segment can have any length, and T nodes take
about T·K·(K + L) operations.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.runtime.arrays import finite, matmul
from jssvm.runtime.pytree import pytree, static
from jssvm.runtime.semiring import Reduce, argmax, log_sum_exp, maximum, normalise
from jssvm.structures.base import Marginals, Structure

# A node has three scores: for its tag, for starting a segment, and for ending one.
_OWN, _FIRST, _LAST = range(3)


class SharedScores(NamedTuple):
    """The scores that are the same at every node."""

    pairs: Array  # [K, K]: for one tag after another, within a segment or between two
    lengths: Array  # [L, K]: for a segment of 1, 2, …, L or more nodes, by its last tag; L >= 2


def with_own(node: Array, own: Array) -> Array:
    """Replaces the tag scores in `node` [T, 3, K] with `own` [T, K]."""
    return jnp.where(np.arange(3)[:, None] == _OWN, own[:, None], node)


@pytree
class SegmentChain(Structure):
    """A chain whose segments have scores too.

    score(y) = Σₜ own[t, yₜ] + Σₜ pairs[yₜ, yₜ₊₁], plus first[s, yₛ] + last[e, yₑ] +
    lengths[min(e − s, L − 1), yₑ] for each segment from node s to node e.
    """

    node: Array  # [T, 3, K]: own, first and last
    edge: SharedScores
    length: Array  # []: nodes from here on are padding, whose state 0 must score 0
    joins: tuple[tuple[int, int], ...] = static()  # the tags (from, to) that stay in one segment

    @property
    def states(self) -> int:
        return self.node.shape[2]

    @property
    def oracle(self) -> Callable[["SegmentChain"], Array]:
        return SegmentChain._best

    @property
    def exact(self) -> bool:
        return True

    @property
    def cells(self) -> int:
        return len(self.node) * (self.edge.pairs.size + self.edge.lengths.size)

    @property
    def entries(self) -> int:
        """A chain's count, plus 2 per node for the ends and the lengths of the segments."""
        return 4 * len(self.node) + min(2 * len(self.node), self.edge.pairs.size)

    def indicators(self, labels: Array) -> Marginals:
        real, longest = self._real, len(self.edge.lengths)
        joined = jnp.asarray(self._joined)[labels[:-1], labels[1:]] & real[1:]
        starts, ends = real & ~jnp.pad(joined, (1, 0)), real & ~jnp.pad(joined, (0, 1))
        back = np.arange(longest)
        earlier = starts[np.maximum(np.arange(len(labels))[:, None] - back, 0)]
        before = jnp.where(earlier, back, longest - 1).min(axis=1)  # nodes of the same segment
        node = jax.nn.one_hot(labels, self.states, dtype=self.node.dtype)
        parts = node[:, None] * jnp.stack([jnp.ones_like(real), starts, ends], axis=1)[..., None]
        pairs = matmul(node[:-1].T, node[1:] * real[1:, None])
        lengths = matmul(jax.nn.one_hot(before, longest, dtype=node.dtype).T, parts[:, _LAST])
        return Marginals(parts, SharedScores(pairs, lengths))

    def of_states(self, marginals: Marginals) -> Array:
        return marginals.node[:, _OWN]

    def node_losses(self, costs: Array, truth: Array) -> Array:
        return self.own_losses(super().node_losses(costs, truth), truth)

    def own_losses(self, costs: Array, truth: Array) -> Array:
        """Adds half an error for each segment start or end that is missed or spurious.

        Counting only wrong tags would make a long segment with a wrong end almost right. The
        error's cost is the lowest at the two nodes beside the boundary, so it is 0 next to an
        unknown node.
        """
        true = self.indicators(jnp.maximum(truth, 0)).node
        half = finite(jnp.where(true[:, _OWN] > 0, jnp.inf, costs).min(axis=1)).clip(0) / 2
        inner = jnp.minimum(half[:-1], jnp.where(self._real[1:], half[1:], jnp.inf))
        prices = jnp.stack([half, jnp.append(half[0], inner), jnp.append(inner, half[-1])], axis=1)
        return with_own(prices[..., None] * (1 - 2 * true), costs)

    def restricted(self, allowed: Array) -> Self:
        """The structure with −∞ wherever `allowed` [T, K] is False, which fixes known labels."""
        own = jnp.where(allowed, self.node[:, _OWN], -jnp.inf)
        return dataclasses.replace(self, node=with_own(self.node, own))

    def log_partition(self) -> Array:
        """log Σ exp score(y). As in a chain, each padding node counts as a node on its own."""
        padding = jnp.where(self._real, 0, log_sum_exp(self.node[:, _OWN], 1)).sum()
        return jnp.where(self._real[0], self._forward(log_sum_exp)[1], 0) + padding

    def max_marginals(self) -> Array:
        """[T, K]: the best score with each node in each state."""
        own, first, last = jnp.unstack(self.node, axis=1)
        lengths, (sources, within) = self.edge.lengths, self._within()

        def step(following: Array, inputs: tuple) -> tuple[Array, Array]:
            node, next_first, last, final = inputs
            ending = lengths + last
            closed = ending + maximum(self._between() + next_first + following[0], 1)
            longer = jnp.vstack([following[1:], following[-1]])
            suffix = closed.at[:, sources].max(longer[:, None] + within)
            suffix = jnp.where(final, ending, suffix - finite(suffix.max()))
            return suffix + node, suffix

        inputs = own, jnp.roll(first, -1, 0), last, self._final
        _, suffixes = jax.lax.scan(step, jnp.zeros_like(lengths), inputs, reverse=True)
        prefixes, best = self._forward(maximum)
        beliefs = jnp.where(self._real[:, None], maximum(prefixes + suffixes, 1), own)
        return normalise(beliefs) + best

    def top_k(self, k: int) -> tuple[Array, Array]:
        """The k best labellings [k, T] and their scores [k], from the k best prefixes per state.

        A prefix is stored as a complex number. The real part is its score, and the imaginary part
        is the index of the prefix that it extends, which adding real scores does not change.
        """
        shape = (k, *self.edge.lengths.shape)
        places = 1j * jnp.arange(np.prod(shape), dtype=self.node.dtype).reshape(shape)

        def largest(scores: Array, axis: int) -> Array:
            rivals = jnp.moveaxis(scores, (0, axis), (-2, -1))
            rivals = rivals.reshape(*rivals.shape[:-2], -1)
            chosen = jnp.take_along_axis(rivals, jax.lax.top_k(rivals.real, k)[1], -1)
            return jnp.moveaxis(chosen, -1, 0)

        def extend(prefixes: Array, inputs: tuple) -> tuple[Array, Array]:
            real, *scores = inputs
            own = prefixes + places
            longer = jnp.where(real, self._extended(own, largest, *scores), own)
            return longer.real, longer.imag.astype(jnp.int32).ravel()

        def retrace(entries: Array, source: Array) -> tuple[Array, Array]:
            return source[entries], entries

        start = jnp.full(shape, -jnp.inf, self.node.dtype).at[0].set(self._start())
        prefixes, sources = jax.lax.scan(extend, start, (self._real[1:], *self._steps()))
        scores, last = jax.lax.top_k((prefixes + self._ending()).ravel(), k)
        first, later = jax.lax.scan(retrace, last, sources, reverse=True)
        return jnp.vstack([first, later]).T % self.states * self._real, scores

    def _best(self) -> Array:
        """The best labelling [T]. As in a chain, back-pointers are recomputed and not stored."""
        longest, between, states = len(self.edge.lengths), self._between(), np.int32(self.states)
        within = jnp.where(self._joined, self.edge.pairs, -jnp.inf)
        longer = np.minimum(np.arange(longest) + 1, longest - 1)[:, None]

        def step(following: Array, inputs: tuple) -> tuple[Array, Array]:
            prefix, last, final = inputs
            before, tag = jax.lax.div(following, states), jax.lax.rem(following, states)
            closed = self.edge.lengths + last + jnp.where(final, 0, between.T[tag])
            grown = jnp.where(longer == before, within.T[tag], -jnp.inf)
            state = argmax((prefix + jnp.where(final | (before == 0), closed, grown)).ravel())
            return state, state

        inputs = self._forward(maximum)[0], self.node[:, _LAST], self._final
        return jax.lax.scan(step, jnp.int32(0), inputs, reverse=True)[1] % self.states * self._real

    def _forward(self, reduce: Reduce) -> tuple[Array, Array]:
        """The prefixes [T, L, K], each up to a constant, and the reduction over all labellings.

        prefix[t, l, k] reduces the scores of nodes 0 to t, where t has tag k and l nodes of its
        segment before it. It lacks that segment's scores for its end and its length.
        """

        def step(prefix: Array, scores: tuple) -> tuple[Array, tuple]:
            # Subtracting the maximum keeps a long chain precise.
            peak = finite(maximum(jax.lax.stop_gradient(prefix).ravel(), 0))
            return self._extended(prefix - peak, reduce, *scores), (prefix, peak)

        last, (prefixes, peaks) = jax.lax.scan(step, self._start(), self._steps())
        prefixes = jnp.concatenate([prefixes, last[None]])
        whole = prefixes[jnp.maximum(self.length - 1, 0)] + self._ending()
        return prefixes, reduce(whole.ravel(), 0) + jnp.sum(peaks * self._real[1:])

    def _extended(
        self, prefix: Array, reduce: Reduce, last: Array, first: Array, node: Array
    ) -> Array:
        """[..., L, K]: the prefixes that are one node longer. `last` is for the node before."""
        axis, (sources, within) = prefix.ndim - 2, self._within()
        closed = reduce(prefix + self.edge.lengths, axis) + last
        opened = reduce(closed[..., None] + self._between(), axis) + first
        grown = reduce(prefix[..., sources] + within, axis + 1)
        longest = reduce(grown[..., -2:, :], axis)
        rows = opened[..., None, :], grown[..., :-2, :], longest[..., None, :]
        return jnp.concatenate(rows, axis) + node

    def _start(self) -> Array:
        """[L, K]: the prefixes of one node."""
        opened = self.node[0, _OWN] + jnp.where(self._real[0], self.node[0, _FIRST], 0)
        return jnp.full_like(self.edge.lengths, -jnp.inf).at[0].set(opened)

    def _steps(self) -> tuple[Array, Array, Array]:
        """[T − 1, K] each: the scores that `_extended` takes."""
        return self.node[:-1, _LAST], self.node[1:, _FIRST], self.node[1:, _OWN]

    def _ending(self) -> Array:
        """The scores [L, K] that close the last segment, which the final prefix lacks."""
        last = jnp.asarray(self.node)[self.length - 1, _LAST]
        return jnp.where(self._real[0], self.edge.lengths + last, 0)

    def _between(self) -> Array:
        """[K, K]: the scores of a segment's first tag after the last tag of the one before."""
        return jnp.where(self._joined, -jnp.inf, self.edge.pairs)

    def _within(self) -> tuple[np.ndarray, Array]:
        """The tags [P, K] that each tag can follow inside a segment, and those pairs' scores."""
        joined, tags = self._joined, np.arange(self.states)
        sources = np.argsort(~joined, axis=0, kind="stable")[: max(joined.sum(0).max(), 1)]
        return sources, jnp.where(joined[sources, tags], self.edge.pairs[sources, tags], -jnp.inf)

    @property
    def _joined(self) -> np.ndarray:
        """[K, K]: `joins` as a table."""
        table = np.zeros((self.states, self.states), bool)
        table[*np.array(self.joins, int).reshape(-1, 2).T] = True
        return table

    @property
    def _real(self) -> Array:
        return jnp.arange(len(self.node)) < self.length

    @property
    def _final(self) -> Array:
        """[T]: whether no real node follows."""
        return jnp.arange(1, len(self.node) + 1) >= self.length
