"""Labelled examples on the host, from which a `Problem` takes its arrays."""

import abc
import copy
import dataclasses
import functools
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from jssvm.features import Kernel
from jssvm.models.base import Model
from jssvm.models.packing import Examples
from jssvm.problems.layout import Layout
from jssvm.problems.networks import Build
from jssvm.problems.scales import Scales
from jssvm.problems.score_maps import ScoreMap
from jssvm.problems.weight_layout import WeightLayout
from jssvm.runtime.arrays import default_float, is_traced
from jssvm.runtime.pytree import Leaf, Tree
from jssvm.structures import Structure


class NetworkData(abc.ABC):
    """What a built-in model's data and a JAX function's have in common."""

    model: Model
    mesh: Mesh | None
    layout: Layout
    weight_layout: WeightLayout
    zeros: Tree
    floor: Tree
    score_map: ScoreMap  # on the devices
    shape: tuple[int, int, int]  # of one device's `score_map`
    scales: Scales
    build: Build
    groups: tuple[Examples, ...]
    shapes: list[Any]  # of one `Structure` of each group
    nodes: np.ndarray  # [count]: each example's nodes
    labels: Leaf  # of all nodes, one example after another
    forest: bool  # whether no example has a cycle
    forbids: bool | None  # as in `Traits`
    valid: Leaf = True  # whether traced data pass the checks, which cannot raise an error
    pairs: np.ndarray | None = None  # the edges, if all examples have the same
    node_costs: np.ndarray | None = None  # [nodes of all examples, states], in place of a loss
    kernel: Kernel | None = None
    features: int = 0  # the width of the feature matrix, if there is one
    recomputed: bool = False  # whether the Gram matrix of a kernel is too large to store

    @property
    def count(self) -> int:
        """The number of this host's examples."""
        return self.layout.count

    @functools.cached_property
    def places(self) -> np.ndarray:
        """`MarginProblem.places`."""
        return self.layout.joined(self.layout.members).astype(np.int32)

    def factored(self) -> tuple[ScoreMap, Scales] | None:
        """Returns the fields of `MarginProblem.factored`, or None to have JAX compute them."""
        return None

    def entries(self, shape: Structure) -> int:
        """`Extent.entries`."""
        return shape.entries

    def in_float64(self) -> Self | None:
        """Returns the data in float64, or None for a user's function, which may not support it."""
        return None

    def _label(self, groups: tuple[Examples, ...], labels: Tree, lowest: int) -> None:
        """Sets `groups`, with the checked labels. `nodes` and `shapes` must be set."""
        if len(labels) != self.count:
            raise ValueError(f"there are {self.count} inputs but {len(labels)} labellings")
        states, ends = self.shapes[0].states, np.cumsum(self.nodes)
        alike = getattr(labels, "shape", None) == (self.count, *np.unique(self.nodes))
        for i, (y, size) in enumerate(() if alike else zip(labels, self.nodes, strict=True)):
            if np.shape(y) != (size,):
                raise ValueError(
                    f"example {i} has {size} nodes, but its labels have shape {np.shape(y)}"
                )
        if is_traced(labels):
            flat: Leaf = jnp.ravel(labels) if alike else jnp.concatenate(labels)
            self.valid = jnp.all((flat >= lowest) & (flat < states) & (flat == flat.astype(int)))
        else:
            flat = np.ravel(labels) if alike else np.concatenate(labels)
            for place in np.flatnonzero(~np.isin(flat, np.arange(lowest, states))):
                example = np.searchsorted(ends, place, "right")
                raise ValueError(
                    f"example {example} has label {flat[place]}, not 0 to {states - 1}"
                )
        self.labels = flat.astype(np.int32)
        self.groups = self._with_field(groups, "labels", self.labels, fill=-1)

    def _with_field(
        self, groups: tuple[Examples, ...], name: str, values: Leaf, fill: int
    ) -> tuple[Examples, ...]:
        widths = [len(shape.node) for shape in self.shapes]
        padded = (
            [None] * len(widths)
            if values is None
            else self.layout.pad(values, self.nodes, widths, fill)
        )
        return tuple(
            dataclasses.replace(g, **{name: own}) for g, own in zip(groups, padded, strict=True)
        )

    def with_node_costs(self, costs: np.ndarray | None) -> Self:
        """Returns the data with other `node_costs`, sharing the features and preconditioner."""
        if costs is not None:
            costs = np.asarray(costs, default_float())
            if costs.shape != (shape := (len(self.labels), self.shapes[0].states)):
                raise ValueError(f"the nodes' costs must have shape {shape}, not {costs.shape}")
        data = copy.copy(self)
        data.node_costs, data.groups = costs, self._with_field(self.groups, "costs", costs, fill=0)
        return data

    def relabelled(self, labels: np.ndarray, costs: np.ndarray) -> Self:
        """Returns the data with other `labels` and node costs."""
        data = self.with_node_costs(costs)
        data.labels, data.groups = labels, self._with_field(data.groups, "labels", labels, fill=-1)
        return data
