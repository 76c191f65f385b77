"""Dynamic programming on a forest whose shape is data, and so may differ between examples."""

import jax
import jax.numpy as jnp
from jax import Array

from jssvm.inference.algorithms.graph import first_copies, transpose_where
from jssvm.runtime.arrays import finite
from jssvm.runtime.pytree import pytree
from jssvm.runtime.semiring import Reduce, maximum, normalise
from jssvm.structures import PairwiseMRF
from jssvm.structures.table_polytope import edge_tables, sum_at_nodes


@pytree
class Rooted:
    """A forest whose edges point towards the roots. A root's parent is the dummy node V."""

    order: Array  # [V], children before their parents
    parent: Array  # [V]
    table: Array  # [V, K, K], indexed by the node's state and its parent's
    child: Array  # [E], the child end of each edge; V for padding and for an edge that was left out
    acyclic: Array  # if not, the edges on and between cycles have been left out


def root_forest(mrf: PairwiseMRF) -> Rooted:
    """Roots every tree of the graph. Repeated edges are summed, and do not count as cycles."""
    size = len(mrf.node)
    order, parent = _peel_leaves(mrf)
    first, second = mrf.edges.T
    child = jnp.where(parent[first] == second, first, size)
    child = jnp.where(parent[second] == first, second, child)
    tables = transpose_where(child == second, edge_tables(mrf))
    table = jnp.zeros((size, *tables.shape[1:]), tables.dtype).at[child].add(tables, mode="drop")
    return Rooted(order, parent, table, child, jnp.all((child < size) | ~mrf.present))


def _peel_leaves(mrf: PairwiseMRF) -> tuple[Array, Array]:
    """Removes one leaf at a time, in constant time each. Returns the order and the parents.

    Each node keeps the number of its neighbours and the sum of their indices. When one neighbour is
    left, the sum is its index, so no adjacency lists are needed.
    """
    size = len(mrf.node)
    distinct = first_copies(mrf) == jnp.arange(len(mrf.edges))
    links = jnp.stack([jnp.ones_like(mrf.edges), mrf.edges[:, ::-1]], axis=-1)
    neighbours = sum_at_nodes(mrf, links * distinct[:, None, None])
    is_leaf = neighbours[:, 0] <= 1
    leaves = jnp.nonzero(is_leaf, size=size, fill_value=size)[0].astype(jnp.int32)

    def step(carry: tuple, _: None) -> tuple[tuple, tuple[Array, Array]]:
        neighbours, taken, node, (degree, index_sum) = carry
        parent = jnp.where(degree == 1, index_sum, size)
        neighbours = neighbours.at[parent].subtract(jnp.stack([jnp.int32(1), node]), mode="drop")
        # A parent that has just become a leaf goes next; otherwise one of the first leaves does.
        climb = (parent < size) & (neighbours[parent, 0] == 1)
        following = jnp.where(climb, parent, leaves.at[taken].get(mode="fill", fill_value=size))
        row = neighbours.at[following].get(mode="fill", fill_value=0)
        return (neighbours, taken + ~climb, following, row), (node, parent)

    row = neighbours.at[leaves[0]].get(mode="fill", fill_value=0)
    _, (order, parents) = jax.lax.scan(
        step, (neighbours, jnp.int32(1), leaves[0], row), length=size
    )
    # Nodes that a cycle keeps from being peeled become roots, and come last.
    position = jnp.full(size, size).at[order].set(jnp.arange(size), mode="drop")
    parent = jnp.full(size, size, jnp.int32).at[order].set(parents, mode="drop")
    return jnp.argsort(position), parent


def collect(forest: Rooted, node: Array, reduce: Reduce) -> Array:
    """The upward pass [V, K]: the reduction over each node's subtree, up to a constant per node."""

    def step(below: Array, inputs: tuple) -> tuple[Array, None]:
        child, parent, table = inputs
        message = reduce(normalise(below[child])[:, None] + table, 0)
        return below.at[parent].add(message, mode="drop"), None

    order = forest.order
    return jax.lax.scan(step, node, (order, forest.parent[order], forest.table[order]))[0]


def reduce_all(forest: Rooted, below: Array, reduce: Reduce) -> Array:
    """The reduction over all labellings: the roots' totals plus the constants `collect` removed."""
    return jnp.where(forest.parent == len(below), reduce(below, 1), below.max(axis=1)).sum()


def forest_messages(mrf: PairwiseMRF, reduce: Reduce) -> tuple[Array, Array]:
    """Belief propagation's final messages [E, 2, K], and the reduction over all labellings.

    The forest must not repeat an edge.
    """
    forest = root_forest(mrf)
    below = collect(forest, mrf.node, reduce)
    upward = reduce(normalise(below)[:, :, None] + forest.table, 1)

    def step(downward: Array, inputs: tuple) -> tuple[Array, None]:
        child, parent, siblings, table = inputs
        message = normalise(reduce(table + (siblings + downward[parent]), 1))
        return downward.at[child].set(jnp.where(parent < len(downward), message, 0)), None

    order = forest.order
    siblings = below[forest.parent] - finite(upward)
    inputs = (order, forest.parent[order], siblings[order], forest.table[order])
    downward, _ = jax.lax.scan(step, jnp.zeros_like(below), inputs, reverse=True)
    at_child = (mrf.edges == forest.child[:, None])[:, :, None]
    received = jnp.where(at_child, downward[forest.child, None], upward[forest.child, None])
    return received, reduce_all(forest, below, reduce)


def best_labels(forest: Rooted, node: Array) -> Array:
    """The best labelling [V]. Each node is chosen given its parent, so tied optima never mix."""
    below = collect(forest, node, maximum)

    def step(labels: Array, inputs: tuple) -> tuple[Array, None]:
        child, parent, subtree, table = inputs
        state = jnp.argmax(subtree + table[:, labels[parent]])
        return labels.at[child].set(state.astype(labels.dtype)), None

    order = forest.order
    inputs = (order, forest.parent[order], below[order], forest.table[order])
    return jax.lax.scan(step, jnp.zeros_like(forest.parent), inputs, reverse=True)[0]
