"""A data set as arrays: examples of like size stacked in groups, and dealt out to devices."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array
from jax.sharding import Mesh

from jssvm.features.base import Features
from jssvm.models.base import Model, Unpacked, stack_padded
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix, default_float, round_up, take
from jssvm.runtime.pytree import Leaf, pytree, static
from jssvm.structures import MRF, BinaryMRF, ForestMRF, PairwiseMRF


@pytree
class Examples:
    """Examples padded to one shape. Under `vmap`, one of them."""

    rows: Leaf  # [n, rows]: each node's row of the features; −1 is padding
    structure: Any  # [n, ...]: what else the model needs
    labels: Any = None  # [n, nodes]; −1 is padding
    share: Any = None  # [n]: the weight in the objective's mean; 0 for a padding example

    @property
    def truth(self) -> Array:
        """The labels as a labelling, with state 0 on padding."""
        return jnp.maximum(self.labels, 0)

    def by_row(self, values: Array) -> Array:
        """Values [n, rows, K] in the order of a minibatch's features, 0 on padding."""
        values = jnp.where(self.rows[..., None] >= 0, values, 0)
        return values.reshape(self.rows.size, values.shape[-1])


@pytree
class Data:
    """A model with its inputs."""

    features: Features
    groups: tuple[Examples, ...]
    model: Model = static()
    forest: bool = static()

    def mrf(self, scores: Array, edge: Any, example: Examples) -> MRF:
        """One example's MRF, from its node scores [rows, K] and the edge weights."""
        mrf = self.model.mrf(scores, edge, example.structure)
        if self.forest and type(mrf) is PairwiseMRF:
            return ForestMRF(node=mrf.node, edges=mrf.edges, edge=mrf.edge)
        return mrf

    def by_group(self, scores: Array) -> tuple[Array, ...]:
        """The node scores [N, K] as [n, rows, K] for each group, 0 on padding."""
        return tuple(jnp.where(g.rows[..., None] >= 0, scores[g.rows], 0) for g in self.groups)

    def batch(self, node_weights: Array, examples: Examples) -> tuple[Features, Array]:
        """A minibatch's features, and its node scores [n, rows, K]."""
        features = self.features.take(jnp.maximum(examples.rows, 0).ravel())
        scores = features.dot(node_weights).reshape(*examples.rows.shape, node_weights.shape[1])
        return features, jnp.where(examples.rows[..., None] >= 0, scores, 0)

    def shapes(self, weights: Any) -> list[MRF]:
        """The shapes of one MRF of each group."""

        def first(data: Data, weights: Any) -> list[MRF]:
            scores = data.by_group(jnp.zeros((1, weights.node.shape[1]), weights.node.dtype))
            firsts = jax.tree.map(lambda leaf: leaf[0], (scores, data.groups))
            return [data.mrf(s, weights.edge, g) for s, g in zip(*firsts, strict=True)]

        return jax.eval_shape(first, self, weights)


