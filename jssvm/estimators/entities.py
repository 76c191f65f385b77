"""The entities, or chunks, that BIO, BIOES and BILOU tags mark, which scikit-learn cannot score."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

_CONTINUES, _ENDS = "IEL", "ELSU"  # the prefixes of BIO, BIOES and BILOU tags

Entity = tuple[int, int, int, str]  # sequence, start, end, type


def mark_entities(classes: np.ndarray) -> bool:
    """Whether these classes are such tags."""
    tags = set(map(str, classes.tolist())) - {"O"}
    return bool(tags) and all(re.fullmatch("[BI]|[BIELSU]-.*", tag) for tag in tags)


def entities(sequences: Sequence[np.ndarray]) -> set[Entity]:
    """As in conlleval, an I- that continues nothing opens an entity."""
    found = set()
    for index, tags in enumerate(sequences):
        start, kind = 0, None
        for position, (before, tag) in enumerate(pairwise(["O", *tags.tolist(), "O"])):
            if tag[0] in _CONTINUES and tag[2:] == kind and before[0] not in _ENDS:
                continue
            if kind is not None:
                found.add((index, start, position, kind))
            start, kind = position, None if tag == "O" else tag[2:]
    return found


def entity_f1(wanted: set[Entity], given: set[Entity]) -> float:
    """An entity counts only if its ends and its type are right. With none to find, it is 0."""
    return 2 * len(wanted & given) / max(len(wanted) + len(given), 1)
