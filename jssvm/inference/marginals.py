"""Marginals, max-marginals and the log-partition function of p(y) ∝ exp score(y)."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jssvm.inference.algorithms import chain, graph
from jssvm.inference.algorithms.enumeration import restore, split_in_thirds
from jssvm.inference.algorithms.forest import collect, forest_messages, reduce_all, root_forest
from jssvm.inference.algorithms.propagation import (
    OPTIONS,
    beliefs,
    binary_messages,
    cavities,
    decode,
    messages,
)
from jssvm.inference.algorithms.reach import enumerable, require_mrf
from jssvm.inference.oracle import checked
from jssvm.runtime.arrays import finite
from jssvm.runtime.semiring import log_sum_exp, maximum, normalise
from jssvm.structures import MRF, BinaryMRF, ChainMRF, Marginals, PairwiseMRF
from jssvm.structures.segments import SegmentChain
from jssvm.structures.table_polytope import like_scores, outer_sum


@jax.jit
def log_partition(mrf: MRF) -> Array:
    """Computes log Σ exp score(y), where the sum is over all labellings y.

    The result is differentiable, and its gradient with respect to the scores is the marginals. Each
    padding node adds log K to it.

    Args:
      mrf: A chain, a chain of segments, a graph built with `forest=True`, or any MRF with at most
        2²⁶ labellings.

    Returns:
      A scalar, which is −∞ if no labelling is allowed.

    Raises:
      ValueError: If the MRF is none of these.
    """
    return _log_partition(mrf)


@checked(**OPTIONS)
@jax.jit
def marginals(
    mrf: MRF, *, damping: float | None = None, iterations: int | None = None
) -> Marginals:
    """Computes the probabilities of node and edge states under p(y) ∝ exp score(y).

    The result is exact for chains, chains of segments, graphs built with `forest=True`, and MRFs
    with at most 2²⁰ labellings. For other MRFs it is the estimate of sum-product loopy belief
    propagation. Max-margin training does not calibrate these probabilities.

    Args:
      mrf: Any MRF, or a chain of segments.
      damping: As in `lbp`. Only the estimate uses it.
      iterations: As in `lbp`. Only the estimate uses it.

    Returns:
      Probabilities in the shapes of the MRF's scores, or zeros if no labelling is allowed.
    """
    return _marginals(mrf, damping, iterations)


@checked(**OPTIONS)
@jax.jit
def max_marginals(
    mrf: MRF, *, damping: float | None = None, iterations: int | None = None
) -> Array:
    """Computes the best score that a labelling can reach with each node in each state.

    The result is exact for the same MRFs as that of `marginals`. For other MRFs it is the estimate
    of max-product loopy belief propagation.

    Args:
      mrf: Any MRF, or a chain of segments.
      damping: As in `lbp`. Only the estimate uses it.
      iterations: As in `lbp`. Only the estimate uses it.

    Returns:
      Scores of shape `[V, K]`. For a binary MRF the shape is `[L]`, and each entry is the best
        score with the label on minus the best score with it off. All entries are −∞ if no labelling
        is allowed.
    """
    return _max_marginals(mrf, damping, iterations)


@functools.singledispatch
def _log_partition(mrf: Any) -> Array:
    require_mrf(mrf)
    if mrf.acyclic:
        forest = root_forest(mrf)
        return reduce_all(forest, collect(forest, mrf.node, log_sum_exp), log_sum_exp)
    return restore(log_sum_exp(split_in_thirds(mrf).reduce_others(log_sum_exp), 0))


_log_partition.register(ChainMRF, chain.log_partition)
_log_partition.register(SegmentChain, SegmentChain.log_partition)


def _by_gradient(mrf: MRF, *_: object) -> Marginals:
    total, slope = jax.value_and_grad(log_partition, allow_int=True)(mrf)
    return _zeros_unless(total > -jnp.inf, Marginals(slope.node, slope.edge))


@functools.singledispatch
def _marginals(mrf: Any, damping: float | None, iterations: int | None) -> Marginals:
    require_mrf(mrf)
    if enumerable(mrf) and not mrf.acyclic:
        return _by_gradient(mrf)
    return like_scores(mrf, _sum_product(mrf, damping, iterations))


_marginals.register(ChainMRF | SegmentChain, _by_gradient)


@_marginals.register
def _(mrf: BinaryMRF, damping: float | None, iterations: int | None) -> Marginals:
    if enumerable(mrf):
        slope = _by_gradient(mrf)
        return Marginals(slope.node, jnp.triu(slope.edge, 1))
    pairwise = mrf.as_pairwise()
    first, second = pairwise.edges.T
    linked = mrf.edge[first, second] != 0
    sparse = PairwiseMRF(
        pairwise.node, jnp.where(linked[:, None], pairwise.edges, -1), pairwise.edge
    )
    estimate = _sum_product(sparse, damping, iterations)
    on = estimate.node[:, 1]
    both_on = jnp.where(linked, estimate.edge[:, 1, 1], on[first] * on[second])
    return Marginals(on, jnp.zeros_like(mrf.edge).at[first, second].set(both_on))


def _zeros_unless(feasible: Array, marginals: Marginals) -> Marginals:
    return jax.tree.map(lambda part: jnp.where(feasible, part, 0), marginals)


def _softmax(scores: Array) -> Array:
    """The probabilities along the last axis; zeros where all scores are −∞."""
    weights = jnp.exp(normalise(scores))
    return weights / jnp.maximum(weights.sum(axis=-1, keepdims=True), 1)


def _sum_product(mrf: PairwiseMRF, damping: float | None, iterations: int | None) -> Marginals:
    """The marginals from sum-product messages, with a separate table for each edge."""
    merged = graph.merge_repeats(mrf)
    if mrf.acyclic:
        received, _ = forest_messages(merged, log_sum_exp)
    else:
        received = messages(merged, log_sum_exp, damping, iterations)
    node = _softmax(beliefs(merged, received))
    joint = merged.edge + outer_sum(cavities(merged, received))
    tables = _softmax(joint.reshape(len(joint), node.shape[1] ** 2)).reshape(joint.shape)
    first = graph.first_copies(mrf)
    tables = graph.transpose_where(mrf.edges[:, 0] != mrf.edges[first, 0], tables[first])
    tables = jnp.where(mrf.present[:, None, None], tables, 0)
    return _zeros_unless(node.max(axis=1).min() > 0, Marginals(node, tables))


@functools.singledispatch
def _max_marginals(mrf: Any, damping: float | None, iterations: int | None) -> Array:
    require_mrf(mrf)
    if enumerable(mrf) and not mrf.acyclic:
        return _enumerate_maxima(mrf)
    merged = graph.merge_repeats(mrf)
    if mrf.acyclic:
        received, best = forest_messages(merged, maximum)
        return normalise(beliefs(merged, received)) + best
    received = messages(merged, maximum, damping, iterations)
    relative, best = beliefs(merged, received), finite(mrf.score(decode(merged, received)))
    return normalise(relative) + jnp.where(relative.max(axis=1).min() > -jnp.inf, best, -jnp.inf)


@_max_marginals.register
def _(mrf: ChainMRF, damping: float | None, iterations: int | None) -> Array:
    relative, best = chain.max_beliefs(mrf)
    return normalise(relative) + best


_max_marginals.register(SegmentChain, lambda segments, *_: segments.max_marginals())


@_max_marginals.register
def _(mrf: BinaryMRF, damping: float | None, iterations: int | None) -> Array:
    if enumerable(mrf):
        off, on = _enumerate_maxima(mrf).T
        return jnp.where(on == -jnp.inf, on, on - off)
    forced, gain = graph.free_gains(mrf)
    sent = binary_messages(gain, graph.couplings(mrf), damping, iterations)
    margins = jnp.where(forced, jnp.inf, gain + sent.sum(axis=0))
    return jnp.where(mrf.score(forced) > -jnp.inf, margins, -jnp.inf)


def _enumerate_maxima(mrf: MRF) -> Array:
    """The max-marginals [V, K], from one pass over all labellings for each third of the nodes."""
    thirds, maxima = split_in_thirds(mrf), []
    for _ in range(3):
        matches = thirds.states[0][:, :, None] == jnp.arange(mrf.states)
        maxima.append(
            jnp.where(matches, thirds.reduce_others()[:, None, None], -jnp.inf).max(axis=0)
        )
        thirds = thirds.rotate()
    return restore(jnp.concatenate(maxima))
