"""What every model shares, and the joint feature map that follows from it."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
import scipy.sparse.csgraph
from jax import Array
from jax.typing import ArrayLike

from jssvm.runtime.arrays import Matrix, default_float, matmul
from jssvm.runtime.pytree import Leaf
from jssvm.runtime.ragged import Ragged
from jssvm.structures import MRF, Marginals


class Weights(NamedTuple):
    """w. The node scores are features · `node`, and `edge` sets all other scores."""

    node: Leaf  # [features, labels or states]
    edge: Any


@dataclasses.dataclass(frozen=True)
class Unpacked:
    """A data set on the host, taken apart into features and structure."""

    matrix: Matrix  # [rows of all examples, features]
    sizes: np.ndarray  # [n, 2]: each example's rows and edges
    # Stacks the structure of the given examples, padded to the given rows and edges.
    stack: Callable[[np.ndarray, int, int], Any] = lambda examples, rows, edges: None
    forest: bool = False  # whether no example has a cycle


class Model(abc.ABC):
    """A model in two layers, so that the first, the node scores, can be sparse or a kernel."""

    @property
    def may_forbid(self) -> bool:
        """Whether a score can be −∞."""
        return False

    @property
    def nodes_vary(self) -> bool:
        """Whether each feature row is a node, so that examples have their own numbers of them."""
        return False

    @property
    def pairs(self) -> np.ndarray | None:
        """[E, 2] if all examples share binary labels, and weight e scores pair e being on."""
        return None

    def graph(self, x: Any) -> tuple[np.ndarray, Matrix | None]:
        """One input's edges [E, 2], and their features [E, F] if they have any."""
        return np.zeros((0, 2), int) if (pairs := self.pairs) is None else pairs, None

    def transitions(self, edge: Any) -> np.ndarray | None:
        """[K + 1, K] on the host, if all MRFs are chains with this table. Row K is the start."""
        return None

    @abc.abstractmethod
    def zeros(self, features: int) -> Weights:
        """Zero weights for inputs with that many features."""

    @abc.abstractmethod
    def mrf(self, scores: Array, edge: Any, structure: Any) -> MRF:
        """The MRF of one example, from its node scores [rows, K] and the edge weights."""

    @abc.abstractmethod
    def unpack(self, inputs: Any) -> Unpacked:
        """Takes a data set apart."""

    @abc.abstractmethod
    def __call__(self, weights: Any, x: Any) -> MRF:
        """θ(w, x) for one input."""


@dataclasses.dataclass(frozen=True)
class Function(Model):
    """A user's function of (weights, x), as a model whose first layer is empty."""

    function: Callable[[Any, Any], MRF]

    @property
    def may_forbid(self) -> bool:
        return True

    def zeros(self, features: int) -> Weights:
        return Weights(zeros(0, 0), None)

    def mrf(self, scores: Array, edge: Any, structure: Any) -> MRF:
        return self(edge, structure)

    def unpack(self, inputs: Any) -> Unpacked:
        leaves, tree = jax.tree.flatten(inputs)
        leaves = [np.asarray(leaf) for leaf in leaves]
        if len({leaf.shape[:1] for leaf in leaves}) != 1 or isinstance(inputs, list):
            raise ValueError(
                "inputs must be an array, or a tuple or dict of arrays, a row an example"
            )
        if not all(np.isfinite(leaf).all() for leaf in leaves):
            raise ValueError("inputs holds NaN or an infinity")
        count = len(leaves[0])
        return Unpacked(
            np.zeros((count, 0)),
            np.tile([1, 0], (count, 1)),
            lambda examples, rows, edges: jax.tree.unflatten(
                tree, [leaf[examples] for leaf in leaves]
            ),
        )

    def __call__(self, weights: Any, x: Any) -> MRF:
        mrf = self.function(weights, x)
        if not isinstance(mrf, MRF):
            raise ValueError(f"a model must return an MRF, not {type(mrf).__name__}")
        return mrf


def joint_feature(
    model: Callable[[Any, Any], MRF], like: Any, x: Any, y: ArrayLike | Marginals
) -> Any:
    """Ψ(x, y), the transpose of the model: ⟨w, Ψ(x, y)⟩ is the score of y in `model(w, x)`.

    Args:
      model: a function of weights and one input.
      like: any weights of the model. Ψ has their shape.
      x: one input.
      y: a labelling, or marginals, which may be fractional.
    """

    def score(weights: Any) -> Array:
        mrf = model(weights, x)
        return mrf.value(y) if isinstance(y, Marginals) else mrf.score(jnp.asarray(y))

    return jax.grad(score)(like)


def zeros(*shape: int) -> Any:
    """Zeros on the host, in the working precision."""
    return np.zeros(shape, default_float())


def stack_rows(matrices: Sequence[Matrix]) -> Matrix:
    """All rows in one matrix, which is sparse if any part is."""
    if isinstance(matrices, Ragged):
        return matrices.stacked
    if any(map(scipy.sparse.issparse, matrices)):
        return scipy.sparse.vstack([scipy.sparse.csr_array(m) for m in matrices], format="csr")
    return np.concatenate(matrices)


def stack_padded(arrays: Sequence[np.ndarray], length: int, fill: float, dtype: Any) -> np.ndarray:
    """[len(arrays), length, ...]: each array, followed by `fill`."""
    arrays = [array[:length] for array in arrays]  # only a padding example can be longer
    stacked = np.full((len(arrays), length, *arrays[0].shape[1:]), fill, dtype)
    lengths = np.array([len(array) for array in arrays])
    stacked[np.arange(length) < lengths[:, None]] = np.concatenate(arrays)
    return stacked


def is_forest(nodes: int, edges: np.ndarray) -> bool:
    """Whether the edges [E, 2] close no cycle. A repeated edge closes one."""
    graph = scipy.sparse.coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(nodes, nodes))
    return len(edges) == nodes - scipy.sparse.csgraph.connected_components(graph, False)[0]


@dataclasses.dataclass(frozen=True)
class Tabular(Model):
    """A model with K states a node and a K × K table of weights for each edge feature."""

    states: int
    _: dataclasses.KW_ONLY
    edge_features: int = 0
    symmetric: bool = False

    @property
    def nodes_vary(self) -> bool:
        return True

    def zeros(self, features: int) -> Weights:
        tables = (self.edge_features,) if self.edge_features else ()
        return Weights(zeros(features, self.states), zeros(*tables, self.states, self.states))

    def tables(self, edge: Array) -> Array:
        """The weights as tables. If symmetric, the upper triangle alone holds weights."""
        return jnp.triu(edge) + jnp.triu(edge, 1).mT if self.symmetric else edge

    def edge_scores(self, edge: Array, features: Array | None) -> Array:
        """[E, K, K] from edge features [E, F]; without any, the one table that all edges share."""
        tables = self.tables(edge)
        if features is None:
            return tables
        return matmul(features, tables.reshape(len(tables), -1)).reshape(-1, *tables.shape[1:])
