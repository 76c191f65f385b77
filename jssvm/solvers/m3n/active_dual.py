"""A compiled step on a list of (row, edge) entries, with a pass over all else for the upper bound.

Each label has a copy of its own beside those in its entries. In the distance between copies their
weights add up to 1, so all labels move equally far, and XᵀX stays the exact ridge matrix.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jssvm.features.spectrum import Diagonal
from jssvm.problems.certificate import trial_scales
from jssvm.problems.networks import Networks
from jssvm.problems.score_maps import ScoreMap, Scores, project
from jssvm.runtime import devices
from jssvm.runtime.devices import REPLICATED, SHARDED
from jssvm.solvers.m3n.admm import EachExample, Ridge, iterate
from jssvm.structures import binary_polytope as polytope

_WEIGHT_UNIT = 2.0**-20  # weights are multiples of this, so that a mean of ones is exactly 1
_BITS = 32  # the pass takes the rows in so many parts, which are the bits of a word
# A label whose score is within this many errors' cost of turning it on gets its edges. It loses
# them at twice that, so that they do not come and go.
_NEAR = 0.1
_NEAR_OVERLAP = 0.8  # and an edge stays while μᵤ + μᵥ is above this


class Copies(NamedTuple):
    """Of the marginals."""

    own: Any  # [n, L]: of μᵤ
    first: Any  # [entries]: of μᵤ
    second: Any  # of μᵥ
    both: Any  # of μᵤᵥ


class Listed(NamedTuple):
    """The support with its variables. A label's `own` multiplier is the sum over all its copies,
    so it stays right when entries come and go."""

    rows: Any  # [entries]; −1 is padding
    edges: Any
    z: Copies
    multipliers: Copies


class Settings(NamedTuple):
    """What all devices share."""

    pairs: Any  # [E, 2]
    together: Any  # the edges whose weights can be positive
    unit_loss: Any
    started: Any  # if not, the edge weights are held
    iterations: Any


class Verdicts(NamedTuple):
    """What the next support is chosen by."""

    nodes: Any  # [n, L]: feasible marginals
    distances: Any  # [n, L]: how far each label is from being on; +∞ if it is not near
    needed: Any  # [entries]


@dataclasses.dataclass
class _Dual:
    """The `MarginalDual` of the listed entries."""

    networks: Networks
    sigmas: Array  # [n]
    listed: Listed
    pairs: Array

    def __post_init__(self) -> None:
        networks, self.real = self.networks, self.listed.edges >= 0
        self.score_map: ScoreMap = networks.score_map
        self.rows, self.edges = jnp.maximum(self.listed.rows, 0), jnp.maximum(self.listed.edges, 0)
        self.truth = networks.groups[0].truth.astype(self.sigmas.dtype)
        self.losses = networks.each(lambda mrf, _: mrf.gradient().node, networks.origin())[0]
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
        self.entry_prices = networks.prices[0][self.rows] * real

    def at_ends(self, nodes: Array) -> list[Array]:
        """[entries] twice: a value of each entry's two labels."""
        return [nodes.ravel().at[end].get(mode="promise_in_bounds") for end in self.ends]

    def summed(self, nodes: Array, first: Array, second: Array) -> Array:
        """[n, L]: `nodes` plus what each entry gives its two labels."""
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

    def plane(self, marginals: tuple[Array, Array]) -> tuple[Array, Any]:
        node = self.networks.prices[0][:, None] * (marginals[0] - self.truth)
        change = Scores(node, self.by_edge(self.entry_prices * (marginals[1] - self.true)))
        return devices.total((jnp.sum(self.losses * node), self.score_map.transpose(change)))

    def steps(self) -> Copies:
        """t − z over λ."""
        sigmas = Copies(self.sigmas[:, None], *[self.entry_sigmas] * 3)
        return jax.tree.map(lambda s, w: s / jnp.where(w > 0, w, 1), sigmas, self.weights)

    def squares(self, copies: Copies) -> Array:
        """[n]: each row's squared length."""
        each = jax.tree.map(lambda weight, c: weight * c**2, self.weights, copies)
        return self.by_row(each.own, each.first + each.second + each.both)

    def absent_shares(self, room: Array, together: Array, edge_weights: Array) -> Array:
        """[n, L]: each label's shares of the positive edges that its row does not list."""
        (count, labels), size = room.shape, len(together)
        if not size:
            return 0 * room
        words = -(-count // _BITS)
        slots = jnp.full(len(self.pairs), size).at[together].set(jnp.arange(size))
        bit, word = jnp.divmod(self.rows, words)
        marks = self.real.astype(jnp.uint32) << bit.astype(jnp.uint32)
        listed = jnp.zeros((size, words), jnp.uint32).at[slots[self.edges], word].add(marks)
        positive = jnp.maximum(edge_weights[together], 0)[:, None]

        def part(given: tuple[Array, Array]) -> Array:
            scores = jnp.where(listed >> given[0] & 1, 0, positive)
            return polytope.shared_by_room(given[1].T, scores, *self.pairs[together].T).T

        parts = jnp.pad(room, [(0, _BITS * words - count), (0, 0)]).reshape(_BITS, words, labels)
        shares = jax.lax.map(part, (jnp.arange(_BITS, dtype=jnp.uint32), parts))
        return shares.reshape(-1, labels)[:count]


@devices.program(*[SHARDED] * 3, *[REPLICATED] * 3, out=(REPLICATED, SHARDED))
def step(
    networks: Networks,
    sigmas: Array,
    listed: Listed,
    ridge: Ridge,
    settings: Settings,
    weights: Any,
) -> tuple[tuple, tuple[EachExample, Verdicts, Copies, Copies]]:
    """The iterations of a step and the bounds after them. The slope lacks the absent entries."""
    dual, score_map = _Dual(networks, sigmas, listed, settings.pairs), networks.score_map
    curvature = jnp.where(settings.started, devices.total(dual.by_edge(dual.edge_steps)), jnp.inf)
    ridge = ridge._replace(preconditioner=ridge.preconditioner._replace(edge=Diagonal(curvature)))
    given, steps = listed.multipliers, dual.steps()
    given = given._replace(own=dual.summed(given.own, -given.first, -given.second))
    first_t = optax.tree.add(listed.z, optax.tree.mul(steps, given))
    weights, t, z = iterate(dual, ridge, settings.iterations, weights, first_t, listed.z)
    pulls = optax.tree.sub(t, z)
    multipliers = optax.tree.div(pulls, steps)._replace(own=dual.mean(pulls) / sigmas[:, None])
    moved = optax.tree.sub(z, listed.z)
    pulled = optax.tree.sub(pulls, optax.tree.mul(steps, given))

    nodes = jnp.clip(dual.mean(z), 0, 1)
    first, second = dual.at_ends(nodes)
    loss, slope = dual.plane((nodes, polytope.feasible(first, second, z.both)))
    # At the optimum w = w(μ), which is not positive for a pair that is never true.
    together = jnp.zeros(len(settings.pairs), bool).at[settings.together].set(True)
    bounded = weights._replace(edge=jnp.where(together, weights.edge, jnp.minimum(weights.edge, 0)))
    bounded = score_map.pruned(project(bounded, ridge.floor), slope)

    edge = bounded.edge[dual.edges] * dual.real
    shares = polytope.shares(edge, multipliers.first, multipliers.second)
    scores = dual.summed(score_map.scores(bounded).rows, *shares[:2])
    room = -(scores + dual.losses)
    absent = dual.absent_shares(room, settings.together, bounded.edge)
    on_edges = dual.by_row(0 * room, polytope.edge_slack(edge, shares, *dual.true_ends))

    def bounds(multiple: Array) -> Array:
        gains = multiple * scores + dual.losses
        on_nodes = jnp.maximum(gains + multiple * absent, 0) - dual.truth * gains
        return on_nodes.sum(1) + multiple * on_edges

    proved = jax.lax.map(bounds, trial_scales().astype(loss.dtype)).T
    each = EachExample(proved, dual.squares(moved), dual.squares(pulled), 0 * on_edges)

    left = jnp.where(z.own > 0, 0, room - absent) / settings.unit_loss
    near = (left < _NEAR) & (networks.prices[0] > 0)[:, None]
    distances = jnp.where(z.own > 0, -nodes, jnp.maximum(room, 0) / settings.unit_loss)
    attracts = together[dual.edges] & (jnp.maximum(*dual.at_ends(left)) < 2 * _NEAR)
    needed = (dual.true > 0) | attracts | (first + second > _NEAR_OVERLAP) | (shares[2] > 0)
    verdicts = Verdicts(nodes, jnp.where(near, distances, jnp.inf), needed & dual.real)
    return (weights, bounded, loss, slope), (each, verdicts, z, multipliers)
