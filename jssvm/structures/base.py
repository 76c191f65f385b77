"""The interface of all structures. An output is a vector of marginals μ, with score ⟨θ, μ⟩.

Everything here describes one example; use `jax.vmap` for a batch. A score of −∞ forbids a state,
and 0 × −∞ counts as 0.
"""

import abc
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jssvm.runtime.arrays import finite
from jssvm.runtime.options import require
from jssvm.runtime.pytree import Leaf, Tree, pytree


@pytree
class Marginals:
    """The marginals μ of an MRF: the 0/1 indicators of a labelling, or fractions.

    Each field has the shape of the MRF's scores with the same name.

    Attributes:
      node: The marginals of the node states, of shape `[V, K]`. For a binary MRF they are those of
        each label being on, of shape `[L]`.
      edge: The marginals of the edge states, of shape `[E, K, K]`. If all edges share one table,
        this is their sum, of shape `[K, K]`. For a binary MRF they are those of both labels being
        on, of shape `[L, L]`.
    """

    node: Array
    edge: Tree


class Structure(abc.ABC):
    """The scores θ of all possible outputs of one example.

    An output is a labelling of nodes. The loss is added to the `node` scores, and `edge` holds all
    other scores. Other packages use only the members below, and never test for a subclass.
    """

    node: Array
    edge: Tree

    @property
    @abc.abstractmethod
    def states(self) -> int:
        """How many values a node can take."""

    @property
    def binary(self) -> bool:
        """Whether `node` has one score per node, for being on, rather than one per state."""
        return self.node.ndim == 1

    @property
    def oracle(self) -> Callable[[Any], Any] | None:
        """The structure's own argmax function, or None. If it has one, no other oracle applies."""
        return None

    @property
    def exact(self) -> bool:
        """Whether the structure's own argmax always finds the best labelling."""
        return False

    @property
    def cells(self) -> int:
        """Roughly how many numbers an oracle stores for this structure, which sets batch sizes."""
        return self.node.size + self.edge.size

    @property
    def entries(self) -> int:
        """Roughly the largest number of indicators in which two labellings can differ."""
        return self.node.size + self.edge.size

    @abc.abstractmethod
    def indicators(self, labels: Array) -> Marginals:
        """Returns the 0/1 marginals of the labelling `labels`, of shape `[nodes]`."""

    def value(self, marginals: Marginals) -> Array:
        """Returns ⟨θ, μ⟩, the score of marginals, which may be fractional."""
        others = jax.tree.leaves(jax.tree.map(inner, self.edge, marginals.edge))
        return sum(others, inner(self.node, marginals.node))

    def score(self, labels: Array) -> Array:
        """Returns the score of the labelling `labels`, or −∞ if it is forbidden."""
        return self.value(self.indicators(labels))

    def gradient(self) -> Marginals:
        """The gradient of `value` with respect to the marginals, with 0 for forbidden states."""
        return Marginals(finite(self.node), jax.tree.map(finite, self.edge))

    def labels_of(self, output: Tree, batch: int = 0) -> Leaf:
        """Converts an output in the user's form to a labelling, keeping `batch` leading axes."""
        return output

    def output(self, labels: Array) -> Tree:
        """The inverse of `labels_of`."""
        return labels

    def error_costs(
        self, cost: np.ndarray, positive: np.ndarray, negative: np.ndarray
    ) -> np.ndarray:
        """Builds the cost table for `node_losses` from `Hamming`'s costs per label or class."""
        if self.binary:
            return cost * np.stack([positive, negative])  # [true value, L]
        wrong = 1 - np.eye(self.states)
        return cost[:, None] * (negative[:, None] + positive) / 2 * wrong  # [true, given]

    def node_losses(self, costs: Leaf, truth: Leaf) -> Array:
        """ℓ, shaped like `node`, with Δ(truth, μ) = ⟨ℓ, μ − truth⟩; 0 where `truth` is −1."""
        if self.binary:
            return jnp.where(truth == 1, -costs[1], costs[0]) * (truth >= 0)
        return jnp.asarray(costs)[truth] * (truth >= 0)[:, None]

    def own_losses(self, costs: Leaf, truth: Leaf) -> Array:
        """Like `node_losses`, from a separate cost for each node and state, [nodes, states]."""
        return self.node_scores(costs)

    def of_states(self, marginals: Marginals) -> Array:
        """The marginals of the nodes' states, without any other parts that `node` holds."""
        return marginals.node

    def node_scores(self, table: Leaf) -> Leaf:
        """Converts a table [nodes, states] to the shape of `node`, up to a constant."""
        return table[:, 1] - table[:, 0] if self.binary else table

    def polytope(self, pairs: np.ndarray | None) -> Any:
        """The structure's `LocalPolytope`, or None. `pairs` are edges that all examples share."""
        return None

    @property
    def acyclic(self) -> bool:
        """Whether the class or the shapes show that its graph has no cycle."""
        return False

    def as_forest(self) -> Self:
        """Marks the graph as having no cycle, if the class supports it. The caller must be sure."""
        return self


class MRF(Structure):
    """A pairwise Markov random field, which the oracles in `jssvm.inference` take."""

    edge: Array

    @property
    def is_chain(self) -> bool:
        """Whether the class promises that edge t joins node t to the next, or is padding."""
        return False

    @property
    def attractive(self) -> bool:
        """Whether the class promises attractive edges, as `inference.graph_cut` needs."""
        return False

    @property
    def dense(self) -> bool:
        """Whether it stores a score for every pair of nodes, as branch and bound would anyway."""
        return False

    @property
    def state_counts(self) -> tuple[int, ...]:
        """The number of states of each node. The class promises that later states score −∞."""
        return (self.states,) * len(self.node)

    @property
    def trains_exactly(self) -> bool:
        """Whether "auto" should train exactly even if the graph has cycles."""
        return False

    @abc.abstractmethod
    def with_scores(self, node: Array, edge: Array) -> Self:
        """The same graph with other scores."""

    @abc.abstractmethod
    def restricted(self, allowed: Array) -> Self:
        """The MRF with −∞ wherever `allowed` [nodes, states] is False, which fixes known labels."""

    @abc.abstractmethod
    def as_pairwise(self, *, sparse: bool = False) -> Any:
        """Returns the same scores as a `PairwiseMRF`: a score per state, and a table per edge.

        With `sparse`, a binary MRF keeps only its non-zero edges, and at most one more than a
        forest can have.
        """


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
