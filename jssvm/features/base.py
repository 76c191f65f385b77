"""What a solver may ask of the features X, which have a row for each node of each example."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from jax import Array


class BlockSize(NamedTuple):
    """Of the blocks that a coordinate method visits."""

    rows: int
    parts: int  # that constraints touch: about ten for each node where they leave the truth
    moves: int  # in a visit: more, the more the rows' scores cost beside their Gram matrix


class Features(Protocol):
    """N rows, and weights W [width, K]. With a kernel, W holds a coefficient for each row."""

    @property
    def shape(self) -> tuple[int, int]:
        """(N, width)."""

    @property
    def block_size(self) -> BlockSize:
        """What a coordinate method should take at once."""

    def dot(self, weights: Array) -> Array:
        """The node scores X W, [N, K]."""

    def transpose(self, change: Array) -> Array:
        """The weights Xᵀ δ, for δ [N, K]."""

    def add(self, weights: Array, change: Array) -> Array:
        """W + Xᵀ δ, at a cost set by these rows alone."""

    def gram(self) -> Callable[[Array], Array]:
        """The function δ ↦ X Xᵀ δ, at a cost set by these rows alone."""

    def lengths(self) -> Array:
        """‖x‖² of each row, [N]."""

    def take(self, rows: Array) -> "Features":
        """A block of rows."""

    def joined(self) -> "Features":
        """All devices' blocks as one."""

    def image(self, weights: Array, scores: Array) -> Array:
        """The array V for which ⟨W, U⟩ = ΣV∘U for all weights U, given `scores` = X W."""

    def pruned(self, weights: Array, dual: Array) -> Array:
        """`weights` without the coefficients of rows that have none in the `dual` weights."""
