"""Requests of any size share a few programs, and an answer depends on its example alone."""

import concurrent.futures
import contextlib
import pickle

import jax
import numpy as np
import pytest
import scipy.sparse
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

from jssvm import features, inference
from jssvm.estimators import (
    ChainCRF,
    ChainPerceptron,
    ChainSSVM,
    GraphSSVM,
    MulticlassSVM,
    MultiLabelSSVM,
)
from jssvm.estimators.inputs.node_features import node_counts
from jssvm.models import Chain, MultiLabel, Weights
from jssvm.prediction import Predictor, blocks
from jssvm.prediction.questions import Decode

WIDTH, STATES = 5, 3
_COMPILED = []
jax.monitoring.register_event_duration_secs_listener(
    lambda name, *_, **__: name.endswith("/backend_compile_duration") and _COMPILED.append(name)
)


@contextlib.contextmanager
def compiling_at_most(most):
    before = len(_COMPILED)
    yield
    assert len(_COMPILED) - before <= most


def rows(rng, count):
    return rng.normal(size=(count, WIDTH))


def sparse_rows(rng, count):
    return scipy.sparse.csr_array(rows(rng, count) * (rng.random((count, WIDTH)) < rng.random()))


def sequences(make):
    return lambda rng, count: [make(rng, length) for length in rng.integers(1, 17, count)]


def named(rng, length):
    return [{"word": f"w{word}"} for word in rng.integers(40, size=length)]


def with_edge_features(rng, length):
    return rows(rng, length), rng.normal(size=(length - 1, 2))


def ring(rng, nodes):
    nodes = 3 + nodes % 4
    return rows(rng, nodes), np.c_[np.arange(nodes), np.roll(np.arange(nodes), 1)]


CASES = {
    "labels": (MultiLabelSSVM, rows),
    "sparse labels": (MultiLabelSSVM, sparse_rows),
    "classes": (MulticlassSVM, sparse_rows),
    "chain": (ChainSSVM, sequences(rows)),
    "named": (ChainCRF, sequences(named)),
    "sparse chain": (ChainPerceptron, sequences(sparse_rows)),
    "edge features": (ChainSSVM, sequences(with_edge_features)),
    "graph": (GraphSSVM, sequences(ring)),
}


def with_random_weights(case):
    """The estimator as `fit` leaves it, without the cost of compiling a solver."""
    (kind, make), rng = CASES[case], np.random.default_rng(0)
    estimator = kind()
    inputs = estimator._inputs(make(rng, 20), reset=True)
    if kind is MultiLabelSSVM:
        y = rng.integers(2, size=(20, 4))
    elif kind is MulticlassSVM:
        y = np.arange(20) % STATES
    else:
        y = [np.arange(count) % STATES for count in node_counts(inputs)]
    model = estimator._model(inputs, estimator._states(y, inputs, reset=True), None)
    zeros = model.zeros(estimator.n_features_in_ + 1)
    weights = Weights(*(rng.normal(size=part.shape).astype(part.dtype) for part in zeros))
    estimator.predictor_ = Predictor(model, weights, intercept=True)
    return estimator, make


QUESTIONS = {
    "predict": lambda model, X, known: model.predict(X, known=known),
    "max-marginals": lambda model, X, known: model.decision_function(X, known=known),
    "marginals": lambda model, X, known: model.predict_marginals(X, known=known),
    "top-k": lambda model, X, known: [
        [score for _, score in best] for best in model.predict_top_k(X, 3, known=known)
    ],
}


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("case", CASES)
def test_requests_of_one_size_class_share_a_program_and_answer_alike(case, question):
    (model, make), ask = with_random_weights(case), QUESTIONS[question]
    rng = np.random.default_rng(1)
    X = make(rng, 300)
    labels = model.predict(X)
    on_host = question == "predict" and case in ("classes", "chain", "named", "sparse chain")
    with compiling_at_most(0 if on_host else 1):
        expected = ask(model, X, None)
        for count in (1, 2, 37, 301):
            some = rng.integers(300, size=count)
            picked = [X[i] for i in some] if isinstance(X, list) else X[some]
            for found, i in zip(ask(model, picked, None), some, strict=True):
                np.testing.assert_array_equal(found, expected[i])
        ask(model, X, labels)


def test_chains_of_all_lengths_take_a_few_programs_and_tagging_takes_none():
    (model, _), rng = with_random_weights("chain"), np.random.default_rng(2)
    requests = [[rows(rng, n) for n in rng.integers(0, 129, size)] for size in range(1, 30)]
    with compiling_at_most(0):
        labels = [y for X in requests for y in model.predict(X)]
    with compiling_at_most(3):
        margins = [y for X in requests for y in model.decision_function(X)]
    for found, best in zip(labels, margins, strict=True):
        np.testing.assert_array_equal(found, best.argmax(axis=1))


