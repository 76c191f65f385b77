import jax
import numpy as np
import pytest

from jssvm.structures import binary_mrf, chain_mrf, pairwise_mrf, to_binary
from tests.inference import reference as ref

NODE, TABLE = np.zeros((3, 2)), np.zeros((2, 2))


@pytest.mark.parametrize("shared", [False, True])
def test_to_binary_keeps_allowed_scores_and_ranks_forbidden_ones_last(shared):
    mrfs = ref.sample(ref.loopy, states=2, shared=shared)
    labels = ref.all_labellings(mrfs[0])
    for mrf, (binary, constant) in ref.solve_all(to_binary, mrfs):
        wanted, found = ref.score(mrf, labels), ref.score(binary, labels) + constant
        allowed = wanted > -np.inf
        assert not np.isnan(found).any() and not np.tril(binary.edge).any()
        np.testing.assert_allclose(found[allowed], wanted[allowed], 0, 1e-5 * ref.scale(mrf))
        assert found[~allowed].max(initial=-np.inf) < found[allowed].min(initial=np.inf)


def test_a_chain_ignores_what_lies_past_its_length():
    node = np.array([[1, 2], [3, 4], [np.nan, 9]])
    assert chain_mrf(node, [[0, 10], [20, 0]], length=2).score(np.array([0, 1, 0])) == 15


def test_constructors_take_lists_of_integers_and_traced_arrays():
    assert binary_mrf([1, 2], [[0, 3], [0, 0]]).node.dtype == np.float32
    assert pairwise_mrf(NODE, [], TABLE).edges.shape == (0, 2)
    scores = jax.vmap(lambda n: chain_mrf(NODE + 1, TABLE, length=n).score(np.zeros(3)))
    assert scores(np.array([1, 3])).tolist() == [1, 3]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: binary_mrf([1, 2], np.zeros((3, 3))), r"\[L, L\]"),
        (lambda: binary_mrf([1, 2], np.ones((2, 2))), "strictly upper"),
        (lambda: binary_mrf([np.nan, 2], TABLE), "node holds NaN"),
        (lambda: binary_mrf([1, 2], TABLE, off=[1, 2, 3]), "off must be"),
        (lambda: pairwise_mrf(NODE, [[0, 1]], TABLE + np.inf), "edge holds"),
        (lambda: pairwise_mrf(NODE, [[0, 3]], TABLE), "nodes 0 to 2"),
        (lambda: pairwise_mrf(NODE, [[0, -1]], TABLE), "nodes 0 to 2"),
        (lambda: pairwise_mrf(NODE, [[1, 1]], TABLE), "self-loop"),
        (lambda: pairwise_mrf(NODE, [[0.0, 1.0]], TABLE), "integers"),
        (lambda: pairwise_mrf(NODE, [[0, 1]], np.zeros((2, 2, 2))), "edge must be"),
        (lambda: chain_mrf(np.zeros(3), TABLE), r"\[T, K\]"),
        (lambda: to_binary(chain_mrf(np.zeros((2, 3)), np.zeros((3, 3)))), "2 states"),
    ],
)
def test_bad_input_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
