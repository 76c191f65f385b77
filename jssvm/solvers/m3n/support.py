"""Choosing the support: which pairs of labels get marginals in which rows.

A pair outside the support has the marginal max(0, μᵤ + μᵥ − 1), the smallest that the polytope
allows, and has no effect on the updates of its two labels. That is wrong in two cases, and either
one adds the pair to the row's support:

- The pair *attracts*: its weight is positive, and both labels are on or nearly on.
- The labels *overlap*: μᵤ + μᵥ > 1.

Sets of entries are stored as one bit for each edge and row, and are processed in chunks of edges.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import population_count

from jssvm.runtime.loops import in_batches, in_range, indices, offsets, repeat
from jssvm.solvers.m3n.active_dual import EdgeList

_BITS = 32  # rows in a word
# The words in a chunk of edges, and the number of entries that fit a CPU's cache.
_CHUNK_WORDS, _AT_ONCE = 2**17, 2**14
# An edge's quota of rows is the largest of 1.5 × the rows that it has, 8 × the rows in which it is
# true, and 32. Early on every label violates the margin in every row, yet a few rows are enough.
_GROWTH, _FOR_EACH_TRUE, _LEAST_ROWS = 1.5, 8, 32
_HALVINGS = 10  # bisection steps to find the distance that gives an edge its quota of rows


class Support(NamedTuple):
    """A list of entries, by edge and then by row."""

    rows: Array  # [entries]
    edges: Array  # [entries]; −1 is padding
    counts: Array  # [E]: each edge's entries
    absent: Array  # [E]: Σᵢ cᵢ max(0, μᵤ + μᵥ − 1) over the rows that the last list lacked
    wanted: Array  # []: the length that the list would have with unlimited capacity


def quotas(present: Array, true: Array) -> Array:
    """[E]: how many rows each edge may choose, given in how many it is `present` and `true`."""
    grown = jnp.ceil(_GROWTH * present).astype(jnp.int32)
    return jnp.maximum(jnp.maximum(grown, _FOR_EACH_TRUE * true), _LEAST_ROWS)


def renewed(
    pairs: Array,
    old: EdgeList,
    needed: Array,
    marginals: Array,
    prices: Array,
    quota: Array,
    attraction: tuple[Array, Array] | None = None,
) -> Support:
    """Returns the `needed` entries of the `old` list, and as many new entries as there is room for.

    Args:
      pairs: [E, 2], the labels of each edge.
      old: The current list.
      needed: [entries], a mask of the entries that must stay.
      marginals: [n, L], the labels' marginals μ.
      prices: [n], the examples' prices.
      quota: [E], how many rows each edge may choose for attraction, and again for overlap.
      attraction: A mask [E] of the edges with positive weights, and each label's distance [n, L]
        from being on, which is +∞ if the label is certainly off.
    """
    room, count = len(old.rows), len(pairs)
    empty = jnp.zeros(room, jnp.int32)
    if not count:
        return Support(empty, empty - 1, empty[:0], prices[:0], jnp.int32(0))
    by_label, prices = _in_words(marginals.T, 0), _in_words(prices, 0)
    distances = _in_words(attraction[1].T, jnp.inf) if attraction else by_label
    high, some = _packed(by_label > 0.5), _packed(by_label > 0)
    size = min(max(_CHUNK_WORDS // len(prices), 1), count)
    starts = offsets(jax.ops.segment_sum((old.edges >= 0).astype(jnp.int32), old.edges, count))
    spare = room - jnp.sum(needed, dtype=jnp.int32)

    def chunk(edges: Array, real: Array, carry: tuple) -> tuple:
        found, listed_so_far, new_so_far = carry
        (u, v), own_quota = pairs[edges].T, quota[edges]
        span = starts[edges[0]], starts[jnp.minimum(edges[0] + size, count)]
        listed, kept = _marked(old, needed, span, edges[0], (size, len(prices)))
        # If two marginals overlap, one is above 0.5. Few are, so bit masks find the candidates.
        candidates = jnp.where(real[:, None], high[u] & some[v] | some[u] & high[v], 0)
        overlaps, absent = _overlapping(by_label, u, v, candidates, listed, prices)
        new = _within(overlaps, own_quota)
        if attraction:
            new |= _attracting(distances, u, v, attraction[0][edges] & real, own_quota)
        totals = new_so_far + jnp.cumsum(_counts(new & ~kept), dtype=jnp.int32)
        chosen = kept | jnp.where((totals <= spare)[:, None], new, 0)
        counts = _counts(chosen)
        found = found._replace(
            rows=_listed(chosen, listed_so_far, found.rows),
            counts=found.counts.at[edges].set(counts),
            absent=found.absent.at[edges].set(absent),
        )
        return found, listed_so_far + counts.sum(dtype=jnp.int32), totals[-1]

    first = Support(empty, empty, jnp.zeros(count, jnp.int32), jnp.zeros(count), jnp.int32(0))
    found, length, new = in_range(0, count, size, chunk, (first, jnp.int32(0), jnp.int32(0)))
    edges = jnp.repeat(indices(count), found.counts, total_repeat_length=room)
    return found._replace(
        edges=jnp.where(indices(room) < length, edges, -1), wanted=room - spare + new
    )


def _in_words(values: Array, fill: float) -> Array:
    """[..., words, _BITS] from a value for each row, [..., n]."""
    widths = [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % _BITS)]
    return jnp.pad(values, widths, constant_values=fill).reshape(*values.shape[:-1], -1, _BITS)


def _bits() -> Array:
    return jnp.uint32(1) << jnp.arange(_BITS, dtype=jnp.uint32)


def _packed(mask: Array) -> Array:
    """[...] words from [..., _BITS] bools."""
    return jnp.sum(jnp.where(mask, _bits(), 0), axis=-1, dtype=jnp.uint32)


def _counts(words: Array) -> Array:
    """The bits that are set along the last axis."""
    return jnp.sum(population_count(words), axis=-1, dtype=jnp.int32)


def _within(words: Array, quota: Array) -> Array:
    """[edges, words]: clears each edge's words after the one that fills its `quota` of bits."""
    each = population_count(words).astype(jnp.int32)
    return jnp.where(jnp.cumsum(each, axis=1) - each < quota[:, None], words, 0)


