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
def test_a_batch_gives_each_example_its_own_answer(name, make):
    rng = np.random.default_rng(0)
    mrf = jax.device_put(make(rng))
    nodes = ref.draw(rng, "normal", (37, *mrf.node.shape))
    batch = over_nodes(program(name), mrf)(nodes)
    for n in (0, 36):
        alone = program(name)(dataclasses.replace(mrf, node=nodes[n]))
        if isinstance(alone, inference.Inference):
            alone, batch = (dataclasses.replace(out, state=None) for out in (alone, batch))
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


@pytest.mark.parametrize(
    ("name", "make"),
    [
        pytest.param(name, make, marks=() if name == "relaxed" else SLOW)
        for name, make in PROGRAMS[:11]
    ],
)
def test_the_gradient_of_the_score_is_the_marginals(name, make):
    mrf = jax.device_put(make(np.random.default_rng(0)))

    def score(node):
        out = program(name)(dataclasses.replace(mrf, node=node))
        return out.score, out.marginals.node

    slope, marginals = jax.jit(jax.grad(score, has_aux=True))(mrf.node)
    np.testing.assert_allclose(slope, marginals, atol=1e-6)
