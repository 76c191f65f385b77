"""A built-in model's examples: a matrix of node features, and the MRFs of its scores."""

import dataclasses
import functools
from typing import Any, Self

import jax
import numpy as np
import scipy.sparse
from jax import Array
from jax.sharding import Mesh

from jssvm.features import Fourier, Kernel, Nystroem, on_host
from jssvm.features.explicit import explicit, for_training, used_columns, with_ones
from jssvm.features.kernels import gram_matrix, kernel_features
from jssvm.features.magnitudes import Magnitudes, of_kernel
from jssvm.features.spectrum import Diagonal, Spectrum, explicit_spectrum, kernel_spectrum
from jssvm.models.base import Model, Weights, checked_features
from jssvm.prediction import Predictor
from jssvm.problems.digests import describe, digest
from jssvm.problems.lanes import Lanes
from jssvm.problems.layout import Examples, arrange
from jssvm.problems.margin import Point, floor_of
from jssvm.problems.network_data import NetworkData
from jssvm.problems.score_maps import FeatureScores
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float, take
from jssvm.runtime.precision import promoted, uncached_copy
from jssvm.structures import MRF


@dataclasses.dataclass(frozen=True)
class _Build:
    model: Model
    edge_shape: tuple[int, ...]
    forest: bool

    def __call__(self, own: Array, shared: Array, structure: Any) -> MRF:
        mrf = self.model.mrf(own, shared.reshape(self.edge_shape), structure)
        return mrf.as_forest() if self.forest else mrf


