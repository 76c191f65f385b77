"""The learners that max-margin training is compared with: likelihood, and the perceptron."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.sharding import Mesh

from jssvm.inference import log_partition
from jssvm.models.base import Weights
from jssvm.prediction import Predictor
from jssvm.problems.batching import Examples
from jssvm.problems.objective import Objective, Point, Report, squared_norm
from jssvm.problems.problem import Problem
from jssvm.runtime import devices
from jssvm.solvers.base import Solver, State, setting
from jssvm.solvers.subgradient import epoch
from jssvm.structures import MRF


@dataclasses.dataclass(frozen=True, kw_only=True)
class Likelihood(Solver):
    """Minimises f(w) = ½‖w‖² + C · meanᵢ −log p(yᵢ | xᵢ) by L-BFGS, for a model with K states.

    The problem's loss and oracle play no part. f is 1-strongly convex, so f(w) − ½‖∇f(w)‖² is a
    lower bound on its minimum.

    Attributes:
      iterations: the iterations in a step, between two certificates.
    """

    iterations: int = setting(10, 1)

    name = "lbfgs"
    default_max_iter = 200
    portable = False

    def refusal(self, problem: Problem) -> str | None:
        if problem.training_set.kernel:
            return 'L-BFGS works on explicit weights: give the kernel feature_map="nystroem"'
        return None

    def init(self, objective: Objective, weights: Weights, key: Array) -> State:
        return State(weights, key, _strongly_typed(optax.lbfgs().init(weights)), None)

    def step(self, objective: Objective, state: State, tol: Array) -> tuple[State, Report]:
        objective = objective.without_loss()

        # The line search differentiates this, and must get the gradient summed over devices.
        @jax.custom_gradient
        def value_of(weights: Weights) -> Any:
            value, gradient = _value_and_gradient(objective, objective.at(weights))
            return value, lambda scale: (optax.tree.scale(scale, gradient),)

        def iterate(_: int, carry: tuple) -> tuple:
            weights, memory, value, gradient = carry
            change, memory = optax.lbfgs().update(
                gradient, memory, weights, value=value, grad=gradient, value_fn=value_of
            )
            reached = (optax.tree.get(memory, name) for name in ("value", "grad"))
            return optax.apply_updates(weights, change), memory, *reached

        point = objective.at(state.weights)
        value, gradient = _value_and_gradient(objective, point)
        losses = objective.each(_negative_log_likelihood, point)
        report = objective.report(point, losses, losses, value - squared_norm(gradient) / 2)
        start = state.weights, state.whole, value, gradient
        weights, memory, *_ = jax.lax.fori_loop(0, self.iterations, iterate, start)
        return State(weights, state.key, memory, None), report


def _strongly_typed(tree: Any) -> Any:
    """optax starts from weakly typed scalars, which would make the second step compile anew."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), tree)


def _negative_log_likelihood(mrf: MRF, example: Examples) -> Array:
    padding = jnp.sum(example.labels < 0) * jnp.log(mrf.node.shape[1])
    return log_partition(mrf) - padding - mrf.allowed_score(example.truth)


def _value_and_gradient(objective: Objective, point: Point) -> tuple[Array, Weights]:
    def summed(move: Point) -> Array:
        losses = objective.each(_negative_log_likelihood, optax.tree.add(point, move))
        pairs = zip(objective.groups, losses, strict=True)
        return objective.C * sum(jnp.sum(group.share * loss) for group, loss in pairs)

    value, slope = objective.affine(summed)  # the tangent plane at `point`
    return point.norm / 2 + value, optax.tree.add(point.weights, slope)


def averaged_perceptron(problem: Problem, *, epochs: int, batch_size: int, seed: int) -> Predictor:
    """The mean of the iterates of w ← w + Ψ(x, y) − Ψ(x, ŷ), where ŷ is w's prediction (Collins).

    A minibatch takes the mean of its examples' updates. The problem's loss plays no part, and its C
    only scales the weights.
    """
    examples, objective = problem.training_set, problem.objective()
    weights = total = examples.zeros
    for index in range(epochs):
        key = jax.random.fold_in(jax.random.PRNGKey(seed), index)
        key = devices.place(examples.mesh, key, devices.WHOLE)
        weights, mean = _perceptron_epoch(
            objective, weights, key, batch_size=batch_size, mesh=examples.mesh
        )
        total = optax.tree.add(total, mean)
    return examples.predictor(optax.tree.scale(1 / epochs, total))


@devices.compiled("batch_size", "mesh")
def _perceptron_epoch(
    objective: Objective, weights: Weights, key: Array, *, batch_size: int, mesh: Mesh | None
) -> tuple[Weights, Weights]:
    """The last weights and the mean of the iterates."""

    def update(weights: Weights, nothing: None, slope: Weights) -> tuple[Weights, None]:
        return optax.tree.sub(weights, slope), None

    def local(objective: Objective, weights: Weights, key: Array) -> tuple[Weights, Weights]:
        last, _, mean, _ = epoch(objective.without_loss(), weights, None, update, key, batch_size)
        return last, mean

    specs = objective.specs(), devices.WHOLE, devices.WHOLE
    return devices.on_each(mesh, local, specs, devices.WHOLE)(objective, weights, key)
