"""The γ-margin per-label loss and the generalisation bound of Taskar, Guestrin and Koller."""

import dataclasses
import functools
import math
import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from sklearn.utils.extmath import row_norms

from jssvm.estimators.base import NetworkEstimator
from jssvm.features.kernels import gram_matrix
from jssvm.inference.algorithms.enumeration import restore, split_in_thirds
from jssvm.inference.algorithms.reach import enumerable
from jssvm.prediction import Predictor
from jssvm.prediction.questions import Question
from jssvm.runtime.arrays import Matrix
from jssvm.structures import MRF, ChainMRF

__all__ = ["generalization_bound", "margin_loss"]

_KERNEL_BLOCK = 256  # rows whose Gram matrix is computed at once


@dataclasses.dataclass(frozen=True)
class Bound:
    """The generalisation bound of Theorem 6.1, and the quantities that it was computed from.

    Attributes:
      value: The bound on the expected per-label loss.
      margin_loss: The mean γ-margin loss of the examples.
      radius: R, a bound on the norm of an edge's features.
      norm: ‖w‖, in the kernel's feature space if there is a kernel.
      degree: q, the largest number of edges at a node, and at least 1.
      nodes: l, the number of nodes in the largest example.
      states: k, the number of states of a node.
      examples: m, the number of examples.
    """

    value: float
    margin_loss: float
    radius: float
    norm: float
    degree: int
    nodes: int
    states: int
    examples: int


def margin_loss(estimator: NetworkEstimator, X: Any, y: Any, *, gamma: float) -> np.ndarray:
    """Computes the γ-margin per-label loss of each example.

    This is the worst per-label loss of any classifier whose scores differ from the model's by at
    most γ for each wrong label. If s is the score and Δ is the number of wrong labels out of l, the
    loss is

        max Δ(y) / l   over the y with   s(y) + γΔ(y) ≥ max over y′ of [s(y′) − γΔ(y′)].

    One loss-augmented decoding would give only a lower bound, so the function finds the best score
    for every number of errors. It uses dynamic programming on chains, and enumeration otherwise.

    Args:
      estimator: A fitted estimator of `jssvm.estimators`, other than `StructuredSVM`.
      X: The examples, in the form that `fit` takes.
      y: Their labels. A class that the estimator has not seen always counts as an error.
      gamma: The margin per label, at least 0. At 0, the result is the Hamming loss of exact
        prediction, with ties broken towards the larger loss.

    Returns:
      The losses, of shape `[n]`, each from 0 to 1.

    Raises:
      ValueError: If the model has hidden states or segments, or if an example is not a chain and
        has more than 2²⁰ labellings.
    """
    if not (isinstance(gamma, numbers.Real) and 0 <= gamma < math.inf):
        raise ValueError(f"gamma must be a finite number >= 0, not {gamma!r}")
    inputs, settings = estimator._prepared(X, None)
    if estimator._hidden > 1 or getattr(estimator, "segments_", False):
        raise ValueError("the margin bound is for models without hidden states or segments")
    truths = estimator._states(y, inputs, reset=False)
    found = estimator.predictor_.run(_BestByErrors(), inputs, labels=truths, **settings)
    losses = np.zeros(len(truths))
    for i, truth in enumerate(truths):
        best = np.append(found["no errors"][i], found["errors"][i]).astype(float)
        errors = np.arange(len(best)) + np.sum(truth < 0)
        within_reach = best + gamma * errors >= np.max(best - gamma * errors)
        losses[i] = errors[within_reach].max() / max(len(truth), 1)
    return losses


