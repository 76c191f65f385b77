"""Graphs with few labelled nodes, whose edges get one reward for agreeing."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

import jssvm
from experiments.applications.partial_labels import planted_partition
from jssvm.estimators import GraphSSVM
from jssvm.selection.agreement import one_reward_explains

NODES, LABELLED, TOL = 600, 90, 0.01  # one size throughout, so that little is compiled


def few_labels(alike, labelled=LABELLED):
    graph, y = planted_partition(NODES, seed=0, alike=alike, width=4)
    return graph, y, np.where(np.arange(NODES) < labelled, y, None)


GRAPH, Y, KNOWN = few_labels(0.85)


def right(found, y=Y):
    return np.mean(found[LABELLED:] == y[LABELLED:])


def logistic(graph, y):
    return right(LogisticRegression().fit(graph[0][:LABELLED], y[:LABELLED]).predict(graph[0]), y)


@pytest.fixture(scope="module")
def svm():
    return GraphSSVM(C="auto", cv=3, tol=TOL).fit([GRAPH], [KNOWN])


def test_the_edges_carry_few_labels_far(svm):
    [given], [free] = svm.predict([GRAPH], known=[KNOWN]), svm.predict([GRAPH])
    assert min(right(given), right(free)) > logistic(GRAPH, Y) + 0.25
    assert np.array_equal(given[:LABELLED], Y[:LABELLED])
    assert svm.agreement_ > 0 and svm.decoder_ == "lbp"
    np.testing.assert_allclose(svm.edge_coef_, svm.agreement_ * np.eye(3), rtol=1e-6)


def test_the_certificate_is_that_of_the_labelled_nodes_alone(svm):
    given = clone(svm).set_params(C=5.0, agreement=0.5).fit([GRAPH], [KNOWN])
    scores = GRAPH[0][:LABELLED] @ given.coef_.T + given.intercept_
    truth = np.eye(3)[Y[:LABELLED]]
    slacks = (scores + 1 - truth).max(axis=1) - (scores * truth).sum(axis=1)
    objective = (np.sum(given.coef_**2) + np.sum(given.intercept_**2)) / 2 + 5 * slacks.mean()
    assert given.status_ == "converged" and given.agreement_ == 0.5
    assert given.primal_ == pytest.approx(objective, rel=1e-4)
    assert (1 - TOL) * given.primal_ <= given.dual_ <= objective


def test_edges_that_say_nothing_get_no_reward(svm):
    graph, y, known = few_labels(1 / 3)
    fitted = clone(svm).fit([graph], [known])
    assert fitted.agreement_ == 0 and not fitted.offsets_.any()
    assert right(fitted.predict([graph])[0], y) > logistic(graph, y) - 0.03


def test_edges_between_unlike_classes_get_a_negative_reward(svm):
    graph, y, known = few_labels(0.01)
    fitted = clone(svm).fit([graph], [known])
    assert fitted.agreement_ < 0
    assert right(fitted.predict([graph], known=[known])[0], y) > logistic(graph, y) + 0.1


def test_a_stored_model_predicts_as_it_did(svm, tmp_path):
    for stored in (jssvm.load(jssvm.save(svm, tmp_path / "m")), pickle.loads(pickle.dumps(svm))):
        assert stored.agreement_ == svm.agreement_
        assert np.array_equal(stored.predict([GRAPH])[0], svm.predict([GRAPH])[0])


def test_a_refit_keeps_nothing_that_only_the_last_fit_chose(svm):
    options = {"C": 5.0, "agreement": 0.5}
    fresh = clone(svm).set_params(**options).fit([GRAPH], [KNOWN])
    again = pickle.loads(pickle.dumps(svm)).set_params(warm_start=True, **options)
    with pytest.warns(UserWarning, match="nothing to carry over") as caught:
        again.fit([GRAPH], [KNOWN])
    assert caught[0].filename == __file__ and hasattr(svm, "scale_")
    assert vars(again).keys() == vars(fresh).keys() and np.array_equal(again.coef_, fresh.coef_)


def test_which_fits_get_one_reward():
    def has_one(graph=GRAPH, y=KNOWN, **options):
        model = GraphSSVM(**options)
        inputs = model._inputs([graph], reset=True)
        return model._has_one_reward(inputs, model._truth([y], inputs, reset=True))

    assert has_one() and has_one(y=Y, C=1.0, agreement=0.5)
    assert not any(
        has_one(**option)
        for option in ({"C": 1.0}, {"C": [1, 3]}, {"agreement": None}, {"hidden_states": 2})
    )
    assert not has_one(y=Y) and not has_one(y=few_labels(0.85, 500)[2])
    assert not has_one((*GRAPH, np.ones((len(GRAPH[1]), 1))))
    # Along this path each class is followed by the next, which only a table can say.
    path = np.zeros((NODES, 1)), np.c_[np.arange(NODES - 1), np.arange(1, NODES)]
    shown = np.random.default_rng(0).random(NODES) < 0.4
    assert not has_one(path, np.where(shown, np.arange(NODES) % 5, None))


def test_one_reward_explains_agreement_among_classes_of_any_sizes():
    assert one_reward_explains(np.array([[9700, 5, 5], [5, 200, 0], [5, 0, 100]]))
    assert one_reward_explains(500 * (1 - np.eye(4)))
    assert one_reward_explains(np.roll(np.eye(4), 1, axis=1))  # too few pairs to show a pattern
    assert not one_reward_explains(50 * np.roll(np.eye(4), 1, axis=1))


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"agreement": "much"}, {}, "agreement must be"),
        ({"agreement": -1, "attractive": True}, {}, "agreement must be"),
        ({"agreement": 1, "hidden_states": 2}, {}, "does not go with"),
        ({}, {"X": [(GRAPH[0], [[0, NODES]])]}, "must join two different nodes"),
        ({}, {"node_weight": [-np.ones(NODES)]}, "node_weight must"),
        ({}, {"node_weight": [np.arange(NODES) >= LABELLED]}, "no node has both"),
        ({"C": 1.0, "solver": "none"}, {}, "solver"),
    ],
)
def test_a_fit_that_fails_changes_nothing(svm, options, arguments, message):
    fitted = pickle.loads(pickle.dumps(svm)).set_params(**options)
    with pytest.raises(ValueError, match=message):
        fitted.fit(**{"X": [GRAPH], "y": [KNOWN]} | arguments)
    assert fitted.agreement_ == svm.agreement_
    assert np.array_equal(fitted.predict([GRAPH])[0], svm.predict([GRAPH])[0])


@pytest.mark.slow
def test_the_other_options_apply(svm):
    options = {"scoring": "f1_macro", "probability": True, "class_weight": "balanced"}
    fitted = clone(svm).set_params(attractive=True, cv=KFold(3, shuffle=True, random_state=0))
    names = np.array(["a", "b", "c"])
    known = [{"a", "b"} if y == 0 and i < 10 else names[y] for i, y in enumerate(Y[:LABELLED])]
    fitted.set_params(**options).fit([GRAPH], [known + [None] * (NODES - LABELLED)])
    [chances] = fitted.predict_proba([GRAPH])
    assert right(fitted.predict([GRAPH])[0], names[Y]) > 0.85
    assert chances.max(axis=1).mean() == pytest.approx(right(chances.argmax(axis=1)), abs=0.1)


@pytest.mark.slow
def test_several_graphs_are_held_out_by_their_groups_and_a_refit_forgets_the_reward(svm):
    graphs, Ys = zip(*(planted_partition(NODES, seed, width=4) for seed in range(3)), strict=True)
    known = [np.where(np.arange(NODES) < LABELLED // 3, y, None) for y in Ys]
    fitted = clone(svm).fit(graphs, known, groups=[0, 1, 2])
    new, y = planted_partition(NODES, 3, width=4)
    assert fitted.score([new], [y]) > 0.85
    fitted.set_params(C=1.0, tol=0.5).fit([(new[0][:3], [[0, 1]])], [[0, 1, 2]])
    assert not hasattr(fitted, "agreement_") and fitted.decoder_ == "exact"
