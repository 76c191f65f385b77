"""The examples of a user's JAX function from weights and an input to an MRF."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jssvm.features.spectrum import Diagonal
from jssvm.models.base import Function
from jssvm.prediction import Predictor
from jssvm.problems.digests import describe, digest
from jssvm.problems.layout import arrange
from jssvm.problems.margin import floor_of, inner
from jssvm.problems.network_data import NetworkData
from jssvm.problems.score_maps import FunctionScores
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float, take
from jssvm.structures import MRF

_PROBES = 64  # one large example can outweigh the rest, and a single draw is off a hundredfold
_SIGN_PROBES = 4  # two large terms cancel under half of all signs, but rarely in every score
_POWER_ITERATIONS = 10
_POWER_MARGIN = 1.2  # power iteration approaches the largest eigenvalue from below
_NONLINEAR = 1e-3  # of a score's size: far above rounding, and far below what a relu changes


@dataclasses.dataclass(frozen=True)
class _AllScores:
    model: Function

    def __call__(self, weights: Any, x: Any) -> Array:
        slope = self.model(weights, x).gradient()
        return jnp.append(slope.node, slope.edge)


def _build(own: Array, shared: Array, at_zero: MRF) -> MRF:
    """The MRF at w = 0 holds the graph, what is forbidden, and any scores that no weight sets."""
    node, edge = jnp.split(own[0], [at_zero.node.size])
    node, edge = node.reshape(at_zero.node.shape), edge.reshape(at_zero.edge.shape)
    return dataclasses.replace(at_zero, node=at_zero.node + node, edge=at_zero.edge + edge)  # type: ignore[type-var]


@functools.partial(jax.jit, static_argnums=0)
def _mrfs(model: Function, weights: Any, inputs: Any, labels: Array) -> tuple[MRF, Array]:
    """Every example's MRF, and the score of its labelling."""
    mrfs = jax.vmap(model, (None, 0))(weights, inputs)
    return mrfs, jax.vmap(lambda mrf, y: mrf.score(jnp.maximum(y, 0)))(mrfs, labels)


