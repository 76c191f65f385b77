"""Telling a file's format from its name and its first lines."""

import re
from itertools import islice
from pathlib import Path

from jssvm.datasets.dataset import Schema
from jssvm.datasets.files import open_text, uncompressed_name
from jssvm.datasets.formats.conll import CONLLU_FIELDS
from jssvm.datasets.formats.ocr import OCR_FIELDS

FORMATS = ("arff", "csv", "libsvm", "svmhmm", "ocr", "conll", "conllu", "crfsuite")
SYNONYMS = {"tsv": "csv", "svm": "libsvm", "svmlight": "libsvm", "xc": "libsvm"}
_NOT_DATA_SETS = {
    ".uai": "holds scores, not examples; read it with read_uai",
    ".zip": "is an archive; unpack it first",
    **dict.fromkeys([".xls", ".xlsx", ".ods"], "is a workbook; save the sheet as 'CSV UTF-8'"),
}
_HEAD_LINES = 300
_CRFSUITE_ITEM = re.compile(r"[^=]+=.*|.+:[-+]?[\d.]+(?:[eE][-+]?\d+)?")


def infer_format(path: Path, encoding: str | None, is_table: bool, schema: Schema | None) -> str:
    suffix = uncompressed_name(path).suffix.lower()
    if suffix in _NOT_DATA_SETS:
        raise ValueError(f"{path}: {_NOT_DATA_SETS[suffix]}")
    named = SYNONYMS.get(suffix[1:], suffix[1:])
    trained_on = (schema or {}).get("format")
    if named in ("conllu", "crfsuite"):
        # Training may have taken such a file for columns, and a test file must follow it.
        as_columns = named == "crfsuite" or _has_conllu_width(schema)
        return "conll" if trained_on == "conll" and as_columns else named
    # A table of tokens is often named .tsv.
    if named == "csv" and trained_on in ("conll", "conllu", "crfsuite"):
        named = "conll"
    if named in FORMATS and named not in ("libsvm", "conll"):
        return named
    head = _head(path, encoding)
    tagged = _tagged_format(head, schema)
    if named == "conll" or trained_on == "crfsuite":
        return tagged or "conll"
    if re.search(r"(?im)^[^#\n]*\bqid:", head):
        return "svmhmm"
    if named == "libsvm":
        return named
    if re.search(r"(?im)^\s*@attribute\s", head):
        return "arff"
    if is_table:
        return "csv"
    lines = [line.split() for line in head.splitlines()]
    if _mostly_pairs(lines) and not (tagged and head[0].isalpha() and "\t" in head):
        return "libsvm"
    if any(len(line) == OCR_FIELDS and line[1].isalpha() and line[0].isdigit() for line in lines):
        return "ocr"
    if schema is not None and trained_on and "columns" in schema:
        return "csv"
    if tagged:
        return tagged
    if trained_on:
        return "conll" if trained_on == "conllu" else trained_on
    if [] in lines and all(len(line) != 1 for line in lines):
        return "conll"
    raise ValueError(
        f"{path}: cannot tell the format; give format ({', '.join(FORMATS)}), "
        "and labels for a table"
    )


def other_than_columns(path: Path, encoding: str | None) -> str | None:
    """The format of a file that is CoNLL-U or CRFsuite's, though it could pass for columns."""
    return _tagged_format(_head(path, encoding), None)


def _head(path: Path, encoding: str | None) -> str:
    with open_text(path, encoding) as stream:
        if not (head := "".join(islice(stream, _HEAD_LINES)).strip()):
            raise ValueError("no rows")
        return head


def _has_conllu_width(schema: Schema | None) -> bool:
    return (schema or {}).get("token_columns") == CONLLU_FIELDS - 1


def _tagged_format(head: str, schema: Schema | None) -> str | None:
    trained_on = (schema or {}).get("format")
    if trained_on == "crfsuite":
        return trained_on
    if _has_conllu_width(schema):
        return None
    rows = [re.split(r"[ \t]+" if "\t" not in line else "\t", line) for line in head.splitlines()]
    rows = [row for row in rows if any(row)]
    words = [row for row in rows if not row[0].startswith("#")]
    numbered = sum(len(row) >= CONLLU_FIELDS and row[0].isdecimal() for row in words)
    if 2 * numbered > len(words) and ["1"] in [row[:1] for row in words[:2]]:
        heads = sum(len(row) > 6 and (row[6] == "_" or row[6].isdecimal()) for row in words)
        if 2 * heads > len(words):
            return "conllu"
    items = [item for row in rows for item in row[1:] if item]
    named = [item for item in items if _CRFSUITE_ITEM.fullmatch(item)]
    # Words with tags such as Case=Nom look alike, but then the first column varies the most.
    few_tags = len({row[0] for row in rows}) <= len(set(named))
    return "crfsuite" if schema is None and few_tags and 2 * len(named) > len(items) else None


def _mostly_pairs(lines: list[list[str]]) -> bool:
    """A time such as 10:30 looks like a pair too, so one such line is not enough."""
    tails = [line[1] for line in lines if len(line) > 1 and not line[0].startswith("#")]
    pairs = sum(re.match(r"\d+:[-+.\d]", tail) is not None for tail in tails)
    return pairs > 0 and 2 * pairs >= len(tails)
