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
    """Finds the best labelling, with the exact method that suits the MRF.

    The first method that applies is used:

    1. `tree`, for a chain, a graph built with `forest=True`, or a graph without edges.
    2. `exhaustive`, for at most 2²⁰ labellings.
    3. `branch_and_bound`, for a binary MRF.
    4. `graph_cut`, for 2 states and attractive edges.
    5. `exhaustive`, for at most 2²⁶ labellings.
    6. `branch_and_bound`, for 2 states and at most 512 nodes.

    Under `jit` or `vmap` the scores cannot be inspected, so edges count as attractive only if the
    MRF was built with `attractive=True`.

    Args:
      mrf: The MRF to solve.
      budget: The maximum number of branches, if `branch_and_bound` is used.

    Returns:
      The best labelling found. It is proved optimal if its `bound` equals its `score`.

    Raises:
      ValueError: If none of these methods applies.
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
        f"a loopy graph of {nodes} nodes with {states} states is too large for exact inference: "
        + oracle_advice(mrf)
    )
