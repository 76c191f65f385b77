"""Exact max-product on chains and forests."""

import jax
import jax.numpy as jnp
from jax import Array

from jssvm.inference.chain import viterbi
from jssvm.inference.forest import best_labels, root_forest
from jssvm.inference.graph import as_pairwise
from jssvm.inference.result import Inference, from_labels
from jssvm.structures import MRF, BinaryMRF, ChainMRF


def tree(mrf: MRF) -> Inference:
    """The best labelling of a graph without cycles, in O(V K²) time.

    A binary MRF's graph consists of its non-zero edges. A cycle raises ValueError, unless the graph
    is traced: then the answer is some labelling, with a bound of +∞.
    """
    answer, acyclic = _tree(mrf)
    require_acyclic(acyclic)
    return answer


def require_acyclic(acyclic: bool | Array) -> None:
    """Raises ValueError for a cycle, if that is known outside a trace."""
    if not isinstance(acyclic, jax.core.Tracer) and not acyclic:
        raise ValueError("the graph has a cycle, so it is not a forest: use `exact` or `relaxed`")


@jax.jit
def _tree(mrf: MRF) -> tuple[Inference, bool | Array]:
    labels, acyclic = _solve(mrf)
    return from_labels(mrf, labels, optimal=acyclic), acyclic


def _solve(mrf: MRF) -> tuple[Array, bool | Array]:
    if isinstance(mrf, BinaryMRF):
        # Room for one edge more than a forest has: if any are cut off, those kept hold a cycle.
        edges = jnp.argwhere(mrf.edge != 0, size=len(mrf.node), fill_value=-1)
        mrf = as_pairwise(mrf, edges.astype(jnp.int32))
    if not len(mrf.edges):
        return mrf.node.argmax(axis=1), True
    if isinstance(mrf, ChainMRF):
        return viterbi(mrf), True
    forest = root_forest(mrf)
    return best_labels(forest, mrf.node), forest.acyclic
