import numpy as np
import pytest
import scipy.sparse

from jssvm.selection.segments import may_help


def runs(random, length):
    """Noisy features of 40 sequences of 12 runs, their tags, and where the runs start."""
    lengths = length((40, 12))
    tags = [(np.arange(12) % 3).repeat(row) for row in lengths]
    starts = np.isin(np.arange(lengths.sum()), np.cumsum(lengths) - lengths.ravel())
    return np.eye(3)[np.concatenate(tags)] + random.normal(size=(lengths.sum(), 3)), tags, starts


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_segments_are_tried_only_for_what_a_chain_cannot_see(form):
    alarms = 0
    for random in map(np.random.default_rng, range(20)):
        X, tags, starts = runs(random, lambda shape, random=random: random.geometric(0.2, shape))
        alarms += may_help(form(X), tags)
        assert may_help(form(X + 0.5 * starts[:, None]), tags)
        X, tags, _ = runs(random, lambda shape, random=random: random.integers(3, 7, shape))
        assert may_help(form(X), tags)
    assert alarms <= 3
