"""A sentence as a tagger takes it: a dict of features for each token, and an array of tags."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, lru_cache
from itertools import chain, groupby, product
from sys import intern
from typing import Any

import numpy as np

from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.words import tokenizer_of, without_zero_decimals
from jssvm.labels.entities import mark_entities, tag_parts
from jssvm.labels.unknown_marks import IGNORED

Columns = Sequence[Sequence[str]]  # of a sentence: its words, its parts of speech, and so on
Features = list[dict[str, str]]

_SHARED_KEYS = 30  # the most that CPython's dicts share
_REMEMBERED_WORDS = 2**14  # the commonest words, which make up most of a text
_UNKNOWN_TAGS = ("_", "?")
_MOST_COLUMNS = 20  # `schema_of_features` tries up to this width, which no corpus reaches
_REACH = 2
_SINGLES = [(offset,) for offset in range(-_REACH, _REACH + 1)]
_WORD_WINDOWS = [*_SINGLES, (-1, 0), (0, 1)]
_POS_WINDOWS = [*_SINGLES, (-2, -1), (-1, 0), (0, 1), (1, 2), (-2, -1, 0), (-1, 0, 1), (0, 1, 2)]


def window_features(tokens: Sequence[str | Sequence[str]]) -> Features:
    """Compute the usual features for chunking, for each token of one sentence.

    The features are the words up to two places away and the two word pairs around the token; the
    part-of-speech tags up to two places away, with their pairs and triples; and any further
    column up to two places away. Places outside the sentence read `<s>` and `</s>`.

    Args:
        tokens: Words, or tuples of a word, its part of speech and any further columns.

    Returns:
        A dict of named features for each token, as `ChainSSVM` takes them.

    Examples:
        >>> first, second = window_features([("Dogs", "NNS"), ("bark", "VBP")])
        >>> second["w[-1]"], second["pos[0]|pos[1]"]
        ('Dogs', 'VBP </s>')
    """
    return _window(_columns(tokens))


def token_features(tokens: Sequence[str | Sequence[str]]) -> Features:
    """Compute the usual features for tagging names, for each token of one sentence.

    The token and its two neighbours each give their lower-cased word, case (`upper`, `title`,
    `digit` or `none`), part of speech and any further columns. The token also gives its last 3,
    last 2 and first 3 characters, its number of digits and its shape. In the shape, a run of
    capitals is `X`, a run of other letters `x`, and a run of digits `d`. Places outside the
    sentence read `<s>` and `</s>`.

    Args:
        tokens: Words, or tuples of a word, its part of speech and any further columns.

    Returns:
        A dict of named features for each token, as `ChainSSVM` takes them.

    Examples:
        >>> first, second = token_features([("En", "SP"), ("Madrid", "NP")])
        >>> second["lower[-1]"], second["case[0]"], second["pos[1]"], second["suffix3"]
        ('en', 'title', '</s>', 'rid')
        >>> [(token["shape"], token["digits"]) for token in token_features(["McCoy", "F-16"])]
        [('XxXx', '0'), ('X-d', '2')]
    """
    return _token(_columns(tokens))


def tagged(
    sentences: Sequence[Columns], Y: list[np.ndarray] | None, schema: Schema, **more: Any
) -> Dataset:
    """The sentences, with the features that the schema names. `more` are fields of `Dataset`."""
    X = list(map(TEMPLATES[schema.get("features", "window")], sentences))
    words = [columns[0] for columns in sentences]
    return Dataset(X, Y, "chain", schema=schema, words=words, **more)


def tagger_schema(
    sentences: Sequence[Columns], tags: Iterable[Sequence[object]], features: str
) -> Schema:
    """The entries of a schema that all formats of tokens share."""
    if features == "auto":
        features = "window" if len(sentences[0]) > 1 and _are_phrases(tags) else "token"
    return {
        "task": "chain",
        "token_columns": len(sentences[0]),
        "features": features,
        "tokenizer": tokenizer_of({word for columns in sentences for word in columns[0]}),
    }


def _are_phrases(tags: Iterable[Sequence[object]]) -> bool:
    """Whether chunks cover most tokens. Such chunks are phrases, which the parts of speech nearby
    delimit. Names cover few tokens, and are recognised by their spelling."""
    counts = Counter(chain.from_iterable(tags))
    inside = sum(count for tag, count in counts.items() if tag_parts(tag)[0])
    return mark_entities(counts) and inside > counts["O"]


def schema_of_features(names: Collection[str]) -> Schema | None:
    """The schema of a tagger with this vocabulary, if one of the `TEMPLATES` gives all of it."""
    pairs = [name.partition("=") for name in names]
    keys = {key for key, _, _ in pairs}
    words = {word for key, _, word in pairs if key in ("w[0]", "lower[0]")}
    for width, features in product(range(1, _MOST_COLUMNS + 1), TEMPLATES):
        if keys <= TEMPLATES[features]([[""]] * width)[0].keys():
            known = {"task": "chain", "token_columns": width, "features": features}
            return known | {"tokenizer": tokenizer_of(words)}
    return None


def tag_arrays(tags: Sequence[Sequence[str | int | None]], partial: bool) -> list[np.ndarray]:
    """Each sentence's tags. An unknown tag is None, and 1.0 is 1 if both forms of number occur."""
    written = {tag for tag in set(chain.from_iterable(tags)) if isinstance(tag, str)}
    spelt: dict[str | int | None, str | None] = {}
    if any(map(str.isdecimal, written)):
        spelt |= {tag: without_zero_decimals(tag) for tag in written}
    spelt |= dict.fromkeys((IGNORED, *(_UNKNOWN_TAGS if partial else ())))
    rows = ([spelt.get(tag, tag) for tag in row] for row in tags)
    return [np.array(row, object if partial or None in row else None) for row in rows]


