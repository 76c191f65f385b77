"""`warm_start=True`: what an estimator's last fit gives the next, whose data may differ.

Weights are matched by the names of features and classes. A constraint is carried with its example,
but only if it is a true constraint of the new problem. Any other would make the lower bound false.
"""

import collections
import dataclasses
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator

from jssvm.estimators.fitting.renaming import Renaming, snapshot
from jssvm.models.base import Model
from jssvm.problems.margin import MarginProblem
from jssvm.problems.problem import Problem
from jssvm.problems.weight_layout import Coefficients
from jssvm.runtime import devices, precision
from jssvm.runtime.arrays import Matrix
from jssvm.runtime.padding import starts_of
from jssvm.solvers.base import Solver
from jssvm.solvers.carrying import Carried
from jssvm.storage.digests import digest
from jssvm.training.solution import Solution
from jssvm.training.steps import Stepper
from jssvm.training.warm_start import Resume, first_weights, identity, is_valid


class Kept(NamedTuple):
    """What a fit leaves beside its model. It stays out of pickles and files."""

    resume: Resume | None
    problem: Any
    solver: Solver
    edges: list[str]  # `_edge_digests`, taken before the user can change the arrays


def kept(solution: Solution, problem: MarginProblem) -> Kept:
    """What a later fit can go on from."""
    edges = _edge_digests(problem) if _has_sets(problem, solution) else []
    return Kept(solution.resume, problem, solution.solver, edges)


def last_fit(estimator: BaseEstimator) -> BaseEstimator | None:
    """The estimator as it is before `fit` changes it; None unless it is to start warm."""
    fitted = hasattr(estimator, "predictor_") or "coef_" in vars(estimator)
    return snapshot(estimator) if estimator.warm_start and fitted else None


def start(
    last: BaseEstimator, estimator: BaseEstimator, problem: MarginProblem, solver: Solver, seed: int
) -> Solution | None:
    """The starting point that the `last` fit gives. If it gives none, this warns."""
    left: Kept | None = getattr(last, "_resume", None)
    resume = left.resume if left else None
    promoted = not problem.traits.traceable and precision.has_float64()  # as `solve` will
    with precision.float64(promoted or not precision.in_float32()):
        own = identity(problem, solver)
    if hasattr(last, "predictor_"):
        assert isinstance(problem, Problem)
        renaming = Renaming.between(last, estimator, problem.data.model)
        weights = renaming(last.predictor_.weights)
        model = dataclasses.replace(last.predictor_, model=problem.data.model, weights=weights)
    else:
        renaming, model = None, Coefficients(last.coef_)
    found = Solution.at(model, solver, resume)
    if devices.over_hosts(problem.mesh, is_valid(resume, *own)).all():
        return found
    weights = first_weights(problem, found)
    if left and renaming and (carried := _carried(left, problem, renaming)):  # type: ignore[arg-type]
        stepper = Stepper(problem, solver)
        state = solver.carried(stepper.problem, stepper.begin(weights, seed)[0], carried)
        if state is not None:
            return Solution.at(model, solver, Resume(state, weights, *own))
    shared = any(map(np.any, jax.tree.leaves(weights)))
    if shared and solver.starts_at_weights:
        return found
    warnings.warn(
        "warm_start has nothing to carry over, so this fit starts afresh: "
        + (
            f"{solver.name} needs the dual variables of the last fit. They are kept only for "
            "examples with the same labels and loss, and not by a file, a pickle or partial_fit"
            if shared or problem.traits.kernel
            else "no weight of the last fit belongs to these features and classes"
        ),
        stacklevel=4,
    )
    return None


def _has_sets(problem: MarginProblem, fit: Solution | Kept) -> bool:
    """Whether the fit of a built-in model, on one device, left working sets."""
    if not isinstance(problem, Problem) or problem.mesh or fit.resume is None:
        return False
    return fit.solver.working_sets(fit.resume.state) is not None


def _carried(left: Kept, new: Problem, renaming: Renaming) -> Carried | None:
    """The last fit's working sets, if any of their constraints are true in the new problem."""
    old: Problem = left.problem
    if new.mesh or new.latent or not (_has_sets(old, left) and np.any(renaming.features >= 0)):
        return None
    if not (_same_loss(old, new, renaming) and _allows_as_much(old, new, renaming.states)):
        return None
    examples = _stayed(left, new, renaming)
    if not np.any(examples >= 0):
        return None

    before, after = old.data.layout, new.data.layout
    shifts = starts_of(after.sizes)[examples] - starts_of(before.sizes)
    inputs = np.arange(before.sizes.sum()) + shifts.repeat(before.sizes)
    inputs[(examples < 0).repeat(before.sizes)] = -1
    rows = _through(before.source, inputs, _inverse(after.source))
    count, width, _ = new.score_map.shape
    on_nodes = np.where(renaming.columns >= 0, width * rows[:, None] + renaming.columns, -1)
    on_edges = np.where(renaming.edges >= 0, count * width + renaming.edges, -1)
    return Carried(
        left.solver.working_sets(left.resume.state),  # type: ignore[union-attr, arg-type]
        np.asarray(old.prices),
        _through(np.asarray(old.places), examples, _inverse(np.asarray(new.places))),
        np.append(on_nodes, on_edges),
    )