def test_the_host_and_the_device_tag_alike():
    rng, model = np.random.default_rng(3), Chain(STATES, forbidden=((-1, 1), (2, 1), (0, 0)))
    predictor = Predictor(model, Weights(*(rng.normal(size=w.shape) for w in model.zeros(WIDTH))))
    X = [rows(rng, length) for length in rng.integers(0, 17, 200)]
    allowed = [rng.random((len(x), STATES)) < [0.7, 0.7, 1] for x in X]
    host = predictor.decode(X, "auto", allowed=allowed)
    device = predictor.run(Decode("auto"), X, allowed=allowed)
    assert host.keys() == device.keys()
    for name in host:
        assert all(map(np.array_equal, host[name], device[name])), name
    for i in range(30):
        alone = predictor.decode(X[i : i + 1], "auto", allowed=allowed[i : i + 1])
        assert all(np.array_equal(alone[name][0], device[name][i]) for name in device)
    with pytest.raises(ValueError, match="example 0 has no allowed labelling"):
        predictor.decode([rows(rng, 2)], "auto", allowed=[np.eye(STATES, dtype=bool)[[2, 1]]])


def test_a_chain_too_long_for_the_host_is_decoded_among_short_ones():
    (model, _), rng = with_random_weights("chain"), np.random.default_rng(4)
    X = [rows(rng, length) for length in (3, 5000, 7)]
    for x, found in zip(X, model.predict(X), strict=True):
        node = x @ model.coef_.T + model.intercept_
        best = node[0]
        for scores in node[1:]:
            best = (best[:, None] + model.transition_).max(axis=0) + scores
        score = node[np.arange(len(x)), found].sum()
        score += model.transition_[found[:-1], found[1:]].sum(dtype=float)
        assert score == pytest.approx(best.max(), abs=1e-3)


def test_threads_share_one_program_and_get_their_own_answers():
    (model, make), rng = with_random_weights("labels"), np.random.default_rng(5)
    model.decoder = inference.Oracle("lbp", iterations=7)  # which no other test has compiled
    requests = [make(rng, count) for count in rng.integers(1, 400, 32)]
    with compiling_at_most(1), concurrent.futures.ThreadPoolExecutor(8) as pool:
        found = list(pool.map(model.predict, requests))
    assert all(map(np.array_equal, found, map(model.predict, requests)))


def test_a_program_that_leaves_the_cache_is_freed():
    (model, make), backend = with_random_weights("labels"), jax.devices()[0].client
    model.decoder = lambda mrf: inference.greedy(mrf)
    blocks._program.cache_clear()
    model.predict(make(np.random.default_rng(6), 3))
    held = len(backend.live_executables())
    blocks._program.cache_clear()
    assert len(backend.live_executables()) == held - 1


def test_a_pickle_holds_nothing_that_prediction_cached():
    model, make = with_random_weights("labels")
    before = pickle.dumps(model)
    model.predict(make(np.random.default_rng(7), 3))
    assert pickle.dumps(model) == before


KERNELS = {
    "rbf": (features.Kernel("rbf", gamma=0.3), lambda a, b: rbf_kernel(a, b, gamma=0.3)),
    "poly": (
        features.Kernel("poly", degree=2, gamma=0.5, coef0=1),
        lambda a, b: polynomial_kernel(a, b, degree=2, gamma=0.5, coef0=1),
    ),
    "function": (features.Kernel(rbf_kernel), rbf_kernel),
}


@pytest.mark.parametrize("make_support", [rows, sparse_rows])
@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_takes_any_rows_in_one_shape(name, make_support):
    (kernel, reference), rng = KERNELS[name], np.random.default_rng(8)
    support, node = make_support(rng, 23), rng.normal(size=(23, 4))
    predictor = Predictor(MultiLabel(4), Weights(node, np.zeros(6)), True, kernel, support)
    predictor.node_scores(rows(rng, 9))
    with compiling_at_most(0):
        for X in (rows(rng, 1), sparse_rows(rng, 70), rows(rng, 200)):
            found = predictor.node_scores(X)
            np.testing.assert_allclose(found, (reference(X, support) + 1) @ node, atol=1e-3)
            np.testing.assert_array_equal(predictor.node_scores(X[::-1])[::-1], found)


@pytest.mark.parametrize("kind", [features.Nystroem, features.Fourier])
def test_a_feature_map_takes_any_rows_in_one_shape(kind):
    rng = np.random.default_rng(9)
    mapping = kind(components=23).fit(KERNELS["rbf"][0], rows(rng, 50))
    X, node = rows(rng, 100), rng.normal(size=(24, 4))
    expected = mapping(X) @ node[:-1] + node[-1]
    predictor = Predictor(MultiLabel(4), Weights(node, np.zeros(6)), True, feature_map=mapping)
    with compiling_at_most(1):
        for count in (1, 7, 100):
            np.testing.assert_allclose(
                predictor.node_scores(X[:count]), expected[:count], atol=1e-3
            )
