"""Gradients through a fit, against finite differences of a generic QP solver's answers.

Outside `jit`, the fit, the search for tight constraints and the backward pass are three compiled
programs, which solvers and seeds can share. So only some of the tests add a `jit` around them.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jssvm
from jssvm.features import Kernel
from jssvm.training import gradients
from tests.solvers import reference
from tests.training.test_fit import SOLVERS

STEP = 1e-4  # far above the QP solver's error, and too short to change which constraints are tight


def differences(measures, point):
    """[measures, arguments]: central differences."""
    steps = STEP * np.eye(len(point))
    return np.transpose(
        [np.subtract(measures(point + h), measures(point - h)) / 2 / STEP for h in steps]
    )


def assert_close(found, wanted):
    """Within 2% of each gradient's length."""
    for row, true in zip(np.asarray(found), wanted, strict=True):
        assert np.linalg.norm(row - true) < 0.02 * np.linalg.norm(true)


def scaled(case, scales):
    inputs = (
        [x * scales for x in case.inputs] if isinstance(case.inputs, list) else case.inputs * scales
    )
    return dataclasses.replace(case, inputs=inputs)


def check(case, solver, relaxed, jit=False, **options):
    """Checks the gradients of the optimum and of a random projection of the weights, in C, three
    sample weights and the scale of each feature."""
    count, size = len(case.labels), len(case.psi(0, case.labels[0]))
    direction, rest = np.random.default_rng(0).normal(size=size), np.ones(count - 3)
    point = np.array([10.0, 1.0, 0.5, 2.0, 1.0, 0.7, 1.3])
    signed = reference.flat(options["nonnegative"]) > 0 if "nonnegative" in options else None

    def ours(p):
        problem = scaled(case, p[4:]).problem(
            C=p[0], sample_weight=jnp.append(p[1:4], rest), **options
        )
        found = jssvm.fit(problem, solver=solver, tol=0.02)
        return jnp.stack([found.primal, jnp.append(*found.weights) @ direction])

    def theirs(p):
        optimum, weights = scaled(case, p[4:]).solution(
            relaxed, p[0], np.append(p[1:4], rest), signed
        )
        return optimum, weights @ direction

    jacobian = jax.jit(jax.jacrev(ours)) if jit else jax.jacrev(ours)
    assert_close(jacobian(point), differences(theirs, point))


@pytest.mark.parametrize(
    "solver", [pytest.param(s, marks=() if s == "m3n" else pytest.mark.slow) for s in SOLVERS]
)
def test_labels(solver):
    check(reference.multilabel(), solver, relaxed=True, jit=solver == "m3n")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 4))
@pytest.mark.parametrize("make", [reference.multilabel, reference.chains])
def test_exact_labels_and_chains(make, seed):
    check(make(seed), "auto", relaxed=False, oracle="exact")


@pytest.mark.slow
def test_sign_constraints():
    mask = jssvm.models.Weights(~np.eye(3, dtype=bool), np.ones((3, 3), bool))
    check(reference.chains(), "auto", relaxed=False, jit=True, nonnegative=mask)


@pytest.mark.slow
def test_a_function_as_the_model_and_an_embedding_of_its_inputs():
    case = reference.chains()
    case.inputs, case.labels = case.inputs[::4], case.labels[::4]
    embedding = np.eye(3) + np.random.default_rng(0).normal(size=(3, 3)) / 3
    like, direction = jssvm.models.Weights(*np.zeros((2, 3, 3))), np.cos(np.arange(18))

    def model(w, x):
        return jssvm.chain_mrf(x @ w.node, w.edge)

    def ours(flat):
        inputs = np.array(case.inputs) @ flat.reshape(3, 3)
        found = jssvm.fit(jssvm.Problem(model, inputs, np.array(case.labels), like=like, C=3.0))
        return jnp.stack([found.primal, jnp.append(*found.weights) @ direction])

    def theirs(flat):
        moved = dataclasses.replace(case, inputs=[x @ flat.reshape(3, 3) for x in case.inputs])
        optimum, weights = moved.solution(C=3.0)
        return optimum, weights @ direction

    assert_close(jax.jacrev(ours)(embedding.ravel()), differences(theirs, embedding.ravel()))


@pytest.mark.slow
def test_a_kernel_and_a_sample_weight_of_zero():
    case, kernel = reference.multilabel(), Kernel("poly", degree=2, gamma=1.0)
    point = np.array([0.0, 1.0, 0.8, 1.2])

    def ours(p):
        weight = jnp.append(p[0], jnp.ones(23))
        return jssvm.fit(scaled(case, p[1:]).problem(kernel=kernel, sample_weight=weight)).primal

    def theirs(p):
        X = case.inputs * p[1:]
        squares = dataclasses.replace(case, inputs=np.einsum("ni,nj->nij", X, X).reshape(24, -1))
        return [squares.optimum(relaxed=True, sample_weight=np.append(p[0] + STEP, np.ones(23)))]

    wanted, found = differences(theirs, point), jax.grad(ours)(point)
    assert_close([found], wanted)
    assert found[0] == pytest.approx(wanted[0, 0], rel=0.02)


def test_the_gradient_is_nan_if_the_tight_constraints_are_not_known(monkeypatch):
    monkeypatch.setattr(gradients, "_MOST_STEPS", 2)
    problem = reference.multilabel(count=20).problem()  # a shape that no other test has compiled
    slope = jax.grad(lambda C: jssvm.fit(problem.replace(C=C)).weights.node.sum())(10.0)
    assert np.isnan(slope)
