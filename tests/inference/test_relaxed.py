import functools

import jax
import numpy as np
import pytest

from jssvm.inference import relaxed
from jssvm.structures import PairwiseMRF, binary_mrf, pairwise_mrf, to_binary
from jssvm.structures import table_polytope as polytope
from tests.inference import reference as ref


def assert_feasible(mrf, marginals, tol=2e-5):
    node, edge = marginals.node, marginals.edge
    assert node.min() >= 0 and edge.min() >= 0
    np.testing.assert_allclose(node.sum(axis=1), 1, atol=tol)
    wanted = np.where(mrf.edges[:, :, None] >= 0, node[mrf.edges], 0)
    np.testing.assert_allclose(edge.sum(axis=2), wanted[:, 0], atol=tol)
    np.testing.assert_allclose(edge.sum(axis=1), wanted[:, 1], atol=tol)


@pytest.mark.parametrize(
    ("labels", "density"),
    [(12, 1.0), pytest.param(40, 0.15, marks=pytest.mark.slow)],
)
def test_binary_optimum_matches_highs(labels, density):
    halves = 0
    for mrf, out in ref.solve_all(relaxed, ref.sample(ref.binary, labels=labels, density=density)):
        optimum = ref.linear_program(mrf)
        assert ref.close(out.score, optimum, mrf) and ref.close(out.bound, optimum, mrf)
        node, edge = out.marginals.node, out.marginals.edge
        assert np.isin(node, [0, 0.5, 1]).all()
        assert np.all(edge <= np.triu(np.minimum.outer(node, node), 1))
        assert np.all(edge >= np.triu(np.add.outer(node, node) - 1, 1))
        assert (ref.score(mrf, out.labels) > -np.inf) == (optimum > -np.inf)
        halves += np.any(node == 0.5)
    assert halves >= 5


def test_frustrated_triangle_is_at_one_half_and_rounds_to_one_label():
    out = relaxed(binary_mrf(np.ones(3), np.triu(np.full((3, 3), -2.0), 1)))
    assert out.marginals.node.tolist() == [0.5] * 3 and not out.marginals.edge.any()
    assert (out.score, out.bound, out.labels.sum()) == (1.5, 1.5, 1)
    assert not relaxed(binary_mrf(np.zeros(3), np.zeros((3, 3)))).marginals.node.any()


def test_one_huge_score_does_not_drown_the_others():
    mrfs = ref.sample(ref.binary, styles=["normal"], labels=12)
    for mrf in mrfs:
        mrf.node[0] = -1e9
    for mrf, out in ref.solve_all(relaxed, mrfs):
        mrf.node[0] = -np.inf
        assert ref.close(out.score, ref.linear_program(mrf), mrf)


@pytest.mark.parametrize("shared", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_pairwise_optimum_matches_highs(shared):
    mrfs = ref.sample(ref.loopy, nodes=8, count=20, shared=shared)
    fractional = infeasible = 0
    for mrf, out in ref.solve_all(relaxed, mrfs):
        optimum = ref.linear_program(mrf)
        assert ref.at_most(optimum, out.bound, mrf) and ref.at_most(out.score, optimum, mrf, 1e-5)
        assert ref.close(out.score, out.bound, mrf, 1e-4)
        if optimum > -np.inf and not shared:
            assert_feasible(mrf, out.marginals)
            assert ref.close(out.score, mrf.value(out.marginals), mrf)
        fractional += out.marginals.node.max(axis=1).min() < 0.9
        infeasible += optimum == -np.inf
    assert fractional >= 5 and infeasible >= 1


def test_huge_penalties_do_not_slow_the_pairwise_solver():
    rng = np.random.default_rng(4)
    for _ in range(5):
        mrf = ref.loopy(rng, nodes=8, count=20)
        mrf.edge[:5, 0, 0] = -np.inf
        out = relaxed(PairwiseMRF(mrf.node, mrf.edges, np.maximum(mrf.edge, -1e9)))
        optimum = ref.linear_program(mrf)
        assert ref.close(out.score, optimum, mrf, 2e-4) and ref.close(out.bound, optimum, mrf, 2e-4)


def test_stopping_early_keeps_both_bounds_and_a_warm_start_resumes():
    mrf = ref.loopy(np.random.default_rng(1), nodes=8, count=20)
    optimum, solved = ref.linear_program(mrf), relaxed(mrf)
    zeros = jax.tree.map(np.zeros_like, solved.state)
    cold = relaxed(mrf, max_iter=5, state=zeros)
    assert cold.bound == relaxed(mrf, max_iter=5).bound
    assert_feasible(mrf, jax.device_get(cold.marginals))
    assert cold.score <= optimum + 1e-5 <= cold.bound
    warm = relaxed(mrf, max_iter=5, state=solved.state)
    assert warm.bound - warm.score < (cold.bound - cold.score) / 50
    with pytest.raises(ValueError, match="same shape"):
        relaxed(pairwise_mrf(mrf.node, mrf.edges[:3], mrf.edge[:3]), state=solved.state)


def test_two_states_relax_like_their_binary_form():
    rng = np.random.default_rng(2)
    edges = np.transpose(np.triu_indices(12, 1)).astype(np.int32)
    mrf = PairwiseMRF(ref.draw(rng, "normal", (12, 2)), edges, ref.draw(rng, "normal", (66, 2, 2)))
    binary, constant = to_binary(mrf)
    assert ref.close(relaxed(binary).score + constant, ref.linear_program(mrf), mrf)


def test_repair_makes_any_point_feasible_and_keeps_a_feasible_one():
    rng = np.random.default_rng(3)
    for mrf in ref.sample(ref.loopy, each=3, styles=["normal", "forbidden"]):
        repair = functools.partial(jax.jit(polytope.repair), mrf)
        point = jax.device_get(repair(rng.normal(size=(5, 3)), rng.normal(size=(10, 3, 3))))
        assert_feasible(mrf, point)
        assert not point.node[mrf.node == -np.inf].any()
        np.testing.assert_allclose(repair(point.node, point.edge).edge, point.edge, atol=1e-6)
        bound = jax.jit(polytope.upper_bound)(mrf, rng.normal(size=(10, 2, 3)))
        assert ref.linear_program(mrf) <= bound < np.inf
