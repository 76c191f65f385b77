"""Which pairs of labels get marginals in which rows. This is the host's work between steps.

A pair outside the support has the marginal max(0, μᵤ + μᵥ − 1), the least that the polytope allows,
and nothing pulls on its labels. That is wrong in two cases, and either brings the pair in:

- its weight is positive, and both labels are on or nearly so;
- μᵤ + μᵥ > 1.

A set of entries is a sparse matrix [rows, edges].
"""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
import scipy.sparse

Entries: TypeAlias = scipy.sparse.csr_array

_CHUNK = 2**22  # the (row, edge) entries that are tested at once, eight to a byte
# An edge may have its best rows up to so many times those it has, so many for each row in which
# it is true, and at least so many. Early on all labels violate in all rows, yet a few suffice.
_GROWTH, _FOR_EACH_TRUE, _LEAST_ROWS = 1.5, 8, 32


def quotas(present: np.ndarray, true: np.ndarray) -> np.ndarray:
    """[E]: how many rows each edge may name, given in how many it is `present` and `true`."""
    grown = np.ceil(_GROWTH * present).astype(int)
    return np.maximum(np.maximum(grown, _FOR_EACH_TRUE * true), _LEAST_ROWS)


def forced(marginals: np.ndarray, pairs: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Runs of the rows, the edges and the excess where μᵤ + μᵥ > 1, by edge, for μ [n, L].

    One of two such marginals is above a half, and few are. So the search goes by bits.
    """
    high, some = (np.packbits((marginals > least).T, axis=1) for least in (0.5, 0))
    size = max(_CHUNK // high.shape[1] // 2, 1)
    for start in range(0, len(pairs), size):
        u, v = pairs[start : start + size].T
        packed = high[u] & some[v] | some[u] & high[v]
        octets = np.flatnonzero(packed != 0)
        bits = np.flatnonzero(np.unpackbits(packed.ravel()[octets]).view(bool))
        edges, rows = np.divmod(8 * octets[bits >> 3] + (bits & 7), 8 * packed.shape[1])
        excess = marginals[rows, u[edges]].astype(float) + marginals[rows, v[edges]] - 1
        yield rows[excess > 0], start + edges[excess > 0], excess[excess > 0]


def overlapping(
    marginals: np.ndarray, pairs: np.ndarray, prices: np.ndarray, quota: np.ndarray
) -> tuple[Entries, np.ndarray]:
    """Entries with μᵤ + μᵥ > 1 up to each edge's `quota`, and [E] Σᵢ cᵢ (μᵤ + μᵥ − 1) over all."""
    sums, chosen = np.zeros(len(pairs)), []
    for rows, edges, excess in forced(marginals, pairs):
        np.add.at(sums, edges, prices[rows] * excess)
        within = np.arange(len(edges)) - np.searchsorted(edges, edges) < quota[edges]
        chosen.append((rows[within], edges[within]))
    return _entries(chosen, (len(marginals), len(pairs))), sums


def attracting(
    distances: np.ndarray, pairs: np.ndarray, edges: np.ndarray, quota: np.ndarray
) -> Entries:
    """For each of the `edges`, its `quota` of the rows where both labels are nearest to being on.

    `distances` [n, L] is +∞ for a label that is certainly off.
    """
    by_label, chosen = np.ascontiguousarray(distances.T), []
    for edge, (u, v) in zip(edges.tolist(), pairs[edges].tolist(), strict=True):
        both = by_label[u] + by_label[v]
        rows = np.flatnonzero(both < np.inf)
        if len(rows) > quota[edge]:
            rows = rows[np.argpartition(both[rows], quota[edge])[: quota[edge]]]
        chosen.append((rows, np.full(len(rows), edge)))
    return _entries(chosen, (len(distances), len(pairs)))


def _entries(runs: list[tuple[np.ndarray, np.ndarray]], shape: tuple[int, int]) -> Entries:
    if not runs:
        return Entries(shape, dtype=np.int32)
    rows, edges = (np.concatenate(part, dtype=np.int32) for part in zip(*runs, strict=True))
    return Entries((np.ones(len(rows), np.int32), (rows, edges)), shape)


def joined(
    rows: np.ndarray, edges: np.ndarray, needed: np.ndarray, new: Entries, most: int
) -> np.ndarray:
    """[3, entries]: the `needed` of the `rows` and `edges`, and `new` ones up to `most` in all.

    Each has its row, its edge, and its place in the given lists or −1. They are in order of rows.
    """
    places = np.flatnonzero(needed).astype(np.int32)
    both = Entries((places + 2, (rows[places], edges[places])), new.shape).maximum(new).tocoo()
    listed = np.stack([both.row, both.col, both.data - 2], dtype=np.int32)
    if both.nnz <= most:
        return listed
    fresh = np.flatnonzero(listed[2] < 0)
    surplus = min(both.nnz - most, len(fresh))
    return np.delete(listed, fresh[np.arange(surplus) * len(fresh) // max(surplus, 1)], axis=1)
