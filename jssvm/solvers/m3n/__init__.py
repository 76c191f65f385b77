"""The marginal dual of Taskar, Guestrin and Koller (their equation 10), by ADMM.

    maximise Σᵢ cᵢ Δ(yᵢ, μᵢ) − ½‖w(μ)‖²,   where w(μ) = Σᵢ cᵢ [Ψ(xᵢ, yᵢ) − Ψ(xᵢ, μᵢ)]

The dual variables μᵢ of an example are marginals in the local polytope. That is exact on a forest
and the relaxation on a loopy graph. No oracle is called: feasible marginals give the lower bound,
and the multipliers of their constraints give the upper one.

`admm` has the iteration. `all_edges` keeps marginals for every edge of every example. With many
labels `active_edges` keeps those that matter, and `support` finds them.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike

from jssvm.problems.certificate import (
    Certificate,
    best_scale,
    certify_slack,
    dual_bound,
    primal_value,
    trial_scales,
)
from jssvm.problems.margin import MarginProblem, Point
from jssvm.problems.networks import NetworkProblem
from jssvm.problems.problem import Problem
from jssvm.runtime import devices, precision
from jssvm.runtime.arrays import default_float
from jssvm.runtime.devices import PerDevice
from jssvm.runtime.options import COUNT
from jssvm.runtime.pytree import Tree, changed, pytree
from jssvm.solvers.base import Solver, setting
from jssvm.solvers.m3n.active_edges import ActiveEdges
from jssvm.solvers.m3n.admm import DualVariables
from jssvm.solvers.m3n.all_edges import AllEdges
from jssvm.solvers.step_size import StepSize
from jssvm.structures import Marginals

__all__ = ["M3N", "marginal_duals"]

# In units of rounding, if a wrong node costs 1. Below this, σλ is rounded away in t = z + σλ.
_LEAST_SIGMA = 1e5
# The price of one wrong node at which float32 stalls, and a price that it handles well.
_HIGH_PRICE, _FIRST_PRICE = 1000, 10
_REAL_SLACK = 2  # slack that costs more than this many times the gap is not just inaccuracy
_C_GROWTH = 4  # small enough that the marginals are a good start at the next C


@pytree
class State:
    """The two halves of the saddle point."""

    weights: Tree
    variables: DualVariables
    step_size: StepSize  # for the next step, and with its C
    C: Array  # that the variables were last improved at


@dataclasses.dataclass(frozen=True, kw_only=True)
class M3N(Solver[NetworkProblem]):
    """ADMM on the marginal dual of Taskar, Guestrin and Koller (2003). It calls no oracle.

    An iteration projects the marginals of every edge, and then updates the weights by a ridge solve
    with XᵀX, so the solver copes with unscaled or correlated features. With many labels, it keeps
    marginals only for the pairs of labels that matter in each row.

    This is the fastest solver for relaxed training, which on a forest is exact training. It needs a
    pairwise model with no forbidden states, margin rescaling and a loss that adds up over nodes.

    If one wrong node costs 1,000 or more in the objective, it starts at a smaller C and raises that
    only while slack remains. Both bounds always hold for the problem's own C. The solver's name is
    "m3n", and its default `max_iter` is 2,000.

    Attributes:
      iterations: The number of iterations in a step, between two certificates.
    """

    iterations: int = setting(25, COUNT)

    name = "m3n"
    default_max_iter = 2000
    portable = factors = True

    def refusal(self, problem: MarginProblem) -> str | None:
        if problem.traits.forbids:
            return 'm3n cannot train a model that forbids states: use solver="cutting_plane"'
        if not problem.traits.traceable or problem.polytope is None:  # type: ignore[attr-defined]
            return 'm3n needs the MRFs of a built-in or JAX model: use solver="frank_wolfe"'
        if not problem.traits.linear:
            return (
                "m3n needs margin rescaling and a loss that adds up over nodes: "
                'use solver="cutting_plane"'
            )
        if not problem.traits.polytope:
            return (
                "m3n solves the relaxed problem, which is exact only on forests: "
                'use oracle="relaxed", or solver="cutting_plane"'
            )
        return None

    def init(self, problem: NetworkProblem, weights: Tree, seed: ArrayLike) -> State:
        variables, sigma = (ActiveEdges if problem.traits.true_pairs else AllEdges).at_truth(
            problem
        )
        return State(
            weights, variables, StepSize.first(sigma, _first_c(problem)), jnp.asarray(problem.C)
        )

    def step(
        self, problem: NetworkProblem, state: State, tol: ArrayLike
    ) -> tuple[State, Certificate]:
        C = jnp.clip(state.step_size.C, _first_c(problem), problem.C)
        working, eps = changed(problem, C=C), float(np.finfo(default_float()).eps)
        variables, found = state.variables.improved(
            working, state.weights, state.step_size, self.iterations
        )
        norm, dual_norm, each = (
            problem.norm(found.bounded),
            problem.norm(found.dual_weights),
            found.examples,
        )

        def best_for(priced: MarginProblem) -> tuple[Point, Array]:
            best = best_scale(priced, norm, lambda k: each.bounds[:, k])
            point = Point(found.bounded, jnp.zeros(0), norm).times(
                jnp.asarray(trial_scales())[best]
            )
            return point, each.bounds[:, best]

        point, bounds = best_for(working)
        dual = dual_bound(found.loss, dual_norm) - eps * working.total(each.roundings)
        gap = primal_value(working, point.norm, bounds) - (found.loss - dual_norm / 2)
        step_size = state.step_size.adapted(
            C,
            gap=gap,
            mismatch=problem.norm(optax.tree.sub(found.weights, found.dual_weights)) / 2,
            moved=working.total(each.moved),
            pulled=working.total(each.pulled),
            least=_LEAST_SIGMA * eps / problem.unit_loss(),
        )
        raised = StepSize.first(step_size.sigma, jnp.minimum(_C_GROWTH * C, problem.C))
        slack_remains = working.total(bounds) > _REAL_SLACK * gap
        step_size = optax.tree.where((C < problem.C) & slack_remains, raised, step_size)
        point, bounds = best_for(problem)
        return State(found.weights, variables, step_size, C), certify_slack(
            problem, point, bounds, bounds, dual
        )

    def demand(self, state: State) -> Array:
        return state.variables.demand

    def grown(self, problem: MarginProblem, state: State, demand: float) -> State:
        return dataclasses.replace(state, variables=state.variables.grown(demand))

    def relabelled(
        self, problem: NetworkProblem, state: State, weights: Tree, changed: Array
    ) -> State:
        """Marginals hold under any truth, but a list of edges is built on the true pairs."""
        if problem.traits.true_pairs:
            return self.init(problem, state.weights, 0)
        return dataclasses.replace(
            state, step_size=StepSize.first(state.step_size.sigma, state.step_size.C)
        )


def _first_c(problem: MarginProblem) -> Array:
    """The C that the iterations start at. A lower bound at a smaller C holds at any larger one.

    If the data are separable, all large C have one solution, whose marginals leave the truth by
    some 1 / C: too little for float32. So a very large C is raised only while slack remains.
    """
    price = (
        problem.C / problem.count(problem.places >= 0).astype(default_float()) / problem.unit_loss()
    )
    return jnp.where(price < _HIGH_PRICE, problem.C, problem.C * _FIRST_PRICE / price)


def marginal_duals(problem: Problem, solution: Any) -> list[Marginals]:
    """Returns each example's dual variables after a fit by `m3n`.

    They are the marginals of Taskar, Guestrin and Koller's equation 10, scaled to sum to 1.

    Args:
      problem: The problem that was solved.
      solution: The result of `solve` with `solver="m3n"`.

    Returns:
      One `Marginals` for each example. `node` is `[V, K]`, and `edge` is `[E, K, K]`. For binary
        labels they are `[L]` and `[E]`, the marginals of each label and of each pair being on.
    """
    if not (solution.solver.name == M3N.name and solution.resume):
        raise ValueError('marginal duals come from a finished fit with solver="m3n"')
    state = solution.resume.state
    if precision.in_float32() and jax.tree.leaves(state.weights)[0].dtype == np.float64:
        with precision.float64():  # the fit restarted in it
            return marginal_duals(problem.in_float64() or problem, solution)
    groups, layout = _marginals(problem.mesh, problem.for_steps(), state).rows, problem.data.layout
    nodes, edges, real = (layout.collect(part) for part in zip(*groups, strict=True))
    share = min(float(state.C) / problem.C, 1)

    def at_full_c(found: np.ndarray) -> Tree:
        mu, truth = found
        return mu if share == 1 else truth + share * (mu.astype(float) - truth)

    return [
        Marginals(at_full_c(node)[:size], at_full_c(edge)[present[0]])
        for node, size, edge, present in zip(nodes, problem.data.nodes, edges, real, strict=True)
    ]


@devices.program
def _marginals(problem: NetworkProblem, state: State) -> PerDevice:
    """`DualVariables.marginals`, each stacked with the truth's along its second axis."""
    both = state.variables, state.variables.at_truth(problem)[0]
    found = (variables.marginals(problem) for variables in both)
    return PerDevice(jax.tree.map(lambda *pair: jnp.stack(pair, axis=1), *found))
