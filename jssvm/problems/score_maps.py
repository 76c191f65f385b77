"""θ = Aw, the linear map from weights to scores, in the form that compiled loops use.

Each device holds the map for its own examples.
"""

import abc
import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jssvm.features.base import BlockSize, Features
from jssvm.models.base import Weights
from jssvm.runtime import devices
from jssvm.runtime.arrays import take
from jssvm.runtime.pytree import Leaf, pytree, static


class Scores(NamedTuple):
    """θ, or a change of marginals. Flattened, its entries are numbered as the parts."""

    rows: Leaf  # [rows, width]: what a block can take some of, such as nodes
    shared: Leaf  # [shared]: what every block needs, such as the transitions

    def flat(self) -> Array:
        return jnp.concatenate([self.rows.ravel(), self.shared])


class ScoreMap(abc.ABC):
    """A and its transpose."""

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, int, int]:
        """The rows, their width, and the shared scores."""

    @abc.abstractmethod
    def scores(self, weights: Any) -> Scores:
        """Aw."""

    @abc.abstractmethod
    def transpose(self, change: Scores) -> Any:
        """Aᵀδ, for this device's δ alone."""

    def image(self, weights: Any, scores: Scores) -> Any:
        """`MarginProblem.image`, given `scores` = Aw."""
        return weights

    def pruned(self, weights: Any, dual_weights: Any) -> Any:
        """`MarginProblem.pruned`."""
        return weights

    def unflatten(self, parts: Leaf) -> Scores:
        """The inverse of `Scores.flat`."""
        rows, width, _ = self.shape
        return Scores(parts[: rows * width].reshape(rows, width), parts[rows * width :])


class RowScores(ScoreMap):
    """A map whose rows each belong to one example, so that a solver can work on a few."""

    @abc.abstractmethod
    def take(self, rows: Array) -> Self:
        """The map for a block of rows."""

    @abc.abstractmethod
    def block_size(self, growth: int) -> BlockSize:
        """Of a block with room for `growth` times the usual entries."""

    def add(self, weights: Any, change: Scores) -> Any:
        """w + Aᵀδ."""
        return optax.tree.add(weights, self.transpose(change))

    def gram(self) -> Callable[[Scores], Scores]:
        """The function δ ↦ AAᵀδ."""
        return lambda change: self.scores(self.transpose(change))

    def joined(self) -> Self:
        """All devices' blocks as one."""
        return devices.joined(self)


@pytree
class FeatureScores(RowScores):
    """A built-in model: a row of scores for each node's features, and shared edge weights."""

    features: Features
    states: int = static()
    edge_shape: tuple[int, ...] = static()

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.features.shape[0], self.states, math.prod(self.edge_shape)

    def scores(self, weights: Weights) -> Scores:
        return Scores(self.features.dot(weights.node), weights.edge.ravel())

    def transpose(self, change: Scores) -> Weights:
        return Weights(self.features.transpose(change.rows), change.shared.reshape(self.edge_shape))

    def add(self, weights: Weights, change: Scores) -> Weights:
        edge = weights.edge + change.shared.reshape(self.edge_shape)
        return Weights(self.features.add(weights.node, change.rows), edge)

    def take(self, rows: Array) -> Self:
        return dataclasses.replace(self, features=self.features.take(rows))

    def block_size(self, growth: int) -> BlockSize:
        rows, entries, moves = self.features.block_size
        return BlockSize(growth * rows, growth * entries, moves)

    def gram(self) -> Callable[[Scores], Scores]:
        times_gram = self.features.gram()
        return lambda change: Scores(times_gram(change.rows), change.shared)

    def joined(self) -> Self:
        return dataclasses.replace(self, features=self.features.joined())

    def image(self, weights: Weights, scores: Scores) -> Weights:
        return weights._replace(node=self.features.image(weights.node, scores.rows))

    def pruned(self, weights: Weights, dual_weights: Weights) -> Weights:
        return weights._replace(node=self.features.pruned(weights.node, dual_weights.node))


@pytree
class FunctionScores(RowScores):
    """A user's JAX function: a row for each example, with all the scores of its MRF."""

    inputs: Any  # [rows, ...]
    function: Callable[[Any, Any], Array] = static()  # (w, x) to [width], affine in w
    width: int = static()
    like: Any = static()  # the weights' tree, and the shape and type of each leaf

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(jax.tree.leaves(self.inputs)[0]), self.width, 0

    def _linear(self) -> tuple[Callable[[Any], Array], Any]:
        tree, leaves = self.like
        zeros = tree.unflatten([jnp.zeros(*leaf) for leaf in leaves])
        every = jax.vmap(self.function, (None, 0))
        return jax.linearize(lambda weights: every(weights, self.inputs), zeros)[1], zeros

    def scores(self, weights: Any) -> Scores:
        rows = self._linear()[0](weights)
        return Scores(rows, jnp.zeros(0, rows.dtype))

    def transpose(self, change: Scores) -> Any:
        return jax.linear_transpose(*self._linear())(change.rows)[0]

    def take(self, rows: Array) -> Self:
        return dataclasses.replace(self, inputs=take(self.inputs, rows))

    def block_size(self, growth: int) -> BlockSize:
        # A row is a whole example, and a product with the Gram matrix runs the function twice.
        return BlockSize(rows=16, entries=256 * growth, moves=2)


@pytree
class WeightScores(ScoreMap):
    """A user's Ψ: every entry is a part, whose score is its weight. So A = I."""

    size: int = static()

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, 1, 0

    def scores(self, weights: Array) -> Scores:
        return Scores(weights[:, None], jnp.zeros(0, weights.dtype))

    def transpose(self, change: Scores) -> Array:
        return change.rows[:, 0]


def project(weights: Any, floor: Any, maximum: Callable = jnp.maximum) -> Any:
    """The nearest weights that are nowhere below `floor`."""
    return weights if floor is None else jax.tree.map(maximum, weights, floor)
