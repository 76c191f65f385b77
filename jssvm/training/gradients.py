"""The gradient of a fit, by implicit differentiation of the optimality conditions.

At the optimum w = −Σᵢ cᵢ Σᵧ αᵢᵧ Aᵀδᵢᵧ, and every constraint with αᵢᵧ > 0 is *tight*: its violation
equals its example's slack ξᵢ. As long as the same constraints stay tight, these equations determine
how w changes with C, the sample weights and the inputs. A gradient takes three stages:

1. The user's solver runs to `tol` as usual.
2. `tight_constraints` continues with the cutting-plane method until it knows which constraints are
tight. That takes a far smaller gap than good predictions do.
3. `pull_back` gets the gradient of the objective from the envelope theorem. For the gradient of the
weights, it solves the linear equations that keep those constraints tight, by conjugate gradients.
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

# The optimum counts as found when each constraint with α > 0 is tight to within the first fraction
# of one mistake's loss, and w(α) equals w to within the second. Float32 reaches both easily.
_VIOLATION_TOL, _WEIGHT_TOL = 3e-4, 2e-3
_MOST_STEPS = 3000
# A full working set merges constraints, which loses their separate equations. So a set gets this
# many more slots than an example is likely to need, within this range.
_SPARE_SLOTS, _SLOTS_RANGE = 8, (24, 96)
# Sample weights are raised to this fraction of the mean, so that a weight of 0 has a gradient too.
_LEAST_SHARE = 1e-6
# The residual at which conjugate gradients stop, and the one above which they have failed.
_CG_TOL, _CG_FAILED, _MOST_CG_STEPS = 3e-5, 1e-3, 20_000


@pytree
class TightConstraints:
    """The optimal weights and their working sets, from which the gradient is computed."""

    weights: Tree
    sets: WorkingSets
    optimal: Array  # whether the optimality conditions hold, as the objective's gradient needs
    complete: Array  # whether also no tight constraints were merged, as the weights' gradient needs


def check_differentiable(problem: MarginProblem) -> None:
    """Raises a TypeError for a problem that `pull_back` cannot differentiate."""
    if problem.mesh is not None or problem.traits.recomputed:
        raise TypeError(
            "a fit is differentiable only on one device, and under a kernel only while its Gram "
            "matrix is stored: leave mesh out, or use fewer rows"
        )


@devices.program
def tight_constraints(
    problem: MarginProblem, bounds: Bounds
) -> tuple[Bounds, Array, TightConstraints]:
    """Runs `CuttingPlane` from a fit's best weights until the tight constraints are known.

    Returns the improved bounds, the number of steps, and the constraints.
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
        # This step ran the oracle at the previous step's point, so that is the point to test.
        tight = _test_optimality(every, qp, found.slack, found.primal < jnp.inf)
        primal = primal_value(problem, qp.point.norm, found.slack) * (1 + rounding())
        found = changed(
            found,
            primal=jnp.where(found.primal < jnp.inf, primal, jnp.inf),
            dual=_dual(problem, qp.sets),
        )
        bounds = recorded(problem, bounds, found, jnp.zeros(()), solver=solver)
        return moved, bounds, tight, steps + 1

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


def _test_optimality(
    problem: MarginProblem, qp: WorkingSetQP, slack: Array, proved: Array
) -> TightConstraints:
    """Tests the optimality conditions, given the `slack` [n] that the oracle has proved."""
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
    """[n, S]: the violation H of every stored constraint.

    The stored losses already include any constant scores, so those add only their gradient here.
    """
    constant = problem.score_map.constant()
    scores = problem.score_map.scores(weights).flat() + (constant - jax.lax.stop_gradient(constant))
    return sets.pieces.add_products(scores[sets.pieces.parts], sets.losses)


def _objective(problem: MarginProblem, tight: TightConstraints) -> Array:
    """Returns the Lagrangian ½‖w‖² + Σᵢ cᵢ Σᵧ αᵢᵧ H(y) at the fixed optimal w and α.

    By the envelope theorem it has the gradient of the optimum. Under a kernel, the norm depends on
    the inputs too.
    """
    violations = _violations(problem, tight.sets, tight.weights)
    return problem.norm(tight.weights) / 2 + jnp.sum(
        problem.prices[:, None] * tight.sets.alpha * violations
    )


def _weights(problem: MarginProblem, tight: TightConstraints) -> Tree:
    """Returns the optimal weights, as a differentiable function of the problem.

    The unknown is how much of α must move among each example's tight constraints to keep them
    tight. The Jacobian of those equations is minus the constraints' Gram matrix. It is singular if
    α is not unique, but every solution gives the same w.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # jaxopt warns that it is unmaintained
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
        # Take the value from the iterate, which is more accurate, and the gradient from w(α).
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
