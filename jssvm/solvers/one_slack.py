"""The 1-slack cutting-plane method (Joachims, Finley and Yu, 2009).

A constraint is a plane: one labelling for every example, summed. The QP has one variable a plane,
however many examples there are. Most planes come from a cache of the oracle's earlier answers, and
they are cut near the best weights so far, which steadies the method (Franc and Sonnenburg, 2008).
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jssvm.models.base import Weights
from jssvm.problems.batching import put
from jssvm.problems.objective import Objective, Point, Report
from jssvm.runtime.arrays import matmul, tiny
from jssvm.runtime.pytree import pytree
from jssvm.solvers.base import Solver, State, setting
from jssvm.solvers.optimisers import simplex_qp
from jssvm.solvers.working_set import empty_sets, mean_violation, stretched, survey, violations

_CUT = 0.1  # how far from the best weights, towards the QP's, a plane is cut


@pytree
class Planes:
    """The model ½‖w‖² + maxⱼ (lossⱼ + slopeⱼ·w). Plane 0 is zero; the last blends dropped ones."""

    losses: Array  # [M]
    slopes: Weights  # stacked M times
    gram: Array  # [M, M]
    beta: Array  # [M], the dual variables, on the simplex
    idle: Array  # [M], the iterations since each last had weight

    def mixed(self) -> tuple[Array, Weights]:
        """The plane that β mixes."""
        mix = functools.partial(jnp.tensordot, self.beta, axes=1, precision="highest")
        return jax.tree.map(mix, (self.losses, self.slopes))

    def add(self, objective: Objective, loss: Array, slope: Weights) -> "Planes":
        """The planes with this one in place of the least useful."""
        slot = 1 + jnp.argmin(jnp.where(self.beta > 0, self.beta, -self.idle)[1:-1])
        beta = self.beta.at[-1].add(self.beta[slot]).at[slot].set(0)
        part = self.beta[slot] / jnp.maximum(beta[-1], tiny(beta))

        def blend(rows: Array) -> Array:
            return rows.at[-1].add(part * (rows[slot] - rows[-1]))

        losses, slopes = put(jax.tree.map(blend, (self.losses, self.slopes)), slot, (loss, slope))
        features = objective.data.features
        image = Weights(features.covector(slope.node, features.dot(slope.node)), slope.edge)
        products = jax.tree.map(
            lambda s, v: matmul(s.reshape(len(beta), v.size), v.ravel()), slopes, image
        )
        row = sum(jax.tree.leaves(products))
        gram = blend(blend(self.gram).T).at[slot].set(row).at[:, slot].set(row)
        return Planes(losses, slopes, gram, beta, self.idle.at[slot].set(0))

    def solved(self) -> "Planes":
        """The planes under the β that maximises losses·β − ½‖Σⱼ βⱼ slopeⱼ‖²."""
        beta = simplex_qp(self.gram, self.losses, self.beta)
        return dataclasses.replace(self, beta=beta, idle=jnp.where(beta > 0, 0, self.idle + 1))


@dataclasses.dataclass(frozen=True, kw_only=True)
class OneSlack(Solver):
    """Adds one plane at a time to a small QP.

    Attributes:
      planes: the planes kept, each as large as the weights; by default 48 to 256, as fit.
      set_size: the oracle's answers cached for each example.
      cached_planes: the planes cut from the cache for each pass of the oracle.
    """

    planes: int | None = setting(None, 3)
    set_size: int = setting(8, 3)
    cached_planes: int = setting(3, 1)

    name = "one_slack"
    default_max_iter = 10_000
    portable = False

    def init(self, objective: Objective, weights: Weights, key: Array) -> State:
        size = self.planes or min(max(2**23 // optax.tree.size(weights), 48), 256)
        dtype = objective.C.dtype
        slopes = jax.tree.map(lambda leaf: jnp.zeros((size, *leaf.shape), dtype), weights)
        zeros = jnp.zeros(size, dtype)
        planes = Planes(
            zeros, slopes, jnp.zeros((size, size), dtype), zeros.at[0].set(1), zeros + size
        )
        return State(weights, key, planes, empty_sets(objective, self.set_size))

    def step(self, objective: Objective, state: State, tol: Array) -> tuple[State, Report]:
        start, _ = stretched(objective, objective.at(state.weights), state.split)
        found = survey(objective, start, state.split)
        sets = tuple(f.kept for f in found)

        def iterate(_: int, carry: tuple) -> tuple:
            planes, best, known, cut = carry
            worst = [jax.nn.one_hot(h.argmax(1), self.set_size, dtype=h.dtype) for h in cut]
            planes = planes.add(objective, *objective.plane(mean_violation, sets, worst)).solved()
            target = objective.at(optax.tree.scale(-1, planes.mixed()[1]))
            ahead = objective.each(violations, target, sets)
            step = _line_search(objective, best, known, target, ahead)
            best, known = _between((best, known), (target.weights, ahead), step)
            return planes, best, known, _between(known, ahead, _CUT)

        known = objective.each(violations, start, sets)
        carry = state.whole, start.weights, known, known
        planes, best, _, _ = jax.lax.fori_loop(0, self.cached_planes, iterate, carry)
        loss, slope = planes.mixed()
        dual = objective.dual(loss, objective.at(slope).norm)
        report = objective.report(start, [f.proven for f in found], [f.seen for f in found], dual)
        return State(objective.pruned(best, slope), state.key, planes, sets), report


def _between(start: Any, end: Any, step: Array | float) -> Any:
    return jax.tree.map(lambda a, b: a + step * (b - a), start, end)


def _line_search(
    objective: Objective, start: Weights, known: tuple, end: Point, ahead: tuple
) -> Array:
    """The best of some steps from `start` to `end`, for the objective over the cached answers."""
    steps = jnp.append(0, 0.5 ** jnp.arange(11, dtype=end.norm.dtype))
    length = objective.at(optax.tree.sub(end.weights, start)).norm
    rise = end.norm - objective.at(start).norm

    def value(step: Array) -> Array:
        slack = [h.max(axis=1) for h in _between(known, ahead, step)]
        return step * (rise - (1 - step) * length) / 2 + objective.weighted(slack)

    return steps[jnp.argmin(jax.vmap(value)(steps))]
