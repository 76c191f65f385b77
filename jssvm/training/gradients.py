"""The gradient of a fit, by implicit differentiation of the conditions of its optimum.

At the optimum w = −Σᵢ cᵢ Σᵧ αᵢᵧ Aᵀδᵢᵧ, and all constraints of an example that have weight are
tight: they have the same violation, ξᵢ. While the same constraints are tight, these equations say
how w follows C, the sample weights and the inputs. So the gradient is right only once those
constraints are, which takes a far smaller gap than predictions do.
"""

import warnings
from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jssvm.problems.certificate import dual_of_answers, primal_value, rounding
from jssvm.problems.margin import MarginProblem
from jssvm.runtime import devices
from jssvm.runtime.arrays import inner, tiny
from jssvm.runtime.loops import while_loop
from jssvm.runtime.pytree import Tree, changed, pytree
from jssvm.solvers.cutting_plane import CuttingPlane
from jssvm.solvers.working_set_qp import WorkingSetQP
from jssvm.solvers.working_sets import WorkingSets
from jssvm.training.steps import Bounds, recorded

# The optimum counts as found when no violation is off by more than this share of one mistake's
# loss, and w(α) is off by no more than this share of w. Float32 reaches both with room to spare.
_VIOLATION_TOL, _WEIGHT_TOL = 3e-4, 2e-3
_MOST_STEPS = 3000
# A mean of several constraints hides some of the equations, so the sets get so many slots more than
# an example can have tight constraints, within these limits.
_SPARE_SLOTS, _SLOTS_RANGE = 8, (24, 96)
_LEAST_SHARE = 1e-6  # of a usual sample weight: a weight of 0 has a gradient too
# The residual at which conjugate gradients stop, and the one above which they have failed.
_CG_TOL, _CG_FAILED, _MOST_CG_STEPS = 3e-5, 1e-3, 20_000


@pytree
class TightConstraints:
    """The optimum, as its gradient needs it."""

    weights: Tree
    sets: WorkingSets
    optimal: (
        Array  # whether the conditions of the optimum hold, which the objective's gradient needs
    )
    complete: Array  # and no tight constraint is hidden, which the weights' gradient needs


def check_differentiable(problem: MarginProblem) -> None:
    """Refuses what `pull_back` cannot run through."""
    if problem.mesh is not None or problem.traits.recomputed:
        raise TypeError(
            "a fit is differentiable only on one device, and under a kernel only while its Gram "
            "matrix is stored: leave mesh out, or use fewer rows"
        )


@devices.program
def tight_constraints(
    problem: MarginProblem, bounds: Bounds
) -> tuple[Bounds, Array, TightConstraints]:
    """Goes on from a fit's best weights by the cutting-plane method, which lists its constraints.

    Returns the bounds, the steps that it took, and what it found.
    """
    least, most = _SLOTS_RANGE
    solver = CuttingPlane(
        set_size=int(min(max(3 * problem.traits.support + _SPARE_SLOTS, least), most))
    )
    real = problem.places >= 0
    every = changed(problem, shares=jnp.maximum(problem.shares, real * _LEAST_SHARE / len(real)))

    def step(loop: tuple) -> tuple:
        qp, bounds, _, steps = loop
        moved, found = solver.step(every, qp, 0.0)
        # The oracle has now seen the point that the last step left, so that is what is judged.
        tight = _judged(every, qp, found.slack, found.primal < jnp.inf)
        primal = primal_value(problem, qp.point.norm, found.slack) * (1 + rounding())
        found = changed(
            found,
            primal=jnp.where(found.primal < jnp.inf, primal, jnp.inf),
            dual=_dual(problem, qp.sets),
        )
        return (
            moved,
            recorded(problem, bounds, found, jnp.zeros(()), solver=solver),
            tight,
            steps + 1,
        )

    def goes_on(loop: tuple) -> Array:
        _, bounds, tight, steps = loop
        return (
            ~(tight.optimal | bounds.failed)
            & (bounds.best.primal < jnp.inf)
            & (steps < _MOST_STEPS)
        )

    qp, no = solver.init(every, bounds.best.weights, 0), jnp.bool_(False)
    start = qp, bounds, TightConstraints(qp.weights, qp.sets, no, no), jnp.int32(0)
    _, bounds, tight, steps = while_loop(goes_on, step, start)
    return bounds, steps, tight


def _dual(problem: MarginProblem, sets: WorkingSets) -> Array:
    weights = problem.project(problem.transpose(sets.change(problem, sets.alpha)))
    return dual_of_answers(problem, sets.loss(problem, sets.alpha), problem.norm(weights))


