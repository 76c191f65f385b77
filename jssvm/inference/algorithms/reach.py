"""How large an MRF each exact method takes, and what to use beyond that."""

import math

import jax
import numpy as np

from jssvm.structures import MRF

MOST_LABELLINGS = 2**26  # that enumeration takes on
AFFORDABLE_LABELLINGS = 2**20  # that it takes on without being asked
# Branch and bound holds some sixteen numbers for each pair of nodes, however few edges there are.
MOST_SEARCHED = 10_000
AFFORDABLE_SEARCHED = 512
_ROUNDINGS = 4  # that a table may lack of being attractive: one for each term of the test


def count_labellings(nodes: int, states: int) -> int:
    """The number of labellings, allowed or not, or at least 2⁶⁴ if there are more."""
    return states ** min(nodes, 64)


def enumerable(mrf: MRF, most: int = AFFORDABLE_LABELLINGS) -> bool:
    """Whether the MRF has at most so many labellings; by default, few enough to try unasked."""
    return math.prod(sorted(mrf.state_counts)[-64:]) <= most


def require_enumerable(mrf: MRF) -> None:
    """Raises ValueError past `MOST_LABELLINGS`."""
    if not enumerable(mrf, MOST_LABELLINGS):
        raise ValueError(
            f"{mrf.states}^{len(mrf.node)} labellings are too many to enumerate "
            f"(the limit is 2^26): {oracle_advice(mrf)}"
        )


def is_attractive(mrf: MRF) -> bool | None:
    """Whether t[a, a] + t[b, c] ≥ t[a, c] + t[b, a] in every table, up to rounding.

    While the scores are traced or abstract, it is True if the class promises so, and else None.
    """
    leaves = jax.tree.leaves(mrf)
    if any(isinstance(leaf, jax.core.Tracer | jax.ShapeDtypeStruct) for leaf in leaves):
        return mrf.attractive or None
    with jax.ensure_compile_time_eval():
        graph = jax.device_get(mrf.as_pairwise())
    present = graph.present
    tables = (
        graph.edge[None][: int(present.any())] if graph.shared else graph.edge.compress(present, 0)
    )
    tables = np.ascontiguousarray(tables.transpose(1, 2, 0))
    sizes = np.abs(tables).max(axis=(0, 1), where=tables > -np.inf, initial=0)
    tolerance = _ROUNDINGS * np.finfo(tables.dtype).eps * sizes
    return all(
        np.all(tables[a, a] + tables + tolerance >= tables[a] + tables[:, a, None])
        for a in range(mrf.states)
    )


def oracle_advice(mrf: MRF) -> str:
    """For an error message: the oracles that can run on this MRF."""
    if mrf.acyclic:
        return "use `tree`"
    if attractive := is_attractive(mrf):
        return "use `graph_cut` or `relaxed`"
    searched = mrf.states == 2 and len(mrf.node) <= MOST_SEARCHED
    advice = "use `relaxed`" + " or `branch_and_bound`" * searched
    if not mrf.dense:
        advice += "; if there is no cycle, say forest=True"
        advice += "; if every edge favours agreement, say attractive=True" * (attractive is None)
    return advice
