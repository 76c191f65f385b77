"""Exact inference by trying every labelling."""

import jax

from jssvm.inference.algorithms.enumeration import split_in_thirds
from jssvm.inference.algorithms.reach import require_enumerable
from jssvm.inference.oracle import named_oracle
from jssvm.inference.result import Inference, from_labels
from jssvm.structures import MRF


@named_oracle(proves=True)
def exhaustive(mrf: MRF) -> Inference:
    """The best labelling. Raises ValueError if there are more than 2²⁶ to try.

    >>> from jssvm.structures import binary_mrf
    >>> exhaustive(binary_mrf([1.0, 2.0], [[0.0, -4.0], [0.0, 0.0]])).labels.tolist()
    [0, 1]
    """
    require_enumerable(mrf)  # before tracing, while the advice can go by the scores
    return _exhaustive(mrf)


@jax.jit
def _exhaustive(mrf: MRF) -> Inference:
    thirds = split_in_thirds(mrf)
    # An argmax costs several times a max, so the full pass keeps maxima only.
    i = thirds.reduce_others().argmax()
    j = thirds.reduce_third(i).argmax()
    k = thirds.row(i, j).argmax()
    return from_labels(mrf, thirds.labels(i, j, k), optimal=True)
