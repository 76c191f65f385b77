"""Learning from a batch at a time, by passive-aggressive steps (Crammer et al., 2006).

A visit to an example whose loss ℓ has the gradient g makes the step w ← w − τ r∘g, with the τ at
which the tangent of ℓ reaches 0. An example's τ add up to at most its price. As in AdaGrad, each
weight's rate r falls as the weight moves, so frequent features settle while new ones learn fast.
None of this proves anything about an objective.

A margin problem takes its shapes from its data, and would compile for each batch. Here every size
is a power of 2 or 4, and the weights are those of the batch's own columns.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.sparse
from jax import Array

from jssvm.choice import training_oracle
from jssvm.inference import log_partition
from jssvm.inference.oracle import OracleLike
from jssvm.losses.hamming import Hamming
from jssvm.losses.hinge import hinge_loss
from jssvm.losses.names import Loss
from jssvm.models.base import Model, Weights
from jssvm.models.packing import Unpacked
from jssvm.problems import python_calls
from jssvm.problems.python_problem import PythonProblem
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix, default_float, inner, round_up, take, tiny
from jssvm.runtime.loops import indices, repeat
from jssvm.runtime.padding import padded, padded_size, positions
from jssvm.runtime.pytree import Leaf, Tree
from jssvm.structures import MRF

_PASSES = 10  # over a batch: with fewer, a small data set is left far from fitted
_SETTLING = 3  # r = 1 / √(1 + this × Σ τ g²), whose sum is in units of the scores
# In the running mean, the weights after t examples count t ** (this − 1), so early ones fade.
_AVERAGING_POWER = 4
_LEAST_SIZE, _LEAST_COLUMNS = 16, 1024  # padding up to these costs less than compiling again
_MOST_EXAMPLES, _MOST_CELLS = 256, 2**20  # of a chunk: enough to outweigh the cost of a call


@dataclasses.dataclass(frozen=True)
class Hinge:
    """ℓ of an SVM, for a structure and the states [nodes, K] that its truth may have."""

    loss: Loss
    rescaling: str
    oracle: OracleLike

    def __call__(self, mrf: MRF, allowed: Array, forest: bool) -> Array:
        linear = self.loss.additive and self.rescaling == "margin"
        oracle = training_oracle(self.oracle, mrf, forest) if linear else self.oracle
        return hinge_loss(mrf, allowed, oracle=oracle, loss=self.loss, rescaling=self.rescaling)


# ℓ of the perceptron. The margin makes a tie count as a mistake, or it would never leave w = 0.
MISTAKE = Hinge(Hamming(count=True, cost=1e-3), "margin", "auto")


def negative_log_likelihood(mrf: MRF, allowed: Array, forest: bool) -> Array:
    """ℓ of a CRF."""
    padding = jnp.sum(~allowed.any(axis=1)) * jnp.log(allowed.shape[1])
    return log_partition(mrf) - padding - mrf.score(allowed.argmax(axis=1))


@dataclasses.dataclass(frozen=True)
class Learner:
    """The settings of the steps, which are static under `jit`."""

    model: Model
    loss: Callable[[MRF, Array, bool], Array]
    aggressive: bool = True  # if not, it makes one pass, and τ is the price, as in the perceptron


class Memory(NamedTuple):
    """All that one batch leaves to the next."""

    weights: Tree
    moved: Tree  # like the weights: Σ τ g²


class _Chunk(NamedTuple):
    """Examples padded to one shape."""

    columns: Leaf  # [examples, rows, entries]; None if the features are dense
    values: Leaf  # [examples, rows, entries]
    structure: Tree
    allowed: Leaf  # [examples, nodes, states]; padding allows none
    budgets: Leaf  # [examples]: what is left of each price
    count: Leaf  # of the real examples, which come first


class _Progress(NamedTuple):
    weights: Weights
    moved: Weights
    lag: Weights  # Σ over the steps of each, times the visits before it


def learn(
    learner: Learner,
    memory: Memory,
    batch: Unpacked,
    allowed: np.ndarray,
    prices: np.ndarray,
    seed: int,
) -> tuple[Memory, Weights]:
    """The memory after the batch, and the mean of the weights over its visits.

    Args:
      learner: the model and its loss.
      memory: before the batch.
      batch: with a column for each row of the node weights, the intercept's too.
      allowed: [nodes of all examples, states], what is known of the truth.
      prices: [n], the most that each example's τ may add up to.
      seed: of the order of the visits.
    """
    columns = np.arange(width := len(memory.weights.node))
    if scipy.sparse.issparse(batch.matrix):
        columns = np.unique(batch.matrix.indices)
        width = padded_size(len(columns), least=_LEAST_COLUMNS, base=4)
        batch = dataclasses.replace(batch, matrix=batch.matrix[:, columns])

    def inward(whole: Weights) -> Weights:
        node = np.pad(whole.node[columns], [(0, width - len(columns)), (0, 0)])
        return Weights(node.astype(default_float()), whole.edge.astype(default_float()))

    def outward(own: Weights, whole: Weights) -> Weights:
        node = whole.node.astype(own.node.dtype)
        node[columns] = own.node[: len(columns)]
        return Weights(node, np.array(own.edge))

    random, visits = np.random.default_rng(seed), 0
    chunks = list(_chunks(learner.model, batch, allowed, prices, random))
    weights, moved = map(inward, memory)
    progress = _Progress(weights, moved, jax.tree.map(np.zeros_like, weights))
    for _ in range(_PASSES if learner.aggressive else 1):
        for index in random.permutation(len(chunks)):
            chunk, fixed = chunks[index], {"learner": learner, "forest": batch.forest}
            progress, budgets = _visit(None, progress, chunk, np.int32(visits), **fixed)
            chunks[index], visits = chunk._replace(budgets=budgets), visits + int(chunk.count)
    weights, moved, lag = devices.fetch(progress)
    mean = jax.tree.map(lambda last, lag: last - lag / visits, weights, lag)
    return Memory(*map(outward, (weights, moved), memory)), outward(mean, memory.weights)


def learn_in_python(
    problem: PythonProblem, memory: Memory, prices: np.ndarray, seed: int
) -> tuple[Memory, np.ndarray]:
    """`learn`, for the examples of a model that JAX cannot trace."""
    (weights, moved), data, budgets, total = memory, problem.data, prices.copy(), 0.0
    if problem.latent and weights.any():
        data = problem.completed(weights, data)[0]  # type: ignore[attr-defined]
    random, floor = np.random.default_rng(seed), -np.inf if problem.floor is None else problem.floor
    order = np.concatenate([random.permutation(data.count) for _ in range(_PASSES)])
    for example in order:
        (loss,), features = data.answers(python_calls.most_violated, example[None], weights)
        slope = (features - data.truths[[example]]).toarray()[0]
        if norm := slope @ (direction := _direction(slope, moved)):
            size = np.clip((loss + slope @ weights) / norm, 0, budgets[example])
            weights, moved = np.maximum(weights - size * direction, floor), moved + size * slope**2
            budgets[example] -= size
        total += weights
    return Memory(weights, moved), np.divide(total, len(order))


def _direction(slope: Leaf, moved: Leaf) -> Leaf:
    return slope / (1 + _SETTLING * moved) ** 0.5


def share_of_mean(count: int, seen: int) -> float:
    """The share that the last `count` of `seen` examples have in the running mean."""
    return 1 - (1 - count / max(seen, 1)) ** _AVERAGING_POWER


def _shapes(model: Model, sizes: np.ndarray) -> np.ndarray:
    """[n, 2]: the rows and edges that each example is padded to."""
    if not model.rows_vary:
        return sizes
    if model.is_chain:
        return np.array([(padded_size(rows, least=_LEAST_SIZE, base=4), 0) for rows in sizes[:, 0]])
    # A graph's oracle is slow to compile, and one that enumerates has no room for much padding.
    rows = round_up(sizes[:, 0].max(), 1 if sizes[:, 0].max() > _LEAST_SIZE else 2)
    edges = padded_size(sizes[:, 1].max(), least=_LEAST_SIZE, base=2)
    return np.tile([rows, edges], (len(sizes), 1))


def _chunks(
    model: Model,
    batch: Unpacked,
    allowed: np.ndarray,
    prices: np.ndarray,
    random: np.random.Generator,
) -> Iterator[_Chunk]:
    """All examples in random order, those of a shape together."""
    lengths, shapes = batch.sizes[:, 0], _shapes(model, batch.sizes)
    columns, values = _entries(batch.matrix)
    allowed = allowed.reshape(lengths.sum(), -1, allowed.shape[1])  # [rows, nodes of a row, states]
    for rows, edges in np.unique(shapes, axis=0).tolist():
        members = random.permutation(np.flatnonzero((shapes == [rows, edges]).all(axis=1)))
        size = int(np.clip(_MOST_CELLS // (rows * values.shape[1]), 1, _MOST_EXAMPLES))
        members = np.append(members, np.full(-len(members) % size, -1))
        for some in members.reshape(-1, size):
            examples = batch.pack(some, rows, edges)
            yield _Chunk(
                None if columns is None else jax.device_put(padded(columns, examples.rows)),
                jax.device_put(padded(values, examples.rows)),
                examples.structure,
                padded(allowed, examples.rows).reshape(size, -1, allowed.shape[2]),
                padded(prices, some).astype(default_float()),
                np.int32(np.count_nonzero(some >= 0)),
            )


def _entries(matrix: Matrix) -> tuple[np.ndarray | None, np.ndarray]:
    """`_Chunk.columns` and `_Chunk.values`, for all rows."""
    if not scipy.sparse.issparse(matrix):
        return None, matrix
    counts = np.diff(matrix.indptr)
    size = padded_size(counts.max(), least=_LEAST_SIZE, base=2)
    places = positions(matrix.indptr[:-1], counts, size)
    return padded(matrix.indices.astype(np.int32), places), padded(matrix.data, places)


@devices.program
def _visit(
    progress: _Progress, chunk: _Chunk, visits: Array, *, learner: Learner, forest: bool
) -> tuple[_Progress, Array]:
    """Visits the chunk's examples, after so many `visits`. Also returns their new budgets."""
    model = learner.model

    def visit(index: Array, carry: tuple[_Progress, Array]) -> tuple[_Progress, Array]:
        (node, edge), budget = carry[0].weights, carry[1][index]
        columns, values, structure, allowed = take(chunk[:4], index)

        def loss(scores: Array, edge: Array) -> Array:
            mrf = model.mrf(scores, edge, structure)
            return learner.loss(mrf.as_forest() if forest else mrf, allowed, forest)

        scores = values @ node if columns is None else jnp.sum(values[..., None] * node[columns], 1)
        value, (by_row, by_edge) = jax.value_and_grad(loss, (0, 1))(scores, edge)

        def step(_: Array, carry: tuple[_Progress, Array]) -> tuple[_Progress, Array]:
            rows, by_node = _transposed(columns, values, by_row, len(node))
            progress, size = _step(
                learner, carry[0], rows, Weights(by_node, by_edge), value, budget, visits + index
            )
            return progress, carry[1].at[index].add(-size)

        # A loop of at most one turn, since a `cond` would copy the weights. NaN must get through.
        wanted = (budget > 0) & ~(value <= 0)
        return repeat(wanted.astype(jnp.int32), step, carry)

    return repeat(chunk.count, visit, (progress, chunk.budgets))


