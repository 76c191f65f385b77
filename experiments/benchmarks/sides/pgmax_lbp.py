"""PGMax's max-product belief propagation, compiled and batched."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import jax
import jax.extend.backend
import jax.lib
import jax.numpy as jnp
import numpy as np
from pgmax import fgraph, fgroup, infer, vgroup

if TYPE_CHECKING:
    from experiments.benchmarks.worker import Answer, Clock, Work

# PGMax asks for the platform through a module that JAX has since moved.
jax.lib.xla_bridge = jax.extend.backend  # type: ignore[attr-defined]


@functools.cache
def _program(labels: int, iterations: int, damping: float) -> Callable:
    first, second = np.triu_indices(labels, 1)
    variables = vgroup.NDVarArray(num_states=2, shape=(labels,))
    factors = fgroup.PairwiseFactorGroup(
        [[variables[u], variables[v]] for u, v in zip(first, second, strict=True)],
        np.zeros((len(first), 2, 2)),
    )
    graph = fgraph.FactorGraph(variables)
    graph.add_factors(factors)
    propagation = infer.build_inferer(graph.bp_state, backend="bp")

    def beliefs(node: jax.Array, edge: jax.Array) -> tuple[jax.Array, jax.Array]:
        arrays = propagation.init(
            evidence_updates={variables: node[:, None] * jnp.array([0, 1])},
            log_potentials_updates={
                factors: edge[first, second, None, None] * jnp.array([[0, 0], [0, 1]])
            },
        )
        arrays = propagation.run(arrays, num_iters=iterations, damping=damping, temperature=0.0)
        off, on = propagation.get_beliefs(arrays)[variables].T
        return on - off, arrays.ftov_msgs

    return jax.jit(jax.vmap(beliefs))


def lbp(work: Work, clock: Clock, *, iterations: int, damping: float) -> Answer:
    clock.units, labels = work["node"].shape
    beliefs, messages = jax.device_get(
        _program(labels, iterations, damping)(work["node"], work["edge"])
    )
    return lambda: {"labels": _decoded(beliefs, messages, work["edge"])}


def _decoded(beliefs: np.ndarray, messages: np.ndarray, edge: np.ndarray) -> np.ndarray:
    """Picks the labels in order, as jssvm does. Each choice replaces that label's messages."""
    beliefs, sent = beliefs.copy(), np.zeros_like(edge)
    first, second = np.triu_indices(beliefs.shape[1], 1)
    to_second = messages.reshape(len(edge), len(first), 2, 2)[:, :, 1]
    sent[:, first, second] = to_second[..., 1] - to_second[..., 0]
    for label in range(beliefs.shape[1]):
        beliefs += (beliefs[:, label, None] > 0) * edge[:, label] - sent[:, label]
    return (beliefs > 0).astype(int)
