"""Margin problems whose true outputs are known only in part (Yu and Joachims, 2009).

    minimise ½‖w‖² + Σᵢ cᵢ [max over y of (Δ(Yᵢ, y) + w·Ψ(xᵢ, y)) − max over h in Yᵢ of w·Ψ(xᵢ, h)]

Yᵢ holds the *completions* of example i: the outputs that agree with what is known. Δ(Yᵢ, y) is the
same for all of them. With one completion fixed for each example, this is an ordinary margin problem
whose objective is at least the one above, and equal to it where those completions are the best.
"""

import copy
import functools
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jssvm.choice import fitting_oracle
from jssvm.inference.result import ask
from jssvm.problems.certificate import rounding
from jssvm.problems.digests import digest
from jssvm.problems.layout import Examples
from jssvm.problems.margin import MarginProblem, Sensitivity
from jssvm.problems.network_data import NetworkData
from jssvm.problems.networks import Build
from jssvm.problems.problem import Problem
from jssvm.runtime import devices
from jssvm.runtime.arrays import take
from jssvm.runtime.devices import REPLICATED, SHARDED

# In losses of one wrong node. The first completions are guesses, so the first fit may contradict
# them by more than scores differ. Each later fit has better ones, and is held closer to them.
LEEWAYS = (8.0, 2.0, 0.5)


class Latent(Protocol):
    """What the concave-convex procedure asks of a `MarginProblem` whose `latent` is true."""

    leeways: tuple[float, ...]  # of the fits that make the start

    @property
    def first_completions(self) -> Any:
        """A completion of each example, chosen with no weights."""

    def given(self, completions: Any, leeway: float = 0) -> MarginProblem:
        """The convex problem with these as the truth, which other completions may beat by `leeway`
        for each node that they change."""

    def completed(self, weights: Any, completions: Any) -> tuple[Any, np.ndarray]:
        """The best completions under `weights`, and [n] at least how much more each scores than
        the one given. Where that is 0, the one given stays."""


class PartlyLabelled(Problem):
    """A `Latent` problem in which each node has a set of allowed states.

    Args:
      problem: with the first completions as its labels, and with node costs that are 0 at every
        allowed state.
      allowed: [nodes, states] for this host's examples, one after another.
      decoder: finds the completions.
    """

    latent = True

    def __init__(self, problem: Problem, allowed: np.ndarray, decoder: Any) -> None:
        vars(self).update(vars(problem))
        self.allowed, self.leeways = allowed, LEEWAYS
        self._decoder = fitting_oracle(decoder, self.data.shapes[-1], self.data.forest)
        self._data = copy.copy(self.data)
        vars(self._data)["digest"] = digest(problem.data.digest, allowed)
        # Each round's data come from the last one's, and so keep what a solver has factored.
        self._latest = [problem.data]

    @property
    def first_completions(self) -> np.ndarray:
        return self.data.labels

    @functools.cached_property
    def _labelled(self) -> np.ndarray:
        """[count]: whether anything is known. If not, an example's term is 0 at any weights."""
        nodes = self.data.nodes
        return np.logical_or.reduceat(~self.allowed.all(axis=1), np.cumsum(nodes) - nodes)

    def sensitivity(self) -> Sensitivity:
        """Another completion costs nothing, but is no mistake: the objective takes the best."""
        return super().sensitivity()._replace(margin=self.unit_loss())

    def given(self, completions: np.ndarray, leeway: float = 0) -> Problem:
        costs = self.data.node_costs
        assert costs is not None
        if leeway:
            costs = np.where(self.allowed, -leeway * self.unit_loss(), costs)
            costs[np.arange(len(costs)), completions] = 0
        convex = Problem.__new__(Problem)
        vars(convex).update(vars(self))
        convex._data = self._latest[0] = self._latest[0].relabelled(completions, costs)
        C = self.total(self._labelled[self.data.places])
        if not C:
            raise ValueError("no example has both a known label and a weight")
        return convex.replace(C=C, sample_weight=self.sample_weight * self._labelled)

    def completed(self, weights: Any, completions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        data: NetworkData = self.data.relabelled(completions, self.allowed)
        completions, gains = completions.copy(), np.zeros(len(self.prices))
        first, wanted = np.cumsum(data.nodes) - data.nodes, self.prices > 0
        asked = data.in_chunks(_complete, self.at(weights), wanted, None, self._decoder)
        for places, _, _, (labels, gain) in asked:
            gains[places] = gain
            examples, steps = data.places[places, None], np.arange(labels.shape[1])
            better = (steps < data.nodes[examples]) & (gain > 0)[:, None]
            completions[(first[examples] + steps)[better]] = labels[better]
        return completions, gains


@devices.program(*[SHARDED] * 4, REPLICATED, out=SHARDED)
def _complete(
    group: Examples,
    chunk: Array,
    _: None,
    parts: Array,
    decoder: Any,
    *,
    build: Build,
    shape: tuple,
) -> tuple[Array, Array]:
    """For a chunk of a group whose `costs` mark the allowed states: the decoder's completions, and
    what they gain on the labels, if that is beyond rounding."""
    rows, width, _ = shape
    examples, shared = take(group, chunk), parts[rows * width :]

    def one(own: Array, example: Examples) -> tuple[Array, Array]:
        mrf = build(own, shared, example.structure)
        padding = (example.labels < 0)[:, None] & (jnp.arange(mrf.states) == 0)
        restricted = mrf.restricted((example.costs > 0) | padding)
        labels = ask(decoder, restricted).labels
        change = optax.tree.sub(mrf.indicators(labels), mrf.indicators(example.truth))
        terms = optax.tree.mul(mrf.gradient(), change)
        gain = optax.tree.sum(terms) - rounding() * optax.tree.sum(jax.tree.map(jnp.abs, terms))
        return labels, jnp.where(restricted.score(labels) > -jnp.inf, jnp.maximum(gain, 0), 0)

    return jax.vmap(one)(examples.own(parts[: rows * width].reshape(rows, width)), examples)
