"""`jssvm.structure`, against a generic QP solver over all of its outputs."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jssvm
from tests.solvers import reference
from tests.solvers.reference import assert_certified

RNG = np.random.default_rng(0)
X, LIKE = RNG.normal(size=(20, 3)), np.zeros((3, 5))
PAIRS = np.array([y for y in itertools.product([0, 1], repeat=5) if sum(y) == 2])
Y = PAIRS[((X @ RNG.normal(size=(3, 5)) + RNG.normal(size=(20, 5))) @ PAIRS.T).argmax(1)]


def best(scores, count=2):
    ranks = jnp.argsort(jnp.argsort(-scores))
    return ranks < count


def two_of_five(w, x):
    return jssvm.structure(x @ w, best, exact=True)


def optimum(C=10.0, divisor=5):
    slopes = [
        np.einsum("d,yl->ydl", x, PAIRS - y).reshape(len(PAIRS), -1)
        for x, y in zip(X, Y, strict=True)
    ]
    parts = [
        reference.simplex((y != PAIRS).sum(1) / divisor, s) for y, s in zip(Y, slopes, strict=True)
    ]
    return reference.dual_optimum(parts, np.full(20, C / 20))


@pytest.mark.parametrize("solver", ["auto", "one_slack", "frank_wolfe", "subgradient"])
def test_it_reaches_the_optimum_and_predicts_with_its_argmax(solver):
    tol = 2e-2 if solver == "subgradient" else 1e-3
    solution = jssvm.solve(
        jssvm.Problem(two_of_five, X, Y, like=LIKE, C=10.0), solver=solver, tol=tol
    )
    assert_certified(solution, optimum(), tol)
    wanted = PAIRS[(X @ solution.weights @ PAIRS.T).argmax(1)]
    np.testing.assert_array_equal(jssvm.predict(solution, X), wanted)


def test_scores_may_be_a_pytree_and_the_argmax_may_use_the_input():
    def model(w, x):
        def argmax(scores):
            on = best(jnp.append(scores["a"], scores["b"]), x["count"])
            return {"a": on[:2], "b": on[2:].reshape(1, 3)}

        scores = x["features"] @ w
        return jssvm.structure({"a": scores[:2], "b": scores[None, 2:]}, argmax, exact=True)

    inputs, labels = {"features": X, "count": np.full(20, 2)}, {"a": Y[:, :2], "b": Y[:, None, 2:]}
    problem = jssvm.Problem(model, inputs, labels, like=LIKE, loss="hamming_count")
    fits = jax.vmap(lambda C: jssvm.fit(problem.replace(C=C)))(jnp.array([1.0, 4.0]))
    optima = np.array([optimum(C, divisor=1) for C in (1.0, 4.0)])
    assert np.all(fits.converged & (fits.dual <= optima) & (optima <= fits.primal))
    found = jax.vmap(jssvm.predict, (0, None))(fits, inputs | {"count": np.full(20, 3)})
    top_three = (-X @ np.asarray(fits.weights)).argsort().argsort() < 3
    np.testing.assert_array_equal(found["a"], top_three[..., :2])
    np.testing.assert_array_equal(found["b"], top_three[..., None, 2:])


def test_cross_validation_measures_the_fraction_of_wrong_indicators():
    problem = jssvm.Problem(two_of_five, X, Y, like=LIKE, sample_weight=np.arange(20) < 4)
    found = jssvm.cross_validate(problem, Cs=[10.0], folds=4, tol=1e-3)
    others = ((np.arange(20) < 4) & (np.arange(20) != row) for row in range(4))
    fits = [jssvm.solve(problem.replace(C=10.0, sample_weight=weight)) for weight in others]
    losses = [np.mean(jssvm.predict(fit, X)[row] != Y[row]) for row, fit in enumerate(fits)]
    np.testing.assert_allclose(np.sort(found.losses[:, 0]), np.sort(losses), atol=1e-6)


def test_the_hinge_and_its_gradient():
    def hinge(scores, y):
        return jssvm.hinge_loss(
            jssvm.structure({"s": scores}, lambda s: {"s": best(s["s"])}), {"s": y}
        )

    scores = np.random.default_rng(1).normal(size=(20, 5))
    violations = (Y[:, None] != PAIRS).mean(2) + np.einsum("nl,nyl->ny", scores, PAIRS - Y[:, None])
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(hinge)))(scores, Y)
    np.testing.assert_allclose(values, violations.max(1), atol=1e-6)
    np.testing.assert_array_equal(slopes, PAIRS[violations.argmax(1)] - Y)


def test_without_the_users_word_there_is_no_upper_bound():
    problem = jssvm.Problem(lambda w, x: jssvm.structure(x @ w, best), X, Y, like=LIKE, C=10.0)
    solution = jssvm.solve(problem)
    assert (solution.status, solution.primal) == ("uncertified", np.inf)
    assert 0.99 * optimum() < solution.dual <= optimum()


def test_an_argmax_that_is_wrongly_called_exact_is_found_out():
    def rough(w, x):
        return jssvm.structure(x @ w, lambda scores: best(scores.round()), exact=True)

    problem = jssvm.Problem(rough, X, Y, like=LIKE, C=10.0)
    with pytest.raises(ValueError, match="exact=False"):
        jssvm.solve(problem)
    found = jssvm.fit(problem)
    assert found.primal == np.inf and not found.converged


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda make: make(Y.argmax(1)), "indicators in the shapes"),
        (lambda make: make({"y": Y}), "form of the scores|indicators"),
        (lambda make: make(2 * Y), "label 2"),
        (lambda make: make(Y, oracle="relaxed"), "its own argmax"),
        (lambda make: make(Y, loss="f1"), "Hamming"),
        (lambda make: jssvm.solve(make(Y), solver="m3n"), "frank_wolfe"),
        (
            lambda make: jssvm.solve(
                jssvm.Problem(lambda w, x: jssvm.structure(x @ w, jnp.argmax), X, Y, like=LIKE)
            ),
            "argmax's answer",
        ),
    ],
)
def test_misuse_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(functools.partial(jssvm.Problem, two_of_five, X, like=LIKE))
