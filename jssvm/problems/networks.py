"""The margin problem of structures that JAX can trace, such as Markov networks."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jssvm.inference.oracle import OracleLike
from jssvm.inference.result import Inference, ask
from jssvm.losses.nonlinear import AnyCosts
from jssvm.models.packing import Examples
from jssvm.problems.constraints import Constraints, Entries
from jssvm.problems.margin import MarginProblem, Point, Sensitivity
from jssvm.problems.scales import Scales
from jssvm.problems.score_maps import Scores, flattened
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float, take
from jssvm.runtime.loops import in_batches, indices
from jssvm.runtime.pytree import Leaf, Tree, changed, checked_pytree, per_device, static
from jssvm.structures import Marginals, Structure
from jssvm.structures.polytope import LocalPolytope

# One example's structure, from its rows of the scores, the shared scores and `Examples.structure`.
Build = Callable[[Array, Array, Tree], Structure]

# How many numbers an oracle works on at once: enough to fill a CPU's cache, or an accelerator.
_CPU_CELLS, _ACCELERATOR_CELLS = 2**20, 2**25
# Nonzeros of δ are sought in runs of this many parts, because most runs are all zeros.
_RUN, _RUNS_AT_ONCE = 8, 512
# The weight of an edge's parts, relative to a node's, in the distance between constraints. A wrong
# node changes several edges, which would otherwise dominate the length of every step.
_EDGE_WEIGHT = 0.5
# An answer of ADMM that is closer to the truth than this is not a vertex of the polytope, and is
# treated as the truth. Its marginals sum to 1 only up to rounding, and a large C would magnify that
# error into a false lower bound.
_LEAST_FRACTION = 0.02
# A user's exact argmax may miss the maximum by this fraction of the size of a score's terms.
_ARGMAX_ROUNDING = 1e-4


class LossSizes(NamedTuple):
    """What each example's mistakes cost. Each field is [n]."""

    cost: Leaf  # the summed losses of some single mistakes
    mistakes: Leaf  # the number of those mistakes
    margin: Leaf  # `Sensitivity.margin`
    each: Leaf  # `Sensitivity.each`


