"""What every structure offers: its outputs as marginals, and score = ⟨θ, μ⟩.

Everything here describes one example; batch with `jax.vmap`. A score of −∞ forbids a state, and
0 × −∞ counts as 0.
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
from jssvm.runtime.pytree import Tree, pytree


@pytree
class Marginals:
    """μ: indicators of a labelling, or fractions for a point of the local polytope.

    Each field has the shape of the MRF's scores of that name. Where all edges share one table,
    `edge` is therefore the sum of their marginals.
    """

    node: Array  # [L] or [V, K]
    edge: Tree  # of an MRF: [L, L], [E, K, K] or [K, K]


class Structure(abc.ABC):
    """The scores θ of one example's outputs. Code outside `structures` asks these, never the class.

    An output is a labelling of nodes. The loss is on the `node` scores, and `edge` has all others.
    """

    node: Array
    edge: Tree

    @property
    @abc.abstractmethod
    def states(self) -> int:
        """How many values a node can take."""

    @property
    def binary(self) -> bool:
        """Whether `node` has one score a node, for its being on, and not one for each state."""
        return self.node.ndim == 1

    @property
    def oracle(self) -> Callable[[Any], Any] | None:
        """A function from it to its best labelling, if it brings one. Then no other oracle
        applies."""
        return None

    @property
    def exact(self) -> bool:
        """Whether that function's answer is the best there is."""
        return False

    @property
    def cells(self) -> int:
        """About how many numbers an oracle holds for it, which sets the size of a batch."""
        return self.node.size + self.edge.size

    @property
    def entries(self) -> int:
        """About the most scores in which two labellings differ."""
        return self.node.size + self.edge.size

    @abc.abstractmethod
    def indicators(self, labels: Array) -> Marginals:
        """The marginals of the labelling `labels` [nodes]."""

    def value(self, marginals: Marginals) -> Array:
        """⟨θ, μ⟩."""
        others = jax.tree.leaves(jax.tree.map(inner, self.edge, marginals.edge))
        return sum(others, inner(self.node, marginals.node))

    def score(self, labels: Array) -> Array:
        """The score of the labelling `labels` [nodes]; −∞ if it is forbidden."""
        return self.value(self.indicators(labels))

    def gradient(self) -> Marginals:
        """The slope of `value` in the marginals, with 0 for what is forbidden."""
        return Marginals(finite(self.node), jax.tree.map(finite, self.edge))

    def labels_of(self, output: Any, batch: int = 0) -> Any:
        """The labelling [nodes] of an output as users write it, after so many `batch` axes."""
        return output

    def output(self, labels: Array) -> Any:
        """The inverse of `labels_of`."""
        return labels

    def error_costs(self, cost: Any, positive: Any, negative: Any) -> np.ndarray:
        """The table behind `node_losses`, from `Hamming`'s prices of each label or class."""
        if self.binary:
            return cost * np.stack([positive, negative])  # [true value, L]
        wrong = 1 - np.eye(self.states)
        return cost[:, None] * (negative[:, None] + positive) / 2 * wrong  # [true, given]

    def node_losses(self, costs: Any, truth: Any) -> Array:
        """ℓ, shaped like `node`, with Δ(truth, μ) = ⟨ℓ, μ − truth⟩; 0 where `truth` is −1."""
        if self.binary:
            return jnp.where(truth == 1, -costs[1], costs[0]) * (truth >= 0)
        return jnp.asarray(costs)[truth] * (truth >= 0)[:, None]

    def own_losses(self, costs: Any, truth: Any) -> Array:
        """The same from `costs` [nodes, states], which each node has of its own."""
        return self.node_scores(costs)

    def of_states(self, marginals: Marginals) -> Array:
        """The marginals of the nodes' states alone."""
        return marginals.node

    def node_scores(self, table: Any) -> Any:
        """A number for each state, [nodes, states], in the shape of `node`, up to a constant."""
        return table[:, 1] - table[:, 0] if self.binary else table

    def polytope(self, pairs: np.ndarray | None) -> Any:
        """Its `polytope.LocalPolytope`, if it has one. `pairs` are edges that all examples
        share."""
        return None

    @property
    def acyclic(self) -> bool:
        """Whether the class or the shapes show that its graph has no cycle."""
        return False

    def as_forest(self) -> Self:
        """It, marked if its class can be as having no cycle, which the caller knows."""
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
        """Whether the class promises edges that `inference.graph_cut` takes."""
        return False

    @property
    def dense(self) -> bool:
        """Whether it holds a score for every pair of nodes, so that a search costs no more room."""
        return False

    @property
    def state_counts(self) -> tuple[int, ...]:
        """For each node, how many of the first states it has. The class promises −∞ for others."""
        return (self.states,) * len(self.node)

    @property
    def trains_exactly(self) -> bool:
        """Whether the class asks for exact training even if its graph has cycles."""
        return False

    @abc.abstractmethod
    def with_scores(self, node: Array, edge: Array) -> Self:
        """The same graph under other scores."""

    @abc.abstractmethod
    def restricted(self, allowed: Array) -> Self:
        """The MRF with −∞ wherever `allowed` [nodes, states] is False, which fixes known labels."""

    @abc.abstractmethod
    def as_pairwise(self, *, sparse: bool = False) -> Any:
        """The same scores as a `PairwiseMRF`, with a score for each state and a table an edge.

        With `sparse`, a dense MRF keeps its non-zero edges only, up to one more than a forest has.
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
