"""Exact inference by whichever method suits the MRF."""

from jssvm.inference.branch_and_bound import DEFAULT_BUDGET, branch_and_bound
from jssvm.inference.enumeration import MOST_LABELLINGS, count_labellings, enumerable
from jssvm.inference.exhaustive import exhaustive
from jssvm.inference.graph import known_forest
from jssvm.inference.options import check_options
from jssvm.inference.result import Inference
from jssvm.inference.tree import tree
from jssvm.structures import MRF, BinaryMRF

_MOST_SEARCHED = 512  # nodes of a two-state graph: the search holds a dense matrix of its edges


def exact(mrf: MRF, *, budget: int = DEFAULT_BUDGET) -> Inference:
    """`tree` on a `ForestMRF`, `exhaustive` on a small MRF, `branch_and_bound` on a binary one.

    The choice rests on the type and the shapes alone. Only `branch_and_bound` uses `budget`; the
    answer is proved best where its bound equals its score.
    """
    check_options(budget=budget)
    if isinstance(mrf, BinaryMRF):
        return exhaustive(mrf) if enumerable(mrf) else branch_and_bound(mrf, budget=budget)
    if known_forest(mrf):
        return tree(mrf)
    if count_labellings(mrf) <= MOST_LABELLINGS:
        return exhaustive(mrf)
    nodes, states = mrf.node.shape
    if states == 2 and nodes <= _MOST_SEARCHED:
        return branch_and_bound(mrf, budget=budget)
    raise ValueError(
        f"exact inference is out of reach on a loopy graph of {nodes} nodes with {states} states: "
        "use `relaxed`, `branch_and_bound` for 2 states, or forest=True if there is no cycle"
    )
