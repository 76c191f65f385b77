"""CoNLL-U: ten columns, of which the tag is the UPOS, another column, or an entry of MISC."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from sys import intern

from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.files import quote, quote_some, warn
from jssvm.datasets.formats.conll import Lines, paragraphs
from jssvm.datasets.formats.layout import are_chunk_tags, check_columns
from jssvm.datasets.tokens import tag_arrays, tagged, tagger_schema

CONLLU_FIELDS = 10
_ID, _FORM, _UPOS, _HEAD, _MISC = 0, 1, 3, 6, 9
_RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")

_Sentence = list[list[str]]  # the fields of each word


def read_conllu(
    path: Path,
    stream: Iterator[str],
    schema: Schema | None,
    *,
    word_column: int | None = None,
    tag_column: int | None = None,
    features: str = "window",
    partial: bool = False,
) -> Dataset:
    # A model that was trained on another format has its columns elsewhere.
    trained = schema if schema and schema.get("format") == "conllu" else {}
    word = (word_column or trained.get("word_column", _FORM + 1)) - 1
    tag_column = tag_column or (trained and trained.get("tag_column", _UPOS + 1)) or None
    sentences = [words for lines in paragraphs(stream) if (words := _words(lines))]
    if not sentences:
        raise ValueError("no rows")
    tag = tag_column - 1 if tag_column else _default_tag_column(path, sentences)
    check_columns(CONLLU_FIELDS, word, tag)
    tags = _misc_tags(sentences) if tag == _MISC else _column(sentences, tag)
    filled = {cell != "_" for cells in tags for cell in cells}
    # Only the UPOS is required of every word; elsewhere _ is a value, such as "no features".
    has_gaps = len(filled) == 2 and tag == _UPOS and not partial
    if has_gaps or (filled == {False} and schema is None):
        raise ValueError(
            f"no labels: some words have _ for their tag in column {tag + 1}; tag every word, "
            "give partial=True (--partial) if only some are tagged, or give another tag_column"
        )
    given = [[words] for words in _column(sentences, word)]
    schema = schema or tagger_schema(given, tags, features) | {
        "format": "conllu",
        "word_column": word + 1,
        "tag_column": tag + 1,
    }
    Y = tag_arrays(tags, partial) if True in filled else None
    tokens = [
        [(row[_FORM], row[_UPOS], None if row[_HEAD] == "_" else int(row[_HEAD])) for row in rows]
        for rows in sentences
    ]
    return tagged(given, Y, schema, tokens=tokens)


def _column(sentences: list[_Sentence], column: int) -> list[list[str]]:
    return [[row[column] for row in rows] for rows in sentences]


def _default_tag_column(path: Path, sentences: list[_Sentence]) -> int:
    if not _chunk_keys(sentences):
        return _UPOS
    if all(row[_UPOS] == "_" for rows in sentences for row in rows):
        return _MISC
    warn(path, "took the UPOS for the tags; give tag_column=10 for the tags in the last column")
    return _UPOS


def _entries(misc: str) -> dict[str, str]:
    """From `SpaceAfter=No|name=B-PER`. A value that stands alone has the empty key."""
    return {key: value for key, _, value in (entry.rpartition("=") for entry in misc.split("|"))}


def _chunk_keys(sentences: list[_Sentence]) -> list[str]:
    """The keys of MISC whose values are chunk tags."""
    values: dict[str, Counter[str]] = defaultdict(Counter)
    for misc, count in Counter(row[_MISC] for rows in sentences for row in rows).items():
        for key, value in _entries(misc).items():
            values[key][value] += count
    return sorted(key for key, tags in values.items() if are_chunk_tags(tags))


def _misc_tags(sentences: list[_Sentence]) -> list[list[str]]:
    """A word without the entry is outside every chunk."""
    keys, cells = _chunk_keys(sentences), _column(sentences, _MISC)
    if len(keys) > 1:
        raise ValueError(f"the last column has tags under {quote_some(keys)}; keep one of them")
    if not keys:
        return [[_entries(misc).get("", "_") for misc in row] for row in cells]
    return [[_entries(misc).get(keys[0], "O") for misc in row] for row in cells]


def _words(lines: Lines) -> _Sentence:
    """Every line but comments, ranges and empty nodes."""
    rows: list[tuple[int, list[str]]] = []
    for number, text in lines:
        fields = [intern(field.strip(" ") or field[:1]) for field in text.lstrip().split("\t")]
        if fields[_ID].startswith("#") or _RANGE_OR_EMPTY_NODE.fullmatch(fields[_ID]):
            continue
        if len(fields) != CONLLU_FIELDS:
            raise ValueError(
                f"line {number}: has {len(fields)} columns where CoNLL-U has {CONLLU_FIELDS}; "
                "put a tab between them and _ for an empty one, and start a comment with #; for "
                "other columns, give format=conll"
            )
        if fields[_ID] != str(len(rows) + 1):
            raise ValueError(
                f"line {number}: expected word {len(rows) + 1}, not {quote(fields[_ID])}; number "
                "each sentence's words from 1, and put a blank line after it"
            )
        rows.append((number, fields))
    heads = {"_", *map(str, range(len(rows) + 1))}
    for number, fields in rows:
        if fields[_HEAD] not in heads:
            raise ValueError(
                f"line {number}: the head must be _, 0 or one of the sentence's {len(rows)} "
                f"words, not {quote(fields[_HEAD])}; correct it, or get a whole copy of the file"
            )
    return [fields for _, fields in rows]
