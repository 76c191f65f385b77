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

from jssvm.runtime.arrays import Matrix, default_float, is_traced, matmul, namespace
from jssvm.runtime.pytree import Leaf
from jssvm.runtime.ragged import Ragged
from jssvm.structures import MRF, Marginals, Structure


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
    # A matrix with the FᵀF of all edges' features; without any, the root of the edges' number.
    edge_features: Callable[[], np.ndarray] = lambda: np.zeros((1, 1))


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
    def rows_vary(self) -> bool:
        """Whether an example has any number of feature rows, and not just one."""
        return False

    @property
    def is_chain(self) -> bool:
        """Whether each node is joined to the next, and to no other."""
        return False

    @property
    def scores_a_state(self) -> int:
        """How many columns of the node weights each state has. The first K are the nodes' own."""
        return 1

    def shifted(self, scores: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Rows of scores, with the `offsets` [K] added to every node's own."""
        others = len(offsets) * (self.scores_a_state - 1)
        return scores + np.pad(offsets, (0, others)).astype(scores.dtype)

    def own_weights(self, weights: Weights) -> Any:
        """The weights in the form that the model is called with."""
        return weights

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

    @property
    def never_last(self) -> np.ndarray | None:
        """[K], if all MRFs are chains and some states may not end one: which."""
        return None

    @property
    def nonnegative(self) -> Weights | None:
        """Which weights must not be negative: a bool for all of an array, or a mask like it."""
        return None

    @property
    def edge_uses(self) -> int:
        """The most entries of an edge's table that one weight sets."""
        return 1

    def forbidden_among(self, labels: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """The examples whose labelling is forbidden. `labels` has their `nodes` [n] in turn."""
        return np.zeros(0, int)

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

    function: Callable[[Any, Any], Structure]

    @property
    def may_forbid(self) -> bool:
        return True

    def own_weights(self, weights: Weights) -> Any:
        return weights.edge

    def zeros(self, features: int) -> Weights:
        return Weights(zeros(0, 0), None)

    def mrf(self, scores: Array, edge: Any, structure: Any) -> Any:
        return self(edge, structure)

    def unpack(self, inputs: Any) -> Unpacked:
        leaves, tree = jax.tree.flatten(inputs)
        leaves = [namespace(leaf).asarray(leaf) for leaf in leaves]
        if len({leaf.shape[:1] for leaf in leaves}) != 1 or isinstance(inputs, list):
            raise ValueError(
                "inputs must be an array, or a tuple or dict of arrays, a row an example"
            )
        if not all(is_traced(leaf) or np.isfinite(leaf).all() for leaf in leaves):
            raise ValueError("inputs holds NaN or an infinity")
        count = len(leaves[0])
        return Unpacked(
            np.zeros((count, 0)),
            np.tile([1, 0], (count, 1)),
            lambda examples, rows, edges: jax.tree.unflatten(
                tree, [leaf[examples] for leaf in leaves]
            ),
        )

    def __call__(self, weights: Any, x: Any) -> Any:
        mrf = self.function(weights, x)
        if not isinstance(mrf, Structure):
            raise ValueError(
                f"a model must return an MRF or a jssvm.structure, not {type(mrf).__name__}"
            )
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
    if getattr(matrices, "ndim", 0) == 3:
        return matrices.reshape(-1, matrices.shape[2])  # type: ignore[attr-defined]
    if any(map(scipy.sparse.issparse, matrices)):
        return scipy.sparse.vstack([scipy.sparse.csr_array(m) for m in matrices], format="csr")
    return namespace(matrices).concatenate(matrices)


def stack_padded(arrays: Sequence[np.ndarray], length: int, fill: float, dtype: Any) -> np.ndarray:
    """[len(arrays), length, ...]: each array, followed by `fill`."""
    arrays = [array[:length] for array in arrays]  # only a padding example can be longer
    stacked = np.full((len(arrays), length, *arrays[0].shape[1:]), fill, dtype)
    lengths = np.array([len(array) for array in arrays])
    stacked[np.arange(length) < lengths[:, None]] = np.concatenate(arrays)
    return stacked


def checked_features(
    unpacked: Unpacked, *, allow_empty: bool = False, unrounded: bool = False
) -> Matrix:
    """The features in the working precision, or an error that names the first bad one.

    `unrounded` ones keep a higher precision if they have it, since a large mean is still to go.
    """
    matrix, sizes = unpacked.matrix, unpacked.sizes[:, 0]
    for example in () if allow_empty else np.flatnonzero(sizes < 1):
        raise ValueError(f"example {example} is empty: it needs at least one node")
    if not len(sizes):
        raise ValueError("there are no examples")
    sparse = scipy.sparse.issparse(matrix)
    given = matrix if sparse else namespace(matrix).asarray(matrix)
    if sparse and not isinstance(matrix, scipy.sparse.csr_array):
        given = scipy.sparse.csr_array(matrix)
    if given.ndim != 2:
        raise ValueError(f"features must be [rows, d], not {given.shape}")
    with np.errstate(over="ignore"):
        dtype = np.result_type(given.dtype, np.float32) if unrounded else default_float()
        matrix = given.astype(dtype if np.dtype(dtype).kind == "f" else float, copy=False)
    if is_traced(matrix):
        return matrix
    values: Any = matrix.data if sparse else matrix
    # Squares must stay finite too, and their sums.
    limit = np.finfo(values.dtype).max ** 0.4
    if values.size and not -limit <= values.min() <= values.max() <= limit:
        entries = scipy.sparse.coo_array(given)
        first = np.flatnonzero(~(np.abs(entries.data) <= limit))[0]
        row, value = entries.row[first], entries.data[first]
        example = np.searchsorted(np.cumsum(sizes), row, "right")
        node = "" if sizes.max() == 1 else f", node {row - sizes[:example].sum()}"
        what = "NaN" if np.isnan(value) else value
        raise ValueError(
            f"example {example}{node}, feature {entries.col[first]} is {what}: features must be "
            f"finite, and below {limit:.0e} in size"
        )
    return matrix


def is_forest(nodes: int, edges: np.ndarray) -> bool:
    """Whether the edges [E, 2] close no cycle. A repeated edge closes one."""
    if not 0 < len(edges) < nodes:
        return not len(edges)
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

    @property
    def rows_vary(self) -> bool:
        return True

    @property
    def edge_uses(self) -> int:
        return 1 + self.symmetric

    def all_edge_features(self, inputs: Any, edges: int) -> np.ndarray:
        """`Unpacked.edge_features`, for inputs that have so many edges between them."""
        if not self.edge_features:
            return np.full((1, 1), edges**0.5)
        return np.concatenate([np.reshape(x[-1], (-1, self.edge_features)) for x in inputs])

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
