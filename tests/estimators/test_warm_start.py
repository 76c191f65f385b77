"""A warm start on other data: what it carries, and that its bounds stay true."""

import pickle

import numpy as np
import pytest

import jssvm
from jssvm.estimators import ChainSSVM, GraphSSVM, MultiLabelSSVM
from jssvm.estimators.fitting.renaming import Renaming, snapshot
from jssvm.models import Chain, Graph, MultiLabel
from jssvm.models.base import Weights
from jssvm.prediction import Predictor
from jssvm.solvers import FrankWolfe
from tests.solvers import reference

pytestmark = pytest.mark.filterwarnings("error:warm_start has nothing")
CASE = reference.chains()


def named(X, names="abc"):
    return [[dict(zip(names, row, strict=True)) for row in x] for x in X]


def tagged(Y, tags="KLM"):
    return [[tags[state] for state in y] for y in Y]


def tagger(solver="frank_wolfe", **options):
    return ChainSSVM(C=10.0, tol=1e-3, solver=solver, warm_start=True, **options)


@pytest.fixture(scope="module")
def first():
    return tagger().fit(named(CASE.inputs), tagged(CASE.labels))


def assert_true_bounds(model, X, y):
    inputs = model._inputs(X, reset=False)
    states = model._states(y, inputs, reset=False)

    def dense(x):
        if isinstance(x, tuple):
            return dense(x[0]), *x[1:]
        return np.c_[x.toarray() if hasattr(x, "toarray") else x, np.ones(x.shape[0])]

    case = reference.Case(model.predictor_.model, list(map(dense, inputs)), states)
    optimum = case.optimum(C=model.C)
    assert model.status_ == "converged"
    assert model.dual_ <= optimum * (1 + 1e-6) and optimum <= model.primal_ * (1 + 1e-6)


def test_examples_are_recognised_wherever_they_stand(first):
    order = np.random.default_rng(0).permutation(len(CASE.labels))
    X, y = named([CASE.inputs[i] for i in order]), tagged([CASE.labels[i] for i in order])
    warm = snapshot(first).set_params(tol=2e-3).fit(X, y)
    assert warm.n_iter_ == 1 < first.n_iter_
    assert warm.coef_ == pytest.approx(first.coef_, abs=0.02)
    assert_true_bounds(warm, X, y)


def test_a_feature_and_a_class_may_come_and_go(first):
    """Class K and feature "a" become Z and "z", so that all the others move."""
    X, y = named(CASE.inputs, "zbc"), tagged(CASE.labels, "ZLM")
    warm = snapshot(first).fit(X, y)
    assert_true_bounds(warm, X, y)


def test_corrected_labels_lose_their_constraints(first):
    X, y = named(CASE.inputs), tagged([x.argmax(axis=1) for x in CASE.inputs])
    assert_true_bounds(snapshot(first).fit(X, y), X, y)


def test_it_warns_when_nothing_can_be_carried(first):
    X, y = named(CASE.inputs), tagged(CASE.labels)
    with pytest.warns(UserWarning, match="no weight of the last fit"):
        snapshot(first).fit(named(CASE.inputs, "zyx"), tagged(CASE.labels, "ZYX"))
    with pytest.warns(UserWarning, match="frank_wolfe needs the dual variables"):
        pickle.loads(pickle.dumps(first)).fit(X, y)
    costly = snapshot(first)
    with pytest.warns(UserWarning, match="same labels and loss"):
        costly.set_params(loss=jssvm.Hamming(cost=5)).fit(X, y)
        costly.set_params(loss="hamming").fit(X[::-1], y[::-1])
    assert_true_bounds(costly, X, y)


def described(kind, names, outputs, **fitted):
    estimator = kind()
    vars(estimator).update(fitted, feature_names_in_=list(names), n_features_in_=len(names))
    estimator.classes_ = np.array(list(outputs))
    return estimator


def test_weights_go_by_name():
    node, edge = np.arange(1.0, 7).reshape(3, 2), np.array([[[7.0, 8], [9, 10]]])
    predictor = Predictor(Chain(2, edge_features=1), Weights(node, edge), True)
    before = described(ChainSSVM, "bc", "KM", predictor_=predictor)
    after = described(ChainSSVM, "ab", "KLM")
    found = Renaming.between(before, after, Chain(3, edge_features=1))(predictor.weights)
    assert found.node.tolist() == [[0, 0, 0], [1, 0, 2], [5, 0, 6]]
    assert found.edge.tolist() == [[[7, 0, 8], [0, 0, 0], [9, 0, 10]]]

    before.predictor_ = Predictor(Graph(2, attractive=True), Weights(node, np.ones(1)), True)
    renaming = Renaming.between(before, after, Graph(3, attractive=True))
    assert renaming(before.predictor_.weights).edge.tolist() == [1]

    predictor = Predictor(MultiLabel(2), Weights(node, np.array([7.0])), True)
    before = described(MultiLabelSSVM, "bc", "01", predictor_=predictor, label_names_=["u", "v"])
    after = described(MultiLabelSSVM, "cb", "012", label_names_=["v", "w", "u"])
    found = Renaming.between(before, after, MultiLabel(3))(predictor.weights)
    assert found.node.tolist() == [[4, 0, 3], [2, 0, 1], [6, 0, 5]]
    assert found.edge.tolist() == [0, 7, 0]


@pytest.mark.slow
@pytest.mark.parametrize("solver", [FrankWolfe(set_size=3), "cutting_plane"])
def test_more_examples_and_classes_with_another_solver(first, solver):
    X = [*named(CASE.inputs), [{"a": 1.0, "aa": 2.0}, {"b": 1.0}]]
    y = [*tagged(CASE.labels), ["A", "K"]]
    warm = snapshot(first).set_params(solver=solver).fit(X, y)
    assert warm.history_["dual"][0] > 0.8 * warm.dual_
    assert_true_bounds(warm, X, y)


@pytest.mark.slow
def test_a_pair_that_is_now_forbidden_drops_the_constraints():
    y = tagged([np.sort(y) for y in CASE.labels])
    model = tagger().fit(CASE.inputs, y)
    with pytest.warns(UserWarning, match="nothing to carry"):
        model.set_params(forbidden=[("M", "K"), ("L", "K")]).fit(CASE.inputs, y)
    assert_true_bounds(model, CASE.inputs, y)
    assert_true_bounds(model.set_params(forbidden=None).fit(CASE.inputs, y), CASE.inputs, y)


@pytest.mark.slow
def test_edges_that_were_changed_in_place_lose_their_constraints():
    case = reference.graphs(forest=True, edge_features=1)
    model = GraphSSVM(C=10.0, tol=1e-3, solver="frank_wolfe", warm_start=True)
    model.fit(case.inputs, case.labels)
    for _, _, features in case.inputs[:4]:
        features *= -5
    assert_true_bounds(model.fit(case.inputs, case.labels), case.inputs, case.labels)
