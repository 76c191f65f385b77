"""Margin problems whose true outputs are known only in part (Yu and Joachims, 2009).

    minimise ½‖w‖² + Σᵢ cᵢ [max over y of (Δ(Yᵢ, y) + w·Ψ(xᵢ, y)) − max over h in Yᵢ of w·Ψ(xᵢ, h)]

Yᵢ holds the *completions* of example i, which are the outputs that agree with its known labels. The
loss Δ(Yᵢ, y) is the same for all of them. Fixing one completion for each example gives an ordinary,
convex margin problem. Its objective is an upper bound on the one above, and the two are equal at
weights for which the fixed completions score highest.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jssvm.choice import fitting_oracle
from jssvm.inference.oracle import OracleLike, as_argument
from jssvm.inference.result import Inference, ask
from jssvm.models.packing import Examples
from jssvm.problems.certificate import rounding
from jssvm.problems.margin import MarginProblem
from jssvm.problems.problem import Problem
from jssvm.runtime import devices
from jssvm.runtime.devices import PerDevice
from jssvm.runtime.padding import starts_of
from jssvm.runtime.pytree import Tree, changed, checked_pytree, host_only

# The `leeway` of each initial fit, in units of the loss of one wrong node. The first completions
# are guesses, so the first fit is almost free to contradict them. Each later fit has better
# completions, and is held closer to them.
LEEWAYS = (8.0, 2.0, 0.5)

Completions = Any  # one for each example, in whatever form the problem chooses


class Latent(Protocol):
    """What the concave-convex procedure asks of a `MarginProblem` whose `latent` is true."""

    leeways: tuple[float, ...]  # one for each of the rough initial fits

    @property
    def first_completions(self) -> Completions:
        """A first completion of each example, chosen without any weights."""

    def given(self, completions: Completions, leeway: float = 0) -> MarginProblem:
        """Returns the convex problem in which `completions` are the true outputs.

        Another completion may outscore them, at no cost, by `leeway` for each node that it changes.
        """

    def completed(self, weights: Tree, completions: Completions) -> tuple[Completions, np.ndarray]:
        """Returns the best completions under `weights`, and the gain [n] in each example's score.

        A gain is a lower bound. An example whose gain is 0 keeps its entry of `completions`.
        """


@checked_pytree
class PartlyLabelled(Problem):
    """A `Latent` problem in which each node has a set of allowed states.

    Args:
      problem: A problem whose labels are the first completions, and whose node costs are 0 at every
        allowed state.
      allowed: A mask [nodes, states], with the nodes of this host's examples one after another.
      decoder: The oracle that finds the completions.
    """

    allowed: np.ndarray = host_only()
    completer: Callable[..., Inference] = host_only()  # the oracle that finds the completions

    latent, leeways = True, LEEWAYS

    def __init__(self, problem: Problem, allowed: np.ndarray, decoder: OracleLike) -> None:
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
        labelled = np.logical_or.reduceat(~self.allowed.all(axis=1), starts_of(nodes))
        weight = self.sample_weight * labelled
        if not (share := devices.sum_over_hosts(self.mesh, weight.sum())):
            raise ValueError("no example has both a known label and a positive sample weight")
        return self._convex(completions, costs).replace(C=self.C * share, sample_weight=weight)

    def completed(self, weights: Tree, completions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        data, masked = self.data, self._convex(completions, self.allowed).for_steps()
        labels, gains = devices.fetch(_complete(self.mesh, masked, weights, self.completer).rows)
        better = (self.in_order(gains) > 0).repeat(data.nodes)
        pairs = zip(data.layout.collect(labels), data.nodes, strict=True)
        decoded = np.concatenate([own[:size] for own, size in pairs])
        return np.where(better, decoded, completions), gains


@devices.program
def _complete(problem: Problem, weights: Tree, decoder: Callable[..., Inference]) -> PerDevice:
    """Returns each group's best completions, and their gains [n] over the labels, less rounding.

    The node costs of `problem` are not costs here: they mark the allowed states.
    """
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
