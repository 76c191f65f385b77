"""`confidence` and `top_features`, against enumeration and the public weights."""

import copy
import dataclasses

import numpy as np
import pytest

from jssvm.estimators import ChainSSVM, MulticlassSVM, MultiLabelSSVM
from jssvm.features import Kernel
from jssvm.models.base import Weights
from jssvm.models.multiclass import Multiclass
from jssvm.prediction import Predictor
from tests.estimators.samples import DATA, all_scores, chains, fitted


def gap(scores):
    second, best = sorted(scores)[-2:]
    return best - second


@pytest.mark.parametrize("kind", DATA)
def test_confidence_is_the_best_score_less_the_second_best(kind):
    model, (X, _) = fitted(kind), DATA[kind]()
    wanted = [gap(all_scores(model, x).values()) for x in X]
    assert model.confidence(X) == pytest.approx(wanted, abs=1e-4)


def test_confidence_counts_only_the_allowed_labellings():
    model, (X, y) = fitted(ChainSSVM), chains()
    found = model.confidence([X[0], X[0], X[0][:0]], known=[["O", None, None, None], y[0], []])
    scores = [score for y, score in all_scores(model, X[0]).items() if y[0] == 2]
    assert found == pytest.approx([gap(scores), np.inf, np.inf], abs=1e-4)


def test_hidden_states_of_one_class_do_not_compete():
    model, (X, _) = copy.copy(fitted(ChainSSVM)), chains()
    node, edge = model.predictor_.weights
    twins = Weights(node.repeat(2, 1), edge.repeat(2, 0).repeat(2, 1))
    model.hidden_states_ = 2
    model.predictor_ = Predictor(dataclasses.replace(model.predictor_.model, states=6), twins, True)
    assert model.confidence(X) == pytest.approx(fitted(ChainSSVM).confidence(X), abs=1e-4)
    assert model.top_features(2) == fitted(ChainSSVM).top_features(2)


def test_two_classes_differ_by_their_scores():
    model = MulticlassSVM()
    model.classes_, model.n_features_in_ = np.array(["a", "b"]), 1
    model.predictor_ = Predictor(Multiclass(2), Weights(np.array([[1.0, -2.0]]), np.zeros(0)))
    assert model.confidence([[1.0], [-2.0]]).tolist() == [3, 6]


def test_top_features_go_by_name_strongest_first():
    model = copy.copy(fitted(ChainSSVM))
    order = np.argsort(-model.coef_[2])
    assert model.top_features(2)["O"] == [(f"x{i}", model.coef_[2, i]) for i in order[:2]]
    model.vocabulary_ = {"d": 3, "a": 0, "c": 2, "b": 1}
    assert [name for name, _ in model.top_features(99)["O"]] == ["abcd"[i] for i in order]

    model = copy.copy(fitted(MultiLabelSSVM))
    model.label_names_, model.feature_names_in_ = list("uvw"), np.array(list("abcd"), object)
    assert [best[0][0] for best in model.top_features(1).values()] == [
        "abcd"[i] for i in model.coef_.argmax(axis=1)
    ]
    assert list(model.top_features()) == list("uvw")
    with pytest.raises(ValueError, match="k must be"):
        model.top_features(0)
    model.predictor_ = dataclasses.replace(model.predictor_, kernel=Kernel("rbf"))
    with pytest.raises(ValueError, match="linear kernel"):
        model.top_features()
