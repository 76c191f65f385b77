"""Stochastic subgradient descent on the primal (Ratliff, Bagnell and Zinkevich, 2007)."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jssvm.problems.certificate import Certificate, dual_of_answers
from jssvm.problems.margin import MarginProblem
from jssvm.runtime import devices
from jssvm.runtime.arrays import take
from jssvm.runtime.loops import repeat
from jssvm.runtime.options import COUNT
from jssvm.runtime.pytree import Tree, pytree
from jssvm.solvers.base import Solver, setting

# An update rule: (weights, its state, a minibatch's estimate of the subgradient of Σᵢ cᵢ Hᵢ) to
# (the next weights, its next state).
Update = Callable[[Tree, Tree, Tree], tuple[Tree, Tree]]

_CPU_BATCH, _ACCELERATOR_BATCH = 16, 256
_AVERAGING_POWER = 3  # epoch t has the weight t³ in the means, so the noisy first epochs soon fade


@pytree
class State:
    """The iterate, and the running means behind both bounds."""

    weights: Tree  # the mean of the iterates
    iterate: Tree
    optimiser: Tree
    plane: tuple[Array, Tree]  # the mean of the oracle's answers, as `epoch` sums them
    epochs: Array
    seed: Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class Subgradient(Solver):
    """Stochastic subgradient descent on minibatches, with averaged weights.

    The solver keeps the current iterate, the optimiser's state, and running means in which later
    epochs count more. It returns the mean of the iterates. An epoch runs the oracle once on every
    example, so the mean of the oracle's answers over the epochs is a feasible dual point, which
    gives the lower bound.

    It stores no constraints, so it needs the least memory of the solvers. But it converges slowly,
    suits a `tol` of 0.01 or more, and needs features of similar scale. It cannot use a kernel
    except through a feature map.

    A warm start at another C or other sample weights reuses only the weights, and the default
    optimiser forgets those in its first update. The solver's name is "subgradient", and its default
    `max_iter` is 1,000.

    Attributes:
      optimizer: Any optax optimiser. The default is SGD with the step size 2 / (t + 2), which suits
        this 1-strongly convex objective and needs no tuning.
      batch_size: The number of examples in a minibatch, on each device. The default is 16 on a CPU
        and 256 on an accelerator.
      epochs: The number of passes over the data in a step.
    """

    optimizer: optax.GradientTransformation | None = None
    batch_size: int | None = setting(None, COUNT)
    epochs: int = setting(5, COUNT)

    name = "subgradient"
    default_max_iter = 1000

    def refusal(self, problem: MarginProblem) -> str | None:
        if problem.traits.kernel:
            return (
                "subgradient works on explicit weights, so it cannot use a kernel: use a feature "
                'map (Nystroem or Fourier), or solver="frank_wolfe"'
            )
        return None

    def _optimiser(self) -> optax.GradientTransformation:
        return self.optimizer or optax.sgd(lambda t: 2 / (t + 2))

    def _update(self, weights: Tree, optimiser: Tree, slope: Tree) -> tuple[Tree, Tree]:
        change, optimiser = self._optimiser().update(
            optax.tree.add(weights, slope), optimiser, weights
        )
        return optax.apply_updates(weights, change), optimiser

    def init(self, problem: MarginProblem, weights: Tree, seed: ArrayLike) -> State:
        optimiser, plane = self._optimiser().init(weights), (jnp.zeros(()), problem.zeros)
        return State(
            weights, weights, optimiser, plane, jnp.int32(0), jnp.asarray(seed, jnp.uint32)
        )

    def step(
        self, problem: MarginProblem, state: State, tol: ArrayLike
    ) -> tuple[State, Certificate]:
        size = self.batch_size or (_CPU_BATCH if devices.on_cpu() else _ACCELERATOR_BATCH)

        def next_epoch(_: Array, state: State) -> State:
            key = jax.random.fold_in(jax.random.key(state.seed), state.epochs)
            iterate, optimiser, *new = epoch(
                problem, self._update, state.iterate, state.optimiser, key, size
            )
            epochs = state.epochs.astype(state.plane[0].dtype)
            share = (_AVERAGING_POWER + 1) / (_AVERAGING_POWER + 1 + epochs)
            weights, plane = optax.incremental_update(new, [state.weights, state.plane], share)
            return State(weights, iterate, optimiser, plane, state.epochs + 1, state.seed)

        state = repeat(self.epochs, next_epoch, state, traceable=problem.traits.traceable)
        loss, slope = state.plane
        dual = dual_of_answers(
            problem, loss, problem.norm(problem.project(optax.tree.scale(-1, slope)))
        )
        return state, dataclasses.replace(self.certificate_at(problem, state.weights), dual=dual)


def epoch(
    problem: MarginProblem,
    update: Update,
    weights: Tree,
    carried: Tree,
    key: Array,
    batch_size: int,
) -> tuple[Tree, Tree, Tree, tuple[Array, Tree]]:
    """Runs the oracle on every example in random order, and calls `update` after each minibatch.

    Returns the last weights, the update rule's state `carried`, the mean of the iterates, and the
    pair (Σᵢ cᵢ Δ, Σᵢ cᵢ Aᵀδ) over the oracle's answers.
    """
    groups = problem.minibatches(key, batch_size)
    counts = [len(jax.tree.leaves(batches)[0]) for batches in groups]
    carry = weights, carried, optax.tree.zeros_like((weights, (jnp.zeros(()), weights)))
    for batches, count in zip(groups, counts, strict=True):

        def visit(index: Array, carry: tuple, batches: Tree = batches) -> tuple:
            weights, carried, sums = carry
            plane = problem.plane(weights, take(batches, index))
            weights, carried = update(weights, carried, optax.tree.scale(sum(counts), plane[1]))
            weights = problem.project(weights)
            return weights, carried, optax.tree.add(sums, (weights, plane))

        carry = repeat(count, visit, carry, traceable=problem.traits.traceable)
    weights, carried, (summed, plane) = carry
    return weights, carried, optax.tree.scale(1 / sum(counts), summed), plane