def _columns(tokens: Sequence[str | Sequence[str]]) -> Columns:
    if isinstance(tokens, str):
        raise ValueError("tokens must be a list of words, not one string; split it first")
    rows = [(token,) if isinstance(token, str) else token for token in tokens]
    if len(set(map(len, rows))) > 1:
        raise ValueError("every token must have the same number of columns")
    return [list(map(str, column)) for column in zip(*rows, strict=True)]


def _window(columns: Columns) -> Features:
    features: dict[str, list[str]] = {}
    for column, values in enumerate(columns):
        padded = _padded(values, _REACH)
        runs = {1: padded}  # by length: the run of values that starts at each place
        for name, offsets in _windows(column):
            if (length := len(offsets)) not in runs:
                parts = zip(*(padded[start:] for start in range(length)), strict=False)
                runs[length] = list(map(intern, map(" ".join, parts)))
            features[name] = runs[length][_REACH + offsets[0] :]
    return _by_token(features)


@cache
def _windows(column: int) -> list[tuple[str, tuple[int, ...]]]:
    windows = {0: _WORD_WINDOWS, 1: _POS_WINDOWS}.get(column, _SINGLES)
    return [("|".join(_name(_stem(column), at) for at in window), window) for window in windows]


def _token(columns: Columns) -> Features:
    if not columns:
        return []
    words = columns[0]
    around = {
        "lower": _padded(map(str.lower, words), 1),
        "case": ["none", *map(_case, words), "none"],
        **{_stem(column): _padded(columns[column], 1) for column in range(1, len(columns))},
    }
    features = {_name(stem, at): around[stem][1 + at :] for at in (-1, 0, 1) for stem in around}
    features["suffix3"] = [intern(word[-3:]) for word in words]
    features["suffix2"] = [intern(word[-2:]) for word in words]
    features["prefix3"] = [intern(word[:3]) for word in words]
    features["shape"], features["digits"] = map(list, zip(*map(_spelling, words), strict=True))
    return _by_token(features)


@lru_cache(_REMEMBERED_WORDS)
def _spelling(word: str) -> tuple[str, str]:
    """The shape and the number of digits."""
    kinds = [
        "X" if sign.isupper() else "x" if sign.isalpha() else "d" if sign.isdigit() else sign
        for sign in word
    ]
    return intern("".join(kind for kind, _ in groupby(kinds))), intern(str(kinds.count("d")))


def _case(word: str) -> str:
    if word.isupper():
        return "upper"
    if word.istitle():
        return "title"
    return "digit" if word.isdigit() else "none"


def _stem(column: int) -> str:
    return {0: "w", 1: "pos"}.get(column, f"column{column + 1}")


@cache
def _name(stem: str, offset: int) -> str:
    return f"{stem}[{offset}]"


def _padded(values: Iterable[str], reach: int) -> list[str]:
    # Interning keeps one copy of each value, which a corpus repeats many times.
    return [*["<s>"] * reach, *map(intern, values), *["</s>"] * reach]


def _by_token(features: dict[str, list[str]]) -> Features:
    """Turns a list for each feature into a dict for each token. Longer lists end in padding."""
    names = tuple(features)
    blank, tokens = _blank(names), []
    for values in zip(*features.values(), strict=False):
        token = blank.copy()
        token.update(zip(names, values, strict=True))
        tokens.append(token)
    return tokens


@cache
def _blank(names: tuple[str, ...]) -> dict[str, str]:
    """An instance's `__dict__`, whose copies share its keys (PEP 412) and take half the memory."""
    kind = type("Token", (), {})
    # CPython reserves room for future keys, and reserves less with each new instance of the class.
    for _ in range(_SHARED_KEYS):
        token = kind()
        for name in names:
            setattr(token, name, "")
    return vars(token)


TEMPLATES: dict[str, Callable[[Columns], Features]] = {"window": _window, "token": _token}
