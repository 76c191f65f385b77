"""Losses as the estimators and the command line take them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import jssvm
from jssvm.estimators import ChainCRF, ChainSSVM, MulticlassSVM, MultiLabelSSVM
from tests.losses import listed
from tests.losses.test_optima import CASES, ORDERED

PLAIN = {"C": 10.0, "fit_intercept": False}
NAMES = np.array(["high", "low", "mid"])
BY_NAME = {"high": {"mid": 2}, "mid": {"high": 3}}


def assert_certified(model, optimum):
    assert model.status_ == "converged"
    assert model.dual_ <= optimum * (1 + 1e-6) and optimum <= model.primal_ * (1 + 1e-6)


@pytest.mark.parametrize(
    ("loss", "matrix"),
    [
        (jssvm.CostMatrix(BY_NAME), ORDERED.matrix),
        (
            jssvm.CostMatrix(pd.DataFrame(ORDERED.matrix, NAMES, NAMES).iloc[::-1, [1, 2, 0]]),
            ORDERED.matrix,
        ),
        (jssvm.Hamming(cost={NAMES[1]: 4}), [[0, 1, 1], [4, 0, 4], [1, 1, 0]]),
    ],
)
def test_costs_go_by_the_names_of_classes_and_are_saved(loss, matrix, tmp_path):
    case = CASES["chains"]
    model = clone(ChainSSVM(loss=loss, rescaling="slack", **PLAIN))
    model.fit(case.inputs, [NAMES[y] for y in case.labels])
    assert_certified(
        model, listed.optimum(case, listed.written_out(jssvm.CostMatrix(matrix)), True)
    )
    jssvm.save(model, tmp_path / "model")
    for copy in (jssvm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert (copy.loss, copy.rescaling) == (loss, "slack")


def test_costs_go_by_the_names_of_labels_and_weights_by_their_columns():
    case, names = CASES["edgeless"], list("abcde")
    weights = np.random.default_rng(0).random(case.labels.shape)
    frame = pd.DataFrame(weights, columns=names)[names[::-1]]
    model = MultiLabelSSVM(edges="none", loss=jssvm.Hamming(false_negative={"d": 3}), **PLAIN)
    model.fit(case.inputs, pd.DataFrame(case.labels, columns=names), node_weight=frame)

    def delta(i, truth, y):
        return np.average((y > truth) + (y < truth) * np.array([1, 1, 1, 3, 1]), weights=weights[i])

    assert_certified(model, listed.optimum(case, delta))
    with pytest.raises(
        ValueError, match="false_negative names 'd', but the classes or labels are 0, 1"
    ):
        model.fit(case.inputs, case.labels)


@pytest.mark.slow
def test_the_weight_of_a_single_node_does_not_cancel():
    case, weights = CASES["classes"], np.arange(20.0)
    model = MulticlassSVM(**PLAIN).fit(case.inputs[:, 0], case.labels[:, 0], node_weight=weights)
    assert_certified(model, listed.optimum(case, lambda i, truth, y: weights[i] * (y != truth)[0]))


def test_a_likelihood_has_no_loss_to_weigh():
    case = CASES["chains"]
    assert "rescaling" not in ChainCRF(C=100.0).get_params()
    with pytest.raises(ValueError, match="node_weight"):
        ChainCRF(C=100.0).fit(case.inputs, case.labels, node_weight=case.labels)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jssvm.CostMatrix([[0, 1, 2], [1, 0, 1]]), "square"),
        (lambda: jssvm.CostMatrix([[0, 1], [1]]), "square"),
        (lambda: jssvm.CostMatrix([[0, 1], [1, 2]]), r"\[1, 1\] is 2"),
        (lambda: jssvm.CostMatrix({"a": {"a": 1}}), r"\['a', 'a'\] is 1"),
        (lambda: jssvm.CostMatrix([[0, -1], [1, 0]]), ">= 0"),
        (lambda: jssvm.CostMatrix({"a": {"b": np.nan}}), "finite"),
        (lambda: jssvm.CostMatrix({("a", "b"): 1}), "by name must be"),
        (lambda: jssvm.Hamming(cost={"a": "much"}), "cost must be"),
    ],
)
def test_bad_costs_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
