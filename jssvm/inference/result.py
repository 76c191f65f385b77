"""What every oracle returns."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jssvm.runtime.pytree import Tree, pytree
from jssvm.structures import Marginals, Structure


@pytree
class Inference:
    """An oracle's answer for one MRF.

    Attributes:
      labels: A labelling, as int32 of shape `[V]`, or `[L]` for a binary MRF. It is integral even
        if the marginals are fractional.
      marginals: The marginals μ, in the shapes of the MRF's scores.
      score: ⟨θ, μ⟩, the score of the marginals. It is −∞ if the oracle found no allowed labelling.
      bound: An upper bound on the score of every labelling, up to floating-point rounding. It is +∞
        if the oracle proves nothing, and −∞ if no labelling is allowed.
      state: A warm start for the next call, or None. Of the built-in oracles, only `relaxed`
        returns one.
    """

    labels: Array
    marginals: Marginals
    score: Array
    bound: Array
    state: Tree = None


def from_labels(mrf: Structure, labels: Array, *, optimal: bool | Array) -> Inference:
    """Builds the answer for one labelling. The bound is its score if `optimal`, and else +∞."""
    labels = labels.astype(jnp.int32)
    score = mrf.score(labels)
    return Inference(labels, mrf.indicators(labels), score, jnp.where(optimal, score, jnp.inf))


def own_oracle(structure: Structure) -> Inference:
    """Runs the argmax that a structure has of its own, such as that of a `jssvm.structure`."""
    assert structure.oracle
    return from_labels(structure, structure.oracle(structure), optimal=structure.exact)


def ask(oracle: Callable[..., object], mrf: Structure) -> Inference:
    """Calls an oracle, which may be a user's function, and checks the type of its answer."""
    answer = oracle(mrf)
    if not isinstance(answer, Inference):
        raise ValueError(f"an oracle must return an Inference, not {type(answer).__name__}")
    return answer
