"""The separation oracle for chains that lie end to end in lanes of one length.

One compiled Viterbi then serves sequences of every length, with little padding. It returns only
labels, and the constraints are built on the host, where those differ from the truth.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.inference import tree
from jssvm.losses.hamming import Costs
from jssvm.problems.margin import Point
from jssvm.problems.network_data import NetworkData
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float, round_up, runs
from jssvm.runtime.devices import REPLICATED, SHARDED

_SHORTEST_LANE = 128  # the end of a lane wastes half a sequence
_CPU_LANES, _ACCELERATOR_LANES = 64, 4096  # decoded at once: they fit a cache, or fill a device


class Lanes:
    """Decodes any subset of a chain model's examples."""

    def __init__(self, model: Any, data: NetworkData) -> None:
        self.model, self.data, layout = model, data, data.layout
        rows = data.shape[0]
        self.lengths = np.where(data.places >= 0, layout.sizes[data.places], 0)
        shard = np.arange(len(self.lengths)) // (len(self.lengths) // layout.shards)
        self.first = layout.joined([group.rows[:, 0] for group in data.groups]) + shard * rows
        self.truth = np.where(layout.source >= 0, data.labels[layout.source], -1)
        longest, most = devices.over_hosts(data.mesh, [self.lengths.max(), rows]).max(0)
        self.length = max(round_up(longest, 2), _SHORTEST_LANE)
        enough = round_up(-(-most // self.length) + 1, 1)
        self.count = min(enough, _CPU_LANES if devices.on_cpu() else _ACCELERATOR_LANES)

    def separate(self, point: Point, wanted: np.ndarray, costs: Costs) -> tuple[np.ndarray, list]:
        """The most violated labellings' losses [n], and their δ as (values, places, parts)."""
        data, (rows, states, _) = self.data, self.data.shape
        places = np.flatnonzero(wanted)
        lengths = self.lengths[places]
        place = np.repeat(places, lengths)  # from here on, arrays have an entry for each node
        position = np.arange(len(place)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        shard, row = np.divmod(self.first[place] + position, rows)
        truth = self.truth[shard * rows + row]
        if data.node_costs is None:
            share = 1 / self.lengths[place] if costs.mean else np.ones(len(place))
            found = self._decode(point, costs, places, [row, truth, share, position == 0])
            paid = np.asarray(costs.table[:states], float)[truth, found] * share
        else:
            own = data.node_costs[data.layout.source[shard * rows + row]]
            found = self._decode(point, None, places, [row, truth, own, position == 0])
            paid = own[np.arange(len(own)), found]

        losses = np.bincount(place, paid, len(wanted))
        wrong = found != truth
        nodes = np.flatnonzero(wrong)
        edges = np.flatnonzero((position > 0) & (wrong | np.roll(wrong, 1)))
        start, weight_of = shard * data.parts, rows * states + self.model.edge_weight_of()
        entries = []
        for sign, labels in ((1.0, found), (-1.0, truth)):
            node_parts = start[nodes] + row[nodes] * states + labels[nodes]
            edge_parts = start[edges] + weight_of[labels[edges - 1], labels[edges]]
            entries.append((np.full(len(nodes), sign), place[nodes], node_parts))
            entries.append((np.full(len(edges), sign), place[edges], edge_parts))
        return losses, entries

    def _decode(
        self, point: Point, costs: Costs | None, places: np.ndarray, nodes: list
    ) -> np.ndarray:
        """Each node's label. `nodes` holds the arrays that `_viterbi` takes, with no padding."""
        data, shards = self.data, self.data.layout.shards
        shard, lengths = places // (len(self.lengths) // shards), self.lengths[places]
        lane_of = [runs(lengths[shard == s, None], [self.length]) for s in range(shards)]
        most = max(lanes.max(initial=-1) + 1 for lanes in lane_of)
        calls = -(-devices.over_hosts(data.mesh, most).max() // self.count)
        call, lane = np.divmod(np.concatenate(lane_of), self.count)
        lane = np.repeat((call * shards + shard) * self.count + lane, lengths)
        begins = np.flatnonzero(np.diff(lane, prepend=-1))
        step = np.arange(len(lane)) - np.repeat(begins, np.diff(begins, append=len(lane)))
        slots, packed = lane * self.length + step, []
        for values, fill in zip(
            nodes, (np.int32(0), np.int32(-1), default_float().type(0), True), strict=True
        ):
            each = values.shape[1:]
            packed.append(np.full((calls, shards * self.count, self.length, *each), fill))
            packed[-1].reshape(-1, *each)[slots] = values
        given = devices.place(data.mesh, (costs, point.scores), SHARDED)
        found = [
            _viterbi(data.mesh, lanes, *given, point.scale, model=self.model, shape=data.shape)
            for lanes in zip(*packed, strict=True)
        ]
        return np.array(devices.fetch(found), np.int32).reshape(-1)[slots]


@devices.program(SHARDED, SHARDED, SHARDED, REPLICATED, out=SHARDED)
def _viterbi(
    lanes: tuple, costs: Costs | None, parts: Array, scale: Array, *, model: Any, shape: tuple
) -> Array:
    """[lanes, length]: the best loss-augmented labels.

    A node pays its `share` of the `costs`. Without those, `share` is its own row of costs.
    """
    (row, truth, share, starts), (rows, states, _) = lanes, shape
    node = scale * parts[: rows * states].reshape(rows, states)[row]
    node += share if costs is None else jnp.asarray(costs.table)[truth] * share[..., None]
    edge = scale * parts[rows * states :].reshape(states, states)
    return jax.vmap(lambda *lane: tree(model.end_to_end(edge, *lane)).labels)(node, starts)
