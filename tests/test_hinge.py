import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jssvm
from jssvm.inference import Oracle
from jssvm.structures import BinaryMRF, PairwiseMRF
from tests.inference import reference

CASES = {
    "binary": (reference.binary, {"labels": 5}),
    "chain": (reference.chain, {"nodes": 4, "shared": True}),
    "forest": (reference.forest, {"nodes": 4}),
    "loopy": (reference.loopy, {"nodes": 4, "count": 6}),
}


def problems(kind, styles=("normal", "forbidden")):
    """MRFs, each with an allowed labelling as its truth."""
    make, options = CASES[kind]
    rng, pairs = np.random.default_rng(0), []
    for mrf in reference.sample(make, 6, styles, **options):
        labellings = reference.all_labellings(mrf)
        allowed = labellings[reference.score(mrf, labellings) > -np.inf]
        if len(allowed):
            pairs.append((mrf, rng.choice(allowed)))
    return pairs


def brute_force(mrf, truth, per_error=None):
    labellings = reference.all_labellings(mrf)
    loss = (labellings != truth).sum(axis=1) * (per_error or 1 / len(truth))
    return np.max(loss + reference.score(mrf, labellings)) - reference.score(mrf, truth)


def values_and_gradients(pairs, **options):
    """The loss, and its gradient in the node and edge scores, under `jit` and `vmap`."""

    def loss(node, edge, mrf, truth):
        return jssvm.hinge_loss(dataclasses.replace(mrf, node=node, edge=edge), truth, **options)

    mrfs, truths = jax.tree.map(lambda *leaves: np.stack(leaves), *pairs)
    batched = jax.jit(jax.vmap(jax.value_and_grad(loss, (0, 1))))
    return jax.device_get(batched(mrfs.node, mrfs.edge, mrfs, truths))


def finite_differences(function, mrf, field, step=1e-5):
    scores = getattr(mrf, field).astype(float)
    slopes = np.zeros_like(scores)
    for index in np.ndindex(scores.shape):
        move = np.zeros_like(scores)
        move[index] = step
        up, down = (dataclasses.replace(mrf, **{field: scores + m}) for m in (move, -move))
        slopes[index] = (function(up) - function(down)) / (2 * step)
    return np.triu(slopes, 1) if isinstance(mrf, BinaryMRF) and field == "edge" else slopes


@pytest.mark.parametrize(
    ("kind", "oracle"),
    [
        ("binary", "auto"),
        ("binary", "branch_and_bound"),
        ("chain", "auto"),
        ("forest", "tree"),
        ("loopy", jssvm.inference.exhaustive),
    ],
)
def test_exact_oracles_give_the_value_and_gradient_of_brute_force(kind, oracle):
    pairs = problems(kind)
    values, gradients = values_and_gradients(pairs, oracle=oracle)
    for i, (mrf, truth) in enumerate(pairs):
        assert values[i] == pytest.approx(brute_force(mrf, truth), abs=1e-5)
        for field, gradient in zip(("node", "edge"), gradients, strict=True):
            expected = finite_differences(lambda m, y=truth: brute_force(m, y), mrf, field)
            np.testing.assert_allclose(gradient[i], expected, atol=1e-4)


@pytest.mark.parametrize("oracle", ["greedy", "lbp", "combine", Oracle("approximate", alpha=0.2)])
def test_undergenerating_oracles_give_a_tangent_below_the_hinge(oracle):
    pairs = problems("binary")
    values, (node, edge) = values_and_gradients(pairs, oracle=oracle)
    assert np.isfinite(edge).all() and values.max() > 0
    for value, slope, (mrf, truth) in zip(values, node, pairs, strict=True):
        found = (truth + slope).astype(int)
        violation = np.mean(found != truth) + np.diff(
            reference.score(mrf, np.stack([truth, found]))
        )
        assert value == pytest.approx(violation[0], abs=1e-5)
        assert 0 <= value <= brute_force(mrf, truth) + 1e-5


