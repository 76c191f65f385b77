"""`read`: choosing a file's reader, and checking that the options suit it."""

import csv
import os
from collections.abc import Callable, Iterable, Set
from pathlib import Path
from typing import Any, NamedTuple

from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.files import warn
from jssvm.datasets.formats.arff import read_arff
from jssvm.datasets.formats.conll import read_conll, read_conllu
from jssvm.datasets.formats.crfsuite import read_crfsuite
from jssvm.datasets.formats.csv import read_csv
from jssvm.datasets.formats.detection import FORMATS, SYNONYMS, infer_format, other_than_columns
from jssvm.datasets.formats.libsvm import read_libsvm, read_svmhmm
from jssvm.datasets.formats.ocr import read_ocr
from jssvm.datasets.tables.schema import IMPUTERS
from jssvm.datasets.tokens import TEMPLATES


class _Format(NamedTuple):
    read: Callable[..., Dataset]
    task: str
    needs: Set[str]  # the entries of a schema
    options: Set[str] = frozenset()


_TABLE_NEEDS = {"columns", "categories", "label_names", "n_features"}
_TABLE_OPTIONS = {"labels", "ignore", "text", "tags", "id", "groups", "impute", "partial"}
_READERS = {
    "arff": _Format(read_arff, "multilabel", _TABLE_NEEDS, _TABLE_OPTIONS),
    "csv": _Format(read_csv, "multilabel", _TABLE_NEEDS, _TABLE_OPTIONS | {"decimal"}),
    "libsvm": _Format(read_libsvm, "multilabel", {"n_features", "n_labels"}, {"index_base"}),
    "svmhmm": _Format(read_svmhmm, "chain", {"n_features"}, {"index_base"}),
    "ocr": _Format(read_ocr, "chain", {"n_features"}),
    "conll": _Format(read_conll, "chain", {"token_columns"}, {"features", "partial"}),
    "conllu": _Format(read_conllu, "chain", {"token_columns"}, {"features", "partial"}),
    "crfsuite": _Format(read_crfsuite, "chain", {"named_features"}),
}
_CHOICES: dict[str, tuple[Any, ...]] = {
    "index_base": (0, 1),
    "decimal": (".", ","),
    "impute": tuple(IMPUTERS),
    "partial": (True, False),
    "features": tuple(TEMPLATES),
}


