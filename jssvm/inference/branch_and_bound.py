"""Exact inference on binary MRFs too large to enumerate."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import sequential_vmap

from jssvm.inference.algorithms.graph import couplings
from jssvm.inference.algorithms.reach import MOST_SEARCHED, oracle_advice
from jssvm.inference.algorithms.roof_dual import roof_dual
from jssvm.inference.greedy import improve
from jssvm.inference.oracle import STEPS, named_oracle
from jssvm.inference.result import Inference, from_labels
from jssvm.runtime.arrays import finite
from jssvm.runtime.pytree import pytree
from jssvm.structures import MRF, BinaryMRF, to_binary

DEFAULT_BUDGET = 20_000


@named_oracle(proves=True, budget=STEPS)
def branch_and_bound(mrf: MRF, *, budget: int = DEFAULT_BUDGET) -> Inference:
    """Finds the best labelling of a two-state MRF by depth-first branch and bound.

    The LP relaxation bounds each branch. A label that is 0 or 1 in the LP's optimum has that value
    in some best labelling (persistency), so the search branches only on labels at ½. Under `vmap`,
    the root LPs of a batch are solved together, and the remaining examples are then searched one at
    a time.

    Args:
      mrf: A binary MRF, or a pairwise MRF with 2 states, of at most 10,000 nodes.
      budget: The maximum number of branches to visit.

    Returns:
      The best labelling found. Its `bound` equals its `score` if it is proved optimal. If the
        budget runs out first, `bound` is the largest bound of the unvisited branches.

    Raises:
      ValueError: If the MRF does not have 2 states, or has more than 10,000 nodes.
    """
    if mrf.states != 2 or len(mrf.node) > MOST_SEARCHED:
        raise ValueError(
            f"branch_and_bound needs 2 states and at most {MOST_SEARCHED:,} nodes, but this MRF "
            f"has {mrf.states} states and {len(mrf.node):,} nodes: {oracle_advice(mrf)}"
        )
    return _branch_and_bound(mrf, budget)


@jax.jit
def _branch_and_bound(mrf: MRF, budget: int) -> Inference:
    binary, constant = to_binary(mrf)
    binary = jax.lax.stop_gradient(binary)
    root = _relax(binary, jnp.full_like(binary.node, 0.5))
    labels, open_bound = _search(binary, root, jnp.asarray(budget))
    answer = from_labels(mrf, labels, optimal=True)
    bound = jnp.maximum(answer.score, open_bound + constant)
    return Inference(answer.labels, answer.marginals, answer.score, bound)


@pytree
class _Branch:
    """The labellings that agree with `fixed`."""

    fixed: Array  # [L] of 0, 1, or ½ for a free label
    bound: Array


@pytree
class _Search:
    """The branches still to visit, and the best labelling so far."""

    stack: _Branch  # with a leading axis; an empty slot has the bound −∞
    labels: Array
    score: Array
    visits: Array


def _relax(mrf: BinaryMRF, fixed: Array) -> _Branch:
    """Solves a branch's LP, which gives the branch a bound and may fix more labels."""
    node, off = jnp.where(fixed == 0, -jnp.inf, mrf.node), jnp.where(fixed == 1, -jnp.inf, mrf.off)
    marginals, bound = roof_dual(BinaryMRF(node=node, edge=mrf.edge, off=off))
    return _Branch(marginals.node, bound)


# Examples are searched one at a time. In lockstep, each would take as long as the hardest one.
@sequential_vmap
def _search(mrf: BinaryMRF, root: _Branch, budget: Array) -> tuple[Array, Array]:
    """Returns the best labelling found, and a bound on the branches that might beat it."""
    size = len(mrf.node)
    # A depth-first stack holds at most one branch per label, plus the two newest branches.
    slots = jnp.arange(size + 2)
    largest = jnp.abs(finite(mrf.edge)).max() + jnp.abs(finite(mrf.node)).max()
    strength = jnp.minimum(jnp.abs(couplings(mrf)), largest)

    def visit(search: _Search) -> _Search:
        top = jnp.where(search.stack.bound > search.score, slots, 0).max()
        branch = _relax(mrf, search.stack.fixed[top])
        rounded = improve(mrf, branch.fixed == 1)
        score = mrf.score(rounded)
        labels = jnp.where(score > search.score, rounded, search.labels)

        free = branch.fixed == 0.5
        # Fixing the label with the strongest ties to other free labels tightens the LP most.
        pivot = jnp.where(free, jnp.where(free, strength, 0).sum(axis=1), -1).argmax()
        choices = jnp.stack([1 - labels[pivot], labels[pivot]]).astype(branch.fixed.dtype)
        halves = jnp.where(jnp.arange(size) == pivot, choices[:, None], branch.fixed)
        fixed = jax.lax.dynamic_update_slice_in_dim(search.stack.fixed, halves, top, 0)
        bound = jnp.where(free.any() & (slots <= top + 1), branch.bound, -jnp.inf)
        stack = _Branch(fixed, jnp.where(slots < top, search.stack.bound, bound))
        return _Search(stack, labels, jnp.maximum(score, search.score), search.visits + 1)

    def unfinished(search: _Search) -> Array:
        return (search.visits < budget) & (search.stack.bound.max() > search.score)

    stack = _Branch(
        jnp.broadcast_to(root.fixed, (len(slots), size)),
        jnp.where((slots == 0) & jnp.any(root.fixed == 0.5), root.bound, -jnp.inf),
    )
    labels = (root.fixed == 1).astype(jnp.int32)
    start = _Search(stack, labels, mrf.score(labels), jnp.zeros_like(budget))
    end = jax.lax.while_loop(unfinished, visit, start)
    open_bound = end.stack.bound.max()
    return end.labels, jnp.where(open_bound > end.score, open_bound, -jnp.inf)
