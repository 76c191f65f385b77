"""A token a line, in columns, and a blank line after each sentence."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import Path
from statistics import mode
from sys import intern

from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.files import quote, warn
from jssvm.datasets.formats.csv import unquote
from jssvm.datasets.formats.layout import later_layout, split_by_first_column, training_layout
from jssvm.datasets.tokens import Columns, tag_arrays, tagged, tagger_schema

# Not str.split, which would also cut a token at a no-break space.
_FIELD = re.compile(r"[^ \t]+")
# These are comments even where they have as many fields as a token has.
_METADATA = re.compile(r"# ?[\w.-]+(?: [\w.-]+)? =(?: |$)|# (?:newdoc|newpar|sent_id|id)\b")
_SURE_TAG = re.compile(r"O|[BIMELSU](?:[-_].*)?|\W+")  # a chunk tag or a mark ends no comment
_WORD_HEADING = re.compile(r"(word|token|form|text)s?", re.IGNORECASE)
_TAG_HEADING = re.compile(r"ner|(\w+_)?(tag|label)s?", re.IGNORECASE)
_DOCUMENT = "-DOCSTART-"
_FEW_TOKENS = 10  # so few lines may all hold a name of two words; in more, the space is a separator

Lines = list[tuple[int, str]]  # of a sentence: the number and text of each
_Split = Callable[[str], list[str]]


def read_conll(
    path: Path,
    stream: Iterator[str],
    schema: Schema | None,
    *,
    word_column: int | None = None,
    tag_column: int | None = None,
    features: str = "window",
    partial: bool = False,
) -> Dataset:
    word, tag = (column and column - 1 for column in (word_column, tag_column))
    sentences = _read_columns(path, with_tabs(list(stream)))
    # A file may have no blank lines, and tell its sentences apart in its first column.
    in_use = [word_column, tag_column]
    if schema:
        in_use += [schema.get("word_column", 1), schema.get("tag_column")]
    if len(sentences) == 1 and len(sentences[0]) > (1 if schema else 2) and 1 not in in_use:
        sentences = split_by_first_column(sentences[0])
    if schema is None:
        inputs, tag = training_layout(sentences, word, tag)
    else:
        inputs, tag = later_layout(sentences, word, tag, schema)
    given = [[columns[column] for column in inputs] for columns in sentences]
    if tag is None:
        return tagged(given, None, schema or {})
    tags = [columns[tag] for columns in sentences]
    schema = schema or tagger_schema(given, tags, features) | {
        "format": "conll",
        "word_column": inputs[0] + 1,
        "tag_column": tag + 1,
        "width": len(sentences[0]),
    }
    return tagged(given, tag_arrays(tags, partial), schema)


def paragraphs(stream: Iterable[str], blank: str | None = None) -> Iterator[Lines]:
    """The runs of lines that hold more than the characters in `blank`, or than white space."""
    for is_text, run in groupby(enumerate(stream, 1), lambda line: bool(line[1].strip(blank))):
        if is_text:
            yield [(n, unicodedata.normalize("NFC", text.rstrip(" \t\n"))) for n, text in run]


def with_tabs(lines: list[str]) -> list[str]:
    """Turns lines that were saved as CSV, or with every cell in quotes, into lines with tabs."""
    filled = [line for line in lines if line.strip()]
    for mark in "\t;,":
        shown = '"\t"' if mark == "\t" else mark
        if all(shown in line and "\t" not in line.replace(mark, "") for line in filled):
            rows = [next(csv.reader([line], delimiter=mark), []) for line in lines]
            # Not lines such as "1,5 NUM", which happen to hold the mark.
            if not all(" " in row[-1].strip() for row in rows if row):
                return list(map("\t".join, rows))
    return lines


def _between_tabs(line: str) -> list[str]:
    """Splits at tabs only, so a token may contain a space or be a space."""
    return [_unquoted(cell.strip(" ") or cell[:1]) for cell in line.split("\t")]


def _between_spaces(line: str) -> list[str]:
    fields = _FIELD.findall(line)
    return list(map(_unquoted, fields)) if '"' in line and "\t" in line else fields


def _unquoted(cell: str) -> str:
    """A spreadsheet quotes a cell only if it has one of these marks. Other quotes are text."""
    inside = unquote(cell)
    return inside if any(mark in inside for mark in '",;') else cell


def _splitter(tokens: list[str], has_tabs: bool) -> tuple[_Split, int]:
    """How to split a line, and the usual number of columns. Spaces are preferred to tabs if they
    give every token the same number of columns."""
    widths = Counter(len(_between_spaces(line)) for line in tokens)
    [(width, _)] = widths.most_common(1)
    by_chance = len(tokens) <= _FEW_TOKENS and all(re.search(r"\S \S.*\t", line) for line in tokens)
    is_even = len(widths) == 1 and not by_chance
    if is_even or not (has_tabs or width == 1):
        return _between_spaces, width
    return _between_tabs, mode(line.count("\t") + 1 for line in tokens)


def _with_lone_tags(filled: list[str], split: _Split, width: int) -> set[str]:
    """The lines such as `# remark` that have a token's columns, but a tag that no token has."""
    suspects = [line for line in filled if line[0] == "#" and (" " in line or line[1:2] == "\t")]
    if not (fitting := {line: row for line in suspects if len(row := split(line)) == width > 1}):
        return set()
    ends = [(row[0], row[-1]) for line in filled if line[0] != "#" and (row := split(line))]
    # The tags are in the first or the last column, and vary less than the words.
    used = {column: {end[column] for end in ends} for column in (-1, 0)}
    column = min(used, key=lambda column: len(used[column]))
    return {
        unicodedata.normalize("NFC", line)
        for line, row in fitting.items()
        if row[column] not in used[column] and not _SURE_TAG.fullmatch(row[-1])
    }


