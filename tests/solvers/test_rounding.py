"""Bounds stay true, and `auto` converges, on features and C of any size."""

import dataclasses

import jax
import numpy as np
import pytest

import jssvm
from jssvm import features, models
from jssvm.estimators import MultiLabelSSVM
from jssvm.solvers.planes import Planes
from tests.solvers import random_problems
from tests.solvers.random_problems import Draw, false_bounds, without_float64
from tests.solvers.reference import flat


def years_and_prices(seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(12, 4))
    Y = (X @ random.normal(size=(4, 3)) > 0).astype(int)
    return Draw("exact labels", X + np.array([2000, 100, 0, 0]), list(Y), 1e6, np.ones(12))


@pytest.mark.parametrize("seed", [0, 6, 12, 18, 24, 30, 36, 42, 48, 54])
def test_random_problems_of_one_family(seed):
    found = random_problems.trial(seed)
    assert not found["false"] and not found["stalled"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [7, 8, 9, 10, 11, 13, 14, 15, 16, 113, 503])
def test_random_problems_of_the_other_families(seed):
    found = random_problems.trial(seed)
    assert not found["false"] and not found["stalled"]


def test_the_check_finds_false_bounds():
    case = years_and_prices()
    fit = jssvm.solve(case.problem())
    fits = {
        "low": dataclasses.replace(fit, primal=0.999 * fit.dual),
        "high": dataclasses.replace(fit, dual=1.001 * fit.primal),
    }
    assert false_bounds(case, fits) == ["primal of low", "dual of high"]


@pytest.mark.filterwarnings("ignore:some features|C = :UserWarning")
def test_an_estimator_converges_on_years_and_prices(tmp_path):
    case = years_and_prices()
    fitted = MultiLabelSSVM(C=case.C, oracle="exact").fit(case.X, case.labels)
    weights = np.r_[
        np.c_[fitted.coef_, fitted.intercept_].T.ravel(), fitted.edge_coef_[np.triu_indices(3, 1)]
    ]
    assert fitted.status_ == "converged"
    assert fitted.dual_ <= case.ceiling() and case.objective(weights) <= fitted.primal_
    jssvm.save(fitted, tmp_path / "model")
    wrong = jssvm.load(tmp_path / "model").predict(case.X) != case.labels
    best = [losses[np.argmax(slopes @ weights)] for losses, slopes in case.constraints]
    np.testing.assert_allclose(wrong.mean(1), best)


def test_without_float64_the_bounds_stay_true_and_the_warning_names_rounding():
    case = years_and_prices()
    with without_float64(), pytest.warns(jssvm.ConvergenceWarning, match="Rounding keeps"):
        fit = jssvm.solve(case.problem(), max_iter=12)
    assert fit.weights.node.dtype == np.float32 and not false_bounds(case, {"auto": fit})


def test_a_fit_that_went_on_in_float64_is_a_warm_start():
    case = years_and_prices()
    first = jssvm.solve(case.problem().replace(C=1e5))
    fit = jssvm.solve(case.problem(), start=first)
    assert first.weights.node.dtype == np.float64
    assert fit.status == "converged" and not false_bounds(case, {"auto": fit})


@pytest.mark.filterwarnings("ignore:some features|C = :UserWarning")
def test_a_checkpoint_from_float64_resumes_from_its_weights(tmp_path):
    case, path = years_and_prices(), tmp_path / "checkpoint"
    estimator = MultiLabelSSVM(C=case.C, oracle="exact")
    first = estimator.fit(case.X, case.labels, checkpoint=path).primal_
    with pytest.warns(UserWarning, match="from the weights alone"):
        estimator.fit(case.X, case.labels, checkpoint=path)
    assert estimator.status_ == "converged" and estimator.primal_ == pytest.approx(first, 1e-3)


