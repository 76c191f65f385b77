"""What a solver may ask of the features X, which have a row for each node of each example."""

from collections.abc import Callable
from typing import Protocol

from jax import Array


class Features(Protocol):
    """N rows, and weights W [width, K]. With a kernel, W holds a coefficient for each row."""

    @property
    def shape(self) -> tuple[int, int]:
        """(N, width)."""

    def dot(self, weights: Array) -> Array:
        """The node scores X W, [N, K]."""

    def transpose(self, change: Array) -> Array:
        """The weights Xᵀ δ, for δ [N, K]."""

    def covector(self, weights: Array, scores: Array) -> Array:
        """The array V for which ⟨W, U⟩ = ΣV∘U for all weights U, given `scores` = X W."""

    def lengths(self) -> Array:
        """‖x‖² of each row, [N]."""

    def take(self, rows: Array) -> "Features":
        """A minibatch of rows."""

    def push(self, change: Array) -> tuple[Array, Callable[[Array, Array], Array]]:
        """‖Xᵀ δ‖² and the function (W, γ) ↦ W + γ Xᵀ δ, at a cost set by these rows alone."""

    def prune(self, weights: Array, dual: Array) -> Array:
        """`weights` without the coefficients of rows that have none in the `dual` weights."""
