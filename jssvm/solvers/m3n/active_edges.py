"""The marginal dual of many labels, with edge marginals only where a row needs them.

Every label of every row has a marginal. The edges are a list of (row, edge) entries, the support,
which holds the true pairs and is renewed after each step. Both bounds cover the whole problem.
"""

import dataclasses
import math
from typing import Self

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jssvm.features.spectrum import Diagonal
from jssvm.problems.certificate import trial_scales
from jssvm.problems.networks import NetworkProblem
from jssvm.runtime import devices
from jssvm.runtime.arrays import round_up
from jssvm.runtime.loops import offsets, search
from jssvm.runtime.pytree import Tree, per_device, pytree
from jssvm.solvers.m3n import support
from jssvm.solvers.m3n.active_dual import Copies, EdgeList, ListDual
from jssvm.solvers.m3n.admm import EachExample, Iterate, Ridge, iterate
from jssvm.solvers.step_size import StepSize
from jssvm.structures import binary_polytope as polytope

# A label moves by this times σθ, as one with so many edges does in `BinaryPolytope`.
_NODE_STEP = 1 / 16
_SHARE_OF_ITERATIONS = 0.4  # of a step: more would go into solving for a support that is stale
_FIRST_SIGMA = 0.8  # where a wrong node costs 1
# A longer list is another program. So the first has room for so many entries for each true pair,
# which is about what optima have, unless the edges would then cost more than the labels.
_ROOM_FOR_EACH_TRUE = 32
_LENGTHENING = 2.5  # times what a full list wanted: it wants more once it has that
_MOST_ENTRIES = 2**25  # on a device, about 6 GB. Past it the bounds still hold, but may not meet.
# A label whose score is within this many errors' cost of turning it on gets its edges. It loses
# them at twice that, so that they do not come and go.
_NEAR = 0.1
_NEAR_OVERLAP = 0.8  # and an edge stays while μᵤ + μᵥ is above this


