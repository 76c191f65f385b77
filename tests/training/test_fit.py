"""`fit` under JAX's transformations, against a generic QP solver."""

import dataclasses
import itertools
import pickle
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jssvm
from jssvm import models
from jssvm.estimators import ChainSSVM
from jssvm.features import Kernel, Nystroem
from jssvm.solvers import sweeps, working_sets
from tests.solvers import reference

SOLVERS = ["cutting_plane", "one_slack", "m3n", "frank_wolfe", "subgradient"]
CS = np.geomspace(0.1, 30, 8)


def tol_of(solver):
    return 2e-2 if solver == "subgradient" else 1e-3


def assert_brackets(fits, optima, tol=1e-3):
    optima = np.asarray(optima)
    assert np.all(fits.converged)
    assert np.all(fits.dual <= optima * (1 + 1e-6)) and np.all(optima <= fits.primal * (1 + 1e-6))
    assert np.all(fits.primal - fits.dual <= tol * fits.primal)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    "make", [reference.multilabel, pytest.param(reference.chains, marks=pytest.mark.slow)]
)
def test_a_fit_mapped_over_c_brackets_every_optimum(make, solver):
    case, tol = make(), tol_of(solver)
    problem = case.problem()
    fits = jax.jit(jax.vmap(lambda C: jssvm.fit(problem.replace(C=C), solver=solver, tol=tol)))(CS)
    assert_brackets(fits, [case.optimum(relaxed=True, C=C) for C in CS], tol)
    assert len(set(fits.steps.tolist())) > 1
    for index in (0, -1):
        one = jax.tree.map(lambda leaf, index=index: leaf[index], fits)
        assert case.exact_objective(one.weights, C=CS[index]) <= one.primal


def test_a_problem_can_be_an_argument_and_its_sample_weights_mapped():
    case, weights = reference.multilabel(), np.random.default_rng(0).integers(0, 4, (3, 24)) * 1.0
    each = jax.vmap(lambda problem, w: jssvm.fit(problem.replace(sample_weight=w)), (None, 0))
    fits = jax.jit(each)(case.problem(), weights)
    assert_brackets(fits, [case.optimum(relaxed=True, sample_weight=w) for w in weights])


@pytest.mark.parametrize("way", ["constructor", "replace", "stacked"])
def test_data_sets_can_be_mapped(way):
    cases = [reference.multilabel(seed) for seed in range(3)]
    X, Y = np.array([c.inputs for c in cases]), np.array([c.labels for c in cases])
    if way == "stacked":
        problems = jax.tree.map(lambda *all: jnp.stack(all), *(c.problem() for c in cases))
        fits = jax.vmap(jssvm.fit)(problems)
    elif way == "replace":
        problem = cases[0].problem()
        fits = jax.vmap(lambda x, y: jssvm.fit(problem.replace(inputs=x, labels=y)))(X, Y)
    else:
        fits = jax.vmap(lambda x, y: jssvm.fit(jssvm.Problem(cases[0].model, x, y, C=10.0)))(X, Y)
    assert_brackets(fits, [case.optimum(relaxed=True) for case in cases])
    labels = jax.vmap(jssvm.predict)(fits, X)
    second = jax.tree.map(lambda leaf: leaf[1], fits)
    np.testing.assert_array_equal(labels[1], jssvm.predict(second, X[1]))
    with pytest.raises(ValueError, match="batch of fits"):
        jssvm.predict(fits, X[0])


@pytest.mark.parametrize("features", ["sparse", "kernel"])
def test_sparse_and_kernel_features_pass_through_jit(features):
    case = reference.multilabel()
    if features == "sparse":
        wide = scipy.sparse.csr_array(np.pad(case.inputs, [(0, 0), (0, 5000)]))
        problem, inputs = jssvm.Problem(case.model, wide, case.labels), wide
    else:
        problem, inputs = case.problem(kernel=Kernel("poly", degree=2, gamma=1.0)), case.inputs
        squares = np.einsum("ni,nj->nij", inputs, inputs).reshape(24, -1)
        case = dataclasses.replace(case, inputs=squares)
    fits = jax.jit(jax.vmap(lambda p, C: jssvm.fit(p.replace(C=C)), (None, 0)))(problem, CS[::3])
    assert_brackets(fits, [case.optimum(relaxed=True, C=C) for C in CS[::3]])
    last = jax.tree.map(lambda leaf: leaf[-1], fits)
    weights = case.solution(relaxed=True, C=CS[6])[1]
    every = np.array(list(itertools.product([0, 1], repeat=5)))
    best = [every[np.argmax(case.psi(i, every) @ weights)] for i in range(24)]
    assert np.mean(jssvm.predict(last, inputs) == np.array(best)) > 0.95


