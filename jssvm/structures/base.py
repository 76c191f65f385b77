"""What every structure offers: Markov random fields, their marginals, and score = ⟨θ, μ⟩.

Everything here describes one example; batch with `jax.vmap`. A score of −∞ forbids a state, and
0 × −∞ counts as 0.
"""

import abc
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jssvm.runtime.options import require
from jssvm.runtime.pytree import pytree


@pytree
class Marginals:
    """μ: indicators of a labelling, or fractions for a point of the local polytope.

    Each field has the shape of the MRF's scores of that name. Where all edges share one table,
    `edge` is therefore the sum of their marginals.
    """

    node: Array  # [L] or [V, K]
    edge: Array  # [L, L], [E, K, K] or [K, K]


class MRF(abc.ABC):
    """The scores θ of one example. Code outside `structures` asks these, never the class."""

    node: Array
    edge: Array

    @property
    @abc.abstractmethod
    def states(self) -> int:
        """How many values a node can take."""

    @property
    def acyclic(self) -> bool:
        """Whether the class or the shapes show that the graph has no cycle."""
        return False

    @property
    def is_chain(self) -> bool:
        """Whether the class promises that edge t joins node t to the next, or is padding."""
        return False

    @property
    def attractive(self) -> bool:
        """Whether the class promises edges that `inference.graph_cut` takes."""
        return False

    @property
    def dense(self) -> bool:
        """Whether it holds a score for every pair of nodes, so that a search costs no more room."""
        return False

    @property
    @abc.abstractmethod
    def cells(self) -> int:
        """About how many numbers an oracle holds for this MRF, which sets the size of a batch."""

    @abc.abstractmethod
    def indicators(self, labels: Array) -> Marginals:
        """The marginals of the labelling `labels` [nodes]."""

    @abc.abstractmethod
    def value(self, marginals: Marginals) -> Array:
        """⟨θ, μ⟩."""

    @abc.abstractmethod
    def score(self, labels: Array) -> Array:
        """The score of the labelling `labels` [nodes]; −∞ if it is forbidden."""

    @abc.abstractmethod
    def gradient(self) -> Marginals:
        """The slope of `value` in the marginals, with 0 for what is forbidden."""

    @abc.abstractmethod
    def with_scores(self, node: Array, edge: Array) -> Self:
        """The same graph under other scores."""

    @abc.abstractmethod
    def restricted(self, allowed: Array) -> Self:
        """The MRF with −∞ wherever `allowed` [nodes, states] is False, which fixes known labels."""

    @abc.abstractmethod
    def error_costs(self, cost: Any, positive: Any, negative: Any) -> np.ndarray:
        """The table behind `node_losses`, from `Hamming`'s prices of each label or class."""

    @abc.abstractmethod
    def node_losses(self, costs: Any, truth: Any) -> Array:
        """ℓ, shaped like `node`, with Δ(truth, μ) = ⟨ℓ, μ − truth⟩; 0 where `truth` is −1."""

    def node_scores(self, table: Any) -> Any:
        """A number for each state, [nodes, states], in the shape of `node`, up to a constant."""
        return table

    @abc.abstractmethod
    def polytope(self, pairs: np.ndarray | None) -> Any:
        """The `polytope.LocalPolytope` of such MRFs. `pairs` are edges that all examples share."""

    @abc.abstractmethod
    def as_pairwise(self, *, sparse: bool = False) -> Any:
        """The same scores as a `PairwiseMRF`, with a score for each state and a table an edge.

        With `sparse`, a dense MRF keeps its non-zero edges only, up to one more than a forest has.
        """

    def as_forest(self) -> Self:
        """The MRF, marked if its class can be as having no cycle, which the caller knows."""
        return self


def inner(scores: Array, marginals: Array) -> Array:
    """⟨scores, marginals⟩, where 0 × −∞ is 0."""
    return jnp.sum(jnp.where(marginals != 0, scores, 0) * marginals)


def as_scores(*arrays: ArrayLike) -> list[Array]:
    """The arrays in one floating-point type, of at least 32 bits."""
    converted = [jnp.asarray(array) for array in arrays]
    dtype = jnp.result_type(*converted, float)
    return [array.astype(jnp.promote_types(dtype, jnp.float32)) for array in converted]


def check_scores(**named: Array) -> None:
    """Refuses NaN and +∞."""
    for name, scores in named.items():
        require(jnp.all(scores < jnp.inf), f"{name} holds NaN or +inf; only -inf is allowed")
