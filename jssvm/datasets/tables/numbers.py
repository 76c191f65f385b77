"""Numbers in spreadsheet cells, where a comma or a point may be the decimal mark."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from jssvm.datasets.files import quote
from jssvm.datasets.tables.identifiers import is_id_name
from jssvm.datasets.tables.schema import is_free_text
from jssvm.datasets.tables.table import TRUTH_WORDS, Table, fold_word, visible

_NO_TEXT = {"", "?", "-", "n/a", "#n/a"}
# Among words, these may be North America, a name and a result.
_MISSING = {*_NO_TEXT, "na", "nan", "null"}
# Amounts, percentages, measures, dates, times and durations.
_QUANTITY = re.compile(
    r"\W*\d[\W\d]*(?:[^\W\d]{1,3}\W*|T[\d:.+Z-]+|days [\d:.+]+)?|[A-Z]{3} [-\d.,]+"
)


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+"
    return re.compile(rf"[-+]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def _clean(text: str) -> str:
    """Normalises white space, and the no-break spaces and minus signs of formatted numbers."""
    return " ".join(unicodedata.normalize("NFC", text).split()).replace("\N{MINUS SIGN}", "-")


def _number(text: str, decimal: str) -> float | None:
    if text.lower() in _MISSING:
        return np.nan
    if text.lower().lstrip("+-") in ("inf", "infinity"):
        return np.inf
    if not _NUMBER[decimal].fullmatch(text):
        return None
    return float(re.sub(rf"[^-+\deE{decimal}]", "", text).replace(decimal, "."))


def cell_number(text: str, decimal: str) -> float | None:
    """NaN for a missing value, and None for a word."""
    return _number(_clean(visible(text)), decimal)


def decimal_mark(table: Table, columns: dict[int, list[str]], separator: str) -> str:
    """The decimal mark of the first unambiguous number. 1,234 and 1.234 are ambiguous."""
    # Spreadsheets turn to semicolons where the decimal mark is a comma.
    suspect_marks = ".," if separator == ";" else ","
    if not any(mark in "".join(texts) for texts in columns.values() for mark in suspect_marks):
        return "."
    doubtful = None
    for column, texts in columns.items():
        for row, text in enumerate(map(_clean, texts)):
            fits = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text)]
            if len(fits) == 1:
                return fits[0]
            if fits and doubtful is None and any(mark in text for mark in suspect_marks):
                doubtful = f"{table.place(row, column)}: {quote(text)}"
    if doubtful:
        raise ValueError(
            f"{doubtful} may be a fraction or thousands; give decimal='.' or decimal=','"
        )
    return "."


def column_cells(
    texts: Sequence[str], decimal: str, *, has_categories: bool = False
) -> tuple[np.ndarray, list[str]]:
    """A column as numbers and no words or, if any cell is text, as places in a list of words.

    Where training `has_categories`, spellings are not merged, since each may be one of them.
    """
    joined = "".join(texts)
    # Python reads 1_0 as ten, and knows only the decimal point.
    if not has_categories and "_" not in joined and (decimal == "." or "." not in joined):
        try:
            return np.array([text.replace(decimal, ".") for text in texts], dtype=float), []
        except ValueError:
            pass
    cleaned = {t: _clean(t if has_categories else visible(t)) for t in dict.fromkeys(texts)}
    values = {word: _number(word, decimal) for word in cleaned.values()}
    others = {word.lower() for word, value in values.items() if value is None}
    missing = _MISSING if others <= TRUTH_WORDS.keys() and not has_categories else _NO_TEXT
    present = [word for word in values if word.lower() not in missing]
    words = []
    if others or (has_categories and not all(map(_NUMBER[decimal].fullmatch, present))):
        folded = {word: word if has_categories else fold_word(word) for word in present}
        first_spelling = {key: word for word, key in reversed(folded.items())}
        codes = {key: code for code, key in enumerate(sorted(first_spelling))}
        words = [first_spelling[key] for key in codes]
        values |= {word: codes[key] for word, key in folded.items()}
    return np.array([values[cleaned[text]] for text in texts], dtype=float), words


def refuse_spoilt_numbers(table: Table, column: int, decimal: str) -> None:
    """Stop a typo, a unit or a date from turning a column of quantities into categories."""
    words = table.words[column]
    if is_id_name(table.names[column]) or all(word.lower() in TRUTH_WORDS for word in words):
        return
    numbers = set(filter(_NUMBER[decimal].fullmatch, words))
    is_mostly_words = 2 * len(numbers.union(filter(_QUANTITY.fullmatch, words))) < len(words)
    # Among prose or hashes, a cell that looks like a number is no sign of a typo.
    if is_mostly_words and (not numbers or is_free_text(table, column)):
        return
    is_text = [_number(word, decimal) is None for word in words]
    row = int(np.isin(table.column(column), np.flatnonzero(is_text)).argmax())
    raise ValueError(
        f"{table.place(row, column)}: {quote(words[int(table.cells[row, column])])} is not a "
        f"number with the decimal mark {decimal!r}; write plain numbers, with no units, or "
        "list the column in ignore, as you should a column of dates"
    )
