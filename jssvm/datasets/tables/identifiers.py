"""Telling a column that numbers the rows, or names people and things, from a feature."""

import re

import numpy as np
from scipy import sparse, special

from jssvm.datasets.tables.table import Table, word_value

# These match a name's words, in lower case with spaces between.
_THING = (
    "(ticket|order|invoice|case|record|row|account|customer|client|user|member|employee|patient"
    "|student|product|item|doc|document|session|transaction|phone)"
)
_ID = re.compile(rf"(.* )?(id|uid|uuid|guid)( \d+)?|id .*|{_THING}id|unnamed \d+|")
_MAYBE_ID = re.compile(
    r"(.* )?(no|nr|num|number|#|key|pk|sku|code|ref|reference|serial|identifier|\w*nummer)"
    rf"|(row )?(index|idx)( level \d+)?|level \d+|{_THING}(no|nr|num|number)?"
)
_QUANTITY = re.compile(
    r"\b(year|month|week|day|hour|time|age|price|cost|amount|total|salary|income|revenue|count"
    r"|quantity|size|length|width|height|weight|area|distance|duration|score|rank)s?\b"
)
_NAME_WORD = re.compile(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])|\d+|#")
_YEARS = range(1800, 2101)
_FEW_VALUES = 10  # fewer may be codes of categories, or differ in every row by chance
_FEW_REPEATS = 0.1  # of the rows; exports often list a ticket twice
_HIGH_START = 1000  # a quantity does not rise from there by one a row, even in a short file
_MEAN_GAP = 10  # between rising numbers, of which an export may hold only some
_LONG_DIGITS = 9  # account and card numbers have as many, and the same number in every row
_CHANCE = 0.001  # the share of true quantities that may be left out for repeating too rarely


def is_id_name(name: str) -> bool:
    """Whether the name suggests an identifier. The values decide."""
    return any(pattern.fullmatch(_words(name)) for pattern in (_ID, _MAYBE_ID))


def is_identifier(table: Table, column: int) -> bool:
    rows = len(table.lines)
    # A mostly empty column is no identifier, and skipping it keeps wide files quick.
    if sparse.issparse(table.cells) and 2 * np.ptp(table.cells.indptr[column : column + 2]) < rows:
        return False
    values = table.column(column)
    values = values[np.isfinite(values)]
    if not len(values) or (values != np.round(values)).any():
        return False
    name, distinct = _words(table.names[column]), len(np.unique(values))
    words = table.words.get(column, [])
    if _ID.fullmatch(name) or (_MAYBE_ID.fullmatch(name) and values.min() >= _HIGH_START):
        # The size of a customer's number means nothing, but words that repeat are categories.
        is_number = None not in map(word_value, words) and column not in table.nominal
        return 2 * distinct > rows or (is_number and distinct >= _FEW_VALUES)
    if distinct < 3 or rows - distinct > max(1, _FEW_REPEATS * rows):
        return False
    if _MAYBE_ID.fullmatch(name):
        return True
    return not words and not _QUANTITY.search(name) and _are_serial_numbers(values, distinct)


def _words(name: str) -> str:
    """OrderNo, order_no and "Order no." have the same words."""
    return " ".join(_NAME_WORD.findall(name)).lower() or name


def _are_serial_numbers(values: np.ndarray, distinct: int) -> bool:
    low, high, rows = int(values.min()), int(values.max()), len(values)
    if low < 0 or (low in _YEARS and high in _YEARS):
        return False
    if len(str(low)) == len(str(high)) >= _LONG_DIGITS:
        return True
    if set(np.diff(values)) - {0} in ({1}, {-1}):
        return rows >= _FEW_VALUES or low >= _HIGH_START
    if (np.diff(values) >= 0).all() and low >= _HIGH_START and high - low <= _MEAN_GAP * rows:
        return rows >= _FEW_VALUES
    # Shuffled, or with gaps: measurements in so narrow a range would repeat far more often.
    span = high - low + 1
    expected_repeats = max(rows + span * np.expm1(rows * np.log1p(-1 / span)), 0)
    return bool(special.pdtr(rows - distinct, expected_repeats) < _CHANCE)
