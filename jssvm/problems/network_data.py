"""Examples whose outputs are labellings of MRFs, and the separation oracle over them."""

import abc
import copy
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, Self

import jax
import numpy as np
import scipy.sparse
from jax.sharding import Mesh

from jssvm.inference.oracle import as_argument
from jssvm.losses.nonlinear import AnyCosts
from jssvm.problems import networks
from jssvm.problems.layout import Examples, Layout
from jssvm.problems.margin import Point, TrainingData
from jssvm.problems.score_maps import RowScores
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float
from jssvm.structures import MRF

# The numbers that an oracle works on at once: what fits a CPU's cache, or fills an accelerator.
_CPU_CELLS, _ACCELERATOR_CELLS = 2**20, 2**25


class NetworkData(TrainingData):
    """What a built-in model's data and a JAX function's have in common."""

    mesh: Mesh | None
    layout: Layout
    zeros: Any
    floor: Any
    score_map: RowScores  # on the devices
    shape: tuple[int, int, int]  # of one device's `score_map`
    build: networks.Build
    groups: tuple[Examples, ...]  # on the host
    shapes: list[MRF]  # of one MRF of each group
    nodes: np.ndarray  # [count]: each example's nodes
    forest: bool  # whether no example has a cycle
    forbids: bool  # whether any score is −∞
    pairs: np.ndarray | None = None  # the edges, if all examples have the same
    node_costs: np.ndarray | None = None  # [nodes of all examples, states], in place of a loss
    kernel: Any = None
    features: int = 0  # the width of the feature matrix, if there is one
    recomputed: bool = False  # whether the Gram matrix of a kernel is too large to store

    @abc.abstractmethod
    def preconditioner(self, node_step: Any, edge_step: float, *, tables: bool) -> Any:
        """A preconditioner that bounds Σᵢ AᵢᵀDAᵢ, where D is `node_step` on the nodes' parts
        and `edge_step` on the others. With `tables` each edge's own scores count as parts, as in
        the local polytope."""

    @property
    @abc.abstractmethod
    def edge_metric(self) -> Any:
        """[parts]: 0 on the nodes' parts; on the others, what makes a mistake's δ about 1 long."""

    @property
    @abc.abstractmethod
    def lengths(self) -> np.ndarray:
        """[parts]: the diagonal of AAᵀ."""

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.layout.count

    @functools.cached_property
    def places(self) -> np.ndarray:  # type: ignore[override]
        return self.layout.joined(self.layout.members)

    @functools.cached_property
    def placed_groups(self) -> tuple[Examples, ...]:
        return devices.place(self.mesh, self.groups, devices.SHARDED)

    @functools.cached_property
    def polytope(self) -> Any:
        """The `LocalPolytope` of the MRFs."""
        return self.shapes[0].polytope(self.pairs)

    @property
    def parts(self) -> int:
        """Of one device."""
        return self.shape[0] * self.shape[1] + self.shape[2]

    def _label(self, groups: tuple[Examples, ...], labels: Any, lowest: int) -> None:
        """Sets `groups`, with the checked labels. `nodes` and `shapes` must be set."""
        if len(labels) != self.count:
            raise ValueError(f"there are {self.count} inputs but {len(labels)} labellings")
        states, ends = self.shapes[0].states, np.cumsum(self.nodes)
        alike = getattr(labels, "shape", None) == (self.count, *np.unique(self.nodes))
        for i, (y, size) in enumerate(() if alike else zip(labels, self.nodes, strict=True)):
            if np.shape(y) != (size,):
                raise ValueError(f"example {i} has {size} nodes, but its labels are {np.shape(y)}")
        flat = np.ravel(labels) if alike else np.concatenate(labels)
        for place in np.flatnonzero(~np.isin(flat, np.arange(lowest, states))):
            example = np.searchsorted(ends, place, "right")
            raise ValueError(f"example {example} has label {flat[place]}, not 0 to {states - 1}")
        self.labels = flat.astype(np.int32, copy=False)  # of all nodes, one example after another
        padded = self.layout.pad(self.labels, self.nodes, [len(s.node) for s in self.shapes])
        pairs = zip(groups, padded, strict=True)
        self.groups = tuple(dataclasses.replace(group, labels=y) for group, y in pairs)

    def with_node_costs(self, costs: np.ndarray | None) -> Self:
        """The data with other `node_costs`. It shares this one's features and their factoring."""
        data, widths = copy.copy(self), [len(shape.node) for shape in self.shapes]
        padded: list[Any] = [None] * len(widths)
        if costs is not None:
            costs = np.asarray(costs, default_float())
            if costs.shape != (shape := (len(self.labels), self.shapes[0].states)):
                raise ValueError(f"the nodes' costs must have shape {shape}, not {costs.shape}")
            padded = self.layout.pad(costs, self.nodes, widths, fill=0)
        pairs = zip(self.groups, padded, strict=True)
        data.groups = tuple(dataclasses.replace(group, costs=own) for group, own in pairs)
        data.node_costs = costs
        for outdated in ("placed_groups", "digest", "error_totals", "_lanes"):
            vars(data).pop(outdated, None)
        return data

    def relabelled(self, labels: np.ndarray, costs: np.ndarray) -> Self:
        """`with_node_costs`, with other `labels` too."""
        data = self.with_node_costs(costs)
        padded = self.layout.pad(labels, self.nodes, [len(shape.node) for shape in self.shapes])
        pairs = zip(data.groups, padded, strict=True)
        data.labels, data.groups = labels, tuple(dataclasses.replace(g, labels=y) for g, y in pairs)
        return data

    @functools.cached_property
    def error_totals(self) -> np.ndarray:
        """[2, n]: the sum of each example's positive `node_costs`, and how many they are."""
        each = [[g.costs.clip(0).sum((1, 2)), (g.costs > 0).sum((1, 2))] for g in self.groups]
        return self.layout.joined([np.stack(pair, axis=1) for pair in each]).T

    def in_float64(self) -> Self | None:
        """For `MarginProblem.in_float64`. A user's function may not work in another precision."""
        return None

    @property
    def transposable(self) -> RowScores:
        """`score_map`, with whatever copy makes its whole transpose fast."""
        return self.score_map

    def block_grams(self, rows: np.ndarray, used: int) -> np.ndarray | None:
        """[B, R, R]: AAᵀ for the first `used` blocks of `rows` [B, R] of the score map, if the
        host finds that faster than `RowScores.gram` would."""
        return None

    def scores(self, weights: Any) -> np.ndarray:
        """θ = Aw, [parts]."""
        return devices.fetch(networks.scores(self.mesh, self.transposable, weights))

    def transpose(self, change: np.ndarray) -> Any:
        """Aᵀ `change`."""
        return devices.fetch(networks.transpose(self.mesh, self.transposable, change))

    def separate(
        self, point: Point, wanted: np.ndarray, costs: AnyCosts, oracle: Any
    ) -> tuple[np.ndarray, scipy.sparse.csr_array, np.ndarray]:
        """For the `wanted` [n]: the losses and δ of the oracle's answers, and by how much the most
        violated constraint may exceed each."""
        losses, excess = np.zeros((2, len(wanted)))
        rows, width, _ = self.shape
        entries = []
        asked = self.in_chunks(networks.separate, point, wanted, costs, oracle, point.scale)
        for places, first_rows, own_size, (loss, change, more) in asked:
            losses[places], excess[places] = loss, more
            example, entry = np.divmod(flat := np.flatnonzero(change != 0), change.shape[1])
            start = np.where(entry < own_size, first_rows[example] * width, rows * width - own_size)
            shard = places[example] // (len(wanted) // self.layout.shards)
            entries.append(
                (change.ravel()[flat], places[example], shard * self.parts + start + entry)
            )
        return losses, self._vectors(entries), excess

    def _vectors(self, entries: list[tuple]) -> scipy.sparse.csr_array:
        """[n, parts] from runs of (values, places, parts)."""
        shape = len(self.places), self.layout.shards * self.parts
        if not entries:
            return scipy.sparse.csr_array(shape)
        values, *indices = map(np.concatenate, zip(*entries, strict=True))
        kind = np.promote_types(np.min_scalar_type(-shape[1]), np.int32)
        vectors = scipy.sparse.csr_array((values, [i.astype(kind) for i in indices]), shape, float)
        vectors.eliminate_zeros()
        return vectors

    def prediction_losses(
        self, point: Point, wanted: np.ndarray, costs: AnyCosts, decoder: Any
    ) -> np.ndarray:
        """[n]: Δ(yᵢ, the decoder's labelling) for the `wanted` [n]."""
        losses = np.zeros(len(wanted))
        asked = self.in_chunks(networks.prediction_losses, point, wanted, costs, decoder)
        for places, _, _, (loss,) in asked:
            losses[places] = loss
        return losses

    def in_chunks(
        self, program: Any, point: Point, wanted: np.ndarray, costs: Any, oracle: Any, *rest: Any
    ) -> Iterator[tuple[np.ndarray, np.ndarray, int, list[np.ndarray]]]:
        """Runs `program` on chunks of one shape for each group. Yields the examples' places, their
        first rows, the size of an example's own scores, and the results for them."""
        layout, fixed = self.layout, {"build": self.build, "shape": self.shape}
        given = devices.place(self.mesh, (costs, point.scores), devices.SHARDED)
        cells = _CPU_CELLS if devices.on_cpu() else _ACCELERATOR_CELLS
        for index, places in enumerate(layout.by_group(np.arange(len(wanted)))):
            group, room = self.groups[index], len(places) // layout.shards
            each = costs.cells(self.shapes[index]) if costs else self.shapes[index].cells
            size = -(-room // -(-room // max(cells // each, 1)))
            chosen = [np.flatnonzero(row) for row in wanted[places].reshape(layout.shards, room)]
            for chunk in devices.chunks_of(self.mesh, chosen, size):
                real = np.flatnonzero(chunk.ravel() >= 0)
                picks = np.maximum(chunk, chunk.max(axis=1, keepdims=True).clip(0) * (chunk < 0))
                results = program(
                    self.mesh,
                    self.placed_groups[index],
                    picks.ravel(),
                    *given,
                    as_argument(oracle),
                    *rest,
                    **fixed,
                )
                own = (chunk + room * np.arange(layout.shards)[:, None]).ravel()[real]
                asked = slice(len(real)) if layout.shards == 1 else real
                results = [part[asked] for part in jax.tree.leaves(devices.fetch(results))]
                yield places[own], group.rows[own, 0], group.rows.shape[1] * self.shape[1], results
