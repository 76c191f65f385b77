"""The marginal dual over a list of (row, edge) entries, and the bound for the unlisted edges.

Each label has a copy of its own marginal, besides the copies in its listed edges. In the distance
between copies, the weights of a label's copies add up to 1. So all labels take equal steps, and the
ridge solve for the weights still uses exactly XᵀX.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jssvm.problems.networks import NetworkProblem
from jssvm.problems.score_maps import ScoreMap, Scores
from jssvm.runtime import devices
from jssvm.runtime.pytree import Tree
from jssvm.structures import binary_polytope as polytope

_WEIGHT_UNIT = 2.0**-20  # weights are multiples of this, so that a mean of ones is exactly 1
_BITS = 32  # `absent_shares` takes the rows in 32 slices, one for each bit of a word


class Copies(NamedTuple):
    """The ADMM copies of the marginals, or any values of the same shapes."""

    own: Array  # [n, L]: of μᵤ
    first: Array  # [entries]: of μᵤ
    second: Array  # of μᵥ
    both: Array  # of μᵤᵥ


class EdgeList(NamedTuple):
    """The listed entries with their variables, sorted by edge and then by row.

    A label's `own` multiplier is the sum over all its copies, so it stays right when entries are
    added or removed.
    """

    rows: Array  # [entries]
    edges: Array  # −1 is padding
    z: Copies
    multipliers: Copies


@dataclasses.dataclass
class ListDual:
    """The `MarginalDual` of the listed entries."""

    problem: NetworkProblem
    sigmas: Array  # [n]
    listed: EdgeList
    pairs: Array

    def __post_init__(self) -> None:
        problem, self.real = self.problem, self.listed.edges >= 0
        self.score_map: ScoreMap = problem.score_map
        self.rows, self.edges = self.listed.rows, jnp.maximum(self.listed.edges, 0)
        self.truth = problem.groups[0].truth.astype(self.sigmas.dtype)
        self.losses = problem.each(lambda mrf, _: mrf.gradient().node, problem.origin())[0]
        self.ends = [self.rows * self.truth.shape[1] + end[self.edges] for end in self.pairs.T]
        self.true_ends = self.at_ends(self.truth)
        self.true = self.true_ends[0] * self.true_ends[1] * self.real
        real = self.real.astype(self.truth.dtype)
        degrees = jnp.maximum(*self.at_ends(self.summed(0 * self.truth, real, real)))
        weight = jnp.floor(1 / _WEIGHT_UNIT / (degrees + 1)) * _WEIGHT_UNIT * real
        own = self.summed(jnp.ones_like(self.truth), -weight, -weight)
        self.weights = Copies(own, weight, weight, polytope.KAPPA * weight)
        self.edge_steps = jnp.where(self.real, 1 / self.weights.both, 0)
        self.entry_sigmas = self.sigmas[self.rows]
        self.entry_prices = problem.prices[self.rows] * real

    def at_ends(self, nodes: Array) -> list[Array]:
        """Gathers `nodes` [n, L] at the first and the second label of each entry."""
        return [nodes.ravel().at[end].get(mode="promise_in_bounds") for end in self.ends]

    def summed(self, nodes: Array, first: Array, second: Array) -> Array:
        """[n, L]: adds each entry's `first` and `second` to `nodes` at its two labels."""
        flat = nodes.ravel().at[self.ends[0]].add(first).at[self.ends[1]].add(second)
        return flat.reshape(nodes.shape)

    def by_edge(self, values: Array) -> Array:
        return jax.ops.segment_sum(values, self.edges, len(self.pairs))

    def by_row(self, nodes: Array, entries: Array) -> Array:
        return nodes.sum(1).at[self.rows].add(entries)

    def mean(self, copies: Copies) -> Array:
        return self.summed(*optax.tree.mul(self.weights, copies)[:3])

    def project(self, copies: Copies) -> Copies:
        first, second, both = polytope.project(copies.first, copies.second, copies.both)
        return Copies(jnp.clip(copies.own, 0, 1), first, second, both)

    def agree(self, copies: Copies, scores: Scores) -> tuple[Array, Array]:
        node = self.mean(copies) + self.sigmas[:, None] * (scores.rows + self.losses)
        return node, copies.both + self.entry_sigmas * self.edge_steps * scores.shared[self.edges]

    def copies(self, marginals: tuple[Array, Array]) -> Copies:
        first, second = self.at_ends(marginals[0])
        return Copies(marginals[0], first, second, marginals[1])

    def plane(self, marginals: tuple[Array, Array]) -> tuple[Array, Tree]:
        node = self.problem.prices[:, None] * (marginals[0] - self.truth)
        change = Scores(node, self.by_edge(self.entry_prices * (marginals[1] - self.true)))
        return devices.total((jnp.sum(self.losses * node), self.score_map.transpose(change)))

    def steps(self) -> Copies:
        """Returns each copy's step size, which is the ratio of t − z to its multiplier λ."""
        sigmas = Copies(self.sigmas[:, None], *[self.entry_sigmas] * 3)
        return jax.tree.map(lambda s, w: s / jnp.where(w > 0, w, 1), sigmas, self.weights)

    def squares(self, copies: Copies) -> Array:
        """[n]: each row's squared length."""
        each = jax.tree.map(lambda weight, c: weight * c**2, self.weights, copies)
        return self.by_row(each.own, each.first + each.second + each.both)

    def absent_shares(self, room: Array, together: Array, edge_weights: Array) -> Array:
        """[n, L]: what unlisted edges add to each label's score in the upper bound.

        The positive weight of an unlisted edge is split between its two labels, in proportion to
        their `room` [n, L], which is how far each is from turning on. `together` lists the edges
        whose weights can be positive, and is padded with the number of edges.
        """
        (count, labels), size = room.shape, len(together)
        if not size:
            return 0 * room
        words = -(-count // _BITS)
        slots = jnp.full(len(self.pairs), size).at[together].set(jnp.arange(size))
        bit, word = jnp.divmod(self.rows, words)
        marks = self.real.astype(jnp.uint32) << bit.astype(jnp.uint32)
        listed = jnp.zeros((size, words), jnp.uint32).at[slots[self.edges], word].add(marks)
        positive = jnp.maximum(edge_weights.at[together].get(mode="fill", fill_value=0), 0)[:, None]

        def part(given: tuple[Array, Array]) -> Array:
            scores = jnp.where(listed >> given[0] & 1, 0, positive)
            return polytope.shared_by_room(given[1].T, scores, *self.pairs[together].T).T

        parts = jnp.pad(room, [(0, _BITS * words - count), (0, 0)]).reshape(_BITS, words, labels)
        shares = jax.lax.map(part, (jnp.arange(_BITS, dtype=jnp.uint32), parts))
        return shares.reshape(-1, labels)[:count]