def _read_columns(path: Path, lines: list[str]) -> list[Columns]:
    """Each sentence as its columns, which take far less memory than a list for each token."""
    filled = [line.rstrip(" \t\n") for line in lines if line.strip() and _DOCUMENT not in line]
    if not (tokens := [line for line in filled if line[0] != "#"] or filled):
        raise ValueError("no rows")
    has_tabs = 2 * sum("\t" in line for line in tokens) > len(tokens)
    split, width = _splitter(tokens, has_tabs)
    lone = _with_lone_tags(filled, split, width)
    sentences: list[Columns] = []
    doubtful: Lines = []
    # In a file of words alone, a line with only a wide or no-break space is a token.
    for paragraph in paragraphs(lines, " \t\n" if width == 1 else None):
        for is_mark, run in groupby(paragraph, lambda line: _DOCUMENT in line[1]):
            kept = [] if is_mark else _without_comments(run, split, width, has_tabs, lone)
            doubtful += [line for line in kept if line[1] in lone]
            rows = _rows(kept, split, width)
            if rows and not sentences and _is_header(rows[0]):
                del rows[0]
            if rows:
                sentences.append([tuple(map(intern, cells)) for cells in zip(*rows, strict=True)])
    if not sentences:
        raise ValueError("no rows")
    for number, line in doubtful[:1]:
        warn(
            path,
            f"line {number}: took {quote(line)} for a token, though only lines that start with # "
            "have its tag; remove it if it is a comment",
        )
    return sentences


def _is_header(row: list[str]) -> bool:
    return any(map(_WORD_HEADING.fullmatch, row)) and any(map(_TAG_HEADING.fullmatch, row))


def _without_comments(
    lines: Iterable[tuple[int, str]], split: _Split, width: int, has_tabs: bool, lone: set[str]
) -> Lines:
    """A sentence's tokens. Only `# key = value` is a comment wherever it stands."""
    kept: Lines = []
    for number, line in lines:
        if line[0] == "#":
            is_misfit = len(split(line)) != width or (has_tabs and "\t" not in line)
            # In capitals, as in `# SYM`, it may well be the tag of the token #.
            is_remark = line in lone and line.split()[0].strip("#") == "" and not line.isupper()
            if _METADATA.match(line) or ((is_misfit or is_remark) and not kept):
                continue
        kept.append((number, line))
    return kept


def _rows(lines: Lines, split: _Split, width: int) -> list[list[str]]:
    rows: list[list[str]] = []
    for number, line in lines:
        fields = split(line)
        if len(fields) != width:
            raise ValueError(
                f"line {number}: has {len(fields)} columns where most lines have {width}; give "
                "every token the same columns, with tabs between them if a token holds a space, "
                "and remove titles; or give format=conllu or format=crfsuite"
            )
        # Some corpora put a sentence's source in columns, with a # in place of a token's number.
        if len(rows) == 1 and rows[0][0] == "#" and fields[0] == "1" and width > 2:
            del rows[0]
        rows.append(fields)
    return rows
