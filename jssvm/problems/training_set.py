"""Labelled examples on their devices, and what is worked out once for all problems on them."""

import dataclasses
import functools
import hashlib
import re
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.sparse
from jax.sharding import Mesh

from jssvm.features import Fourier, Kernel, Nystroem
from jssvm.features.base import Features
from jssvm.features.explicit import for_training, used_columns, with_ones
from jssvm.features.kernels import gram_matrix, kernel_features
from jssvm.features.spectrum import Spectrum, explicit_spectrum, kernel_spectrum
from jssvm.models.base import Function, Model, Weights
from jssvm.prediction import Predictor
from jssvm.problems.batching import Data, arrange, checked_features
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix, default_float, finite, take
from jssvm.structures import BinaryMRF, ForestMRF


class TrainingSet:
    """See `Problem` for the arguments."""

    def __init__(
        self,
        model: Model,
        inputs: Any,
        labels: Any,
        like: Any,
        kernel: Kernel | None,
        feature_map: Nystroem | Fourier | None,
        intercept: bool,
        mesh: Mesh | None,
    ) -> None:
        self.model, self.intercept, self.mesh = model, intercept, mesh
        unpacked = model.unpack(inputs)
        matrix = checked_features(unpacked)
        self.layout, groups = arrange(unpacked, mesh)
        self.feature_map = None
        if kernel and feature_map:
            self.feature_map, kernel = feature_map.fit(kernel, matrix), None
            matrix = self.feature_map(matrix)
        self.kernel = kernel and kernel.fitted_to(matrix)
        features: Features
        if self.kernel:
            # A row of zeros may be no valid input of the kernel, so padding copies a real one.
            self.matrix = matrix[np.maximum(self.layout.source, 0)]
            features = kernel_features(self.kernel, self.matrix, intercept)
        else:
            self.matrix = self.layout.rows_of(with_ones(matrix) if intercept else matrix)
            self.width, self.columns = self.matrix.shape[1], used_columns(self.matrix, mesh)
            if len(self.columns) < self.width:
                self.matrix = self.matrix[:, self.columns]
            features = for_training(self.matrix, mesh)
        zeros = model.zeros(features.shape[1])
        if like is not None:
            zeros = zeros._replace(
                edge=jax.tree.map(lambda w: np.zeros(np.shape(w), default_float()), like)
            )
        self.shapes = Data(features, groups, model, unpacked.forest).shapes(zeros)
        self.forest = unpacked.forest or isinstance(self.shapes[0], ForestMRF)
        padded = self.layout.pad(self._checked(labels), [len(s.node) for s in self.shapes], -1)
        self._groups = tuple(
            dataclasses.replace(g, labels=y) for g, y in zip(groups, padded, strict=True)
        )
        self.data = devices.place(
            mesh, Data(features, self._groups, model, self.forest), devices.SPLIT
        )
        self.zeros = devices.place(mesh, zeros, devices.WHOLE)
        self._probe = self._probed(zeros)
        self.constrained = model.may_forbid and self._forbids(zeros)

    def _checked(self, labels: Any) -> Any:
        if len(labels) != self.layout.count:
            raise ValueError(f"there are {self.layout.count} inputs but {len(labels)} labellings")
        shape = self.shapes[0]
        states = 2 if isinstance(shape, BinaryMRF) else shape.node.shape[1]
        one_size = isinstance(shape, BinaryMRF) or isinstance(self.model, Function)
        sizes = np.full(len(labels), len(shape.node)) if one_size else self.layout.sizes
        for i, (y, size) in enumerate(zip(labels, sizes, strict=True)):
            if np.shape(y) != (size,):
                raise ValueError(f"example {i} has {size} nodes, but its labels are {np.shape(y)}")
        self.nodes = sizes  # [n]
        flat, ends = np.concatenate(labels), np.cumsum(sizes)
        lowest = -1 if isinstance(self.model, Function) else 0
        for place in np.flatnonzero(~np.isin(flat, np.arange(lowest, states))):
            example = np.searchsorted(ends, place, "right")
            raise ValueError(f"example {example} has label {flat[place]}, not 0 to {states - 1}")
        flat = flat.astype(np.int32)
        return flat.reshape(len(labels), -1) if one_size else np.split(flat, ends[:-1])

    def _probed(self, zeros: Weights) -> np.ndarray:
        """Some values of a user's function, which tell it from others of the same name."""
        if self.kernel and callable(self.kernel.function):
            return np.asarray(gram_matrix(self.kernel, self.matrix[:8], self.matrix[:8], False))
        if not isinstance(self.model, Function):
            return np.zeros(0)
        random = np.random.default_rng(0)
        weights = jax.tree.map(lambda w: random.normal(size=w.shape).astype(w.dtype), zeros.edge)
        x = take(self._groups[0].structure, 0)
        behind, middle, ahead = np.asarray(_scores_along(weights, x, model=self.model))
        if np.abs(behind + ahead - 2 * middle).max() > 0.02 * np.abs(ahead).max():
            raise ValueError(
                "the model's scores must be linear in the weights: train others with hinge_loss"
            )
        return ahead

    def _forbids(self, zeros: Weights) -> bool:
        """Whether any score is −∞. No true labelling may have one."""
        found = devices.fetch(
            _forbidden(dataclasses.replace(self.data, groups=self._groups, features=None), zeros)
        )  # type: ignore[arg-type]
        anywhere, truth = (self.layout.collect(part) for part in zip(*found, strict=True))
        for example in np.flatnonzero(truth):
            raise ValueError(f"the model forbids the true labelling of example {example}")
        return bool(devices.over_hosts(self.mesh, np.any(anywhere)).any())

    @functools.cached_property
    def spectrum(self) -> Spectrum:
        """The factoring that preconditioned solvers use."""
        if self.kernel:
            return jax.device_put(kernel_spectrum(self.data.features, self.layout.source >= 0))
        return devices.place(self.mesh, explicit_spectrum(self.matrix, self.mesh), devices.WHOLE)

    @functools.cached_property
    def digest(self) -> str:
        """Tells apart the data sets, models and layouts whose solver states do not mix."""
        model = self.model.function if isinstance(self.model, Function) else self.model
        kernel = self.kernel and [describe(value) for value in vars(self.kernel).values()]
        shapes = jax.tree.map(np.shape, self.zeros), self.zeros.node.dtype
        settings = describe(model), kernel, self.intercept, shapes, self.mesh and self.mesh.size
        return digest(repr(settings), self.matrix, self._probe, *jax.tree.leaves(self._groups))

    def predictor(self, weights: Weights) -> Predictor:
        """The model under a solver's weights. A kernel keeps only its support vectors."""
        weights, support = devices.fetch(weights), None
        if self.kernel:
            used = np.flatnonzero(weights.node.any(axis=1))
            weights, support = weights._replace(node=weights.node[used]), self.matrix[used]
        else:
            node = np.zeros((self.width, weights.node.shape[1]), weights.node.dtype)
            node[self.columns] = weights.node
            weights = weights._replace(node=node)
        return Predictor(
            self.model, weights, self.intercept, self.kernel, support, self.feature_map
        )

    def weights_of(self, predictor: Predictor) -> Weights | None:
        """The weights of another fit, if they have a meaning here."""
        if self.kernel or predictor.kernel or len(predictor.weights.node) != self.width:
            return None
        weights = predictor.weights._replace(node=predictor.weights.node[self.columns])
        if jax.tree.map(np.shape, weights) != jax.tree.map(np.shape, self.zeros):
            return None
        weights = jax.tree.map(lambda leaf: np.asarray(leaf, default_float()), weights)
        return devices.place(self.mesh, weights, devices.WHOLE)


