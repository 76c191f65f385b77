"""The marginal dual of many labels, with edge marginals only where a row needs them.

Every label of every row has a marginal. The edges are a list of (row, edge) entries, the support,
which holds the true pairs and is renewed after each step. Both bounds cover the whole problem.
"""

import dataclasses
import math
from typing import Any, Self

import numpy as np
import optax

from jssvm.problems.problem import Problem
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float, round_up
from jssvm.runtime.pytree import pytree
from jssvm.solvers.m3n import support
from jssvm.solvers.m3n.active_dual import Copies, Listed, Settings, Verdicts, step
from jssvm.solvers.m3n.admm import Found, Ridge
from jssvm.solvers.step_size import StepSize
from jssvm.structures import Marginals

# A label moves by this times σθ, as one with so many edges does in `BinaryPolytope`.
_NODE_STEP = 1 / 16
_SHARE_OF_ITERATIONS = 0.4  # of a step: more would go into solving for a support that is stale
_FIRST_SIGMA = 0.8  # where a wrong node costs 1
# A longer list is another program. So the first has room for so many entries for each true pair,
# which is about what optima have, unless the edges would then cost more than the labels.
_ROOM_FOR_EACH_TRUE = 32
_LENGTHENING = 1.5  # at the least, of a list that is full
_MOST_ENTRIES = 2**25  # on a device, about 6 GB. Past it the bounds still hold, but may not meet.


