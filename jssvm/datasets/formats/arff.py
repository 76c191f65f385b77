"""ARFF, dense or sparse, with labels named by Mulan's XML file or MEKA's -C option.

SciPy's parser takes neither sparse rows nor strings, and no other is kept up.
"""

import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from scipy import sparse

from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.files import quote, uncompressed_name
from jssvm.datasets.tables.features import to_dataset
from jssvm.datasets.tables.schema import Roles
from jssvm.datasets.tables.table import Table, word_value

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_NOMINAL_WORD = re.compile(rf"{_QUOTED}|[^,\s](?:[^,\t]*[^,\s])?")
_VALUE = re.compile(rf"{_QUOTED}|[^,\s]+|(?<![^,])(?=\s*,)|(?<=,)$")  # or an empty cell
_ROW_WEIGHT = re.compile(r"\{([^{}]*)\}")
# What Mulan adds to a data set's name: Corel5k-train-sparse.arff goes with Corel5k.xml.
_PART = re.compile(r"[-_.]?(?:train|test|valid|dev|fold|sparse|dense)", re.IGNORECASE)
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*+")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}

_Lines = Iterator[tuple[int, str]]


@dataclass
class _Header:
    relation: str = ""
    names: list[str] = field(default_factory=list)
    codes: dict[int, dict[str, int]] = field(default_factory=dict)  # of each non-numeric column
    strings: set[int] = field(default_factory=set)  # columns whose words are not declared

    def value(self, column: int, text: str) -> float:
        """A cell's number, or its word's code."""
        if text in ("?", ""):
            return np.nan
        if (codes := self.codes.get(column)) is None:
            try:
                return float(text.strip("'\""))
            except ValueError:
                raise ValueError("a numeric attribute holds text; correct the value") from None
        word = _unquote(text)
        if column in self.strings:
            return codes.setdefault(word, len(codes))
        if word not in codes:
            raise ValueError(
                f"{quote(word)} is not a declared value of {quote(self.names[column])}; "
                "correct it or add it to the @attribute line"
            )
        return codes[word]


def read_arff(path: Path, stream: Iterator[str], schema: Schema | None, **options: Any) -> Dataset:
    roles = Roles(**options)
    lines = _without_comments(stream)
    header = _read_header(lines)
    table, weights = _read_rows(path, header, lines)
    if schema is None and not roles.tags:
        roles = replace(roles, labels=_label_names(path, header, roles.labels))
    data = to_dataset(table, roles, schema)
    return data if (weights == 1).all() else replace(data, sample_weight=weights)


def _without_comments(stream: Iterator[str]) -> _Lines:
    for number, line in enumerate(stream, 1):
        if "%" in line and (match := _BEFORE_COMMENT.match(line)):
            line = match.group()
        if line := line.strip():
            yield number, line


def _unquote(text: str) -> str:
    if text[0] not in "'\"" or not re.fullmatch(_QUOTED, text):
        return text
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text[1:-1])


def _read_header(lines: _Lines) -> _Header:
    header = _Header()
    for number, line in lines:
        if line.lower().startswith("@relation"):
            header.relation = line
        elif line.lower() == "@data" and header.names:
            return header
        elif match := _ATTRIBUTE.fullmatch(line):
            column, kind = len(header.names), match[2]
            header.names.append(_unquote(match[1]))
            if kind[0] == "{" and kind[-1] == "}" and kind[1:-1].strip(", \t"):
                words = dict.fromkeys(map(_unquote, _NOMINAL_WORD.findall(kind[1:-1])))
                header.codes[column] = {word: code for code, word in enumerate(words)}
            elif kind.lower().startswith(("string", "date")):
                header.codes[column] = {}
                header.strings.add(column)
            elif not kind.lower().startswith(("numeric", "real", "integer")):
                raise ValueError(
                    f"line {number}: unknown attribute type {quote(kind)}; use numeric, string "
                    "or {a,b,...}, and quote a name that has spaces"
                )
        else:
            raise ValueError(
                f"line {number}: expected @relation, @attribute NAME TYPE or, after those, "
                f"@data, not {quote(line)}; start a comment with %"
            )
    raise ValueError("no rows: the file ends before any @data line")


