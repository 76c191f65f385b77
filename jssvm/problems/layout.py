"""A data set as arrays: examples of similar size are stacked in groups, and split over devices."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy.sparse
from jax.sharding import Mesh

from jssvm.models.packing import Examples, Unpacked, filled
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix, namespace, round_up
from jssvm.runtime.padding import padded, positions, starts_of
from jssvm.runtime.pytree import Leaf

# Each group adds compilation time. So another group must save at least this share of the data's
# unpadded size in padding, plus this many nodes.
_GROUP_SHARE, _GROUP_NODES = 0.5, 4000
_RUNGS = 4  # group boundaries for each doubling of size, which keeps padding under 20%
_COUNT_BITS = 5  # significant bits in a rounded count of examples or rows: at most 6% is padding


def _group_of_each(sizes: np.ndarray, mesh: Mesh | None) -> np.ndarray:
    """Assigns examples to groups by size, minimising padding plus a fixed cost for each group."""
    ladder = np.unique(np.ceil(2 ** np.arange(0, 31, 1 / _RUNGS)))
    rung = np.searchsorted(ladder, sizes)
    counts = devices.over_hosts(mesh, np.bincount(rung, minlength=len(ladder))).sum(0)
    price = _GROUP_SHARE * counts @ ladder + _GROUP_NODES
    below = np.concatenate([[0], np.cumsum(counts)])
    best: dict[int, tuple[float, list[int]]] = {0: (0.0, [])}
    for top in np.flatnonzero(counts).tolist():
        best[top + 1] = min(
            (cost + (below[top + 1] - below[start]) * ladder[top] + price, [*tops, top])
            for start, (cost, tops) in best.items()
        )
    return np.searchsorted(best[max(best)][1], rung)


@dataclasses.dataclass(frozen=True)
class Layout:
    """The position of each of this host's examples and feature rows in the padded arrays."""

    count: int
    shards: int  # the number of this host's devices, each of which gets an equal slice of an array
    members: tuple[np.ndarray, ...]  # for each group, the example in each place; −1 is padding
    sizes: np.ndarray  # [n]: each example's rows
    source: np.ndarray  # [N]: the input row behind each row of the features; −1 is padding

    def rows_of(self, matrix: Matrix) -> Matrix:
        """The input's rows in the order of `source`, with zeros for padding."""
        if scipy.sparse.issparse(matrix):
            rows = matrix[self.source[self.source >= 0]]
            rows.sum_duplicates()
            ends = rows.indptr[np.append(0, np.cumsum(self.source >= 0))]
            shape = len(self.source), matrix.shape[1]
            return scipy.sparse.csr_array((rows.data, rows.indices, ends), shape)
        return padded(matrix, self.source)

    def joined(self, grouped: Sequence[np.ndarray]) -> np.ndarray:
        """Joins one array for each group into a single array [n], in the order that solvers use."""
        parts = [part.reshape(self.shards, -1, *part.shape[1:]) for part in grouped]
        return namespace(parts).concatenate(parts, 1).reshape(-1, *grouped[0].shape[1:])

    def pad(
        self, values: np.ndarray, nodes: np.ndarray, widths: list[int], fill: int = -1
    ) -> list[np.ndarray]:
        """Stacks the `values` of all nodes into one array for each group, padded with `fill`."""
        starts, pairs = starts_of(nodes), zip(map(filled, self.members), widths, strict=True)
        return [padded(values, positions(starts[own], nodes[own], n), fill) for own, n in pairs]

    def collect(self, grouped: Sequence[Leaf]) -> list[Leaf]:
        """Returns each example's row of its group's array, in the user's order."""
        collected: list[Leaf] = [None] * self.count
        for members, rows in zip(self.members, devices.fetch(list(grouped)), strict=True):
            for example, row in zip(members[members >= 0], rows[members >= 0], strict=True):
                collected[example] = row
        return collected


def arrange(unpacked: Unpacked, mesh: Mesh | None) -> tuple[Layout, tuple[Examples, ...]]:
    """Groups and pads the examples, and orders the feature rows so that each device has its own."""
    sizes, shards = unpacked.sizes, devices.local_shards(mesh)

    def agreed(value: Leaf) -> Leaf:
        """The largest value on any host, so that all hosts get the same shapes."""
        return devices.over_hosts(mesh, value).max(0)

    group = _group_of_each(sizes.sum(1), mesh)
    dealt = []
    for index in range(agreed(group.max()) + 1):
        inside = np.flatnonzero(group == index)
        count = round_up(agreed(-(-len(inside) // shards)), _COUNT_BITS) * shards
        dealt.append(np.pad(inside, (0, count - len(inside)), constant_values=-1))
    members = tuple(places.reshape(-1, shards).T.ravel() for places in dealt)

    shard = np.zeros(len(sizes), int)
    for places in members:
        shard[places[places >= 0]] = np.flatnonzero(places >= 0) * shards // len(places)
    row_shard = np.repeat(shard, sizes[:, 0])
    room = round_up(agreed(np.bincount(row_shard).max()), _COUNT_BITS)
    source = np.full((shards, room), -1)
    first = np.zeros(len(sizes), int)
    for index in range(shards):
        own, lengths = np.flatnonzero(row_shard == index), sizes[shard == index, 0]
        source[index, : len(own)] = own
        first[shard == index] = starts_of(lengths)

    groups = []
    for places in members:
        largest = agreed(sizes[places[places >= 0]].max(0, initial=0))
        rows, edges = (round_up(size) for size in largest)
        groups.append(unpacked.pack(places, rows, edges, first))
    return Layout(len(sizes), shards, members, sizes[:, 0], source.ravel()), tuple(groups)
