"""A token a line and a blank line after each sentence: CoNLL columns and CoNLL-U."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from sys import intern

import numpy as np

from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.files import open_text, quote
from jssvm.datasets.tokens import TEMPLATES

# Not str.split, which would also cut a token at a no-break space.
_FIELD = re.compile(r"[^ \t\n]+")
CONLLU_FIELDS = 10
_ID, _FORM, _UPOS, _HEAD = 0, 1, 3, 6
_RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")
_UNKNOWN_TAGS = ("_", "?")

_Sentence = list[tuple[int, str]]  # the number and text of each line


def _read(
    parse: Callable[..., Dataset],
    path: Path,
    *,
    features: str = "window",
    partial: bool = False,
    encoding: str | None = None,
    schema: Schema | None = None,
) -> Dataset:
    with open_text(path, encoding) as stream:
        return parse(stream, features, partial, schema)


def _from_columns(
    stream: Iterable[str], features: str, partial: bool, schema: Schema | None
) -> Dataset:
    sentences = _read_columns(stream)
    width = len(sentences[0])
    if schema is None:
        if width < 2:
            raise ValueError("no labels: put each token's tag after it, on the same line")
        schema = _schema("conll", width - 1, features)
    inputs = schema["token_columns"]
    if width not in (inputs, inputs + 1):
        raise ValueError(
            f"has {width} columns; as in the training file, it needs {inputs} "
            "and may have the tag after them"
        )
    template = TEMPLATES[schema.get("features", "window")]
    X = [template(columns[:inputs]) for columns in sentences]
    Y = [_tags(columns[-1], partial) for columns in sentences] if width > inputs else None
    return Dataset(X, Y, "chain", schema=schema)


def _from_conllu(
    stream: Iterable[str], features: str, partial: bool, schema: Schema | None
) -> Dataset:
    tokens = [words for sentence in _sentences(stream) if (words := _words(sentence))]
    if not tokens:
        raise ValueError("no rows")
    tagged = {upos != "_" for words in tokens for _, upos, _ in words}
    if False in tagged and (not partial if True in tagged else schema is None):
        raise ValueError(
            "no labels: a word's UPOS, the fourth column, is _; tag every word, or tag some and "
            "give partial"
        )
    schema = schema or _schema("conllu", 1, features)
    template = TEMPLATES[schema.get("features", "window")]
    X = [template([[word for word, _, _ in words]]) for words in tokens]
    Y = [_tags([upos for _, upos, _ in words], partial) for words in tokens]
    return Dataset(X, Y if True in tagged else None, "chain", schema=schema, tokens=tokens)


def _tags(tags: Sequence[str], partial: bool) -> np.ndarray:
    if not partial:
        return np.array(tags)
    return np.array([None if tag in _UNKNOWN_TAGS else tag for tag in tags], object)


read_conll, read_conllu = (functools.partial(_read, f) for f in (_from_columns, _from_conllu))


def _schema(format: str, token_columns: int, features: str) -> Schema:
    return {"task": "chain", "format": format, "token_columns": token_columns, "features": features}


def _sentences(stream: Iterable[str]) -> Iterator[_Sentence]:
    lines = ((number, line.strip()) for number, line in enumerate(stream, 1))
    for is_text, run in groupby(lines, lambda line: bool(line[1])):
        if is_text:
            yield [(number, unicodedata.normalize("NFC", text)) for number, text in run]


def _read_columns(stream: Iterable[str]) -> list[list[tuple[str, ...]]]:
    """Each sentence as its columns, which take far less memory than a list for each token."""
    sentences: list[list[tuple[str, ...]]] = []
    widths: Counter[int] = Counter()
    first_lines: dict[int, int] = {}  # of each width
    for sentence in _sentences(stream):
        lines = ((number, _FIELD.findall(text)) for number, text in sentence)
        for is_mark, run in groupby(lines, lambda line: line[1][0] == "-DOCSTART-"):
            if not is_mark:
                numbers, rows = zip(*run, strict=True)
                widths.update(map(len, rows))
                if len(first_lines) < len(widths):
                    for number, row in zip(numbers, rows, strict=True):
                        first_lines.setdefault(len(row), number)
                sentences.append([tuple(map(intern, cells)) for cells in zip(*rows, strict=False)])
    if not widths:
        raise ValueError("no rows")
    [(width, _)] = widths.most_common(1)
    for found, number in first_lines.items():
        if found != width:
            raise ValueError(
                f"line {number}: has {found} columns where most lines have {width}; give every "
                "token the same columns, with no space inside one, and remove titles and "
                "comments; or give format conllu or crfsuite"
            )
    return sentences


def _words(sentence: _Sentence) -> list[tuple[str, str, int | None]]:
    """The word, UPOS and head of each line but comments, ranges and empty nodes."""
    rows: list[tuple[int, list[str]]] = []
    for number, text in sentence:
        fields = [field.strip(" ") for field in text.split("\t")]
        if text.startswith("#") or _RANGE_OR_EMPTY_NODE.fullmatch(fields[_ID]):
            continue
        if len(fields) != CONLLU_FIELDS:
            raise ValueError(
                f"line {number}: has {len(fields)} columns where CoNLL-U has {CONLLU_FIELDS}; "
                "put a tab between them and _ for an empty one, and start a comment with #"
            )
        if fields[_ID] != str(len(rows) + 1):
            raise ValueError(
                f"line {number}: expected word {len(rows) + 1}, not {quote(fields[_ID])}; number "
                "each sentence's words from 1, and put a blank line after it"
            )
        rows.append((number, fields))
    heads = {"_": None, **{str(head): head for head in range(len(rows) + 1)}}
    for number, fields in rows:
        if fields[_HEAD] not in heads:
            raise ValueError(
                f"line {number}: the head must be _, 0 or one of the sentence's {len(rows)} "
                f"words, not {quote(fields[_HEAD])}; correct it, or get a whole copy of the file"
            )
    return [(intern(row[_FORM]), intern(row[_UPOS]), heads[row[_HEAD]]) for _, row in rows]