def _read_rows(path: Path, header: _Header, lines: _Lines) -> tuple[Table, np.ndarray]:
    """The table, and each row's weight."""
    first = next(lines, None)
    if first is None:
        raise ValueError("no rows after @data")
    is_sparse = first[1].startswith("{")
    if is_sparse:
        # An omitted cell has code 0, which ARFF defines as a nominal's first declared value.
        for column in header.strings:
            header.codes[column][""] = 0
    numbers, weights = array("q"), array("d")
    values, columns, ends = array("d"), array("i"), array("q", [0])
    for number, line in chain([first], lines):
        try:
            if line.startswith("{") != is_sparse:
                raise ValueError("dense and sparse rows are mixed; write all rows one way")
            row, weight = _without_weight(line)
            places, texts = _split_row(row, len(header.names))
            values.extend(map(header.value, places, texts))
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
        columns.extend(places if is_sparse else ())
        ends.append(len(values))
        numbers.append(number)
        weights.append(weight)
    shape = (len(numbers), len(header.names))
    if is_sparse:
        cells = sparse.csr_matrix((values, columns, ends), shape=shape).tocsc()
    else:
        cells = np.reshape(values, shape)
    words = {column: list(codes) or [""] for column, codes in header.codes.items()}
    nominal = words.keys() - header.strings
    return Table(path, "arff", header.names, cells, words, numbers, nominal), np.array(weights)


def _without_weight(line: str) -> tuple[str, float]:
    start = line.rfind("{") if line.endswith("}") else 0
    if start <= 0 or not (match := _ROW_WEIGHT.fullmatch(line, start)):
        return line, 1.0
    weight = word_value(match[1])
    if weight is None or not 0 <= weight < np.inf:
        raise ValueError(f"a row's weight must be a number from 0 up, not {quote(match[1])}")
    return line[:start].rstrip().removesuffix(",").rstrip(), weight


def _split_row(row: str, width: int) -> tuple[Sequence[int], list[str]]:
    """The columns that a row gives, and their values. Weka separates them by white space too."""
    columns: Sequence[int]
    if row.startswith("{"):
        items = _VALUE.findall(row[1:-1].strip(", "))
        columns = [int(index) if index.isdecimal() else width for index in items[::2]]
        texts = items[1::2]
        fits = row.endswith("}") and max(columns, default=0) < width
    else:
        columns, texts, fits = range(width), _VALUE.findall(row), True
    if not fits or not len(texts) == len(columns) == len(set(columns)):
        raise ValueError(
            f"the row does not fit the {width} attributes declared; give each one value, and "
            "quote any value that has spaces"
        )
    return columns, texts


def _label_names(path: Path, header: _Header, labels: Sequence[str]) -> Sequence[str]:
    if len(labels) == 1 and labels[0].lower().endswith(".xml"):
        return _mulan_labels(Path(labels[0]), header)
    if labels:
        return labels
    # The XML file comes first: Weka's filters leave a stale -C in some of Mulan's files.
    stem = uncompressed_name(path).stem
    stems = [stem, *reversed([stem[: part.start()] for part in _PART.finditer(stem, 1)])]
    beside = {file.name.lower(): file for file in path.parent.glob("*.[xX][mM][lL]")}
    for name in stems:
        xml = path.with_name(f"{name}.xml")
        if (xml := xml if xml.is_file() else beside.get(xml.name.lower(), xml)).is_file():
            return _mulan_labels(xml, header)
    options = (re.search(rf"[\s:'\"]-{flag}\s+(-?\d+)", header.relation) for flag in "Cc")
    if option := next(filter(None, options), None):
        count = int(option[1])
        if not 0 < abs(count) < len(header.names):
            raise ValueError(
                f"-C {count} in @relation does not fit {len(header.names)} attributes; "
                "correct it or name the label columns in labels"
            )
        return header.names[:count] if count > 0 else header.names[count:]
    raise ValueError(
        f"no labels: name the label columns in labels, put Mulan's {stems[-1]}.xml beside "
        "the file, or add MEKA's -C option to @relation"
    )


def _mulan_labels(xml: Path, header: _Header) -> list[str]:
    """The labels at every level of the hierarchy, in the order of their attributes."""
    try:
        elements = ElementTree.parse(xml).iterfind(".//{*}label")
    except (ElementTree.ParseError, LookupError, OSError) as error:
        raise ValueError(f"cannot read its label file {xml} ({error})") from None
    names = {element.get("name", "") for element in elements}
    if not names:
        raise ValueError(f'no labels: {xml} has no <label name="..."> element')
    return [name for name in header.names if name in names] + sorted(names - set(header.names))
