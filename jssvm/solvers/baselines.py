"""The learners that max-margin training is compared with: the CRF and the perceptron."""

import dataclasses

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jssvm.inference import log_partition
from jssvm.losses.hamming import Hamming
from jssvm.models.packing import Examples
from jssvm.prediction import Predictor
from jssvm.problems.certificate import Certificate, certify_slack
from jssvm.problems.margin import MarginProblem
from jssvm.problems.networks import NetworkProblem
from jssvm.problems.problem import Problem
from jssvm.problems.score_maps import Scores
from jssvm.runtime import devices
from jssvm.runtime.arrays import inner
from jssvm.runtime.loops import repeat
from jssvm.runtime.options import COUNT
from jssvm.runtime.pytree import Tree, pytree
from jssvm.solvers.base import Solver, setting
from jssvm.solvers.subgradient import epoch
from jssvm.structures import MRF


@pytree
class State:
    """The weights, and the state of L-BFGS."""

    weights: Tree
    memory: Tree


@dataclasses.dataclass(frozen=True, kw_only=True)
class Likelihood(Solver[NetworkProblem]):
    """Trains a CRF: minimises f(w) = ½‖w‖² + C · meanᵢ −log p(yᵢ | xᵢ) by L-BFGS.

    The model must have K states at each node. The problem's loss and oracle are not used. f is
    1-strongly convex, so f(w) − ½‖∇f(w)‖² is a lower bound on its minimum.

    Attributes:
      iterations: The number of L-BFGS iterations in a step.
    """

    iterations: int = setting(10, COUNT)

    name = "lbfgs"
    default_max_iter = 200
    needs_allowance = False

    def refusal(self, problem: MarginProblem) -> str | None:
        if problem.traits.kernel:
            return 'L-BFGS cannot use a kernel directly: pass feature_map="nystroem" as well'
        return None

    def init(self, problem: MarginProblem, weights: Tree, seed: ArrayLike) -> State:
        return State(weights, optax.tree.zeros_like(optax.lbfgs().init(weights)))

    def step(
        self, problem: NetworkProblem, state: State, tol: ArrayLike
    ) -> tuple[State, Certificate]:
        moved, gradient = _minimise(problem.without_loss(), state, self.iterations)
        certificate = self.certificate_at(problem, state.weights)
        return moved, dataclasses.replace(
            certificate, dual=certificate.estimate - inner(gradient, gradient) / 2
        )

    def certificate_at(self, problem: NetworkProblem, weights: Tree) -> Certificate:
        point = problem.at(weights)
        losses = _losses(problem.without_loss(), problem.score_map.unflatten(point.scores))
        return certify_slack(problem, point, losses, losses, jnp.zeros(()))


def _losses(problem: NetworkProblem, scores: Scores) -> Array:
    """[n]: −log p(yᵢ | xᵢ)."""
    return jnp.concatenate(problem.each(_negative_log_likelihood, scores))


def _minimise(problem: NetworkProblem, state: State, iterations: int) -> tuple[State, Tree]:
    """The state after the iterations, and ∇f before them."""

    def summed(scores: Scores) -> Array:
        return jnp.sum(problem.prices * _losses(problem, scores))

    def value_and_gradient(weights: Tree) -> tuple[Array, Tree]:
        value, slope = problem.tangent(summed, problem.score_map.scores(weights))
        return optax.tree.vdot(weights, weights) / 2 + value, optax.tree.add(weights, slope)

    # The line search differentiates this, and must get the gradient summed over devices.
    @jax.custom_gradient
    def value_of(weights: Tree) -> tuple:
        value, gradient = value_and_gradient(weights)
        return value, lambda scale: (optax.tree.scale(scale, gradient),)

    def iterate(_: Array, carry: tuple) -> tuple:
        weights, memory, value, gradient = carry
        change, memory = optax.lbfgs().update(
            gradient, memory, weights, value=value, grad=gradient, value_fn=value_of
        )
        reached = (optax.tree.get(memory, name) for name in ("value", "grad"))
        return optax.apply_updates(weights, change), memory, *reached

    start = state.weights, state.memory, *value_and_gradient(state.weights)
    weights, memory, *_ = repeat(iterations, iterate, start)
    return State(weights, memory), start[3]


def _negative_log_likelihood(mrf: MRF, example: Examples) -> Array:
    padding = jnp.sum(example.labels < 0) * jnp.log(mrf.states)
    return log_partition(mrf) - padding - mrf.score(example.truth)


def averaged_perceptron(problem: Problem, *, epochs: int, batch_size: int, seed: int) -> Predictor:
    """Trains Collins's averaged perceptron.

    It returns the mean of the iterates of w ← w + Ψ(x, y) − Ψ(x, ŷ), where ŷ is the prediction
    under w. A minibatch takes the mean of its examples' updates. The problem's loss is not used,
    and its C only scales the weights.
    """
    given = problem.replace(loss=Hamming(cost=0)).for_steps(), epochs, seed
    weights = devices.fetch(_perceptron(problem.mesh, *given, batch_size=batch_size))
    return problem.layout.predictor(problem.layout.outward(weights))


@devices.program
def _perceptron(problem: Problem, epochs: Array, seed: Array, *, batch_size: int) -> Tree:
    def update(weights: Tree, nothing: None, slope: Tree) -> tuple[Tree, None]:
        return optax.tree.sub(weights, slope), None

    def next_epoch(index: Array, carry: tuple[Tree, Tree]) -> tuple[Tree, Tree]:
        key = jax.random.fold_in(jax.random.key(seed), index)
        weights, _, mean, _ = epoch(problem, update, carry[0], None, key, batch_size)
        return weights, optax.tree.add_scale(carry[1], 1 / epochs, mean)

    return repeat(epochs, next_epoch, (problem.zeros, problem.zeros))[1]