def generalization_bound(
    estimator: NetworkEstimator,
    X: Any,
    y: Any,
    *,
    gamma: float,
    constant: float,
    delta: float = 0.05,
    radius: float | None = None,
) -> Bound:
    """Evaluates the generalisation bound of Taskar, Guestrin and Koller (Theorem 6.1).

    With probability 1 − δ, the expected per-label loss is at most

        mean margin_loss + √(K / m · [R² ‖w‖² q² / γ² · (ln m + ln l + ln q + ln k) + ln 1/δ]).

    The theorem states that a constant K exists, but gives no value for it. So the result is a way
    to compare models and margins, and not a guarantee.

    Args:
      estimator: A fitted estimator, as in `margin_loss`.
      X: The m training examples, of which there must be at least 2.
      y: Their labels.
      gamma: The margin per label γ, above 0.
      constant: The constant K.
      delta: The probability δ that the bound fails.
      radius: R, a bound on the norm of any edge's features. By default it is computed from `X`.

    Returns:
      A record with the bound as `value`. Its other fields are `margin_loss` (the mean), `norm`
        (‖w‖), `radius` (R), `degree` (q, the most edges at a node), `nodes` (l, the most nodes in
        an example), `states` (k) and `examples` (m).
    """
    given = {"gamma": gamma, "constant": constant} | ({} if radius is None else {"radius": radius})
    for name, value in given.items():
        if not (isinstance(value, numbers.Real) and 0 < value < math.inf):
            raise ValueError(f"{name} must be a positive number, not {value!r}")
    if not (isinstance(delta, numbers.Real) and 0 < delta < 1):
        raise ValueError(f"delta must be between 0 and 1, not {delta!r}")
    losses = margin_loss(estimator, X, y, gamma=gamma)
    if len(losses) < 2:
        raise ValueError(f"the bound needs at least two examples, but X has {len(losses)}")
    predictor = estimator.predictor_
    data_radius, degree, nodes, states = _geometry(predictor, estimator._inputs(X, reset=False))
    radius, norm, examples = radius or data_radius, _norm(predictor), len(losses)
    capacity = (radius * norm * degree / gamma) ** 2 * math.log(examples * nodes * degree * states)
    loss = float(losses.mean())
    value = loss + math.sqrt(constant / examples * (capacity - math.log(delta)))
    return Bound(value, loss, radius, norm, degree, nodes, states, examples)


@dataclasses.dataclass(frozen=True)
class _BestByErrors(Question):
    """The best score with 0 errors, and [nodes] with 1, 2, … errors, or −∞ if impossible."""

    per_node = ("errors",)

    def __call__(self, mrf: MRF, forest: bool, labels: Array) -> dict[str, Array]:
        best = _by_errors(mrf, labels)
        return {"no errors": best[0], "errors": best[1:]}


def _wrong(labels: Array, truth: Array) -> Array:
    return (labels != truth) & (truth >= 0)


@functools.singledispatch
def _by_errors(mrf: MRF, truth: Array) -> Array:
    """[nodes + 1]: the best score with each number of errors, by enumeration."""
    if not enumerable(mrf):
        raise ValueError(
            "the γ-margin loss needs a chain, or a graph with at most 2^20 labellings, but this "
            f"graph has {len(truth)} nodes (including padding) with {mrf.states} states"
        )
    thirds = split_in_thirds(mrf)
    sizes = [states.shape[1] for states in thirds.states]
    parts = zip(thirds.states, jnp.split(truth, np.cumsum(sizes[:2])), strict=True)
    first, second, third = (_wrong(states, part).sum(axis=1) for states, part in parts)
    counts = jnp.arange(sizes[2] + 1)

    def with_first(best: Array, i: Array) -> tuple[Array, None]:
        outer, inner = thirds.terms(i)
        by_count = jnp.where((third == counts[:, None])[:, :, None], inner, -jnp.inf).max(axis=1)
        return best.at[first[i] + second + counts[:, None]].max(outer + by_count), None

    nothing = jnp.full(len(truth) + 1, -jnp.inf, mrf.node.dtype)
    return restore(jax.lax.scan(with_first, nothing, jnp.arange(len(first)))[0])


