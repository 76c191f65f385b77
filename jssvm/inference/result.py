"""What every oracle returns."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jssvm.runtime.pytree import pytree
from jssvm.structures import Marginals, Structure


@pytree
class Inference:
    """An oracle's answer. A score of −∞ means that it found no allowed labelling."""

    labels: Array  # [L] or [V] of int32: integral, even where the marginals are fractions
    marginals: Marginals
    score: Array  # ⟨θ, marginals⟩
    bound: Array  # no labelling scores more; +∞ from an oracle that proves nothing
    state: Any = None  # where the oracle can start from next time, if it can start warm


def from_labels(mrf: Structure, labels: Array, *, optimal: bool | Array) -> Inference:
    """The answer that consists of one labelling, which is its own bound if known to be optimal."""
    labels = labels.astype(jnp.int32)
    score = mrf.score(labels)
    return Inference(labels, mrf.indicators(labels), score, jnp.where(optimal, score, jnp.inf))


def own_oracle(structure: Structure) -> Inference:
    """The answer of the oracle that a structure brings."""
    assert structure.oracle
    return from_labels(structure, structure.oracle(structure), optimal=structure.exact)


def ask(oracle: Callable[..., Any], mrf: Structure) -> Inference:
    """`oracle(mrf)`, for an oracle that may be a user's."""
    answer = oracle(mrf)
    if not isinstance(answer, Inference):
        raise ValueError(f"an oracle must return an Inference, not {type(answer).__name__}")
    return answer
