"""The numbers that other libraries write for an unknown label, and when they are classes."""

import re
from collections.abc import Collection, Iterable

import numpy as np

Label = str | int | float

UNLABELLED, IGNORED = -1, -100  # in scikit-learn, and in PyTorch
MARKS = (UNLABELLED, IGNORED)
# Classes count up from 0 if they include this share of the numbers up to the largest. A fold may
# lack a rare class, but classes such as −100, 0 and 100 are values on a scale.
_LEAST_SHARE_PRESENT = 0.5


def marks_outside(classes: Collection[Label]) -> list[Label]:
    """The marks that are not among the classes and so mean unknown, as numbers and as text."""
    written: list[Label] = [*MARKS, *map(str, MARKS)]
    return [mark for mark in written if mark not in classes]


def marks_among(labels: Collection[Label]) -> set[Label]:
    """The training labels that mean unknown, when the user has not listed the classes.

    >>> marks_among({-1, 0, 1, 2}), marks_among({-100, -1, 0, 1}), marks_among({-2, -1, 0, 1, 2})
    ({-1}, {-100}, set())
    """
    marks = {label for label in labels if _whole(label) in MARKS}
    others = set(labels) - marks
    if _has_text(others) and not _has_text(marks):  # a number cannot be a class among text
        return marks
    if not are_numbered(others):
        return set()
    numbers = set(map(_whole, others))
    # With 0 and 1 alone, −1 is the "negative" of a sentiment or of an SVM.
    if 0 not in numbers or numbers <= {0, 1}:
        return {mark for mark in marks if _whole(mark) == IGNORED}
    return marks


def without_marks(Y: Iterable[Iterable[Label]], classes: Collection[Label]) -> list[np.ndarray]:
    """Each example's labels, with None for a mark that is not among a model's `classes`."""
    # As text, since a file's tags can be numbers where the model's are not.
    marks = set(map(str, MARKS)) - set(map(str, classes))
    return [np.array([None if str(label) in marks else label for label in y], object) for y in Y]


def are_numbered(classes: Collection[Label]) -> bool:
    """Whether the classes count up from 0."""
    numbers = [n for n in map(_whole, classes) if n is not None and n >= 0]
    span = max(numbers, default=-1) + 1
    return len(numbers) == len(classes) >= _LEAST_SHARE_PRESENT * span


def _whole(label: Label) -> int | None:
    if isinstance(label, str):
        return int(label) if re.fullmatch(r"-?[0-9]{1,9}", label) else None
    return int(label) if label % 1 == 0 else None


def _has_text(labels: Iterable[Label]) -> bool:
    return any(isinstance(label, str) for label in labels)
