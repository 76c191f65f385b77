"""The better of greedy search and belief propagation (Finley and Joachims, section 2.2)."""

import jax
import jax.numpy as jnp

from jssvm.inference.algorithms.propagation import OPTIONS
from jssvm.inference.greedy import greedy
from jssvm.inference.lbp import lbp
from jssvm.inference.oracle import named_oracle
from jssvm.inference.result import Inference, from_labels
from jssvm.structures import MRF


@named_oracle(proves=False, fractional=False, **OPTIONS)
@jax.jit
def combine(mrf: MRF, *, damping: float | None = None, iterations: int | None = None) -> Inference:
    """Runs `greedy` and `lbp`, and keeps the labelling with the higher score.

    Args:
      mrf: Any MRF.
      damping: As in `lbp`.
      iterations: As in `lbp`.

    Returns:
      The better labelling, with a bound of +∞.
    """
    first, second = greedy(mrf), lbp(mrf, damping=damping, iterations=iterations)
    labels = jnp.where(first.score >= second.score, first.labels, second.labels)
    return from_labels(mrf, labels, optimal=False)
