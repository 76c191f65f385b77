"""Packing examples of different sizes into arrays of one shape.

Training, `partial_fit` and prediction all pack with `Unpacked.pack`. Each chooses its own sizes.
"""

import dataclasses
import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.runtime.arrays import Matrix
from jssvm.runtime.padding import positions, starts_of
from jssvm.runtime.pytree import Leaf, Tree, pytree


@pytree
class Examples:
    """Examples padded to one shape. Under `vmap`, it holds a single example."""

    rows: Leaf  # [n, rows]: each node's row of the features and the scores; −1 is padding
    structure: Tree  # [n, ...]: what else the model needs, such as the edges
    labels: Leaf = None  # [n, nodes]; −1 is padding
    costs: Leaf = None  # [n, nodes, states], if each node has its own; 0 on padding

    @property
    def truth(self) -> Array:
        """The labels as a labelling, with state 0 on padding."""
        return jnp.maximum(self.labels, 0)

    def own(self, scores: Array) -> Array:
        """The examples' rows of `scores` [N, K], 0 on padding."""
        return jnp.where(self.rows[..., None] >= 0, scores[self.rows], 0)


@dataclasses.dataclass(frozen=True)
class Unpacked:
    """A data set on the host, split into its node features and its graphs."""

    matrix: Matrix  # [rows of all examples, features]
    sizes: np.ndarray  # [n, 2]: each example's rows and edges
    # Stacks the graphs of the given examples, padded to the given numbers of rows and edges.
    stack: Callable[[np.ndarray, int, int], Tree] = lambda examples, rows, edges: None
    forest: bool = False  # whether no example has a cycle
    # Returns the features F of all edges, or any matrix with the same FᵀF. Without edge features,
    # each edge has the single feature 1, and the matrix is [[√edges]].
    edge_features: Callable[[], np.ndarray] = lambda: np.zeros((1, 1))

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """[n]: each example's first row of `matrix`."""
        return starts_of(self.sizes[:, 0])

    def pack(
        self, members: np.ndarray, rows: int, edges: int, starts: np.ndarray | None = None
    ) -> Examples:
        """Pads the examples `members` to these numbers of rows and edges.

        A member of −1 is a padding example, which has no rows. `starts` [n] gives each example's
        first row, if the rows have been reordered.
        """
        starts = self.starts if starts is None else starts
        places = positions(starts[members], self.sizes[members, 0] * (members >= 0), rows)
        return Examples(places.astype(np.int32), self.stack(filled(members), rows, edges))


def filled(members: np.ndarray) -> np.ndarray:
    """Replaces each padding example by a real one, so that every MRF is well formed."""
    return np.where(members >= 0, members, max(members.max(), 0))