class FunctionData(NetworkData):
    """See `Problem` for the arguments."""

    def __init__(
        self,
        model: Function,
        inputs: Any,
        labels: Any,
        *,
        like: Any,
        nonnegative: Any,
        mesh: Mesh | None,
    ) -> None:
        self.model, self.mesh, self.build = model, mesh, _build
        self.layout, (group,) = arrange(model.unpack(inputs), mesh)
        self.zeros = jax.tree.map(lambda w: np.zeros(np.shape(w), default_float()), like)
        self.floor, self._inputs = floor_of(nonnegative, self.zeros), group.structure
        shape = jax.eval_shape(model, self.zeros, take(self._inputs, 0))
        self.shapes, self.forest = [shape], shape.acyclic
        self.nodes = np.full(self.count, len(shape.node))
        self._label((group,), labels, lowest=-1)
        (group,) = self.groups
        at_zero, truths = self._at(self.zeros)
        for example in self.places[truths == -np.inf]:
            raise ValueError(f"the model forbids the true labelling of example {example}")
        forbids = any(np.isneginf(leaf).any() for leaf in jax.tree.leaves(at_zero))
        self.forbids = bool(devices.over_hosts(mesh, forbids).any())
        self.groups = (dataclasses.replace(group, structure=at_zero),)
        leaves, tree = jax.tree.flatten(self.zeros)
        self.shape = len(self.places) // self.layout.shards, shape.node.size + shape.edge.size, 0
        like = tree, tuple((leaf.shape, leaf.dtype) for leaf in leaves)
        self.score_map = FunctionScores(self._inputs, _AllScores(model), self.shape[1], like)
        self.score_map = devices.place(mesh, self.score_map, devices.SHARDED)
        self._probe = self._checked_scores()

    def _at(self, weights: Any) -> tuple[MRF, np.ndarray]:
        return devices.fetch(_mrfs(self.model, weights, self._inputs, self.groups[0].labels))

    def _random(self, random: np.random.Generator) -> Any:
        return jax.tree.map(lambda w: random.normal(size=w.shape).astype(w.dtype), self.zeros)

    def _checked_scores(self) -> np.ndarray:
        """Refuses scores that are not linear, or that padding has. Returns some of them."""
        random, seen = np.random.default_rng(0), []
        leaves, tree = jax.tree.flatten(self.zeros)
        # Each leaf by itself too, so that large scores from one cannot hide a bend in another.
        for scales in np.unique(np.vstack([np.eye(len(leaves)), np.ones(len(leaves))]), axis=0):
            weights = jax.tree.map(
                lambda w, s: w * float(s), self._random(random), jax.tree.unflatten(tree, scales)
            )
            mrfs = [self._at(jax.tree.map(lambda w, t=t: w * t, weights))[0] for t in (-1, 0.5, 2)]
            for arrays in zip(*((mrf.node, mrf.edge) for mrf in mrfs), strict=True):
                behind, middle, ahead = np.nan_to_num(arrays, neginf=0)
                bend = np.abs(behind + ahead - 2 * middle).max(initial=0)
                if not bend <= _NONLINEAR * np.abs([behind, ahead]).max(initial=0):
                    raise ValueError(
                        "the model's scores must be linear in the weights: train others with "
                        "hinge_loss"
                    )
                seen.append(ahead[0].ravel())
            padding = self.groups[0].labels < 0
            scored = np.nan_to_num(mrfs[0].node, neginf=0).reshape(*padding.shape, -1).any(axis=2)
            for place, node in np.argwhere(padding & scored & (self.places >= 0)[:, None]):
                raise ValueError(
                    f"example {self.places[place]} has the label -1 on node {node}, which has "
                    "scores: -1 marks padding, whose scores must be 0"
                )
            self._check_padded_edges(weights, padding)
        return np.concatenate(seen)

    def _check_padded_edges(self, weights: Any, padding: np.ndarray) -> None:
        """No score may follow the states of padding, unless those are forbidden."""
        if not padding.any():
            return
        labels, given = self.groups[0].labels, (self.model, weights, self._inputs)
        first, second = (
            np.asarray(_mrfs(*given, np.where(padding, state, labels))[1])
            for state in (0, self.shapes[0].states - 1)
        )
        for example in self.places[(first != second) & (second > -np.inf) & (self.places >= 0)]:
            raise ValueError(
                f"example {example} has an edge with scores at a node whose label is -1: give "
                "padded edges the ends -1, or chain_mrf a length"
            )

    @functools.cached_property
    def edge_metric(self) -> np.ndarray:
        on_edge = np.arange(self.shape[1]) >= self.shapes[0].node.size
        return np.tile(on_edge.astype(default_float()), len(self.places))

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        random = np.random.default_rng(0)
        return sum(self.scores(self._random(random)) ** 2 for _ in range(_PROBES)) / _PROBES  # type: ignore[return-value]

    def term_size(self, weights: Any) -> float:
        """Under random signs, a sum is about the root of the sum of its terms' squares."""
        random, largest = np.random.default_rng(0), 0.0
        for _ in range(_SIGN_PROBES):
            mixed = jax.tree.map(np.copysign, weights, self._random(random))
            largest = max(largest, float(np.abs(self.scores(mixed)).max()))
        return float(devices.over_hosts(self.mesh, largest).max())

    @functools.cached_property
    def longest_row(self) -> float:
        return self.term_size(jax.tree.map(np.ones_like, self.zeros))

    def preconditioner(self, node_step: Any, edge_step: float, *, tables: bool) -> Any:
        shape = self.shapes[0]
        if tables and shape.edge.ndim == 2 == shape.node.ndim:  # one table serves every edge
            edge_step *= len(shape.edges)  # type: ignore[attr-defined]
        return self._diagonal_bound(float(np.max(node_step)), edge_step)

    @functools.cached_property
    def _diagonal_bound(self) -> Callable[[float, float], Any]:
        """Random signs estimate the diagonal of AᵀDA, and power iteration scales it to a bound."""

        @functools.cache
        def bound(node_step: float, edge_step: float) -> Any:
            random, each = np.random.default_rng(0), jax.tree.map
            steps = np.where(self.edge_metric > 0, edge_step, node_step).astype(default_float())
            steps *= np.repeat(self.places >= 0, self.shape[1])
            diagonal = self.zeros
            for _ in range(_PROBES):
                signs = 2 * random.integers(2, size=len(steps), dtype=np.int8) - 1
                probe = self.transpose(signs * np.sqrt(steps))
                diagonal = each(lambda total, w: total + w**2, diagonal, probe)
            root = each(lambda d: (d > 0) / np.sqrt(np.where(d > 0, d, 1)), diagonal)
            vector, length = self._random(np.random.default_rng(0)), 1.0
            for _ in range(_POWER_ITERATIONS):
                unit = each(lambda r, v, n=length: r * v / (n or 1), root, vector)
                vector = each(np.multiply, root, self.transpose(steps * self.scores(unit)))
                length = inner(vector, vector) ** 0.5
            return each(lambda d: Diagonal(_POWER_MARGIN * length * d), diagonal)

        return bound

    @functools.cached_property
    def digest(self) -> str:
        shapes = jax.tree.map(np.shape, self.zeros), default_float(), self.mesh and self.mesh.size
        arrays = jax.tree.leaves(
            (self._probe, self._inputs, self.labels, self.floor, self.node_costs)
        )
        return digest(repr((describe(self.model.function), shapes)), *arrays)

    def predictor(self, weights: Any) -> Predictor:
        return Predictor(self.model, self.model.zeros(0)._replace(edge=weights))

    def weights_of(self, predictor: Predictor) -> Any:
        weights = predictor.own_weights
        if jax.tree.map(np.shape, weights) != jax.tree.map(np.shape, self.zeros):
            return None
        return jax.tree.map(lambda leaf: np.asarray(leaf, default_float()), weights)
