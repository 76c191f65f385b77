"""Telling a file's format from its name and its first lines."""

import re
from collections import Counter
from collections.abc import Set
from pathlib import Path

from jssvm.datasets.dataset import Schema
from jssvm.datasets.files import uncompressed_name
from jssvm.datasets.formats.conll import with_tabs
from jssvm.datasets.formats.conllu import CONLLU_FIELDS
from jssvm.datasets.formats.fasttext import LABEL
from jssvm.datasets.formats.ocr import OCR_FIELDS

FORMATS = (
    *("csv", "xlsx", "parquet", "jsonl", "arff", "fasttext", "libsvm"),
    *("svmhmm", "ocr", "conll", "conllu", "crfsuite", "text"),
)
SYNONYMS = {
    "tsv": "csv",
    "pq": "parquet",
    **dict.fromkeys(["xls", "xlsm", "xlsb", "ods"], "xlsx"),
    **dict.fromkeys(["json", "ndjson"], "jsonl"),
    **dict.fromkeys(["svm", "svmlight", "xc"], "libsvm"),
    **dict.fromkeys(["iob", "iob2", "bio", "bmes"], "conll"),
}
_NOT_DATA_SETS = {
    ".uai": "holds scores, not examples; read it with read_uai",
    ".zip": "is an archive; unpack it first",
}
HEAD_LINES = 300  # several sentences, and the attributes of most ARFF files
_CRFSUITE_ITEM = re.compile(r"[^=]+=.*|.+:[-+]?[\d.]+(?:[eE][-+]?\d+)?")
_CHUNK_TAG = re.compile(r"(?<!\S)(?:O|[BIMES]-\S+)(?!\S)")
_ENDS_IN_TAG = re.compile(rf"{_CHUNK_TAG.pattern}$")
_EVEN_SHARE = 0.8  # at least this share of a token file's lines have the same number of fields
_EVEN_BY_CHANCE = 10  # fewer sentences than this may have the same number of words by chance


def named_format(path: Path) -> str:
    """The format that the file's name suggests, or else its suffix."""
    suffix = uncompressed_name(path).suffix.lower()
    if suffix in _NOT_DATA_SETS:
        raise ValueError(f"{path}: {_NOT_DATA_SETS[suffix]}")
    return SYNONYMS.get(suffix[1:], suffix[1:])


def infer_format(named: str, head: list[str], options: Set[str], schema: Schema | None) -> str:
    """A text file's format, from its `named_format`, its first lines and `read`'s options."""
    trained = schema or {}
    trained_on = trained.get("format")
    is_table = bool(options & {"labels", "tags"}) or "columns" in trained
    is_tagger = bool({*options, *trained} & {"word_column", "tag_column", "token_columns"})
    is_tagger |= trained_on == "crfsuite"
    if named in ("conllu", "crfsuite"):
        # Training may have taken such a file for columns, and a test file must follow it.
        as_columns = named == "crfsuite" or _has_conllu_width(schema)
        return "conll" if trained_on == "conll" and as_columns else named
    named = "" if named == "text" else named  # a name such as train.text says no more than .txt
    # Tokens, and fastText's lines, are often in a file named .tsv or .csv.
    is_certain = is_table if named == "csv" else named not in ("libsvm", "conll")
    if named in FORMATS and is_certain:
        return named
    if not (text := "".join(head).strip("\n").rstrip()):
        raise ValueError("no rows")
    lines = text.split("\n")
    tagged = tagged_format(lines, schema)
    filled = [line for line in lines if line.strip()]
    if 2 * sum(LABEL.search(line) is not None for line in filled) >= len(filled):
        return "fasttext"
    if named == "csv":
        return tagged or "conll" if is_tagger or _has_tokens(with_tabs(lines), "\t") else named
    if re.match(r'\s*\[?\s*\{\s*"[^\n]*":', text):
        return "jsonl"
    may_be_text = named not in FORMATS and not (tagged or options & {"word_column", "tag_column"})
    if may_be_text and "token_columns" in trained and _are_sentences(filled, trained):
        return "text"
    if named == "conll" or trained_on == "crfsuite":
        return tagged or "conll"
    if re.search(r"(?im)^[^#\n]*\bqid:", text):
        return "svmhmm"
    if named == "libsvm":
        return named
    if re.search(r"(?im)^\s*@attribute\s", text):
        return "arff"
    if options & {"labels", "tags"}:
        return "csv"
    rows = [line.split() for line in lines]
    if _mostly_pairs(rows) and not (tagged and text[0].isalpha() and "\t" in text):
        return "libsvm"
    if any(len(row) == OCR_FIELDS and row[1].isalpha() and row[0].isdigit() for row in rows):
        return "ocr"
    if is_table and trained_on:
        return "fasttext" if trained_on == "fasttext" else "csv"
    if tagged or "token_columns" in trained:
        return tagged or "conll"
    if trained_on:
        return trained_on
    if is_tagger or _has_tokens(lines, "\t "):
        return "conll"
    raise ValueError(
        f"cannot tell the format; give format as one of {', '.join(FORMATS)}; a table needs labels"
    )


def _has_tokens(lines: list[str], separators: str) -> bool:
    """Whether lines have columns, and either chunk tags or blank lines between sentences."""
    filled = [line for line in lines if line.strip() and not line.startswith("# ")]
    if 2 * sum(not {*separators}.isdisjoint(line.rstrip()) for line in filled) <= len(filled):
        return False
    if 2 * sum(_CHUNK_TAG.search(line) is not None for line in filled) > len(filled):
        return True
    # A table may have blank lines too, but its rows tend to end in numbers, and to have no word
    # or else a header.
    numbers = [line.split()[-1].lstrip("-").isdecimal() for line in filled]
    starts_with_token = numbers[0] and any(map(str.isalpha, filled[0]))
    may_be_table = separators == "\t" and 2 * sum(numbers) >= len(filled) - 1
    may_be_table &= not starts_with_token
    return not all(map(str.strip, lines)) and not may_be_table


def _are_sentences(lines: list[str], schema: Schema) -> bool:
    """Whether each line is a sentence, and not the columns of one token."""
    lines = with_tabs([line.strip() for line in lines if not line.startswith("#")] or lines)
    if 2 * sum("\t" in line or bool(_ENDS_IN_TAG.search(line)) for line in lines) > len(lines):
        return False
    [(width, count)] = Counter(len(line.split()) for line in lines).most_common(1)
    if count < _EVEN_SHARE * len(lines):
        return True
    return width > schema.get("width", schema["token_columns"] + 1) and count < _EVEN_BY_CHANCE


def _has_conllu_width(schema: Schema | None) -> bool:
    return (schema or {}).get("token_columns") == CONLLU_FIELDS - 1


def tagged_format(lines: list[str], schema: Schema | None) -> str | None:
    """The format of lines that are CoNLL-U or CRFsuite's, though they could pass for columns."""
    trained_on = (schema or {}).get("format")
    if trained_on == "crfsuite":
        return trained_on
    if _has_conllu_width(schema):
        return None
    rows = [re.split(r"[ \t]+" if "\t" not in line else "\t", line.rstrip("\n")) for line in lines]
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


def _mostly_pairs(rows: list[list[str]]) -> bool:
    """Whether most lines have index:value pairs. One line is not enough, as 10:30 is a time."""
    tails = [row[1] for row in rows if len(row) > 1 and not row[0].startswith("#")]
    pairs = sum(re.match(r"\d+:[-+.\d]", tail) is not None for tail in tails)
    return pairs > 0 and 2 * pairs >= len(tails)
