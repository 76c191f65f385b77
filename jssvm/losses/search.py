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
_MOST_CELLS = 2**27  # that the search of one example may hold: half a gigabyte
_MOST_STEP = 32  # units in the largest cost. A chain's search takes that many times as long
_ROUNDINGS = 4  # by which a cost may miss a whole number of units
_ENUMERATED_AT_ONCE = 2**16  # labellings of one example


@dataclasses.dataclass(frozen=True, kw_only=True)
class Search:
    """How the most violated constraint is found: what is known of the steps, and a method."""

    method: str = ""  # "node", "sorting", "chain" or "enumeration"
    fewer: int | None = None  # as `counts.by_sorting` takes it, if that applies
    most: int | None = None  # the largest step, if all can be whole numbers
    width: int | None = None  # how many values the count takes, in a loss of counts

    def chosen(self, mrf: MRF, edgeless: bool, oracle: OracleLike) -> "Search":
        """With a method for MRFs up to the size of `mrf`, or a ValueError that says what to use."""
        what = "a loss of the counts of errors" if self.width else 'rescaling="slack"'
        if oracle != "auto" and as_oracle(oracle) not in [Oracle(name) for name in _EXACT]:
            raise ValueError(
                f'{what} has its own exact search, and no approximate one: use oracle="auto"'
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
                "is exact on this many nodes only if all costs are small whole multiples of one "
                f"number: round the costs and node weights so, or use {other}"
            )
        if edgeless or mrf.is_chain:
            return f"needs too much memory for {nodes} nodes: cut the examples up, or use {other}"
        ways = 'edges="none"' if mrf.dense else "a chain model for sequences"
        if self._fastest(mrf, False, MOST_LABELLINGS):
            ways = f'oracle="exact" to enumerate them all the same, {ways}'
        return (
            "is exact for chains, for models without edges and for up to 2^20 labellings, and this "
            f"model has edges and {mrf.states}^{nodes}: use {ways}, or {other}"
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
        """About how many numbers it holds for this MRF."""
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
    """The least n for which all `shares` of a largest cost are whole multiples of 1 / n."""
    shares, error = np.unique(shares).astype(float), _ROUNDINGS * np.finfo(default_float()).eps
    for most in range(1, _MOST_STEP + 1) if len(shares) <= _MOST_STEP + 1 else ():
        if np.allclose(np.round(shares * most), shares * most, rtol=error, atol=0):
            return most
    return None


def search_of_table(mrf: MRF, table: np.ndarray) -> Search:
    """What is known of the steps, from `Costs.table`."""
    sizes = len(np.unique(table[table > 0]))
    one_a_node = mrf.states == 2 or np.all((table == 0) | (table == table.max(1, keepdims=True)))
    fewer = 0 if sizes <= 1 else len(mrf.node) if sizes == 2 and one_a_node else None
    return Search(fewer=fewer, most=whole_steps(table / (table.max() or 1)))
