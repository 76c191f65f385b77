"""Stochastic subgradient descent on the primal (Ratliff, Bagnell and Zinkevich, 2007)."""

import dataclasses
from typing import Any

import jax
import numpy as np
import optax

from jssvm.problems.certificate import Certificate, certify
from jssvm.problems.margin import MarginProblem
from jssvm.runtime import devices
from jssvm.runtime.options import COUNT
from jssvm.runtime.pytree import pytree
from jssvm.solvers.base import Solver, next_seed, setting
from jssvm.solvers.working_sets import dual_of

_CPU_BATCH, _ACCELERATOR_BATCH = 16, 256
_AVERAGING_POWER = 3  # epoch t counts as t³ in the means, so the wild early ones are soon forgotten


@pytree
class State:
    """The iterate, and the running means behind both bounds."""

    weights: Any  # the mean of the iterates
    iterate: Any
    optimiser: Any
    plane: tuple[Any, Any]  # the mean of the oracle's answers, as `MarginProblem.epoch` sums them
    epochs: int
    seed: int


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
    batch_size: int | None = setting(None, COUNT)
    epochs: int = setting(5, COUNT)

    name = "subgradient"
    default_max_iter = 1000
    portable = False

    def refusal(self, problem: MarginProblem) -> str | None:
        if problem.facts.kernel:
            return (
                "subgradient works on explicit weights, so it cannot use a kernel: use a feature "
                'map (Nystroem or Fourier), or solver="frank_wolfe"'
            )
        return None

    def _optimiser(self) -> optax.GradientTransformation:
        return self.optimizer or optax.sgd(lambda t: 2 / (t + 2))

    def __call__(self, weights: Any, optimiser: Any, slope: Any) -> tuple[Any, Any]:
        """The `Update` for one minibatch."""
        change, optimiser = self._optimiser().update(
            optax.tree.add(weights, slope), optimiser, weights
        )
        return optax.apply_updates(weights, change), optimiser

    def init(self, problem: MarginProblem, weights: Any, seed: int) -> State:
        optimiser = devices.fetch(self._optimiser().init(weights))
        return State(weights, weights, optimiser, (0.0, problem.zeros), 0, seed)

    def step(self, problem: MarginProblem, state: State, tol: float) -> tuple[State, Certificate]:
        size = self.batch_size or (_CPU_BATCH if devices.on_cpu() else _ACCELERATOR_BATCH)
        for _ in range(self.epochs):
            iterate, optimiser, *new = problem.epoch(
                self, state.iterate, state.optimiser, state.seed, size
            )
            share = (_AVERAGING_POWER + 1) / (_AVERAGING_POWER + 1 + state.epochs)
            weights, plane = jax.tree.map(
                lambda old, new, share=share: old + share * (new - old),
                [state.weights, state.plane],
                new,
            )
            seed = next_seed(np.random.default_rng(state.seed))
            state = State(weights, iterate, optimiser, plane, state.epochs + 1, seed)
        point, (loss, slope) = problem.at(state.weights), state.plane
        found = problem.separate(point, np.zeros(len(problem.prices)))
        dual = dual_of(problem, float(loss), jax.tree.map(np.negative, slope))
        return state, certify(problem, point, found.bounds, found.violations, dual)
