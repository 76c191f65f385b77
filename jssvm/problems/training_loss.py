"""A loss and a rescaling, set up for a data set."""

import operator
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import scipy.sparse

from jssvm.losses.counts import CountLoss, widths
from jssvm.losses.hamming import Costs
from jssvm.losses.nonlinear import AnyCosts, of_counts, of_sums
from jssvm.losses.search import Search, search_of_table, whole_steps
from jssvm.problems.digests import digest
from jssvm.problems.margin import Sensitivity
from jssvm.problems.network_data import NetworkData
from jssvm.runtime import devices
from jssvm.structures import MRF


def checked_node_weight(node_weight: Any, nodes: np.ndarray) -> np.ndarray:
    """[nodes of all examples]: finite weights >= 0, from a list or a row for each example."""
    if scipy.sparse.issparse(node_weight):
        node_weight = node_weight.toarray()
    if hasattr(node_weight, "columns"):
        node_weight = np.asarray(node_weight)
    try:
        rows = [np.atleast_1d(np.asarray(row, float)) for row in node_weight]
    except (TypeError, ValueError):
        raise ValueError("node_weight must be numbers, in the shape of y") from None
    if len(rows) != len(nodes):
        raise ValueError(f"there are {len(nodes)} examples, but node_weight has {len(rows)} rows")
    for i, (row, count) in enumerate(zip(rows, nodes, strict=True)):
        if row.shape != (count,):
            raise ValueError(f"node_weight[{i}] must have shape ({count},), not {row.shape}")
    weight, ends = np.concatenate(rows), np.cumsum(nodes)
    for place in np.flatnonzero(~(np.isfinite(weight) & (weight >= 0))):
        i = int(np.searchsorted(ends, place, "right"))
        raise ValueError(
            f"node_weight[{i}][{place - ends[i] + nodes[i]}] is {weight[place]}: weights must be "
            "finite and >= 0"
        )
    return weight


def weighted_costs(loss: Any, data: NetworkData, weight: np.ndarray) -> np.ndarray:
    """`data.node_costs` with a `weight` for each node. A mean becomes a weighted one."""
    if not loss.additive:
        raise ValueError(
            "node_weight needs a loss that adds up over nodes, such as Hamming or CostMatrix: "
            "weigh whole examples with sample_weight"
        )
    shape, starts = data.shapes[-1], np.cumsum(data.nodes) - data.nodes
    if not devices.over_hosts(data.mesh, weight[data.labels >= 0].any()).any():
        raise ValueError("node_weight is zero everywhere: some weight must be positive")
    costs, weight = loss.costs(shape), np.where(data.labels >= 0, weight, 0)
    if costs.mean and len(shape.node) > 1:  # the mean of a single node would cancel its weight
        for reduce in (np.maximum, np.add):  # by the largest first, or the sum could overflow
            each = reduce.reduceat(weight, starts)
            weight = weight / np.repeat(np.where(each > 0, each, 1), data.nodes)
    if not shape.dense:
        return costs.table[data.labels] * weight[:, None]
    truth, label = data.labels, np.tile(np.arange(len(shape.node)), data.count)
    return (costs.table[truth, label] * weight)[:, None] * (truth[:, None] != [0, 1])


