"""Line 10 of Algorithm 1: the QP over the working sets, by the iteration in `step_size.py`.

Here μᵢ = Σᵧ αᵢᵧ δᵢᵧ, and an iteration touches only the entries of the stored δ.
"""

import dataclasses
import functools
from typing import Self

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jssvm.problems.certificate import dual_of_answers, primal_value
from jssvm.problems.constraints import Constraints
from jssvm.problems.margin import MarginProblem, Point
from jssvm.runtime import devices
from jssvm.runtime.loops import repeat
from jssvm.runtime.pytree import Tree, per_device, pytree
from jssvm.solvers.pairwise import pairwise_steps
from jssvm.solvers.pieces import combinations
from jssvm.solvers.step_size import StepSize, descend, over_relax
from jssvm.solvers.working_sets import WorkingSets

_FIRST_SIGMA = 0.2  # the initial step size σ, if one mistake has a loss of 1
_PAIRWISE_STEPS = 3  # for each projection onto a simplex, which the next iteration continues


@pytree
class WorkingSetQP:
    """The QP over the working sets, with its current iterate. It is the state of `CuttingPlane`."""

    weights: Tree  # the primal iterate
    sets: WorkingSets
    step_size: StepSize  # σ is 0 until the first constraints show what scale it needs
    point: Point  # the weights to ask the oracle at
    multiple: Array  # by which `best_multiple` lengthened the iterate to give `point`
    slack: Array = per_device()  # [n]: the largest violation there in each set
    dual: Array
    gap: Array  # between `dual` and the objective over the sets
    dual_scale: Array  # Σᵢ cᵢ Σᵧ αᵢᵧ Δ / ‖w(α)‖²: the multiple of cᵢαᵢ that maximises the dual

    @classmethod
    def at(
        cls, problem: MarginProblem, weights: Tree, sets: WorkingSets, sigma: Array | float = 0.0
    ) -> Self:
        """The QP over `sets`, before any iteration from `weights`."""
        point, zero = problem.at(weights), jnp.zeros(())
        slack = jnp.max(sets.losses + sets.gains(point.scores), axis=1)
        step_size, one = StepSize.first(sigma, problem.C), jnp.ones(())
        return cls(weights, sets, step_size, point, one, slack, zero, zero, jnp.inf * one)

    @jax.jit
    def add(self, problem: MarginProblem, found: Constraints, wanted: Array) -> Self:
        """Returns the QP with the constraints `found` added for the `wanted` [n] examples."""
        return dataclasses.replace(self, sets=self.sets.add(problem, found, wanted, problem.metric))

    @jax.jit
    def iterated(self, problem: MarginProblem, iterations: Array) -> Self:
        """Runs more `iterations`, recomputes the QP's bounds, and adapts the step size."""
        sets, step_size = self._repriced(problem.C)
        start = sets.alpha
        first = _FIRST_SIGMA / problem.unit_loss(sets.losses, jnp.einsum("iss->is", sets.gram))
        step_size = dataclasses.replace(
            step_size, sigma=jnp.where(step_size.sigma > 0, step_size.sigma, first)
        )
        sigmas, scale = step_size.of_examples(problem)
        weights, alpha = _iterate(problem, sets, sigmas, scale, self.weights, iterations)

        sets = sets.with_alpha(alpha)
        loss = sets.loss(problem, sets.alpha)
        dual_weights = problem.project(problem.transpose(sets.change(problem, sets.alpha)))
        dual_norm = problem.norm(dual_weights)
        last = problem.at(problem.score_map.pruned(problem.project(weights), dual_weights))
        point, slack = sets.best_multiple(problem, last)
        gap = primal_value(problem, point.norm, slack) - (loss - dual_norm / 2)
        multiple = jnp.where(last.norm > 0, jnp.sqrt(point.norm / last.norm), 1)
        # If the lengthening counted as movement, σ would fall, and that calls for more lengthening.
        shift = problem.score_map.unflatten(last.scores - self.point.scores / self.multiple).rows
        step_size = step_size.adapted(
            problem.C,
            gap=gap,
            mismatch=problem.norm(optax.tree.sub(weights, dual_weights)) / 2,
            moved=problem.total(
                jnp.sum((alpha - start) * combinations(sets.gram, alpha - start), axis=1)
            ),
            pulled=scale * step_size.sigma * devices.total(jnp.sum(shift**2)),
        )
        dual = dual_of_answers(problem, loss, dual_norm)
        dual_scale = jnp.where(dual_norm > 0, loss / dual_norm, jnp.inf)
        return type(self)(weights, sets, step_size, point, multiple, slack, dual, gap, dual_scale)

    def _repriced(self, C: ArrayLike) -> tuple[WorkingSets, StepSize]:
        """The sets and the step size to go on from, if `C` is larger than in the last solve.

        On separable data w and cᵢαᵢ stay the same as C grows, and on noisy data α does. The factor
        on α that maximises the dual lies between the two, and σ follows it.
        """
        ratio = self.step_size.C / C
        factor = jnp.clip(self.dual_scale * ratio, jnp.minimum(ratio, 1), 1)
        alpha = (factor * self.sets.alpha).at[:, 0].add(1 - factor)
        step_size = dataclasses.replace(self.step_size, sigma=factor * self.step_size.sigma)
        return dataclasses.replace(self.sets, alpha=alpha), step_size


def _iterate(
    problem: MarginProblem,
    sets: WorkingSets,
    sigmas: Array,
    scale: Array,
    weights: Tree,
    iterations: Array,
) -> tuple[Tree, Array]:
    """The weights and α after the iterations."""
    score_map, prices = problem.score_map, problem.prices[:, None]
    preconditioner = problem.preconditioner(jnp.zeros(score_map.size).at[sets.pieces.parts].add(1))
    ascend = jax.vmap(functools.partial(pairwise_steps, steps=_PAIRWISE_STEPS))

    def iterate(_: Array, carry: tuple) -> tuple:
        # `centre` is the over-relaxed α, which may be off the simplex
        weights, alpha, centre = carry
        violations = sets.losses + sets.gains(score_map.scores(weights).flat())
        # Move α towards the maximum of σᵢ Σᵧ αᵧ Hᵧ − ½‖μ(α) − μ(centre)‖².
        pull = combinations(sets.gram, alpha - centre)
        alpha = ascend(alpha, sigmas[:, None] * violations - pull, sets.gram)
        slope = problem.transpose(sets.combined(prices * (2 * alpha - centre), score_map.size))
        moved = descend(preconditioner, scale, problem.floor, weights, slope)
        return over_relax(weights, moved), alpha, over_relax(centre, alpha)

    return repeat(iterations, iterate, (weights, sets.alpha, sets.alpha))[:2]
