"""Minimum cuts against enumeration and HiGHS."""

import dataclasses
import functools
import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from jssvm import pairwise_mrf
from jssvm.inference import branch_and_bound, exact, exhaustive, graph_cut
from jssvm.inference.algorithms import minimum_cut
from jssvm.models import grid_edges
from tests.inference import reference as ref


def submodular(rng, style, **options):
    """Swapping the columns of a table that is not submodular makes it so, −∞ included."""
    mrf = ref.loopy(rng, style, nodes=8, states=2, count=14, **options)
    t = mrf.edge.astype(float)
    wrong = t[..., 0, 0] + t[..., 1, 1] < t[..., 0, 1] + t[..., 1, 0]
    edge = np.where(wrong[..., None, None], mrf.edge[..., ::-1], mrf.edge)
    return dataclasses.replace(mrf, edge=edge)


def attractive_labels(rng, style):
    mrf = ref.binary(rng, style)
    return dataclasses.replace(mrf, edge=np.abs(np.nan_to_num(mrf.edge, neginf=0)))


def grid(side, states=2, seed=0):
    rng, edges = np.random.default_rng(seed), grid_edges(side, side)
    tables = rng.random((len(edges), 1, 1)) * np.eye(states)
    return jax.device_get(pairwise_mrf(rng.normal(size=(side**2, states)), edges, tables))


@pytest.mark.parametrize(
    "make", [submodular, functools.partial(submodular, shared=True), attractive_labels]
)
def test_two_states_are_solved_and_proved(make):
    impossible = 0
    for mrf, out in ref.solve_all(graph_cut, ref.sample(make, each=20)):
        best = ref.best_score(mrf)
        assert ref.close(ref.score(mrf, out.labels), best, mrf) and ref.close(out.score, best, mrf)
        assert out.bound == out.score
        impossible += best == -np.inf
    assert 0 < impossible < 40


def test_a_traced_table_that_is_not_submodular_keeps_a_valid_bound():
    loose = 0
    for mrf, out in ref.solve_all(graph_cut, ref.sample(ref.loopy, nodes=8, states=2, count=14)):
        assert ref.at_most(ref.best_score(mrf), out.bound, mrf)
        assert ref.close(out.score, ref.score(mrf, out.labels), mrf)
        loose += out.bound > out.score
    assert loose


def test_a_huge_score_does_not_hide_the_small_ones_and_the_bound_covers_rounding(monkeypatch):
    mrf = grid(12)
    mrf = dataclasses.replace(mrf, edge=mrf.edge.copy())
    mrf.edge[0] = -1e12 * (1 - np.eye(2))
    tied = dataclasses.replace(mrf, edge=np.where(mrf.edge < -1e9, -np.inf, mrf.edge))
    best, out = ref.linear_program(tied, whole=True), graph_cut(mrf)
    assert out.score == out.bound == pytest.approx(best, rel=1e-6)

    monkeypatch.setattr(minimum_cut, "_MOST_ROUNDS", 1)
    rough = graph_cut(mrf)
    assert rough.score < best - 1 and best <= rough.bound < np.inf


def test_exact_cuts_a_grid_with_known_labels_as_highs_solves_it():
    mrf = grid(25)
    known = np.random.default_rng(1).random(mrf.node.shape) < [0.1, 0]
    mrf = dataclasses.replace(mrf, node=np.where(known, -np.inf, mrf.node))
    promised = jax.jit(lambda m: exact(pairwise_mrf(m.node, m.edges, m.edge, attractive=True)))
    best = ref.linear_program(mrf, whole=True)
    for out in (exact(mrf), promised(mrf)):
        assert out.score == out.bound == pytest.approx(best, rel=1e-6)
        assert out.labels[known[:, 0]].all()


