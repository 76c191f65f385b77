"""A loss and a rescaling, set up for a data set."""

from typing import Any

import numpy as np
import scipy.sparse

from jssvm.losses.counts import CountLoss, widths
from jssvm.losses.hamming import Costs
from jssvm.losses.nonlinear import AnyCosts, of_counts, of_sums
from jssvm.losses.search import Search, search_of_table, whole_steps
from jssvm.problems.network_data import NetworkData
from jssvm.problems.networks import LossSizes
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float, is_traced, namespace
from jssvm.runtime.padding import starts_of
from jssvm.structures import MRF


def checked_node_weight(node_weight: Any, nodes: np.ndarray) -> np.ndarray:
    """Checks each example's row of `node_weight`, and joins the rows into one array."""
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
    """Returns `data.node_costs` for a `weight` on each node. A mean becomes a weighted mean."""
    if not loss.additive:
        raise ValueError(
            "node_weight needs a loss that adds up over nodes, such as Hamming or CostMatrix: "
            "use sample_weight to weight whole examples instead"
        )
    shape, starts = data.shapes[-1], starts_of(data.nodes)
    if not devices.over_hosts(data.mesh, weight[data.labels >= 0].any()).any():
        raise ValueError("node_weight is zero everywhere: some weight must be positive")
    costs, weight = loss.costs(shape), np.where(data.labels >= 0, weight, 0)
    if costs.mean and len(shape.node) > 1:  # the mean of a single node would cancel its weight
        # divide by the largest first, so the sum cannot overflow
        for reduce in (np.maximum, np.add):
            each = reduce.reduceat(weight, starts)
            weight = weight / np.repeat(np.where(each > 0, each, 1), data.nodes)
    if not shape.binary:
        return costs.table[data.labels] * weight[:, None]
    truth, label = data.labels, np.tile(np.arange(len(shape.node)), data.count)
    return (costs.table[truth, label] * weight)[:, None] * (truth[:, None] != [0, 1])


def training_loss(
    loss: Any, slack: bool, oracle: Any, data: NetworkData
) -> tuple[AnyCosts, LossSizes]:
    """Returns the loss as a pytree for compiled code, and what each example's mistakes cost.

    A loss that is not linear in the marginals comes with an exact search for the data's MRFs.

    Raises:
      ValueError: If no such search exists. The message says what to use instead.
    """
    if data.shapes[0].oracle and (slack or not loss.additive):
        raise ValueError(
            'a jssvm.structure needs rescaling="margin" and a Hamming loss, as segments do'
        )

    def chosen(search: Search) -> Search:
        return search.chosen(_largest(data), _edgeless(data), oracle)

    xp, costs = namespace(data.labels), None
    nodes = xp.maximum(data.layout.joined([(g.labels >= 0).sum(1) for g in data.groups]), 1)
    if loss.additive:
        sums = loss.costs(data.shapes[-1])
        costs = of_sums(sums, chosen(_search_of_sums(sums, data))) if slack else sums
        cost, mistakes, least, most = _sizes_of_sums(sums, data, nodes)
    else:
        examples = _positives(loss, data)
        costs = of_counts(loss, slack, _largest(data), examples, chosen)
        table = costs.loss.table  # type: ignore[union-attr]
        cost, mistakes = _mean_least(table, examples[examples > 0]), 1
        least, most = _extremes(loss, data, table, np.flatnonzero(examples))
    # Under slack rescaling, Δ multiplies the scores and so their errors.
    margin, each = (nodes**-0.5, most * nodes**0.5) if slack else (least, nodes**0.5)
    sizes = (xp.broadcast_to(size, nodes.shape) for size in (cost, mistakes, margin, each))
    return costs, LossSizes(*(size.astype(default_float()) for size in sizes))


def _sizes_of_sums(sums: Costs, data: NetworkData, nodes: np.ndarray) -> tuple:
    """Returns `LossSizes.cost`, `LossSizes.mistakes`, the smallest loss of a single mistake, and
    the largest loss of a whole output."""
    if data.node_costs is not None:
        truth = data.labels[:, None]
        wrong = (truth != np.arange(data.shapes[0].states)) & (truth >= 0)
        each = [[g.costs.clip(0).sum((1, 2)), (g.costs > 0).sum((1, 2))] for g in data.groups]
        cost, mistakes = data.layout.joined([np.stack(pair, axis=1) for pair in each]).T
        least = data.node_costs.min(where=wrong, initial=np.inf)
        return cost, mistakes, least, data.node_costs.max() * nodes
    table, count = sums.table, nodes if sums.mean else 1
    cost = table.sum() / np.count_nonzero(table) if table.any() else 1.0
    wrong = np.logical_or(data.shapes[0].binary, np.eye(len(table), table.shape[1]) == 0)
    return cost, count, table.min(where=wrong, initial=np.inf) / count, table.max() * nodes / count


def _largest(data: NetworkData) -> MRF:
    return max(data.shapes, key=lambda shape: len(shape.node))


def _edgeless(data: NetworkData) -> bool:
    if data.pairs is not None:
        return not len(data.pairs)
    return not any(shape.dense or len(shape.as_pairwise().edges) for shape in data.shapes)


def _search_of_sums(costs: Costs, data: NetworkData) -> Search:
    if data.node_costs is None:
        return search_of_table(_largest(data), costs.table)
    largest = np.maximum.reduceat(data.node_costs.max(1), starts_of(data.nodes))
    shares = data.node_costs / np.repeat(np.where(largest > 0, largest, 1), data.nodes)[:, None]
    most = int(np.lcm.reduce(devices.over_hosts(data.mesh, whole_steps(shares) or 0)))
    return Search(fewer=0 if most == 1 else None, most=most or None)


def _positives(loss: CountLoss, data: NetworkData) -> np.ndarray:
    """[nodes + 1]: how many examples, on all hosts, have each number of positives."""
    if is_traced(data.labels):
        return np.ones(len(_largest(data).node) + 1, int)
    counted = (
        data.labels == 1 if loss.tells_errors_apart(data.shapes[0].states) else data.labels >= 0
    )
    each = np.add.reduceat(counted, starts_of(data.nodes), dtype=int)
    examples = np.bincount(each, minlength=len(_largest(data).node) + 1)
    return devices.over_hosts(data.mesh, examples).sum(0)


def _mean_least(table: np.ndarray, examples: np.ndarray) -> float:
    """Averages the smallest positive loss in each row of `table`, weighted by `examples`."""
    least = table.min(axis=1, where=table > 0, initial=np.inf)
    some = least < np.inf
    return float(np.average(least[some], weights=examples[some])) if some.any() else 1.0


def _extremes(
    loss: CountLoss, data: NetworkData, table: np.ndarray, positives: np.ndarray
) -> tuple[float, float]:
    """Returns the smallest Δ / √(wrong nodes) and the largest Δ in `table`.

    The table has a row for each number of true positive labels in `positives`.
    """
    apart, counts = loss.tells_errors_apart(data.shapes[0].states), np.arange(1, table.shape[1])
    wrong = np.add(*np.divmod(counts, positives[:, None] + 1)) if apart else counts
    possible = counts < widths(positives, len(_largest(data).node), apart)[:, None]
    return (table[:, 1:] / wrong**0.5).min(where=possible, initial=np.inf), table.max()
