"""Bipartite matching: learning what makes two points the same, for the Hungarian method.

python -m experiments.matching [--C=100] [--quick]

Two views of the same points are generated. Some coordinates are far noisier than others.
"""

import numpy as np
from absl import flags
from scipy.optimize import linear_sum_assignment

import jssvm
from experiments.common import Run, launch

NOISE = np.geomspace(0.3, 4, 8)  # of each coordinate


class Matcher:
    """x is [left, right, features] and y is each left point's partner. Ψ is the pairs' mean."""

    def initialize(self, X: list[np.ndarray], Y: list[np.ndarray]) -> None:
        self.size_joint_feature = X[0].shape[-1]

    def joint_feature(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return x[np.arange(len(y)), y].mean(axis=0)

    def loss(self, y: np.ndarray, y_hat: np.ndarray) -> float:
        return float(np.mean(y != y_hat))

    def inference(self, x: np.ndarray, w: np.ndarray) -> np.ndarray:
        return linear_sum_assignment(x @ w, maximize=True)[1]

    def loss_augmented_inference(self, x: np.ndarray, y: np.ndarray, w: np.ndarray) -> np.ndarray:
        wrong = y[:, None] != np.arange(x.shape[1])
        return linear_sum_assignment(x @ w + wrong, maximize=True)[1]


def two_views(rng: np.random.Generator, points: int = 15) -> tuple[np.ndarray, np.ndarray]:
    """The squared differences between the points of two views, and the true matching."""
    left, order = rng.normal(size=(points, len(NOISE))), rng.permutation(points)
    right = (left + NOISE * rng.normal(size=left.shape))[order]
    return (left[:, None] - right) ** 2, np.argsort(order)


def main(run: Run) -> None:
    rng = np.random.default_rng(run.seed)
    X, Y = zip(*(two_views(rng) for _ in range(20 if run.quick else 200)), strict=True)
    X_test, Y_test = zip(*(two_views(rng) for _ in range(200)), strict=True)
    model = Matcher()
    svm = jssvm.estimators.StructuredSVM(
        model, tol=1e-3, exact=True, C=C.value, n_jobs=run.workers, verbose=True
    ).fit(X, Y)
    nearest = [model.inference(x, -np.ones(len(NOISE))) for x in X_test]
    scores = {
        "Euclidean distance": np.mean(np.equal(nearest, Y_test)),
        "StructuredSVM": 1 + svm.score(X_test, Y_test),
    }
    run.write_scores("Points matched rightly", scores, svm)


if __name__ == "__main__":
    C = flags.DEFINE_float("C", 100, "The weight of the mean hinge loss.")
    launch("matching", main)