@pytest.mark.parametrize("distance", [1 - np.eye(3), np.abs(np.arange(3) - np.arange(3)[:, None])])
def test_no_expansion_improves_the_answer_for_more_states(distance):
    def metric(rng, style):
        mrf = ref.loopy(rng, style, nodes=6)
        edge = -np.abs(ref.draw(rng, "normal", (len(mrf.edges), 1, 1))) * distance
        return dataclasses.replace(mrf, edge=edge.astype(np.float32))

    for mrf, out in ref.solve_all(graph_cut, ref.sample(metric)):
        labels = ref.all_labellings(mrf)
        moves = np.any([((labels == out.labels) | (labels == a)).all(1) for a in range(3)], axis=0)
        assert ref.at_most(ref.score(mrf, labels[moves]).max(), out.score, mrf)
        assert ref.close(out.score, ref.score(mrf, out.labels), mrf) and out.bound == np.inf


def test_errors_advise_only_what_can_run():
    large, potts = grid(101), grid(6, states=3)
    repulsive = dataclasses.replace(large, edge=-large.edge)
    squared = -((np.arange(3.0) - np.arange(3)[:, None]) ** 2)
    for oracle, mrf, advice in [
        (branch_and_bound, large, "10,201 nodes: use `graph_cut` or `relaxed`$"),
        (exhaustive, large, "use `graph_cut` or `relaxed`$"),
        (exact, potts, "use `graph_cut` or `relaxed`$"),
        (
            exact,
            repulsive,
            "use `relaxed`; if there is no cycle, pass forest=True to pairwise_mrf$",
        ),
        (jax.jit(exact), large, "use `relaxed`; .* pass attractive=True"),
        (graph_cut, repulsive, "favour agreement: use `relaxed`;"),
        (graph_cut, dataclasses.replace(potts, edge=squared), "favour agreement"),
    ]:
        with pytest.raises(ValueError, match=advice):
            oracle(mrf)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_a_large_graph_is_cut_in_a_process_with_one_core():
    code = """
import os
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
import numpy as np
from jssvm.estimators import GraphSSVM
rng, nodes = np.random.default_rng(0), np.arange(8001)
ring, y = np.stack([nodes, np.roll(nodes, -1)], axis=1), nodes // 50 % 2
graph = y[:, None] + rng.normal(size=(len(y), 2)), ring, np.ones((len(y), 1))
partial = np.where(rng.random(len(y)) < 0.5, None, y)
model = GraphSSVM(attractive=True, C=0.1, tol=0.1).fit([graph] * 3, [partial] * 3)
assert model.status_ == "stationary"
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)


def test_the_callback_of_an_accelerator_survives_a_float64_restart_on_several_devices():
    """A CPU takes that callback's branch here. Its devices run in threads with x64 off."""
    code = """
import jax, jax.experimental, numpy as np, jssvm
jax.lax.platform_dependent = lambda *arrays, cpu, default: default(*arrays)
ring = np.array([[0, 1], [1, 2], [2, 0]])

def cut(node):
    answer = jssvm.inference.graph_cut(jssvm.pairwise_mrf(node, ring, np.eye(2), attractive=True))
    return answer.labels, answer.bound

devices = jax.sharding.Mesh(np.array(jax.devices()), ("examples",))
split = jax.sharding.PartitionSpec("examples")
specs = {"mesh": devices, "in_specs": split, "out_specs": split, "check_vma": False}
cuts = jax.jit(jax.shard_map(jax.vmap(cut), **specs))
signs = np.array([1, -1, -1, 1])
leads = signs[:, None, None] * np.array([[0, 1]] * 3)
assert (cuts(1 + 1e-2 * leads)[0].T == (signs > 0)).all()
with getattr(jax if hasattr(jax, "enable_x64") else jax.experimental, "enable_x64")(True):
    labels, bounds = map(np.asarray, cuts(1 + 1e-10 * leads))  # float32 would see only ties
assert (labels.T == (signs > 0)).all()
np.testing.assert_allclose(bounds, 6 + 3e-10 * (signs > 0), rtol=1e-13)
"""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True, timeout=300)
