"""The local polytope as the meeting of two sets that are each easy to project on.

Every edge holds its own copy of its marginals. One set makes each copy valid by itself, the other
makes the copies agree. Arrays here cover a whole group of examples.
"""

from typing import Any, Protocol

from jax import Array

Parts = tuple[Array, Array]  # scores or marginals, for the nodes and for each edge


class LocalPolytope(Protocol):
    """The operations on one group. Its MRFs come stacked, and so do its labels."""

    @property
    def axis(self) -> int:
        """Where the examples lie, in every array of parts or copies."""

    @property
    def normalised(self) -> bool:
        """Whether marginals must sum to 1, which they do only up to rounding."""

    @property
    def node_step(self) -> Any:
        """Node marginals move by at most this times σθ."""

    @property
    def edge_step(self) -> float:
        """And edge marginals by this."""

    @property
    def first_sigma(self) -> float:
        """A step length to start with, where a wrong node costs 1."""

    def real_edges(self, mrfs: Any) -> Array:
        """[n, edges]: which are the model's."""

    def scores(self, mrf: Any) -> Parts:
        """One example's θ."""

    def indicators(self, mrf: Any, labels: Array) -> Parts:
        """One example's μ for a labelling."""

    def copies(self, marginals: Parts) -> Any:
        """Copies that agree with `marginals`."""

    def project(self, copies: Any) -> Any:
        """The nearest valid copies."""

    def agree(self, mrfs: Any, copies: Any, scores: Parts) -> Parts:
        """The marginals whose copies are nearest to `copies`, when pulled along `scores`."""

    def feasible(self, mrfs: Any, valid: Any) -> Parts:
        """A point of the polytope near the valid copies."""

    def bound(self, mrfs: Any, scores: Parts, multipliers: Any, labels: Array) -> Array:
        """[n]: at least the largest ⟨θ, μ − labels⟩ on the polytope, for any multipliers."""
