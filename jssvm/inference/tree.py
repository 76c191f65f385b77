"""Exact max-product on chains and forests."""

import functools
from typing import Any

import jax
from jax import Array

from jssvm.inference.algorithms.chain import viterbi
from jssvm.inference.algorithms.forest import best_labels, root_forest
from jssvm.inference.oracle import named_oracle
from jssvm.inference.result import Inference, from_labels
from jssvm.runtime.options import require
from jssvm.structures import MRF, ChainMRF


@named_oracle(proves=True)
def tree(mrf: MRF) -> Inference:
    """Finds the best labelling of a graph without cycles, by max-product in O(V K²) time.

    Args:
      mrf: An MRF whose graph is a forest. The graph of a binary MRF consists of its non-zero edges.

    Returns:
      The best labelling. Its `bound` equals its `score`.

    Raises:
      ValueError: If the graph has a cycle. A traced graph cannot be checked; a cycle then gives
        some labelling, with a bound of +∞.
    """
    answer, acyclic = _tree(mrf)
    require(acyclic, "`tree` needs a forest, but the graph has a cycle: use `exact` or `relaxed`")
    return answer


@jax.jit
def _tree(mrf: MRF) -> tuple[Inference, bool | Array]:
    # A binary MRF keeps one edge more than a forest can have, so a cycle is still detected.
    graph = mrf.as_pairwise(sparse=True)
    labels, acyclic = _max_product(graph) if len(graph.edges) else (graph.node.argmax(axis=1), True)
    return from_labels(mrf, labels, optimal=acyclic), acyclic


@functools.singledispatch
def _max_product(mrf: Any) -> tuple[Array, bool | Array]:
    forest = root_forest(mrf)
    return best_labels(forest, mrf.node), forest.acyclic


@_max_product.register
def _(mrf: ChainMRF) -> tuple[Array, bool]:
    return viterbi(mrf), True
