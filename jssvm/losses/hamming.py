"""Losses that add up over nodes, and so are linear in the marginals: Δ(y, μ) = ⟨ℓ(y), μ − y⟩."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.runtime.pytree import Leaf, pytree, static
from jssvm.structures import Structure


@pytree
class Costs:
    """A loss in the form that compiled code uses."""

    table: Leaf  # binary: [2, L], the cost of an error by the true value; else [true K, given K]
    mean: bool = static()  # whether to divide by the number of nodes

    linear: ClassVar[bool] = True  # whether H is linear in the marginals, as any oracle needs

    def cells(self, mrf: Structure) -> int:
        """About how many numbers the search for a constraint holds."""
        return mrf.cells

    def node_losses(self, mrf: Structure, truth: Array, own: Array | None = None) -> Array:
        """ℓ(truth), shaped like the node scores. Nodes whose `truth` is −1 are padding.

        An example's `own` costs [nodes, states] take the place of the table and the mean.
        """
        if own is not None:
            return mrf.own_losses(own, truth)
        losses = mrf.node_losses(self.table, truth)
        return losses / jnp.maximum((truth >= 0).sum(), 1) if self.mean else losses

    def augment(self, mrf: Structure, truth: Array, own: Array | None = None) -> Structure:
        """θ + ℓ(truth), whose best labelling is the most violated constraint.

        The loss's constant is left out: subtract the score of `truth` in the result to get
        Δ(truth, y) + score(y) − score(truth).
        """
        return dataclasses.replace(mrf, node=mrf.node + self.node_losses(mrf, truth, own))  # type: ignore[type-var]

    def separation(self, oracle: Any, truth: Array, own: Array | None = None) -> Any:
        """The oracle whose answer for the augmented structure is the most violated constraint."""
        return oracle

    def terms(
        self, mrf: Structure, truth: Array, change: Array, own: Any = None
    ) -> tuple[Array, Any]:
        """Δ for a `change` of the node marginals from the truth's, and the factor that H has on
        the change in score."""
        return jnp.sum(self.node_losses(mrf, truth, own) * change), 1

    def between(
        self: Any, mrf: Structure, truth: Array, labels: Array, own: Array | None = None
    ) -> Array:
        """Δ(truth, labels), for two labellings of `mrf`."""
        change = mrf.indicators(labels).node - mrf.indicators(jnp.maximum(truth, 0)).node
        return self.terms(mrf, truth, change, own)[0]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hamming:
    """The cost of the wrong nodes. Each price is a number, a list with one for each label or
    class, or a dict by their names, in which those left out have 1.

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

    additive: ClassVar[bool] = True  # whether the loss adds up over nodes

    def __post_init__(self) -> None:
        for name in _PRICES:
            given, wrong = (
                getattr(self, name),
                f"{name} must be a finite number >= 0, or a list or dict of them",
            )
            named = isinstance(given, Mapping)
            try:
                price = np.asarray(list(given.values()) if named else given, dtype=float)
            except (TypeError, ValueError):
                raise ValueError(wrong) from None
            if price.ndim > 1 or not np.all(np.isfinite(price) & (price >= 0)):
                raise ValueError(wrong)
            plain: Any = tuple(price.tolist()) if price.ndim else float(price)
            object.__setattr__(
                self, name, plain_keys(dict(zip(given, plain, strict=True))) if named else plain
            )

    def numbered(self, labels: Sequence[Any], classes: Sequence[Any]) -> Self:
        """The loss with lists for dicts, by the names of any binary `labels` and of the states."""
        prices = {name: getattr(self, name) for name in _PRICES}
        lists: dict[str, Any] = {
            name: by_number(name, price, labels or classes, 1.0)
            for name, price in prices.items()
            if isinstance(price, dict)
        }
        return dataclasses.replace(self, **lists) if lists else self

    def costs(self, mrf: Structure) -> Costs:
        """The loss for structures shaped like `mrf`."""
        size = mrf.node.shape[-1]
        loss = self.numbered((), range(size))
        for name in _PRICES:
            if np.shape(getattr(loss, name)) not in ((), (size,)):
                raise ValueError(f"{name} must have {size} entries, one a label or class")
        cost, positive, negative = (np.broadcast_to(getattr(loss, name), size) for name in _PRICES)
        table = mrf.error_costs(cost, positive, negative)
        return Costs(table.astype(mrf.node.dtype), mean=not self.count)


_PRICES = ("cost", "false_positive", "false_negative")
_NAMES_SHOWN = 10  # in an error


def plain_keys(named: Mapping[Any, Any]) -> dict[Any, Any]:
    """The dict with Python's own numbers and strings for NumPy's, so that it can be saved."""
    return {key.item() if isinstance(key, np.generic) else key: named[key] for key in named}


def by_number(what: str, named: dict[Any, Any], names: Sequence[Any], default: Any) -> list[Any]:
    """The value for each of the `names`."""
    known = set(names)
    for key in (key for key in named if key not in known):
        shown = ", ".join(map(repr, names[:_NAMES_SHOWN])) + ", …" * (len(names) > _NAMES_SHOWN)
        raise ValueError(f"{what} names {key!r}, but the classes or labels are {shown}")
    return [named.get(name, default) for name in names]
