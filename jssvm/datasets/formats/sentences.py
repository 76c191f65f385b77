"""Records that are sentences: a list of tokens with their tags, or a text with spans."""

import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.files import line_or_row, quote, quote_some, warn
from jssvm.datasets.tokens import tag_arrays, tagged, tagger_schema
from jssvm.datasets.words import token_offsets

if TYPE_CHECKING:
    from pandas import DataFrame

_TOKEN_KEYS = ("tokens", "words")
_TEXT_KEYS = ("text", "data", "sentence", "content")
_SPAN_FIELDS = (("start_offset", "start"), ("end_offset", "end"), ("label", "type", "tag"))

_Span = tuple[int, int, str]  # start, end and type, in characters from 0


def holds_sentences(frame: "DataFrame", text: Sequence[str], tags: str | None) -> bool:
    tokens = _first_key(frame, [*text, *_TOKEN_KEYS, *_TEXT_KEYS])
    if tags in frame:
        frame = frame[[key for key in frame if key in (tags, tokens)]]
    return bool(_span_keys(frame) or (tokens and _tag_keys(frame, tokens)))


def from_sentences(
    path: Path,
    format: str,
    frame: "DataFrame",
    schema: Schema | None,
    text: Sequence[str] = (),
    tags: str | None = None,
    features: str | None = None,
    partial: bool = False,
) -> Dataset:
    words_key, tags_key = _keys(frame, schema, text, tags)
    given = frame[tags_key].tolist() if tags_key else [[]] * len(frame)
    sentences, Y, widened = [], [], []
    cells, tokenizer = frame[words_key].tolist(), (schema or {}).get("tokenizer", "runs")
    for number, words, marked in zip(frame.index, cells, given, strict=True):
        place = f"{line_or_row(format)} {number}"
        try:
            if isinstance(words, str):
                words, marked, is_exact = _tag_text(words, marked, tokenizer)
                widened += [] if is_exact else [place]
            _check_tokens(words_key, words, marked if tags_key else words, partial)
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
        sentences.append([[unicodedata.normalize("NFC", word) for word in words]])
        Y += [marked] if tags_key else []
    if widened:
        message = f"spans that start or end inside a word were widened in {len(widened)} of the"
        warn(path, f"{message} texts, first at {widened[0]}; check that offsets count from 0")
    texts = [cell if isinstance(cell, str) else None for cell in cells]
    # Spans nearly always mark names, which the features of a token's spelling suit.
    default = "token" if texts[0] else "window"
    schema = schema or tagger_schema(sentences, (), features or default) | {
        "format": format,
        "words_key": words_key,
        "tags_key": tags_key,
        **({"tokenizer": tokenizer} if any(texts) else {}),
    }
    return tagged(sentences, tag_arrays(Y, partial) or None, schema, texts=texts)


def _keys(
    frame: "DataFrame", schema: Schema | None, text: Sequence[str], tags: str | None
) -> tuple[str, str | None]:
    """The key of the words, and the key of the tags or spans if the file has any."""
    known = quote_some(list(map(str, frame.columns)))
    for key in {*text, tags} - {None, *frame.columns}:
        raise ValueError(f"no key named {key!r}; the records have {known}")
    trained = schema or {}
    tags = tags or _first_key(frame, [trained.get("tags_key")])
    spans = _span_keys(frame[[tags]] if tags else frame)
    usual = _TEXT_KEYS if spans else (*_TOKEN_KEYS, *_TEXT_KEYS)
    words = _first_key(frame, [*text, trained.get("words_key"), *usual])
    if words is None or len(text) > 1:
        raise ValueError(
            f"give text=KEY for the one key that has the tokens or text: one of {known}"
        )
    found = [tags] if tags else spans
    # A list under another key than in training holds tags of another kind.
    if not found and "tags_key" not in trained:
        found = _tag_keys(frame, words)
    if len(found) > 1 or not (found or schema):
        raise ValueError(
            f"give tags=KEY for the tags to learn: one of {quote_some(found) or known}"
        )
    has_tags = found and frame[found[0]].notna().any()
    return words, found[0] if has_tags else None


def _first_key(frame: "DataFrame", keys: Sequence[str | None]) -> str | None:
    spelt = {str(key).lower(): key for key in frame} | {key: key for key in frame}
    return next((spelt[key] for key in keys if key in spelt), None)


def _span_keys(frame: "DataFrame") -> list[str]:
    firsts = {
        key: [cell[0] for cell in cells.tolist() if _length(cell)] for key, cells in frame.items()
    }
    return [key for key, items in firsts.items() if items and _span(items[0])]


def _tag_keys(frame: "DataFrame", tokens: str) -> list[str]:
    """The keys whose lists mostly have an item for each token."""
    lengths = {key: np.array(list(map(_length, cells.tolist()))) for key, cells in frame.items()}
    counts = lengths.pop(tokens)
    keys = [key for key in lengths if np.mean((lengths[key] == counts) & (counts > 0)) >= 0.5]
    return [
        key for key in keys if any(part in key.lower() for part in ("tag", "label", "ner"))
    ] or keys


def _length(cell: object) -> int:
    return len(cell) if isinstance(cell, list) else 0


def _span(item: object) -> _Span | None:
    """From [start, end, type] or an object with those fields, as doccano and Prodigy write it."""
    if isinstance(item, dict):
        item = [next((item[key] for key in keys if key in item), None) for keys in _SPAN_FIELDS]
    match item:
        case [int(start), int(end), str() | int() as kind, *_]:
            return start, end, str(kind)
    return None


def _tag_text(text: str, marked: object, tokenizer: str) -> tuple[list[str], list[str], bool]:
    """The tokens, their BIO tags, and whether every span starts and ends with a token.

    Tokens do not depend on the spans, since a text to predict from has none.
    """
    offsets = token_offsets(text, tokenizer)
    starts, ends = [start for start, _ in offsets], [end for _, end in offsets]
    tags, is_exact = ["O"] * len(offsets), True
    items = marked if isinstance(marked, list) else []
    if isinstance(marked, str | dict) or None in map(_span, items):
        raise ValueError(f"expected a list of [start, end, type], not {quote(str(marked))}")
    for start, end, kind in sorted(set(filter(None, map(_span, items)))):
        first, stop = bisect_right(ends, start), bisect_left(starts, end)
        if not (0 <= start < end <= len(text) and first < stop):
            raise ValueError(
                f"the span from {start} to {end} marks no part of a text of {len(text)} "
                "characters; offsets count from 0, and the end is not included"
            )
        if set(tags[first:stop]) != {"O"}:
            raise ValueError(
                f"the span {quote(text[start:end])} overlaps another; a token has one tag, so "
                "keep one of them"
            )
        tags[first:stop] = [f"B-{kind}", *[f"I-{kind}"] * (stop - first - 1)]
        is_exact &= start <= starts[first] and ends[stop - 1] <= end
    return [text[start:end] for start, end in offsets], tags, is_exact


def _check_tokens(key: str, words: object, tags: object, partial: bool) -> None:
    if not (isinstance(words, list) and words and all(isinstance(word, str) for word in words)):
        raise ValueError(f"{quote(key)} must be a text or a list of tokens, and not empty")
    if not isinstance(tags, list) or len(tags) != len(words):
        raise ValueError(f"has {len(words)} tokens and {_length(tags)} tags; tag every token")
    if not all(isinstance(tag, str | int) or (partial and tag is None) for tag in tags):
        raise ValueError(
            "a tag is neither text nor a whole number; give partial=True if it is unknown"
        )
