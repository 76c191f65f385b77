"""CoNLL columns: a token a line with its tag last, and a blank line after each sentence."""

import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.files import open_text

_REACH = 2
_SINGLES = [(offset,) for offset in range(-_REACH, _REACH + 1)]
_WORD_WINDOWS = [*_SINGLES, (-1, 0), (0, 1)]
_POS_WINDOWS = [*_SINGLES, (-2, -1), (-1, 0), (0, 1), (1, 2), (-2, -1, 0), (-1, 0, 1), (0, 1, 2)]
# Not str.split, which would also cut a token at a no-break space.
_FIELD = re.compile(r"[^ \t\n]+")


def window_features(tokens: Sequence[str | Sequence[str]]) -> list[dict[str, str]]:
    """The usual chunking features of one sentence, as a dict for each token.

    They are the words up to two places away and the two word pairs around the token; the
    part-of-speech tags up to two places away, with their pairs and triples; and any further
    column up to two places away. Places outside the sentence read `<s>` and `</s>`.

    Args:
        tokens: Words, or tuples of a word, its part of speech and any further columns.

    >>> first, second = window_features([("Dogs", "NNS"), ("bark", "VBP")])
    >>> second["w[-1]"], second["pos[0]|pos[1]"]
    ('Dogs', 'VBP </s>')
    """
    if isinstance(tokens, str):
        raise ValueError("tokens must be a list of words, not one string; split it first")
    rows = [(token,) if isinstance(token, str) else token for token in tokens]
    if len({len(row) for row in rows}) > 1:
        raise ValueError("every token must have the same number of columns")
    features: list[dict[str, str]] = [{} for _ in rows]
    for column, values in enumerate(zip(*rows, strict=True)):
        padded = ["<s>"] * _REACH + [str(value) for value in values] + ["</s>"] * _REACH
        for name, offsets in _windows(column):
            shifted = zip(*(padded[_REACH + offset :] for offset in offsets), strict=False)
            for token_features, parts in zip(features, shifted, strict=False):
                # Interning keeps one copy of each value, which a corpus repeats many times.
                token_features[name] = sys.intern(" ".join(parts))
    return features


@cache
def _windows(column: int) -> list[tuple[str, tuple[int, ...]]]:
    known = {0: ("w", _WORD_WINDOWS), 1: ("pos", _POS_WINDOWS)}
    stem, windows = known.get(column, (f"column{column + 1}", [*_SINGLES]))
    return [("|".join(f"{stem}[{offset}]" for offset in window), window) for window in windows]


def read_conll(path: Path, *, schema: Schema | None = None) -> Dataset:
    with open_text(path) as stream:
        sentences, width = _read_sentences(stream)
        if schema is None:
            if width < 2:
                raise ValueError("no labels: put each token's tag after it, on the same line")
            schema = {"task": "chain", "format": "conll", "token_columns": width - 1}
        inputs = schema["token_columns"]
        if width not in (inputs, inputs + 1):
            raise ValueError(
                f"has {width} columns; as in the training file, it needs {inputs} "
                "and may have the tag after them"
            )
    X = [window_features([token[:inputs] for token in sentence]) for sentence in sentences]
    Y = [np.array([token[-1] for token in sentence]) for sentence in sentences]
    return Dataset(X, Y if width > inputs else None, "chain", schema=schema)


def _read_sentences(stream: Iterable[str]) -> tuple[list[list[list[str]]], int]:
    sentences: list[list[list[str]]] = [[]]
    widths = {}
    for number, line in enumerate(stream, 1):
        fields = _FIELD.findall(unicodedata.normalize("NFC", line.strip()))
        if fields and fields[0] != "-DOCSTART-":
            sentences[-1].append(fields)
            widths[number] = len(fields)
        elif sentences[-1]:
            sentences.append([])
    if not widths:
        raise ValueError("no rows")
    [(width, _)] = Counter(widths.values()).most_common(1)
    for number, found in widths.items():
        if found != width:
            raise ValueError(
                f"line {number}: has {found} columns where most lines have {width}; give every "
                "token the same columns, with no space inside one, and remove titles and comments"
            )
    return [sentence for sentence in sentences if sentence], width
