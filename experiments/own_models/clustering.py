"""Supervised clustering: learning the similarity under which correlation clustering is right.

python -m experiments.clustering [--C=100] [--workers=2] [--quick]

The sets are generated, and only two of an item's six coordinates say which cluster it is in.
The argmax is NP-hard. The sets are small, so an integer program solves it exactly.
"""

import functools
import itertools

import numpy as np
from absl import flags
from scipy.optimize import LinearConstraint, milp

import jssvm
from experiments.common import Run, launch

SPREAD = np.array([0.25, 0.25, 1.5, 1.5, 1.5, 1.5])  # of each coordinate within a cluster


def together(y: np.ndarray) -> np.ndarray:
    """For each pair of items, in the order of `np.triu_indices`, whether they share a cluster."""
    first, second = np.triu_indices(len(y), 1)
    return y[first] == y[second]


@functools.cache
def _transitivity(items: int) -> LinearConstraint:
    """No triangle has exactly two of its pairs together."""
    pairs = list(itertools.combinations(range(items), 2))
    unit = dict(zip(pairs, np.eye(len(pairs)), strict=True))
    rows = [
        unit[a, b] + unit[a, c] + unit[b, c] - 2 * unit[apart]
        for a, b, c in itertools.combinations(range(items), 3)
        for apart in ((a, b), (a, c), (b, c))
    ]
    return LinearConstraint(np.reshape(rows, (-1, len(pairs))), ub=1)


def best_clustering(gains: np.ndarray, items: int) -> np.ndarray:
    """The clusters whose pairs gain most, each named after its first item."""
    rules, exact = _transitivity(items), {"mip_rel_gap": 0}
    found = milp(-gains, integrality=1, bounds=(0, 1), constraints=rules, options=exact)
    same = np.eye(items, dtype=bool)
    same[np.triu_indices(items, 1)] = found.x > 0.5
    return same.argmax(axis=0)


class Clusterer:
    """x is [items, coordinates] and y names each item's cluster.

    A pair in one cluster adds its distance in each coordinate, and a 1, to Ψ. The loss is the share
    of pairs that are wrongly together or apart: one minus the Rand index.
    """

    size_joint_feature = len(SPREAD) + 1

    def joint_feature(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        pairs = self._pairs(x)
        return together(y) @ pairs / len(pairs)

    def loss(self, y: np.ndarray, y_hat: np.ndarray) -> float:
        return float(np.mean(together(y) != together(y_hat)))

    def inference(self, x: np.ndarray, w: np.ndarray) -> np.ndarray:
        return best_clustering(self._pairs(x) @ w, len(x))

    def loss_augmented_inference(self, x: np.ndarray, y: np.ndarray, w: np.ndarray) -> np.ndarray:
        return best_clustering(self._pairs(x) @ w + np.where(together(y), -1, 1), len(x))

    def _pairs(self, x: np.ndarray) -> np.ndarray:
        first, second = np.triu_indices(len(x), 1)
        return np.column_stack([abs(x[first] - x[second]), np.ones(len(first))])


def clustered(rng: np.random.Generator, items: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """Items in up to three clusters, whose centres differ in the coordinates of least spread."""
    centres, y = 2 * rng.normal(size=(3, len(SPREAD))) * (SPREAD < 1), rng.integers(3, size=items)
    return centres[y] + SPREAD * rng.normal(size=(items, len(SPREAD))), y


def main(run: Run) -> None:
    from sklearn.cluster import KMeans

    rng, count = np.random.default_rng(run.seed), 10 if run.quick else 100
    X, Y = zip(*(clustered(rng) for _ in range(count)), strict=True)
    X_test, Y_test = zip(*(clustered(rng) for _ in range(2 * count)), strict=True)
    model = Clusterer()
    svm = jssvm.estimators.StructuredSVM(
        model, exact=True, C=C.value, tol=0.01, n_jobs=run.workers, verbose=True
    ).fit(X, Y)
    k_means = map(KMeans(3, random_state=run.seed).fit_predict, X_test)
    scores = {
        "k-means, k = 3": 1 - np.mean(list(map(model.loss, Y_test, k_means))),
        "StructuredSVM": 1 + svm.score(X_test, Y_test),
    }
    run.write_scores("Rand index", scores, svm)


if __name__ == "__main__":
    C = flags.DEFINE_float("C", 100, "The weight of the mean hinge loss.")
    launch("clustering", main)
