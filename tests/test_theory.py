import dataclasses
import itertools
import math

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

from jssvm.estimators import ChainSSVM, GraphSSVM, MulticlassSVM, MultiLabelSSVM, MultiOutputSSVM
from jssvm.features import Kernel, Scaling
from jssvm.models.base import Weights
from jssvm.prediction import Predictor
from jssvm.theory import generalization_bound, margin_loss

STATES, WIDTH = 3, 2
TRIANGLE_AND_TAIL = np.array([[0, 1], [1, 2], [2, 0], [2, 3]])


def with_random_weights(estimator, X, y):
    """The estimator as `fit` leaves it, without the cost of compiling a solver."""
    inputs = estimator._inputs(X, reset=True)
    model = estimator._model(inputs, estimator._states(y, inputs, reset=True), None)
    rng = np.random.default_rng(1)
    weights = Weights(*(rng.normal(size=part.shape) for part in model.zeros(WIDTH + 1)))
    estimator.predictor_ = Predictor(model, weights, intercept=True)
    return estimator


def example_set(kind):
    rng = np.random.default_rng(0)
    sizes = [1, 5, 3, 4, 5, 2] * 3
    nodes = [rng.normal(size=(size, WIDTH)) for size in sizes]
    y = [rng.integers(STATES, size=size) for size in sizes]
    graphs = [(x, TRIANGLE_AND_TAIL[(len(x) > TRIANGLE_AND_TAIL).all(axis=1)]) for x in nodes]
    rows = np.array([x[0] for x in nodes])
    estimator, X, y = {
        "chain": (ChainSSVM(C=100.0), nodes, y),
        "edge features": (
            ChainSSVM(C=100.0),
            [(x, rng.normal(size=(len(x) - 1, 2))) for x in nodes],
            y,
        ),
        "graph": (GraphSSVM(C=100.0), graphs, y),
        "multilabel": (MultiLabelSSVM(C=100.0), rows, rng.integers(2, size=(len(rows), 7))),
        "multiclass": (MulticlassSVM(C=100.0), rows, np.array([row[0] for row in y])),
    }[kind]
    return with_random_weights(estimator, X, y), X, y


def all_scores(estimator, x):
    """Every labelling and its score, from the public coefficients."""
    nodes = np.atleast_2d(x[0] if isinstance(x, tuple) else x)
    node = nodes @ estimator.coef_.T + estimator.intercept_
    if isinstance(estimator, MultiLabelSSVM):
        on = np.array(list(itertools.product([0, 1], repeat=node.size)))
        return on, on @ node[0] + np.sum(on @ estimator.edge_coef_ * on, axis=1)
    labellings = np.array(list(itertools.product(range(STATES), repeat=len(node))))
    scores = node[np.arange(len(node)), labellings].sum(axis=1)
    if isinstance(estimator, GraphSSVM):
        terms = [(u, v, estimator.edge_coef_) for u, v in x[1]]
    elif isinstance(x, tuple):
        terms = [(t, t + 1, np.tensordot(f, estimator.transition_, 1)) for t, f in enumerate(x[1])]
    else:
        terms = [(t, t + 1, estimator.transition_) for t in range(len(node) - 1)]
    return labellings, scores + sum(
        table[labellings[:, u], labellings[:, v]] for u, v, table in terms
    )


def by_definition(estimator, X, y, gamma, allowed=lambda labelling: True):
    losses = []
    for x, truth in zip(X, y, strict=True):
        labellings, scores = all_scores(estimator, x)
        scores = np.where(list(map(allowed, labellings)), scores, -np.inf)
        errors = (labellings != truth).sum(axis=1)
        reachable = scores + gamma * errors >= np.max(scores - gamma * errors)
        losses.append(errors[reachable].max() / np.size(truth))
    return np.array(losses)


@pytest.mark.parametrize("kind", ["chain", "edge features", "graph", "multilabel", "multiclass"])
def test_margin_loss_matches_its_definition(kind):
    estimator, X, y = example_set(kind)
    means = []
    for gamma in (0, 0.05, 0.3, 100):
        losses = margin_loss(estimator, X, y, gamma=gamma)
        np.testing.assert_allclose(losses, by_definition(estimator, X, y, gamma))
        means.append(losses.mean())
    assert means[0] == pytest.approx(1 - estimator.score(X, y))
    assert means[0] < means[2] <= means[3] == 1


def test_an_unknown_class_is_always_wrong():
    estimator, X, y = example_set("chain")
    y = [np.r_[row[:-1], 9] for row in y]
    expected = by_definition(estimator, X, y, 0.1)
    np.testing.assert_allclose(margin_loss(estimator, X, y, gamma=0.1), expected)


def test_forbidden_labellings_are_out_of_reach():
    _, X, y = example_set("chain")
    steps = [(1, 1), (1, 2), (2, 1), (2, 2)]
    estimator = with_random_weights(ChainSSVM(C=100.0, forbidden=steps), X, y)
    y = [0 * row for row in y]
    expected = by_definition(estimator, X, y, 100, lambda row: not np.any(row[:-1] * row[1:]))
    assert expected.min() < 1
    np.testing.assert_allclose(margin_loss(estimator, X, y, gamma=100), expected)


