"""The limits of the methods, and advice for MRFs that exceed them."""

import math

import jax
import numpy as np

from jssvm.structures import MRF, Structure

MOST_LABELLINGS = 2**26  # the limit of enumeration
AFFORDABLE_LABELLINGS = 2**20  # the limit up to which enumeration is chosen automatically
# The same two limits for branch and bound, in nodes. It stores about 16 numbers for each pair of
# nodes, however few edges there are.
MOST_SEARCHED = 10_000
AFFORDABLE_SEARCHED = 512
_ROUNDINGS = 4  # rounding errors that `is_attractive` tolerates: one per term of its inequality


def count_labellings(nodes: int, states: int) -> int:
    """The number of labellings, forbidden ones included. Only the first 64 nodes are counted."""
    return states ** min(nodes, 64)


def enumerable(mrf: MRF, most: int = AFFORDABLE_LABELLINGS) -> bool:
    """Whether the MRF has at most `most` labellings."""
    return math.prod(sorted(mrf.state_counts)[-64:]) <= most


def require_mrf(structure: Structure) -> None:
    """Raises TypeError for a structure that only its own argmax can search."""
    if structure.oracle:
        raise TypeError(
            "this needs an MRF, but the structure has its own argmax: call that on the scores, or "
            "use jssvm.predict"
        )


def require_enumerable(mrf: MRF) -> None:
    """Raises ValueError past `MOST_LABELLINGS`."""
    if not enumerable(mrf, MOST_LABELLINGS):
        raise ValueError(
            f"{mrf.states}^{len(mrf.node)} labellings are too many to enumerate "
            f"(the limit is 2^26): {oracle_advice(mrf)}"
        )


def is_attractive(mrf: MRF) -> bool | None:
    """Whether t[a, a] + t[b, c] ≥ t[a, c] + t[b, a] in every table, up to rounding.

    Traced scores cannot be checked. The result is then True if the MRF was built with
    `attractive=True`, and None otherwise.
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
    """The end of an error message, which names the oracles that can run on this MRF."""
    if mrf.acyclic:
        return "use `tree`"
    if attractive := is_attractive(mrf):
        return "use `graph_cut` or `relaxed`"
    searched = mrf.states == 2 and len(mrf.node) <= MOST_SEARCHED
    advice = "use `relaxed`" + " or `branch_and_bound`" * searched
    if not mrf.dense:
        advice += "; if there is no cycle, pass forest=True to pairwise_mrf"
        advice += "; if every edge favours agreement, pass attractive=True" * (attractive is None)
    return advice
