"""The transitions that each scheme for marking chunks forbids."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jssvm.labels.entities import mark_entities, tag_parts
from jssvm.labels.truth import Truth


class _Scheme(NamedTuple):
    """A scheme's rules, as sets of prefixes. In a chunk, every tag has the same type."""

    continues: str  # these come only after one of `leads`
    leads: str
    unfinished: str = ""  # these come only before one of `continues`


_BIOES = _Scheme(continues="IEL", leads="BI", unfinished="BI")
SCHEMES = {
    "bio": _Scheme(continues="I", leads="BI"),
    "iob1": _Scheme(continues="B", leads="BI"),
    "bioes": _BIOES,
    "bilou": _BIOES,
    "bmes": _Scheme(continues="ME", leads="BM", unfinished="BM"),
}
# A scheme applies only if some class has one of these prefixes.
_NEEDED = {"bio": "I", "iob1": "I", "bioes": "ESLU", "bilou": "LUES", "bmes": "ESM"}
_STRICTEST_FIRST = ("bioes", "bilou", "bmes", "bio", "iob1")


def forbidden_pairs(name: str, classes: Sequence[Any]) -> list[tuple[Any, Any]]:
    """The pairs (from, to) that never follow each other, with None for the start and the end."""
    continues, leads, unfinished = map(set, SCHEMES[name])
    parts = {tag: tag_parts(tag) for tag in [None, *classes]}
    if not {prefix for prefix, _ in parts.values()} & set(_NEEDED[name]):
        wanted = " or ".join(f'"{prefix}-"' for prefix in _NEEDED[name][:2])
        raise ValueError(f'forbidden is "{name}", but no class starts with {wanted}')
    pairs = []
    for (a, (before, kind)), (b, (after, other)) in itertools.product(parts.items(), repeat=2):
        one_chunk = before in leads and after in continues and kind == other
        if (after in continues or before in unfinished) and not one_chunk:
            pairs.append((a, b))
    return pairs


def schemes_kept(classes: Sequence[Any], truth: Truth) -> list[str]:
    """The schemes that all these tags obey, the strictest first. Unknown tags obey a scheme if
    some way to fill them in does."""
    prefixes = {tag_parts(tag)[0] for tag in classes} if mark_entities(classes) else set()
    twin = "bioes" if prefixes & set("LU") else "bilou"  # they differ only in their letters
    names = [name for name in _STRICTEST_FIRST if name != twin and prefixes & set(_NEEDED[name])]
    return [name for name in names if _can_avoid(forbidden_pairs(name, classes), classes, truth)]


def _can_avoid(pairs: list[tuple[Any, Any]], classes: Sequence[Any], truth: Truth) -> bool:
    places = {tag: place for place, tag in enumerate([*classes, None])}
    follows = np.ones((len(places), len(places)), bool)  # the last place is the start and the end
    for a, b in pairs:
        follows[places[a], places[b]] = False
    if truth.allowed is None:
        ends = np.cumsum([0, *map(len, truth.states)])
        tags = np.insert(np.concatenate(truth.states), ends, -1)
        return bool(follows[tags[:-1], tags[1:]].all())
    for masks in truth.by_example():
        possible = follows[-1]
        for mask in masks:
            possible = follows[:-1][possible[:-1] & mask].any(axis=0)
        if not possible[-1]:
            return False
    return True