def chunk_size(mrf: MRF) -> int:
    """How many MRFs of this shape to hand an oracle at once."""
    if isinstance(mrf, BinaryMRF):
        cells = 16 * mrf.edge.size
    else:
        cells = mrf.node.size + len(mrf.edges) * mrf.node.shape[1] ** 2
    return max((2**20 if devices.on_cpu() else 2**25) // cells, 1)


def in_chunks(function: Callable, size: int, *arrays: Any) -> Any:
    """`vmap(function)(*arrays)`, at most `size` rows at a time, compiled once."""
    count = len(jax.tree.leaves(arrays)[0])
    chunks = -(-count // size)
    if chunks == 1:
        return jax.vmap(function)(*arrays)
    rows = jnp.arange(chunks * -(-count // chunks)).reshape(chunks, -1) % count
    result = jax.lax.map(lambda some: jax.vmap(function)(*take(arrays, some)), rows)
    return jax.tree.map(lambda leaf: leaf.reshape(rows.size, *leaf.shape[2:])[:count], result)


def put(tree: Any, rows: Array, new: Any) -> Any:
    """`tree` with those rows of every array replaced."""
    return jax.tree.map(lambda leaf, part: leaf.at[rows].set(part), tree, new)


def _group_of_each(sizes: np.ndarray, mesh: Mesh | None) -> np.ndarray:
    """Cuts the examples, by size, into the groups that waste least. Each group costs a compile."""
    ladder = np.unique(np.ceil(2 ** np.arange(0, 31, 0.25)))
    rung = np.searchsorted(ladder, sizes)
    counts = devices.over_hosts(mesh, np.bincount(rung, minlength=len(ladder))).sum(0)
    price = 0.3 * counts @ ladder + 4000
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
    """Where this host's examples went."""

    count: int
    members: tuple[np.ndarray, ...]  # for each group, the example in each place; −1 is padding
    sizes: np.ndarray  # [n]: each example's rows
    source: np.ndarray  # [N]: the input row behind each row of the features; −1 is padding

    def rows_of(self, matrix: Matrix) -> Matrix:
        """The input's rows in the order of `source`, with zeros for padding."""
        real = np.flatnonzero(self.source >= 0)
        if scipy.sparse.issparse(matrix):
            choice = np.ones(len(real), matrix.dtype), (real, self.source[real])
            rows = scipy.sparse.csr_array(choice, (len(self.source), matrix.shape[0])) @ matrix
            return rows.sorted_indices()
        rows = matrix[self.source]
        rows[self.source < 0] = 0
        return rows

    def spread(self, values: np.ndarray) -> list[np.ndarray]:
        """A number for each example, as an array for each group, 0 on padding."""
        return [np.where(m >= 0, values[m], 0).astype(values.dtype) for m in self.members]

    def pad(self, arrays: Sequence[np.ndarray], nodes: list[int], fill: int) -> list[np.ndarray]:
        """An array for each example, stacked for each group at that group's number of nodes."""
        if isinstance(arrays, np.ndarray) and nodes == [arrays.shape[1]]:
            return [arrays[_filled(self.members[0])]]
        return [
            stack_padded([arrays[i] for i in _filled(m)], size, fill, arrays[0].dtype)
            for m, size in zip(self.members, nodes, strict=True)
        ]

    def collect(self, grouped: Sequence[Any]) -> list[Any]:
        """The inverse of `spread`: each example's row of its group's array."""
        collected: list[Any] = [None] * self.count
        for members, rows in zip(self.members, devices.fetch(list(grouped)), strict=True):
            for example, row in zip(members[members >= 0], rows[members >= 0], strict=True):
                collected[example] = row
        return collected


def _filled(members: np.ndarray) -> np.ndarray:
    """Padding copies a real example, so that every MRF is well formed."""
    return np.where(members >= 0, members, max(members.max(), 0))


def arrange(unpacked: Unpacked, mesh: Mesh | None) -> tuple[Layout, tuple[Examples, ...]]:
    """Groups and pads the examples, and orders the feature rows so that each device has its own."""
    sizes, shards = unpacked.sizes, devices.local_shards(mesh)

    def agreed(value: Any) -> Any:
        return devices.over_hosts(mesh, value).max(0)

    group = _group_of_each(sizes.sum(1), mesh)
    dealt = []
    for index in range(agreed(group.max()) + 1):
        inside = np.flatnonzero(group == index)
        count = round_up(agreed(-(-len(inside) // shards)), 5) * shards
        dealt.append(np.pad(inside, (0, count - len(inside)), constant_values=-1))
    members = tuple(places.reshape(-1, shards).T.ravel() for places in dealt)

    shard = np.zeros(len(sizes), int)
    for places in members:
        shard[places[places >= 0]] = np.flatnonzero(places >= 0) * shards // len(places)
    row_shard = np.repeat(shard, sizes[:, 0])
    room = round_up(agreed(np.bincount(row_shard).max()), 5)
    source = np.full((shards, room), -1)
    first = np.zeros(len(sizes), int)
    for index in range(shards):
        own, lengths = np.flatnonzero(row_shard == index), sizes[shard == index, 0]
        source[index, : len(own)] = own
        first[shard == index] = np.cumsum(lengths) - lengths

    groups = []
    for places in members:
        largest = agreed(sizes[places[places >= 0]].max(0, initial=0))
        rows, edges = (round_up(size) for size in largest)
        real = (np.arange(rows) < sizes[places, :1]) & (places >= 0)[:, None]
        indices = np.where(real, first[places, None] + np.arange(rows), -1).astype(np.int32)
        groups.append(Examples(indices, unpacked.stack(_filled(places), rows, edges)))
    return Layout(len(sizes), members, sizes[:, 0], source.ravel()), tuple(groups)


def checked_features(unpacked: Unpacked) -> Matrix:
    """The features in the working precision, or an error that names the first bad one."""
    matrix, sizes = unpacked.matrix, unpacked.sizes[:, 0]
    for example in np.flatnonzero(sizes < 1):
        raise ValueError(f"example {example} is empty: it needs at least one node")
    if not len(sizes):
        raise ValueError("there are no examples")
    sparse = scipy.sparse.issparse(matrix)
    given = scipy.sparse.csr_array(matrix) if sparse else np.asarray(matrix)
    if given.ndim != 2:
        raise ValueError(f"features must be [rows, d], not {given.shape}")
    with np.errstate(over="ignore"):
        matrix = given.astype(default_float(), copy=False)
    values: Any = matrix.data if sparse else matrix
    # Squares must stay finite too, and their sums.
    limit = np.finfo(values.dtype).max ** 0.4
    if values.size and not -limit <= values.min() <= values.max() <= limit:
        entries = scipy.sparse.coo_array(given)
        first = np.flatnonzero(~(np.abs(entries.data) <= limit))[0]
        row, value = entries.row[first], entries.data[first]
        example = np.searchsorted(np.cumsum(sizes), row, "right")
        node = "" if sizes.max() == 1 else f", node {row - sizes[:example].sum()}"
        what = "NaN" if np.isnan(value) else value
        raise ValueError(
            f"example {example}{node}, feature {entries.col[first]} is {what}: features must be "
            f"finite, and below {limit:.0e} in size"
        )
    return matrix
