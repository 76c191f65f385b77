"""The pairs of labels that depend on each other beyond what the features explain."""

import numpy as np

_SIGNIFICANT = 2.5  # standard errors. An idle edge costs little, as its weight stays near 0
_EDGES_A_LABEL = 4  # at most, so that training and decoding cost in proportion to the labels
_FEWEST_TOGETHER = 3  # rows, seen or expected: the test says nothing of rarer pairs
_LABELS_AT_ONCE = 256  # so that no table of all pairs is held


def dependent_pairs(truth: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """[E, 2]: the pairs whose held-out residuals y − p are most clearly correlated.

    This is the score test for adding an edge to the model without any. `truth` and `probabilities`
    are [rows, L], and a truth of −1 does not count.
    """
    known = truth >= 0
    on, given = (truth == 1).astype(np.float32), (probabilities * known).astype(np.float32)
    residuals, variances, count = on - given, given * (1 - given), truth.shape[1]
    pairs, strengths = [], []
    for start in range(0, count, _LABELS_AT_ONCE):
        some = slice(start, start + _LABELS_AT_ONCE)
        covariance, expected, squares, together, by_chance = (
            table[:, some].T @ table for table in (residuals, variances, residuals**2, on, given)
        )
        # Either estimate of the variance alone is too small for rare labels.
        z = np.abs(covariance) / np.sqrt(np.maximum((expected + squares) / 2, 1e-12))
        tested = np.maximum(together, by_chance) >= _FEWEST_TOGETHER
        first, second = np.nonzero(np.triu(tested & (z > _SIGNIFICANT), start + 1))
        pairs.append(np.c_[first + start, second])
        strengths.append(z[first, second])
    strongest = np.argsort(-np.concatenate(strengths), kind="stable")[: _EDGES_A_LABEL * count]
    return np.concatenate(pairs)[np.sort(strongest)]