def test_a_large_network_is_refused():
    X, y = np.zeros((2, WIDTH)), np.zeros((2, 21), int)
    with pytest.raises(ValueError, match=r"at most 2\^20"):
        margin_loss(with_random_weights(MultiLabelSSVM(C=100.0), X, y), X, y, gamma=1)


def test_the_bound_is_the_formula_of_the_theorem():
    estimator, X, y = example_set("graph")
    options = {"gamma": 0.3, "constant": 2.0, "delta": 0.1, "radius": 5.0}
    bound = generalization_bound(estimator, X, y, **options)
    parts = estimator.coef_, estimator.intercept_, estimator.edge_coef_
    squared_norm = sum(np.sum(part**2) for part in parts)
    logs = math.log(18) + math.log(5) + math.log(3) + math.log(STATES)
    complexity = math.sqrt(2 / 18 * (25 * squared_norm * 3**2 / 0.3**2 * logs + math.log(10)))
    assert (bound.examples, bound.nodes, bound.degree, bound.states) == (18, 5, 3, STATES)
    assert bound.value == pytest.approx(by_definition(estimator, X, y, 0.3).mean() + complexity)


@pytest.mark.parametrize(
    ("kind", "squared_radius", "degree"),
    [
        ("chain", (2 + 2) ** 2 + 1, 2),  # the edge of a chain of two takes all of both nodes
        ("edge features", (2 + 2) ** 2 + 2, 2),
        ("graph", (2 + 2) ** 2 + 1, 3),
        ("multilabel", (2 / 6 + 2 / 6) ** 2 + 1, 6),
        ("multiclass", 2**2, 1),
    ],
)
def test_the_radius_shares_node_features_among_edges(kind, squared_radius, degree):
    estimator, X, y = example_set(kind)
    for x in X:
        (x[0] if isinstance(x, tuple) else x)[:] = 1.5**0.5  # a norm of 2, with the intercept
        if kind == "edge features":
            x[1][:] = 1
    bound = generalization_bound(estimator, X, y, gamma=1, constant=1)
    assert (bound.radius**2, bound.degree) == (pytest.approx(squared_radius), degree)


def test_the_bound_counts_the_columns_and_classes_of_several_outputs():
    X, y = np.full((6, WIDTH), 1.5**0.5), np.arange(6)[:, None] % [2, 4, 3]
    estimator = with_random_weights(MultiOutputSSVM(C=100.0), X, y)
    bound = generalization_bound(estimator, X, y, gamma=0.01, constant=1)
    assert (bound.nodes, bound.degree, bound.states) == (3, 2, 4)
    assert bound.radius**2 == pytest.approx((2 / 2 + 2 / 2) ** 2 + 1)
    assert margin_loss(estimator, X, y, gamma=0).mean() == pytest.approx(1 - estimator.score(X, y))


def test_scaling_inside_a_kernel_model_gives_the_bound_of_the_scaled_data():
    estimator, X, y = example_set("chain")
    scaling = Scaling(np.array([1.0, -2.0]), np.array([0.5, 3.0]))
    alpha = np.random.default_rng(0).normal(size=(len(X[1]), STATES))
    plain = dataclasses.replace(
        estimator.predictor_,
        weights=estimator.predictor_.weights._replace(node=alpha),
        kernel=Kernel("linear", gamma=1.0),
        support=X[1],
    )
    bounds = []
    for own, inputs in ((None, list(map(scaling, X))), (scaling, X)):
        estimator.predictor_ = dataclasses.replace(plain, scaling=own)
        bounds.append(vars(generalization_bound(estimator, inputs, y, gamma=0.3, constant=1)))
    assert bounds[1] == pytest.approx(bounds[0], rel=1e-5)


def test_a_linear_kernel_has_the_bound_of_its_explicit_weights():
    estimator, X, y = example_set("chain")
    support, linear = X[1], estimator.predictor_
    alpha = np.random.default_rng(0).normal(size=(len(support), STATES))
    explicit = linear.weights._replace(node=np.c_[support, np.ones(len(support))].T @ alpha)
    kernel = {"kernel": Kernel("linear", gamma=1.0), "support": support}
    bounds = []
    for changes in ({"weights": explicit}, {"weights": explicit._replace(node=alpha), **kernel}):
        estimator.predictor_ = dataclasses.replace(linear, **changes)
        bounds.append(vars(generalization_bound(estimator, X, y, gamma=0.3, constant=1)))
    assert bounds[1] == pytest.approx(bounds[0], rel=1e-5)


@pytest.mark.parametrize("bad", [{"gamma": 0}, {"constant": -1}, {"delta": 1}, {"radius": np.nan}])
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        generalization_bound(*example_set("chain"), **{"gamma": 1, "constant": 1} | bad)


def test_the_estimator_must_be_fitted():
    with pytest.raises(NotFittedError):
        margin_loss(ChainSSVM(C=100.0), [[[1.0]]], [[0]], gamma=1)
