"""Sequences whose segments have scores of their own."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.models.base import Weights, zeros
from jssvm.models.chain import Chain
from jssvm.runtime.options import at_least, check, require
from jssvm.runtime.pytree import Leaf
from jssvm.structures.segments import SegmentChain, SharedScores, with_own


@dataclasses.dataclass(frozen=True)
class Segments(Chain):
    """A semi-Markov model of sequences, which scores whole segments as well as nodes.

    The score is that of a `Chain`, plus three terms for each segment: one for the features of its
    first node, one for those of its last node, and one for its length. Inputs are those of a
    `Chain` without edge features.

    `node` has shape `[d, 3K]`: K columns for every node, K for the first node of a segment, and K
    for the last. `edge` has shape `[K + L, K]`: the transitions, and then a row for each length.

    Attributes:
      states: The number of states K.
      symmetric: As in `Chain`.
      forbidden: As in `Chain`.
      joins: The transitions (from, to) that stay inside one segment. By default a segment is a run
        of one state.
      longest: The number of lengths L, at least 2. All segments of L or more nodes share one length
        weight.
    """

    _: dataclasses.KW_ONLY
    joins: tuple[tuple[int, int], ...] | None = None
    longest: int = 8  # longer segments are too rare to learn a weight for each length

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            not self.edge_features,
            "segments take no edge features: remove the edge features, or use a plain chain",
        )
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

    def transitions(self, edge: Leaf) -> np.ndarray | None:
        return None

    def mrf(self, scores: Array, edge: Array, structure: tuple[Leaf, None]) -> SegmentChain:  # type: ignore[override]
        chain = super().mrf(scores[:, : self.states], edge, structure)
        length = jnp.asarray(len(scores) if structure[0] is None else structure[0])
        shared = SharedScores(chain.edge, jnp.asarray(edge)[self.states :])
        node = with_own(scores.reshape(-1, 3, self.states), chain.node)
        return SegmentChain(node, shared, length, self.joins or ())
