"""Whether runs of a tag hold anything that a chain cannot see, so that segments are worth a fit.

Under a chain, a run ends with the same probability whatever its length, and its first and last
nodes look like its others. These are chi-squared tests of both.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse
from scipy.special import chdtrc

from jssvm.runtime.arrays import Matrix

_LEVEL = 0.01  # of each test. A false alarm costs only the time of a trial
_LONGEST = 8  # runs from this length on count as one length, as in the model


def may_help(matrix: Matrix, sequences: Sequence[np.ndarray]) -> bool:
    """Whether either test rejects a chain, given scaled features [nodes, d] and the classes."""
    tags, opens = (
        np.concatenate(sequences),
        np.concatenate([np.arange(len(y)) == 0 for y in sequences]),
    )
    first = opens | (tags != np.roll(tags, 1))
    last, final = np.roll(first, -1), np.roll(opens, -1)
    places = np.arange(len(tags))
    before = np.minimum(places - np.maximum.accumulate(places * first), _LONGEST - 1)
    tests = [_of_lengths(tags[~final], before[~final], last[~final])]
    tests += [_of_features(matrix, tags, end) for end in (first, last)]
    return any(chdtrc(max(freedom, 1), value) < _LEVEL for value, freedom in tests)


def _of_lengths(tags: np.ndarray, before: np.ndarray, ends: np.ndarray) -> tuple[float, int]:
    """The statistic and degrees of freedom for whether a run's ending depends on its length."""
    nodes, ended = np.zeros((2, tags.max() + 1, _LONGEST))
    np.add.at(nodes, (tags, before), 1)
    np.add.at(ended, (tags, before), ends)
    rate = ended.sum(1, keepdims=True) / np.maximum(nodes.sum(1, keepdims=True), 1)
    varies = (variance := nodes * rate * (1 - rate)) > 0
    value = np.sum((ended - nodes * rate)[varies] ** 2 / variance[varies])
    return value, varies.sum() - varies.any(axis=1).sum()


def _of_features(matrix: Matrix, tags: np.ndarray, chosen: np.ndarray) -> tuple[float, int]:
    """The same for whether the `chosen` nodes' features differ from their class's mean."""
    members = scipy.sparse.csr_array((np.ones(len(tags)), (tags, np.arange(len(tags)))))
    counts, some = np.maximum(members.sum(1), 1), members @ chosen
    means, sums = (
        scipy.sparse.csr_array(rows @ matrix)
        for rows in (members / counts[:, None], members * chosen)
    )
    apart = sums - means * some[:, None]
    spread = members @ (matrix * matrix).sum(1) / counts - (means * means).sum(1)
    expected, freedom = np.sum(some * (1 - some / counts) * spread), means.nnz
    return freedom * (apart * apart).sum() / max(expected, 1e-30), freedom
