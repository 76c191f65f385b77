"""What every oracle promises, on every kind of MRF that it takes."""

import functools
import itertools

import jax
import numpy as np
import pytest

from jssvm.inference import Oracle
from jssvm.structures import BinaryMRF
from tests.inference import reference as ref

PROBLEMS = {
    "binary": functools.partial(ref.sample, ref.binary),
    "binary forest": functools.partial(ref.sample, ref.binary, forest=True),
    "one label": functools.partial(ref.sample, ref.binary, labels=1),
    "loopy": functools.partial(ref.sample, ref.loopy),
    "loopy shared": functools.partial(ref.sample, ref.loopy, shared=True),
    "two states": functools.partial(ref.sample, ref.loopy, states=2),
    "no edges": functools.partial(ref.sample, ref.loopy, nodes=2, count=0),
    "forest": functools.partial(ref.sample, ref.forest),
    "forest shared": functools.partial(ref.sample, ref.forest, shared=True),
    "chain": functools.partial(ref.sample, ref.chain),
    "chain shared": functools.partial(ref.sample, ref.chain, shared=True),
    "one node": functools.partial(ref.sample, ref.chain, nodes=1, shared=True),
}
FORESTS = [
    name for name in PROBLEMS if name not in ("binary", "loopy", "loopy shared", "two states")
]
ANY_GRAPH = ("exhaustive", "exact", "relaxed", "greedy", "lbp", "combine", "approximate")
# These run the very program of another case, so a comparison of the two replaces a compilation.
SAME_AS_EXACT = [
    *(("relaxed", kind) for kind in FORESTS if kind not in ("binary forest", "one label")),
    *(("exhaustive", kind) for kind in ("binary forest", "two states")),
]
ALL_CASES = (
    [case for case in itertools.product(ANY_GRAPH, PROBLEMS) if case not in SAME_AS_EXACT]
    + [("tree", kind) for kind in FORESTS]
    + [
        ("branch_and_bound", kind)
        for kind in ("binary", "binary forest", "one label", "two states")
    ]
)
# Each case compiles a program, so the quick suite has one for each path through the code.
QUICK = {
    "exhaustive": ("binary", "one label", "loopy", "loopy shared", "one node"),
    "exact": ("no edges",),
    "relaxed": ("binary", "one label", "loopy", "loopy shared"),
    "greedy": ("binary", "loopy", "chain shared", "no edges"),
    "lbp": ("binary", "binary forest", "loopy", "forest shared", "one node"),
    "combine": ("binary",),
    "approximate": ("binary",),
    "tree": FORESTS,
    "branch_and_bound": ("binary", "two states"),
}
CASES = [
    pytest.param(oracle, kind, marks=() if kind in QUICK[oracle] else pytest.mark.slow)
    for oracle, kind in ALL_CASES
]


def configured(name):
    return Oracle(name, alpha=0.2) if name == "approximate" else Oracle(name)


def indicators(mrf, labels):
    if isinstance(mrf, BinaryMRF):
        return labels, np.triu(np.outer(labels, labels), 1)
    edge = np.zeros(mrf.edge.shape)
    for e, u, v, _ in ref.terms(mrf)[1]:
        (edge if mrf.shared else edge[e])[labels[u], labels[v]] += 1
    return np.eye(mrf.node.shape[1])[labels], edge


@pytest.mark.slow
@pytest.mark.parametrize(("name", "kind"), SAME_AS_EXACT)
def test_it_runs_the_program_of_exact(name, kind):
    mrf = PROBLEMS[kind]()[0]
    assert str(jax.make_jaxpr(Oracle(name))(mrf)) == str(jax.make_jaxpr(Oracle("exact"))(mrf))


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_answer_is_consistent_and_as_good_as_promised(name, kind):
    oracle = configured(name)
    is_exact = oracle.proves and not oracle.fractional
    is_exact |= name in ("lbp", "combine") and kind in FORESTS
    for mrf, out in ref.solve_all(oracle, PROBLEMS[kind]()):
        best, reached = ref.best_score(mrf), ref.score(mrf, out.labels)
        assert not any(np.isnan(leaf).any() for leaf in jax.tree.leaves(out))
        assert out.labels.dtype == np.int32 and out.labels.min() >= 0
        assert out.score.dtype == out.bound.dtype == out.marginals.edge.dtype == np.float32
        assert out.marginals.node.shape == mrf.node.shape
        assert out.marginals.edge.shape == mrf.edge.shape
        assert out.score <= out.bound and ref.at_most(best, out.bound, mrf)
        assert (out.bound < np.inf) == oracle.proves
        if oracle.fractional:
            assert ref.at_most(reached, out.score, mrf)
        else:
            assert ref.close(out.score, reached, mrf)
            node, edge = indicators(mrf, out.labels)
            assert np.array_equal(out.marginals.node, node)
            assert np.array_equal(out.marginals.edge, edge)
        if is_exact:
            assert ref.close(reached, best, mrf)
            assert out.bound == (out.score if oracle.proves else np.inf)
