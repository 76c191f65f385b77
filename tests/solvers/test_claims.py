"""What the papers claim about training: Finley and Joachims, section 2.3, and equation 10."""

import numpy as np
import pytest

import jssvm
from jssvm.solvers import CuttingPlane, marginal_duals
from tests.solvers import reference
from tests.solvers.reference import assert_certified


@pytest.mark.parametrize("seed", range(4))
def test_relaxed_slack_bounds_the_training_loss(seed):
    case = reference.multilabel(seed)
    solution = jssvm.solve(case.problem(oracle="relaxed", C=300.0))
    losses = np.mean(jssvm.predict(solution, case.inputs) != case.labels, axis=1)
    assert losses.max() > 0
    assert np.all(losses <= solution.slack + 1e-6)


def test_greedy_training_misses_constraints_and_is_not_called_converged():
    missed = 0
    for seed in range(12):  # whether the search is fooled depends on the path that training takes
        case = reference.multilabel(seed)
        case.labels = 1 - case.labels  # most labels are on, far from where greedy search starts
        solution = jssvm.solve(case.problem(oracle="greedy", C=100.0))
        assert solution.status == "uncertified"
        assert solution.estimate - solution.dual <= 1e-3 * solution.estimate  # nothing seems amiss
        if case.exact_objective(solution.weights, C=100.0) > 1.01 * solution.estimate:
            missed += solution.estimate < case.optimum(C=100.0)
    assert missed


def test_a_batch_of_one_ends_within_c_times_epsilon_of_the_optimum():
    case, epsilon = reference.multilabel(), 0.02
    solver = CuttingPlane(batch_size=1, epsilon=epsilon)
    solution = jssvm.solve(case.problem(oracle="exact"), solver=solver, tol=0)
    assert solution.status == "stopped"
    assert solution.dual <= case.optimum() <= solution.primal <= case.optimum() + 10 * epsilon


@pytest.mark.parametrize("solver", [CuttingPlane(set_size=3), CuttingPlane(batch_size=5)])
def test_small_sets_and_batches_reach_the_same_optimum(solver):
    case = reference.chains()
    assert_certified(jssvm.solve(case.problem(), solver=solver), case.optimum())


def test_marginal_duals_are_consistent_and_give_the_weights():
    case = reference.graphs(edge_features=2)
    problem = case.problem()
    solution = jssvm.solve(problem, solver="m3n", tol=1e-4)
    weights = 0
    for i, mu in enumerate(marginal_duals(problem, solution)):
        node, edge, edges = case.tables(i)
        assert mu.node.min() >= 0 and mu.edge.min(initial=0) >= 0
        np.testing.assert_allclose(mu.node.sum(1), 1, atol=1e-5)
        np.testing.assert_allclose(mu.edge.sum(2), mu.node[edges[:, 0]], atol=1e-5)
        np.testing.assert_allclose(mu.edge.sum(1), mu.node[edges[:, 1]], atol=1e-5)
        mean = np.tensordot(mu.node, node, 2) + np.tensordot(mu.edge, edge, 3)
        weights += 10 / len(case.labels) * (case.psi(i, case.labels[i]) - mean)
    np.testing.assert_allclose(weights, reference.flat(solution.weights), atol=0.03)


@pytest.mark.parametrize("separable", [True, False])
def test_m3n_is_certified_at_a_very_large_c(separable):
    case, C = reference.graphs(edge_features=2), 1e4
    if separable:
        case.inputs = [
            (x[0] + 9 * np.eye(3)[y], *x[1:]) for x, y in zip(case.inputs, case.labels, strict=True)
        ]
    else:
        case.inputs = [(*x[:2], 0 * x[2]) for x in case.inputs]
    problem = case.problem(C=C)
    solution = jssvm.solve(problem, solver="m3n", tol=1e-2)
    assert_certified(solution, case.optimum(relaxed=True, C=C), 1e-2)
    assert (solution.slack.max() < 1e-6) == separable
    pairs = zip(marginal_duals(problem, solution), case.labels, strict=True)
    loss = C * np.mean([np.mean(1 - mu.node[np.arange(len(y)), y]) for mu, y in pairs])
    assert 0.9 * solution.dual <= loss <= 2.2 * solution.primal  # the optimum plus ½‖w‖²


def test_binary_marginal_duals_obey_equations_5_and_6_and_solve_the_dual():
    case = reference.multilabel()
    problem, weights, loss = case.problem(), 0, 0
    for i, mu in enumerate(marginal_duals(problem, jssvm.solve(problem, solver="m3n", tol=1e-4))):
        first, second = mu.node[case.model.pairs.T]
        assert mu.node.shape == (5,) and 0 <= mu.node.min() <= mu.node.max() <= 1
        assert np.all(mu.edge <= np.minimum(first, second))
        assert np.all(mu.edge >= np.maximum(first + second - 1, 0) - 1e-6)
        # Any labelling obeys those. Only the right marginals have the optimum as their value.
        mean = np.r_[np.outer(case.inputs[i], mu.node).ravel(), mu.edge]
        weights += 10 / 24 * (case.psi(i, case.labels[i]) - mean)
        loss += 10 / 24 * np.abs(mu.node - case.labels[i]).mean()
    assert loss - weights @ weights / 2 == pytest.approx(case.optimum(relaxed=True), rel=2e-4)


def test_no_constraint_of_an_oracle_that_proves_nothing_is_dropped():
    """Such an oracle may never find the constraint again. An exact one's idle constraints leave."""

    def drops(oracle):
        counts = []

        def count(solution):
            counts.append(np.count_nonzero(solution.resume.state.sets.losses, axis=1))

        problem = reference.multilabel().problem(oracle=oracle, C=100.0)
        jssvm.solve(problem, solver="cutting_plane", callback=count)
        return np.any(np.diff(counts, axis=0) < 0)

    assert drops("exact") and not drops("greedy")


def test_on_separable_data_a_larger_c_goes_on_from_the_same_optimum():
    case = reference.multilabel()
    case.labels = (
        case.inputs @ np.random.default_rng(0).normal(size=(case.inputs.shape[1], 5))
    ) > 0
    problem = case.problem(oracle="exact", C=1e4)
    first = jssvm.solve(problem, solver="cutting_plane", tol=1e-2)
    assert first.slack.max() < 1e-3
    second = jssvm.solve(problem.replace(C=1e5), solver="cutting_plane", tol=1e-2, start=first)
    assert second.history["dual"][0] > 0.99 * first.dual
