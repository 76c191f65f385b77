"""θ = Aw, the linear map from weights to scores. Each device holds it for its own examples."""

import abc
import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jssvm.features.base import BlockSize, Features
from jssvm.models.base import Weights
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float, take
from jssvm.runtime.loops import in_batches
from jssvm.runtime.pytree import Leaf, Tree, pytree, static

_BLOCKS_AT_ONCE = 8  # blocks in one product with a subset of the rows: these still fit the cache


class Scores(NamedTuple):
    """The scores θ, or a vector δ of the same shape. `flat` puts them in the order of the parts."""

    rows: Leaf  # [rows, width]: scores that belong to one example, such as a row for each node
    shared: Leaf  # [shared]: scores that all examples share, such as the transitions

    def flat(self) -> Array:
        return jnp.concatenate([self.rows.ravel(), self.shared])


class WeightShapes(NamedTuple):
    """The tree structure and shapes of the weights, as a hashable value that can be static."""

    tree: Any
    shapes: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, weights: Tree) -> "WeightShapes":
        leaves, tree = jax.tree.flatten(weights)
        return cls(tree, tuple(map(np.shape, leaves)))

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    def zeros(self) -> Tree:
        return self.tree.unflatten([jnp.zeros(shape, default_float()) for shape in self.shapes])

    def unflatten(self, flat: Leaf) -> Tree:
        """The inverse of `flattened`."""
        ends = np.cumsum([0, *map(math.prod, self.shapes)])
        parts = zip(ends, ends[1:], self.shapes, strict=False)
        return self.tree.unflatten([flat[start:end].reshape(shape) for start, end, shape in parts])


def flattened(weights: Tree) -> Array:
    """All weights in one vector."""
    return jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(weights)])