def _through(indices: np.ndarray, *tables: np.ndarray) -> np.ndarray:
    """The indices, looked up in each table in turn. −1 stays −1."""
    for table in tables:
        indices = np.append(table, -1)[indices]
    return indices


def _inverse(places: np.ndarray) -> np.ndarray:
    """Where each of 0, 1, … stands among `places`, whose padding is −1."""
    return np.argsort(places)[np.count_nonzero(places < 0) :]


def _same_loss(old: Problem, new: Problem, renaming: Renaming) -> bool:
    """Whether an output costs what it did, apart from the nodes' own costs."""
    before, after = old.arguments.loss, new.arguments.loss
    if old.rescaling != new.rescaling:
        return False
    if np.array_equal(renaming.columns, np.arange(new.score_map.shape[1])):
        return before == after
    # Among other states, that is known only if the loss is a table with a column for each score.
    plain = new.data.model.nodes_vary and len(renaming.columns) == len(renaming.states)
    if not (plain and before.additive and after.additive and old.data.node_costs is None):
        return False
    costs = [loss.costs(p.data.shapes[-1]) for loss, p in ((before, old), (after, new))]  # type: ignore[union-attr]
    states = renaming.states
    stayed = np.flatnonzero(states >= 0)
    tables = costs[0].table[np.ix_(stayed, stayed)], costs[1].table[np.ix_(*[states[stayed]] * 2)]
    return costs[0].mean == costs[1].mean and np.array_equal(*tables)


def _allows_as_much(old: Problem, new: Problem, states: np.ndarray) -> bool:
    """Whether the new problem allows every output that the old one did, over shared states."""
    if old.arguments.oracle != new.arguments.oracle or old.traits.relaxed > new.traits.relaxed:
        return False
    (before, forbade), (after, forbids) = _rules(old.data.model), _rules(new.data.model)
    earlier = {now: then for then, now in enumerate(states.tolist())} | {-1: -1}
    forbids = {(earlier[a], earlier[b]) for a, b in forbids if {a, b} <= earlier.keys()}
    return before == after and forbids <= forbade


def _rules(model: Model) -> tuple[tuple, set[tuple[int, int]]]:
    """The model's type and fields without its number of states, and its forbidden pairs."""
    fields: dict[str, Any] = vars(model) | {"states": None}
    forbidden = set(fields.pop("forbidden", ()))
    return (type(model), fields), forbidden


def _edge_digests(problem: Any) -> list[str]:
    """For each example, what its constraints depend on beside its labels and costs."""
    model = problem.data.model
    if not model.rows_vary:
        return [""] * problem.data.count
    graphs = map(model.graph, problem.arguments.inputs)
    return [digest("", *(part for part in graph if part is not None)) for graph in graphs]


def _stayed(left: Kept, new: Problem, renaming: Renaming) -> np.ndarray:
    """For each earlier example, its index in the new data, or −1.

    The features serve only to tell examples apart, so a random sum of the shared ones is enough.
    """
    shared = renaming.features >= 0
    before = np.random.default_rng(0).random(len(shared)) * shared
    after = np.bincount(renaming.features[shared], before[shared], _matrix(new).shape[1])
    labels = left.problem.data.labels
    labels = renaming.states[labels] if new.data.model.nodes_vary else labels
    waiting: dict[tuple, collections.deque[int]] = collections.defaultdict(collections.deque)
    for index, content in enumerate(_contents(new, after, new.data.labels, _edge_digests(new))):
        waiting[content].append(index)
    contents = _contents(left.problem, before, labels, left.edges)
    return np.array([waiting[own].popleft() if waiting[own] else -1 for own in contents])


def _matrix(problem: Problem) -> Matrix:
    return problem.data.model.unpack(problem.arguments.inputs).matrix


def _contents(
    problem: Problem, factors: np.ndarray, labels: np.ndarray, edges: list[str]
) -> Iterator[tuple]:
    """For each example, a hashable key of its edges, features, labels and costs."""
    data, costs = problem.data, problem.data.node_costs
    # SciPy adds up each row alike, wherever it stands.
    sums = (scipy.sparse.csr_array(_matrix(problem)) @ factors).astype(np.float32)
    costs = np.zeros((len(labels), 0)) if costs is None else costs
    arrays = (sums, data.layout.sizes), (labels.astype(int), data.nodes), (costs, data.nodes)
    cut = (map(np.ndarray.tobytes, np.split(a, np.cumsum(sizes)[:-1])) for a, sizes in arrays)
    return zip(edges, *cut, strict=True)