@pytree
class ActiveEdges:
    """`DualVariables` on the host. Each array has a run for each of this host's devices."""

    listed: Listed
    nodes: np.ndarray  # [n, L]: μ
    true: np.ndarray  # [shards, E]: in how many rows each pair is true
    together: np.ndarray  # the edges that are true on any device: only their weights can be > 0
    started: bool  # until then the edge weights are held, as no row would oppose their growth

    @classmethod
    def at_truth(cls, problem: Problem) -> tuple[Self, float]:
        data, dtype = problem.data, default_float()
        pairs, nodes = _pairs(problem), data.groups[0].labels.astype(dtype)
        unlimited, lists = np.full(len(pairs), len(nodes)), []
        for truth in np.split(nodes, data.layout.shards):
            found = support.overlapping(truth, pairs, np.zeros(len(truth)), unlimited)[0].tocoo()
            lists.append(np.stack([found.row, found.col, np.full(found.nnz, -1)], dtype=np.int32))
        true = np.stack([np.bincount(edges, minlength=len(pairs)) for _, edges, _ in lists])
        together = np.flatnonzero(devices.over_hosts(problem.mesh, true.any(0)).any(0))
        most = int(devices.over_hosts(problem.mesh, true.sum(1).max()).max())
        rows, labels = data.shape[:2]
        room = min(_ROOM_FOR_EACH_TRUE * max(most, 1), rows * min(labels, len(pairs)))
        none = np.zeros(0, dtype)
        z, multipliers = (Copies(own, none, none, none) for own in (nodes, 0 * nodes))
        listed = _relisted(problem, lists, round_up(room), nodes, z, multipliers)
        variables = cls(listed, nodes, true, together.astype(np.int32), False)
        return variables, _FIRST_SIGMA / problem.unit_loss()

    def improved(
        self, problem: Problem, weights: Any, step_size: StepSize, iterations: int
    ) -> tuple[Self, Found]:
        iterations = math.ceil(_SHARE_OF_ITERATIONS * iterations)
        sigmas, scale = (_NODE_STEP * value for value in step_size.of_examples(problem))
        ridge = Ridge(problem.data.preconditioner(1.0, 1.0, tables=False), scale, problem.floor)
        unit, started = np.asarray(problem.unit_loss(), scale.dtype), np.bool_(self.started)
        settings = Settings(_pairs(problem), self.together, unit, started, np.int32(iterations))
        given = problem.networks, sigmas, self.listed, ridge, settings, weights
        (weights, bounded, loss, slope), (each, verdicts, *variables) = devices.fetch(
            step(problem.mesh, *given)
        )
        lists, absent = self._renewed(problem, bounded.edge, verdicts)
        slope = slope._replace(edge=slope.edge + absent.astype(slope.edge.dtype))
        dual_weights = problem.project(optax.tree.scale(-1, slope))
        mismatch = optax.tree.sub(weights, dual_weights)
        norms = list(map(problem.norm, (bounded, dual_weights, mismatch)))
        room = len(self.listed.rows) // len(lists)
        listed = _relisted(problem, lists, room, verdicts.nodes, *variables)
        variables = dataclasses.replace(self, listed=listed, nodes=verdicts.nodes, started=True)
        return variables, Found(weights, bounded, loss, norms, each)

    def _renewed(
        self, problem: Problem, edge_weights: np.ndarray, verdicts: Verdicts
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Each device's next entries, and [E] the Σᵢ cᵢ μᵤᵥ of those that were absent."""
        pairs, lists = _pairs(problem), []
        positive, absent = self.together[edge_weights[self.together] >= 0], np.zeros(len(pairs))
        arrays = self.listed.rows, self.listed.edges, problem.prices, *verdicts
        shares = (np.split(array, len(self.true)) for array in arrays)
        for true, rows, edges, prices, nodes, distances, needed in zip(
            self.true, *shares, strict=True
        ):
            real = np.count_nonzero(edges >= 0)
            rows, edges, (u, v) = rows[:real], edges[:real], pairs[edges[:real]].T
            quota = support.quotas(np.bincount(edges, minlength=len(pairs)), true)
            overlaps, sums = support.overlapping(
                nodes * (prices > 0)[:, None], pairs, prices, quota
            )
            excess = np.maximum(nodes[rows, u].astype(float) + nodes[rows, v] - 1, 0)
            absent += sums - np.bincount(edges, prices[rows] * excess, len(pairs))
            new = overlaps.maximum(support.attracting(distances, pairs, positive, quota))
            lists.append(support.joined(rows, edges, needed, new, _MOST_ENTRIES + 2 * true.sum()))
        return lists, devices.over_hosts(problem.mesh, absent).sum(0)

    def marginals(self, problem: Problem) -> list[Marginals]:
        listed, (count, _) = self.listed, self.nodes.shape
        first, second = (self.nodes[:, end] for end in _pairs(problem).T)
        low = np.minimum(first, second)
        both = np.maximum(np.maximum(first, second) - 1 + low, 0)
        places, shards = np.flatnonzero(listed.edges >= 0), len(self.true)
        shard = places * shards // max(len(listed.edges), 1)
        at = listed.rows[places] + shard * (count // shards), listed.edges[places]
        both[at] = np.clip(listed.z.both[places], both[at], low[at])
        return list(map(Marginals, *map(problem.data.in_order, (self.nodes, both))))


def _pairs(problem: Problem) -> np.ndarray:
    assert problem.data.pairs is not None
    return problem.data.pairs


def _relisted(
    problem: Problem, lists: list, room: int, nodes: np.ndarray, z: Copies, multipliers: Copies
) -> Listed:
    """The variables for each device's entries. A new one starts as it was when it was absent."""
    needed = devices.over_hosts(problem.mesh, max(entries.shape[1] for entries in lists)).max()
    if needed > room:
        room = round_up(max(min(int(_LENGTHENING * room), _MOST_ENTRIES), needed))
    shards, before = len(lists), len(z.both) // len(lists)
    rows, edges, source = np.full((3, shards, room), -1, np.int32)
    for shard, entries in enumerate(lists):
        for array, values in zip((rows, edges, source), entries, strict=True):
            array[shard, : len(values)] = values
    old, new = np.flatnonzero(source >= 0), np.flatnonzero((source < 0) & (edges >= 0))
    places = (source + before * np.arange(shards, dtype=np.int32)[:, None]).ravel()[old]
    rows, edges = rows.ravel(), edges.ravel()
    own_rows = rows[new] + new // max(room, 1) * (len(nodes) // shards)
    first, second = (nodes[own_rows, end] for end in _pairs(problem)[edges[new]].T)

    def moved(values: np.ndarray, start: Any) -> np.ndarray:
        array = np.zeros(len(rows), values.dtype)
        array[old], array[new] = values[places], start
        return array

    z = Copies(z.own, *map(moved, z[1:], (first, second, np.maximum(first + second - 1, 0))))
    return Listed(rows, edges, z, Copies(multipliers.own, *map(moved, multipliers[1:], (0, 0, 0))))
