"""The oracles that prove nothing: greedy, LBP and their combination."""

import numpy as np
import pytest

from jssvm.inference import combine, greedy, lbp, max_marginals
from jssvm.structures import binary_mrf, pairwise_mrf
from tests.inference import reference as ref


def neighbours(labels, states):
    changes = np.eye(len(labels), dtype=int)[:, None] * np.arange(1, states)[:, None]
    return ((labels + changes) % states).reshape(-1, len(labels))


def test_greedy_takes_the_best_flip_from_all_off():
    mrfs = ref.sample(ref.binary, styles=["normal", "tiny", "huge"], labels=12)
    for mrf, out in ref.solve_all(greedy, mrfs):
        labels = np.zeros(12, int)
        while (scores := ref.score(mrf, neighbours(labels, 2))).max() > ref.score(mrf, labels):
            labels = neighbours(labels, 2)[scores.argmax()]
        assert np.array_equal(out.labels, labels)


@pytest.mark.parametrize(("make", "states"), [(ref.binary, 2), (ref.loopy, 3)])
def test_greedy_ends_at_a_local_optimum(make, states):
    for mrf, out in ref.solve_all(greedy, ref.sample(make)):
        assert ref.at_most(ref.score(mrf, neighbours(out.labels, states)).max(), out.score, mrf)


def test_combine_takes_the_better_and_both_allow_what_can_be():
    def scores(mrf):
        return greedy(mrf).score, lbp(mrf).score, combine(mrf).score

    wins = set()
    mrfs = ref.sample(ref.binary, each=20, styles=["normal", "forbidden"], labels=12, density=1)
    for mrf, (searched, propagated, combined) in ref.solve_all(scores, mrfs):
        assert combined == max(searched, propagated)
        assert (min(searched, propagated) > -np.inf) == (ref.best_score(mrf) > -np.inf)
        wins.add(int(searched > propagated) - int(searched < propagated))
    assert wins == {-1, 0, 1}


def test_lbp_resolves_ties_along_a_long_shuffled_path():
    path = np.random.default_rng(0).permutation(60)
    edges = np.stack([path[:-1], path[1:]], axis=1)
    node = np.zeros((60, 2))
    assert lbp(pairwise_mrf(node, edges, 1 - np.eye(2))).score == 59
    node[path[0], 1] = node[path[-1], 1] = 0.25
    assert lbp(pairwise_mrf(node, edges, 1 - np.eye(2))).score == 59.25


@pytest.mark.parametrize(("damping", "iterations"), [(0.0, 1), (0.3, 4)])
def test_messages_follow_the_textbook_update(damping, iterations):
    rng = np.random.default_rng(0)
    node, edge = rng.normal(size=22), np.triu(rng.normal(size=(22, 22)), 1)
    sent = np.zeros((22, 22))
    for _ in range(iterations):
        cavity = (node + sent.sum(axis=0))[:, None] - sent.T
        new = np.maximum(0, cavity + edge + edge.T) - np.maximum(0, cavity)
        sent = damping * sent + (1 - damping) * new
    margins = max_marginals(binary_mrf(node, edge), damping=damping, iterations=iterations)
    np.testing.assert_allclose(margins, node + sent.sum(axis=0), atol=1e-4)