def read(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    encoding: str | None = None,
    labels: str | os.PathLike[str] | Iterable[str] | None = None,
    tags: str | None = None,
    text: str | Iterable[str] | None = None,
    id: str | None = None,
    groups: str | None = None,
    ignore: str | Iterable[str] | None = None,
    impute: str | None = None,
    index_base: int | None = None,
    decimal: str | None = None,
    features: str | None = None,
    partial: bool | None = False,
    schema: Schema | None = None,
) -> Dataset:
    """Read a file of multi-label or sequence data: text, plain or as .gz, .bz2 or .xz.

    Args:
        path: The file.
        format: "arff", "csv" (also TSV), "libsvm" (also Extreme Classification), "svmhmm",
            "ocr", "conll", "conllu" or "crfsuite". By default it follows from the file's name
            or, for names such as `.txt` and `.dat`, from its first lines.
        encoding: Such as "latin-1", "cp1252" or "utf-16". By default UTF-8.
        labels: CSV and ARFF: the label columns, as a list or as one string with commas, in
            which a name that has a comma is in double quotes. For ARFF it may be the path of
            Mulan's XML file, and is not needed when that lies beside the file or @relation
            has MEKA's -C.
        tags: CSV and ARFF: in place of `labels`, a column that lists each row's labels.
        text: CSV and ARFF: columns of free text, given like `labels`. Their words become
            tf-idf features, and X is sparse.
        id: CSV and ARFF: a column that is no feature, and is returned as `ids`.
        groups: CSV and ARFF: the same, returned as `groups`. A schema does not remember it.
        ignore: CSV and ARFF: columns to leave out, given like `labels`.
        impute: CSV and ARFF: "mean" or "median", the training column's statistic that fills
            a missing number. A missing category then sets no feature. By default both are errors.
        index_base: LIBSVM and SVM^hmm: the first feature's index. By default 0 if the file
            uses index 0, else 1.
        decimal: CSV: "." or ",". Needed only when the numbers do not show which it is.
        features: CoNLL and CoNLL-U: "window" (the default) for `window_features`, or "token"
            for `token_features`.
        partial: CSV, ARFF, CoNLL and CoNLL-U: pass unknown labels on. In a table they are blank,
            ?, NA, or −1 where off is 0, and become −1. A tag is _ or ?, and becomes None.
        schema: The training set's `schema`, to read a test or prediction file with the same
            features and labels. It overrides `labels`, `tags`, `text`, `ignore`, `impute` and
            `features`. If the file has no labels, Y is None.

    Raises:
        ValueError: The file or an option is wrong. The message names the place and the fix.
        OSError: The file cannot be opened.
    """
    path = Path(path).expanduser()
    given: dict[str, Any] = {
        "labels": _names(labels),
        "ignore": _names(ignore),
        "text": _names(text),
    }
    given |= {"tags": tags, "id": id, "groups": groups, "impute": impute, "features": features}
    given |= {"index_base": index_base, "decimal": decimal, "partial": partial or None}
    options = {name: value for name, value in given.items() if value is not None}
    _check_options(path, options)
    if schema is not None and not (isinstance(schema, dict) and "task" in schema):
        raise ValueError(f"{path}: schema must be the schema of the training Dataset")
    if format is None:
        chosen = infer_format(path, encoding, labels is not None or tags is not None, schema)
    else:
        chosen = SYNONYMS.get(format.lower(), format.lower())
        if chosen not in FORMATS:
            raise ValueError(f"{path}: unknown format {format!r}; use {', '.join(FORMATS)}")
        # A pipe can be read only once.
        doubtful = chosen == "conll" and schema is None and path.is_file()
        if doubtful and (other := other_than_columns(path, encoding)):
            warn(path, f"read as columns with the tag last, but looks like format {other}")
    if schema is not None:
        _check_schema(path, chosen, schema)
    for name in sorted(options.keys() - _READERS[chosen].options):
        raise ValueError(f"{path}: {name} does not apply to the {chosen} format; leave it out")
    return _READERS[chosen].read(path, encoding=encoding, schema=schema, **options)


def _names(names: str | os.PathLike[str] | Iterable[str] | None) -> list[str] | None:
    if names is None:
        return None
    if isinstance(names, os.PathLike):
        return [os.fspath(names)]
    if isinstance(names, str):
        cells = next(csv.reader([" ".join(names.splitlines())], skipinitialspace=True), [])
        return [name.strip() for name in cells if name.strip()] or None
    if not isinstance(names, Iterable):
        raise ValueError(f"labels, text and ignore take the names of columns, not {names!r}")
    return [str(name) for name in names] or None


def _check_options(path: Path, options: dict[str, Any]) -> None:
    """Not `runtime.options`, which would import JAX to read a file."""
    for name, value in options.items():
        if name in _CHOICES and value not in _CHOICES[name]:
            wanted = " or ".join(map(repr, _CHOICES[name]))
            raise ValueError(f"{path}: {name} must be {wanted}, not {value!r}")
        if name in ("tags", "id", "groups") and not (value and isinstance(value, str)):
            raise ValueError(f"{path}: {name} must be the name of one column, not {value!r}")
    if {"labels", "tags"} <= options.keys():
        raise ValueError(f"{path}: give either labels or tags")


def _check_schema(path: Path, format: str, schema: Schema) -> None:
    _, task, needs, _ = _READERS[format]
    if schema["task"] != task:
        raise ValueError(
            f"{path}: the {format} format holds {task} data, but training was on "
            f"{schema['task']} data; give a file like the training file"
        )
    if (
        not needs <= schema.keys()
        # Positions would not say which index is which category or word.
        or (format == "libsvm" and (schema.get("categories") or "text" in schema))
        or (format == "conllu" and schema["token_columns"] != 1)
    ):
        trained_on = schema.get("format", "data without column names")
        raise ValueError(
            f"{path}: a file in the {format} format cannot be lined up with training on "
            f"{trained_on}; give a file like the training file"
        )
