"""Segments against enumeration, and their training against a generic QP solver."""

import itertools
import pickle

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

import jssvm
from jssvm import inference
from jssvm.estimators import ChainCRF, ChainSSVM
from tests.inference import reference as ref
from tests.solvers.reference import dual_optimum, simplex
from tests.structures import segments

BEST = 6
C, TOL = 10.0, 1e-3


@pytest.fixture(
    scope="module",
    params=[{"joins": segments.BIO}, pytest.param({"longest": 2}, marks=pytest.mark.slow)],
    ids=["chunks", "runs"],
)
def cases(request):
    """Chains with padding and forbidden scores: all labellings, their scores, and the answers."""

    def answer(chain):
        return {
            "best": chain.oracle(chain),
            "top": inference.top_k(chain, BEST),
            "maxima": inference.max_marginals(chain),
            "total": inference.log_partition(chain),
            "marginals": chain.of_states(inference.marginals(chain)),
        }

    styles = ("normal", "ties", "forbidden", "hard")
    chains = ref.sample(segments.random_chain, 10, styles, padded=True, **request.param)
    labels = segments.all_labellings(chains[0])
    return [
        (chain, labels, segments.score(chain, labels), found)
        for chain, found in ref.solve_all(answer, chains)
    ]


def test_decoding_is_exact(cases):
    for chain, _, scores, found in cases:
        assert segments.score(chain, [found["best"]]) == pytest.approx(scores.max(), abs=1e-5)


def test_the_k_best_differ_and_have_the_best_scores(cases):
    for chain, _, scores, found in cases:
        labels, given = found["top"]
        np.testing.assert_allclose(given, np.sort(scores)[::-1][:BEST], atol=1e-5)
        labels, given = labels[given > -np.inf], given[given > -np.inf]
        np.testing.assert_allclose(segments.score(chain, labels), given, atol=1e-5)
        assert len(set(map(tuple, labels))) == len(labels)


def test_marginals_and_max_marginals_are_exact(cases):
    for _, labels, scores, found in cases:
        each = np.where(labels[..., None] == np.arange(3), scores[:, None, None], -np.inf)
        np.testing.assert_allclose(found["maxima"], each.max(axis=0), atol=1e-5)
        assert found["total"] == pytest.approx(logsumexp(scores), abs=1e-5)
        if scores.max() > -np.inf:
            wanted = np.exp(each - logsumexp(scores)).sum(axis=0)
            np.testing.assert_allclose(found["marginals"], wanted, atol=1e-5)


def data(tags):
    """Sequences in which B comes before I, if the tags are those."""
    rng = np.random.default_rng(0)
    y = [[0, 1, 1, 2], [2], [0, 0], [2, 2, 0], [0, 1, 0, 1], [2, 0, 1], [0, 2, 2, 2], [0, 1]]
    X = [np.eye(3)[row] + rng.normal(size=(len(row), 3)) for row in y]
    return X, [np.array(tags)[row] for row in y]


def all_features(model, x, joins):
    """Every allowed labelling, and its Ψ in the order of `weights`."""
    every = np.array(list(itertools.product(range(3), repeat=len(x))))
    if model.forbidden_:
        before = np.c_[np.full(len(every), 2), every[:, :-1]]
        every = every[~np.any((before == 2) & (every == 1), axis=1)]
    psi = []
    for y in every:
        node, pairs, lengths = segments.counts(y, joins, 3, model.length_coef_.shape[1])
        node = np.einsum("trk,td->rkd", node, np.c_[x, np.ones(len(x))])
        psi.append(np.concatenate([node, pairs, lengths.T], axis=None))
    return every, np.array(psi)


def weights(model):
    own = np.c_[model.coef_, model.intercept_]
    parts = own, model.boundary_coef_, model.transition_, model.length_coef_
    return np.concatenate(parts, axis=None)


def constraints(model, X, y, joins):
    for x, tags in zip(X, y, strict=True):
        (every, psi), truth = all_features(model, x, joins), model.classes_.searchsorted(tags)
        loss = np.array([segments.loss(truth, other, joins) for other in every]) / len(x)
        yield loss, psi - psi[(every == truth).all(axis=1)]


def assert_optimal(model, X, y, joins):
    every, w = list(constraints(model, X, y, joins)), weights(model)
    optimum = dual_optimum([simplex(*each) for each in every], np.full(len(y), C / len(y)))
    objective = w @ w / 2 + C * np.mean([np.max(loss + psi @ w) for loss, psi in every])
    assert model.status_ == "converged" and model.primal_ - model.dual_ <= TOL * model.primal_
    assert model.dual_ <= optimum <= objective <= model.primal_ * (1 + 1e-6)


@pytest.fixture(scope="module")
def fitted():
    X, y = data(["a", "b", "c"])
    return ChainSSVM(segments=True, C=C, tol=TOL).fit(X, y), X, y


