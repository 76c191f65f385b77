"""How large the entries of A are, which sets the steps of a solver and the allowance for
rounding."""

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

_PROBES = 64  # one large example can outweigh the rest, and a single draw is off a hundredfold
_SIGN_PROBES = 4  # two large terms cancel under half of all signs, but rarely in every score
_POWER_ITERATIONS = 10
_POWER_MARGIN = 1.2  # power iteration approaches the largest eigenvalue from below


class Scales(abc.ABC):
    """Each method takes the map A that these are the scales of."""

    bound: Tree  # on AᵀA; None until it is `factored`

    @abc.abstractmethod
    def factored(self, score_map: ScoreMap, real: Array) -> Self:
        """With its `bound`. `real` [rows] is False on padding."""

    @abc.abstractmethod
    def preconditioner(self, node_step: Leaf, edge_step: float, *, tables: bool) -> Tree:
        """A bound on Σᵢ AᵢᵀDAᵢ, where D is `node_step` on the nodes' parts and `edge_step` on the
        others. With `tables` each edge's own scores count as parts, as in the local polytope."""

    @abc.abstractmethod
    def edge_metric(self) -> Scores:
        """0 on the nodes' parts; on the others, what makes a mistake's δ about 1 long."""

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
    """Of a built-in model's node features X and edge features F."""

    magnitudes: tuple[Magnitudes, Magnitudes]
    edge_bound: Spectrum | Diagonal  # on FᵀF, times the entries of a table that one weight sets
    edge_units: Leaf  # like the edge weights: one over the mean square of each one's feature
    examples: Leaf  # []: on all hosts
    signed: bool = static()  # whether some node weights must not be negative
    kernel: bool = static()
    bound: Spectrum | Diagonal | None = None  # on XᵀX

    def with_bound(self, bound: Spectrum) -> Self:
        """With the spectrum of XᵀX."""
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
    """A function shows no features, so products with random vectors estimate its scales."""

    node_parts: int = static()  # of an example, which come before those of its edges
    parts: int = static()
    table_uses: int = static()  # the edges that share one table of scores
    bound: tuple[Tree, Tree] | None = None  # diagonal ones, for the nodes' parts and the edges'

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
        """Under random signs, a sum is about the root of the sum of its terms' squares."""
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
    """`total = add(key, total)` for so many keys, which are the same in every fit."""
    return repeat(count, lambda index, total: add(jax.random.key(index), total), total)


def _diagonal_bound(score_map: FunctionScores, mask: Array) -> Array:
    """[weights]: random signs estimate the diagonal of Aᵀ mask A, and power iteration scales it to
    a bound."""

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