def _transposed(
    columns: Array | None, values: Array, change: Array, width: int
) -> tuple[Array | slice, Array]:
    """Xᵀ `change`, as some rows of the node weights and their values. Repeats of a row have 0."""
    if columns is None:
        return slice(None), values.T @ change
    rows, terms = columns.ravel(), values[..., None] * change[:, None]
    chosen = jnp.empty(width, jnp.int32).at[rows].set(indices(len(rows)))[rows]
    return rows, jax.ops.segment_sum(terms.reshape(len(rows), -1), chosen, len(rows))


def _step(
    learner: Learner,
    progress: _Progress,
    rows: Array | slice,
    slope: Weights,
    loss: Array,
    budget: Array,
    visits: Array,
) -> tuple[_Progress, Array]:
    """The step for a `slope` in those rows of the node weights, and its τ."""
    (weights, moved, lag), direction, size = progress, slope, budget
    if learner.aggressive:
        direction = jax.tree.map(_direction, slope, moved._replace(node=moved.node[rows]))
        size = jnp.minimum(loss / jnp.maximum(inner(slope, direction), tiny(loss)), budget)
    change, signs = optax.tree.scale(-size, direction), learner.model.nonnegative
    if signs and signs.edge:
        change = change._replace(edge=jnp.maximum(change.edge, -weights.edge))

    def added(whole: Weights, factor: Array | int, own: Weights) -> Weights:
        return Weights(whole.node.at[rows].add(factor * own.node), whole.edge + factor * own.edge)

    moved = added(moved, size, optax.tree.mul(slope, slope))
    return _Progress(added(weights, 1, change), moved, added(lag, visits, change)), size