def test_a_scan_over_c_starts_each_fit_from_the_last():
    case = reference.chains()
    problem, Cs = case.problem(), np.array([3.0, 10.0, 10.0])

    def step(last, C):
        found = jssvm.fit(problem.replace(C=C), solver="frank_wolfe", start=last)
        return found, found

    first = jssvm.fit(problem.replace(C=1.0), solver="frank_wolfe")
    fits = jax.lax.scan(step, first, Cs)[1]
    assert_brackets(fits, [case.optimum(C=C) for C in Cs])
    assert fits.steps[2] <= 2 < fits.steps[1]


def test_a_state_of_other_labels_is_not_taken_over_even_if_they_are_traced():
    case, other = reference.multilabel(), reference.multilabel()
    other.labels = np.roll(case.labels, 1, axis=1)
    start = jssvm.fit(case.problem(), solver="cutting_plane")
    again = jax.jit(lambda p, start: jssvm.fit(p, solver="cutting_plane", start=start))
    assert_brackets(again(other.problem(), start), other.optimum(relaxed=True))
    assert again(case.problem(), start).steps == 1 < start.steps


def test_a_problem_and_its_fit_can_be_pickled():
    case = reference.multilabel()
    problem = case.problem()
    copy, found = pickle.loads(pickle.dumps((problem, jssvm.fit(problem))))
    again = jssvm.fit(copy.replace(loss="hamming"), start=found)
    assert again.steps == 1 < found.steps
    assert_brackets(again, case.optimum(relaxed=True))
    assert case.exact_objective(found.weights) <= found.primal


def test_fit_and_solve_start_from_each_other():
    problem = reference.multilabel().problem()
    found, solution = jssvm.fit(problem, tol=1e-4), jssvm.solve(problem, tol=1e-4)
    assert found.steps == len(solution.history["dual"]) > 1
    assert jssvm.fit(problem, start=solution).steps == 1
    assert len(jssvm.solve(problem, start=found).history["dual"]) == 1


@pytest.mark.parametrize("solver", ["cutting_plane", "frank_wolfe"])
@pytest.mark.slow
def test_without_room_fit_keeps_true_bounds_and_solve_makes_more(solver, monkeypatch):
    monkeypatch.setattr(working_sets, "_GENEROUS_VALUES", 0)
    monkeypatch.setattr(working_sets, "_MOST_FIRST_VALUES", 12 * 40)
    case = reference.chains(seed=1)
    # Settings of its own, so that no other test's compiled program has these capacities.
    solver = {
        "cutting_plane": jssvm.solvers.CuttingPlane(iterations=19),
        "frank_wolfe": jssvm.solvers.FrankWolfe(rounds=7),
    }[solver]
    found, optimum = jssvm.fit(case.problem(), solver=solver), case.optimum()
    assert not found.converged and found.steps < 100
    assert found.dual <= optimum <= case.exact_objective(found.weights) <= found.primal
    reference.assert_certified(jssvm.solve(case.problem(), solver=solver), optimum)


def test_traced_arguments_that_are_wrong_give_nan():
    case = reference.multilabel()

    @jax.jit
    def bound(C, weight, labels):
        found = jssvm.fit(jssvm.Problem(case.model, case.inputs, labels, C=C, sample_weight=weight))
        return found.primal, found.converged

    ones = np.ones(24)
    assert bound(10.0, ones, case.labels)[1]
    for wrong in [
        (-1.0, ones, case.labels),
        (1.0, ones - 2 * np.eye(24)[0], case.labels),
        (1.0, 0 * ones, case.labels),
        (1.0, ones, 2 * case.labels),
    ]:
        primal, converged = bound(*wrong)
        assert np.isnan(primal) and not converged


