import jax
import numpy as np
import pytest

from jssvm.inference import approximate, branch_and_bound, enumerable, exact, exhaustive, tree
from jssvm.structures import binary_mrf, chain_mrf, pairwise_mrf
from tests.inference import reference as ref


def test_enumeration_in_several_steps_matches_highs():
    mrfs = ref.sample(ref.binary, each=1, labels=19, density=0.3)
    for mrf, out in ref.solve_all(exhaustive, mrfs):
        assert ref.close(out.score, ref.linear_program(mrf, whole=True), mrf)


def test_problems_out_of_reach_are_refused():
    rng = np.random.default_rng(0)
    assert enumerable(ref.binary(rng, labels=20)) and not enumerable(ref.binary(rng, labels=21))
    with pytest.raises(ValueError, match=r"2\^27 labellings.*2\^26"):
        exhaustive(ref.binary(rng, labels=27))
    with pytest.raises(ValueError, match="relaxed"):
        exact(ref.loopy(rng, nodes=30))
    with pytest.raises(ValueError, match="2 states"):
        branch_and_bound(ref.loopy(rng))


@pytest.mark.parametrize("make", [ref.binary, ref.loopy])
def test_approximate_is_nearest_its_target(make):
    alphas = np.array([0, 0.1, 0.5, 1], np.float32)
    sweep = jax.vmap(lambda mrf, alpha: approximate(mrf, alpha=alpha).score, (None, 0))
    mrfs = ref.sample(make, styles=["normal", "tiny", "forbidden"])
    for mrf, reached in ref.solve_all(lambda mrf: sweep(mrf, alphas), mrfs):
        scores = ref.score(mrf, ref.all_labellings(mrf))
        if scores.max() > -np.inf:
            for target, score in zip((1 - alphas) * scores.max(), reached, strict=True):
                assert ref.close(abs(score - target), np.abs(scores - target).min(), mrf)


@pytest.mark.slow
def test_large_forests_match_highs():
    for mrf, out in ref.solve_all(exact, ref.sample(ref.forest, each=1, nodes=80)):
        assert ref.close(out.score, ref.linear_program(mrf, whole=True), mrf)


def test_a_cycle_is_refused_or_left_unproved():
    edges = [[3, 0], [0, 1], [1, 2], [2, 0]]
    loopy = pairwise_mrf(np.eye(5, 2), edges, np.eye(2))
    dense = binary_mrf(np.ones(5), np.triu(np.ones((5, 5)), 1))
    for mrf in (loopy, dense):
        with pytest.raises(ValueError, match="cycle"):
            tree(mrf)
        out = jax.jit(tree)(mrf)
        assert out.bound == np.inf and out.score == ref.score(mrf, np.asarray(out.labels))


def test_padding_a_chain_changes_nothing():
    rng = np.random.default_rng(0)
    node, table = rng.normal(size=(9, 4)), rng.normal(size=(4, 4))
    short, padded = tree(chain_mrf(node[:5], table)), tree(chain_mrf(node, table, length=5))
    assert np.array_equal(short.labels, padded.labels[:5])
    assert np.array_equal(short.marginals.edge, padded.marginals.edge)
    assert short.score == pytest.approx(padded.score)


def test_a_long_chain_keeps_small_differences():
    node = np.tile([1000, 1000.01], (5000, 1))
    assert tree(chain_mrf(node, np.zeros((2, 2)))).labels.all()


@pytest.mark.parametrize(("labels", "each"), [(30, 1), pytest.param(40, 4, marks=pytest.mark.slow)])
def test_branch_and_bound_matches_highs(labels, each):
    mrfs = ref.sample(ref.binary, each=each, labels=labels, density=1 / 3)
    for mrf, out in ref.solve_all(exact, mrfs):
        assert out.bound == out.score
        assert ref.close(out.score, ref.linear_program(mrf, whole=True), mrf)


def test_branch_and_bound_out_of_budget_keeps_a_valid_bound():
    mrfs = ref.sample(ref.binary, styles=["normal", "ties"], labels=16, density=1)
    budgets = np.array([1, 3, 8, 1000])
    sweep = jax.vmap(lambda mrf, budget: branch_and_bound(mrf, budget=budget), (None, 0))
    unproved = 0
    for mrf, out in ref.solve_all(lambda mrf: sweep(mrf, budgets), mrfs):
        best = ref.best_score(mrf)
        assert all(ref.at_most(best, bound, mrf) for bound in out.bound)
        assert np.all(np.diff(out.score) >= 0) and out.bound[0] < np.inf
        assert out.bound[-1] == out.score[-1] and ref.close(out.score[-1], best, mrf)
        unproved += out.bound[1] > out.score[1]
    assert unproved >= 4
