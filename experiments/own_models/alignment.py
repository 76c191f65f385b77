"""Sequence alignment: learning the substitution scores and the gap score of Needleman-Wunsch.

python -m experiments.alignment [--C=10] [--quick]

The pairs are generated. A letter mostly mutates into the next of the alphabet, so that matching
equal letters is the wrong thing to do.
"""

import numpy as np
from absl import flags

import jssvm
from experiments.common import Run, launch

LETTERS = 8
GAP = -1
Pair = tuple[np.ndarray, np.ndarray]


def best_alignment(gains: np.ndarray) -> np.ndarray:
    """Each row's column, or GAP, in the matching without crossings of the greatest gain."""
    best = np.zeros((gains.shape[0] + 1, gains.shape[1] + 1))
    for i, row in enumerate(gains):
        best[i + 1, 1:] = np.maximum.accumulate(np.maximum(best[i, 1:], best[i, :-1] + row))
    partners, (i, j) = np.full(len(gains), GAP), gains.shape
    while i and j:
        if best[i, j] == best[i - 1, j]:
            i -= 1
        elif best[i, j] == best[i, j - 1]:
            j -= 1
        else:
            i, j = i - 1, j - 1
            partners[i] = j
    return partners


class Aligner:
    """x is two sequences, and y gives each letter of the first its place in the second, or GAP.

    Ψ counts each pair of aligned letters, and then the gaps.
    """

    size_joint_feature = LETTERS**2 + 1

    def joint_feature(self, x: Pair, y: np.ndarray) -> np.ndarray:
        first, second = x
        pairs = first[y != GAP] * LETTERS + second[y[y != GAP]]
        gaps = len(first) + len(second) - 2 * len(pairs)
        return np.append(np.bincount(pairs, minlength=LETTERS**2), gaps)

    def loss(self, y: np.ndarray, y_hat: np.ndarray) -> float:
        return float(np.mean(y != y_hat))

    def inference(self, x: Pair, w: np.ndarray) -> np.ndarray:
        return best_alignment(self._gains(x, w))

    def loss_augmented_inference(self, x: Pair, y: np.ndarray, w: np.ndarray) -> np.ndarray:
        wrong_partner = y[:, None] != np.arange(len(x[1]))
        wrong_gap = y[:, None] != GAP
        return best_alignment(self._gains(x, w) + (1.0 * wrong_partner - wrong_gap) / len(y))

    def _gains(self, x: Pair, w: np.ndarray) -> np.ndarray:
        """What aligning two letters scores over leaving both opposite gaps."""
        return w[:-1].reshape(LETTERS, LETTERS)[np.ix_(*x)] - 2 * w[-1]


def mutated(rng: np.random.Generator, length: int = 30) -> tuple[Pair, np.ndarray]:
    """A sequence and its descendant, each of which has lost some letters, with their alignment."""
    ancestor = rng.integers(LETTERS, size=length)
    descendant = (ancestor + rng.choice(3, length, p=[0.3, 0.6, 0.1])) % LETTERS
    in_first, in_second = rng.random((2, length)) > 0.1
    partners = np.where(in_second, np.cumsum(in_second) - 1, GAP)
    return (ancestor[in_first], descendant[in_second]), partners[in_first]


def main(run: Run) -> None:
    rng = np.random.default_rng(run.seed)
    X, Y = zip(*(mutated(rng) for _ in range(20 if run.quick else 200)), strict=True)
    X_test, Y_test = zip(*(mutated(rng) for _ in range(200)), strict=True)
    model = Aligner()
    svm = jssvm.estimators.StructuredSVM(
        model, exact=True, C=C.value, tol=0.01, n_jobs=run.workers, verbose=True
    ).fit(X, Y)
    edit_distance = np.append(np.eye(LETTERS) - 1, -1)
    losses = [
        model.loss(y, model.inference(x, edit_distance))
        for x, y in zip(X_test, Y_test, strict=True)
    ]
    scores = {"Edit distance": 1 - np.mean(losses), "StructuredSVM": 1 + svm.score(X_test, Y_test)}
    run.write_scores("Letters aligned rightly", scores, svm)


if __name__ == "__main__":
    C = flags.DEFINE_float("C", 10, "The weight of the mean hinge loss.")
    launch("alignment", main)
