"""Losses that add up over nodes, and so are linear in the marginals: Δ(y, μ) = ⟨ℓ(y), μ − y⟩."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jssvm.runtime.pytree import Leaf, pytree, static
from jssvm.structures import Structure

Price = ArrayLike | Mapping[Any, float]  # one cost, or a cost for each label or class


@pytree
class Costs:
    """A loss in the form that compiled code uses."""

    table: Leaf  # binary: [true value, L], the cost of an error; else [true class, predicted class]
    mean: bool = static()  # whether to divide by the number of nodes

    linear: ClassVar[bool] = True  # the violation is linear in the marginals, so any oracle applies

    def cells(self, mrf: Structure) -> int:
        """Roughly how many numbers the search for the most violated constraint stores."""
        return mrf.cells

    def node_losses(self, mrf: Structure, truth: Array, own: Array | None = None) -> Array:
        """ℓ(truth), shaped like the node scores. Nodes whose `truth` is −1 are padding.

        If the example has its `own` costs [nodes, states], they replace the table and are not
        averaged.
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

    def separation(self, oracle: Callable, truth: Array, own: Array | None = None) -> Callable:
        """The oracle whose answer for the augmented structure is the most violated constraint."""
        return oracle

    def terms(
        self, mrf: Structure, truth: Array, change: Array, own: Array | None = None
    ) -> tuple[Array, Array | int]:
        """Returns Δ, and the factor that multiplies the score difference in the violation.

        `change` is an output's node marginals minus those of the truth.
        """
        return jnp.sum(self.node_losses(mrf, truth, own) * change), 1

    def between(
        self: Any, mrf: Structure, truth: Array, labels: Array, own: Array | None = None
    ) -> Array:
        """Δ(truth, labels), for two labellings of `mrf`."""
        change = mrf.indicators(labels).node - mrf.indicators(jnp.maximum(truth, 0)).node
        return self.terms(mrf, truth, change, own)[0]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hamming:
    """The Hamming loss, with optional costs for each label, class or kind of error.

    An error on the binary label u costs `cost[u] * false_positive[u]` or
    `cost[u] * false_negative[u]`. Predicting class k for a node of class t is both kinds of error,
    and costs `cost[t] * (false_negative[t] + false_positive[k]) / 2`. An example's loss is the mean
    of its nodes' costs.

    Each of the three costs is a number, a list with an entry for each label or sorted class, or a
    dict by name. A label or class that the dict omits has the value 1.

    Attributes:
      count: If True, an example's loss is the sum of the costs instead of their mean.
      cost: The cost of an error on each label, or on a node of each true class.
      false_positive: The factor for wrongly predicting a label or class.
      false_negative: The factor for missing a true label or class.
    """

    count: bool = False
    cost: Price = 1.0
    false_positive: Price = 1.0
    false_negative: Price = 1.0

    additive: ClassVar[bool] = True  # whether the loss adds up over nodes

    def __post_init__(self) -> None:
        for name in _PRICES:
            given = getattr(self, name)
            wrong = f"{name} must be a finite number >= 0, or a list or dict of them"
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
        """Returns the loss with dicts converted to lists, in the order of `labels` or `classes`."""
        prices = {name: getattr(self, name) for name in _PRICES}
        lists: dict[str, Any] = {
            name: by_number(name, price, labels or classes, 1.0)
            for name, price in prices.items()
            if isinstance(price, dict)
        }
        return dataclasses.replace(self, **lists) if lists else self

    def costs(self, mrf: Structure) -> Costs:
        """Returns the loss as a table for compiled code, for structures shaped like `mrf`."""
        size = mrf.node.shape[-1]
        loss = self.numbered((), range(size))
        for name in _PRICES:
            if np.shape(getattr(loss, name)) not in ((), (size,)):
                raise ValueError(
                    f"{name} must have {size} entries, one for each label or class, "
                    f"not {len(getattr(loss, name))}"
                )
        cost, positive, negative = (np.broadcast_to(getattr(loss, name), size) for name in _PRICES)
        table = mrf.error_costs(cost, positive, negative)
        return Costs(table.astype(mrf.node.dtype), mean=not self.count)


_PRICES = ("cost", "false_positive", "false_negative")
_NAMES_SHOWN = 10  # in an error message


def plain_keys(named: Mapping[Any, Any]) -> dict[Any, Any]:
    """Converts NumPy keys to Python numbers and strings, so that the dict can be saved."""
    return {key.item() if isinstance(key, np.generic) else key: named[key] for key in named}


def by_number(what: str, named: dict[Any, Any], names: Sequence[Any], default: Any) -> list[Any]:
    """Lists the value of each of the `names`. Raises ValueError if `named` has any other key."""
    known = set(names)
    for key in (key for key in named if key not in known):
        shown = ", ".join(map(repr, names[:_NAMES_SHOWN])) + ", …" * (len(names) > _NAMES_SHOWN)
        raise ValueError(f"{what} names {key!r}, but the classes or labels are {shown}")
    return [named.get(name, default) for name in names]