def scaled_chain(scale):
    return lambda w, x: jssvm.chain_mrf(scale * x @ w, jnp.zeros((3, 3)))


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda p, X, Y, s: jssvm.solve(p.replace(C=s)), "use jssvm.fit"),
        (
            lambda p, X, Y, s: jssvm.cross_validate(p.replace(sample_weight=s * np.ones(24))),
            "jssvm.fit",
        ),
        (
            lambda p, X, Y, s: jssvm.Problem(models.MultiLabel(5), s * X, Y, kernel=Kernel("rbf")),
            "give a number",
        ),
        (
            lambda p, X, Y, s: jssvm.Problem(
                models.MultiLabel(5), s * X, Y, kernel=Kernel(), feature_map=Nystroem()
            ),
            "outside jit",
        ),
        (lambda p, X, Y, s: jssvm.Problem(models.MultiLabel(5), X, Y, row_length=s), "outside jit"),
        (
            lambda p, X, Y, s: jssvm.Problem(
                models.Graph(2), [(X[:2], (s * np.eye(1, 2)).astype(int))], [Y[0, :2]]
            ),
            "outside jit",
        ),
        (
            lambda p, X, Y, s: jssvm.Problem(
                scaled_chain(s), X[None], Y[None, :, 0], like=np.zeros((3, 3))
            ),
            "part of the inputs",
        ),
        (lambda p, X, Y, s: jssvm.predict(s * X, X), "bare weights"),
        (lambda p, X, Y, s: jax.jit(lambda p: p.replace(loss="hamming_count"))(p), "close over"),
    ],
)
def test_what_cannot_be_traced_says_what_to_do(call, advice):
    case = reference.multilabel()
    with pytest.raises(TypeError, match=advice) as caught:
        jax.jit(lambda s: call(case.problem(), case.inputs, case.labels, s))(1.0)
    assert caught.type is TypeError


def assert_lowers(problem, solver):
    """A whole fit lowers for CUDA and TPU, in full precision, with no callback and no float64."""
    traced = jax.jit(lambda problem: jssvm.fit(problem, solver=solver)).trace(problem)
    text = traced.lower(lowering_platforms=("cuda", "tpu")).as_text()
    assert not re.search(r"custom_call @\S*callback|[<x]f64>", text)
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("make", [reference.multilabel, reference.chains, reference.graphs])
def test_a_whole_fit_lowers_for_accelerators(make, solver):
    assert_lowers(make().problem(), solver)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["scene", "ocr", "conll2000", "bibtex"])
def test_a_whole_fit_of_real_data_lowers_for_accelerators(name, data_folder):
    data = jssvm.datasets.load(name)[0]
    X, Y = data.X, data.Y
    if data.task == "chain":
        fitted = ChainSSVM(C=100.0)
        X = fitted._inputs(X, reset=True)
        Y, model = fitted._truth(Y, X, reset=True).states, models.Chain(len(fitted.classes_))
    else:
        model = models.MultiLabel(Y.shape[1])
    assert_lowers(jssvm.Problem(model, X, Y, intercept=True), "auto")


def test_one_long_sequence_does_not_set_the_size_of_every_block():
    lengths = [20_000] + [5] * 500
    X, Y = [np.ones((n, 1)) for n in lengths], [np.zeros(n, int) for n in lengths]
    problem = jssvm.Problem(models.Chain(3), X, Y)
    sets = jax.eval_shape(lambda: working_sets.WorkingSets.empty(problem, None))
    assert sets.room < 6 * sum(lengths)
    assert sweeps._capacities(problem, sets, 16)[:, 0].tolist() == [128, 2048, 20_480]


def test_a_long_sum_loses_next_to_nothing():
    """The bounds' allowance for their last sums rests on this."""
    terms = np.full(3_000_000, 0.1, np.float32)
    exact = np.sum(terms.astype(float) ** 2)
    assert jax.jit(jssvm.runtime.arrays.inner)(terms, terms) == pytest.approx(exact, rel=5e-7)
