"""The local polytope, as the intersection of two sets that are each easy to project onto.

Every edge has its own copy of its marginals. In the first set, each copy is valid by itself. In the
second, the copies agree with each other. Arrays here cover a whole group of examples.
"""

from typing import Any, Protocol

from jax import Array

Parts = tuple[Array, Array]  # scores or marginals, for the nodes and for each edge


class LocalPolytope(Protocol):
    """The operations on one group of examples, whose MRFs and labels are stacked."""

    @property
    def axis(self) -> int:
        """The axis of the examples in every array of parts or copies."""

    @property
    def normalised(self) -> bool:
        """Whether marginals must sum to 1, which they do only up to rounding."""

    @property
    def node_step(self) -> Any:
        """A step of length σ moves the node marginals by at most this times σθ."""

    @property
    def edge_step(self) -> float:
        """The same factor for the edge marginals."""

    @property
    def first_sigma(self) -> float:
        """The initial step length σ, for a loss in which a wrong node costs 1."""

    def real_edges(self, mrfs: Any) -> Array:
        """A mask [n, edges] of the edges that are not padding."""

    def scores(self, mrf: Any) -> Parts:
        """One example's θ."""

    def indicators(self, mrf: Any, labels: Array) -> Parts:
        """One example's μ for a labelling."""

    def copies(self, marginals: Parts) -> Any:
        """Copies that agree with `marginals`."""

    def project(self, copies: Any) -> Any:
        """The nearest valid copies."""

    def agree(self, mrfs: Any, copies: Any, scores: Parts) -> Parts:
        """The marginals whose copies are nearest to `copies`, after a step along `scores`."""

    def feasible(self, mrfs: Any, valid: Any) -> Parts:
        """A point of the polytope near the valid copies."""

    def covariance(self, node: Array, scores: Array) -> Array:
        """The covariance matrix of each node's marginals, times its `scores`.

        A small multiple of this can be added to the marginals: it is 0 on the states without mass.
        """

    def bound(self, mrfs: Any, scores: Parts, multipliers: Any, labels: Array) -> Array:
        """An upper bound [n] on ⟨θ, μ − labels⟩ over the polytope, valid for any multipliers."""