@checked_pytree
class NetworkProblem(MarginProblem):
    """Examples of similar size are stacked in groups, and the oracle is mapped over each group."""

    groups: tuple[Examples, ...] = per_device()
    loss_sizes: LossSizes = per_device()
    costs: AnyCosts
    oracle: Callable[..., Inference]  # a pytree, called with a structure
    scales: Scales
    build: Build = static()
    decoder: OracleLike = static()  # type: ignore[misc]
    polytope: LocalPolytope | None = static()  # of the structures, if they have one
    rescaling: str = static()

    def by_group(self, values: Array) -> list[Array]:
        """Splits `values` [n] into one array for each group."""
        return jnp.split(values, np.cumsum([len(group.rows) for group in self.groups])[:-1])

    def structure(self, own: Array, shared: Array, example: Examples) -> Structure:
        """One example's loss-augmented structure."""
        structure = self.build(own, shared, example.structure)
        return self.costs.augment(structure, example.labels, example.costs)

    def each(self, function: Callable, scores: Scores, axis: int = 0) -> list:
        """`function(structure, example)` for every example, stacked along `axis` for each group."""

        def one(own: Array, example: Examples) -> Tree:
            return function(self.structure(own, scores.shared, example), example)

        return [jax.vmap(one, out_axes=axis)(g.own(scores.rows), g) for g in self.groups]

    def without_loss(self) -> Self:
        """Returns the problem with a loss of 0, so that its structures are not loss-augmented."""
        groups = tuple(dataclasses.replace(group, costs=None) for group in self.groups)
        return changed(self, groups=groups, costs=optax.tree.zeros_like(self.costs))

    def origin(self) -> Scores:
        """The scores at w = 0."""
        return self.score_map.unflatten(jnp.zeros(self.score_map.size))

    def tangent(self, function: Callable[[Scores], Array], scores: Scores) -> tuple[Array, Tree]:
        """Returns `function(scores)` and its gradient in w, both summed over devices."""
        value, slope = jax.value_and_grad(function)(scores)
        return devices.total((value, self.score_map.transpose(slope)))

    def at(self, weights: Tree, wanted: Array | None = None) -> Point:
        if wanted is None:
            return super().at(weights)
        scores = self.score_map.scores_of(weights, self._rows_of(wanted))
        return Point(weights, scores.flat(), self._norm(weights, scores))

    def _rows_of(self, wanted: Array) -> Array:
        """[rows]: which rows of the scores belong to the `wanted` [n]."""
        mask = jnp.zeros(self.score_map.shape[0], bool)
        for group, own in zip(self.groups, self.by_group(wanted), strict=True):
            rows = jnp.where(own[:, None] & (group.rows >= 0), group.rows, len(mask))
            mask = mask.at[rows].set(True)
        return mask

    def in_chunks(
        self,
        group: Examples,
        wanted: Array,
        visit: Callable[[Array, Array, Examples, Tree], Tree],
        carry: Tree,
    ) -> Tree:
        """Folds `visit(places, real, examples, carry)` over the `wanted` examples of a group.

        Each call gets as many examples as suit the oracle. In the unused part of a chunk, `real` is
        False and `places` is out of range, so that a scatter drops it.
        """

        def chunk(chosen: Array, real: Array, carry: Tree) -> Tree:
            return visit(
                jnp.where(real, chosen, len(self.shares)), real, take(group, chosen), carry
            )

        cells = _CPU_CELLS if devices.on_cpu() else _ACCELERATOR_CELLS
        chunks = -(-len(wanted) // max(cells // self.costs.cells(self.shape_of(group)), 1))
        return in_batches(wanted, -(-len(wanted) // chunks), chunk, carry)

    def in_all_chunks(self, wanted: Array, visit: Callable, carry: Tree) -> Tree:
        """`in_chunks` for the `wanted` [n] of every group, with places from 0 to n."""
        first = 0
        for group, own in zip(self.groups, self.by_group(wanted), strict=True):
            carry = self.in_chunks(
                group, own, lambda places, *rest, first=first: visit(first + places, *rest), carry
            )
            first += len(own)
        return carry

    def shape_of(self, group: Examples) -> Structure:
        """The shapes of one of the group's structures."""

        def first(group: Examples) -> Structure:
            example, scores = take(group, 0), self.origin()
            return self.build(example.own(scores.rows), scores.shared, example.structure)

        return jax.eval_shape(first, group)

    def most_violated(
        self, own: Array, shared: Array, example: Examples
    ) -> tuple[Array, Scores, Array]:
        """Runs the oracle on one example, and returns its most violated constraint.

        Returns:
          The violation at w = 0, which is the loss unless a user's model has constant scores; the
            vector δ; and a bound on how much higher than the answer the best output can score.
        """
        structure, costs, truth = self.structure(own, shared, example), self.costs, example.truth
        answer = ask(costs.separation(self.oracle, example.labels, example.costs), structure)
        # A forbidden answer is not a valid constraint, so the true output replaces it.
        allowed, true = answer.score > -jnp.inf, structure.indicators(truth)
        if self.traits.relaxed and not self.traits.binary:
            allowed &= jnp.abs(answer.marginals.node - true.node).max() > _LEAST_FRACTION
        change: Marginals = optax.tree.sub(optax.tree.where(allowed, answer.marginals, true), true)

        def gain(scores: Scores) -> tuple[Array, Array]:
            plain = self.build(*scores, example.structure)
            loss, factor = costs.terms(plain, example.labels, change.node, example.costs)
            return factor * optax.tree.sum(optax.tree.mul(plain.gradient(), change)), loss

        zeros = optax.tree.zeros_like(Scores(own, shared))
        (offset, loss), slope = jax.value_and_grad(gain, has_aux=True)(zeros)
        slope = slope._replace(rows=jnp.where(example.rows[:, None] >= 0, slope.rows, 0))
        excess = answer.bound - jnp.where(allowed, answer.score, structure.score(truth))
        return loss + offset, slope, excess

    def separate(
        self,
        point: Point,
        slack: Array,
        wanted: Array | None = None,
        *,
        room: int = 0,
        in_weights: bool = False,
    ) -> Constraints:
        scores, (rows, width, _) = self.score_map.unflatten(point.scores), self.score_map.shape

        def one(example: Examples) -> tuple[Array, Array]:
            own = example.own(scores.rows)
            loss, change, excess = self.most_violated(own, scores.shared, example)
            violation = loss + jnp.sum(change.rows * own) + jnp.sum(change.shared * scores.shared)
            if in_weights:
                vector = flattened(
                    self.score_map.take(jnp.maximum(example.rows, 0)).transpose(change)
                )
            else:
                vector = change.flat()
            size = jnp.sum(vector != 0, dtype=loss.dtype)
            numbers = [loss, violation, violation + excess, size, jnp.abs(own).sum()]
            return jnp.stack(numbers), vector

        def visit(places: Array, real: Array, examples: Examples, carry: tuple) -> tuple:
            numbers, vectors = jax.vmap(one)(examples)
            own_size = examples.rows.shape[1] * width

            flat = (vectors * real[:, None]).ravel()
            runs = jnp.pad(flat, (0, -len(flat) % _RUN)).reshape(-1, _RUN)

            def append(chosen: Array, used: Array, entries: Entries) -> Entries:
                values = (runs[chosen] * used[:, None]).ravel()
                example, entry = jnp.divmod(
                    (_RUN * chosen[:, None] + indices(_RUN)).ravel(), vectors.shape[1]
                )
                start = jnp.where(
                    entry < own_size, examples.rows[example, 0] * width, rows * width - own_size
                )
                parts = entry if in_weights else start + entry
                return entries.appended(places[example], parts, values, values != 0)

            table, entries = carry
            if room:
                entries = in_batches(jnp.any(runs != 0, axis=1), _RUNS_AT_ONCE, append, entries)
            return table.at[places].set(numbers), entries

        # Examples with a sample weight of 0 are included, because their slack is reported too.
        wanted = self.places >= 0 if wanted is None else wanted & (self.places >= 0)
        empty = jnp.zeros((len(wanted), 5), default_float()), Entries.empty(room)
        table, entries = self.in_all_chunks(wanted, visit, empty)
        losses, violations, bounds, sizes, terms = table.T
        inexact: Leaf = False
        if self.traits.users_argmax:
            missed = bounds < slack - _ARGMAX_ROUNDING * (terms + jnp.abs(losses) + slack)
            inexact = self.count(missed & wanted) > 0
        return Constraints(losses, violations, bounds, sizes.astype(jnp.int32), entries, inexact)

    def minibatches(self, key: Array, size: int) -> list[Tree]:
        keys = jax.random.split(jax.random.fold_in(key, devices.index()), len(self.groups))
        batches = []
        for group, prices, own in zip(self.groups, self.by_group(self.prices), keys, strict=True):
            total, count = len(prices), -(-len(prices) // size)
            rows = jax.random.permutation(own, count * -(-total // count)).reshape(count, -1)
            batches.append(
                (take(group, rows % total), jnp.where(rows < total, prices[rows % total], 0))
            )
        return batches

    def plane(self, weights: Tree, batch: tuple[Examples, Array]) -> tuple[Array, Tree]:
        examples, prices = batch
        block = self.score_map.take(jnp.maximum(examples.rows, 0).ravel())
        rows, shared = block.scores(weights)
        own = jnp.where(examples.rows[..., None] >= 0, rows.reshape(*examples.rows.shape, -1), 0)

        def one(own: Array, example: Examples, price: Array) -> tuple[Array, Scores]:
            return optax.tree.scale(price, self.most_violated(own, shared, example)[:2])

        losses, change = jax.vmap(one)(own, examples, prices)
        slope = block.transpose(Scores(change.rows.reshape(rows.shape), change.shared.sum(0)))
        return devices.total((losses.sum(), slope))

    def prediction_loss(self, weights: Tree, decoder: Callable[..., Inference]) -> Array:
        """The weighted mean of Δ(yᵢ, the decoder's labelling)."""
        scores = self.score_map.scores(weights)

        def one(example: Examples) -> Array:
            structure = self.build(example.own(scores.rows), scores.shared, example.structure)
            labels = ask(decoder, structure).labels
            return self.costs.between(structure, example.labels, labels, example.costs)

        def visit(places: Array, real: Array, examples: Examples, losses: Array) -> Array:
            return losses.at[places].set(jax.vmap(one)(examples))

        losses = self.in_all_chunks(self.shares > 0, visit, jnp.zeros(len(self.shares)))
        return self.total(losses) / self.C

    def for_steps(self) -> Self:
        # A user's oracle is the decoder too, and as a static value it would hide its arrays.
        return changed(MarginProblem.for_steps(self), decoder="auto")

    def defining_arrays(self) -> list[Leaf]:
        return MarginProblem.defining_arrays(changed(self, scales=None))

    def factored(self) -> Self:
        if self.scales.bound is not None:
            return self
        real = self._rows_of(self.places >= 0)
        return changed(self, scales=self.scales.factored(self.score_map, real))

    def lengths(self) -> Scores:
        return self.scales.lengths(self.score_map)

    def metric(self, parts: Array) -> Array:
        edges = self.score_map.look_up(self.scales.edge_metric(), parts)
        return jnp.where(edges > 0, _EDGE_WEIGHT * edges, 1)

    def preconditioner(self, uses: Array) -> Tree:
        return self.factored().scales.preconditioner(1.0, 1 / _EDGE_WEIGHT, tables=False)

    def unit_loss(self, losses: Array | None = None, lengths: Array | None = None) -> Array:
        """Returns the mean loss of one mistake, or its inverse under slack rescaling.

        A larger loss acts like a larger C under slack rescaling, but like a smaller C under margin
        rescaling.
        """
        unit = functools.reduce(jnp.divide, map(self.total, self.loss_sizes[:2]))
        unit = jnp.where(unit > 0, unit, 1)
        return 1 / unit if self.rescaling == "slack" else unit

    def sensitivity(self) -> Sensitivity:
        if self.traits.completed:  # another completion has no loss, but is not a mistake
            return Sensitivity(self.unit_loss(), self.loss_sizes.each)
        margin = jnp.min(jnp.where(self.shares > 0, self.loss_sizes.margin, jnp.inf))
        return Sensitivity(-devices.largest(-margin), self.loss_sizes.each)

    def term_size(self, weights: Tree) -> Array:
        return self.scales.term_size(self.score_map, weights)

    def longest_row(self) -> Array:
        return self.scales.longest_row(self.score_map)
