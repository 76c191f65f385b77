"""Plain text with a sentence on each line, for a tagger to predict from."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path

from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.tokens import tagged
from jssvm.datasets.words import token_offsets


def read_lines(path: Path, stream: Iterator[str], schema: Schema | None) -> Dataset:
    if schema is None:
        raise ValueError("plain text has no tags to learn from; it is for a tagger to predict from")
    texts, sentences = [], []
    for text in (line.removesuffix("\n") for line in stream):
        if offsets := token_offsets(text, schema.get("tokenizer", "runs")):
            texts.append(text)
            sentences.append([[unicodedata.normalize("NFC", text[a:b]) for a, b in offsets]])
    if not texts:
        raise ValueError("no rows")
    return tagged(sentences, None, schema, texts=texts)
