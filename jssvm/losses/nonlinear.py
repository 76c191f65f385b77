"""Violations that are not linear in the marginals: a loss of counts, or slack rescaling.

    margin rescaling:  H(y) = Δ(y) + score(y) − score(truth)
    slack rescaling:   H(y) = Δ(y) · (1 + score(y) − score(truth))

In both cases Δ depends on y only through one sum over the nodes, and H increases with the score. So
the most violated constraint is the best labelling for some value of that sum. Each constraint is
still linear in the weights.
"""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.inference.result import Inference, from_labels
from jssvm.losses.counts import CountLoss, widths
from jssvm.losses.hamming import Costs
from jssvm.losses.search import Search
from jssvm.runtime.pytree import Leaf, pytree, static
from jssvm.structures import MRF, Structure


@pytree
class Counts:
    """A `CountLoss` in the form that compiled code uses."""

    table: Leaf  # [rows, counts]: from `CountLoss.table`
    row_of: Leaf  # [nodes + 1]: the row for each number of positives
    apart: bool = static()  # whether false positives and false negatives have a count each

    def steps(
        self, mrf: Structure, truth: Array, own: Array | None
    ) -> tuple[Array, Callable[[Array], Array]]:
        """What each state of each node adds to the count, and Δ as a function of the count."""
        positives = jnp.sum(truth == 1 if self.apart else truth >= 0)
        wrong = (jnp.arange(mrf.states) != truth[:, None]) & (truth >= 0)[:, None]
        size = jnp.where((truth == 0) & self.apart, positives + 1, 1)
        losses = jnp.asarray(self.table)[jnp.asarray(self.row_of)[positives]]
        return wrong * size[:, None], lambda count: losses.at[count].get(mode="clip")


@pytree
class Sums:
    """The counterpart of `Counts` for a loss that is a sum of node costs."""

    costs: Costs

    def steps(
        self, mrf: Structure, truth: Array, own: Array | None
    ) -> tuple[Array, Callable[[Array], Array]]:
        costs = self.costs.node_losses(mrf, truth, own)
        if mrf.binary:  # `costs` is on minus off, and the true state costs 0
            costs = jnp.maximum(jnp.stack([-costs, costs], axis=1), 0)
        return costs, lambda total: total

    def largest(self, truth: Array, own: Array | None) -> Array:
        """The largest cost of one error, which `whole_steps` divides into equal units."""
        if own is not None:
            return own.max()
        return self.costs.table.max() / (jnp.maximum(jnp.sum(truth >= 0), 1) ** self.costs.mean)


@pytree
class Nonlinear:
    """The counterpart of `Costs` for a violation that cannot be added to the node scores."""

    loss: Counts | Sums
    slack: bool = static()  # whether the loss rescales the slack, and not the margin
    search: Search = static()

    linear: ClassVar[bool] = False

    def cells(self, mrf: Any) -> int:
        return max(self.search.cells(mrf), mrf.node.size + mrf.edge.size)

    def augment(self, mrf: Structure, truth: Array, own: Array | None = None) -> Structure:
        """Returns the scores unchanged, because the search in `separation` applies the loss."""
        return mrf

    def separation(self, oracle: object, truth: Array, own: Array | None = None) -> Callable:
        return functools.partial(self._most_violated, truth=truth, own=own)

    def _most_violated(self, mrf: MRF, truth: Array, own: Array | None) -> Inference:
        steps, loss_of = self.loss.steps(mrf, truth, own)
        unit: Array | int = 1
        if self.search.method == "chain" and not self.search.width:
            unit = self.loss.largest(truth, own) / self.search.most  # type: ignore[union-attr,operator]
            steps = jnp.round(steps / jnp.where(unit > 0, unit, 1)).astype(int)

        def violation(count: Array, gain: Array) -> Array:
            loss = loss_of(unit * count)
            return loss * (1 + gain) if self.slack else loss + gain

        labels = self.search(mrf, jnp.maximum(truth, 0), steps, violation)
        return from_labels(mrf, labels, optimal=True)

    def terms(
        self, mrf: Structure, truth: Array, change: Array, own: Array | None = None
    ) -> tuple[Array, Array | int]:
        steps, loss_of = self.loss.steps(mrf, truth, own)
        loss = loss_of(jnp.sum(mrf.node_scores(steps) * change.astype(steps.dtype)))
        return loss, loss if self.slack else 1

    between = Costs.between


AnyCosts = Costs | Nonlinear


def of_sums(costs: Costs, search: Search) -> Nonlinear:
    """Slack rescaling of a loss that adds up over nodes."""
    return Nonlinear(Sums(costs), True, search)


def of_counts(
    loss: CountLoss, slack: bool, mrf: MRF, occurs: np.ndarray, choose: Callable[[Search], Search]
) -> Nonlinear:
    """Builds the compiled form of a loss of counts, for MRFs up to the size of `mrf`.

    `occurs` [nodes + 1] marks the numbers of positives that an example may have. `choose` picks the
    search method. It is called first, so that it can raise an error before a large table is built.
    """
    apart = loss.tells_errors_apart(mrf.states)
    nodes, positives = len(mrf.node), np.flatnonzero(occurs)
    most, width = int(positives[-1]) * apart, int(widths(positives, nodes, apart).max())
    search = choose(Search(fewer=most, most=most + 1, width=width))
    table = loss.table(positives, nodes, apart).astype(mrf.node.dtype)
    row_of = np.maximum(np.cumsum(occurs > 0) - 1, 0).astype(np.int32)
    return Nonlinear(Counts(table, row_of, apart), slack, search)
