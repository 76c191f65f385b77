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
    """The best point of the local polytope, whose score is at least every labelling's.

    A binary MRF is solved exactly by a minimum cut, and a `ForestMRF` by `tree`; they use no
    option. Any other is solved by ADMM: the marginals are feasible and the bound is valid wherever
    it stops. The labels are the marginals rounded, then improved greedily.

    Args:
      tol: ADMM stops when bound − score ≤ tol × ⟨|θ|, μ⟩.
      max_iter: or after this many iterations.
      state: the `state` of an earlier answer for the same graph, to start from.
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
    # Halves round down, since two of them may be a forbidden pair.
    return Inference(improve(mrf, marginals.node == 1), marginals, mrf.value(marginals), bound)


_compiled = jax.jit(_relax)


def _shapes(state: AdmmState) -> list[tuple[int, ...]]:
    return [jnp.shape(leaf) for leaf in jax.tree.leaves(state)]
