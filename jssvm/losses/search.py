"""Which exact search finds the most violated constraint of a `Nonlinear` loss."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.inference import Oracle, as_oracle
from jssvm.inference.algorithms import counts
from jssvm.inference.algorithms.reach import (
    AFFORDABLE_LABELLINGS,
    MOST_LABELLINGS,
    count_labellings,
)
from jssvm.inference.oracle import OracleLike
from jssvm.runtime.arrays import default_float
from jssvm.structures import MRF, chain_mrf

_EXACT = ("exact", "exhaustive", "tree")
_MOST_CELLS = 2**27  # the most numbers that one example's search may store: 512 MiB
# The largest cost may be at most this many units, because a chain's search time grows with it.
_MOST_STEP = 32
_ROUNDINGS = 4  # rounding errors by which a cost may differ from a whole number of units
_ENUMERATED_AT_ONCE = 2**16  # labellings of one example


@dataclasses.dataclass(frozen=True, kw_only=True)
class Search:
    """A method of finding the most violated constraint, and the limits on the steps that it needs.

    A step is what one wrong node adds to the count: see `inference.algorithms.counts`.
    """

    method: str = ""  # "node", "sorting", "chain" or "enumeration"
    fewer: int | None = None  # the argument of `counts.by_sorting`; None if sorting does not apply
    most: int | None = None  # the largest step; None if the steps cannot be made integers
    width: int | None = None  # how many values the count takes, in a loss of counts

    def chosen(self, mrf: MRF, edgeless: bool, oracle: OracleLike) -> "Search":
        """Picks the fastest method for MRFs up to the size of `mrf`, or raises ValueError."""
        what = "a loss of the counts of errors" if self.width else 'rescaling="slack"'
        if oracle != "auto" and as_oracle(oracle) not in [Oracle(name) for name in _EXACT]:
            raise ValueError(
                f'{what} has its own exact search, and cannot use {oracle!r}: use oracle="auto"'
            )
        labellings = AFFORDABLE_LABELLINGS if oracle == "auto" else MOST_LABELLINGS
        if found := self._fastest(mrf, edgeless, labellings):
            return found
        raise ValueError(f"{what} {self._refusal(mrf, edgeless)}")

    def _refusal(self, mrf: MRF, edgeless: bool) -> str:
        """Why no search fits this MRF, and what to use instead."""
        nodes = len(mrf.node)
        other = (
            'a Hamming with costs and rescaling="margin"' if self.width else 'rescaling="margin"'
        )
        if (edgeless or mrf.is_chain) and self.most is None:
            return (
                f"on {nodes} nodes needs costs that are whole multiples of one unit, at most "
                f"{_MOST_STEP} times that unit: round the costs and node weights, or use {other}"
            )
        if edgeless or mrf.is_chain:
            return f"needs too much memory for {nodes} nodes: split the examples, or use {other}"
        ways = 'edges="none"' if mrf.dense else "a chain model for sequences"
        if self._fastest(mrf, False, MOST_LABELLINGS):
            ways = f'oracle="exact" to enumerate them anyway, {ways}'
        return (
            "needs a chain, a model without edges, or at most 2^20 labellings, but this model has "
            f"edges and {mrf.states}^{nodes} labellings: use {ways}, or {other}"
        )

    def _fastest(self, mrf: MRF, edgeless: bool, labellings: int) -> "Search | None":
        applies = {
            "node": len(mrf.node) == 1,
            "sorting": edgeless and self.fewer is not None,
            "chain": (edgeless or mrf.is_chain) and self.most is not None,
            "enumeration": count_labellings(len(mrf.node), mrf.states) <= labellings,
        }
        searches = (dataclasses.replace(self, method=name) for name in applies if applies[name])
        return next((search for search in searches if search.cells(mrf) <= _MOST_CELLS), None)

    def cells(self, mrf: MRF) -> int:
        """Roughly how many numbers the search stores for this MRF."""
        nodes, states = len(mrf.node), mrf.states
        if self.method == "chain":
            return nodes * states * self._width(nodes)
        if self.method == "enumeration":
            return min(count_labellings(nodes, states), _ENUMERATED_AT_ONCE)
        return nodes * (states + self._fewer(nodes))

    def _width(self, nodes: int) -> int:
        width = nodes * (self.most or 1) + 1
        return min(width, self.width or width)

    def _fewer(self, nodes: int) -> int:
        return min(self.fewer or 0, nodes // 2)

    def __call__(self, mrf: MRF, truth: Array, steps: Array, worth: counts.Worth) -> Array:
        nodes, states = steps.shape
        if self.method == "node":
            return counts.of_one_node(mrf, truth, steps, worth)
        if self.method == "sorting":
            return counts.by_sorting(mrf, truth, steps, worth, fewer=self._fewer(nodes))
        if self.method == "enumeration":
            return counts.by_enumeration(mrf, truth, steps, worth)
        chain: Any = mrf
        if not mrf.is_chain:  # nodes without edges are a chain whose edges score nothing
            chain = chain_mrf(mrf.as_pairwise(sparse=True).node, jnp.zeros((states, states)))
        return counts.along_chain(chain, truth, steps, worth, width=self._width(nodes))


def whole_steps(shares: np.ndarray) -> int | None:
    """The smallest n that makes all `shares` multiples of 1 / n, or None if it is above 32."""
    shares, error = np.unique(shares).astype(float), _ROUNDINGS * np.finfo(default_float()).eps
    for most in range(1, _MOST_STEP + 1) if len(shares) <= _MOST_STEP + 1 else ():
        if np.allclose(np.round(shares * most), shares * most, rtol=error, atol=0):
            return most
    return None


def search_of_table(mrf: MRF, table: np.ndarray) -> Search:
    """The limits on the steps that follow from a `Costs.table`, with no method chosen yet."""
    sizes = len(np.unique(table[table > 0]))
    one_a_node = mrf.states == 2 or np.all((table == 0) | (table == table.max(1, keepdims=True)))
    fewer = 0 if sizes <= 1 else len(mrf.node) if sizes == 2 and one_a_node else None
    return Search(fewer=fewer, most=whole_steps(table / (table.max() or 1)))
