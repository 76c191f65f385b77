"""CRFsuite's format: a tag and then `name:value` items on a line, a blank line after a sequence."""

import contextlib
import math
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from sys import intern

from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.files import quote
from jssvm.datasets.tokens import tag_arrays

_NAME_AND_VALUE = re.compile(r"((?:\\.|[^\\])*):([^:]+)")
_COMMENT = re.compile(r"#+ (?!.*(?:\t|\S[=:]\S))")  # it has neither a tab nor an item
_ESCAPE = re.compile(r"\\([:\\])")


def read_crfsuite(path: Path, stream: Iterator[str], schema: Schema | None) -> Dataset:
    is_training = schema is None
    schema = schema or {
        "task": "chain",
        "format": "crfsuite",
        "named_features": True,
        "unescaped_tags": True,  # the classes of a model without this key have their backslashes
    }
    spelt = _unescape if schema.get("unescaped_tags") else str
    X, Y, untagged = [], [], []
    numbered = (line for line in enumerate(stream, 1) if not _COMMENT.match(line[1]))
    for is_text, lines in groupby(numbered, lambda line: bool(line[1].strip())):
        if is_text:
            rows = [(number, *_token(number, line)) for number, line in lines]
            X.append([features for _, _, features in rows])
            Y.append([spelt(tag) for _, tag, _ in rows])
            untagged += [number for number, tag, _ in rows if not tag]
    if not X:
        raise ValueError("no rows")
    if untagged and (is_training or len(untagged) < sum(map(len, Y))):
        raise ValueError(f"line {untagged[0]}: no label; start each line with its tag")
    if not any(map(any, X)):
        raise ValueError("no features: put a tab between the tag and each item")
    return Dataset(X, None if untagged else tag_arrays(Y, partial=False), "chain", schema=schema)


def _unescape(text: str) -> str:
    return _ESCAPE.sub(r"\1", text) if "\\" in text else text


def _token(number: int, line: str) -> tuple[str, dict[str, float]]:
    tag, *items = (field.strip() for field in line.split("\t" if "\t" in line else " "))
    if tag.startswith("@weight"):
        raise ValueError(f"line {number}: @weight is not read; remove it, and use sample_weight")
    features: dict[str, float] = {}
    for item in filter(None, items):
        name, value = item, 1.0
        if ":" in item and (match := _NAME_AND_VALUE.fullmatch(item)):
            # Text after the colon is part of the name, as python-crfsuite writes it.
            with contextlib.suppress(ValueError):
                name, value = match[1], float(match[2])
        if not math.isfinite(value):
            raise ValueError(
                f"line {number}: the value of {quote(item)} is not finite; correct it, or write "
                "a colon in a name as \\:"
            )
        name = intern(_unescape(name))
        features[name] = features[name] + value if name in features else value
    return tag, features
