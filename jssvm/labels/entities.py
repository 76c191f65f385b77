"""The entities, or chunks, that BIO, BIOES, BILOU and BMES tags mark."""

import functools
import re
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise

import numpy as np

_CONTINUES, _ENDS = set("IMEL"), set("ELSU")
_TAG = re.compile(r"([BIMELSU])(?:[-_](.*))?", re.DOTALL)

Entity = tuple[int, int, int, str]  # sequence, start, end, type


@functools.lru_cache(maxsize=4096)  # a data set asks about the same few tags at every token
def tag_parts(tag: Hashable) -> tuple[str, str]:
    """A tag's prefix and type. Both are empty for O and for any other tag outside chunks."""
    match = _TAG.fullmatch(str(tag))
    return (match[1], match[2] or "") if match else ("", "")


def mark_entities(classes: Iterable[object]) -> bool:
    """Whether these classes are chunk tags. A few other tags may be among them."""
    tags = {tag for tag in map(str, classes) if any(map(str.isalnum, tag))} - {"O"}
    marking = {tag for tag in tags if _TAG.fullmatch(tag)}
    if any(len(tag) > 1 for tag in marking):
        return 2 * len(marking) >= len(tags)
    # Letters alone may be any classes, such as A and B, or the sizes S, M and L.
    return marking == tags and bool(tags & {"B", "I"})


def continues(tag: Hashable, following: Hashable) -> bool:
    """Whether two neighbours are in one entity."""
    (before, kind), (prefix, next_kind) = tag_parts(tag), tag_parts(following)
    return bool(before) and before not in _ENDS and prefix in _CONTINUES and next_kind == kind


def entities(sequences: Sequence[np.ndarray]) -> set[Entity]:
    """The entities in sequences of tags. As in conlleval, an I- may also start an entity."""
    found = set()
    for index, tags in enumerate(sequences):
        start = 0
        for position, (tag, following) in enumerate(pairwise(["O", *tags.tolist(), "O"])):
            if continues(tag, following):
                continue
            prefix, kind = tag_parts(tag)
            if prefix:
                found.add((index, start, position, kind))
            start = position
    return found


def entity_f1(wanted: set[Entity], given: set[Entity]) -> float:
    """The F1 of entities, which must match in both ends and in type. It is 0 if there are none."""
    return 2 * len(wanted & given) / max(len(wanted) + len(given), 1)
