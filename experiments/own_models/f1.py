"""A linear classifier trained for F1, a loss of the whole set and not a sum over its rows.

python -m experiments.f1 [--C=10000]

As in Joachims's SVM for multivariate performance measures, the set is one example and its labels
are one output. The rows are generated, and one in twenty is positive. If the classes overlap much
more than these do, no weights bring the hinge below its value at w = 0, and nothing is learnt.
"""

import numpy as np
from absl import flags

import jssvm
from experiments.common import Run, launch

FEATURES = 10


def f1(hits: np.ndarray, false_alarms: np.ndarray, positives: int) -> np.ndarray:
    return 2 * hits / (hits + false_alarms + positives)


class F1Classifier:
    """x is [rows, features], y is [rows] of booleans with at least one true, and Ψ = xᵀy / rows."""

    def initialize(self, X: list[np.ndarray], Y: list[np.ndarray]) -> None:
        self.size_joint_feature = X[0].shape[1]

    def joint_feature(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return y @ x / len(x)

    def loss(self, y: np.ndarray, y_hat: np.ndarray) -> float:
        return float(1 - f1(np.sum(y_hat & y), np.sum(y_hat & ~y), y.sum()))

    def inference(self, x: np.ndarray, w: np.ndarray) -> np.ndarray:
        return x @ w > 0

    def loss_augmented_inference(self, x: np.ndarray, y: np.ndarray, w: np.ndarray) -> np.ndarray:
        """The loss depends on two counts alone, and for given counts the top rows are best."""
        scores = x @ w / len(x)
        order = np.argsort(-scores)
        positive, negative = order[y[order]], order[~y[order]]
        hits, false_alarms = np.ogrid[: len(positive) + 1, : len(negative) + 1]
        totals = (np.append(0, np.cumsum(scores[rows])) for rows in (positive, negative))
        values = np.add.outer(*totals) - f1(hits, false_alarms, len(positive))
        best_hits, best_false_alarms = np.unravel_index(values.argmax(), values.shape)
        y_hat = np.zeros_like(y)
        y_hat[positive[:best_hits]] = y_hat[negative[:best_false_alarms]] = True
        return y_hat


def unbalanced(rng: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Two overlapping classes. The last feature is 1, for an intercept."""
    y = np.arange(rows) % 20 == 0
    return np.column_stack([rng.normal(size=(rows, FEATURES)) + 0.7 * y[:, None], np.ones(rows)]), y


def main(run: Run) -> None:
    from sklearn.svm import LinearSVC

    rng = np.random.default_rng(run.seed)
    (x, y), (x_test, y_test) = unbalanced(rng, 4000), unbalanced(rng, 20000)
    model = F1Classifier()
    svm = jssvm.estimators.StructuredSVM(model, tol=1e-3, exact=True, C=C.value, verbose=True).fit(
        [x], [y]
    )
    scores = {
        "LinearSVC": 1 - model.loss(y_test, LinearSVC().fit(x, y).predict(x_test)),
        "StructuredSVM": 1 + svm.score([x_test], [y_test]),
    }
    run.write_scores("F1", scores, svm)


if __name__ == "__main__":
    C = flags.DEFINE_float("C", 10000, "The weight of the hinge loss.")
    launch("f1", main)
