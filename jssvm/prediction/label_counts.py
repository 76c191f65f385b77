"""The best labelling with a bounded number of binary labels on. Nothing is compiled for it.

A bound on the count ties all labels together, so no decoder of pairwise MRFs applies. Branch and
bound goes first. The rows that it leaves unproved are finished by dynamic programming in a forest,
and otherwise improved by local search.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jssvm.inference.algorithms.reach import AFFORDABLE_LABELLINGS, count_labellings
from jssvm.prediction import forest_counts
from jssvm.prediction.couplings import Couplings
from jssvm.runtime.arrays import Matrix

# Branches of a row that are split at each depth, and in all, unless its labellings are few enough
# to enumerate. They hold a hard row of 200 labels to a fraction of a second.
_BEAM, _BUDGET = 64, 2048
_CELLS_AT_ONCE = 2**17  # branches × labels: their arrays stay in the processor's cache
_TIE = 1e-12  # scores this close, as a share of the terms in them, differ only by rounding


class Counts(NamedTuple):
    """The fewest and the most labels that may be on."""

    least: int
    most: int


class _Branches(NamedTuple):
    """Each is the labellings of a row that have its `on` labels on, and any of its `free` ones."""

    row: np.ndarray  # [N], rising
    on: np.ndarray  # [N, L]
    free: np.ndarray  # [N, L]

    def take(self, some: np.ndarray) -> "_Branches":
        return _Branches(self.row[some], self.on[some], self.free[some])


def enforce(
    answers: dict[str, np.ndarray],
    scores: np.ndarray,
    allowed: Sequence[np.ndarray] | None,
    edges: Couplings,
    counts: Counts,
) -> None:
    """Replaces the "labels" [n, L] and "proved" [n] of the rows that have too few or too many on.

    Args:
      answers: a decoder's, found with no regard for the counts.
      scores: [n, L], of each label being on.
      allowed: [n, L, 2]: False forbids a label to be off, or on.
      edges: the scores of pairs.
      counts: the bounds.
    """
    found = answers["labels"].sum(axis=1)
    rows = np.flatnonzero((found < counts.least) | (found > counts.most))
    if not len(rows):
        return
    mask = np.ones((len(rows), edges.labels, 2), bool)
    if allowed is not None:
        mask = np.asarray(allowed)[rows]
    on, free = ~mask[..., 0], mask[..., 0] & mask[..., 1]
    for i in np.flatnonzero(on.sum(axis=1) > counts.most):
        raise ValueError(
            f"example {rows[i]}: known has more than max_labels={counts.most} labels on"
        )
    for i in np.flatnonzero((on | free).sum(axis=1) < counts.least):
        raise ValueError(
            f"example {rows[i]}: known leaves fewer than min_labels={counts.least} labels "
            "that may be on"
        )
    search = _Search(scores[rows].astype(float), free, edges, counts)
    search.explore(_Branches(np.arange(len(rows)), on, free))
    labels, proved = search.labels, search.dropped <= search.best + search.tie
    if edges.forest and (rest := ~proved).any():
        node = np.where(mask[rest], search.scores[rest, :, None] * [0, 1], -np.inf)
        labels[rest] = forest_counts.decode(node, edges.attraction + edges.repulsion, *counts)
        proved[:] = True
    for row in np.flatnonzero(~proved).tolist():
        search.improve(row, free[row])
    answers["labels"][rows], answers["proved"][rows] = labels, proved


class _Search:
    """Breadth-first branch and bound, of many rows in step. No row's search affects another's."""

    def __init__(
        self, scores: np.ndarray, free: np.ndarray, edges: Couplings, counts: Counts
    ) -> None:
        self.scores, self.edges, self.counts = scores, edges, counts
        self.labels = np.zeros(scores.shape, bool)  # each row's best so far
        self.best = np.full(len(scores), -np.inf)  # its score
        self.dropped = np.full(len(scores), -np.inf)  # the highest bound of a branch not split
        self.tie = _TIE * (np.abs(scores).sum(axis=1) + edges.size)
        few = [count_labellings(int(n), 2) <= AFFORDABLE_LABELLINGS for n in free.sum(axis=1)]
        self.beam, self.budget = (np.where(few, np.inf, most) for most in (_BEAM, _BUDGET))

    def explore(self, roots: _Branches) -> None:
        pending = [roots]
        while pending:
            branches = pending.pop()
            if not len(row := branches.row):
                continue
            if branches.on.size > _CELLS_AT_ONCE and row[0] < row[-1]:
                first = row <= (row[0] + row[-1]) // 2
                pending += [branches.take(first), branches.take(~first)]
            else:
                pending.append(self._children(branches))

    def improve(self, row: int, free: np.ndarray) -> None:
        """Turns one free label on, one off, or both, for as long as that raises the row's score."""
        labels, (least, most), edges = self.labels[row], self.counts, self.edges
        while True:
            gain = self.scores[row] + self._ties(labels[None])[0]
            on, off = np.flatnonzero(free & labels), np.flatnonzero(free & ~labels)
            # [leaves, enters], where the last row and column stand for no label.
            change = np.append(gain[off], 0) - np.append(gain[on], 0)[:, None]
            change[:-1, :-1] -= (edges.attraction[on] + edges.repulsion[on])[:, off]
            change[:-1, -1] -= 0 if labels.sum() > least else np.inf
            change[-1, :-1] -= 0 if labels.sum() < most else np.inf
            if change.max() <= self.tie[row]:
                return
            leaves, enters = np.unravel_index(change.argmax(), change.shape)
            labels[on[leaves:][:1]], labels[off[enters:][:1]] = False, True

    def _children(self, branches: _Branches) -> _Branches:
        """Splits on its most promising free label each branch that could beat the best so far."""
        guess, bound = np.zeros_like(branches.free), np.full(len(branches.row), np.inf)
        # The first bound finds a good guess, and the second is exact at that guess.
        for _ in range(2):
            branches, guess, gain, value = self._narrowed(branches, guess & branches.free)
            bound = np.minimum(bound, value)
            alive = (bound > (self.best + self.tie)[branches.row]) & branches.free.any(axis=1)
            branches, guess, gain = branches.take(alive), guess[alive], gain[alive]
            bound = bound[alive]
        order = np.lexsort((-bound, branches.row))
        kept = np.arange(len(order)) - np.searchsorted(branches.row, branches.row)
        kept = kept < np.minimum(self.beam, self.budget)[branches.row]
        np.subtract.at(self.budget, branches.row, kept)
        np.maximum.at(self.dropped, branches.row[~kept], bound[order[~kept]])

        twice = np.repeat(order[kept], 2)
        _, on, free = children = branches.take(twice)
        pivot = np.arange(len(twice)), np.where(free, gain[twice], -np.inf).argmax(axis=1)
        on[pivot], free[pivot] = pivot[0] % 2 == 0, False
        least, most = self.counts
        return children.take((on.sum(axis=1) <= most) & ((on | free).sum(axis=1) >= least))

    def _narrowed(
        self, branches: _Branches, guess: np.ndarray
    ) -> tuple[_Branches, np.ndarray, np.ndarray, np.ndarray]:
        """Maximises `_linear_bound`, and fixes the labels that cannot change without a loss.

        Returns the smaller branches, the free labels that the maximum has on [N, L], their
        coefficients [N, L], and the maximum [N].
        """
        row, on, free = branches
        least, most = (count - on.sum(axis=1) for count in self.counts)
        constant, gain = self._linear_bound(branches, guess, most)
        order = np.argsort(-gain, axis=1)
        # Column j is the j-th largest gain, counting from 1.
        ranked = np.take_along_axis(gain, order, axis=1)
        ranked = np.pad(ranked, [(0, 0), (1, 1)], constant_values=[(0, 0), (np.inf, -np.inf)])
        taken = np.clip((gain > 0).sum(axis=1), least, most)
        chosen = np.empty_like(free)
        np.put_along_axis(chosen, order, np.arange(gain.shape[1]) < taken[:, None], axis=1)
        bound = constant + gain.sum(axis=1, where=chosen)
        self._offer(row, on | chosen)

        # A label that comes in may push out the last one; one that leaves may let in the next.
        last, following = (ranked[np.arange(len(row)), taken + step] for step in (0, 1))
        pushed = np.where(taken < most, np.minimum(last, 0), last)
        let_in = np.where(taken > least, np.maximum(following, 0), following)
        lead = bound - (self.best + self.tie)[row]
        stays_on = chosen & (gain >= (let_in + lead)[:, None])
        stays_off = ~chosen & (gain <= (pushed - lead)[:, None])
        return _Branches(row, on | stays_on, free & ~stays_on & ~stays_off), chosen, gain, bound

    def _linear_bound(
        self, branches: _Branches, guess: np.ndarray, room: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """c [N] and g [N, L], with score(on ∪ S) ≤ c + Σ over S of g for every S of free labels
        with at most `room` [N] in it. The two sides are equal at S = `guess`.

        An attraction W > 0 has W·yᵤyᵥ ≤ W·(yᵤ + yᵥ)/2, or W·yᵥ if only u is in the guess, and a
        label has at most room − 1 of them. A repulsion has W·yᵤyᵥ ≤ W·(yᵤ + yᵥ − 1), which is used
        within the guess, and W·yᵤyᵥ ≤ 0.
        """
        (row, on, free), edges = branches, self.edges
        scores, ties = self.scores[row], self._ties(on)
        constant, gain = (scores + ties / 2).sum(axis=1, where=on), scores + ties
        strongest = edges.strongest[np.clip(room - 1, 0, len(edges.strongest) - 1)]
        gain += ~guess * np.minimum(_sums(free, edges.attraction), strongest) / 2
        if guess.any():
            repelled = _sums(guess, edges.repulsion) * guess
            gain += np.minimum(_sums(guess, edges.attraction), strongest) / 2 + repelled
            constant -= repelled.sum(axis=1) / 2
        return constant, np.where(free, gain, -np.inf)

    def _offer(self, row: np.ndarray, labels: np.ndarray) -> None:
        """Keeps each row's best labelling."""
        score = (self.scores[row] + self._ties(labels) / 2).sum(axis=1, where=labels)
        order = np.lexsort((-score, row))[np.diff(row, prepend=-1) > 0]
        better = order[score[order] > (self.best + self.tie)[row[order]]]
        self.labels[row[better]], self.best[row[better]] = labels[better], score[better]

    def _ties(self, labels: np.ndarray) -> np.ndarray:
        return _sums(labels, self.edges.attraction) + _sums(labels, self.edges.repulsion)


def _sums(labels: np.ndarray, pairs: Matrix) -> np.ndarray:
    """[N, L]: each label's edges to the `labels` [N, L], of which most are often off in all N."""
    used = np.flatnonzero(labels.any(axis=0))
    if 2 * len(used) > labels.shape[1]:
        return labels.astype(float) @ pairs
    return labels[:, used].astype(float) @ pairs[used]
