"""The marginal dual for many labels, with edge marginals only where a row needs them.

`m3n` uses this for a multi-label model with more than 24 labels and rows × labels² above 2²⁴,
unless the labels are traced. Every label of every row has a marginal. Edges have marginals only in
a list of (row, edge) entries, the *support*.

1. The list starts with the pairs that are true. The first step holds the edge weights fixed, so it
trains one-vs-rest.
2. Each step runs 0.4 × `iterations` iterations. Then `support.py` adds the pairs that have come to
matter, and drops those that no longer do.
3. Both bounds cover the whole problem, so a wrong list only delays convergence. In the lower bound,
an unlisted pair has the marginal max(0, μᵤ + μᵥ − 1). In the upper bound, its weight, if positive,
is split between its two labels.

An iteration costs one product of the features and the weights, plus time and memory in proportion
to rows × labels and to the list. The pass after a step costs rows × the pairs that are true in some
row, since no other pair can have a positive weight at the optimum.

The list is longest when the features say little or C is tiny, because all labels then lie on the
margin. It stops growing at 2²⁵ entries on a device, and the fit may then end at `max_iter`. The
slack reported for a row whose sample weight is 0 is only a loose bound.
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

# A label moves by this times σθ, as a label with 16 edges does in `BinaryPolytope`.
_NODE_STEP = 1 / 16
_SHARE_OF_ITERATIONS = 0.4  # of `iterations` in a step: more would be spent on a stale support
_FIRST_SIGMA = 0.8  # the initial step size σ, if one wrong label has a loss of 1
# Growing the list means compiling again. So it starts with room for this many entries for each true
# pair, which is typical of optima, but with no more entries than there are label marginals.
_ROOM_FOR_EACH_TRUE = 32
_LENGTHENING = 2.5  # a full list grows to this times its demand, which usually keeps rising
_MOST_ENTRIES = 2**25  # on a device, about 6 GB. Past it the bounds still hold, but may not meet.
# A label gets its edges when its score is within this many mistakes' loss of turning it on. It
# loses them only at twice that distance, so that entries do not keep joining and leaving.
_NEAR = 0.1
_NEAR_OVERLAP = 0.8  # an entry also stays while μᵤ + μᵥ is above this


@pytree
class ActiveEdges:
    """`DualVariables` whose list of entries has a fixed capacity."""

    listed: EdgeList = per_device()
    nodes: Array = per_device()  # [n, L]: μ
    true: Array = per_device()  # [E]: in how many rows each pair is true
    together: Array  # the edges that are true on any device: only their weights can be > 0
    # False in the first step, which holds the edge weights fixed, because the list has no entries
    # yet that would oppose their growth.
    started: Array
    demand: Array

    @classmethod
    def at_truth(cls, problem: NetworkProblem) -> tuple[Self, Array]:
        assert problem.traits.true_pairs
        pairs, (entries, distinct) = _pairs(problem), problem.traits.true_pairs
        real = (problem.places >= 0)[:, None].astype(problem.prices.dtype)
        nodes = problem.groups[0].truth * real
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
        can_grow = len(listed.rows) < _MOST_ENTRIES
        demand = devices.largest(found.wanted / max(len(listed.rows), 1)) * can_grow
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
        """Bounds each row's slack, and measures which entries the next support needs.

        Returns:
          `EachExample.bounds`; how far each label's score [n, L] is from turning it on; each
            label's share [n, L] of the unlisted edges; and whether the constraint μᵤᵥ ≥ μᵤ + μᵥ − 1
            is active in each entry.
        """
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
    """Moves the variables to a new support. A new entry starts at the marginals that it implicitly
    had while unlisted, with multipliers of 0."""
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