def _each_word(words: Array, visit: Callable, carry: tuple | Array) -> tuple | Array:
    """Folds `visit(edge, word, carry)` over the nonzero `words` [edges, words], in batches.

    In the unused part of a batch, `edge` is out of range, so that a scatter drops it.
    """

    def batch(places: Array, real: Array, carry: tuple | Array) -> tuple | Array:
        return visit(
            jnp.where(real, places // words.shape[1], len(words)), places % words.shape[1], carry
        )

    return in_batches(words.ravel() != 0, _AT_ONCE // _BITS, batch, carry)


def _marked(
    old: EdgeList, needed: Array, span: tuple[Array, Array], first: Array, shape: tuple[int, int]
) -> tuple[Array, Array]:
    """Returns the bits of all entries in a `span` of the list, and of the `needed` ones.

    Row 0 of both results is the edge `first`.
    """

    def mark(entries: Array, real: Array, both: tuple[Array, Array]) -> tuple[Array, Array]:
        word, bit = jnp.divmod(old.rows[entries], _BITS)
        places, bits = (jnp.where(real, old.edges[entries] - first, shape[0]), word), _bits()[bit]
        return both[0].at[places].add(bits), both[1].at[places].add(bits * needed[entries])

    zeros = jnp.zeros(shape, jnp.uint32)
    return in_range(*span, min(_AT_ONCE, len(needed)), mark, (zeros, zeros))


def _overlapping(
    by_label: Array, u: Array, v: Array, candidates: Array, listed: Array, prices: Array
) -> tuple:
    """Returns the `candidates` with μᵤ + μᵥ > 1, and `Support.absent` over those not `listed`."""

    def test(edge: Array, word: Array, carry: tuple) -> tuple:
        first, second = by_label[u[edge], word], by_label[v[edge], word]
        excess = jnp.maximum(jnp.maximum(first, second) - 1 + jnp.minimum(first, second), 0)
        absent = listed[edge, word][:, None] & _bits() == 0
        sums = jnp.sum(excess * absent * prices[word], axis=1)
        return carry[0].at[edge, word].set(_packed(excess > 0)), carry[1].at[edge, word].set(sums)

    overlaps, sums = _each_word(
        candidates, test, (jnp.zeros_like(candidates), jnp.zeros(candidates.shape))
    )
    return overlaps, sums.sum(axis=1)


def _attracting(distances: Array, u: Array, v: Array, positive: Array, quota: Array) -> Array:
    """Chooses about `quota` rows for each `positive` edge, where its labels are nearest to on."""

    def choose(edges: Array, real: Array, chosen: Array) -> Array:
        both, wanted = distances[u[edges]] + distances[v[edges]], quota[edges]
        near = both < jnp.inf

        def halve(_: Array, limits: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = (limits[0] + limits[1]) / 2
            enough = jnp.sum(both <= middle[:, None, None], axis=(1, 2), dtype=both.dtype) >= wanted
            return jnp.where(enough, limits[0], middle), jnp.where(enough, middle, limits[1])

        limits = jnp.full(len(edges), -2.0), jnp.max(jnp.where(near, both, 0), axis=(1, 2))
        crowded = jnp.any(near.sum(axis=(1, 2)) > wanted)
        low, high = (limit[:, None, None] for limit in repeat(_HALVINGS * crowded, halve, limits))
        nearer = _packed(both < low)
        found = nearer | _within(_packed(both <= high) & ~nearer, wanted - _counts(nearer))
        return chosen.at[jnp.where(real, edges, len(chosen))].set(found)

    words = distances.shape[1]
    return in_batches(
        positive,
        max(4 * _AT_ONCE // (words * _BITS), 1),
        choose,
        jnp.zeros((len(u), words), jnp.uint32),
    )


def _listed(chosen: Array, start: Array, rows: Array) -> Array:
    """Writes the row number of each `chosen` bit into `rows`, from position `start` on."""
    before = start + offsets(population_count(chosen).ravel())[:-1].reshape(chosen.shape)

    def write(edge: Array, word: Array, rows: Array) -> Array:
        bits = chosen[edge, word][:, None]
        ranks = population_count(bits & (_bits() - 1)).astype(jnp.int32)
        places = before[edge, word][:, None] + ranks
        real = (bits & _bits() != 0) & (edge < len(chosen))[:, None]
        return rows.at[jnp.where(real, places, len(rows))].set(
            word[:, None] * _BITS + indices(_BITS)
        )

    return _each_word(chosen, write, rows)  # type: ignore[return-value]
