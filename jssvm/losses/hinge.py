"""The structured hinge as a differentiable loss, for scores that come from any network."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jssvm.choice import fitting_oracle
from jssvm.losses.hamming import Hamming, as_loss
from jssvm.runtime.options import require
from jssvm.structures import MRF


def hinge_loss(
    mrf: MRF, labels: ArrayLike, *, oracle: Any = "auto", loss: str | Hamming = "hamming"
) -> Array:
    """max over y of [Δ(labels, y) + score(y) − score(labels)], for one example.

    The oracle's answer μ is held fixed, so the gradient in the scores is μ less the indicators of
    `labels` (Danskin's theorem). It works under `jit`, `vmap` and `grad` with any oracle.

    Args:
      mrf: the scores.
      labels: [nodes], the true states; −1 marks padding.
      oracle: a name, an `Oracle` or a function. "auto" is exact where that is affordable.
      loss: "hamming", "hamming_count" or a `Hamming`.
    """
    labels = jnp.asarray(labels).astype(jnp.int32)
    chex.assert_shape(labels, mrf.node.shape[:1])
    states = mrf.states
    require(jnp.all((labels >= -1) & (labels < states)), f"labels must be 0 to {states - 1}, or -1")
    augmented = as_loss(loss).costs(mrf).augment(mrf, labels)
    answer = fitting_oracle(oracle, mrf, forest=False)(jax.lax.stop_gradient(augmented))
    violation = augmented.value(answer.marginals) - augmented.score(jnp.maximum(labels, 0))
    return jnp.where(violation <= 0, 0, violation)  # NaN scores must not pass for a loss of 0
