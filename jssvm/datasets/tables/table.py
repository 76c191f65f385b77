"""Named columns, from any kind of table: finding them, and taking their values out."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from jssvm.datasets.files import line_or_row, quote, quote_some
from jssvm.datasets.words import without_zero_decimals

TRUTH_WORDS = {"false": 0.0, "true": 1.0, "no": 0.0, "yes": 1.0, "0": 0.0, "1": 1.0}
# Only for labels: among features, N may be north and F female.
_INITIALS = {"y": 1.0, "n": 0.0, "t": 1.0, "f": 0.0}
# Control characters but white space, the soft hyphen, and spaces and marks of no width.
_INVISIBLE = re.compile("[\0-\b\x0e-\x1b\x7f\xad\u200b\u200e\u200f\u2060\ufeff]")


@dataclass(frozen=True)
class Table:
    """Cells as ARFF holds them: a number, or a place in the column's list of words."""

    path: Path
    format: str
    names: list[str]
    cells: Any  # [rows, columns], dense or CSC; NaN where a value is missing
    words: dict[int, list[str]]  # for each nominal column
    lines: Sequence[int]  # where each row is in the file
    nominal: Set[int] = frozenset()  # the columns whose words the file declares

    def column(self, column: int) -> np.ndarray:
        cells = self.cells[:, column]
        return cells.toarray().ravel() if sparse.issparse(cells) else cells

    def texts(self, column: int) -> list[str]:
        """The cells as text, empty where one is missing."""
        words = self.words.get(column)
        return [
            "" if math.isnan(cell) else words[int(cell)] if words else f"{cell:.15g}"
            for cell in self.column(column).tolist()
        ]

    def place(self, row: int, column: int) -> str:
        return f"{line_or_row(self.format)} {self.lines[row]}, column {quote(self.names[column])}"


def visible(text: str) -> str:
    return _INVISIBLE.sub("", text)


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", visible(text)).strip()


def fold_name(name: str) -> str:
    """A name without the differences of case, spacing and accent encoding that re-saving makes."""
    return " ".join(unicodedata.normalize("NFKC", visible(name)).casefold().split())


def fold_word(word: str) -> str:
    """A category or tag without differences of case, spacing, or a closing full stop or .0."""
    return without_zero_decimals(fold_name(word).removesuffix("."))


def word_value(word: str) -> float | None:
    """The number that a word stands for, if any."""
    try:
        return float(word)
    except ValueError:
        return TRUTH_WORDS.get(word.strip().lower())


def label_value(word: str) -> float | None:
    """The number that a word in a label column stands for, if any."""
    return _INITIALS.get(word.strip().lower(), word_value(word))


def category_key(word: str) -> str:
    """A key that matches a category however a spreadsheet saves it, such as 02 as 2."""
    try:
        return repr(float(word))
    except ValueError:
        return fold_word(word)


def find_columns(table: Table, wanted: Sequence[str]) -> list[int | None]:
    exact, folded = defaultdict(list), defaultdict(list)
    for column, name in enumerate(table.names):
        exact[name].append(column)
        folded[fold_name(name)].append(column)
    found: list[int | None] = []
    for name in wanted:
        matches = exact.get(name) or folded.get(fold_name(name), [])
        if len(matches) > 1:
            raise ValueError(f"{len(matches)} columns are named {quote(name)}; rename all but one")
        found.append(matches[0] if matches else None)
    return found


def require_columns(table: Table, wanted: Sequence[str], role: str) -> list[int]:
    found = find_columns(table, wanted)
    absent = [name for name, column in zip(wanted, found, strict=True) if column is None]
    if absent:
        check_commas(table.names, absent)
        raise ValueError(
            f"no {role} column named {quote_some(absent)}; check the spelling against the "
            f"file's columns, which are {quote_some(table.names)}"
        )
    return [column for column in found if column is not None]


def check_commas(names: Sequence[str], absent: Sequence[str]) -> None:
    """Explains a name that is absent because a column's name was cut at its comma."""
    for name in names:
        parts = set(map(fold_name, name.split(",")))
        if len(parts) > 1 and parts <= set(map(fold_name, absent)):
            raise ValueError(
                f"no column named {quote_some(list(absent))}; to name the column {quote(name)}, "
                f"put it in double quotes, as in --labels='\"a,b\",c'"
            )


def column_numbers(
    table: Table, column: int, value: Callable[[str], float | None] = word_value
) -> np.ndarray:
    """NaN where a cell is missing, or is a word that has no `value`."""
    values = table.column(column)
    if column not in table.words:
        return values
    numbers = np.array([*map(value, table.words[column]), None], dtype=float)
    return numbers[np.nan_to_num(values, nan=-1).astype(int)]
