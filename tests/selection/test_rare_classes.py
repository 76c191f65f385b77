"""Scorers on a fold that lacks a class, against the measures written out."""

import itertools

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import average_precision_score, get_scorer

from jssvm.estimators import ChainSSVM, MulticlassSVM, MultiLabelSSVM
from jssvm.selection.rare_classes import for_any_fold
from jssvm.selection.scoring import _PrecomputedEstimator
from tests.estimators import samples

CLASSES = np.array(list("abcd"))
CHANCES = softmax(np.random.default_rng(0).normal(size=(12, 4)), axis=1)


def scored(name, y, scores, classes=CLASSES):
    estimator = _PrecomputedEstimator(None, classes, lambda method: scores)
    return for_any_fold(get_scorer(name), classes)(estimator, None, y)


def auc(scores, on):
    return np.mean(scores[on][:, None] > scores[~on])


@pytest.mark.filterwarnings("ignore:No positive class")
@pytest.mark.parametrize("present", [[0, 1, 2, 3], [0, 1, 3], [1, 3]])
def test_measures_of_classes(present):
    states = np.resize(present, 12)
    on, true = states[:, None] == np.arange(4), CHANCES[range(12), states]

    def against(k, other):
        rows = np.isin(states, [k, other])
        return auc(CHANCES[rows, k], on[rows, k])

    expected = {
        "neg_log_loss": np.log(true).mean(),
        "neg_brier_score": -np.sum((on - CHANCES) ** 2, axis=1).mean(),
        "top_k_accuracy": np.mean(np.sum(true[:, None] < CHANCES, axis=1) < 2),
        "roc_auc_ovr": np.mean([auc(CHANCES[:, k], on[:, k]) for k in present]),
        "roc_auc_ovo": np.mean([against(*pair) for pair in itertools.permutations(present, 2)]),
        "average_precision": sum(average_precision_score(on[:, k], CHANCES[:, k]) for k in present)
        / 4,
    }
    for name, value in expected.items():
        assert scored(name, CLASSES[states], CHANCES) == pytest.approx(value), name


def test_a_fold_with_one_class():
    y, two = np.full(12, "a"), softmax(CHANCES[:, :2], axis=1)
    assert scored("neg_log_loss", y, two, CLASSES[:2]) == pytest.approx(np.log(two[:, 0]).mean())
    assert scored("roc_auc", y, two[:, 1], CLASSES[:2]) == 0.5
    assert scored("roc_auc_ovr", y, CHANCES) == scored("roc_auc_ovo", y, CHANCES) == 0.5


def test_an_auc_leaves_out_the_labels_that_are_always_or_never_on():
    Y, shown = np.c_[np.zeros(12), np.ones(12), np.eye(12)[:, :2]].astype(int), np.eye(4, 2)
    expected = np.mean([auc(CHANCES[:, k], Y[:, k] == 1) for k in (2, 3)])
    assert scored("roc_auc", Y, CHANCES, shown) == pytest.approx(expected)


@pytest.mark.parametrize("scoring", ["roc_auc", "neg_log_loss"])
def test_a_search_ends_although_a_class_has_one_example(scoring):
    X, Y = samples.table()
    Y[:, 2] = np.arange(32) == 0
    if scoring == "roc_auc":
        model, y, chance = MultiLabelSSVM(edges="none"), Y, -0.5
    else:
        model, y, chance = MulticlassSVM(), np.where(Y[:, 2], 2, Y[:, 0]), np.log(2)
    losses = model.set_params(scoring=scoring).fit(X, y).cv_results_.losses
    assert len(losses) == 5 and losses.mean(axis=0).min() < chance - 0.1


def test_a_forbidden_class_may_be_among_the_scores():
    model = ChainSSVM(C=[10.0], forbidden="bio", scoring="top_k_accuracy", cv=2)
    assert model.fit(*samples.chains()).cv_results_.losses.mean() < -2 / 3
