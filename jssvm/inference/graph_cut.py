"""Minimum cuts, for edges that reward their ends for agreeing."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental.buffer_callback import buffer_callback

from jssvm.inference.algorithms.minimum_cut import best_of_two, expansion
from jssvm.inference.algorithms.reach import is_attractive, oracle_advice
from jssvm.inference.oracle import named_oracle
from jssvm.inference.result import Inference, from_labels
from jssvm.runtime.pytree import Leaf
from jssvm.structures import MRF


@named_oracle(proves=True)
def graph_cut(mrf: MRF) -> Inference:
    """Finds a labelling by minimum cuts, for an MRF whose edges favour agreement.

    Every edge must be attractive: its table t must satisfy `t[a, a] + t[b, c] ≥ t[a, c] + t[b, a]`
    for all states a, b and c. With 2 states this is submodularity. With more, it holds for Potts
    edges and for the negative of any metric.

    The cuts run on the host, one example at a time, in SciPy's `maximum_flow`. That function takes
    integers, so capacities are rounded down, and the residual network is solved again until the
    rounding error is below the precision of the scores. Any error that remains is added to the
    bound.

    Args:
      mrf: An MRF with attractive edges.

    Returns:
      With 2 states, the best labelling and a bound that proves it. With more states, a labelling
        that no α-expansion move improves, and a bound of +∞.

    Raises:
      ValueError: If an edge is not attractive. Traced scores cannot be checked; for such an edge
        the bound is then still valid, but loose.

    Examples:
      >>> from jssvm import pairwise_mrf
      >>> node, ring = [[0, 3.0], [1, 0], [1, 0]], [[0, 1], [1, 2], [2, 0]]
      >>> graph_cut(pairwise_mrf(node, ring, 2 * np.eye(2))).labels.tolist()
      [1, 1, 1]
    """
    if is_attractive(mrf) is False:
        raise ValueError(f"graph_cut needs edges that favour agreement: {oracle_advice(mrf)}")
    return _graph_cut(mrf)


@jax.jit
def _graph_cut(mrf: MRF) -> Inference:
    graph = jax.lax.stop_gradient(mrf.as_pairwise())
    shapes = jnp.zeros(len(graph.node), jnp.int32), jnp.zeros((), graph.node.dtype)
    arrays = graph.node, graph.edges, graph.edge
    # `pure_callback` copies large arrays on XLA's threads. On a CPU with one thread, the callback
    # itself occupies that thread and deadlocks, so the CPU uses `buffer_callback`.
    labels, excess = jax.lax.platform_dependent(
        *arrays,
        cpu=buffer_callback(_in_place, shapes, vmap_method="sequential"),
        default=_through_copies,
    )
    answer = from_labels(mrf, labels, optimal=True)
    bound = jnp.where(excess < jnp.inf, answer.score + excess, jnp.inf)
    return Inference(answer.labels, answer.marginals, answer.score, bound)


def _through_copies(node: Array, edges: Array, edge: Array) -> tuple[Array, Array]:
    """Calls `_on_host` from an accelerator.

    A float64 restart turns x64 on in its own thread only. The callback may run in another thread,
    where JAX would round its arguments and results to 32 bits, so they are passed as raw bits.
    """
    dtype = node.dtype

    def to_words(array: Array) -> Array:
        return jax.lax.bitcast_convert_type(array.astype(dtype), jnp.uint32)

    def on_words(node_words: Array, ends: Array, edge_words: Array) -> tuple[np.ndarray, ...]:
        own_node = np.ascontiguousarray(node_words).view(dtype).reshape(node.shape)
        own_edge = np.ascontiguousarray(edge_words).view(dtype).reshape(edge.shape)
        labels, excess = _on_host(own_node, ends, own_edge)
        return labels, excess.reshape(1).view(np.uint32).reshape(shapes[1].shape)

    shapes = jnp.zeros(len(node), jnp.int32), to_words(jnp.zeros(()))
    words = to_words(node), edges.astype(jnp.int32), to_words(edge)
    labels, excess = jax.pure_callback(on_words, shapes, *words, vmap_method="sequential")
    return labels, jax.lax.bitcast_convert_type(excess, dtype)


def _in_place(_: object, results: tuple[Leaf, Leaf], *buffers: Leaf) -> None:
    """Calls `_on_host` on XLA's own buffers, without copying them."""
    for result, value in zip(results, _on_host(*buffers), strict=True):
        np.asarray(result)[...] = value


def _on_host(node: Leaf, edges: Leaf, edge: Leaf) -> tuple[np.ndarray, np.ndarray]:
    """Returns a labelling, and an upper bound on how much more the best labelling scores."""
    dtype, states, present = node.dtype, node.shape[1], np.asarray(edges)[:, 0] >= 0
    tables = np.broadcast_to(edge, (len(present), states, states)).compress(present, axis=0)
    graph = (
        np.asarray(node).T.astype(float, order="C"),
        np.asarray(edges).compress(present, axis=0).T.copy(),
        tables.transpose(1, 2, 0).astype(float, order="C"),
    )
    precision = np.finfo(dtype).eps / 2  # a smaller error is lost when the score is rounded
    if states == 2:
        labels, excess = best_of_two(*graph, precision)
    else:
        labels, excess = expansion(*graph, precision), np.inf
    return labels.astype(np.int32), np.asarray(excess, dtype)