def test_runs_reach_the_optimum(fitted):
    assert_optimal(*fitted, segments.RUNS)


@pytest.mark.slow
def test_chunks_reach_the_optimum():
    X, y = data(["B-X", "I-X", "O"])
    model = ChainSSVM(segments=True, forbidden="bio", solver="frank_wolfe", C=C, tol=TOL).fit(X, y)
    assert_optimal(model, X, y, segments.BIO)
    assert model.predict_spans(X[:1], known=[["B-X", "B-X", "I-X", "O"]]) == [
        [(0, 1, "X"), (1, 3, "X")]
    ]


def test_a_stored_model_gives_the_best_labelling_that_agrees_with_what_is_known(fitted, tmp_path):
    model, X, _ = fitted
    every, psi = all_features(model, X[0], segments.RUNS)
    scores = psi @ weights(model)
    best, held = every[scores.argmax()], every[np.where(every[:, 1] == 2, scores, -np.inf).argmax()]
    assert list(best) != list(held)
    loaded = jssvm.load(jssvm.save(model, tmp_path / "model"))
    for copy in (loaded, pickle.loads(pickle.dumps(model))):
        assert copy.segments_ and list(copy.predict(X[:1])[0]) == list(model.classes_[best])
        [found] = copy.predict(X[:1], known=[[None, "c", None, None]])
        assert list(found) == list(model.classes_[held])


def test_a_segment_may_be_longer_than_any_in_training(fitted):
    X = [np.tile([0.0, 0.0, 50.0], (15, 1)), np.zeros((0, 3))]
    found, empty = fitted[0].predict_spans(X)
    assert max(end - start for start, end, _ in found) > fitted[0].length_coef_.shape[1]
    assert empty == []


@pytest.mark.slow
def test_the_estimator_ranks_labellings_by_their_scores(fitted):
    model, X, _ = fitted
    every, psi = all_features(model, X[0], segments.RUNS)
    scores = psi @ weights(model)
    [top], [maxima] = model.predict_top_k(X[:1], 3), model.decision_function(X[:1])
    assert [score for _, score in top] == pytest.approx(np.sort(scores)[::-1][:3], abs=1e-5)
    each = np.where(every[..., None] == np.arange(3), scores[:, None, None], -np.inf)
    np.testing.assert_allclose(maxima, each.max(axis=0), atol=1e-5)


@pytest.mark.slow
def test_a_crf_with_segments_minimises_its_own_objective():
    X, y = data(["a", "b", "c"])
    model = ChainCRF(segments=True, C=C, tol=TOL).fit(X, y)
    every = [psi for _, psi in constraints(model, X, y, segments.RUNS)]

    def objective(w):
        value = w @ w / 2 + C * np.mean([logsumexp(psi @ w) for psi in every])
        return value, w + C * np.mean([softmax(psi @ w) @ psi for psi in every], axis=0)

    optimum = minimize(objective, np.zeros_like(weights(model), float), jac=True).fun
    assert model.status_ == "converged"
    assert model.primal_ == pytest.approx(objective(weights(model))[0], rel=1e-4)
    assert model.dual_ <= optimum * (1 + 1e-5) and model.primal_ == pytest.approx(optimum, rel=TOL)


@pytest.mark.slow
def test_with_unknown_tags_the_bound_holds_for_the_best_completions():
    X, y = data(["B-X", "I-X", "O"])
    y = [[None if t == i % 4 else tag for t, tag in enumerate(row)] for i, row in enumerate(y)]
    model = ChainSSVM(segments=True, forbidden="bio", C=C, tol=TOL).fit(X, y)
    w, slack = weights(model), []
    for x, tags in zip(X, y, strict=True):
        truth = np.array([-1 if tag is None else list(model.classes_).index(tag) for tag in tags])
        every, psi = all_features(model, x, segments.BIO)
        loss = np.array([segments.loss(truth, other, segments.BIO) for other in every]) / len(x)
        completions = ((every == truth) | (truth < 0)).all(axis=1)
        slack.append(np.max(loss + psi @ w) - np.max(psi[completions] @ w))
    assert model.primal_ == pytest.approx(w @ w / 2 + C * np.mean(slack), rel=2 * TOL)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"segments": "yes"}, "segments must be True or False"),
        ({"hidden_states": 2}, "segments take no hidden_states"),
        ({"rescaling": "slack"}, 'rescaling="margin"'),
        ({"oracle": "lbp"}, "has its own argmax, so it cannot use .*lbp"),
        ({"solver": "m3n"}, "m3n"),
    ],
)
def test_what_segments_cannot_do_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ChainSSVM(**{"segments": True, "C": C, "tol": TOL} | options).fit(*data([0, 1, 2]))


def test_edge_features_are_refused():
    X, y = data([0, 1, 2])
    with pytest.raises(ValueError, match="segments take no edge features"):
        ChainSSVM(segments=True, C=C, tol=TOL).fit([(x, x[1:]) for x in X], y)
