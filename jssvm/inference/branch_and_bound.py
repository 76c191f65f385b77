"""Exact inference on binary MRFs too large to enumerate."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import sequential_vmap

from jssvm.inference.graph import couplings
from jssvm.inference.greedy import improve
from jssvm.inference.options import check_options
from jssvm.inference.result import Inference, from_labels
from jssvm.inference.roof_dual import roof_dual
from jssvm.mrf import MRF, BinaryMRF, finite, to_binary
from jssvm.pytree import pytree

DEFAULT_BUDGET = 20_000


def branch_and_bound(mrf: MRF, *, budget: int = DEFAULT_BUDGET) -> Inference:
    """Depth-first search, pruned by the LP, for a binary or a two-state MRF.

    Labels that are whole in the LP's optimum keep their values in some best labelling
    (persistency), so only labels at ½ are branched on. The bound equals the score exactly when the
    labelling is proved best.

    Args:
      budget: the most LPs to solve. If they run out, the answer is the best labelling so far and
        the largest bound of the branches left.
    """
    check_options(budget=budget)
    if not isinstance(mrf, BinaryMRF) and mrf.node.shape[1] != 2:
        raise ValueError(f"branch_and_bound needs 2 states, not {mrf.node.shape[1]}: use `relaxed`")
    return _branch_and_bound(mrf, budget)


@jax.jit
def _branch_and_bound(mrf: MRF, budget: int) -> Inference:
    binary, constant = (mrf, 0.0) if isinstance(mrf, BinaryMRF) else to_binary(mrf)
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


def _relax(mrf: BinaryMRF, fixed: Array) -> _Branch:
    """Solves a branch's LP, which bounds it and fixes more labels."""
    node, off = jnp.where(fixed == 0, -jnp.inf, mrf.node), jnp.where(fixed == 1, -jnp.inf, mrf.off)
    marginals, bound = roof_dual(BinaryMRF(node=node, edge=mrf.edge, off=off))
    return _Branch(marginals.node, bound)


# Examples search one after another: in step, all would pay for every node of the hardest.
@sequential_vmap
def _search(mrf: BinaryMRF, root: _Branch, budget: Array) -> tuple[Array, Array]:
    """Returns the best labelling found, and a bound on the branches that might beat it."""
    solved = jnp.all(root.fixed != 0.5)
    at_root = ((root.fixed == 1).astype(jnp.int32), jnp.full_like(root.bound, -jnp.inf))
    return jax.lax.cond(solved, lambda: at_root, lambda: _depth_first(mrf, root, budget))


def _depth_first(mrf: BinaryMRF, root: _Branch, budget: Array) -> tuple[Array, Array]:
    size = len(mrf.node)
    pair = jnp.abs(couplings(mrf))
    strength = jnp.minimum(pair, 2 * (finite(-pair).min() + finite(-jnp.abs(mrf.node)).min()) * -1)

    def expand(
        branch: _Branch, stack: _Branch, height: Array, labels: Array, score: Array
    ) -> tuple:
        """Tries the branch's rounding, then stacks its two halves unless it is beaten."""
        rounded = improve(mrf, branch.fixed == 1)
        rounded_score = mrf.score(rounded)
        labels = jnp.where(rounded_score > score, rounded, labels)
        score = jnp.maximum(rounded_score, score)

        free = branch.fixed == 0.5
        # Fixing the label with the strongest ties to other free labels tightens the LP most.
        pivot = jnp.where(free, jnp.where(free, strength, 0).sum(axis=1), -1).argmax()
        choices = jnp.stack([1 - labels[pivot], labels[pivot]]).astype(branch.fixed.dtype)
        halves = jnp.where(jnp.arange(size) == pivot, choices[:, None], branch.fixed)
        stack = _Branch(
            jax.lax.dynamic_update_slice_in_dim(stack.fixed, halves, height, 0),
            jax.lax.dynamic_update_slice_in_dim(stack.bound, jnp.full(2, branch.bound), height, 0),
        )
        return stack, height + 2 * (free.any() & (branch.bound > score)), labels, score

    def open_bounds(stack: _Branch, height: Array, score: Array) -> Array:
        is_open = (jnp.arange(size + 2) < height) & (stack.bound > score)
        return jnp.where(is_open, stack.bound, -jnp.inf)

    def visit(carry: tuple) -> tuple:
        (stack, height, labels, score), solved = carry
        is_open = open_bounds(stack, height, score) > -jnp.inf
        top = jnp.where(is_open, jnp.arange(size + 2), 0).max()
        return expand(_relax(mrf, stack.fixed[top]), stack, top, labels, score), solved + 1

    def unfinished(carry: tuple) -> Array:
        (stack, height, _, score), solved = carry
        return (solved < budget) & (open_bounds(stack, height, score).max() > -jnp.inf)

    empty = jax.tree.map(lambda leaf: jnp.zeros((size + 2, *leaf.shape), leaf.dtype), root)
    labels = (root.fixed == 1).astype(jnp.int32)
    start = expand(root, empty, jnp.zeros((), int), labels, mrf.score(labels))
    (stack, height, labels, score), _ = jax.lax.while_loop(unfinished, visit, (start, 1))
    return labels, open_bounds(stack, height, score).max()