class ScoreMap(abc.ABC):
    """A and its transpose."""

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, int, int]:
        """The number of rows, their width, and the number of shared scores."""

    @abc.abstractmethod
    def scores(self, weights: Tree) -> Scores:
        """Aw."""

    @abc.abstractmethod
    def transpose(self, change: Scores) -> Tree:
        """Aᵀδ, for this device's δ alone."""

    @abc.abstractmethod
    def take(self, rows: Array) -> Self:
        """The map for a block of rows."""

    @property
    @abc.abstractmethod
    def block_size(self) -> BlockSize:
        """The size of the blocks that a block-coordinate method should work on."""

    @property
    def size(self) -> int:
        """How many parts there are."""
        rows, width, shared = self.shape
        return rows * width + shared

    def unflatten(self, parts: Leaf) -> Scores:
        """The inverse of `Scores.flat`."""
        rows, width, _ = self.shape
        return Scores(parts[: rows * width].reshape(rows, width), parts[rows * width :])

    def look_up(self, scores: Scores, parts: Array) -> Array:
        """Returns the entries of `scores` at `parts`. `scores` need only broadcast to `shape`."""
        (rows, width, shared), own = self.shape, jnp.atleast_2d(scores.rows)
        in_rows = own[(parts // width) % len(own), parts % own.shape[1]]
        if not shared:
            return in_rows
        in_shared = jnp.ravel(scores.shared)[parts - rows * width]
        return jnp.where(parts < rows * width, in_rows, in_shared)

    def constant(self) -> Array:
        """[parts]: the constant term of the scores, which does not depend on the weights."""
        return jnp.zeros(self.size, default_float())

    def add(self, weights: Tree, change: Scores) -> Tree:
        """w + Aᵀδ."""
        return optax.tree.add(weights, self.transpose(change))

    def gram(self) -> Callable[[Scores], Scores]:
        """The function δ ↦ AAᵀδ."""
        return lambda change: self.scores(self.transpose(change))

    def joined(self) -> Self:
        """Gathers the blocks of all devices into one."""
        return devices.joined(self)

    def image(self, weights: Tree, scores: Scores) -> Tree:
        """Returns the v for which ⟨w, u⟩ is the plain dot product v·u, given `scores` = Aw.

        It is w itself, except under a kernel, where the node weights are multiplied by the Gram
        matrix.
        """
        return weights

    def pruned(self, weights: Tree, dual_weights: Tree) -> Tree:
        """Under a kernel, returns similar `weights` on only the support vectors of the dual."""
        return weights

    def scores_of(self, weights: Tree, wanted: Array) -> Scores:
        """Computes Aw for the `wanted` [rows] alone, in time proportional to their number.

        Other rows are mostly left at 0.
        """

        def fill(rows: Array, real: Array, scores: Array) -> Array:
            return scores.at[rows].set(self.take(rows).scores(weights).rows)

        zeros = jnp.zeros(self.shape[:2], default_float())
        rows = in_batches(wanted, _BLOCKS_AT_ONCE * self.block_size.rows, fill, zeros)
        return Scores(rows, self.scores(weights).shared)

    def add_sparse(self, weights: Tree, change: Scores) -> Tree:
        """Computes `add` in time proportional to the number of nonzero rows of δ."""
        none = jnp.zeros_like(change.shared)

        def add(rows: Array, real: Array, weights: Tree) -> Tree:
            return self.take(rows).add(weights, Scores(change.rows[rows] * real[:, None], none))

        shared = Scores(jnp.zeros_like(change.rows[:1]), change.shared)
        weights = self.take(jnp.zeros(1, jnp.int32)).add(weights, shared)
        used = jnp.any(change.rows != 0, axis=1)
        return in_batches(used, _BLOCKS_AT_ONCE * self.block_size.rows, add, weights)


@pytree
class FeatureScores(ScoreMap):
    """A built-in model: a row of scores for each node's features, and shared edge weights."""

    features: Features
    states: int = static()
    edge_shape: tuple[int, ...] = static()
    factors: Leaf = None  # [rows, states]: multipliers of the scores, at most 1; not under a kernel

    def _weighed(self, rows: Array) -> Array:
        return rows if self.factors is None else rows * self.factors

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.features.shape[0], self.states, math.prod(self.edge_shape)

    @property
    def block_size(self) -> BlockSize:
        return self.features.block_size

    def scores(self, weights: Weights) -> Scores:
        return Scores(self._weighed(self.features.dot(weights.node)), weights.edge.ravel())

    def transpose(self, change: Scores) -> Weights:
        node = self.features.transpose(self._weighed(change.rows))
        return Weights(node, change.shared.reshape(self.edge_shape))

    def add(self, weights: Weights, change: Scores) -> Weights:
        edge = weights.edge + change.shared.reshape(self.edge_shape)
        return Weights(self.features.add(weights.node, self._weighed(change.rows)), edge)

    def take(self, rows: Array) -> Self:
        return dataclasses.replace(
            self, features=self.features.take(rows), factors=take(self.factors, rows)
        )

    def gram(self) -> Callable[[Scores], Scores]:
        times_gram = self.features.gram()
        return lambda change: change._replace(
            rows=self._weighed(times_gram(self._weighed(change.rows)))
        )

    def joined(self) -> Self:
        return dataclasses.replace(
            self, features=self.features.joined(), factors=devices.joined(self.factors)
        )

    def image(self, weights: Weights, scores: Scores) -> Weights:
        return weights._replace(node=self.features.image(weights.node, scores.rows))

    def pruned(self, weights: Weights, dual_weights: Weights) -> Weights:
        return weights._replace(node=self.features.pruned(weights.node, dual_weights.node))


@pytree
class FunctionScores(ScoreMap):
    """A user's JAX function: a row for each example, with all the scores of its structure."""

    inputs: Tree  # [rows, ...]
    function: Callable[[Tree, Tree], Array] = static()  # (w, x) to [width], affine in w
    width: int = static()
    weights: WeightShapes = static()

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(jax.tree.leaves(self.inputs)[0]), self.width, 0

    @property
    def block_size(self) -> BlockSize:
        # A row is a whole example, and a product with the Gram matrix runs the function twice.
        return BlockSize(rows=16, parts=512, moves=2)

    def _linearised(self) -> tuple[Array, Callable[[Tree], Array]]:
        every = jax.vmap(self.function, (None, 0))
        return jax.linearize(lambda weights: every(weights, self.inputs), self.weights.zeros())

    def constant(self) -> Array:
        return self._linearised()[0].ravel()

    def scores(self, weights: Tree) -> Scores:
        rows = self._linearised()[1](weights)
        return Scores(rows, jnp.zeros(0, rows.dtype))

    def transpose(self, change: Scores) -> Tree:
        return jax.linear_transpose(self._linearised()[1], self.weights.zeros())(change.rows)[0]

    def take(self, rows: Array) -> Self:
        return dataclasses.replace(self, inputs=take(self.inputs, rows))


@pytree
class WeightScores(ScoreMap):
    """A = I: every entry of Ψ is a part, whose score is its weight."""

    weights: WeightShapes = static()
    chosen: Array | None = None  # the distinct entries in a block; None for all

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.weights.size if self.chosen is None else len(self.chosen), 1, 0

    @property
    def block_size(self) -> BlockSize:
        return BlockSize(rows=1024, parts=1024, moves=2)

    def scores(self, weights: Tree) -> Scores:
        flat = flattened(weights)
        return Scores((flat if self.chosen is None else flat[self.chosen])[:, None], flat[:0])

    def transpose(self, change: Scores) -> Tree:
        return self.add(self.weights.zeros(), change)

    def add(self, weights: Tree, change: Scores) -> Tree:
        chosen = slice(None) if self.chosen is None else self.chosen
        return self.weights.unflatten(flattened(weights).at[chosen].add(change.rows[:, 0]))

    add_sparse = add

    def take(self, rows: Array) -> Self:
        return dataclasses.replace(self, chosen=rows)

    def gram(self) -> Callable[[Scores], Scores]:
        return lambda change: change


def project(weights: Tree, floor: Tree) -> Tree:
    """The nearest weights that are nowhere below `floor`."""
    return weights if floor is None else jax.tree.map(jnp.maximum, weights, floor)
