"""A built-in model's training data: the matrix of node features, and each example's graph."""

import copy
import dataclasses
from typing import Self

import jax
import numpy as np
import scipy.sparse
from jax import Array
from jax.sharding import Mesh

from jssvm.features import Fourier, Kernel, Nystroem
from jssvm.features.base import Features
from jssvm.features.explicit import explicit, for_training, used_columns, with_ones
from jssvm.features.kernels import kernel_features
from jssvm.features.magnitudes import Magnitudes, of_kernel
from jssvm.features.scaling import Scaling
from jssvm.features.spectrum import Diagonal, Spectrum, explicit_spectrum, kernel_spectrum
from jssvm.models.base import Model, Weights, checked_features
from jssvm.models.packing import Examples, Unpacked
from jssvm.problems.layout import arrange
from jssvm.problems.margin import floor_of
from jssvm.problems.network_data import NetworkData
from jssvm.problems.scales import FeatureScales
from jssvm.problems.score_maps import FeatureScores
from jssvm.problems.weight_layout import FeatureLayout, HostObjects
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix, default_float, is_traced, take
from jssvm.runtime.devices import PerDevice
from jssvm.runtime.precision import promoted
from jssvm.runtime.pytree import Tree
from jssvm.structures import MRF, Structure


@dataclasses.dataclass(frozen=True)
class _Build:
    """Builds one example's MRF from its node scores and the shared edge scores."""

    model: Model
    edge_shape: tuple[int, ...]
    forest: bool

    def __call__(self, own: Array, shared: Array, structure: Tree) -> MRF:
        mrf = self.model.mrf(own, shared.reshape(self.edge_shape), structure)
        return mrf.as_forest() if self.forest else mrf