@pytest.mark.slow
def test_m3n_gives_its_marginal_duals_after_float64():
    problem = years_and_prices().problem().replace(C=10.0, oracle="relaxed")
    fit = jssvm.solve(problem, solver="m3n", tol=1e-7)
    assert fit.status == "converged" and fit.weights.node.dtype == np.float64
    on = np.array([dual.node for dual in jssvm.solvers.marginal_duals(problem, fit)])
    change = np.array(years_and_prices().labels) - on
    np.testing.assert_allclose(10 * change.mean(0), fit.weights.node[-1], atol=1e-3)


def test_an_ordinary_fit_stays_in_float32():
    case = years_and_prices()
    case = dataclasses.replace(case, X=case.X - case.X.mean(0), C=10.0)
    fit = jssvm.solve(case.problem())
    assert fit.status == "converged" and fit.weights.node.dtype == np.float32


@pytest.mark.filterwarnings("ignore::jssvm.ConvergenceWarning")
def test_the_bounds_of_a_function_stay_true():
    case, pairs = years_and_prices(), np.triu_indices(3, 1)

    def model(w, x):
        return jssvm.binary_mrf(x @ w.node, (0 * w.node[:3]).at[pairs].set(w.edge))

    given = model, np.c_[case.X, np.ones(12)], np.array(case.labels)
    like = models.Weights(np.zeros((5, 3)), np.zeros(3))
    fit = jssvm.solve(jssvm.Problem(*given, like=like, C=case.C, oracle="exact"), max_iter=12)
    assert not false_bounds(case, {"auto": fit})


@pytest.mark.filterwarnings("ignore::jssvm.ConvergenceWarning")
def test_the_bounds_of_a_kernel_stay_true():
    case = years_and_prices()
    given = models.MultiLabel(3), case.X, np.array(case.labels)
    options = {"C": case.C, "oracle": "exact", "kernel": features.Kernel("linear")}
    fit = jssvm.solve(jssvm.Problem(*given, intercept=True, **options), max_iter=12)
    rows = np.c_[fit.support, np.ones(len(fit.support))].astype(np.longdouble)
    weights = flat(fit.weights._replace(node=rows.T @ fit.weights.node))
    assert fit.dual <= case.ceiling() and case.objective(weights) <= fit.primal


@pytest.mark.slow
def test_rounding_in_the_tables_of_a_near_true_answer_gives_no_false_lower_bound():
    """A triangle with features in the thousands and C = 500,000, in float32."""
    assert random_problems.trial(371)["false"] == []


def test_the_qp_of_one_slack_stays_feasible_and_gains_despite_rounding_errors():
    """The planes are parallel to within the precision of their Gram matrix."""
    random = np.random.default_rng(0)
    slopes = random.normal(size=(64, 4)) + 1e4 * random.normal(size=(64, 1))
    losses, gram, first = random.random(64), slopes @ slopes.T, np.eye(64)[0]
    planes = Planes(losses, slopes, None, gram, first, -slopes[0], np.zeros(64, int))
    beta = np.asarray(jax.jit(Planes.solved)(planes, None).beta, float)
    assert losses @ beta - beta @ gram @ beta / 2 > (losses[0] - gram[0, 0] / 2) / 1000
    assert beta.min() >= 0 and beta.sum() == pytest.approx(1)


@pytest.mark.slow
def test_a_large_relaxed_graph_converges_on_badly_scaled_features():
    """m3n does so by correcting its marginals. At a large C, `auto` may change the solver too."""
    data = jssvm.datasets.make_grids(16, seed=0)
    X = [(x * [1e4, 1, 1e-2] + [0, 2000, 0], edges) for x, edges in data.X]
    problem = jssvm.Problem(models.Graph(3), X, data.Y, intercept=True, C=100.0)
    own = jssvm.solve(problem, solver="m3n", tol=0.02, max_iter=60)
    auto = jssvm.solve(problem.replace(C=1e5), tol=0.02)
    assert own.status == auto.status == "converged"
    assert own.dual <= auto.primal <= 1e3 * own.primal / 0.98
