"""How large an MRF each exact method takes, and what to use beyond that."""

from jssvm.structures import MRF

MOST_LABELLINGS = 2**26  # that enumeration takes on
AFFORDABLE_LABELLINGS = 2**20  # that it takes on without being asked
# Branch and bound holds some sixteen numbers for each pair of nodes, however few edges there are.
MOST_SEARCHED = 10_000
AFFORDABLE_SEARCHED = 512


def count_labellings(nodes: int, states: int) -> int:
    """The number of labellings, allowed or not, or at least 2⁶⁴ if there are more."""
    return states ** min(nodes, 64)


def enumerable(mrf: MRF, most: int = AFFORDABLE_LABELLINGS) -> bool:
    """Whether the MRF has at most so many labellings; by default, few enough to try unasked."""
    return count_labellings(len(mrf.node), mrf.states) <= most


def way_out(mrf: MRF) -> str:
    """For an error message: the oracles that can run on an MRF of this kind and size."""
    if mrf.acyclic:
        return "use `tree`"
    searched = mrf.states == 2 and len(mrf.node) <= MOST_SEARCHED
    return (
        f"use `relaxed`{' or `branch_and_bound`' * searched}; if there is no cycle, say forest=True"
    )
