"""Graphs whose edges reward agreement, with weights that must not be negative."""

import pickle

import jax
import numpy as np
import pytest
import scipy.sparse

import jssvm
from jssvm import models
from jssvm.estimators import GraphSSVM
from tests.solvers import reference


def grids(states=2, rows=2, columns=4, count=6):
    """The first edge feature marks edges whose ends differ, so its weight is held at 0."""
    rng, edges, X, Y = np.random.default_rng(0), models.grid_edges(rows, columns), [], []
    for _ in range(count):
        y = (
            (np.arange(rows * columns) % columns + rng.integers(columns))
            * states
            // columns
            % states
        )
        differ = y[edges[:, 0]] != y[edges[:, 1]]
        features = np.c_[differ, rng.random(len(edges)) * (1 - 0.8 * differ)]
        X.append((np.eye(states)[y] + rng.normal(size=(len(y), states)), edges, features))
        Y.append(y)
    return reference.Case(models.Graph(states, edge_features=2, attractive=True), X, Y)


def signs(case):
    nodes = case.model.states**2
    return np.arange(nodes + (case.model.edge_features or 1)) >= nodes


@pytest.mark.parametrize(
    ("solver", "oracle", "C"),
    [("one_slack", "graph_cut", 10.0), ("auto", "graph_cut", 1e5), ("m3n", "relaxed", 10.0)],
)
def test_two_classes_reach_the_optimum_of_a_generic_qp_solver(solver, oracle, C):
    case = grids()
    solution = jssvm.solve(case.problem(oracle=oracle, C=C), solver=solver)
    optimum = case.optimum(C=C, nonnegative=signs(case))
    reference.assert_certified(solution, optimum)
    assert solution.solver.name == solver.replace("auto", "one_slack")
    assert case.exact_objective(solution.weights, C) <= solution.primal
    assert 0 <= solution.weights.edge[0] < 1e-3 < solution.weights.edge[1]
    assert case.optimum(C=C) < 0.9 * optimum  # so the signs matter


def test_three_classes_without_edge_features_reach_the_relaxed_optimum():
    case = grids(states=3, columns=3)
    case.model, case.inputs = models.Graph(3, attractive=True), [x[:2] for x in case.inputs]
    optimum = case.optimum(relaxed=True, nonnegative=signs(case))
    reference.assert_certified(jssvm.solve(case.problem()), optimum)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_each_examples_slope_is_its_joint_feature_less_the_truths(form):
    case = grids()
    inputs = [(form(x[0]), *x[1:]) for x in case.inputs]
    problem = jssvm.Problem(case.model, inputs, case.labels, oracle="graph_cut")
    shape = len(problem.shares), problem.traits.weights

    @jax.jit
    def entries(problem):
        point, room = problem.at(problem.zeros), shape[0] * shape[1]
        return problem.separate(point, np.zeros(shape[0]), room=room, in_weights=True).entries

    owners, parts, values, _ = entries(problem)
    slopes = problem.in_order(scipy.sparse.coo_array((values, (owners, parts)), shape).toarray())
    wanted = [case.psi(i, 1 - y) - case.psi(i, y) for i, y in enumerate(case.labels)]
    np.testing.assert_allclose(slopes, wanted, atol=1e-5)


def test_the_estimator_segments_images_too_large_to_search(tmp_path):
    case = grids(rows=24, columns=24, count=4)
    model = GraphSSVM(C=100.0, attractive=True, tol=0.01).fit(case.inputs, case.labels)
    assert (model.status_, model.solver_, model.oracle_) == ("converged", "one_slack", "exact")
    assert np.array_equal(model.edge_coef_, model.edge_coef_[:, :1, :1] * np.eye(2))
    assert model.edge_coef_.shape == (2, 2, 2) and model.edge_coef_.min() == 0
    labels = model.predict(case.inputs)
    assert np.mean(np.equal(labels, case.labels)) > 0.95

    jssvm.save(model, tmp_path / "model")
    for twin in (jssvm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert twin.attractive and np.array_equal(twin.predict(case.inputs), labels)

    known = [[1 - y[0]] + [None] * (len(y) - 1) for y in labels]
    assert [y[0] for y in model.predict(case.inputs, known=known)] == [row[0] for row in known]

    negative = [(x, edges, -features) for x, edges, features in case.inputs]
    for call in (lambda: model.predict(negative), lambda: model.fit(negative, case.labels)):
        with pytest.raises(ValueError, match="example 0, edge 0, feature 1 is negative"):
            call()
