"""Sequences whose segments have scores of their own."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.models.base import Weights, zeros
from jssvm.models.chain import Chain
from jssvm.runtime.options import at_least, check, require
from jssvm.structures.segments import SegmentChain, SharedScores, with_own


@dataclasses.dataclass(frozen=True)
class Segments(Chain):
    """A `Chain`'s score, plus for each segment its first and last node's features and its length.

    The node weights are [d, 3K]: K columns for any node, K for the first of a segment, and K for
    the last. The edge weights are [K + L, K]: the transitions, and then a row for each length.

    Attributes:
      joins: the pairs of states (from, to) that stay in one segment. By default a segment is a run
        of one state.
      longest: L. Segments of at least this many nodes share their weight for the length.
    """

    _: dataclasses.KW_ONLY
    joins: tuple[tuple[int, int], ...] | None = None
    longest: int = 8  # the few segments of each greater length would not pay for a weight

    def __post_init__(self) -> None:
        super().__post_init__()
        require(not self.edge_features, "segments take no edge features: drop one or the other")
        check(at_least(2), longest=self.longest)
        given = [(k, k) for k in range(self.states)] if self.joins is None else self.joins
        joins = tuple(sorted({(int(a), int(b)) for a, b in given}))
        require(
            all(0 <= state < self.states for pair in joins for state in pair),
            f"joins must be pairs of states from 0 to {self.states - 1}",
        )
        object.__setattr__(self, "joins", joins)

    @property
    def scores_a_state(self) -> int:
        return 3

    def zeros(self, features: int) -> Weights:
        return Weights(
            zeros(features, 3 * self.states), zeros(self.states + self.longest, self.states)
        )

    def tables(self, edge: Array) -> Array:
        return super().tables(edge[: self.states])

    def transitions(self, edge: Any) -> np.ndarray | None:
        return None

    def mrf(self, scores: Array, edge: Array, structure: tuple[Any, None]) -> SegmentChain:  # type: ignore[override]
        chain = super().mrf(scores[:, : self.states], edge, structure)
        length = jnp.asarray(len(scores) if structure[0] is None else structure[0])
        shared = SharedScores(chain.edge, jnp.asarray(edge)[self.states :])
        node = with_own(scores.reshape(-1, 3, self.states), chain.node)
        return SegmentChain(node, shared, length, self.joins or ())
