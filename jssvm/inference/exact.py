"""Exact inference by whichever method suits the MRF."""

from jssvm.inference.algorithms.reach import (
    AFFORDABLE_SEARCHED,
    MOST_LABELLINGS,
    enumerable,
    is_attractive,
    oracle_advice,
)
from jssvm.inference.branch_and_bound import DEFAULT_BUDGET, branch_and_bound
from jssvm.inference.exhaustive import exhaustive
from jssvm.inference.graph_cut import graph_cut
from jssvm.inference.oracle import STEPS, named_oracle
from jssvm.inference.result import Inference
from jssvm.inference.tree import tree
from jssvm.structures import MRF


@named_oracle(proves=True, budget=STEPS)
def exact(mrf: MRF, *, budget: int = DEFAULT_BUDGET) -> Inference:
    """`tree` on a forest, `exhaustive` on a small MRF, and for two states `graph_cut` if the edges
    are attractive, else `branch_and_bound`.

    While the MRF is traced, the choice rests on its class and shapes alone. Only
    `branch_and_bound` uses `budget`; the answer is proved best where its bound equals its score.
    """
    nodes, states = len(mrf.node), mrf.states
    if mrf.acyclic:
        return tree(mrf)
    if states == 2 and not enumerable(mrf) and not mrf.dense and is_attractive(mrf):
        return graph_cut(mrf)
    if enumerable(mrf) or (enumerable(mrf, MOST_LABELLINGS) and not mrf.dense):
        return exhaustive(mrf)
    if mrf.dense or (states == 2 and nodes <= AFFORDABLE_SEARCHED):
        return branch_and_bound(mrf, budget=budget)
    raise ValueError(
        f"exact inference is out of reach on a loopy graph of {nodes} nodes with {states} states: "
        + oracle_advice(mrf)
    )
