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
    """The labelling whose score is nearest (1 − alpha) times the best, found by enumeration.

    Unlike every other oracle's, its answer changes when a constant is added to the scores.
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
