"""The LP relaxation over the local polytope (Finley and Joachims, equations 4 to 6)."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from jssvm.inference.algorithms.admm import AdmmState, better, cold_state, solve_polytope
from jssvm.inference.algorithms.roof_dual import roof_dual
from jssvm.inference.greedy import improve
from jssvm.inference.oracle import STEPS, named_oracle
from jssvm.inference.result import Inference
from jssvm.inference.tree import tree
from jssvm.runtime.options import NON_NEGATIVE
from jssvm.structures import MRF, BinaryMRF


@named_oracle(proves=True, fractional=True, tol=NON_NEGATIVE, max_iter=STEPS)
def relaxed(
    mrf: MRF, *, tol: float = 1e-4, max_iter: int = 5000, state: AdmmState | None = None
) -> Inference:
    """Maximises the score over the local polytope, which is the LP relaxation of the MRF.

    The LP's value is at least the score of every labelling, and its optimal marginals may be
    fractional. A binary MRF is solved exactly by a minimum cut, and its marginals are 0, ½ or 1. A
    chain or a graph built with `forest=True` is solved by `tree`. Any other MRF is solved by ADMM,
    and only ADMM uses the options. Whenever ADMM stops, the marginals are feasible and the bound is
    valid.

    Two details apply to ADMM. If an edge forbids pairs of states, its marginals may sum to 10⁻⁵
    less than those of its nodes. Each copy of a repeated edge has its own marginals, which gives a
    looser relaxation than one edge with the summed scores.

    Args:
      mrf: Any MRF.
      tol: ADMM stops when `bound - score` is at most `tol` × ⟨|θ|, μ⟩, the sum of the absolute
        values of the score's terms.
      max_iter: The maximum number of ADMM iterations.
      state: The `state` of an earlier answer for the same graph, as a warm start.

    Returns:
      The LP's marginals, their score and an upper bound on the LP's value. The `labels` are the
        marginals rounded and then improved by greedy moves.
    """
    return tree(mrf) if mrf.acyclic else _compiled(mrf, tol, max_iter, state)


@functools.singledispatch
def _relax(mrf: Any, tol: float, max_iter: int, state: AdmmState | None) -> Inference:
    cold = cold_state(mrf)
    state = cold if state is None else state
    if _shapes(state) != _shapes(cold):
        raise ValueError("state must come from `relaxed` on an MRF of the same shape")
    fixed, state = jax.lax.stop_gradient((mrf, state))
    marginals, bound, state = solve_polytope(fixed, state, tol, max_iter)
    labels = improve(mrf, marginals.node.argmax(axis=1))
    rounded = (mrf.indicators(labels), mrf.score(labels))
    marginals, score = better(rounded, (marginals, mrf.value(marginals)))
    return Inference(labels, marginals, score, jnp.maximum(bound, score), state)


@_relax.register
def _(mrf: BinaryMRF, tol: float, max_iter: int, state: AdmmState | None) -> Inference:
    marginals, bound = roof_dual(mrf)
    # Round ½ down, because turning two such labels on may be forbidden.
    return Inference(improve(mrf, marginals.node == 1), marginals, mrf.value(marginals), bound)


_compiled = jax.jit(_relax)


def _shapes(state: AdmmState) -> list[tuple[int, ...]]:
    return [jnp.shape(leaf) for leaf in jax.tree.leaves(state)]
