"""`read`: choosing a file's format, and checking that the options suit it."""

import os
import re
from collections.abc import Callable, Iterable
from inspect import signature
from itertools import islice
from pathlib import Path

from jssvm.datasets.arff_format import read_arff
from jssvm.datasets.conll_format import read_conll, read_conllu
from jssvm.datasets.csv_format import read_csv
from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.files import open_text, uncompressed_name
from jssvm.datasets.libsvm_format import read_libsvm, read_svmhmm
from jssvm.datasets.ocr_format import OCR_FIELDS, read_ocr

_READERS: dict[str, Callable[..., Dataset]] = {
    "arff": read_arff,
    "csv": read_csv,
    "libsvm": read_libsvm,
    "svmhmm": read_svmhmm,
    "ocr": read_ocr,
    "conll": read_conll,
    "conllu": read_conllu,
}
_SYNONYMS = {"tsv": "csv", "svm": "libsvm", "svmlight": "libsvm", "xc": "libsvm"}
# The task of each format, and the entries that its reader needs in a schema.
_NEEDS = {
    "arff": ("multilabel", {"columns", "categories", "label_names", "n_features"}),
    "csv": ("multilabel", {"columns", "categories", "label_names", "n_features"}),
    "libsvm": ("multilabel", {"n_features", "n_labels"}),
    "svmhmm": ("chain", {"n_features"}),
    "ocr": ("chain", {"n_features"}),
    "conll": ("chain", {"token_columns"}),
    "conllu": ("chain", {"token_columns"}),
}
_NOT_DATA_SETS = {
    ".uai": "holds scores, not examples; read it with read_uai",
    ".zip": "is an archive; unpack it first",
    **dict.fromkeys([".xls", ".xlsx", ".ods"], "is a workbook; save the sheet as 'CSV UTF-8'"),
}
_HEAD_LINES = 300


def read(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    labels: str | os.PathLike[str] | Iterable[str] | None = None,
    ignore: str | Iterable[str] | None = None,
    index_base: int | None = None,
    decimal: str | None = None,
    schema: Schema | None = None,
) -> Dataset:
    """Read a file of multi-label or sequence data: UTF-8 text, plain or as .gz, .bz2 or .xz.

    Args:
        path: The file.
        format: "arff", "csv" (also TSV), "libsvm" (also Extreme Classification), "svmhmm",
            "ocr", "conll" or "conllu". By default it follows from the file's name or, for names
            such as `.txt` and `.dat`, from its first lines.
        labels: CSV and ARFF: the label columns, as a list or as one string with commas. For
            ARFF it may be the path of Mulan's XML file, and is not needed when that lies beside
            the file or @relation has MEKA's -C.
        ignore: CSV and ARFF: columns to leave out, given like `labels`.
        index_base: LIBSVM and SVM^hmm: the first feature's index. By default 0 if the file
            uses index 0, else 1.
        decimal: CSV: "." or ",". Needed only when the numbers do not show which it is.
        schema: The training set's `schema`, to read a test or prediction file with the same
            features and labels. It overrides `labels` and `ignore`. If the file has no labels,
            Y is None.

    Raises:
        ValueError: The file or an option is wrong. The message names the place and the fix.
        OSError: The file cannot be opened.
    """
    path = Path(path).expanduser()
    if index_base not in (None, 0, 1):
        raise ValueError(f"{path}: index_base must be 0 or 1, not {index_base!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"{path}: decimal must be '.' or ',', not {decimal!r}")
    if schema is not None and not (isinstance(schema, dict) and "task" in schema):
        raise ValueError(f"{path}: schema must be the schema of the training Dataset")
    if format is None:
        chosen = _infer_format(path, labels is not None, schema)
    else:
        chosen = _SYNONYMS.get(format.lower(), format.lower())
        if chosen not in _READERS:
            raise ValueError(f"{path}: unknown format {format!r}; use {', '.join(_READERS)}")
    if schema is not None:
        _check_schema(path, chosen, schema)
    given = {
        "labels": _names(labels),
        "ignore": _names(ignore),
        "index_base": index_base,
        "decimal": decimal,
    }
    options = {name: value for name, value in given.items() if value is not None}
    for name in options:
        if name not in signature(_READERS[chosen]).parameters:
            raise ValueError(f"{path}: {name} does not apply to the {chosen} format; leave it out")
    return _READERS[chosen](path, schema=schema, **options)


def _names(names: str | os.PathLike[str] | Iterable[str] | None) -> list[str] | None:
    if names is None:
        return None
    if isinstance(names, os.PathLike):
        return [os.fspath(names)]
    if isinstance(names, str):
        return [name.strip() for name in names.split(",") if name.strip()] or None
    if not isinstance(names, Iterable):
        raise ValueError(f"labels and ignore take the names of columns, not {names!r}")
    return [str(name) for name in names] or None


def _infer_format(path: Path, has_labels: bool, schema: Schema | None) -> str:
    suffix = uncompressed_name(path).suffix.lower()
    if suffix in _NOT_DATA_SETS:
        raise ValueError(f"{path}: {_NOT_DATA_SETS[suffix]}")
    named = _SYNONYMS.get(suffix[1:], suffix[1:])
    if named in _READERS and named != "libsvm":
        return named
    with open_text(path) as stream:
        head = "".join(islice(stream, _HEAD_LINES)).strip()
        if not head:
            raise ValueError("no rows")
        if re.search(r"(?im)^[^#\n]*\bqid:", head):
            return "svmhmm"
        if named == "libsvm":
            return named
        if re.search(r"(?im)^\s*@attribute\s", head):
            return "arff"
        lines = [line.split() for line in head.splitlines()]
        if has_labels:
            return "csv"
        if _mostly_pairs(lines):
            return "libsvm"
        if any(
            len(line) == OCR_FIELDS and line[1].isalpha() and line[0].isdigit() for line in lines
        ):
            return "ocr"
        if schema is not None and "format" in schema:
            return "csv" if "columns" in schema else schema["format"]
        if [] in lines and all(len(line) != 1 for line in lines):
            return "conll"
        raise ValueError(
            f"cannot tell the format; give format ({', '.join(_READERS)}), and labels for a table"
        )


def _mostly_pairs(lines: list[list[str]]) -> bool:
    """A time such as 10:30 looks like a pair too, so one such line is not enough."""
    tails = [line[1] for line in lines if len(line) > 1 and not line[0].startswith("#")]
    pairs = sum(re.match(r"\d+:[-+.\d]", tail) is not None for tail in tails)
    return pairs > 0 and 2 * pairs >= len(tails)


def _check_schema(path: Path, format: str, schema: Schema) -> None:
    task, entries = _NEEDS[format]
    if schema["task"] != task:
        raise ValueError(
            f"{path}: the {format} format holds {task} data, but training was on "
            f"{schema['task']} data; give a file like the training file"
        )
    # Positions would not say which index is which category.
    if not entries <= schema.keys() or (format == "libsvm" and schema.get("categories")):
        trained_on = schema.get("format", "data without column names")
        raise ValueError(
            f"{path}: a file in the {format} format cannot be lined up with training on "
            f"{trained_on}; give a file like the training file"
        )
