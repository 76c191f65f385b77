"""The segments that tags mark: chunks under a tag scheme, and otherwise runs of one tag."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jssvm.labels.entities import continues, mark_entities, tag_parts

Span = tuple[int, int, Any]  # start, end (exclusive), type

# Tags come in runs if a node repeats the one before more often than chance would have it, by this
# share of the way from chance to always (Cohen's kappa).
_LEAST_AGREEMENT = 0.5


def joined_pairs(classes: Sequence[Any]) -> tuple[tuple[int, int], ...]:
    """The places in `classes` (from, to) of the tags that keep two neighbours in one segment."""
    chunks = mark_entities(classes)
    return tuple(
        (a, b)
        for (a, tag), (b, following) in itertools.product(enumerate(classes), repeat=2)
        if (continues(tag, following) if chunks and tag_parts(tag)[0] else a == b)
    )


def spans(classes: Sequence[Any], sequences: Sequence[np.ndarray]) -> list[list[Span]]:
    """Each sequence's segments, except those outside chunks. Tags are indices into `classes`."""
    joined = np.zeros((len(classes), len(classes)), bool)
    joined[*np.array(joined_pairs(classes), int).reshape(-1, 2).T] = True
    types, found = _types(classes), []
    for tags in sequences:
        cuts = (np.flatnonzero(~joined[tags[:-1], tags[1:]]) + 1).tolist()
        bounds = itertools.pairwise([0, *cuts, len(tags)] if len(tags) else [])
        found.append([(a, b, types[tags[a]]) for a, b in bounds if tags[a] in types])
    return found


def _types(classes: Sequence[Any]) -> dict[int, Any]:
    """The type of each class that is inside spans, by its place."""
    if mark_entities(classes):
        return {k: kind for k, (prefix, kind) in enumerate(map(tag_parts, classes)) if prefix}
    letters = all(len(str(tag)) == 1 for tag in classes)  # among which O is one like any other
    return {k: tag for k, tag in enumerate(classes) if letters or tag != "O"}


def come_in_runs(classes: Sequence[Any], sequences: Sequence[np.ndarray]) -> bool:
    """Whether the tags follow no scheme and come in runs. Tags are indices, or −1 if unknown."""
    tags = np.concatenate([np.append(row, -1) for row in sequences])
    known = (tags[:-1] >= 0) & (tags[1:] >= 0)
    if mark_entities(classes) or not known.any():
        return False
    before, after = tags[:-1][known], tags[1:][known]
    first, second = (np.bincount(y, minlength=len(classes)) / len(y) for y in (before, after))
    chance = first @ second
    return bool(np.mean(before == after) - chance > _LEAST_AGREEMENT * (1 - chance))
