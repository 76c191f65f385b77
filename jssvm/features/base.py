"""The operations that solvers need on the feature matrix X, whether dense, sparse or a kernel."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from jax import Array


class BlockSize(NamedTuple):
    """How much a block-coordinate solver should work on at once."""

    rows: int
    parts: int  # scores that the block's constraints touch: about 10 per wrong node
    moves: int  # updates per visit; higher if scores cost more than the block's Gram matrix


class Features(Protocol):
    """A matrix X of N rows, for weights W [width, K]. With a kernel, W has a row per row of X."""

    @property
    def shape(self) -> tuple[int, int]:
        """(N, width)."""

    @property
    def block_size(self) -> BlockSize:
        """The block size that suits this kind of features."""

    def dot(self, weights: Array) -> Array:
        """The node scores X W, [N, K]."""

    def transpose(self, change: Array) -> Array:
        """The weights Xᵀ δ, for δ [N, K]."""

    def add(self, weights: Array, change: Array) -> Array:
        """W + Xᵀ δ, at a cost that depends only on these rows."""

    def gram(self) -> Callable[[Array], Array]:
        """The function δ ↦ X Xᵀ δ, at a cost that depends only on these rows."""

    def lengths(self) -> Array:
        """‖x‖² of each row, [N]."""

    def take(self, rows: Array) -> "Features":
        """A block of rows."""

    def joined(self) -> "Features":
        """The blocks of all devices, concatenated."""

    def image(self, weights: Array, scores: Array) -> Array:
        """The array V for which ⟨W, U⟩ = ΣV∘U for all weights U, given `scores` = X W."""

    def pruned(self, weights: Array, dual: Array) -> Array:
        """With a kernel, removes the rows that are not support vectors according to `dual`."""
