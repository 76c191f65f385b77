"""An oracle that is wrong by a known factor (Finley and Joachims, Table 3)."""

import jax
import jax.numpy as jnp
from jax import Array

from jssvm.inference.algorithms.enumeration import restore, split_in_thirds
from jssvm.inference.oracle import named_oracle
from jssvm.inference.result import Inference, from_labels
from jssvm.runtime.arrays import finite
from jssvm.runtime.options import FRACTION
from jssvm.structures import MRF


@named_oracle(proves=False, alpha=FRACTION)
@jax.jit
def approximate(mrf: MRF, *, alpha: float) -> Inference:
    """Finds the labelling whose score is nearest to (1 − `alpha`) times the best score.

    This oracle is for experiments on how the quality of inference affects learning (Finley and
    Joachims, 2008). It enumerates all labellings. Unlike the other oracles, it may change its
    answer when a constant is added to the scores.

    Args:
      mrf: An MRF with at most 2²⁶ labellings.
      alpha: The fraction of the best score to give up, from 0 to 1.

    Returns:
      That labelling, with a bound of +∞.

    Raises:
      ValueError: If the MRF has more than 2²⁶ labellings.
    """
    thirds = split_in_thirds(mrf)
    target = (1 - alpha) * finite(restore(thirds.reduce_others().max()))

    def distance(i: Array) -> Array:
        outer, inner = thirds.terms(i)
        return jnp.abs(outer + inner - target)

    i = thirds.map_first(lambda i: distance(i).min(axis=0).min()).argmin()
    j = distance(i).min(axis=0).argmin()
    k = jnp.abs(thirds.row(i, j) - target).argmin()
    return from_labels(mrf, thirds.labels(i, j, k), optimal=False)
