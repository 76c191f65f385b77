"""Exact inference by trying every labelling."""

import jax

from jssvm.inference.algorithms.enumeration import split_in_thirds
from jssvm.inference.algorithms.reach import require_enumerable
from jssvm.inference.oracle import named_oracle
from jssvm.inference.result import Inference, from_labels
from jssvm.structures import MRF


@named_oracle(proves=True)
def exhaustive(mrf: MRF) -> Inference:
    """Finds the best labelling by scoring every labelling, in a bounded amount of memory.

    Args:
      mrf: An MRF with at most 2²⁶ labellings.

    Returns:
      The best labelling. Its `bound` equals its `score`.

    Raises:
      ValueError: If the MRF has more than 2²⁶ labellings.

    Examples:
      >>> from jssvm import binary_mrf
      >>> exhaustive(binary_mrf([1.0, 2.0], [[0.0, -4.0], [0.0, 0.0]])).labels.tolist()
      [0, 1]
    """
    # Check before tracing, so that the error's advice can depend on the scores.
    require_enumerable(mrf)
    return _exhaustive(mrf)


@jax.jit
def _exhaustive(mrf: MRF) -> Inference:
    thirds = split_in_thirds(mrf)
    # An argmax costs several times as much as a max, so the pass over all labellings takes maxima.
    i = thirds.reduce_others().argmax()
    j = thirds.reduce_third(i).argmax()
    k = thirds.row(i, j).argmax()
    return from_labels(mrf, thirds.labels(i, j, k), optimal=True)
