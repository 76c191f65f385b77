"""Known labels, top-k, marginals, forbidden transitions and costs, against brute force."""

import numpy as np
import pandas as pd
import pytest

import jssvm
from jssvm.estimators import ChainSSVM, GraphSSVM, MultiLabelSSVM
from tests.estimators.samples import DATA, all_scores, chains, fitted, states_of, table


def scores_under_known(kind):
    """The model, its inputs, some known labels, and each example's allowed labellings."""
    model, (X, y) = fitted(kind), DATA[kind]()
    if kind is MultiLabelSSVM:
        known = np.random.default_rng(0).integers(-1, 2, y.shape)
        allowed = [[{0, 1} if given < 0 else {given} for given in row] for row in known]
    else:
        known = [[None, "O", {"B-X", "I-X"}, np.nan][: len(row)] for row in y]
        allowed = [[{0, 1, 2}, {2}, {0, 1}, {0, 1, 2}]] * len(y)
    scores = [
        {y: s for y, s in all_scores(model, x).items() if all(map(set.__contains__, sets, y))}
        for x, sets in zip(X, allowed, strict=True)
    ]
    return model, X, known, scores


@pytest.mark.parametrize("kind", DATA)
def test_prediction_is_the_best_labelling_that_known_allows(kind):
    model, X, known, scores = scores_under_known(kind)
    found, proved = model.predict(X, known=known, return_proved=True)
    assert [states_of(model, y) for y in found] == [max(s, key=s.get) for s in scores]
    assert proved.all()


@pytest.mark.parametrize("kind", DATA)
def test_top_k_lists_each_labelling_once_whatever_the_padding(kind):
    model, X, known, scores = scores_under_known(kind)
    for found, expected in zip(model.predict_top_k(X, 5, known=known), scores, strict=True):
        best = sorted(expected, key=expected.get, reverse=True)[:5]
        assert [states_of(model, y) for y, _ in found] == best
        assert [s for _, s in found] == pytest.approx([expected[y] for y in best], abs=1e-4)


@pytest.mark.parametrize("kind", DATA)
def test_marginals_and_max_marginals(kind):
    model, X, known, scores = scores_under_known(kind)
    answers = model.predict_marginals(X, known=known), model.decision_function(X, known=known)
    for marginals, margins, expected in zip(*answers, scores, strict=True):
        values = np.array(list(expected.values()))
        has = np.array(list(expected))[:, :, None] == np.arange(3)
        sums = np.tensordot(np.exp(values) / np.exp(values).sum(), has, 1)
        maxima = np.where(has, values[:, None, None], -np.inf).max(0)
        if kind is MultiLabelSSVM:
            sums, maxima = sums[:, 1], maxima[:, 1] - maxima[:, 0]
        np.testing.assert_allclose(marginals, sums, atol=1e-5)
        np.testing.assert_allclose(margins, maxima, atol=1e-4)


def test_a_long_path_of_labels_gets_exact_marginals():
    """Strong edges carry evidence further than LBP's default iterations would."""
    X, Y = table(labels=80)
    model = MultiLabelSSVM(C=100.0, edges=[(u, u + 1) for u in range(79)], tol=0.5).fit(X, Y)
    weights = model.predictor_.weights
    weights = weights._replace(node=0.01 * weights.node, edge=np.full(79, 12, np.float32))
    weights.node[-1] -= np.r_[6, np.full(78, 12), 6]
    object.__setattr__(model.predictor_, "weights", weights)
    known = np.full(Y.shape, -1)
    known[:, 0] = 1

    def by_recursion(reduce):
        node = (X[0] @ model.coef_.T + model.intercept_)[:, None] * [0, 1]
        node[0, 0], pair = -np.inf, np.array([[0, 0], [0, 12.0]])
        forward, backward = np.zeros((2, 80, 2))
        for t in range(1, 80):
            forward[t] = reduce((forward[t - 1] + node[t - 1])[:, None] + pair)
            backward[-t - 1] = reduce((backward[-t] + node[-t])[:, None] + pair)
        return np.diff(forward + node + backward)[:, 0]

    odds = by_recursion(np.logaddexp.reduce)
    marginals = model.predict_marginals(X, known=known)[0]
    np.testing.assert_allclose(marginals, 1 / (1 + np.exp(-odds)), atol=1e-3)
    margins = model.decision_function(X, known=known)[0]
    np.testing.assert_allclose(margins, by_recursion(np.maximum.reduce), atol=1e-3)
    with pytest.raises(ValueError, match="at most 2.26 labellings"):
        model.predict_top_k(X, 2)


