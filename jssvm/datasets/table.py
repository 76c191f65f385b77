"""Named columns, whether from ARFF or CSV: finding them, and taking checked values out."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from jssvm.datasets.files import quote, quote_some

TRUTH_WORDS = {"false": 0.0, "true": 1.0, "no": 0.0, "yes": 1.0, "0": 0.0, "1": 1.0}
_ID_NAME = re.compile(r"(?i:|id|.*[ _.-]id|unnamed: 0)|.*[a-z]I[dD]")


@dataclass(frozen=True)
class Table:
    """Cells as ARFF holds them: a number, or a place in the column's list of words."""

    path: Path
    format: str
    names: list[str]
    cells: Any  # [rows, columns], dense or CSC; NaN where a value is missing
    words: dict[int, list[str]]  # for each nominal column
    lines: Sequence[int]  # where each row is in the file

    def column(self, column: int) -> np.ndarray:
        cells = self.cells[:, column]
        return cells.toarray().ravel() if sparse.issparse(cells) else cells

    def place(self, row: int, column: int) -> str:
        return f"line {self.lines[row]}, column {quote(self.names[column])}"


def fold_name(name: str) -> str:
    """A name without the differences of case, spacing and accent encoding that re-saving makes."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def fold_word(word: str) -> str:
    """A category, whatever its case and spacing, and with or without a closing full stop."""
    return fold_name(word).removesuffix(".")


def is_id_name(name: str) -> bool:
    return _ID_NAME.fullmatch(name) is not None


def word_value(word: str) -> float | None:
    """The number that a word stands for, if any."""
    try:
        return float(word)
    except ValueError:
        return TRUTH_WORDS.get(word.strip().lower())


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
        raise ValueError(
            f"no {role} column named {quote_some(absent)}; check the spelling against the "
            f"file's columns, which are {quote_some(table.names)}"
        )
    return [column for column in found if column is not None]


def complete_column(table: Table, column: int) -> np.ndarray:
    values = table.column(column)
    for row in np.flatnonzero(~np.isfinite(values))[:1]:
        raise _not_finite(table, row, column)
    return values


def _not_finite(table: Table, row: int, column: int) -> ValueError:
    if np.isnan(table.cells[row, column]):
        cause = "missing value or NaN; fill it in or remove the row"
    else:
        cause = "infinite value; replace it with a finite one or remove the row"
    return ValueError(f"{table.place(row, column)}: {cause}")


def numeric_column(table: Table, column: int, rule: str) -> np.ndarray:
    values = complete_column(table, column)
    if column not in table.words:
        return values
    words, codes = table.words[column], values.astype(int)
    numbers = np.array([word_value(word) for word in words], dtype=float)[codes]
    for row in np.flatnonzero(~np.isfinite(numbers))[:1]:
        raise ValueError(f"{table.place(row, column)}: {rule}, not {quote(words[codes[row]])}")
    return numbers


def finite_columns(table: Table, columns: list[int]) -> Any:
    block = table.cells[:, columns]
    if not np.isfinite(block.data if sparse.issparse(block) else block).all():
        entries = sparse.coo_matrix(block)
        first = np.flatnonzero(~np.isfinite(entries.data))[0]
        raise _not_finite(table, entries.row[first], columns[entries.col[first]])
    return block
