"""Margin problems whose true outputs are known only in part (Yu and Joachims, 2009).

    minimise ½‖w‖² + Σᵢ cᵢ [max over y of (Δ(Yᵢ, y) + w·Ψ(xᵢ, y)) − max over h in Yᵢ of w·Ψ(xᵢ, h)]

Yᵢ holds the *completions* of example i: the outputs that agree with what is known. Δ(Yᵢ, y) is the
same for all of them. With one completion fixed for each example, this is an ordinary margin problem
whose objective is at least the one above, and equal to it where those completions are the best.
"""

import dataclasses
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jssvm.choice import fitting_oracle
from jssvm.inference.oracle import as_argument
from jssvm.inference.result import ask
from jssvm.problems.certificate import rounding
from jssvm.problems.layout import Examples
from jssvm.problems.margin import MarginProblem
from jssvm.problems.problem import Problem
from jssvm.runtime import devices
from jssvm.runtime.devices import PerDevice
from jssvm.runtime.pytree import Tree, changed, checked_pytree, host_only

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


@checked_pytree
class PartlyLabelled(Problem):
    """A `Latent` problem in which each node has a set of allowed states.

    Args:
      problem: with the first completions as its labels, and with node costs that are 0 at every
        allowed state.
      allowed: [nodes, states] for this host's examples, one after another.
      decoder: finds the completions.
    """

    allowed: np.ndarray = host_only()
    completer: Any = host_only()  # the oracle that finds the completions

    latent, leeways = True, LEEWAYS

    def __init__(self, problem: Problem, allowed: np.ndarray, decoder: Any) -> None:
        decoder = as_argument(fitting_oracle(decoder, problem.data.shapes[-1], problem.data.forest))
        vars(self).update(vars(problem), allowed=allowed, completer=decoder)

    @property
    def first_completions(self) -> np.ndarray:
        return self.data.labels

    def defining_arrays(self) -> list[np.ndarray]:
        return [*super().defining_arrays(), self.allowed]

    def _convex(self, completions: np.ndarray, costs: np.ndarray) -> Problem:
        problem = Problem.__new__(Problem)
        vars(problem).update(vars(self))
        problem = problem.with_data(self.data.relabelled(completions, costs))
        return changed(problem, traits=dataclasses.replace(problem.traits, completed=True))

    def given(self, completions: np.ndarray, leeway: float = 0) -> Problem:
        costs, nodes = self.data.node_costs, self.data.nodes
        if leeway:
            costs = np.where(self.allowed, -leeway * self.mistake_cost, costs)
            costs[np.arange(len(costs)), completions] = 0
        # If nothing is known of an example, its term is 0 at any weights.
        labelled = np.logical_or.reduceat(~self.allowed.all(axis=1), np.cumsum(nodes) - nodes)
        weight = self.sample_weight * labelled
        if not (share := devices.sum_over_hosts(self.mesh, weight.sum())):
            raise ValueError("no example has both a known label and a weight")
        return self._convex(completions, costs).replace(C=self.C * share, sample_weight=weight)

    def completed(self, weights: Tree, completions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        data, masked = self.data, self._convex(completions, self.allowed).for_steps()
        labels, gains = devices.fetch(_complete(self.mesh, masked, weights, self.completer).rows)
        better = (self.in_order(gains) > 0).repeat(data.nodes)
        pairs = zip(data.layout.collect(labels), data.nodes, strict=True)
        return np.where(
            better, np.concatenate([own[:size] for own, size in pairs]), completions
        ), gains


@devices.program
def _complete(problem: Problem, weights: Tree, decoder: Any) -> PerDevice:
    """For a problem whose node costs mark the allowed states: the decoder's completions in
    each group, and [n] what they gain on the labels, if that is beyond rounding."""
    scores = problem.score_map.scores(weights)

    def one(example: Examples) -> tuple[Array, Array]:
        mrf: Any = problem.build(example.own(scores.rows), scores.shared, example.structure)
        padding = (example.labels < 0)[:, None] & (jnp.arange(mrf.states) == 0)
        restricted = mrf.restricted((example.costs > 0) | padding)
        labels = ask(decoder, restricted).labels
        change = optax.tree.sub(mrf.indicators(labels), mrf.indicators(example.truth))
        terms = optax.tree.mul(mrf.gradient(), change)
        gain = optax.tree.sum(terms) - rounding() * optax.tree.sum(jax.tree.map(jnp.abs, terms))
        return labels, jnp.where(restricted.score(labels) > -jnp.inf, jnp.maximum(gain, 0), 0)

    def visit(places: Array, real: Array, examples: Examples, found: tuple) -> tuple:
        return jax.tree.map(
            lambda old, new: old.at[places].set(new), found, jax.vmap(one)(examples)
        )

    found = [
        problem.in_chunks(group, wanted, visit, (group.truth, jnp.zeros(len(wanted))))
        for group, wanted in zip(problem.groups, problem.by_group(problem.shares > 0), strict=True)
    ]
    labels, gains = zip(*found, strict=True)
    return PerDevice((labels, jnp.concatenate(gains)))
