"""However the features are held, the optimum is that of the features written out."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse

import jssvm
from jssvm.features import Kernel, Nystroem, kernels
from tests.solvers import reference
from tests.solvers.reference import assert_certified

QUADRATIC = Kernel("poly", degree=2, gamma=0.5, coef0=1.0)


def mapped(case, function):
    def one(x):
        return (function(x[0]), *x[1:]) if isinstance(x, tuple) else function(x)

    inputs = (
        one(case.inputs) if isinstance(case.inputs, np.ndarray) else list(map(one, case.inputs))
    )
    return dataclasses.replace(case, inputs=inputs)


def with_ones(x):
    return np.c_[x, np.ones(len(x))]


def expanded(x):
    """The features of (x·z / 2 + 1)², and the intercept's."""
    z = with_ones(x / np.sqrt(2))
    return with_ones((z[:, :, None] * z[:, None, :]).reshape(len(x), -1))


@pytest.mark.parametrize(
    ("make", "solver", "stored"),
    [
        (reference.multilabel, "m3n", True),
        (reference.chains, "frank_wolfe", False),
        (reference.chains, "cutting_plane", True),
        (reference.chains, "one_slack", True),
        (reference.graphs, "m3n", False),
    ],
)
def test_a_quadratic_kernel_is_its_expansion(make, solver, stored, monkeypatch):
    monkeypatch.setattr(kernels, "MAX_STORED_GRAM", 10**6 * stored)
    case, explicit = make(), mapped(make(), expanded)
    solution = jssvm.solve(case.problem(kernel=QUADRATIC, intercept=True), solver=solver)
    assert_certified(solution, explicit.optimum(relaxed=True))
    # The support vectors alone carry the certificate and the scores.
    weights = solution.weights._replace(node=expanded(solution.support).T @ solution.weights.node)
    assert explicit.exact_objective(weights) <= solution.primal
    rows = np.random.default_rng(0).normal(size=(5, 3))
    np.testing.assert_allclose(
        solution.predictor.node_scores(rows), expanded(rows) @ weights.node, atol=1e-4
    )


@pytest.mark.parametrize("kernel", ["linear", lambda a, b: np.asarray(a) @ np.asarray(b).T])
def test_a_linear_kernel_is_the_features(kernel):
    case = reference.multilabel()
    solution = jssvm.solve(case.problem(kernel=Kernel(kernel), intercept=True))
    assert_certified(solution, mapped(case, with_ones).optimum(relaxed=True))


def test_only_support_vectors_are_kept():
    case = reference.multilabel()
    case.labels = np.repeat(case.inputs[:, :1] > 0, 5, axis=1) * 1
    solution = jssvm.solve(case.problem(kernel=Kernel("linear"), C=1000.0))
    assert solution.status == "converged" and len(solution.support) < 12
    np.testing.assert_array_equal(jssvm.predict(solution, case.inputs), case.labels)


def test_nystroem_with_every_row_is_the_kernel():
    case = reference.multilabel()
    solution = jssvm.solve(case.problem(kernel=QUADRATIC, feature_map=Nystroem(), intercept=True))
    assert_certified(solution, mapped(case, expanded).optimum(relaxed=True))


def test_wide_sparse_features_are_never_made_dense():
    case, columns = reference.multilabel(), np.array([5, 70_000, 2_999_999])
    entries = case.inputs.ravel(), (np.repeat(np.arange(24), 3), np.tile(columns, 24))
    wide = dataclasses.replace(case, inputs=scipy.sparse.csr_array(entries, (24, 3_000_000)))
    solution = jssvm.solve(wide.problem())
    assert_certified(solution, case.optimum(relaxed=True))
    weights = solution.weights._replace(node=solution.weights.node[columns])
    assert case.exact_objective(weights) <= solution.primal
