"""The LP relaxation over the local polytope (Finley and Joachims, equations 4 to 6)."""

import jax
import jax.numpy as jnp

from jssvm.inference.admm import AdmmState, better, cold_state, solve_polytope
from jssvm.inference.graph import known_forest
from jssvm.inference.greedy import improve
from jssvm.inference.options import check_options
from jssvm.inference.result import Inference
from jssvm.inference.roof_dual import roof_dual
from jssvm.inference.tree import tree
from jssvm.structures import MRF, BinaryMRF, PairwiseMRF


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
    check_options(tol=tol, max_iter=max_iter)
    if isinstance(mrf, BinaryMRF):
        return _relax_binary(mrf)
    if known_forest(mrf):
        return tree(mrf)
    return _relax_pairwise(mrf, tol, max_iter, state)


@jax.jit
def _relax_binary(mrf: BinaryMRF) -> Inference:
    marginals, bound = roof_dual(mrf)
    # Halves round down, since two of them may be a forbidden pair.
    return Inference(improve(mrf, marginals.node == 1), marginals, mrf.value(marginals), bound)


@jax.jit
def _relax_pairwise(
    mrf: PairwiseMRF, tol: float, max_iter: int, state: AdmmState | None
) -> Inference:
    cold = cold_state(mrf)
    state = cold if state is None else state
    if _shapes(state) != _shapes(cold):
        raise ValueError("state must come from `relaxed` on an MRF of the same shape")
    fixed, state = jax.lax.stop_gradient((mrf, state))
    marginals, bound, state = solve_polytope(fixed, state, tol, max_iter)
    labels = improve(mrf, marginals.node.argmax(axis=1))
    whole = (mrf.indicators(labels), mrf.score(labels))
    marginals, score = better(whole, (marginals, mrf.value(marginals)))
    return Inference(labels, marginals, score, jnp.maximum(bound, score), state)


def _shapes(state: AdmmState) -> list[tuple[int, ...]]:
    return [jnp.shape(leaf) for leaf in jax.tree.leaves(state)]
