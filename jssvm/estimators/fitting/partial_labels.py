"""Training data with unknown labels, sets of allowed classes or hidden states."""

import copy
import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from jax.sharding import Mesh
from sklearn.exceptions import ConvergenceWarning

from jssvm.inference.oracle import OracleLike
from jssvm.losses.cost_matrix import CostMatrix
from jssvm.losses.names import Loss
from jssvm.models.base import Model, Weights, checked_features, zeros
from jssvm.prediction import Predictor
from jssvm.problems.latent import PartlyLabelled
from jssvm.problems.problem import Problem
from jssvm.problems.training_loss import weighted_costs
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix
from jssvm.runtime.ragged import Ragged
from jssvm.structures import PairwiseMRF

_CLUSTERING_ITERATIONS = 20  # of k-means: training moves the nodes among the states anyway


def loss_of_states(loss: Any, classes: int, hidden: int) -> Loss:
    """The loss under which each of a class's `hidden` states costs what the class does."""
    if hidden == 1 or not loss.additive:
        return loss
    costs = loss.costs(PairwiseMRF(zeros(1, classes), zeros(0, 2), zeros(classes, classes)))
    return CostMatrix(np.kron(costs.table, np.ones((hidden, hidden))), count=not costs.mean)


def partly_labelled(problem: Problem, allowed: np.ndarray, decoder: OracleLike) -> PartlyLabelled:
    """The problem whose labels are only a first guess among the `allowed` [nodes, states]."""
    data, weight = problem.with_node_costs(None).data, problem.arguments.node_weight

    def costs_of(truth: np.ndarray) -> np.ndarray:
        labelled = copy.copy(data)
        labelled.labels = truth
        return weighted_costs(
            problem.arguments.loss, labelled, np.ones(len(truth)) if weight is None else weight
        )

    costs = _set_costs(costs_of, allowed, problem.mesh)
    return PartlyLabelled(problem.with_node_costs(costs), allowed, decoder)


def _set_costs(
    costs_of: Callable[[np.ndarray], np.ndarray], allowed: np.ndarray, mesh: Mesh | None
) -> np.ndarray:
    """[nodes, states]: what each state costs under the allowed truth that makes it cheapest.

    `costs_of` gives such a table for one true state [nodes].
    """
    unknown, first = allowed.all(axis=1, keepdims=True), allowed.argmax(axis=1)
    left, costs = allowed & ~unknown, np.full(allowed.shape, np.inf)
    for _ in range(devices.over_hosts(mesh, left.sum(axis=1).max(initial=1)).max()):
        truth = np.where(left.any(axis=1), left.argmax(axis=1), first)
        costs = np.minimum(costs, costs_of(truth))
        left[np.arange(len(left)), truth] = False
    return np.where(allowed, 0, costs)


def first_completions(
    model: Model, inputs: Any, allowed: np.ndarray, hidden: int, seed: int
) -> Any:
    """A first guess at each node's state, among those allowed. Each class has `hidden` states.

    An unknown class is drawn with the frequencies of the known ones, so that it tells its
    neighbours nothing. An unknown binary label is off, so that it adds no pair's score. A node of a
    known class takes the state of its k-means cluster within that class.
    """
    if not model.nodes_vary:
        return allowed.argmax(axis=1).reshape(inputs.shape[0], -1).astype(np.int16)
    unpacked, random = model.unpack(inputs), np.random.default_rng(seed)
    known = allowed.sum(axis=1) == 1
    counts = 1 + allowed[known].sum(axis=0)
    preference = np.log(counts).repeat(hidden) + random.gumbel(
        size=(len(allowed), len(counts) * hidden)
    )
    if hidden > 1:
        matrix, most = checked_features(unpacked), preference.max()
        for label, members in enumerate(allowed.T):
            nodes = np.flatnonzero(members & known)
            if (clusters := _clusters(matrix[nodes], hidden, seed)) is not None:
                preference[nodes, label * hidden + clusters] = most
    preference[~allowed.repeat(hidden, axis=1)] = -np.inf
    ends = np.cumsum(sizes := unpacked.sizes[:, 0])[:-1]
    if not model.may_forbid:
        return np.split(preference.argmax(axis=1), ends)
    # Decode the preferences as node scores, through identity weights, to avoid forbidden pairs.
    states, masks = preference.shape[1], np.split(preference > -np.inf, ends)
    plain = dataclasses.replace(model, edge_features=0)  # type: ignore[type-var]
    node, edge = plain.zeros(states)
    predictor = Predictor(plain, Weights(np.eye(*node.shape), edge))
    scores = Ragged(np.where(preference > -np.inf, preference, 0), sizes.tolist())
    return predictor.decode(scores, "auto", allowed=masks, fractions=False)["labels"]


def _clusters(rows: Matrix, count: int, seed: int) -> np.ndarray | None:
    """Each row's cluster; None if the rows are too few or too alike to fill them all."""
    from sklearn.cluster import KMeans  # slow to import, and only hidden states need it

    if rows.shape[0] < count:
        return None
    if scipy.sparse.issparse(rows):  # scikit-learn takes only 32-bit indices
        rows = scipy.sparse.csr_matrix((rows.data, rows.indices, rows.indptr), rows.shape)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        found = KMeans(count, max_iter=_CLUSTERING_ITERATIONS, random_state=seed).fit_predict(rows)
    return found if len(np.unique(found)) == count else None
