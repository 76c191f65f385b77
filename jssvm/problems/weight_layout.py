"""Converting between a solver's weights and the model's.

The two differ because a solver works on scaled features, and drops the columns that no row uses.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jssvm.features import Kernel
from jssvm.features.maps import FeatureMap
from jssvm.features.scaling import Scaling
from jssvm.models.base import Function, Model, Weights
from jssvm.prediction import Predictor
from jssvm.problems.score_maps import WeightShapes
from jssvm.runtime.arrays import Matrix, default_float, namespace
from jssvm.runtime.pytree import Leaf, Tree, pytree, static


@pytree
class WeightLayout:
    """The layout for a user's own model, whose weights a solver takes unchanged."""

    model: Function | None = static()  # None for a model in plain Python

    @property
    def rows(self) -> Matrix | None:
        """The feature rows that a kernel has coefficients for, or None without a kernel."""
        return None

    def outward(self, weights: Tree) -> Tree:
        """Converts a solver's weights to the model's."""
        return weights

    def inward(self, weights: Tree, kernel: bool, shapes: WeightShapes) -> Tree:
        """Converts a model's weights to a solver's, or returns None if they do not fit the problem.

        `kernel` says whether `weights` came from a fit with a kernel.
        """
        if kernel or WeightShapes.of(weights) != shapes:
            return None
        xp = namespace(weights)
        return jax.tree.map(lambda leaf: xp.asarray(leaf, default_float()), weights)

    def predictor(self, weights: Tree) -> Any:
        """Returns the fitted model for weights from `outward`."""
        if self.model is None:
            return Coefficients(np.array(weights, float))
        return Predictor(self.model, self.model.zeros(0)._replace(edge=weights))


class Coefficients(NamedTuple):
    """The weights of a Python model, in the place of a `Predictor`."""

    own_weights: np.ndarray
    support: None = None


@dataclasses.dataclass(frozen=True, eq=False)
class HostObjects:
    """What prediction needs besides dense arrays. It is static, and is compared by identity."""

    sparse_support: Matrix | None
    feature_map: FeatureMap | None
    scaling: Scaling | None


@pytree
class FeatureLayout(WeightLayout):
    """The layout for a built-in model."""

    model: Model = static()  # type: ignore[assignment]
    intercept: bool = static()
    kernel: Kernel | None = static()
    objects: HostObjects | None = static()
    width: int = static()  # of the features, with the intercept
    columns: Leaf  # the columns that a solver has weights for; None under a kernel
    scaling: Scaling | None  # of explicit features; `outward` folds it into the weights
    support: Leaf  # a kernel's rows, if they are dense

    @property
    def rows(self) -> Matrix | None:
        return (
            self.objects.sparse_support if self.objects and self.support is None else self.support
        )

    def outward(self, weights: Weights) -> Weights:
        if self.kernel:
            return weights
        node = weights.node
        if namespace(node) is np:
            full: Leaf = np.zeros((self.width, node.shape[1]), node.dtype)
            full[self.columns] = node
        else:
            full = jnp.zeros((self.width, node.shape[1]), node.dtype).at[self.columns].set(node)
        return weights._replace(node=self.scaling.outward(full) if self.scaling else full)

    def inward(self, weights: Tree, kernel: bool, shapes: WeightShapes) -> Tree:
        if self.kernel or np.shape(getattr(weights, "node", 0))[:1] != (self.width,):
            return None
        node = namespace(weights, self).asarray(weights.node)
        node = (self.scaling.inward(node) if self.scaling else node)[self.columns]
        return super().inward(weights._replace(node=node), kernel, shapes)

    def predictor(self, weights: Weights) -> Predictor:
        """Returns the fitted model. Under a kernel, it keeps only the support vectors."""
        support, objects = self.rows, self.objects or HostObjects(None, None, None)
        if self.kernel and namespace(weights, self) is np:
            used = np.flatnonzero(weights.node.any(axis=1))
            weights, support = weights._replace(node=weights.node[used]), support[used]  # type: ignore[index]
        parts = self.intercept, self.kernel, support, objects.feature_map
        return Predictor(self.model, weights, *parts, scaling=objects.scaling)