@pytree
class ActiveEdges:
    """`DualVariables` whose list of entries has a fixed capacity."""

    listed: EdgeList = per_device()
    nodes: Array = per_device()  # [n, L]: μ
    true: Array = per_device()  # [E]: in how many rows each pair is true
    together: Array  # the edges that are true on any device: only their weights can be > 0
    started: Array  # until then the edge weights are held, as no row would oppose their growth
    demand: Array

    @classmethod
    def at_truth(cls, problem: NetworkProblem) -> tuple[Self, Array]:
        assert problem.traits.true_pairs
        pairs, (entries, distinct) = _pairs(problem), problem.traits.true_pairs
        nodes = problem.groups[0].truth * (problem.places >= 0)[:, None].astype(
            problem.prices.dtype
        )
        room = min(_ROOM_FOR_EACH_TRUE * entries, len(nodes) * min(nodes.shape[1], len(pairs)))
        room = round_up(max(room, entries, min(len(pairs), 1)))
        none = [jnp.zeros(room)] * 3
        numbers = jnp.zeros(room, jnp.int32)
        listed = EdgeList(numbers, numbers - 1, Copies(nodes, *none), Copies(0 * nodes, *none))
        found = support.renewed(
            pairs, listed, numbers > 0, nodes, problem.prices, jnp.full(len(pairs), len(nodes))
        )
        together = jnp.flatnonzero(
            devices.total(found.counts), size=distinct, fill_value=len(pairs)
        )
        listed = _relisted(listed, pairs, nodes, found)
        variables = cls(listed, nodes, found.counts, together, jnp.bool_(False), jnp.zeros(()))
        return variables, _FIRST_SIGMA / problem.unit_loss()

    def improved(
        self, problem: NetworkProblem, weights: Tree, step_size: StepSize, iterations: int
    ) -> tuple[Self, Iterate]:
        pairs, listed, score_map = _pairs(problem), self.listed, problem.score_map
        sigmas, scale = (_NODE_STEP * value for value in step_size.of_examples(problem))
        dual = ListDual(problem, sigmas, listed, pairs)
        curvature = jnp.where(self.started, devices.total(dual.by_edge(dual.edge_steps)), jnp.inf)
        preconditioner = problem.factored().scales.preconditioner(1.0, 1.0, tables=False)
        ridge = Ridge(preconditioner._replace(edge=Diagonal(curvature)), scale, problem.floor)
        given, steps = listed.multipliers, dual.steps()
        given = given._replace(own=dual.summed(given.own, -given.first, -given.second))
        first_t = optax.tree.add(listed.z, optax.tree.mul(steps, given))
        iterations = math.ceil(_SHARE_OF_ITERATIONS * iterations)
        weights, t, z = iterate(dual, ridge, iterations, weights, first_t, listed.z)
        pulls = optax.tree.sub(t, z)
        multipliers = optax.tree.div(pulls, steps)._replace(own=dual.mean(pulls) / sigmas[:, None])
        moved = optax.tree.sub(z, listed.z)
        pulled = optax.tree.sub(pulls, optax.tree.mul(steps, given))

        nodes = jnp.clip(dual.mean(z), 0, 1)
        first, second = dual.at_ends(nodes)
        loss, slope = dual.plane((nodes, polytope.feasible(first, second, z.both)))
        # At the optimum w = w(μ), which is not positive for a pair that is never true.
        together = jnp.zeros(len(pairs), bool).at[self.together].set(True)
        bounded = weights._replace(
            edge=jnp.where(together, weights.edge, jnp.minimum(weights.edge, 0))
        )
        bounded = score_map.pruned(problem.project(bounded), slope)
        bounds, room, absent, pressed = self._bounds(dual, bounded, multipliers)
        each = EachExample(bounds, dual.squares(moved), dual.squares(pulled), 0 * sigmas)

        left = jnp.where(z.own > 0, 0, room - absent) / problem.unit_loss()
        priced = (problem.shares > 0)[:, None]
        distances = jnp.where(z.own > 0, -nodes, jnp.maximum(room, 0) / problem.unit_loss())
        distances = jnp.where((left < _NEAR) & priced, distances, jnp.inf)
        attracts = together[dual.edges] & (jnp.maximum(*dual.at_ends(left)) < 2 * _NEAR)
        needed = (dual.true > 0) | attracts | (first + second > _NEAR_OVERLAP) | pressed
        listed = listed._replace(z=z, multipliers=multipliers)
        quotas = support.quotas(dual.by_edge(dual.real.astype(jnp.int32)), self.true)
        attraction = together & (bounded.edge >= 0), distances
        found = support.renewed(
            pairs, listed, needed & dual.real, nodes * priced, problem.prices, quotas, attraction
        )
        slope = slope._replace(edge=slope.edge + devices.total(found.absent))
        demand = devices.largest(found.wanted / max(len(listed.rows), 1)) * (
            len(listed.rows) < _MOST_ENTRIES
        )
        listed = _relisted(listed, pairs, nodes, found)
        variables = type(self)(
            listed, nodes, self.true, self.together, jnp.bool_(True), demand.astype(nodes.dtype)
        )
        return variables, Iterate(
            weights, bounded, loss, problem.project(optax.tree.scale(-1, slope)), each
        )

    def _bounds(
        self, dual: ListDual, weights: Tree, multipliers: Copies
    ) -> tuple[Array, Array, Array, Array]:
        """`EachExample.bounds`; [n, L] how far each label's score is from turning it on, and its
        shares of absent edges; and [entries] whether μᵤᵥ ≥ μᵤ + μᵥ − 1 holds the entry back."""
        edge = weights.edge[dual.edges] * dual.real
        shares = polytope.shares(edge, multipliers.first, multipliers.second)
        scores = dual.summed(dual.score_map.scores(weights).rows, *shares[:2])
        room = -(scores + dual.losses)
        absent = dual.absent_shares(room, self.together, weights.edge)
        on_edges = dual.by_row(0 * room, polytope.edge_slack(edge, shares, *dual.true_ends))

        def bounds(multiple: Array) -> Array:
            gains = multiple * scores + dual.losses
            on_nodes = jnp.maximum(gains + multiple * absent, 0) - dual.truth * gains
            return on_nodes.sum(1) + multiple * on_edges

        return jax.lax.map(bounds, trial_scales()).T, room, absent, shares[2] > 0

    def grown(self, demand: float) -> Self:
        room, (rows, edges, *variables) = len(self.listed.rows), self.listed
        more = 0, min(round_up(math.ceil(room * demand * _LENGTHENING)), _MOST_ENTRIES) - room
        variables = [
            Copies(own, *(jnp.pad(copy, more) for copy in rest)) for own, *rest in variables
        ]
        listed = EdgeList(jnp.pad(rows, more), jnp.pad(edges, more, constant_values=-1), *variables)
        return dataclasses.replace(self, listed=listed, demand=jnp.zeros(()))

    def marginals(self, problem: NetworkProblem) -> list[tuple[Array, Array, Array]]:
        listed, (first, second) = self.listed, (self.nodes[:, end] for end in _pairs(problem).T)
        places = jnp.where(listed.edges >= 0, listed.rows, len(first)), listed.edges
        both = polytope.feasible(first, second, jnp.zeros_like(first).at[places].set(listed.z.both))
        return [(self.nodes, both, jnp.ones(both.shape, bool))]


def _pairs(problem: NetworkProblem) -> Array:
    return jnp.asarray(problem.polytope.pairs, jnp.int32)  # type: ignore[union-attr]


def _relisted(old: EdgeList, pairs: Array, nodes: Array, found: support.Support) -> EdgeList:
    """The variables for a new support. A new entry starts as it was when it was absent."""
    rows, edges = found.rows, found.edges
    starts = offsets(jax.ops.segment_sum((old.edges >= 0).astype(jnp.int32), old.edges, len(pairs)))
    first = starts[edges]
    source, known = search(old.rows, first, jnp.where(edges >= 0, starts[edges + 1], first), rows)
    ends = [nodes[rows, end] for end in pairs[edges].T]

    def moved(copies: Copies, *absent: Array | int) -> Copies:
        values = (
            jnp.where(known, copy[source], start * (edges >= 0))
            for copy, start in zip(copies[1:], absent, strict=True)
        )
        return Copies(copies.own, *values)

    z = moved(old.z, *ends, jnp.maximum(ends[0] + ends[1] - 1, 0))
    return EdgeList(rows, edges, z, moved(old.multipliers, 0, 0, 0))
