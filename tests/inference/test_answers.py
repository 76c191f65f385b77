"""The k best labellings, marginals, max-marginals and the log-partition function."""

import functools

import jax
import numpy as np
import pytest
from scipy.special import logsumexp

from jssvm.inference import log_partition, marginals, max_marginals, top_k
from jssvm.structures import BinaryMRF, ForestMRF, PairwiseMRF, chain_mrf, pairwise_mrf
from tests.inference import reference as ref

SLOW = pytest.mark.slow
KINDS = [
    pytest.param(ref.binary, {}, id="binary"),
    pytest.param(ref.chain, {"shared": True}, id="chain shared"),
    pytest.param(ref.forest, {}, id="forest"),
    pytest.param(ref.loopy, {}, id="loopy", marks=SLOW),
    pytest.param(ref.loopy, {"shared": True}, id="loopy shared", marks=SLOW),
    pytest.param(ref.loopy, {"nodes": 2, "count": 0}, id="no edges", marks=SLOW),
    pytest.param(ref.binary, {"labels": 1}, id="one label", marks=SLOW),
    pytest.param(ref.chain, {}, id="chain", marks=SLOW),
    pytest.param(ref.chain, {"nodes": 1}, id="one node", marks=SLOW),
    pytest.param(ref.forest, {"shared": True}, id="forest shared", marks=SLOW),
]


def expected_marginals(mrf):
    labels = ref.all_labellings(mrf)
    scores = ref.score(mrf, labels)
    total = logsumexp(scores)
    p = np.exp(scores - total) if total > -np.inf else np.zeros(len(scores))
    if isinstance(mrf, BinaryMRF):
        return p @ labels, np.triu(labels.T * p @ labels, 1)
    edge = np.zeros(mrf.edge.shape)
    for e, u, v, _ in ref.terms(mrf)[1]:
        np.add.at(edge if mrf.shared else edge[e], (labels[:, u], labels[:, v]), p)
    return np.einsum("n,nvk->vk", p, np.eye(mrf.node.shape[1])[labels]), edge


def expected_maxima(mrf):
    labels = ref.all_labellings(mrf)
    matches = labels[:, :, None] == np.arange(labels.max() + 1)
    maxima = np.where(matches, ref.score(mrf, labels)[:, None, None], -np.inf).max(axis=0)
    if isinstance(mrf, BinaryMRF):
        return np.array([on if on == -np.inf else on - off for off, on in maxima])
    return maxima


@pytest.mark.parametrize(("make", "options"), KINDS)
def test_marginals_match_brute_force(make, options):
    def answers(mrf):
        return marginals(mrf), max_marginals(mrf), log_partition(mrf)

    for mrf, (found, maxima, total) in ref.solve_all(answers, ref.sample(make, **options)):
        node, edge = expected_marginals(mrf)
        np.testing.assert_allclose(found.node, node, atol=1e-5)
        np.testing.assert_allclose(found.edge, edge, atol=1e-5)
        np.testing.assert_allclose(maxima, expected_maxima(mrf), 0, 1e-6 * ref.scale(mrf))
        wanted = logsumexp(ref.score(mrf, ref.all_labellings(mrf)))
        np.testing.assert_allclose(total, wanted, 0, 1e-6 * (10 + ref.scale(mrf)))


@pytest.mark.parametrize("size", [1, 8, 100])
def test_log_partition_has_the_marginals_as_gradient_on_both_of_its_paths(size):
    rng = np.random.default_rng(0)
    nodes, table = 20 * rng.normal(size=(3, 5, 3)), size * rng.normal(size=(3, 3))
    _, slope = _total_and_slope(table, nodes)
    chains = [jax.device_get(chain_mrf(node, table, length=4)) for node in nodes]
    np.testing.assert_allclose(slope, sum(expected_marginals(c)[1] for c in chains), atol=1e-4)


@jax.jit
@jax.value_and_grad
def _total_and_slope(table, nodes):
    return jax.vmap(lambda node: log_partition(chain_mrf(node, table, length=4)))(nodes).sum()


@SLOW
def test_belief_propagation_is_exact_on_a_forest_not_known_to_be_one():
    forests = ref.sample(ref.forest, each=2, styles=["normal", "ties", "forbidden"], nodes=40)
    assert isinstance(forests[0], ForestMRF)

    def both(forest):
        plain = PairwiseMRF(forest.node, forest.edges, forest.edge)
        return [(marginals(mrf), max_marginals(mrf)) for mrf in (forest, plain)]

    for _, (known, plain) in ref.solve_all(both, forests):
        jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-4), known, plain)


def test_belief_propagation_is_exact_on_a_large_binary_forest():
    def enlarge(mrf):
        return jax.tree.map(lambda scores: np.pad(scores, (0, 15)), mrf)

    small = ref.sample(ref.binary, styles=["normal", "ties", "hard"], forest=True)
    answers = ref.solve_all(lambda m: (marginals(m), max_marginals(m)), list(map(enlarge, small)))
    for mrf, (_, (found, margins)) in zip(small, answers, strict=True):
        node, edge = expected_marginals(mrf)
        linked = mrf.edge != 0
        np.testing.assert_allclose(found.node[:7], node, atol=1e-5)
        np.testing.assert_allclose(found.edge[:7, :7][linked], edge[linked], atol=1e-5)
        np.testing.assert_allclose(margins[:7], expected_maxima(mrf), atol=1e-5)


@pytest.mark.parametrize("k", [6, pytest.param(300, marks=SLOW)])
@pytest.mark.parametrize(("make", "options"), KINDS)
def test_top_k_matches_brute_force(make, options, k):
    mrfs = ref.sample(make, styles=["normal", "tiny", "huge", "hard"], **options)
    mrfs += [m for m in ref.sample(make, styles=["ties"], **options) if m.node[-1].any()]
    for mrf, (labels, scores) in ref.solve_all(lambda mrf: top_k(mrf, k), mrfs):
        ranked = np.sort(ref.score(mrf, ref.all_labellings(mrf)))[::-1]
        wanted, tol = np.append(ranked, np.full(k, -np.inf))[:k], 1e-6 * ref.scale(mrf)
        np.testing.assert_allclose(scores, wanted, 0, tol)
        allowed = labels[scores > -np.inf]
        np.testing.assert_allclose(ref.score(mrf, allowed), scores[: len(allowed)], 0, tol)
        assert len(np.unique(allowed, axis=0)) == len(allowed)


def test_top_k_does_not_count_padding():
    node, table = [[0, 1], [0, 2], [5, 5], [5, 5]], np.zeros((2, 2))
    for mrf in (chain_mrf(node, table, length=2), pairwise_mrf(node[:2], [[0, 1]], table)):
        labels, scores = top_k(mrf, 5)
        assert scores.tolist() == [3, 2, 1, 0, -np.inf]
        assert labels[:4, :2].tolist() == [[1, 1], [0, 1], [1, 0], [0, 0]]
