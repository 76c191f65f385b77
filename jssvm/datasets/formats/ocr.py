"""Taskar's OCR layout: a letter a line, as six fields and 16 x 8 pixels."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.files import quote
from jssvm.datasets.formats.libsvm import sequence_spans

_LETTER, _WORD, _POSITION, _FOLD, _FIRST_PIXEL = 1, 3, 4, 5, 6
_PIXELS = 128
OCR_FIELDS = _FIRST_PIXEL + _PIXELS


def read_ocr(path: Path, stream: Iterator[str], schema: Schema | None) -> Dataset:
    words, _ = read_ocr_with_folds(stream)
    if schema is not None and schema["n_features"] != _PIXELS:
        raise ValueError(
            f"has {_PIXELS} features, but the training file had {schema['n_features']}"
        )
    return words


def read_ocr_with_folds(stream: Iterator[str]) -> tuple[Dataset, list[int]]:
    """The words, and the fold of each."""
    lines, heads, pixel_texts = [], [], []
    for number, line in enumerate(stream, 1):
        if fields := line.strip().split(maxsplit=_FIRST_PIXEL):
            lines.append(number)
            heads.append(fields[:-1])
            pixel_texts.append(fields[-1])
            if len(fields) <= _FIRST_PIXEL or not all(
                field.isdecimal() for field in fields[_WORD:_FIRST_PIXEL]
            ):
                raise ValueError(
                    f"line {number}: expected id, letter, next id, word id, position, fold "
                    f"and {_PIXELS} pixels with tabs between, not {quote(line.strip())}"
                )
    if not lines:
        raise ValueError("no rows")
    pixels = _parse_pixels(pixel_texts, lines)
    spans = sequence_spans([head[_WORD] for head in heads], lines, "word id")
    positions = np.array([float(head[_POSITION]) for head in heads])
    for span in spans:
        if (np.diff(positions[span]) != 1).any():
            raise ValueError(
                f"line {lines[span.start]}: this word's positions do not rise by one; "
                "sort the lines by word id and position, and leave none out"
            )
    letters = np.array([head[_LETTER] for head in heads])
    schema = {"task": "chain", "format": "ocr", "n_features": _PIXELS}
    X, Y = [pixels[span] for span in spans], [letters[span] for span in spans]
    return Dataset(X, Y, "chain", schema=schema), [int(heads[span.start][_FOLD]) for span in spans]


def _parse_pixels(texts: list[str], lines: list[int]) -> np.ndarray:
    """Parses all the pixels at once. Bisection finds the line of an error."""
    try:
        pixels = np.loadtxt(texts, ndmin=2, comments=None)
        if pixels.shape[1] == _PIXELS and np.isfinite(pixels).all():
            return pixels
    except ValueError:
        pass
    if len(texts) == 1:
        raise ValueError(f"line {lines[0]}: expected {_PIXELS} pixels, each a finite number")
    half = len(texts) // 2
    return np.vstack(
        [_parse_pixels(texts[:half], lines[:half]), _parse_pixels(texts[half:], lines[half:])]
    )
