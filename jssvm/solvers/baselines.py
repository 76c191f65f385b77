"""The learners that max-margin training is compared with: likelihood, and the perceptron."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jssvm.inference import log_partition
from jssvm.losses.hamming import Hamming
from jssvm.prediction import Predictor
from jssvm.problems.certificate import Certificate, certify
from jssvm.problems.layout import Examples
from jssvm.problems.margin import Point, inner
from jssvm.problems.networks import Networks
from jssvm.problems.problem import Problem
from jssvm.problems.score_maps import Scores
from jssvm.runtime import devices
from jssvm.runtime.devices import REPLICATED, SHARDED
from jssvm.runtime.options import COUNT
from jssvm.runtime.pytree import pytree
from jssvm.solvers.base import Solver, next_seed, setting
from jssvm.structures import MRF


@pytree
class State:
    """The weights, and the changes that L-BFGS remembers."""

    weights: Any
    memory: Any


@dataclasses.dataclass(frozen=True, kw_only=True)
class Likelihood(Solver):
    """Minimises f(w) = ½‖w‖² + C · meanᵢ −log p(yᵢ | xᵢ) by L-BFGS, for a model with K states.

    The problem's loss and oracle play no part. f is 1-strongly convex, so f(w) − ½‖∇f(w)‖² is a
    lower bound on its minimum.

    Attributes:
      iterations: the iterations in a step, between two certificates.
    """

    iterations: int = setting(10, COUNT)

    name = "lbfgs"
    default_max_iter = 200
    hinge = False
    portable = False

    def refusal(self, problem: Any) -> str | None:
        if problem.facts.kernel:
            return 'L-BFGS works on explicit weights: give the kernel feature_map="nystroem"'
        return None

    def init(self, problem: Any, weights: Any, seed: int) -> State:
        shapes = jax.eval_shape(optax.lbfgs().init, weights)
        return State(weights, jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes))

    def step(self, problem: Any, state: State, tol: float) -> tuple[State, Certificate]:
        moved, *found = _minimise(problem.mesh, problem.networks, state, iterations=self.iterations)
        weights, (gradient, losses) = devices.fetch(state.weights), devices.fetch(found)
        point, losses = (
            Point(weights, np.zeros(0), inner(weights, weights)),
            problem.data.layout.joined(losses),
        )
        certificate = certify(problem, point, losses, losses, 0)
        return moved, dataclasses.replace(
            certificate, dual=certificate.estimate - inner(gradient, gradient) / 2
        )

    def certificate_at(self, problem: Any, weights: Any) -> Certificate:
        return self.step(problem, self.init(problem, weights, 0), 0)[1]


@devices.program(SHARDED, REPLICATED, out=(REPLICATED, REPLICATED, SHARDED))
def _minimise(networks: Networks, state: State, *, iterations: int) -> tuple[State, Any, list]:
    """The state after the iterations; and before them, ∇f and each −log p(yᵢ | xᵢ)."""
    networks = networks.without_loss()

    def summed(scores: Scores) -> Array:
        return optax.tree.vdot(
            list(networks.prices), networks.each(_negative_log_likelihood, scores)
        )

    def value_and_gradient(weights: Any) -> tuple[Array, Any]:
        value, slope = networks.tangent(summed, networks.score_map.scores(weights))
        return optax.tree.vdot(weights, weights) / 2 + value, optax.tree.add(weights, slope)

    # The line search differentiates this, and must get the gradient summed over devices.
    @jax.custom_gradient
    def value_of(weights: Any) -> Any:
        value, gradient = value_and_gradient(weights)
        return value, lambda scale: (optax.tree.scale(scale, gradient),)

    def iterate(_: int, carry: tuple) -> tuple:
        weights, memory, value, gradient = carry
        change, memory = optax.lbfgs().update(
            gradient, memory, weights, value=value, grad=gradient, value_fn=value_of
        )
        reached = (optax.tree.get(memory, name) for name in ("value", "grad"))
        return optax.apply_updates(weights, change), memory, *reached

    start = state.weights, state.memory, *value_and_gradient(state.weights)
    weights, memory, *_ = jax.lax.fori_loop(0, iterations, iterate, start)
    losses = networks.each(_negative_log_likelihood, networks.score_map.scores(state.weights))
    return State(weights, memory), start[3], losses


def _negative_log_likelihood(mrf: MRF, example: Examples) -> Array:
    padding = jnp.sum(example.labels < 0) * jnp.log(mrf.states)
    return log_partition(mrf) - padding - mrf.score(example.truth)


def averaged_perceptron(problem: Problem, *, epochs: int, batch_size: int, seed: int) -> Predictor:
    """The mean of the iterates of w ← w + Ψ(x, y) − Ψ(x, ŷ), where ŷ is w's prediction (Collins).

    A minibatch takes the mean of its examples' updates. The problem's loss plays no part, and its C
    only scales the weights.
    """
    problem, random = problem.replace(loss=Hamming(cost=0)), np.random.default_rng(seed)
    weights = total = problem.zeros
    for _ in range(epochs):
        weights, _, mean, _ = problem.epoch(
            _perceptron, weights, None, next_seed(random), batch_size
        )
        total = jax.tree.map(lambda total, mean: total + mean / epochs, total, mean)
    return problem.data.predictor(total)


def _perceptron(weights: Any, nothing: None, slope: Any) -> tuple[Any, None]:
    return optax.tree.sub(weights, slope), None
