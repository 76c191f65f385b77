"""The transitions that each scheme for marking chunks forbids."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from jssvm.labels.entities import tag_parts


class _Scheme(NamedTuple):
    """Prefixes of tags. In a chunk, every tag has the same type: the text after the prefix."""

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
# The prefixes, of which the classes must have one for a scheme to make sense of them.
_NEEDED = {"bio": "I", "iob1": "I", "bioes": "ESLU", "bilou": "LUES", "bmes": "ESM"}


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