@pytest.mark.parametrize(("kind", "tol"), [("binary", 1e-4), ("loopy", 2e-2)])
def test_the_relaxed_oracle_gives_the_value_of_the_linear_program(kind, tol):
    pairs = problems(kind)
    values, gradients = values_and_gradients(pairs, oracle="relaxed", loss="hamming_count")
    assert all(np.isfinite(gradient).all() for gradient in gradients)
    for value, (mrf, truth) in zip(values, pairs, strict=True):
        if kind == "binary":
            augmented = BinaryMRF(mrf.node + (truth == 0), mrf.edge, mrf.off + (truth == 1))
        else:
            augmented = dataclasses.replace(mrf, node=mrf.node + 1 - np.eye(3)[truth])
        expected = reference.linear_program(augmented) - reference.score(mrf, truth)
        assert value == pytest.approx(expected, abs=tol)


def test_a_fractional_answer_gives_a_fractional_gradient():
    frustrated = jssvm.binary_mrf(np.ones(3), -3 * np.triu(np.ones((3, 3)), 1))
    values, (node, _) = values_and_gradients([(frustrated, np.zeros(3, int))], oracle="relaxed")
    np.testing.assert_allclose([*values, *node[0]], [1.5 + 0.5, 0.5, 0.5, 0.5], atol=1e-5)


@pytest.mark.parametrize(
    ("loss", "per_error"), [("hamming", None), (jssvm.Hamming(count=True, cost=2.5), 2.5)]
)
def test_padding_changes_nothing(loss, per_error):
    rng = np.random.default_rng(0)
    node, edge, truth = rng.normal(size=(4, 3)), rng.normal(size=(3, 3)), np.array([2, 0, 1, 1])

    @jax.jit
    @jax.value_and_grad
    def padded(node, labels):
        mrf = jssvm.chain_mrf(node, edge, length=jnp.sum(labels >= 0))
        return jssvm.hinge_loss(mrf, labels, loss=loss)

    for length in (1, 2, 4):
        value, gradient = padded(node, np.where(np.arange(4) < length, truth, -1))
        steps = np.arange(length - 1)[:, None] + [0, 1]
        short = PairwiseMRF(node[:length], steps, edge)
        assert value == pytest.approx(brute_force(short, truth[:length], per_error), abs=1e-5)
        assert not np.asarray(gradient)[length:].any()
    assert padded(node, np.full(4, -1))[0] == 0


def test_a_truth_with_a_margin_costs_nothing():
    mrf, truth = problems("chain")[0]
    easy = dataclasses.replace(mrf, node=mrf.node + 50 * np.eye(3, dtype=np.float32)[truth])
    values, gradients = values_and_gradients([(easy, truth)])
    assert values[0] == 0 and not any(gradient.any() for gradient in gradients)


def test_a_forbidden_truth_costs_infinity_and_nan_is_not_hidden():
    mrf, truth = problems("chain")[0]
    at_truth = np.eye(3, dtype=bool)[truth] & (np.arange(4) == 1)[:, None]
    pairs = [
        (dataclasses.replace(mrf, node=np.where(at_truth, bad, mrf.node)), truth)
        for bad in (-np.inf, np.nan)
    ]
    values, _ = values_and_gradients(pairs)
    assert values[0] == np.inf and np.isnan(values[1])


