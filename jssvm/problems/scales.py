"""The sizes of the entries of A, which set the solvers' step sizes and the rounding allowance."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jssvm.features import spectrum
from jssvm.features.magnitudes import Magnitudes
from jssvm.features.spectrum import Diagonal, Spectrum
from jssvm.models.base import Weights
from jssvm.problems.score_maps import FeatureScores, FunctionScores, ScoreMap, Scores, flattened
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float, inner, tiny
from jssvm.runtime.loops import repeat
from jssvm.runtime.pytree import Leaf, Tree, pytree, static

_PROBES = 64  # random probes: with a single one, an estimate can be off by a factor of 100
_SIGN_PROBES = 4  # large terms cancel for half of all signs, but rarely in all scores at once
_POWER_ITERATIONS = 10
_POWER_MARGIN = 1.2  # power iteration approaches the largest eigenvalue from below


class Scales(abc.ABC):
    """The sizes of the entries of a score map A. Methods that need A take it as an argument."""

    bound: Tree  # an upper bound on AᵀA; None until `factored` computes it

    @abc.abstractmethod
    def factored(self, score_map: ScoreMap, real: Array) -> Self:
        """Returns the scales with `bound` computed. `real` [rows] is False on padding."""

    @abc.abstractmethod
    def preconditioner(self, node_step: Leaf, edge_step: float, *, tables: bool) -> Tree:
        """Returns an upper bound on Σᵢ AᵢᵀDAᵢ, for a diagonal matrix D of step sizes.

        D is `node_step` on the parts of nodes, and `edge_step` on those of edges. With `tables`,
        each edge has parts of its own, as in the local polytope, even if edges share their scores.
        """

    @abc.abstractmethod
    def edge_metric(self) -> Scores:
        """Returns 0 for node parts, and for edge parts a weight that scales them to about 1."""

    @abc.abstractmethod
    def lengths(self, score_map: ScoreMap) -> Scores:
        """`MarginProblem.lengths`."""

    @abc.abstractmethod
    def term_size(self, score_map: ScoreMap, weights: Tree) -> Array:
        """`MarginProblem.term_size`."""

    @abc.abstractmethod
    def longest_row(self, score_map: ScoreMap) -> Array:
        """`MarginProblem.longest_row`."""


@pytree
class FeatureScales(Scales):
    """The scales of a built-in model's node features X and edge features F."""

    magnitudes: tuple[Magnitudes, Magnitudes]
    # An upper bound on FᵀF, times the number of entries of an edge's table that one weight sets.
    edge_bound: Spectrum | Diagonal
    edge_units: Leaf  # like the edge weights: one over the mean square of each one's feature
    examples: Leaf  # []: their number on all hosts
    signed: bool = static()  # whether some node weights must not be negative
    kernel: bool = static()
    bound: Spectrum | Diagonal | None = None  # an upper bound on XᵀX

    def with_bound(self, bound: Spectrum) -> Self:
        """Returns the scales with the spectrum of XᵀX as their `bound`."""
        return dataclasses.replace(self, bound=bound.diagonal() if self.signed else bound)

    def factored(self, score_map: FeatureScores, real: Array) -> Self:  # type: ignore[override]
        features, width = score_map.features, score_map.features.shape[1]
        columns = devices.joined(real)[:, None] if self.kernel else 1

        def times(vectors: Array) -> Array:
            scores = features.dot(vectors * columns) * real[:, None]
            return devices.total(features.transpose(scores))

        return self.with_bound(spectrum.of_product(times, width, jnp, kernel=self.kernel))

    def preconditioner(self, node_step: Leaf, edge_step: float, *, tables: bool) -> Weights:
        assert self.bound is not None
        edge = self.edge_bound if tables else Diagonal(self.examples / self.edge_units)
        return Weights(self.bound.times(node_step), edge.times(edge_step))

    def edge_metric(self) -> Scores:
        return Scores(0.0, self.edge_units.ravel())

    def lengths(self, score_map: FeatureScores) -> Scores:  # type: ignore[override]
        return Scores(score_map.features.lengths()[:, None], jnp.ones(1))

    def term_size(self, score_map: ScoreMap, weights: Weights) -> Array:
        return sum(map(Magnitudes.terms, self.magnitudes, weights), jnp.zeros(()))

    def longest_row(self, score_map: ScoreMap) -> Array:
        return self.magnitudes[0].longest_row + self.magnitudes[1].longest_row