class FeatureData(NetworkData):
    """The packed data of a built-in model. `Problem` describes the arguments."""

    scales: FeatureScales
    score_map: FeatureScores
    factors: np.ndarray | None = None  # `FeatureScores.factors`, in the order of the input

    def __init__(
        self,
        model: Model,
        inputs: Tree,
        labels: Tree,
        *,
        kernel: Kernel | None,
        feature_map: Nystroem | Fourier | None,
        intercept: bool,
        row_length: float,
        scaling: Scaling | None,
        nonnegative: Tree,
        mesh: Mesh | None,
    ) -> None:
        self.model, self.intercept, self.row_length, self.mesh = model, intercept, row_length, mesh
        self._inputs, self.scaling = inputs, scaling
        unpacked = model.unpack(inputs)
        matrix = self._scaled(unpacked)
        self.layout, groups = arrange(unpacked, mesh)
        self.forest, self.pairs, self.forbids = unpacked.forest, model.pairs, model.may_forbid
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
        self.shape = len(self.layout.source) // self.layout.shards, states, edge.size
        self.build = _Build(model, edge.shape, self.forest)
        self.shapes = self._shapes(groups)
        fixed = np.full(self.count, len(self.shapes[0].node))
        self.nodes = self.layout.sizes if model.nodes_vary else fixed
        self._label(groups, labels, lowest=0)
        checked = model.may_forbid or not is_traced(self.labels)
        for example in model.forbidden_among(self.labels, self.nodes) if checked else ():
            raise ValueError(
                f"the model forbids the true labelling of example {example}: its labels contain a "
                "transition listed in forbidden, so correct them or drop that option"
            )
        self._pack(unpacked)

    def _scaled(self, unpacked: Unpacked) -> Matrix:
        if not self.scaling:
            return checked_features(unpacked)
        return self.scaling(checked_features(unpacked, unrounded=True)).astype(default_float())

    def _shapes(self, groups: tuple[Examples, ...]) -> list[MRF]:
        states, edge = self.shape[1], self.zeros.edge
        return [
            jax.eval_shape(self.build, np.zeros((g.rows.shape[1], states), edge.dtype), edge, first)
            for g, first in ((g, take(g.structure, 0)) for g in groups)
        ]

    def _arrange_rows(self, matrix: Matrix) -> None:
        """Sets `matrix` to the feature rows, in the order of the layout."""
        if self.kernel:
            # A row of zeros may not be a valid input of the kernel, so padding copies a real row.
            self.matrix = matrix[np.maximum(self.layout.source, 0)]
            return
        matrix = matrix if self.row_length == 1 else matrix / self.row_length
        self.matrix = self.layout.rows_of(with_ones(matrix) if self.intercept else matrix)
        self.width, self.columns = self.matrix.shape[1], used_columns(self.matrix, self.mesh)
        if len(self.columns) < self.width:
            self.matrix = self.matrix[:, self.columns]

    def _floor(self, nonnegative: Tree) -> Weights | None:
        """Combines the model's own sign constraints with the user's."""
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

    def _pack(self, unpacked: Unpacked) -> None:
        """Sets the arrays that follow from `matrix`."""
        if self.kernel:
            features: Features = kernel_features(
                self.kernel, self.matrix, self.intercept, self.mesh
            )
        else:
            features = explicit(self.matrix, self.mesh)
        self.recomputed = getattr(features, "recomputed", False)
        self.score_map = self._weighed(self._placed(features))
        self.weight_layout = self._weight_layout()
        self.scales = self._scales(unpacked.edge_features())
        self._factored: list[tuple[FeatureScores, FeatureScales]] = []  # shared with all copies

    def _placed(self, features: Features) -> FeatureScores:
        found = FeatureScores(features, self.zeros.node.shape[1], self.zeros.edge.shape)
        return devices.place(self.mesh, PerDevice(found)).rows

    def _weighed(self, score_map: FeatureScores) -> FeatureScores:
        if self.factors is None:
            return score_map
        rows = PerDevice(self.layout.rows_of(self.factors).astype(default_float()))
        return dataclasses.replace(score_map, factors=devices.place(self.mesh, rows).rows)

    def with_factors(self, factors: np.ndarray) -> Self:
        """Returns the data with its node scores multiplied by `factors`, sharing the features."""
        data = copy.copy(self)
        data.factors = factors
        data.score_map = data._weighed(self.score_map)
        return data

    def _weight_layout(self) -> FeatureLayout:
        sparse = self.matrix if self.kernel and scipy.sparse.issparse(self.matrix) else None
        # A linear model folds the scaling into its weights. A kernel or a feature map must scale
        # each row at prediction time.
        scaling = self.scaling if self.kernel or self.feature_map else None
        held = sparse, self.feature_map, scaling
        objects = HostObjects(*held) if any(each is not None for each in held) else None
        fixed = self.model, self.intercept, self.kernel, objects
        if self.kernel:
            return FeatureLayout(*fixed, 0, None, None, self.matrix if sparse is None else None)
        linear = None if scaling else self.scaling
        if self.row_length != 1:
            ones = np.ones(self.width - self.intercept)
            linear = linear or Scaling(0 * ones, ones)
            linear = Scaling(linear.mean, linear.scale * self.row_length)
        return FeatureLayout(*fixed, self.width, self.columns, linear, None)

    def _scales(self, edge_features: np.ndarray) -> FeatureScales:
        edge, own = self.zeros.edge, getattr(self.model, "edge_features", 0)
        signed = [False] * 2 if self.floor is None else [bool(np.any(f == 0)) for f in self.floor]
        spectrum = explicit_spectrum(edge_features, self.mesh)
        spectrum = dataclasses.replace(spectrum, factors=spectrum.factors * self.model.edge_uses)
        bound: Spectrum | Diagonal = spectrum
        if signed[1]:
            bound = Diagonal(spectrum.diagonal().values.reshape(-1, *[1] * (edge.ndim - 1)))
        squares, magnitudes = np.ones(1), Magnitudes.uniform(len(edge), 1.0, 1.0)
        if own:
            sums = np.einsum("ef,ef->f", edge_features, edge_features, dtype=float)
            sums = devices.over_hosts(self.mesh, np.append(sums, len(edge_features))).sum(0)
            squares = np.where(sums[:-1] > 0, sums[:-1] / max(sums[-1], 1), 1)
            magnitudes = Magnitudes.of(edge_features, self.mesh)
        units = np.repeat(1 / squares, edge.size // len(squares)).reshape(edge.shape)
        return FeatureScales(
            magnitudes=(self._node_magnitudes(), magnitudes),
            edge_bound=bound,
            edge_units=units.astype(default_float()),
            examples=devices.sum_over_hosts(self.mesh, self.count),
            signed=signed[0],
            kernel=bool(self.kernel),
        )

    def _node_magnitudes(self) -> Magnitudes:
        matrix = jax.lax.stop_gradient(self.matrix) if is_traced(self.matrix) else self.matrix
        if not self.kernel:
            return Magnitudes.of(matrix, self.mesh)
        if not callable(self.kernel.function):
            return of_kernel(self.kernel, matrix, self.intercept)
        diagonal = abs(self.row_squares().max())
        return Magnitudes.uniform(self.features, diagonal, diagonal**0.5)

    def row_squares(self) -> np.ndarray:
        """[rows]: ‖x‖², or k(x, x)."""
        return devices.fetch(_lengths(self.mesh, PerDevice(self.score_map.features)).rows)

    def entries(self, shape: Structure) -> int:
        features = max(getattr(self.model, "edge_features", 0), 1)
        return shape.entries * features

    def factored(self) -> tuple[FeatureScores, FeatureScales] | None:
        if is_traced((self.score_map, self.scales)):
            return None
        if not self._factored:
            with jax.ensure_compile_time_eval():  # the results are cached, so must not be tracers
                score_map, real = self.score_map, self.layout.source >= 0
                if self.kernel:
                    bound = kernel_spectrum(score_map.features, real, self.mesh)
                else:
                    score_map = self._placed(for_training(self.matrix, self.mesh))
                    bound = explicit_spectrum(self.matrix, self.mesh)
            self._factored.append(
                (score_map, devices.place(self.mesh, self.scales.with_bound(bound)))
            )
        score_map, scales = self._factored[0]
        return self._weighed(score_map), scales

    def in_float64(self) -> Self:
        data, unpacked = copy.copy(self), self.model.unpack(self._inputs)
        if self.feature_map:  # mapped features have no unrounded original
            data.matrix = self.matrix.astype(float)
        else:
            data._arrange_rows(self._scaled(unpacked))
        data.zeros, data.floor = promoted((self.zeros, self.floor))
        pairs = zip(promoted(self.groups), arrange(unpacked, self.mesh)[1], strict=True)
        data.groups = tuple(dataclasses.replace(g, structure=new.structure) for g, new in pairs)
        data.shapes = data._shapes(data.groups)
        data._pack(unpacked)
        return data


@devices.program
def _lengths(features: PerDevice) -> PerDevice:
    return PerDevice(jax.lax.stop_gradient(features.rows.lengths()))
