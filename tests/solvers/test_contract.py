"""Every solver, on every model and with every oracle, against a generic QP solver."""

import functools

import numpy as np
import pytest

import jssvm
from jssvm.inference import Oracle
from tests.solvers import reference
from tests.solvers.reference import assert_certified

SOLVERS = ["cutting_plane", "one_slack", "m3n", "frank_wolfe", "subgradient"]
CASES = {
    "multilabel": reference.multilabel,
    "chain": reference.chains,
    "graph": functools.partial(reference.graphs, edge_features=2),
    "multilabel tree": functools.partial(reference.multilabel, edges=[(0, 1), (3, 1)]),
    "chain with edge features": functools.partial(reference.chains, edge_features=2),
    "symmetric graph": reference.frustrated_graphs,
    "forest": functools.partial(reference.graphs, forest=True),
}
LOOPY = ["multilabel", "graph", "symmetric graph"]
SLOW = [("graph", "relaxed", "subgradient")]  # ADMM for every minibatch of thousands of epochs


def combinations():
    for name in CASES:
        main = name in ("multilabel", "chain", "graph")
        for oracle in ["exact", "relaxed"] if name in LOOPY else ["exact"]:
            for solver in SOLVERS if main else ["m3n", "cutting_plane"]:
                if solver != "m3n" or oracle == "relaxed" or name not in LOOPY:
                    case = name, oracle, solver
                    yield pytest.param(*case, marks=pytest.mark.slow if case in SLOW else ())


@pytest.mark.parametrize(("name", "oracle", "solver"), list(combinations()))
def test_bounds_enclose_the_optimum(name, oracle, solver):
    tol = 2e-2 if solver == "subgradient" else 1e-3
    case = CASES[name]()
    problem, relaxed = case.problem(oracle=oracle), oracle == "relaxed"
    solution = jssvm.solve(problem, solver=solver, tol=tol)
    assert_certified(solution, case.optimum(relaxed), tol)
    # The bound is for the very weights returned, and the slack is what it is made of.
    assert case.exact_objective(solution.weights) <= solution.primal
    norm = np.sum(reference.flat(solution.weights) ** 2)
    assert norm / 2 + 10 * solution.slack.mean() == pytest.approx(solution.primal, rel=1e-4)

    weight = np.random.default_rng(0).integers(0, 4, len(case.labels)) * 1.0
    other = problem.replace(C=3.0, sample_weight=weight)
    warm = jssvm.solve(other, solver=solver, tol=tol, start=solution)
    assert_certified(warm, case.optimum(relaxed, C=3.0, sample_weight=weight), tol)


@pytest.mark.parametrize("solver", SOLVERS)
def test_sign_constraints_hold_and_are_certified(solver):
    case, tol = reference.chains(), 2e-2 if solver == "subgradient" else 1e-3
    mask = jssvm.models.Weights(~np.eye(3, dtype=bool), np.ones((3, 3), bool))
    solution = jssvm.solve(case.problem(nonnegative=mask), solver=solver, tol=tol)
    signed = reference.flat(mask) > 0
    assert case.optimum(nonnegative=signed) > (1 + 1.5 * tol) * case.optimum()
    assert_certified(solution, case.optimum(nonnegative=signed), tol)
    assert reference.flat(solution.weights)[signed].min() >= 0
    assert case.exact_objective(solution.weights) <= solution.primal


@pytest.mark.parametrize("solver", ["cutting_plane", "frank_wolfe"])
def test_a_wrong_first_support_is_put_right(solver):
    """The start has constraints for half the examples, and those for quite another C."""
    case = reference.chains()
    half = case.problem(C=1e3, sample_weight=np.arange(12) < 6)
    start = jssvm.solve(half, solver=solver, tol=1e-2)
    assert not start.resume.state.sets.losses[6:].any()
    solution = jssvm.solve(half.replace(C=10.0, sample_weight=None), solver=solver, start=start)
    assert_certified(solution, case.optimum())


def test_planes_that_cancel_give_no_nan():
    case = reference.Case(jssvm.models.MultiLabel(2), np.ones((2, 2)), np.array([[0, 1], [1, 0]]))
    assert_certified(jssvm.solve(case.problem(C=0.01), solver="one_slack"), case.optimum(C=0.01))


@pytest.mark.parametrize("name", ["multilabel", "symmetric graph"])
def test_the_relaxation_is_another_problem_on_a_loopy_graph(name):
    case = CASES[name]()
    assert case.optimum(relaxed=True) > 1.01 * case.optimum()


@pytest.mark.parametrize(
    ("name", "oracle", "solver"),
    [
        ("multilabel", "greedy", "cutting_plane"),
        ("multilabel", "lbp", "one_slack"),
        ("multilabel", "combine", "frank_wolfe"),
        ("multilabel", Oracle("approximate", alpha=0.2), "subgradient"),
        ("graph", "greedy", "frank_wolfe"),
        ("graph", "lbp", "cutting_plane"),
        ("chain", "combine", "cutting_plane"),
    ],
)
@pytest.mark.filterwarnings("ignore::jssvm.ConvergenceWarning")
def test_an_oracle_that_proves_nothing_still_gives_a_lower_bound(name, oracle, solver):
    case = CASES[name]()
    solution = jssvm.solve(case.problem(oracle=oracle), solver=solver, max_iter=100)
    assert (solution.status, solution.primal) == ("uncertified", np.inf)
    assert 0.5 * case.optimum() < solution.dual <= case.optimum()
    assert solution.estimate <= case.exact_objective(solution.weights) * (1 + 1e-5)