def test_known_may_name_only_some_labels():
    X, Y = table()
    model = MultiLabelSSVM(C=100.0).fit(X, pd.DataFrame(Y, columns=["a", "b", "c"]))
    known = pd.DataFrame({"c": pd.array([True, pd.NA] * 16, "boolean")})
    found = model.predict(X, known=known)
    assert found[::2, 2].all() and np.array_equal(found[1::2], model.predict(X)[1::2])
    with pytest.raises(ValueError, match="column 'd', which is not a label"):
        model.predict(X, known=known.assign(d=1))


def objective(model, X, y, loss, allowed=lambda labelling: True):
    slacks = []
    for x, labels in zip(X, y, strict=True):
        scores, truth = all_scores(model, x), states_of(model, labels)
        worst = max(s + loss(truth, other) for other, s in scores.items() if allowed(other))
        slacks.append(worst - scores[truth])
    edge = model.transition_ if isinstance(model, ChainSSVM) else model.edge_coef_
    norm = sum(np.sum(part**2) for part in (model.coef_, model.intercept_, edge))
    return norm / 2 + model.C * np.mean(slacks)


def test_costs_of_labels_enter_the_objective():
    X, Y = table()
    cost, missed = np.array([1.0, 2.0, 0.5]), np.array([4.0, 1.0, 1.0])
    loss = jssvm.Hamming(cost=cost, false_negative=missed)
    model = MultiLabelSSVM(C=10.0, loss=loss, edges="tree").fit(X, Y)

    def price(truth, other):
        return np.mean(np.not_equal(truth, other) * cost * np.where(truth, missed, 1))

    assert model.dual_ <= objective(model, X, Y, price) <= model.primal_
    assert model.status_ == "converged" and len(model.edges_) == 2


def test_bio_and_costs_of_classes_hold_in_training_and_prediction():
    X, y = chains()
    cost = np.array([3.0, 1.0, 0.5])
    model = ChainSSVM(C=10.0, forbidden="bio", loss=jssvm.Hamming(cost=cost)).fit(X, y)

    def valid(states):
        return (2, 1) not in zip((2, *states), states, strict=False)

    def price(truth, other):
        return np.mean(np.not_equal(truth, other) * cost[list(truth)])

    assert model.dual_ <= objective(model, X, y, price, valid) <= model.primal_
    tempting = [x + [0, 3, 0, 0] for x in X]
    free = [[None] * len(x) for x in X]
    for x, found in zip(tempting, model.predict(tempting, known=free), strict=True):
        scores = all_scores(model, x)
        assert states_of(model, found) == max(filter(valid, scores), key=scores.get)
    free[2] = ["O", "I-X"]
    for ask in (model.predict, model.predict_marginals, model.decision_function):
        with pytest.raises(ValueError, match="example 2 has no allowed labelling"):
            ask(X, known=free)


def test_score_averages_over_examples_and_counts_an_unseen_class_as_wrong():
    model, (X, _) = fitted(GraphSSVM), DATA[GraphSSVM]()
    y = [row.tolist() for row in model.predict(X)]
    y[2][0] = "new"
    assert model.score(X, y) == pytest.approx(1 - 0.5 / 8)
    assert model.score(X, y, sample_weight=np.eye(8)[2]) == pytest.approx(0.5)
