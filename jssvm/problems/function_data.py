"""The training data of a model that is a user's JAX function from (weights, x) to a structure."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jssvm.models.base import Function
from jssvm.problems.layout import arrange
from jssvm.problems.margin import floor_of
from jssvm.problems.network_data import NetworkData
from jssvm.problems.scales import FunctionScales
from jssvm.problems.score_maps import FunctionScores, WeightShapes
from jssvm.problems.weight_layout import WeightLayout
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float, finite, is_traced, take
from jssvm.runtime.devices import PerDevice
from jssvm.runtime.pytree import Leaf, Tree
from jssvm.structures import Structure

# Scores that depart from a straight line by this fraction of their size are not linear. That is far
# above rounding, and far below the effect of a ReLU.
_NONLINEAR = 1e-3


@dataclasses.dataclass(frozen=True)
class _AllScores:
    model: Function

    def __call__(self, weights: Tree, x: Tree) -> Array:
        slope = self.model(weights, x).gradient()
        return jnp.append(slope.node, slope.edge)


@dataclasses.dataclass(frozen=True)
class _Build:
    """Builds one example's structure by adding its scores θ to the structure at w = 0, which holds
    the graph, the forbidden states and any constant scores."""

    model: Function
    weights: WeightShapes

    def __call__(self, own: Array, shared: Array, x: Tree) -> Structure:
        at_zero = self.model(self.weights.zeros(), x)
        node, edge = jnp.split(own[0], [at_zero.node.size])
        node, edge = node.reshape(at_zero.node.shape), edge.reshape(at_zero.edge.shape)
        return dataclasses.replace(at_zero, node=at_zero.node + node, edge=at_zero.edge + edge)  # type: ignore[type-var]


class FunctionData(NetworkData):
    """The packed data of a function model. `Problem` describes the arguments."""

    def __init__(
        self,
        model: Function,
        inputs: Tree,
        labels: Tree,
        *,
        like: Tree,
        nonnegative: Tree,
        mesh: Mesh | None,
    ) -> None:
        self.model, self.mesh, self.weight_layout = model, mesh, WeightLayout(model)
        self.layout, (group,) = arrange(model.unpack(inputs), mesh)
        self.zeros = jax.tree.map(lambda w: np.zeros(np.shape(w), default_float()), like)
        self.floor, weights = floor_of(nonnegative, self.zeros), WeightShapes.of(self.zeros)
        shape = _shape(model, self.zeros, take(group.structure, 0))
        self.shapes, self.forest, self.build = [shape], shape.acyclic, _Build(model, weights)
        self.nodes = np.full(self.count, len(shape.node))
        self._label((group,), shape.labels_of(labels, batch=1), lowest=-1)
        self._check(_examine(group.structure, self.groups[0].labels, model=model, weights=weights))

        parts = shape.node.size + shape.edge.size
        placed = devices.place(mesh, PerDevice(group.structure)).rows
        self.groups = (dataclasses.replace(self.groups[0], structure=placed),)
        self.shape = len(self.places) // self.layout.shards, parts, 0
        self.score_map = FunctionScores(placed, _AllScores(model), parts, weights)
        one_table = shape.edge.ndim == 2 == shape.node.ndim
        self.scales = FunctionScales(shape.node.size, parts, len(shape.edges) if one_table else 1)  # type: ignore[attr-defined]

    def _check(self, faults: "_Faults") -> None:
        if is_traced(faults):
            self.forbids = None
            self.valid = self.valid & ~jnp.any(jnp.array([*map(jnp.any, faults[1:])]))
            return
        faults, real = devices.fetch(faults), self.places >= 0
        self.forbids = bool(devices.over_hosts(self.mesh, faults.forbids.any()).any())
        for example in self.places[faults.forbidden_truth & real]:
            raise ValueError(f"the model forbids the true labelling of example {example}")
        if faults.nonlinear:
            raise ValueError(
                "the model's scores must be linear in the weights: to train a nonlinear model, "
                "minimise jssvm.hinge_loss with an optimiser"
            )
        for place, node in np.argwhere(faults.scored_padding & real[:, None]):
            raise ValueError(
                f"example {self.places[place]} has the label -1 on node {node}, which has "
                "scores: -1 marks padding, whose scores must be 0"
            )
        for example in self.places[faults.edges_at_padding & real]:
            raise ValueError(
                f"example {example} has an edge with scores at a node whose label is -1: give "
                "padded edges the ends -1, or pass a length to chain_mrf"
            )


def _shape(model: Function, weights: Tree, x: Tree) -> Structure:
    """Returns the shapes of one example's structure, and checks that the model holds no tracer."""
    traced, shape = jax.make_jaxpr(model, return_shape=True)(weights, x)
    if is_traced(traced.consts):
        raise TypeError(
            "the model closes over a traced value, which fit does not support: make that value "
            "part of the inputs, or apply it to them beforehand"
        )
    return shape


class _Faults(NamedTuple):
    """What can be wrong with a model. `forbids` is not an error, but it rules out `m3n`."""

    forbids: Leaf  # [n]: whether any score is −∞
    forbidden_truth: Leaf  # [n]
    nonlinear: Leaf  # []: whether the scores are not linear in the weights
    scored_padding: Leaf  # [n, nodes]
    edges_at_padding: Leaf  # [n]: whether the score depends on the state of a padded node


@functools.partial(jax.jit, static_argnames=["model", "weights"])
def _examine(inputs: Tree, labels: Array, *, model: Function, weights: WeightShapes) -> _Faults:
    """Tests the model by calling it at three multiples of random weights."""

    def one(weights: Tree, x: Tree, y: Array) -> tuple:
        found = model(weights, x)
        forbids = jnp.array([jnp.any(leaf == -jnp.inf) for leaf in jax.tree.leaves(found)]).any()
        truths = [found.score(jnp.where(y < 0, state, y)) for state in (0, found.states - 1)]
        return finite(found.node), finite(found.edge), forbids, *truths

    def along(direction: Array) -> _Faults:
        points = jax.vmap(weights.unflatten)(jnp.outer(jnp.array([-1, 0.5, 2]), direction))
        every = jax.vmap(jax.vmap(one, (None, 0, 0)), (0, None, None))
        node, edge, forbids, first, second = every(points, inputs, labels)
        straight = [
            jnp.abs(behind + ahead - 2 * middle).max(initial=0)
            <= _NONLINEAR * jnp.maximum(jnp.abs(behind), jnp.abs(ahead)).max(initial=0)
            for behind, middle, ahead in (node, edge)
        ]
        scored = node[0].reshape(*labels.shape, -1).any(axis=2) & (labels < 0)
        follows = (first[0] != second[0]) & (second[0] > -jnp.inf) & jnp.any(labels < 0, axis=1)
        return _Faults(
            forbids[0], first[0] == -jnp.inf, ~jnp.array(straight).all(), scored, follows
        )

    # Each array of weights is also tested alone, so that large scores from one array cannot hide
    # that another is nonlinear.
    count = len(weights.shapes)
    masks = np.unique(np.vstack([np.eye(count), np.ones(count)]), axis=0)
    masks = masks.repeat([int(np.prod(shape)) for shape in weights.shapes], axis=1)
    directions = masks * np.random.default_rng(0).normal(size=masks.shape)
    inputs = jax.lax.stop_gradient(inputs)
    with jax.default_matmul_precision("highest"):
        found = jax.lax.map(along, directions.astype(default_float()))
    return _Faults(*(fault.any(axis=0) for fault in found))