def _judged(
    problem: MarginProblem, qp: WorkingSetQP, slack: Array, proved: Array
) -> TightConstraints:
    """Tests the conditions of the optimum, given the `slack` [n] that the oracle proves."""
    sets, weights = qp.sets, qp.point.weights
    loose = jnp.where(sets.alpha > 0, slack[:, None] - sets.losses - sets.gains(qp.point.scores), 0)
    mismatch = optax.tree.sub(
        weights, problem.project(problem.transpose(sets.change(problem, sets.alpha)))
    )
    optimal = proved & (loose.max() <= _VIOLATION_TOL * problem.unit_loss())
    optimal &= problem.norm(mismatch) <= _WEIGHT_TOL**2 * qp.point.norm
    return TightConstraints(
        weights, sets, optimal, optimal & ~jnp.any(sets.mixed & (sets.alpha > 0))
    )


@devices.program
def pull_back(
    problem: MarginProblem, tight: TightConstraints, weights: Tree, objective: Array
) -> MarginProblem:
    """The cotangent of the problem, from those of the optimum's `weights` and `objective`."""
    _, vjp = jax.vjp(
        lambda problem: (_weights(problem, tight), _objective(problem, tight)), problem
    )
    known = jnp.where(inner(weights, weights) == 0, tight.optimal, tight.complete)
    return vjp(optax.tree.scale(jnp.where(known, 1, jnp.nan), (weights, objective)))[0]


def _violations(problem: MarginProblem, sets: WorkingSets, weights: Tree) -> Array:
    """[n, S]: H. Scores that no weight sets are in the stored losses, but follow the inputs too."""
    constant = problem.score_map.constant()
    scores = problem.score_map.scores(weights).flat() + (constant - jax.lax.stop_gradient(constant))
    return sets.pieces.add_products(scores[sets.pieces.parts], sets.losses)


def _objective(problem: MarginProblem, tight: TightConstraints) -> Array:
    """½‖w‖² + Σᵢ cᵢ Σᵧ αᵢᵧ H(y) at a fixed w and α has the gradient of the optimum, by the envelope
    theorem. Under a kernel the norm follows the inputs too."""
    violations = _violations(problem, tight.sets, tight.weights)
    return problem.norm(tight.weights) / 2 + jnp.sum(
        problem.prices[:, None] * tight.sets.alpha * violations
    )


def _weights(problem: MarginProblem, tight: TightConstraints) -> Tree:
    """The optimum's weights, as a function of the problem.

    The unknown is how much weight moves among each example's tight constraints, so that they stay
    tight. Its Jacobian is minus their Gram matrix, which is singular if α is not unique; but every
    solution gives the same w.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # it announces its retirement
        from jaxopt import implicit_diff, linear_solve

    sets = tight.sets
    free = (sets.alpha > 0) & (jax.lax.stop_gradient(problem.shares) > 0)[:, None]

    def centred(values: Array, free: Array) -> Array:
        values = jnp.where(free, values, 0)
        return jnp.where(
            free,
            values - values.sum(1, keepdims=True) / jnp.maximum(free.sum(1, keepdims=True), 1),
            0,
        )

    def weights_at(
        moved: Array, problem: MarginProblem, tight: TightConstraints, free: Array
    ) -> Tree:
        mass = problem.prices[:, None] * tight.sets.alpha + centred(moved, free)
        change = tight.sets.pieces.add_combination(-mass, jnp.zeros(problem.score_map.size))
        found = problem.project(problem.transpose(change))
        # The iterate is nearer to the optimum than w(α) is, so it gives the value.
        return jax.tree.map(lambda w, at: at + (w - jax.lax.stop_gradient(w)), found, tight.weights)

    def looseness(
        moved: Array, problem: MarginProblem, tight: TightConstraints, free: Array
    ) -> Array:
        return -centred(
            _violations(problem, tight.sets, weights_at(moved, problem, tight, free)), free
        )

    def solve(times: Callable[[Array], Array], right: Array) -> Array:
        size = jnp.linalg.norm(right) + tiny(right)
        found = linear_solve.solve_cg(times, right / size, tol=_CG_TOL, maxiter=_MOST_CG_STEPS)
        return jnp.where(
            jnp.linalg.norm(times(found) - right / size) <= _CG_FAILED, size * found, jnp.nan
        )

    root = implicit_diff.custom_root(looseness, solve=solve)(lambda moved, *_: moved)
    return weights_at(root(jnp.zeros_like(sets.alpha), problem, tight, free), problem, tight, free)
