"""Carrying working sets over to a problem with other examples, features or classes.

A constraint is a loss and a vector δ over parts, and neither depends on the node features. So it
stays valid for the same example in another problem, once its parts are renumbered. This is done on
the host, once before a fit.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jssvm.problems.margin import MarginProblem
from jssvm.runtime import devices
from jssvm.runtime.padding import starts_of
from jssvm.runtime.pytree import Leaf
from jssvm.solvers.pieces import PIECE, pieces_for
from jssvm.solvers.working_sets import WorkingSets


class Carried(NamedTuple):
    """An earlier problem's working sets, with the new index of each example and part.

    The caller guarantees that an example that stays has the same true output and loss in the new
    problem, and that each of its outputs is still allowed unless it uses a part that is gone.
    """

    sets: WorkingSets
    prices: np.ndarray  # [earlier n]
    places: np.ndarray  # [earlier n]: each example's new place, or −1 if it is gone
    parts: np.ndarray  # [earlier parts]: each part's new number, or −1 if it is gone

    def into(
        self, problem: MarginProblem, empty: WorkingSets, metric: Callable[[Array], Array]
    ) -> WorkingSets:
        """Fills the new problem's `empty` sets. `metric` is as in `WorkingSets.add`."""
        old, prices = devices.fetch(self.sets), np.asarray(problem.prices)
        lengths = np.asarray(metric(np.arange(problem.score_map.size)))  # type: ignore[arg-type]
        names = "losses", "alpha", "gram", "idle", "mixed", "counts"
        new: dict[str, Leaf] = {name: np.array(getattr(empty, name)) for name in names}
        starts = PIECE * starts_of(pieces_for(old.counts))
        old_parts, entries = old.pieces.parts.ravel(), {}
        old_values = old.pieces.values.reshape(len(old_parts), -1)
        for before in np.flatnonzero(self.places >= 0):
            own = slice(starts[before], starts[before] + old.counts[before])
            now = self.places[before]
            parts, values = self.parts[old_parts[own]], old_values[own]
            allowed = ~values[parts < 0].any(axis=0)
            # Keeping each cᵢ αᵢ unchanged keeps the weights unchanged.
            ratio = self.prices[before] / prices[now] if prices[now] else 0
            alpha, mixing = _slots(ratio * old.alpha[before], allowed, empty.alpha.shape[1])
            values = values @ mixing
            used = np.flatnonzero(values.any(axis=1))
            used = used[np.argsort(parts[used])]
            entries[now] = parts, values = parts[used], values[used]
            new["alpha"][now], new["counts"][now] = alpha, len(parts)
            new["losses"][now] = old.losses[before] @ mixing
            new["gram"][now] = values.T @ (lengths[parts, None] * values)
            new["idle"][now, alpha > 0] = 0
            new["mixed"][now] = (1 + old.mixed[before]) @ (mixing > 0) > 1

        sets, sizes = empty, pieces_for(new["counts"])
        while sizes.sum() > len(sets.pieces.owners) or new["counts"].max() > sets.longest(problem):
            sets = sets.grown(problem, 1)
        pieces, starts = jax.tree.map(np.array, sets.pieces), starts_of(sizes)
        pieces.owners[: sizes.sum()] = np.arange(len(sizes)).repeat(sizes)
        for now, (parts, values) in entries.items():
            places = np.divmod(PIECE * starts[now] + np.arange(len(parts)), PIECE)
            pieces.parts[places], pieces.values[places] = parts, values
        filled = dataclasses.replace(sets, pieces=pieces, **new)
        return devices.place(None, filled)


def _slots(alpha: np.ndarray, allowed: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the new α [size], and a matrix [S, size] that averages old constraints into new.

    Only constraints that are `allowed` [S] and have α > 0 stay. If there are too many, those with
    the smallest α are merged into the last slot.
    """
    order = 1 + np.argsort(-alpha[1:])
    order = order[allowed[order] & (alpha[order] > 0)]
    slots, weights = np.minimum(1 + np.arange(len(order)), size - 1), alpha[order].astype(float)
    totals, mixing = np.bincount(slots, weights, size).astype(float), np.zeros((len(alpha), size))
    mixing[order, slots] = weights / totals[slots]
    totals[0] = max(1 - totals.sum(), 0)
    return totals / totals.sum(), mixing
