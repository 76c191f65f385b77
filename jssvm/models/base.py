"""The base class of the built-in models, and the joint feature map Ψ of any model."""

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

from jssvm.models.packing import Unpacked
from jssvm.runtime.arrays import Matrix, default_float, is_traced, matmul, namespace
from jssvm.runtime.pytree import Leaf, Tree
from jssvm.runtime.ragged import Ragged
from jssvm.structures import MRF, Marginals, Structure


class Weights(NamedTuple):
    """The weights w of a built-in model. Each model's documentation gives their shapes.

    Attributes:
      node: The node weights, of shape `[features, labels or states]`. The node scores are the
        features times this matrix. With an intercept, the last row is the intercept. With a kernel,
        there is a row for each support vector instead.
      edge: The weights of all other scores.
    """

    node: Leaf
    edge: Tree


class Model(abc.ABC):
    """A model in two layers: node scores from the features, and then an MRF from those scores.

    The first layer is separate so that it can use sparse features or a kernel.
    """

    @property
    def may_forbid(self) -> bool:
        """Whether a score can be −∞."""
        return False

    @property
    def nodes_vary(self) -> bool:
        """Whether each row of features belongs to one node, rather than to the whole example."""
        return False

    @property
    def rows_vary(self) -> bool:
        """Whether an example can have any number of feature rows, rather than exactly one."""
        return False

    @property
    def is_chain(self) -> bool:
        """Whether each node is joined to the next, and to no other."""
        return False

    @property
    def scores_a_state(self) -> int:
        """The number of node weight columns per state. The first K columns score the states."""
        return 1

    def shifted(self, scores: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Returns rows of node scores with `offsets` added to the first K columns."""
        others = len(offsets) * (self.scores_a_state - 1)
        return scores + np.pad(offsets, (0, others)).astype(scores.dtype)

    def own_weights(self, weights: Weights) -> Tree:
        """Converts `Weights` to the form that the model is called with."""
        return weights

    @property
    def pairs(self) -> np.ndarray | None:
        """The edges `[E, 2]` if the model has binary labels and a weight per edge, else None."""
        return None

    def graph(self, x: Any) -> tuple[np.ndarray, Matrix | None]:
        """Returns one input's edges `[E, 2]`, and their features `[E, F]` or None."""
        return np.zeros((0, 2), int) if (pairs := self.pairs) is None else pairs, None

    def transitions(self, edge: Leaf) -> np.ndarray | None:
        """The transition table `[K + 1, K]` in NumPy, if all MRFs are chains that share one.

        Row K holds the scores for starting in each state.
        """
        return None

    @property
    def never_last(self) -> np.ndarray | None:
        """A mask `[K]` of the states that may not end a chain, or None if there are none."""
        return None

    @property
    def nonnegative(self) -> Weights | None:
        """A mask of the weights that must not be negative. One bool stands for a whole array."""
        return None

    @property
    def edge_uses(self) -> int:
        """The largest number of entries in an edge's table that share one weight."""
        return 1

    def forbidden_among(self, labels: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Returns the indices of the examples whose labelling is forbidden.

        `labels` holds all examples' labels end to end, and `nodes` holds their n lengths.
        """
        return np.zeros(0, int)

    @abc.abstractmethod
    def zeros(self, features: int) -> Weights:
        """Returns zero weights for inputs with the given number of features."""

    @abc.abstractmethod
    def mrf(self, scores: Array, edge: Tree, structure: Tree) -> MRF:
        """Builds one example's MRF from its node scores `[rows, K]`, edge weights and graph."""

    @abc.abstractmethod
    def unpack(self, inputs: Any) -> Unpacked:
        """Splits a data set into one matrix of node features and the examples' graphs."""

    @abc.abstractmethod
    def __call__(self, weights: Tree, x: Tree) -> MRF:
        """Returns the MRF of the input `x`, whose scores θ(w, x) are linear in the `weights`."""


@dataclasses.dataclass(frozen=True)
class Function(Model):
    """Wraps a user's function of (weights, x) as a model. All its weights are in `Weights.edge`."""

    function: Callable[[Any, Any], Structure]

    @property
    def may_forbid(self) -> bool:
        return True

    def own_weights(self, weights: Weights) -> Tree:
        return weights.edge

    def zeros(self, features: int) -> Weights:
        return Weights(zeros(0, 0), None)

    def mrf(self, scores: Array, edge: Tree, structure: Tree) -> Any:
        return self(edge, structure)

    def unpack(self, inputs: Any) -> Unpacked:
        leaves, tree = jax.tree.flatten(inputs)
        leaves = [namespace(leaf).asarray(leaf) for leaf in leaves]
        if len({leaf.shape[:1] for leaf in leaves}) != 1 or isinstance(inputs, list):
            raise ValueError(
                "inputs must be an array, or a tuple or dict of arrays, with one row for each "
                "example"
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

    def __call__(self, weights: Tree, x: Tree) -> Any:
        mrf = self.function(weights, x)
        if not isinstance(mrf, Structure):
            raise ValueError(
                f"a model must return an MRF or a jssvm.structure, not {type(mrf).__name__}"
            )
        return mrf


def joint_feature(
    model: Callable[[Tree, Tree], MRF], like: Tree, x: Tree, y: ArrayLike | Marginals
) -> Tree:
    """Computes the joint feature vector Ψ(x, y) of any model.

    Ψ is the transpose of the model: ⟨w, Ψ(x, y)⟩ is the score of y in `model(w, x)`.

    Args:
      model: A built-in model, or a function of weights and one input that returns an MRF.
      like: Any weights of the model, as floating-point arrays. Only their shapes matter.
      x: One input.
      y: A labelling, or `Marginals`, which may be fractional.

    Returns:
      Ψ(x, y), as a pytree with the shapes of `like`.
    """

    def score(weights: Tree) -> Array:
        mrf = model(weights, x)
        return mrf.value(y) if isinstance(y, Marginals) else mrf.score(jnp.asarray(y))

    return jax.grad(score)(like)


def zeros(*shape: int) -> Leaf:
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


def checked_features(
    unpacked: Unpacked, *, allow_empty: bool = False, unrounded: bool = False
) -> Matrix:
    """Returns the features in the working precision. An error names the first bad value.

    With `unrounded`, float64 features stay float64, because a large mean may still be subtracted.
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
            f"finite, and below {limit:.0e} in absolute value"
        )
    return matrix


def is_forest(nodes: int, edges: np.ndarray) -> bool:
    """Whether the edges [E, 2] form no cycle. A repeated edge counts as a cycle."""
    if not 0 < len(edges) < nodes:
        return not len(edges)
    graph = scipy.sparse.coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(nodes, nodes))
    return len(edges) == nodes - scipy.sparse.csgraph.connected_components(graph, False)[0]


@dataclasses.dataclass(frozen=True)
class Tabular(Model):
    """A model with K states per node, and a K × K table of weights for each edge feature."""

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
        """Returns `Unpacked.edge_features` for inputs that have `edges` edges in total."""
        if not self.edge_features:
            return np.full((1, 1), edges**0.5)
        return np.concatenate([np.reshape(x[-1], (-1, self.edge_features)) for x in inputs])

    def zeros(self, features: int) -> Weights:
        tables = (self.edge_features,) if self.edge_features else ()
        return Weights(zeros(features, self.states), zeros(*tables, self.states, self.states))

    def tables(self, edge: Array) -> Array:
        """Converts edge weights to tables. A symmetric model uses only their upper triangle."""
        return jnp.triu(edge) + jnp.triu(edge, 1).mT if self.symmetric else edge

    def edge_scores(self, edge: Array, features: Array | None) -> Array:
        """Returns tables `[E, K, K]` for edge features `[E, F]`, or one shared table for None."""
        tables = self.tables(edge)
        if features is None:
            return tables
        return matmul(features, tables.reshape(len(tables), -1)).reshape(-1, *tables.shape[1:])
