"""Optima on real data, which other solvers bracketed in float64."""

import functools

import jax
import numpy as np
import pytest

import jssvm
from jssvm import datasets, models
from jssvm.features import Kernel
from jssvm.selection import PAPER_CS

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("data_folder")]

load = functools.cache(datasets.load)

# (data, intercept, C, oracle): the optimum lies between these.
OPTIMA = {
    ("scene", True, 100, "exact"): (15.69054, 15.69056),
    ("scene", True, 100, "relaxed"): (15.88642, 15.88644),
    ("yeast", True, 100, "exact"): (40.7590, 40.7595),
    ("yeast", True, 100, "relaxed"): (40.8867, 40.8872),
    ("yeast", False, 100, "exact"): (42.3223, 42.3228),
    ("yeast", False, 100, "relaxed"): (47.4006, 47.4012),
    ("reuters10", False, 300, "relaxed"): (30.4907, 30.4913),
}


def multilabel(name, **options):
    train, _ = load(name)
    return jssvm.Problem(models.MultiLabel(train.Y.shape[1]), train.X, train.Y, **options)


def assert_encloses(solution, bracket, tol):
    assert solution.status == "converged" and solution.gap <= tol
    assert solution.dual <= bracket[1] and bracket[0] <= solution.primal


def cases():
    for key in OPTIMA:
        yield *key, "auto"
    for solver in ["cutting_plane", "one_slack", "frank_wolfe"]:
        yield "scene", True, 100, "relaxed", solver
    yield "yeast", True, 100, "exact", "one_slack"
    yield "scene", True, 100, "exact", "frank_wolfe"
    yield "reuters10", False, 300, "relaxed", "cutting_plane"


@pytest.mark.parametrize(("name", "intercept", "C", "oracle", "solver"), list(cases()))
def test_linear_multilabel(name, intercept, C, oracle, solver):
    solution = jssvm.solve(multilabel(name, intercept=intercept, C=C, oracle=oracle), solver=solver)
    assert_encloses(solution, OPTIMA[name, intercept, C, oracle], 1e-3)


@pytest.mark.parametrize("name", ["scene", "yeast"])
def test_relaxed_training_converges_at_every_c(name):
    problem = multilabel(name, intercept=True)
    Cs = np.sort(PAPER_CS)
    fits = [jssvm.solve(problem.replace(C=C), tol=1e-2) for C in Cs]
    assert [fit.status for fit in fits] == ["converged"] * len(Cs)
    # The optimum rises with C, and the optimum over C falls.
    primal, dual = np.array([(fit.primal, fit.dual) for fit in fits]).T
    assert np.all(dual[:-1] <= primal[1:]) and np.all((dual / Cs)[1:] <= (primal / Cs)[:-1])


def test_rbf_scene():
    problem = multilabel("scene", intercept=True, C=300, kernel=Kernel("rbf", gamma=0.1))
    solution, (train, test) = jssvm.solve(problem), load("scene")
    assert_encloses(solution, (41.646, 41.657), 1e-3)
    assert len(solution.support) < len(train.X)
    assert np.mean(jssvm.predict(solution, test.X) != test.Y) == pytest.approx(0.0773, abs=0.002)


def test_horses():
    train, test = load("horses")
    model = models.Graph(2, edge_features=2, attractive=True)
    problem = jssvm.Problem(model, train.X[:30], train.Y[:30], intercept=True)
    solution = jssvm.solve(problem, tol=1e-2)
    assert_encloses(solution, (28.3839, 28.3843), 1e-2)
    assert solution.solver.name == "one_slack" and len(solution.history["dual"]) <= 25
    assert np.mean(np.equal(jssvm.predict(solution, test.X), test.Y)) > 0.85


def letters(words):
    return [np.array([ord(letter) - ord("a") for letter in word]) for word in words]


def ocr(data, **options):
    options = {"intercept": True, "loss": "hamming_count"} | options
    return jssvm.Problem(models.Chain(26), data.X, letters(data.Y), **options)


def character_error(solution, data):
    found = np.concatenate(jssvm.predict(solution, data.X))
    return np.mean(found != np.concatenate(letters(data.Y)))


@pytest.mark.parametrize(
    "solver", ["cutting_plane", "one_slack", "m3n", "frank_wolfe", "subgradient"]
)
def test_one_ocr_fold(solver):
    (one, nine), tol = load("ocr"), 2e-2 if solver == "subgradient" else 1e-2
    solution = jssvm.solve(ocr(one, C=70.4), solver=solver, tol=tol)
    assert_encloses(solution, (230.380, 230.383), tol)
    assert character_error(solution, nine) <= 0.2


def test_nine_ocr_folds():
    _, nine = load("ocr")
    assert_encloses(jssvm.solve(ocr(nine, C=617.3), tol=1e-2), (1706.32, 1706.49), 1e-2)


def test_a_quadratic_kernel_reads_handwriting():
    (one, nine), kernel = load("ocr"), Kernel("poly", degree=2, gamma=1 / 16, coef0=0.5)
    solution = jssvm.solve(ocr(one, C=704, kernel=kernel, intercept=False), tol=1e-2)
    assert solution.status == "converged" and character_error(solution, nine) <= 0.12


# This comes last, because it drops the compiled programs that the tests above share.
@pytest.mark.parametrize("oracle", ["exact", "relaxed"])
@pytest.mark.parametrize("name", ["emotions", "flags"])
def test_unscaled_features_converge_in_float32(name, oracle, monkeypatch):
    problem = multilabel(name, intercept=True, oracle=oracle)
    certified = jssvm.solve(problem)
    assert certified.status == "converged"
    # On flags the allowance for rounding exceeds tol, so that fit ends in float64. The solver's
    # own iterations must not need it.
    monkeypatch.setattr("jssvm.problems.rounding._UNITS", 0)
    jax.clear_caches()  # the allowance is a part of the compiled programs
    solution = jssvm.solve(problem)
    jax.clear_caches()
    assert solution.primal == pytest.approx(certified.primal, rel=1e-3)
    assert solution.status == "converged" and solution.weights.node.dtype == np.float32
    # The exact objective, in float64.
    train, _ = load(name)
    node, edge = (np.asarray(part, float) for part in solution.weights)
    count = train.Y.shape[1]
    every = (np.arange(2**count)[:, None] >> np.arange(count)) & 1
    u, v = np.triu_indices(count, 1)
    scores = (train.X @ node[:-1] + node[-1]) @ every.T + (every[:, u] * every[:, v]) @ edge
    losses = (train.Y[:, None] != every).mean(axis=2)
    slack = (scores + losses).max(axis=1) - scores[losses == 0]
    objective = (np.sum(node**2) + edge @ edge) / 2 + 100 * slack.mean()
    assert objective <= solution.primal
    assert oracle == "relaxed" or solution.dual <= objective