@pytree
class FunctionScales(Scales):
    """The scales of a user's function, estimated from its products with random vectors."""

    node_parts: int = static()  # an example's node parts, which come before its edge parts
    parts: int = static()
    table_uses: int = static()  # the edges that share one table of scores
    bound: tuple[Tree, Tree] | None = None  # diagonal bounds for the node parts and the edge parts

    def factored(self, score_map: FunctionScores, real: Array) -> Self:  # type: ignore[override]
        on_edge = self.edge_metric().rows
        masks = jnp.stack([1 - on_edge, on_edge]) * real[:, None]
        both = jax.lax.map(lambda mask: _diagonal_bound(score_map, mask), masks)
        return dataclasses.replace(self, bound=tuple(map(score_map.weights.unflatten, both)))

    def preconditioner(self, node_step: Leaf, edge_step: float, *, tables: bool) -> Tree:
        assert self.bound is not None
        steps = jnp.max(node_step).astype(default_float()), edge_step * self.table_uses**tables
        return jax.tree.map(lambda a, b: Diagonal(steps[0] * a + steps[1] * b), *self.bound)

    def edge_metric(self) -> Scores:
        on_edge = jnp.arange(self.parts) >= self.node_parts
        return Scores(on_edge[None].astype(default_float()), jnp.zeros(0))

    def lengths(self, score_map: FunctionScores) -> Scores:  # type: ignore[override]
        def add(key: Array, total: Array) -> Array:
            weights = jax.random.normal(key, (score_map.weights.size,))
            return total + score_map.scores(score_map.weights.unflatten(weights)).rows ** 2

        return Scores(_probed(_PROBES, add, jnp.zeros(score_map.shape[:2])) / _PROBES, jnp.zeros(0))

    def term_size(self, score_map: FunctionScores, weights: Tree) -> Array:  # type: ignore[override]
        """Flips the weights' signs at random, which makes each score about √Σⱼ (xⱼwⱼ)² in size."""
        flat = flattened(weights)

        def larger(key: Array, largest: Array) -> Array:
            mixed = score_map.weights.unflatten(flat * _signs(key, flat.shape))
            return jnp.maximum(largest, jnp.abs(score_map.scores(mixed).rows).max())

        return devices.largest(_probed(_SIGN_PROBES, larger, jnp.zeros(())))

    def longest_row(self, score_map: FunctionScores) -> Array:  # type: ignore[override]
        return self.term_size(score_map, optax.tree.ones_like(score_map.weights.zeros()))


def _signs(key: Array, shape: tuple[int, ...]) -> Array:
    return jax.random.rademacher(key, shape, default_float())


def _probed(count: int, add: Callable[[Array, Array], Array], total: Array) -> Array:
    """Folds `add(key, total)` over `count` random keys, which are the same in every fit."""
    return repeat(count, lambda index, total: add(jax.random.key(index), total), total)


def _diagonal_bound(score_map: FunctionScores, mask: Array) -> Array:
    """Returns a diagonal upper bound [weights] on Aᵀ diag(mask) A.

    Random signs estimate the diagonal, and power iteration finds the factor that makes it a bound.
    """

    def back(rows: Array) -> Array:
        return devices.total(flattened(score_map.transpose(Scores(mask * rows, jnp.zeros(0)))))

    def add(key: Array, total: Array) -> Array:
        return total + back(_signs(jax.random.fold_in(key, devices.index()), mask.shape)) ** 2

    diagonal = _probed(_PROBES, add, jnp.zeros(score_map.weights.size))
    root = (diagonal > 0) / jnp.sqrt(jnp.where(diagonal > 0, diagonal, 1))

    def power(_: Array, vector: Array) -> Array:
        unit = root * vector / (jnp.sqrt(inner(vector, vector)) + tiny(vector))
        return root * back(score_map.scores(score_map.weights.unflatten(unit)).rows)

    vector = repeat(_POWER_ITERATIONS, power, jax.random.normal(jax.random.key(0), root.shape))
    return _POWER_MARGIN * jnp.sqrt(inner(vector, vector)) * diagonal