class FeatureData(NetworkData):
    """See `Problem` for the arguments."""

    def __init__(
        self,
        model: Model,
        inputs: Any,
        labels: Any,
        *,
        kernel: Kernel | None,
        feature_map: Nystroem | Fourier | None,
        intercept: bool,
        row_length: float,
        nonnegative: Any,
        mesh: Mesh | None,
    ) -> None:
        self.model, self.intercept, self.row_length, self.mesh = model, intercept, row_length, mesh
        self._inputs = inputs
        unpacked = model.unpack(inputs)
        matrix = checked_features(unpacked)
        self.layout, groups = arrange(unpacked, mesh)
        self.forest, self.pairs = unpacked.forest, model.pairs
        self._edge_features = unpacked.edge_features
        self.feature_map = None
        if kernel and feature_map:
            self.feature_map, kernel = feature_map.fit(kernel, matrix), None
            matrix = self.feature_map(matrix)
        self.kernel = kernel and kernel.fitted_to(matrix)
        self._arrange_rows(matrix)
        # A kernel has a coefficient for each row, however many copies of them the devices hold.
        self.features = self.matrix.shape[0 if self.kernel else 1]
        self.zeros = model.zeros(self.features)
        self.floor = self._floor(nonnegative)
        states, edge = self.zeros.node.shape[1], self.zeros.edge
        self.recomputed = bool(self.kernel) and getattr(
            self.score_map.features, "recomputed", False
        )
        self.shape = len(self.layout.source) // self.layout.shards, states, edge.size
        self.build = _Build(model, edge.shape, self.forest)
        self.shapes = self._shapes(groups)
        fixed = np.full(self.count, len(self.shapes[0].node))
        self.nodes = self.layout.sizes if model.nodes_vary else fixed
        self._label(groups, labels, lowest=0)
        self.forbids = model.may_forbid
        for example in model.forbidden_among(self.labels, self.nodes):
            raise ValueError(
                f"the model forbids the true labelling of example {example}: its classes follow "
                "each other in a way that forbidden rules out; correct them, or drop that option"
            )

    def _shapes(self, groups: tuple[Examples, ...]) -> list[MRF]:
        states, edge = self.shape[1], self.zeros.edge
        return [
            jax.eval_shape(self.build, np.zeros((g.rows.shape[1], states), edge.dtype), edge, first)
            for g, first in ((g, take(g.structure, 0)) for g in groups)
        ]

    def in_float64(self) -> Self:
        data, unpacked = uncached_copy(self), self.model.unpack(self._inputs)
        if self.feature_map:  # its features are what they were computed to be
            data.matrix = self.matrix.astype(float)
        else:
            data._arrange_rows(checked_features(unpacked))
        data.zeros, data.floor = promoted((self.zeros, self.floor))
        pairs = zip(promoted(self.groups), arrange(unpacked, self.mesh)[1], strict=True)
        data.groups = tuple(dataclasses.replace(g, structure=new.structure) for g, new in pairs)
        data.shapes = data._shapes(data.groups)
        return data

    def _arrange_rows(self, matrix: Any) -> None:
        """Sets `matrix`, the rows in the layout's order."""
        if self.kernel:
            # A row of zeros may be no valid input of the kernel, so padding copies a real one.
            self.matrix = matrix[np.maximum(self.layout.source, 0)]
            return
        matrix = matrix if self.row_length == 1 else matrix / self.row_length
        self.matrix = self.layout.rows_of(with_ones(matrix) if self.intercept else matrix)
        self.width, self.columns = self.matrix.shape[1], used_columns(self.matrix, self.mesh)
        if len(self.columns) < self.width:
            self.matrix = self.matrix[:, self.columns]

    def _placed(self, features: Any) -> FeatureScores:
        found = FeatureScores(features, self.zeros.node.shape[1], self.zeros.edge.shape)
        return devices.place(self.mesh, found, devices.SHARDED)

    @functools.cached_property
    def score_map(self) -> FeatureScores:  # type: ignore[override]
        if self.kernel:
            return self._placed(
                kernel_features(self.kernel, self.matrix, self.intercept, self.mesh)
            )
        return self._placed(explicit(self.matrix, self.mesh))

    @functools.cached_property
    def transposable(self) -> FeatureScores:
        return self.score_map if self.kernel else self._placed(for_training(self.matrix, self.mesh))

    def _floor(self, nonnegative: Any) -> Weights | None:
        """The model's own sign constraints, and the user's."""
        floors = [floor_of(self.model.nonnegative, self.zeros)]
        if nonnegative is not None and self.kernel:
            floors.append(floor_of(nonnegative, self.zeros))
            if np.any(floors[-1].node == 0):
                raise ValueError("under a kernel only the edge weights can be nonnegative")
        elif nonnegative is not None:
            given = floor_of(nonnegative, self.model.zeros(self.width))
            floors.append(given._replace(node=given.node[self.columns]))
        floors = [floor for floor in floors if floor is not None]
        return jax.tree.map(lambda *all: np.max(all, axis=0), *floors) if floors else None

    @property
    def _on_host(self) -> bool:
        return (
            devices.on_cpu()
            and not self.mesh
            and not self.kernel
            and scipy.sparse.issparse(self.matrix)
        )

    def scores(self, weights: Weights) -> np.ndarray:
        if not self._on_host:
            return super().scores(weights)
        return np.append(self.matrix @ np.asarray(weights.node), weights.edge)

    def transpose(self, change: np.ndarray) -> Weights:
        if not self._on_host:
            return super().transpose(change)
        rows, shared = np.split(change, [len(change) - self.shape[2]])
        rows = rows.reshape(self.shape[:2])
        return Weights(on_host.transpose(self.matrix, rows), shared.reshape(self.zeros.edge.shape))

    def block_grams(self, rows: np.ndarray, used: int) -> np.ndarray | None:
        small = rows.shape[1] <= self.score_map.features.block_size[0]
        return on_host.block_grams(self.matrix, rows, used) if self._on_host and small else None

    def separate(
        self, point: Point, wanted: np.ndarray, costs: Any, oracle: Any
    ) -> tuple[np.ndarray, scipy.sparse.csr_array, np.ndarray]:
        if not (costs.linear and self.model.joins_end_to_end and getattr(oracle, "proves", False)):
            return super().separate(point, wanted, costs, oracle)
        losses, entries = self._lanes.separate(point, wanted, costs)
        return losses, self._vectors(entries), np.zeros(len(wanted))

    def slopes(self, vectors: scipy.sparse.csr_array) -> np.ndarray:
        """[n, weights]: Aᵀδ for each of the `vectors` [n, parts], flattened. Not under a kernel."""
        (rows, width, _), count = self.shape, vectors.shape[0]
        example = np.repeat(np.arange(count), np.diff(vectors.indptr))
        shard, part = np.divmod(vectors.indices, self.parts)
        own, values = part < rows * width, vectors.data.astype(self.matrix.dtype)
        row, state = np.divmod(part[own], width)
        places = example[own] * width + state, shard[own] * rows + row
        change = scipy.sparse.coo_array(
            (values[own], places), (count * width, self.matrix.shape[0])
        )
        node = change @ self.matrix
        node = node.toarray() if scipy.sparse.issparse(node) else node
        edge = np.zeros((count, self.shape[2]))
        edge[example[~own], part[~own] - rows * width] = values[~own]
        return np.hstack([node.reshape(count, width, -1).mT.reshape(count, -1), edge])

    def term_size(self, weights: Weights) -> float:
        node, edge = self._magnitudes
        return node.terms(weights.node) + edge.terms(weights.edge)

    @property
    def longest_row(self) -> float:
        return sum(magnitudes.longest_row for magnitudes in self._magnitudes)

    @functools.cached_property
    def _magnitudes(self) -> tuple[Magnitudes, Magnitudes]:
        """Of the node features and of the edge features."""
        if not self.kernel:
            node = Magnitudes.of(self.matrix, self.mesh)
        elif callable(self.kernel.function):
            diagonal = abs(float(self.lengths.max()))
            node = Magnitudes.uniform(self.features, diagonal, diagonal**0.5)
        else:
            node = of_kernel(self.kernel, self.matrix, self.intercept)
        if getattr(self.model, "edge_features", 0):
            return node, Magnitudes.of(self._edge_features(), self.mesh)
        return node, Magnitudes.uniform(len(self.zeros.edge), 1.0, 1.0)

    @functools.cached_property
    def _lanes(self) -> Lanes:
        return Lanes(self.model, self)

    @functools.cached_property
    def _spectra(self) -> Weights:
        """XᵀX of the node features and of the edge features, factored once for every C."""
        node: Spectrum
        if self.kernel:
            node = kernel_spectrum(self.score_map.features, self.layout.source >= 0, self.mesh)
        else:
            node = explicit_spectrum(self.matrix, self.mesh)
        node = devices.place(self.mesh, node, devices.REPLICATED)
        return Weights(node, explicit_spectrum(self._edge_features(), self.mesh))

    def preconditioner(self, node_step: Any, edge_step: float, *, tables: bool) -> Weights:
        node, edge = self._spectra
        if tables:
            edge = edge.times(edge_step * self.model.edge_uses)
        else:
            examples = devices.over_hosts(self.mesh, self.count).sum()
            edge = Diagonal(edge_step * examples / self._edge_units.reshape(self.zeros.edge.shape))
        bounds = Weights(node.times(node_step), edge)
        if self.floor is None:
            return bounds
        pairs = zip(bounds, self.floor, strict=True)
        return Weights(*(b.diagonal(f.shape) if np.any(f == 0) else b for b, f in pairs))

    @functools.cached_property
    def _edge_units(self) -> np.ndarray:
        """[shared]: one over the mean square of each edge weight's feature."""
        squares = np.ones(1)
        if getattr(self.model, "edge_features", 0):
            features = self._edge_features()
            sums = np.append(np.einsum("ef,ef->f", features, features, dtype=float), len(features))
            sums = devices.over_hosts(self.mesh, sums).sum(0)
            squares = np.where(sums[:-1] > 0, sums[:-1] / max(sums[-1], 1), 1)
        return np.repeat(1 / squares, self.shape[2] // len(squares)).astype(default_float())

    def _for_parts(self, rows: Any, shared: Any) -> np.ndarray:
        """[parts] from a number for each row of the scores, and one for each shared score."""
        count, width, size = self.shape
        rows = np.broadcast_to(rows, self.layout.shards * count).repeat(width)
        shared = np.broadcast_to(shared, (self.layout.shards, size))
        parts = [rows.reshape(self.layout.shards, -1), shared]
        return np.concatenate(parts, axis=1, dtype=default_float()).ravel()

    @functools.cached_property
    def edge_metric(self) -> np.ndarray:
        return self._for_parts(0, self._edge_units)

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        return self._for_parts(devices.fetch(_lengths(self.mesh, self.score_map.features)), 1)

    @functools.cached_property
    def digest(self) -> str:
        kernel = self.kernel and [describe(value) for value in vars(self.kernel).values()]
        shapes = jax.tree.map(np.shape, self.zeros), self.zeros.node.dtype
        settings = (
            describe(self.model),
            kernel,
            self.intercept,
            shapes,
            self.mesh and self.mesh.size,
        )
        arrays = jax.tree.leaves((self.groups, self.floor))
        if self.kernel and callable(self.kernel.function):  # its values tell it from a namesake
            arrays.append(gram_matrix(self.kernel, self.matrix[:8], self.matrix[:8], False))
        return digest(repr(settings), self.matrix, *arrays)

    def predictor(self, weights: Weights) -> Predictor:
        """A kernel keeps only its support vectors."""
        support = None
        if self.kernel:
            used = np.flatnonzero(weights.node.any(axis=1))
            weights, support = weights._replace(node=weights.node[used]), self.matrix[used]
        else:
            node = np.zeros((self.width, weights.node.shape[1]), weights.node.dtype)
            node[self.columns] = weights.node
            node[: self.width - self.intercept] /= self.row_length
            weights = weights._replace(node=node)
        return Predictor(
            self.model, weights, self.intercept, self.kernel, support, self.feature_map
        )

    def weights_of(self, predictor: Predictor) -> Weights | None:
        if self.kernel or predictor.kernel or len(predictor.weights.node) != self.width:
            return None
        node = np.array(predictor.weights.node[self.columns])
        node[self.columns < self.width - self.intercept] *= self.row_length
        weights = predictor.weights._replace(node=node)
        if jax.tree.map(np.shape, weights) != jax.tree.map(np.shape, self.zeros):
            return None
        return jax.tree.map(lambda leaf: np.asarray(leaf, default_float()), weights)


@devices.program(devices.SHARDED, out=devices.SHARDED)
def _lengths(features: Any) -> Array:
    return features.lengths()