@functools.partial(jax.jit, static_argnames="model")
def _scores_along(weights: Any, x: Any, *, model: Function) -> jax.Array:
    """[3, scores]: one input's finite scores at −1, ½ and 2 times the weights."""

    def scores(scale: jax.Array) -> jax.Array:
        mrf = model(optax.tree.scale(scale, weights), x)
        return finite(jnp.append(mrf.node, mrf.edge))

    return jax.lax.map(scores, jnp.array([-1, 0.5, 2]))


@jax.jit
def _forbidden(data: Data, zeros: Weights) -> list:
    def one(scores: jax.Array, example: Any) -> tuple:
        mrf = data.mrf(scores, zeros.edge, example)
        anywhere = jnp.stack([jnp.isneginf(leaf).any() for leaf in jax.tree.leaves(mrf)]).any()
        return anywhere, mrf.score(example.truth) == -jnp.inf

    scores = data.by_group(jnp.zeros((1, zeros.node.shape[1]), zeros.node.dtype))
    return list(map(jax.vmap(one), scores, data.groups))


def digest(text: str, *matrices: Matrix) -> str:
    """A SHA-256 of the text and the arrays."""
    state = hashlib.sha256(text.encode())
    for matrix in matrices:
        sparse = scipy.sparse.issparse(matrix)
        for array in (matrix.data, matrix.indices, matrix.indptr) if sparse else (matrix,):
            state.update(f"{array.shape}{array.dtype}".encode())
            state.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return state.hexdigest()


def describe(value: Any) -> str:
    """A description that is the same in every process: a function's has no address."""
    if isinstance(value, functools.partial):
        return f"{describe(value.func)}{describe(value.args)}{describe(value.keywords)}"
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
