"""jssvm's oracles on a batch of binary MRFs, from NumPy arrays to NumPy arrays."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

import jssvm
from jssvm.inference import Oracle

if TYPE_CHECKING:
    from experiments.benchmarks.worker import Answer, Clock, Work

_ROUNDING = 1e-6  # relative: a cut's bound also covers the rounding of its capacities


@functools.partial(jax.jit, static_argnames="oracle")
def _batch(node: jax.Array, edge: jax.Array, oracle: Oracle) -> tuple[jax.Array, ...]:
    def one(node: jax.Array, edge: jax.Array) -> tuple[jax.Array, ...]:
        found = oracle(jssvm.binary_mrf(node, edge))
        return found.labels, found.score, found.bound

    return jax.vmap(one, (0, 0 if edge.ndim == 3 else None))(node, edge)


def maximise(work: Work, clock: Clock, *, name: str, **options: Any) -> Answer:
    clock.units = len(work["node"])
    _, score, bound = jax.device_get(_batch(work["node"], work["edge"], Oracle(name, **options)))
    return lambda: {"scores": score, "bounds": bound, "proved": np.mean(bound <= score)}


def lbp(work: Work, clock: Clock, **options: Any) -> Answer:
    clock.units = len(work["node"])
    labels, _, _ = jax.device_get(_batch(work["node"], work["edge"], Oracle("lbp", **options)))
    return lambda: {"labels": labels}


def graph_cut(work: Work, clock: Clock) -> Answer:
    with clock.paused():
        node = work["gain"][:, None] * np.arange(2, dtype=np.float32)
        edge = work["agreement"][:, None, None] * np.eye(2, dtype=np.float32)
    found = jssvm.inference.graph_cut(jssvm.pairwise_mrf(node, work["edges"], edge))
    _, score, bound = jax.device_get((found.labels, found.score, found.bound))
    proved = float(bound - score <= _ROUNDING * abs(score))
    return lambda: {"scores": [score], "bounds": [bound], "proved": proved}
