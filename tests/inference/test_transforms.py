"""Inference under JAX's transformations and on other platforms."""

import dataclasses
import functools
import re

import jax
import numpy as np
import pytest
from jax import export

from jssvm import inference
from tests.inference import reference as ref

SLOW = pytest.mark.slow
LARGE_BINARY = functools.partial(ref.binary, labels=22)
LARGE_LOOPY = functools.partial(ref.loopy, nodes=20, count=40)
SHARED_CHAIN = functools.partial(ref.chain, shared=True)
PROGRAMS = [
    ("exhaustive", ref.binary),
    ("exhaustive", ref.loopy),
    ("approximate", ref.binary),
    ("tree", SHARED_CHAIN),
    ("tree", ref.forest),
    ("tree", functools.partial(ref.binary, forest=True)),
    ("relaxed", ref.binary),
    ("relaxed", ref.loopy),
    ("combine", ref.binary),
    ("combine", ref.loopy),
    ("branch_and_bound", ref.binary),
    ("top_k", ref.binary),
    ("top_k", SHARED_CHAIN),
    *[
        pytest.param(name, make, marks=SLOW)
        for name in ("marginals", "max_marginals")
        for make in (ref.binary, SHARED_CHAIN, ref.forest, LARGE_BINARY, LARGE_LOOPY)
    ],
    ("log_partition", SHARED_CHAIN),
]


def program(name):
    options = {"approximate": {"alpha": 0.1}, "top_k": {"k": 3}}.get(name, {})
    return functools.partial(getattr(inference, name), **options)


def over_nodes(function, mrf):
    """`function` on a batch of node scores with one graph, as in training."""
    return jax.jit(jax.vmap(lambda node: function(dataclasses.replace(mrf, node=node))))


def with_gradient(name, mrf):
    """The function from node scores to the gradient of the oracle's score, and its answer."""

    def score(node):
        out = program(name)(dataclasses.replace(mrf, node=node))
        return out.score, out

    return jax.jit(jax.grad(score, has_aux=True))


@pytest.mark.parametrize(("name", "make"), PROGRAMS)
def test_lowers_for_accelerators(name, make):
    mrf = make(np.random.default_rng(0))
    exported = export.export(
        over_nodes(lambda mrf: jax.tree.leaves(program(name)(mrf)), jax.device_put(mrf)),
        platforms=["cuda", "tpu"],
    )
    text = exported(np.stack([mrf.node] * 3)).mlir_module()
    assert not re.search(r"custom_call @\S*callback|[<x]f64>", text)
    assert all("HIGHEST" in line for line in text.splitlines() if "hlo.dot_general" in line)


@SLOW
@pytest.mark.parametrize(("name", "make"), PROGRAMS)
def test_each_answer_is_the_same_in_a_batch_and_under_grad(name, make):
    rng = np.random.default_rng(0)
    mrf = jax.device_put(make(rng))
    nodes = ref.draw(rng, "normal", (37, *mrf.node.shape))
    batch = over_nodes(program(name), mrf)(nodes)
    differentiated = with_gradient(name, mrf)
    for n in (0, 36):
        if isinstance(batch, inference.Inference):  # one program serves both checks
            slope, alone = differentiated(nodes[n])
            np.testing.assert_allclose(slope, alone.marginals.node, atol=1e-6)
            alone, batch = (dataclasses.replace(out, state=None) for out in (alone, batch))
        else:
            alone = program(name)(dataclasses.replace(mrf, node=nodes[n]))
        for one, many in zip(jax.tree.leaves(alone), jax.tree.leaves(batch), strict=True):
            np.testing.assert_allclose(one, many[n], atol=2e-3)


@pytest.mark.parametrize("dtype", [np.float64, pytest.param(np.float32, marks=SLOW)])
@pytest.mark.parametrize(("name", "make"), PROGRAMS)
def test_dtype_follows_the_scores_with_x64(name, make, dtype):
    mrf = make(np.random.default_rng(0))
    mrf = jax.tree.map(lambda leaf: leaf.astype(dtype) if leaf.dtype.kind == "f" else leaf, mrf)
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    try:
        shapes = jax.eval_shape(program(name), mrf)
    finally:
        jax.config.update("jax_enable_x64", before)
    assert {leaf.dtype for leaf in jax.tree.leaves(shapes)} <= {np.dtype(dtype), np.dtype(np.int32)}


def test_nested_batches_of_ties_match_a_flat_one():
    mrfs = ref.sample(ref.binary, each=70, styles=["ties"])
    flat = jax.tree.map(lambda *leaves: np.stack(leaves), *mrfs)
    nested = jax.tree.map(lambda leaf: leaf.reshape(35, 2, *leaf.shape[1:]), flat)
    solve = jax.vmap(lambda mrf: inference.relaxed(mrf).score)
    assert np.array_equal(jax.jit(solve)(flat), jax.jit(jax.vmap(solve))(nested).ravel())


@pytest.mark.parametrize("make", [ref.binary, ref.loopy])
def test_the_gradient_of_the_relaxed_score_is_the_marginals(make):
    mrf = jax.device_put(make(np.random.default_rng(0)))
    slope, out = with_gradient("relaxed", mrf)(mrf.node)
    np.testing.assert_allclose(slope, out.marginals.node, atol=1e-6)