@pytest.mark.parametrize("shared", [True, False])
def test_a_chain_may_be_padded_anywhere(shared):
    rng = np.random.default_rng(1)
    node, truth = rng.normal(size=(6, 3)), rng.integers(3, size=6)
    edge = rng.normal(size=(3, 3) if shared else (5, 3, 3))

    @jax.jit
    @jax.value_and_grad
    def padded(node, labels):
        return jssvm.hinge_loss(jssvm.chain_mrf(node, edge), labels)

    for kept in map(np.array, ([2, 3, 4, 5], [0, 1, 4, 5], [1, 3, 4], [0, 1, 2], [5])):
        real = np.isin(np.arange(6), kept)
        value, gradient = padded(node, np.where(real, truth, -1))
        steps = np.arange(len(kept) - 1)[:, None] + [0, 1]
        short = PairwiseMRF(node[kept], steps, edge if shared else edge[kept[1:] - 1])
        assert value == pytest.approx(brute_force(short, truth[kept]), abs=1e-5)
        assert not np.asarray(gradient)[~real].any()


def test_a_length_that_erases_labelled_nodes_is_refused():
    def loss(labels):
        mrf = jssvm.chain_mrf(np.ones((4, 3)), np.eye(3), length=jnp.sum(labels >= 0))
        return jssvm.hinge_loss(mrf, labels)

    for labels in np.array([[-1, 0, 1, 2], [0, -1, 1, 2]]):
        with pytest.raises(ValueError, match="leave length out"):
            loss(labels)
        assert np.isnan(jax.jit(loss)(labels))


@pytest.mark.parametrize("kind", ["binary", "loopy"])
def test_the_scores_of_padding_do_not_count(kind):
    pairs = [(mrf, np.append(-1, truth[1:])) for mrf, truth in problems(kind, ("normal",))]
    for value, (mrf, truth) in zip(values_and_gradients(pairs)[0], pairs, strict=True):
        if kind == "binary":
            short = BinaryMRF(mrf.node[1:], mrf.edge[1:, 1:], mrf.off[1:])
        else:
            kept = (mrf.edges > 0).all(axis=1)
            short = PairwiseMRF(mrf.node[1:], mrf.edges[kept] - 1, mrf.edge[kept])
        assert value == pytest.approx(brute_force(short, truth[1:]), abs=1e-5)


def latent_brute_force(mrf, allowed):
    labellings = reference.all_labellings(mrf)
    scores = reference.score(mrf, labellings)
    outside = ~allowed[np.arange(len(allowed)), labellings]
    return np.max(outside.mean(axis=1) + scores) - scores[~outside.any(axis=1)].max()


@pytest.mark.parametrize("kind", ["binary", "chain"])
def test_allowed_states_give_the_latent_hinge(kind):
    rng, pairs = np.random.default_rng(0), []
    for mrf, truth in problems(kind):
        extra = rng.random((len(truth), mrf.states)) < 0.4
        pairs.append((mrf, np.eye(mrf.states, dtype=bool)[truth] | extra))
    values, (gradients, _) = values_and_gradients(pairs)
    assert values.max() > 0
    for value, gradient, (mrf, allowed) in zip(values, gradients, pairs, strict=True):
        assert value == pytest.approx(latent_brute_force(mrf, allowed), abs=1e-5)
        expected = finite_differences(lambda m, a=allowed: latent_brute_force(m, a), mrf, "node")
        np.testing.assert_allclose(gradient, expected, atol=1e-4)


def test_each_way_to_write_an_unknown_label():
    import pandas as pd

    mrf, _ = problems("chain", ("normal",))[0]
    allowed = np.array([[1, 0, 0], [1, 1, 1], [0, 0, 1], [1, 1, 1]], bool)
    expected = latent_brute_force(mrf, allowed)
    for labels in ([0, None, 2, pd.NA], [0, np.nan, {2}, {0, 1, 2}], [0, np.nan, 2, np.nan]):
        assert jssvm.hinge_loss(mrf, labels) == pytest.approx(expected, abs=1e-5)
    traced = jax.jit(jssvm.hinge_loss)(mrf, np.array([0, np.nan, 2, np.nan]))
    assert traced == pytest.approx(expected, abs=1e-5)
    for wrong in ({3}, set(), "a"):
        with pytest.raises(ValueError, match="labels must be 0 to 2"):
            jssvm.hinge_loss(mrf, [0, None, 2, wrong])
