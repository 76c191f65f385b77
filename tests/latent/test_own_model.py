"""`StructuredSVM` with PyStruct's `latent` and `init_latent`."""

import numpy as np
import pytest

import jssvm
from jssvm.estimators import StructuredSVM


class Mixture:
    """Two classes with two prototypes each. A complete output is 2 × class + prototype."""

    size_joint_feature = 12

    def joint_feature(self, x, h):
        return np.outer(np.arange(4) == h, x).ravel()

    def loss(self, h, other):
        return float(h // 2 != other // 2)

    def inference(self, x, w):
        return int(np.argmax(w.reshape(4, 3) @ x))

    def loss_augmented_inference(self, x, h, w):
        return int(np.argmax(w.reshape(4, 3) @ x + (np.arange(4) // 2 != h // 2)))

    def init_latent(self, X, Y):
        return [2 * y + (x[0] + x[1] / 2 > 0.7) for x, y in zip(X, Y, strict=True)]

    def latent(self, x, y, w):
        return 2 * y + int(np.argmax((w.reshape(4, 3) @ x)[2 * y : 2 * y + 2]))

    def label_from_latent(self, h):
        return h // 2


def exclusive_or(count, seed):
    points = np.random.default_rng(seed).normal(size=(count, 2))
    return np.c_[points, np.ones(count)], (points.prod(axis=1) > 0).astype(int)


def objective(w, X, y, C):
    scores, wrong = X @ w.reshape(4, 3).T, np.arange(4) // 2 != y[:, None]
    return w @ w / 2 + C * np.mean(
        (scores + wrong).max(1) - np.where(wrong, -np.inf, scores).max(1)
    )


@pytest.mark.parametrize("solver", ["auto", "frank_wolfe"])
def test_hidden_prototypes_learn_exclusive_or(solver, tmp_path):
    (X, y), test = exclusive_or(80, 0), exclusive_or(200, 1)
    svm = StructuredSVM(Mixture(), C=100, exact=True, solver=solver, tol=0.01).fit(X, y)
    assert svm.status_ == "stationary" and svm.n_iter_ > 1
    assert svm.primal_ == pytest.approx(objective(svm.coef_, X, y, 100), rel=1e-4)
    assert 0.99 * svm.primal_ <= svm.dual_ <= svm.primal_
    assert np.all(np.diff(svm.history_["primal"]) <= 0)
    accuracy = np.mean(svm.predict(test[0]) == test[1])
    assert accuracy > 0.85 and svm.score(*test) == pytest.approx(accuracy - 1)
    jssvm.save(svm, tmp_path / "model")
    assert jssvm.load(tmp_path / "model", model=Mixture()).predict(X) == svm.predict(X)


def test_without_the_promise_of_an_exact_oracle_nothing_is_certified():
    X, y = exclusive_or(40, 0)
    svm = StructuredSVM(Mixture(), C=10, tol=0.01).fit(X, y)
    assert svm.status_ == "uncertified" and svm.primal_ == np.inf
    assert svm.estimate_ == pytest.approx(objective(svm.coef_, X, y, 10), rel=1e-4)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"init_latent": None}, "has latent but no init_latent"),
        ({"init_latent": lambda self, X, Y: [0]}, "init_latent gave 1 outputs for 40"),
        ({"loss": lambda self, h, other: float(h != other)}, "loss between two completions"),
    ],
)
def test_a_wrong_model_is_refused(methods, message):
    with pytest.raises(ValueError, match=message):
        StructuredSVM(type("Wrong", (Mixture,), methods)(), C=100, tol=1e-3).fit(
            *exclusive_or(40, 0)
        )
