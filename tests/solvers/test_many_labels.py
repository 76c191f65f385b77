"""`m3n` with edge marginals only among active labels, against a generic QP and LP solver."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest
import scipy.optimize

import jssvm
from jssvm import models
from jssvm.estimators import MultiLabelSSVM
from jssvm.features import Kernel
from jssvm.problems import problem as problems
from jssvm.runtime import devices
from jssvm.solvers import M3N, marginal_duals
from jssvm.solvers.m3n import active_edges, support
from tests.solvers import reference
from tests.solvers.reference import assert_certified
from tests.training.test_fit import assert_lowers

LABELS = 9
stepped = jax.jit(M3N.step, static_argnums=0)


@pytest.fixture(autouse=True)
def any_labels_are_many(monkeypatch):
    monkeypatch.setattr(problems, "_FEW_LABELS", 0)
    monkeypatch.setattr(problems, "_SMALL_TABLE", 0)
    monkeypatch.setattr(support, "_LEAST_ROWS", 2)  # so that the support is long in coming
    monkeypatch.setattr(support, "_FOR_EACH_TRUE", 1)


@pytest.fixture
def patched(monkeypatch):
    """For a change that compiled programs must neither miss nor keep."""
    jax.clear_caches()
    yield monkeypatch
    jax.clear_caches()


def topics(edges="full", count=33):
    """Labels come in three groups, so pairs attract within a group and repel across."""
    rng = np.random.default_rng(0)
    topic = rng.integers(3, size=count)
    X = np.c_[np.eye(3)[topic] + rng.normal(size=(count, 3)) / 2, np.ones(count)]
    Y = (np.arange(LABELS) // 3 == topic[:, None]) & (rng.random((count, LABELS)) < 0.7)
    return reference.Case(models.MultiLabel(LABELS, edges=edges), X, Y.astype(int))


def relaxed_objective(case, weights, C):
    """Each slack is an LP over the whole polytope."""
    w, slack = reference.flat(weights), []
    for loss, psi, equal, right in map(case._polytope, range(len(case.labels))):
        slack.append(-scipy.optimize.linprog(-(loss + psi @ w), A_eq=equal, b_eq=right).fun)
    return w @ w / 2 + C * np.mean(slack)


def entries(state):
    listed = state.variables.listed
    return {
        entry
        for entry in zip(listed.rows.tolist(), listed.edges.tolist(), strict=True)
        if entry[1] >= 0
    }


@pytest.mark.parametrize("C", [0.05, 10.0, 300.0])
def test_the_bounds_hold_at_every_step_while_the_support_is_wrong(C):
    case, solver = topics(), M3N(iterations=12)
    problem, optimum = case.problem(C=C), case.optimum(relaxed=True, C=C)
    state = jax.jit(solver.init)(problem, problem.zeros, 0)
    first = entries(state)
    for step in range(12):
        state, found = stepped(solver, problem, state, 0)
        assert found.dual <= optimum * (1 + 1e-6)
        if step < 4:
            assert relaxed_objective(case, found.weights, C) <= found.primal
    solution = jssvm.solve(problem, solver="m3n", tol=1e-4)
    assert_certified(solution, optimum, 1e-4)
    assert first < entries(solution.resume.state)


def test_a_warm_start_mends_a_support_made_for_other_prices():
    case, weight = topics(), np.random.default_rng(0).integers(0, 4, 33) * 1.0
    start = jssvm.solve(case.problem(C=300.0, sample_weight=weight == 0), solver="m3n")
    warm = jssvm.solve(case.problem(C=3.0, sample_weight=weight), solver="m3n", start=start)
    assert_certified(warm, case.optimum(relaxed=True, C=3.0, sample_weight=weight))


def test_the_marginals_are_sparse_feasible_and_solve_the_dual():
    case, C = topics(), 300.0
    problem, weights, loss = case.problem(C=C), 0, 0
    solution = jssvm.solve(problem, solver="m3n", tol=1e-4)
    assert len(entries(solution.resume.state)) < 33 * len(case.model.pairs) / 2
    for i, mu in enumerate(marginal_duals(problem, solution)):
        first, second = mu.node[case.model.pairs.T]
        assert np.all(mu.edge <= np.minimum(first, second))
        assert np.all(mu.edge >= np.maximum(first + second - 1, 0) - 1e-6)
        mean = np.r_[np.outer(case.inputs[i], mu.node).ravel(), mu.edge]
        weights += C / 33 * (case.psi(i, case.labels[i]) - mean)
        loss += C / 33 * np.abs(mu.node - case.labels[i]).mean()
    optimum = case.optimum(relaxed=True, C=C)
    assert loss - weights @ weights / 2 == pytest.approx(optimum, rel=1e-3)


@pytest.mark.parametrize("edges", ["none", [(0, 1), (1, 2), (1, 4), (6, 8)]], ids=["none", "tree"])
def test_a_forest_reaches_the_exact_optimum(edges):
    case = topics(edges)
    assert_certified(jssvm.solve(case.problem(), solver="m3n"), case.optimum())


def test_a_kernel_reaches_the_optimum_of_its_features():
    case = topics()
    problem = case.problem(kernel=Kernel("poly", degree=1, gamma=1.0, coef0=0.0))
    assert_certified(jssvm.solve(problem, solver="m3n"), case.optimum(relaxed=True))


def test_a_fit_lowers_for_accelerators():
    assert_lowers(topics().problem(), "m3n")


def check_on_four_devices():
    problems._FEW_LABELS = problems._SMALL_TABLE = 0
    case = topics()
    problem = case.problem(mesh=devices.as_mesh(4))
    solution = jssvm.solve(problem, solver="m3n", tol=1e-4)
    assert_certified(solution, case.optimum(relaxed=True), 1e-4)
    means = [
        np.r_[np.outer(x, mu.node).ravel(), mu.edge]
        for x, mu in zip(case.inputs, marginal_duals(problem, solution), strict=True)
    ]
    truths = list(map(case.psi, range(33), case.labels))
    weights = 10 * np.mean(np.subtract(truths, means), axis=0)
    np.testing.assert_allclose(weights, reference.flat(solution.weights), atol=0.03)


@pytest.mark.slow
def test_four_devices_reach_the_optimum(pytestconfig):
    code = "from tests.solvers.test_many_labels import *; check_on_four_devices()"
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    subprocess.run(
        [sys.executable, "-c", code], env=environment, cwd=pytestconfig.rootpath, check=True
    )


# The remaining tests come last, because they drop the compiled programs that those above share.
def test_a_support_that_cannot_grow_is_never_called_converged(patched):
    patched.setattr(support, "quotas", lambda present, true: 0 * present)
    case = topics()
    with pytest.warns(jssvm.ConvergenceWarning):
        solution = jssvm.solve(case.problem(), solver="m3n", max_iter=30)
    assert solution.status == "max_iter" and solution.dual <= case.optimum(relaxed=True)
    assert relaxed_objective(case, solution.weights, 10) <= solution.primal


def test_a_full_list_takes_no_more_entries_until_it_has_grown(patched):
    patched.setattr(active_edges, "_ROOM_FOR_EACH_TRUE", 1)
    case = topics()
    problem, solver = case.problem(C=0.05), M3N()
    state = jax.jit(solver.init)(problem, problem.zeros, 0)
    true, room = entries(state), len(state.variables.listed.rows)
    for _ in range(4):
        state, found = stepped(solver, problem, state, 0)
    assert true <= entries(state) and len(entries(state)) <= room < room * solver.demand(state)
    optimum = case.optimum(relaxed=True, C=0.05)
    assert found.dual <= optimum <= found.primal
    solution = jssvm.solve(problem, solver=solver)
    assert_certified(solution, optimum)
    assert len(entries(solution.resume.state)) > room


def test_a_checkpoint_resumes_with_a_list_that_has_grown(patched, tmp_path):
    patched.setattr(active_edges, "_ROOM_FOR_EACH_TRUE", 2)
    grown, demands = active_edges.ActiveEdges.grown, []
    patched.setattr(
        active_edges.ActiveEdges, "grown", lambda own, by: demands.append(by) or grown(own, by)
    )
    case, path = topics(), tmp_path / "fit.checkpoint"
    model = MultiLabelSSVM(C=10.0, fit_intercept=False)
    steps = len(model.fit(case.inputs, case.labels, checkpoint=path).history_["dual"])
    assert demands and min(demands) > 1
    assert len(model.fit(case.inputs, case.labels, checkpoint=path).history_["dual"]) == 1 < steps
