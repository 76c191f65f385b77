"""The scores of all labellings, without ever storing them.

Split the nodes into three groups, whose joint states are numbered i, j and k. Every edge lies in
one group or between two, so that

    score(i, j, k) = a[i] + b[j] + c[k] + ab[i, j] + bc[j, k] + ca[k, i].

The tables are small, and the innermost loop is one addition and one reduction a labelling.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jssvm.inference.algorithms.reach import require_enumerable
from jssvm.runtime.arrays import matmul
from jssvm.runtime.pytree import pytree
from jssvm.runtime.semiring import Reduce
from jssvm.structures import MRF, BinaryMRF
from jssvm.structures.table_polytope import ends

_LABELLINGS_A_STEP = 2**16  # labellings scored at once; this many fit in a CPU's cache


@pytree
class Thirds:
    """The tables of the formula above. −∞ is stored as `_lowest`, which `restore` undoes."""

    states: tuple[Array, Array, Array]  # [joint states, nodes] for each group
    own: tuple[Array, Array, Array]  # a, b, c
    cross: tuple[Array, Array, Array]  # ab, bc, ca

    def labels(self, i: Array, j: Array, k: Array) -> Array:
        """The labelling [..., V] with the given joint states."""
        return jnp.concatenate([s[n] for s, n in zip(self.states, (i, j, k), strict=True)], -1)

    def rotate(self) -> Self:
        """The same scores with the second group first."""
        return type(self)(*((b, c, a) for a, b, c in (self.states, self.own, self.cross)))

    def terms(self, i: Array) -> tuple[Array, Array]:
        """score(i, j, k) for one i, as the sum of a term [J] without k and a term [K, J]."""
        (a, b, c), (ab, bc, ca) = self.own, self.cross
        return a[i] + b + ab[i], (c + ca[:, i])[:, None] + bc.T

    def row(self, i: Array, j: Array) -> Array:
        """[K]: score(i, j, k)."""
        (a, b, c), (ab, bc, ca) = self.own, self.cross
        return (a[i] + b[j] + ab[i, j]) + (c + ca[:, i] + bc[j])

    def map_first(self, function: Callable[[Array], Array]) -> Array:
        """`function(i)` for every i, a bounded number of labellings at a time."""
        first, second, third = (len(own) for own in self.own)
        at_once = max(1, _LABELLINGS_A_STEP // (second * third))
        if at_once >= first:
            return jax.vmap(function)(jnp.arange(first))
        return jax.lax.map(jax.checkpoint(function), jnp.arange(first), batch_size=at_once)

    def reduce_third(self, i: Array, reduce: Reduce = jnp.max) -> Array:
        """[J]: score(i, j, k) reduced over k."""
        outer, inner = self.terms(i)
        return outer + reduce(inner, 0)

    def reduce_others(self, reduce: Reduce = jnp.max) -> Array:
        """[I]: score(i, j, k) reduced over j and k."""
        return self.map_first(lambda i: reduce(self.reduce_third(i, reduce), 0))


def _lowest(scores: Array) -> float:
    """A finite stand-in for −∞ in products: 0 times it is 0, and its sums do not overflow."""
    return float(jnp.finfo(scores.dtype).min) / 2**16


def _floor(scores: Array) -> Array:
    return jnp.where(scores == -jnp.inf, _lowest(scores), scores)


def restore(scores: Array) -> Array:
    """Scores computed from `Thirds`, with −∞ for those of forbidden labellings."""
    return jnp.where(scores < _lowest(scores) / 2, -jnp.inf, scores)


@functools.singledispatch
def _quadratic_form(mrf: Any) -> tuple[Array, Array, slice]:
    """Node scores [V, K], pair scores [V, S, V, S], and which S states have pair scores."""
    first, second = ends(mrf).T
    pair = jnp.zeros(mrf.node.shape * 2, mrf.node.dtype)
    return mrf.node, pair.at[first, :, second, :].add(mrf.edge, mode="drop"), slice(None)


@_quadratic_form.register
def _(mrf: BinaryMRF) -> tuple[Array, Array, slice]:
    return jnp.stack([mrf.off, mrf.node], axis=1), mrf.edge[:, None, :, None], slice(1, 2)


def split_in_thirds(mrf: MRF) -> Thirds:
    """Builds the tables, or raises ValueError if there are too many labellings."""
    nodes, states = len(mrf.node), mrf.states
    require_enumerable(mrf)
    node, pair, scored = _quadratic_form(mrf)
    node, pair = _floor(node), _floor(pair)

    cuts = [0, (nodes + 1) // 3, nodes - nodes // 3, nodes]
    groups = [slice(cuts[g], cuts[g + 1]) for g in range(3)]
    joint = [_joint_states(mrf.state_counts[group]) for group in groups]
    one_hot = [jax.nn.one_hot(labels, states, dtype=node.dtype) for labels in joint]
    flat = [indicators[:, :, scored].reshape(len(indicators), -1) for indicators in one_hot]

    def block(g: int, h: int) -> Array:
        return pair[groups[g], :, groups[h], :].reshape(flat[g].shape[1], flat[h].shape[1])

    def own(g: int) -> Array:
        nodes = matmul(one_hot[g].reshape(len(joint[g]), -1), node[groups[g]].ravel())
        return nodes + jnp.sum(matmul(flat[g], block(g, g)) * flat[g], axis=1)

    def cross(g: int, h: int) -> Array:
        return matmul(matmul(flat[g], block(g, h) + block(h, g).T), flat[h].T)

    return Thirds(
        states=(joint[0], joint[1], joint[2]),
        own=(own(0), own(1), own(2)),
        cross=(cross(0, 1), cross(1, 2), cross(2, 0)),
    )


def _joint_states(counts: tuple[int, ...]) -> Array:
    """All labellings [labellings, nodes] of nodes with `counts` states, in lexicographic order."""
    place_values = jnp.array([math.prod(counts[n + 1 :]) for n in range(len(counts))], jnp.int32)
    numbers = jnp.arange(math.prod(counts), dtype=jnp.int32)[:, None]
    return numbers // place_values % jnp.array(counts, jnp.int32)