@_by_errors.register
def _along_chain(mrf: ChainMRF, truth: Array) -> Array:
    """Viterbi over (errors so far, state), in O(T² K²)."""
    nodes, states = mrf.node.shape
    wrong = _wrong(jnp.arange(states), truth[:, None])

    def visit(best: Array, node: Array, wrong: Array) -> Array:
        one_more = jnp.roll(best, 1, axis=0).at[0].set(-jnp.inf)
        return jnp.where(wrong, one_more, best) + node

    def step(best: Array, inputs: tuple) -> tuple[Array, None]:
        node, wrong, present, table = inputs
        table = jnp.where(present, mrf.edge if mrf.shared else table, 0)
        return visit((best[:, :, None] + table).max(axis=1), node, wrong), None

    start = jnp.full((nodes + 1, states), -jnp.inf, mrf.node.dtype).at[0].set(0)
    inputs = mrf.node[1:], wrong[1:], mrf.present, None if mrf.shared else mrf.edge
    return jax.lax.scan(step, visit(start, mrf.node[0], wrong[0]), inputs)[0].max(axis=1)


def _norm(predictor: Predictor) -> float:
    """‖w‖, in the kernel's feature space if there is one."""
    node, edge = (np.asarray(part, float) for part in predictor.weights)
    # The support vectors are stored already scaled, and the offsets are not part of w.
    plain = dataclasses.replace(predictor, scaling=None, offsets=None)
    paired = plain.node_scores(predictor.support) if predictor.kernel and len(node) else node
    return math.sqrt(max(np.sum(node * paired), 0) + np.sum(edge**2))


def _lengths(predictor: Predictor, matrix: Matrix) -> np.ndarray:
    """The norm [rows] of each row in the model's feature space, including the intercept."""
    matrix = predictor.scaling(matrix) if predictor.scaling else matrix
    if predictor.kernel:
        blocks = (matrix[i : i + _KERNEL_BLOCK] for i in range(0, matrix.shape[0], _KERNEL_BLOCK))
        squares = np.concatenate(
            [np.diagonal(gram_matrix(predictor.kernel, rows, rows, False)) for rows in blocks]
        )
    else:
        explicit = predictor.feature_map(matrix) if predictor.feature_map else matrix
        squares = row_norms(explicit.astype(float), squared=True)
    return np.sqrt(squares + predictor.intercept)


def _geometry(predictor: Predictor, inputs: Any) -> tuple[float, int, int, int]:
    """R, q, l and k.

    The theorem puts all features on edges, so each node shares its own equally among its edges. An
    edge's squared norm is then at most (‖xᵤ‖ / degree u + ‖xᵥ‖ / degree v)² + ‖its own features‖².
    A node without edges counts as an edge by itself.
    """
    model = predictor.model
    unpacked = model.unpack(inputs)
    lengths, sizes = _lengths(predictor, unpacked.matrix), unpacked.sizes[:, 0]
    if model.rows_vary:
        networks, states = [], predictor.weights.node.shape[1]
        for x, nodes in zip(inputs, np.split(lengths, np.cumsum(sizes)[:-1]), strict=True):
            edges, features = model.graph(x)
            own: Any = 1.0 if features is None else np.square(features, dtype=float).sum(axis=1)
            networks.append((nodes, edges, own))
    else:  # all examples have the same graph, and all its nodes have the example's features
        graph = model(model.zeros(1), np.zeros(1)).as_pairwise()
        edges = np.asarray(graph.edges) if model.pairs is None else model.pairs
        networks, states = [(np.full(len(graph.node), lengths.max()), edges, 1.0)], graph.states
    radius, degree = 0.0, 1
    for nodes, edges, own in networks:
        degrees = np.bincount(edges.ravel(), minlength=len(nodes))
        shares = nodes / np.maximum(degrees, 1)
        on_edges = np.sqrt(shares[edges].sum(axis=1) ** 2 + own)
        radius = max(radius, on_edges.max(initial=0), shares.max(initial=0))
        degree = max(degree, degrees.max(initial=0))
    return float(radius), int(degree), max(len(nodes) for nodes, _, _ in networks), states
