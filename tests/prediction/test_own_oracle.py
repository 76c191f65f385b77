"""A model that was trained with a user's oracle is decoded with it."""

import pickle

import jax.numpy as jnp
import numpy as np
import pytest

import jssvm
from jssvm.estimators import MultiLabelSSVM
from jssvm.inference import Inference
from tests.estimators.samples import table

X = table()[0]
Y = (np.argsort(np.argsort(np.c_[X, -X.sum(axis=1)])) >= 2).astype(int)


def three_on(mrf):
    """Exact, for labels without edges of which exactly three are on."""
    labels = (jnp.argsort(jnp.argsort(-mrf.node)) < 3).astype(jnp.int32)
    return Inference(labels, mrf.indicators(labels), mrf.score(labels), mrf.score(labels))


def has_three(labels):
    return bool((np.sum(labels, axis=1) == 3).all())


def estimator(**options):
    return MultiLabelSSVM(**{"edges": "none", "oracle": three_on, "C": 1.0, "tol": 0.05} | options)


@pytest.fixture(scope="module")
def problem():
    return jssvm.Problem(jssvm.models.MultiLabel(5, edges="none"), X, Y, oracle=three_on, C=1.0)


def test_predict(problem):
    solution = jssvm.solve(problem, tol=0.05)
    assert has_three(jssvm.predict(solution, X))
    assert not has_three(jssvm.predict(solution, X, decoder="exact"))


def test_cross_validate(problem):
    default, own, exact = (
        jssvm.cross_validate(problem, Cs=[1.0], folds=2, **decoder).losses.tolist()
        for decoder in ({}, {"decoder": three_on}, {"decoder": "exact"})
    )
    assert default == own != exact


def test_an_estimator_and_its_pickle():
    model = pickle.loads(pickle.dumps(estimator().fit(X, Y)))
    assert model.decoder_ == "function" and has_three(found := model.predict(X))
    assert model.score(X, Y) == pytest.approx(np.mean(found == Y))
    assert has_three(model.predict(X, min_labels=1))
    assert not has_three(model.set_params(decoder="exact").predict(X))
    assert model.set_params(decoder="auto", oracle="greedy").fit(X, Y).decoder_ == "exact"


@pytest.mark.parametrize(
    "options", [{"C": [1.0]}, {"C": "auto"}, {"C": [1.0], "scoring": "hamming"}]
)
def test_an_estimators_search(options):
    default, own, exact = (
        estimator(cv=2, decoder=decoder, **options).fit(X, Y).cv_results_.losses.tolist()
        for decoder in ("auto", three_on, "exact")
    )
    assert default == own != exact


def test_a_scorer_sees_the_oracles_answers_where_there_are_no_edges():
    seen = []

    def scorer(model, X, y):
        seen.append(has_three(model.predict(X)))
        return 0.0

    estimator(C=[1.0], cv=2, scoring=scorer).fit(X, Y)
    assert seen and all(seen)
