"""Stochastic subgradient descent on the primal (Ratliff, Bagnell and Zinkevich, 2007)."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jssvm.inference.result import ask
from jssvm.models.base import Weights
from jssvm.problems.batching import Examples
from jssvm.problems.objective import Objective, Report
from jssvm.problems.problem import Problem
from jssvm.runtime import devices
from jssvm.runtime.arrays import take
from jssvm.runtime.pytree import pytree
from jssvm.solvers.base import Solver, State, setting


@pytree
class Descent:
    """The iterate, and the running means behind both bounds."""

    weights: Weights
    optimiser: Any
    epochs: Array
    plane: tuple[Array, Weights]  # the mean of the oracle's answers, as `Objective.plane`


@dataclasses.dataclass(frozen=True, kw_only=True)
class Subgradient(Solver):
    """Minibatch descent with averaged weights.

    An epoch asks the oracle once about every example, so the mean of its answers over epochs is a
    feasible dual point. That gives the lower bound.

    Attributes:
      optimizer: any optax optimiser. The default is the step 2 / (t + 2) that suits an objective
        which is 1-strongly convex, with no setting to tune.
      batch_size: the examples in a minibatch, on each device.
      epochs: the passes over the data in a step.
    """

    optimizer: optax.GradientTransformation | None = None
    batch_size: int | None = setting(None, 1)
    epochs: int = setting(5, 1)

    name = "subgradient"
    default_max_iter = 1000
    portable = False

    def refusal(self, problem: Problem) -> str | None:
        if problem.training_set.kernel:
            return (
                "subgradient works on explicit weights, so it cannot use a kernel: use a feature "
                'map (Nystroem or Fourier), or solver="frank_wolfe"'
            )
        return None

    def _optimiser(self) -> optax.GradientTransformation:
        return self.optimizer or optax.sgd(lambda t: 2 / (t + 2))

    def init(self, objective: Objective, weights: Weights, key: Array) -> State:
        zero = jnp.zeros_like(objective.C)
        plane = zero, optax.tree.zeros_like(weights)
        return State(
            weights, key, Descent(weights, self._optimiser().init(weights), zero, plane), None
        )

    def step(self, objective: Objective, state: State, tol: Array) -> tuple[State, Report]:
        def update(weights: Weights, optimiser: Any, slope: Weights) -> tuple[Weights, Any]:
            change, optimiser = self._optimiser().update(
                optax.tree.add(weights, slope), optimiser, weights
            )
            return optax.apply_updates(weights, change), optimiser  # type: ignore[return-value]

        def one_epoch(carry: tuple[Weights, Descent], key: Array) -> tuple[tuple, None]:
            average, descent = carry
            weights, optimiser, mean, plane = epoch(
                objective, descent.weights, descent.optimiser, update, key, self.batch_size
            )
            # Epoch t counts as t³, so the wild early ones are soon forgotten.
            part = 4 / (descent.epochs + 4)
            average, plane = optax.incremental_update((mean, plane), (average, descent.plane), part)  # type: ignore[misc,assignment]
            return (average, Descent(weights, optimiser, descent.epochs + 1, plane)), None

        key, subkey = jax.random.split(state.key)
        keys = jax.random.split(subkey, self.epochs)
        (average, descent), _ = jax.lax.scan(one_epoch, (state.weights, state.whole), keys)
        point, (loss, slope) = objective.at(average), descent.plane
        found = objective.each(lambda *one: objective.separate(*one)[1:], point, chunked=True)
        proven, seen = zip(*found, strict=True)
        report = objective.report(
            point, proven, seen, objective.dual(loss, objective.at(slope).norm)
        )
        return State(average, key, descent, None), report


def epoch(
    objective: Objective,
    weights: Weights,
    carried: Any,
    update: Callable[[Weights, Any, Weights], tuple[Weights, Any]],
    key: Array,
    batch_size: int | None,
) -> tuple[Weights, Any, Weights, tuple[Array, Weights]]:
    """One pass over the examples in random order.

    After each minibatch, `update(weights, carried, slope)` gets an unbiased estimate of the slope
    of the objective's hinge term. Returns the last weights and `carried`, the mean of the iterates,
    and the `Objective.plane` of all the oracle's answers.
    """
    size = batch_size or (16 if devices.on_cpu() else 256)
    counts = [-(-len(group.rows) // size) for group in objective.groups]

    def visit(carry: tuple, batch: Examples) -> tuple[tuple, None]:
        weights, carried, sums = carry
        plane = _batch_plane(objective, weights, batch)
        weights, carried = update(weights, carried, optax.tree.scale(sum(counts), plane[1]))
        return (weights, carried, optax.tree.add(sums, (weights, plane))), None

    carry = weights, carried, optax.tree.zeros_like((weights, (objective.C, weights)))
    keys = jax.random.split(objective.own_key(key), len(counts))
    for group, count, subkey in zip(objective.groups, counts, keys, strict=True):
        total = len(group.rows)
        rows = jax.random.permutation(subkey, count * -(-total // count)).reshape(count, -1)
        batches = take(group, rows % total)
        batches = dataclasses.replace(batches, share=jnp.where(rows < total, batches.share, 0))
        carry, _ = jax.lax.scan(visit, carry, batches)
    weights, carried, (summed, plane) = carry
    return weights, carried, optax.tree.scale(1 / sum(counts), summed), plane


def _batch_plane(objective: Objective, weights: Weights, batch: Examples) -> tuple[Array, Weights]:
    features, scores = objective.data.batch(weights.node, batch)

    def answer(scores: Array, example: Examples) -> Any:
        mrf = objective.mrf(scores, weights.edge, example)
        found, truth = ask(objective.oracle, mrf), mrf.indicators(example.truth)
        # A forbidden answer is no dual point.
        return optax.tree.where(found.score > -jnp.inf, found.marginals, truth)

    marginals = jax.vmap(answer)(scores, batch)

    def summed(scores: Array, edge: Any) -> Array:
        def violation(scores: Array, example: Examples, marginals: Any) -> Array:
            mrf = objective.mrf(scores, edge, example)
            return mrf.allowed_value(optax.tree.sub(marginals, mrf.indicators(example.truth)))

        return objective.C * jnp.sum(batch.share * jax.vmap(violation)(scores, batch, marginals))

    zeros = optax.tree.zeros_like((scores, weights.edge))
    loss, (node, edge) = jax.value_and_grad(summed, (0, 1))(*zeros)
    return objective.total((loss, Weights(features.transpose(batch.by_row(node)), edge)))
