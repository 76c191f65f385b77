"""jssvm's oracles on a batch of binary MRFs, from NumPy arrays to NumPy arrays."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

import jssvm
from jssvm.inference import Oracle
from jssvm.inference.algorithms.propagation import binary_messages

if TYPE_CHECKING:
    from experiments.benchmarks.worker import Answer, Clock, Work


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


def lbp(work: Work, clock: Clock, *, iterations: int, damping: float) -> Answer:
    """Times the whole oracle, and answers with the beliefs that it decodes from."""
    maximise(work, clock, name="lbp", iterations=iterations, damping=damping)

    def beliefs(node: jax.Array, edge: jax.Array) -> jax.Array:
        return node + binary_messages(node, edge + edge.T, damping, iterations).sum(axis=0)

    return lambda: {"beliefs": jax.jit(jax.vmap(beliefs))(work["node"][:10], work["edge"][:10])}