class TrainingLoss:
    """The loss in compiled form. Unless it is linear, that includes an exact search for the data's
    MRFs; if there is none, a ValueError says what to use instead."""

    def __init__(self, loss: Any, slack: bool, oracle: Any, data: NetworkData) -> None:
        self._given, self._data = (loss, slack, oracle, data), data
        self._sums = loss.costs(data.shapes[-1]) if loss.additive else None
        self.costs: AnyCosts
        self.description = loss  # of all that a solver's state depends on
        if self._sums and not slack:
            self.costs = self._sums
        elif self._sums:
            self.costs = of_sums(self._sums, self._chosen(_search_of_sums(self._sums, data)))
            self.description = loss, slack
        else:
            examples = _positives(loss, data)
            self.costs = of_counts(loss, slack, _largest(data), examples, self._chosen)
            (table, _) = jax.tree.leaves(self.costs)
            self._least = _mean_least(table, examples[examples > 0])
            self._extremes = _extremes(loss, data, table, np.flatnonzero(examples))
            self.description = digest("", table), slack  # two functions may have one description

    def is_for(self, *given: Any) -> bool:
        """Whether it was made of these very arguments."""
        return all(map(operator.is_, given, self._given))

    def least_mistake(self, total: Callable[[Any], float]) -> float:
        """About the loss of one wrong node. `total` sums over the examples, with their prices."""
        data = self._data
        if self._sums is None:
            return self._least
        if data.node_costs is not None:
            cost, errors = map(total, data.error_totals)
            return cost / errors if errors else 1.0
        table = self._sums.table
        cost = table.sum() / np.count_nonzero(table) if table.any() else 1.0
        if not self._sums.mean:
            return float(cost)
        nodes = data.layout.joined([(g.labels >= 0).sum(1) for g in data.groups])
        return float(cost / max(total(nodes) / total(1), 1))

    def sensitivity(self, priced: np.ndarray) -> Sensitivity:
        """For the examples that are `priced` [n]."""
        data, slack = self._data, self._given[1]
        nodes = np.maximum(data.layout.joined([(g.labels >= 0).sum(1) for g in data.groups]), 1)
        if self._sums is None:
            least, most = self._extremes
        elif data.node_costs is not None:
            truth = data.labels[:, None]
            wrong = (truth != np.arange(data.shapes[0].states)) & (truth >= 0)
            least = data.node_costs.min(where=wrong, initial=np.inf)
            most = data.node_costs.max() * nodes
        else:
            table, count = self._sums.table, nodes if self._sums.mean else 1
            wrong = np.logical_or(data.shapes[0].dense, np.eye(len(table), table.shape[1]) == 0)
            least = table.min(where=wrong, initial=np.inf) / count
            most = table.max() * nodes / count
        # Under slack rescaling, Δ multiplies the scores and so their errors.
        margin, each = (nodes**-0.5, most * nodes**0.5) if slack else (least, nodes**0.5)
        margin = np.broadcast_to(margin, nodes.shape).min(where=priced, initial=np.inf)
        return Sensitivity(float(devices.over_hosts(data.mesh, np.float64(margin)).min()), each)

    def _chosen(self, search: Search) -> Search:
        _, _, oracle, data = self._given
        return search.chosen(_largest(data), _edgeless(data), oracle)


def _largest(data: NetworkData) -> MRF:
    return max(data.shapes, key=lambda shape: len(shape.node))


def _edgeless(data: NetworkData) -> bool:
    if data.pairs is not None:
        return not len(data.pairs)
    return not any(shape.dense or len(shape.as_pairwise().edges) for shape in data.shapes)


def _search_of_sums(costs: Costs, data: NetworkData) -> Search:
    if data.node_costs is None:
        return search_of_table(_largest(data), costs.table)
    largest = np.maximum.reduceat(data.node_costs.max(1), np.cumsum(data.nodes) - data.nodes)
    shares = data.node_costs / np.repeat(np.where(largest > 0, largest, 1), data.nodes)[:, None]
    most = int(np.lcm.reduce(devices.over_hosts(data.mesh, whole_steps(shares) or 0)))
    return Search(fewer=0 if most == 1 else None, most=most or None)


def _positives(loss: CountLoss, data: NetworkData) -> np.ndarray:
    """[nodes + 1]: how many examples, on all hosts, have each number of positives."""
    counted = (
        data.labels == 1 if loss.tells_errors_apart(data.shapes[0].states) else data.labels >= 0
    )
    each = np.add.reduceat(counted, np.cumsum(data.nodes) - data.nodes, dtype=int)
    examples = np.bincount(each, minlength=len(_largest(data).node) + 1)
    return devices.over_hosts(data.mesh, examples).sum(0)


def _mean_least(table: np.ndarray, examples: np.ndarray) -> float:
    """The mean of each row's least positive loss, where so many `examples` have that row."""
    least = table.min(axis=1, where=table > 0, initial=np.inf)
    some = least < np.inf
    return float(np.average(least[some], weights=examples[some])) if some.any() else 1.0


def _extremes(
    loss: CountLoss, data: NetworkData, table: np.ndarray, positives: np.ndarray
) -> tuple[float, float]:
    """The least Δ / √(wrong nodes), and the largest Δ, in the `table` for these `positives`."""
    apart, counts = loss.tells_errors_apart(data.shapes[0].states), np.arange(1, table.shape[1])
    wrong = np.add(*np.divmod(counts, positives[:, None] + 1)) if apart else counts
    possible = counts < widths(positives, len(_largest(data).node), apart)[:, None]
    return (table[:, 1:] / wrong**0.5).min(where=possible, initial=np.inf), table.max()
