"""The hinge under each loss and rescaling, against the maximum over all labellings."""

import functools
import itertools

import jax
import numpy as np
import pytest
from sklearn.metrics import f1_score, jaccard_score

import jssvm
from jssvm.losses.names import as_loss
from tests.losses import listed

ORDERED = jssvm.CostMatrix([[0, 2, 3], [2, 0, 2], [5, 3, 0]])
UNEVEN = jssvm.CostMatrix([[0, 1, np.pi], [0.3, 0, 0], [2, 1, 0]], count=True)
TRIANGLES = np.array([(0, 1), (1, 2), (2, 0), (2, 3), (3, 4), (4, 2)])


def build(kind, node, edge):
    if kind == "labels":
        return jssvm.binary_mrf(node[:, 0], jax.numpy.triu(edge[:5, 0, :1] * node[:, 1], 1))
    if kind == "chain":
        return jssvm.chain_mrf(node, edge[:4])
    return jssvm.pairwise_mrf(node, *((TRIANGLES, edge) if kind == "loopy" else ([], edge[:0])))


@pytest.mark.parametrize(
    ("kind", "states", "loss", "rescaling"),
    [
        ("labels", 2, "f1", "margin"),
        ("edgeless", 2, "jaccard", "slack"),
        pytest.param("edgeless", 3, "hamming", "slack", marks=pytest.mark.slow),
        pytest.param("edgeless", 3, ORDERED, "slack", marks=pytest.mark.slow),
        pytest.param("chain", 2, "f1", "slack", marks=pytest.mark.slow),
        ("chain", 3, ORDERED, "slack"),
        pytest.param("loopy", 3, UNEVEN, "slack", marks=pytest.mark.slow),
    ],
)
def test_the_hinge_is_the_largest_violation(kind, states, loss, rescaling):
    rng, count = np.random.default_rng(0), 60
    scale = rng.choice([0.02, 0.2, 2], size=(count, 1, 1))
    nodes = rng.normal(size=(count, 5, states)) * scale
    edges = rng.normal(size=(count, 6, states, states)) * scale[..., None]
    truths = rng.integers(states, size=(count, 5))
    truths[0], truths[1] = 0, 1
    ys = np.array(list(itertools.product(range(states), repeat=5)))
    hinge = functools.partial(jssvm.hinge_loss, loss=loss, rescaling=rescaling)

    def both(node, edge, truth):
        mrf = build(kind, node, edge)
        return hinge(mrf, truth), jax.vmap(mrf.score)(ys) - mrf.score(truth)

    found, gains = jax.jit(jax.vmap(both))(nodes, edges, truths)
    losses = np.array([[listed.written_out(loss)(0, truth, y) for y in ys] for truth in truths])
    expected = losses * (1 + gains) if rescaling == "slack" else losses + gains
    np.testing.assert_allclose(found, expected.max(axis=1), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("name", "measure"), [("f1", f1_score), ("jaccard", jaccard_score)])
def test_the_named_losses_are_scikit_learns(name, measure):
    for truth, y in itertools.product(
        np.array([[0, 0, 0], [1, 0, 0], [0, 1, 1], [1, 1, 1]]), repeat=2
    ):
        found = as_loss(name).function(np.sum(y > truth), np.sum(y < truth), truth.sum())
        assert found == pytest.approx(1 - measure(truth, y, zero_division=1))


def test_the_gradient_under_slack_rescaling_is_scaled_by_the_loss():
    def hinge(node, labels):
        mrf = jssvm.chain_mrf(node, np.zeros((3, 3)))
        return jssvm.hinge_loss(mrf, labels, loss=ORDERED, rescaling="slack")

    both = jax.jit(jax.value_and_grad(hinge))
    # Class 0 for the true class 2 costs 5, and scores 1 more. The other node is padding.
    value, slope = both(np.array([[9.0, 0, 0], [1, 0, 0]]), np.array([-1, 2]))
    assert value == 10 and slope.tolist() == [[0, 0, 0], [5, 0, -5]]
    assert both(np.array([[0, 0, 0], [0, 0, -np.inf]]), np.array([-1, 2]))[0] == np.inf
    assert np.isnan(both(np.array([[0, 0, 0], [np.nan, 0, 0]]), np.array([-1, 2]))[0])
