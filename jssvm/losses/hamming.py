"""Losses that add up over nodes, and so are linear in the marginals: Δ(y, μ) = ⟨ℓ(y), μ − y⟩."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.runtime.options import check, instance, one_of
from jssvm.runtime.pytree import Leaf, pytree, static
from jssvm.structures import MRF


@pytree
class Costs:
    """A loss in the form that compiled code uses."""

    table: Leaf  # binary: [2, L], the cost of an error by the true value; else [true K, given K]
    mean: bool = static()  # whether to divide by the number of nodes

    def node_losses(self, mrf: MRF, truth: Array, own: Array | None = None) -> Array:
        """ℓ(truth), shaped like the node scores. Nodes whose `truth` is −1 are padding.

        An example's `own` costs [nodes, states] take the place of the table and the mean.
        """
        if own is not None:
            return mrf.node_scores(own)
        losses = mrf.node_losses(self.table, truth)
        return losses / jnp.maximum((truth >= 0).sum(), 1) if self.mean else losses

    def augment(self, mrf: MRF, truth: Array, own: Array | None = None) -> MRF:
        """θ + ℓ(truth), whose best labelling is the most violated constraint.

        The loss's constant is left out: subtract the score of `truth` in the result to get
        Δ(truth, y) + score(y) − score(truth).
        """
        return dataclasses.replace(mrf, node=mrf.node + self.node_losses(mrf, truth, own))  # type: ignore[type-var]

    def between(self, mrf: MRF, truth: Array, labels: Array, own: Array | None = None) -> Array:
        """Δ(truth, labels), for two labellings of `mrf`."""
        change = mrf.indicators(labels).node - mrf.indicators(jnp.maximum(truth, 0)).node
        return jnp.sum(self.node_losses(mrf, truth, own) * change)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hamming:
    """The cost of the wrong nodes. Each price is a number, or one for each label or class.

    A binary label u costs `cost[u]` times `false_positive[u]` or `false_negative[u]`. Giving
    class k to a node of class t is both errors at once, and costs
    `cost[t] * (false_negative[t] + false_positive[k]) / 2`.

    Attributes:
      count: add the costs up, instead of averaging them over an example's nodes.
    """

    count: bool = False
    cost: Any = 1.0
    false_positive: Any = 1.0
    false_negative: Any = 1.0

    def __post_init__(self) -> None:
        for name in _PRICES:
            price = np.asarray(getattr(self, name), dtype=float)
            if price.ndim > 1 or not np.all(np.isfinite(price) & (price >= 0)):
                raise ValueError(f"{name} must be a finite number >= 0, or a list of them")
            object.__setattr__(self, name, tuple(price.tolist()) if price.ndim else float(price))

    def costs(self, mrf: MRF) -> Costs:
        """The loss for MRFs shaped like `mrf`."""
        size = mrf.node.shape[-1]
        for name in _PRICES:
            if np.shape(getattr(self, name)) not in ((), (size,)):
                raise ValueError(f"{name} must have {size} entries, one a label or class")
        cost, positive, negative = (np.broadcast_to(getattr(self, name), size) for name in _PRICES)
        table = mrf.error_costs(cost, positive, negative)
        return Costs(table.astype(mrf.node.dtype), mean=not self.count)


_PRICES = ("cost", "false_positive", "false_negative")
_NAMED = {"hamming": Hamming(), "hamming_count": Hamming(count=True)}


def as_loss(loss: str | Hamming) -> Hamming:
    """The loss that a name stands for."""
    check(one_of(*_NAMED) | instance(Hamming, "a Hamming"), loss=loss)
    return _NAMED.get(loss, loss)  # type: ignore[arg-type]
