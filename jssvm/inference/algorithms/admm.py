"""Solves the LP over the local polytope by ADMM.

The polytope is the intersection of an affine set (the consistency constraints) and the non-negative
orthant. ADMM alternates between the projections onto the two, which both have a closed form. Each
iterate is reflected in both sets and then pulled towards an anchor point, which is reset after each
round. This is Halpern's iteration with restarts, and it needs far fewer steps than plain ADMM.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jssvm.runtime.arrays import finite
from jssvm.runtime.pytree import pytree
from jssvm.structures import Marginals, PairwiseMRF
from jssvm.structures import table_polytope as polytope
from jssvm.structures.table_polytope import edge_tables, project_consistent

# A round takes at least 10 steps, and at least 1/5 of all earlier steps, so long runs rarely
# restart.
_SHORTEST_ROUND, _ROUND_DIVISOR = 10, 5
# These limit how far ρ moves in one round, and in total. Its estimate is rough, and float32 must
# represent both the point and the multiplier.
_MOST_RATIO, _PENALTY_RANGE = 10, 1e6
_LEAST_MOVE = 100  # in rounding errors; a smaller move is too noisy to estimate ρ from
# The mass that one edge may lose because `repair` put it on forbidden states.
_LOST_MASS = 1e-5


@pytree
class AdmmState:
    """The iterates of ADMM. A state of all zeros is a cold start."""

    point: Marginals  # non-negative, with a table for each edge
    multiplier: Marginals  # of the constraint that the two projections agree, in units of score
    penalty: Array  # ρ


def cold_state(mrf: PairwiseMRF) -> AdmmState:
    """The state of zeros."""
    zeros = Marginals(jnp.zeros_like(mrf.node), jnp.zeros_like(edge_tables(mrf)))
    return AdmmState(zeros, zeros, jnp.zeros((), mrf.node.dtype))


def _round(
    mrf: PairwiseMRF, scores: Marginals, state: AdmmState, steps: Array
) -> tuple[AdmmState, Array]:
    """Iterates with `state` as the anchor. Returns the new state and the messages it implies."""
    rho, each = state.penalty, jax.tree.map
    anchor = each(lambda z, y: z - y / rho, state.point, state.multiplier)

    def project_twice(target: Marginals) -> tuple[Marginals, Marginals, Array]:
        consistent, shifts = project_consistent(mrf, target)
        reflected = each(lambda x, t: 2 * x - t, consistent, target)
        return reflected, each(lambda r, s: jnp.maximum(r + s / rho, 0), reflected, scores), shifts

    def step(count: Array, target: Marginals) -> Marginals:
        reflected, point, _ = project_twice(target)
        pull = 1 / (count + 1).astype(rho.dtype)
        return each(lambda a, z, r: pull * a + (1 - pull) * (2 * z - r), anchor, point, reflected)

    reflected, point, shifts = project_twice(jax.lax.fori_loop(1, steps, step, anchor))
    multiplier = each(lambda r, z: rho * (r - z), reflected, point)
    return AdmmState(point, multiplier, rho), -rho * shifts


def _distance(a: Marginals, b: Marginals) -> Array:
    return jnp.sqrt(jnp.sum((a.node - b.node) ** 2) + jnp.sum((a.edge - b.edge) ** 2))


def _feasible_near(mrf: PairwiseMRF, point: Marginals) -> tuple[Marginals, Array]:
    """The better of the repaired and the rounded point, and its score."""
    repaired = polytope.repair(mrf, point.node, point.edge)
    forbidden = mrf.edge == -jnp.inf
    lost = jnp.where(forbidden, repaired.edge, 0).sum(axis=(1, 2), keepdims=True)
    edge = jnp.where(forbidden & (lost <= _LOST_MASS), 0, repaired.edge)
    fractions = polytope.like_scores(mrf, Marginals(repaired.node, edge))
    value = jnp.where(mrf.node.max(axis=1).min() > -jnp.inf, mrf.value(fractions), -jnp.inf)
    labels = repaired.node.argmax(axis=1)
    return better((mrf.indicators(labels), mrf.score(labels)), (fractions, value))


def better(a: tuple[Marginals, Array], b: tuple[Marginals, Array]) -> tuple[Marginals, Array]:
    """Of two pairs of marginals and their score, the one that scores more; the first if tied."""
    return jax.tree.map(lambda first, second: jnp.where(a[1] >= b[1], first, second), a, b)


def _magnitude(mrf: PairwiseMRF, point: Marginals) -> Array:
    """⟨|θ|, μ⟩, a scale for the score that stays large when its terms cancel."""
    node, edge = jnp.abs(finite(mrf.node)), jnp.abs(finite(mrf.edge))
    return jnp.sum(node * point.node) + jnp.sum(edge * point.edge)


def _geometric_mean(sizes: list[Array]) -> Array:
    """The geometric mean of the non-zero entries, which a few huge penalties barely affect."""
    logs = jnp.stack([jnp.log(jnp.where(part > 0, part, 1)).sum() for part in sizes])
    return jnp.exp(logs.sum() / jnp.maximum(sum(jnp.sum(part > 0) for part in sizes), 1))


def solve_polytope(
    mrf: PairwiseMRF, state: AdmmState, tol: float, max_iter: int
) -> tuple[Marginals, Array, AdmmState]:
    """The best feasible marginals found, the best bound, and the last state."""
    pairs = polytope.allowed_pairs(mrf)
    scores = Marginals(mrf.node, jnp.where(pairs, mrf.edge, -jnp.inf))
    sizes = [jnp.abs(finite(part)) for part in (scores.node, scores.edge)]
    typical = _geometric_mean(sizes)
    # No allowed point scores less than this, so a bound well below it proves that there is none.
    lowest_score = -sizes[0].max(axis=1).sum() - sizes[1].max(axis=(1, 2)).sum()

    def run(carry: tuple) -> tuple:
        before, best, bound, steps = carry
        count = jnp.minimum(jnp.maximum(_SHORTEST_ROUND, steps // _ROUND_DIVISOR), max_iter - steps)
        state, messages = _round(mrf, scores, before, count)
        bound = jnp.minimum(bound, polytope.upper_bound(mrf, messages))
        bound = jnp.where(bound < 2 * lowest_score - typical, -jnp.inf, bound)
        best = better(best, _feasible_near(mrf, state.point))
        return _rebalance(before, state, typical), best, bound, steps + count

    def unfinished(carry: tuple) -> Array:
        state, (_, score), bound, steps = carry
        accuracy = tol * jnp.maximum(_magnitude(mrf, state.point), typical)
        return (steps < max_iter) & (bound > score + accuracy)

    penalty = jnp.where(state.penalty > 0, state.penalty, typical)
    nothing = (mrf.indicators(mrf.node.argmax(axis=1)), jnp.full_like(typical, -jnp.inf))
    state = AdmmState(state.point, state.multiplier, penalty)
    start = (state, nothing, polytope.upper_bound(mrf, jnp.zeros_like(mrf.node[mrf.edges])), 0)
    state, (marginals, _), bound, _ = jax.lax.while_loop(unfinished, run, start)
    return marginals, bound, state


def _rebalance(before: AdmmState, after: AdmmState, typical: Array) -> AdmmState:
    """Moves ρ halfway, on a log scale, to where the point and multiplier / ρ move equally far."""
    scaled = [jax.tree.map(lambda y: y / after.penalty, s.multiplier) for s in (before, after)]
    floor = _LEAST_MOVE * jnp.finfo(typical.dtype).eps
    ratio = (_distance(*scaled) + floor) / (_distance(before.point, after.point) + floor)
    penalty = after.penalty * jnp.sqrt(jnp.clip(ratio, 1 / _MOST_RATIO, _MOST_RATIO))
    penalty = penalty.clip(typical / _PENALTY_RANGE, typical * _PENALTY_RANGE)
    return AdmmState(after.point, after.multiplier, penalty)
