"""What every structure promises. A new one adds a line to `STRUCTURES`."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jssvm
from jssvm.structures import MRF
from jssvm.structures.categorical import CategoricalMRF
from tests.inference import reference as ref
from tests.structures import segments


def categorical(rng, style):
    graph, counts = ref.loopy(rng, style, nodes=4), (3, 1, 2, 3)
    node = np.where(np.arange(3) < np.c_[list(counts)], graph.node, -np.inf)
    return CategoricalMRF(node, graph.edges, graph.edge, counts)


STRUCTURES = {
    "categorical": categorical,
    "binary": functools.partial(ref.binary, labels=5),
    "graph": functools.partial(ref.loopy, nodes=4),
    "shared table": functools.partial(ref.loopy, nodes=4, shared=True),
    "forest": functools.partial(ref.forest, nodes=4),
    "chain": functools.partial(ref.chain, nodes=4),
    "segments": functools.partial(segments.random_chain, nodes=4, longest=2),
}


def reference(mrf):
    return ref if isinstance(mrf, MRF) else segments


@pytest.fixture(scope="module", params=STRUCTURES)
def cases(request):
    """For MRFs of every style: the MRF, all labellings, their true scores, and what it computed."""
    mrfs = ref.sample(STRUCTURES[request.param], each=2)
    labels, ones = reference(mrfs[0]).all_labellings(mrfs[0]), np.ones(mrfs[0].states)
    truth = np.append(labels[len(labels) // 3][:-1], -1)
    allowed = (truth[:, None] < 0) | (truth[:, None] == np.arange(len(ones)))

    def compute(mrf, y):
        prices = np.ones(mrf.node.shape[-1])
        losses = mrf.node_losses(mrf.error_costs(prices, prices, prices), truth)
        rescored = getattr(mrf, "with_scores", None) or (
            lambda node, edge: dataclasses.replace(mrf, node=node, edge=edge)
        )
        marginals = mrf.indicators(y)
        doubled = rescored(*jax.tree.map(lambda scores: 2 * scores, (mrf.node, mrf.edge)))
        return {
            "score": mrf.score(y),
            "value": mrf.value(marginals),
            "pairwise": mrf.as_pairwise().score(y) if isinstance(mrf, MRF) else None,
            "restricted": mrf.restricted(allowed).score(y),
            "linear": sum(jax.tree.leaves(jax.tree.map(jnp.vdot, mrf.gradient(), marginals))),
            "doubled": doubled.score(y) - rescored(mrf.node, mrf.edge).score(y) * 2,
            "loss": (losses * (marginals.node - mrf.indicators(jnp.maximum(truth, 0)).node)).sum(),
        }

    answers = ref.solve_all(lambda mrf: jax.vmap(compute, (None, 0))(mrf, labels), mrfs)
    errors = (labels != truth)[:, :-1].sum(axis=1)
    losses = errors
    if request.param == "segments":
        losses = [segments.loss(truth, y, segments.RUNS) for y in labels]
    return [
        (mrf, errors, reference(mrf).score(mrf, labels), found | {"true loss": losses})
        for mrf, found in answers
    ]


@pytest.mark.parametrize("way", ["score", "value", "pairwise"])
def test_every_way_to_a_score_agrees_with_the_sum_of_its_terms(cases, way):
    for mrf, _, wanted, found in cases:
        if found[way] is None:
            pytest.skip("only an MRF has a pairwise form")
        np.testing.assert_allclose(found[way], wanted, 0, 1e-6 * reference(mrf).scale(mrf))


def test_a_structure_of_the_users_own_keeps_the_promises_of_every_structure():
    rng = np.random.default_rng(0)
    scores = {"a": rng.normal(size=(2, 3)), "b": rng.normal(size=2)}
    output, truth = (
        {k: rng.integers(2, size=v.shape) for k, v in scores.items()} for _ in range(2)
    )
    own = jssvm.structure(scores, lambda s: jax.tree.map(lambda leaf: leaf > 0, s), exact=True)
    labels, true = own.labels_of(output), own.labels_of(truth)
    assert all(np.array_equal(own.output(labels)[key], output[key]) for key in scores)
    wanted = sum(np.sum(scores[key] * output[key]) for key in scores)
    assert own.score(labels) == own.value(own.indicators(labels)) == pytest.approx(wanted, rel=1e-6)
    assert own.gradient().node @ labels == pytest.approx(wanted, rel=1e-6)
    losses = own.node_losses(own.error_costs(*np.ones((3, 8))), true)
    assert losses @ (labels - true) == np.sum(labels != true)
    assert own.score(own.oracle(own)) == pytest.approx(
        sum(s.clip(0).sum() for s in scores.values())
    )


def test_known_labels_forbid_the_other_labellings_and_change_no_score(cases):
    for _, errors, _, found in cases:
        assert np.array_equal(found["restricted"], np.where(errors, -np.inf, found["score"]))


def test_scores_are_linear_in_the_marginals_and_in_the_potentials(cases):
    for mrf, _, wanted, found in cases:
        allowed, error = wanted > -np.inf, 1e-6 * reference(mrf).scale(mrf)
        constant = (wanted - found["linear"])[allowed]
        np.testing.assert_allclose(constant - constant[:1], 0, 0, error)
        np.testing.assert_allclose(found["doubled"][allowed], 0, 0, error)


def test_the_loss_counts_the_wrong_nodes_whose_label_is_known(cases):
    for *_, found in cases:
        assert np.array_equal(found["loss"], found["true loss"])
