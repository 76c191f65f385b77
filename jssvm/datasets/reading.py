"""`read`: choosing a file's reader, and checking that the options suit it."""

import csv
import os
from collections.abc import Callable, Iterable, Iterator, Set
from itertools import chain, islice
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.files import open_bytes, open_text, warn
from jssvm.datasets.formats.arff import read_arff
from jssvm.datasets.formats.conll import read_conll
from jssvm.datasets.formats.conllu import read_conllu
from jssvm.datasets.formats.crfsuite import read_crfsuite
from jssvm.datasets.formats.csv import read_csv
from jssvm.datasets.formats.detection import (
    FORMATS,
    HEAD_LINES,
    SYNONYMS,
    infer_format,
    named_format,
    tagged_format,
)
from jssvm.datasets.formats.fasttext import read_fasttext
from jssvm.datasets.formats.libsvm import read_libsvm, read_svmhmm
from jssvm.datasets.formats.lines import read_lines
from jssvm.datasets.formats.ocr import read_ocr
from jssvm.datasets.formats.records import read_frame, read_jsonl, read_parquet
from jssvm.datasets.formats.workbook import read_workbook
from jssvm.datasets.tables.schema import IMPUTERS
from jssvm.datasets.tokens import TEMPLATES

if TYPE_CHECKING:
    from pandas import DataFrame


class _Format(NamedTuple):
    read: Callable[..., Dataset]  # takes the path, the open file, a schema or None, and options
    needs: dict[str, set[str]]  # for each task that it can hold, the entries of a schema
    options: Set[str] = frozenset()


_COLUMNS = {"columns", "categories", "label_names", "n_features"}
_TABLE = {"multilabel": _COLUMNS, "multioutput": _COLUMNS | {"classes"}}
_TOKENS = {"chain": {"token_columns"}}
_ROLES = {"labels", "tags", "text", "id", "groups", "ignore", "keep"}
_OF_TABLES = _ROLES | {"tag_separator", "impute", "partial"}
_OF_TOKENS = {"word_column", "tag_column", "features", "partial"}
_READERS = {
    "csv": _Format(read_csv, _TABLE, _OF_TABLES | {"decimal", "header"}),
    "xlsx": _Format(read_workbook, _TABLE, _OF_TABLES | {"decimal", "header", "sheet"}),
    "parquet": _Format(read_parquet, _TABLE | _TOKENS, _OF_TABLES | {"decimal", "features"}),
    "jsonl": _Format(read_jsonl, _TABLE | _TOKENS, _OF_TABLES | {"decimal", "features"}),
    "arff": _Format(read_arff, _TABLE, _OF_TABLES),
    "fasttext": _Format(read_fasttext, {"multilabel": {"text", "tags"}}),
    "libsvm": _Format(read_libsvm, {"multilabel": {"n_features", "n_labels"}}, {"index_base"}),
    "svmhmm": _Format(read_svmhmm, {"chain": {"n_features"}}, {"index_base"}),
    "ocr": _Format(read_ocr, {"chain": {"n_features"}}),
    "conll": _Format(read_conll, _TOKENS, _OF_TOKENS),
    "conllu": _Format(read_conllu, _TOKENS, _OF_TOKENS),
    "crfsuite": _Format(read_crfsuite, {"chain": {"named_features"}}),
    "text": _Format(read_lines, _TOKENS),
}
_READERS["data frame"] = _READERS["parquet"]._replace(read=read_frame)
_BINARY = ("xlsx", "parquet")
_CHOICES: dict[str, tuple[Any, ...]] = {
    "index_base": (0, 1),
    "decimal": (".", ","),
    "impute": tuple(IMPUTERS),
    "partial": (True, False),
    "header": (True, False),
    "features": (*TEMPLATES, "auto"),
}


def read(
    path: "str | os.PathLike[str] | DataFrame",
    *,
    format: str | None = None,
    encoding: str | None = None,
    labels: str | os.PathLike[str] | Iterable[str] | None = None,
    tags: str | None = None,
    tag_separator: str | None = None,
    text: str | Iterable[str] | None = None,
    id: str | None = None,
    groups: str | None = None,
    ignore: str | Iterable[str] | None = None,
    keep: str | Iterable[str] | None = None,
    impute: str | None = None,
    header: bool | None = True,
    sheet: str | None = None,
    index_base: int | None = None,
    decimal: str | None = None,
    word_column: int | None = None,
    tag_column: int | None = None,
    features: str | None = None,
    partial: bool | None = False,
    schema: Schema | None = None,
) -> Dataset:
    """Read a file of multi-label, multi-output or sequence data.

    The file may be compressed as `.gz`, `.bz2` or `.xz`. A *table* is a CSV, TSV, Excel, Parquet,
    JSON Lines or ARFF file. Parquet and JSON Lines may instead hold *sentences*: lists of tokens
    with their tags, or texts with character spans. docs/data.md describes every format.

    Args:
        path: The file to read, or a pandas data frame, which is read as a Parquet file is.
        format: "csv" (also for TSV), "xlsx", "parquet", "jsonl", "arff", "fasttext", "libsvm"
            (also for Extreme Classification), "svmhmm", "ocr", "conll", "conllu", "crfsuite" or
            "text" (a sentence on each line, to predict from). By default the format is inferred
            from the file's name or, for names such as `.txt`, from its first lines.
        encoding: The text encoding, such as "latin-1" or "utf-16". The default is UTF-8.
        labels: A table's label columns, as a list of names or as one string "a,b". In the string,
            put a name that has a comma in double quotes. If a column holds classes and not just
            on and off, the task is "multioutput". For ARFF, give the path of Mulan's XML file, or
            nothing if that file lies beside the data or `@relation` has MEKA's `-C`.
        tags: In place of `labels`, one column that lists the labels of each row. For sentences,
            the key that holds the tags or spans.
        tag_separator: The mark between the labels in `tags`. By default it is `,`, `;` or `|`.
        text: A table's columns of free text, given like `labels`. Their words become tf-idf
            features, and `X` is sparse. For sentences, the key that holds the tokens or the text.
        id: A column that is returned as `ids`, and is not a feature.
        groups: A column that is returned as `groups`, and is not a feature. The schema does not
            remember it.
        ignore: The columns to leave out, given like `labels`.
        keep: The columns to use as features even if they look like identifiers. They also keep
            the categories that occur in only one row.
        impute: "mean" or "median", to fill a missing number with that statistic of the training
            column. A missing category then sets no feature. By default both are errors.
        header: False if a CSV or Excel file has no header. Its columns are then "1", "2" and so on.
        sheet: The name of a workbook's sheet. It is needed only if several have the columns.
        index_base: The index of the first feature in a LIBSVM or SVM^hmm file. By default it is 0
            if the file uses index 0, and otherwise 1.
        decimal: A table's decimal mark, "." or ",". By default it is inferred from the numbers.
        word_column: The column of the words in a token file, counted from 1. By default it is
            inferred, and an ambiguous file is refused.
        tag_column: The column of the tags, in the same way.
        features: The features of tokens: "window" for `window_features`, or "token" for
            `token_features`. The default is "token" for texts with spans, and otherwise "window".
            "auto" chooses "window" if the file has parts of speech and chunks cover most tokens,
            and otherwise "token". "auto" may be given for a file of any kind.
        partial: Whether some labels are unknown. In a table, a blank, `?`, `NA`, or −1 where off
            is written 0, then becomes −1. Among tags, `_`, `?` and null become None.
        schema: The `schema` of the training set, to give this file the same features and labels.
            It overrides `features` and the options that choose and encode a table's columns.

    Returns:
        The data. With a `schema`, its `Y` is None if the file has no labels.

    Raises:
        ValueError: The file or an option is wrong. The message says where, and what to do.
        OSError: The file cannot be opened.
    """
    frame = path if hasattr(path, "reset_index") else None
    path = Path(path).expanduser() if frame is None else Path("the data frame")
    lists = {"labels": labels, "ignore": ignore, "keep": keep, "text": text}
    given: dict[str, Any] = {name: _names(value) for name, value in lists.items()}
    given |= {"tags": tags, "tag_separator": tag_separator, "id": id, "groups": groups}
    given |= {"impute": impute, "features": features, "index_base": index_base, "decimal": decimal}
    given |= {"word_column": word_column, "tag_column": tag_column, "sheet": sheet}
    given |= {"partial": partial or None, "header": None if header is True else header}
    options = {name: value for name, value in given.items() if value is not None}
    _check_options(path, options)
    if schema is not None and not (isinstance(schema, dict) and "task" in schema):
        raise ValueError(f"{path}: schema must be the schema of the training Dataset")
    if frame is not None:
        return _read_as("data frame", path, frame, schema, options)
    chosen = named_format(path) if format is None else SYNONYMS.get(format.lower(), format.lower())
    if format is not None and chosen not in FORMATS:
        raise ValueError(f"{path}: unknown format {format!r}; use {', '.join(FORMATS)}")
    if chosen in _BINARY:
        with open_bytes(path) as content:
            return _read_as(chosen, path, content, schema, options)
    with open_text(path, encoding) as stream:
        head = list(islice(stream, HEAD_LINES))
        if format is None:
            chosen = infer_format(chosen, head, options.keys(), schema)
        elif (
            chosen == "conll"
            and not (schema or tag_column)
            and (other := tagged_format(head, None))
        ):
            warn(
                path, f"read as columns, but looks like format {other}; if so, give format={other}"
            )
        return _read_as(chosen, path, chain(head, stream), schema, options)


def _read_as(
    format: str,
    path: Path,
    source: "Iterator[str] | BinaryIO | DataFrame",
    schema: Schema | None,
    options: dict[str, Any],
) -> Dataset:
    if schema is not None:
        _check_schema(format, schema)
    if options.get("features") == "auto" and "features" not in _READERS[format].options:
        del options["features"]
    for name in sorted(options.keys() - _READERS[format].options):
        raise ValueError(f"{name} does not apply to the {format} format; leave it out")
    return _READERS[format].read(path, source, schema, **options)


def _names(names: str | os.PathLike[str] | Iterable[str] | None) -> list[str] | None:
    if names is None:
        return None
    if isinstance(names, os.PathLike):
        return [os.fspath(names)]
    if isinstance(names, str):
        cells = next(csv.reader([" ".join(names.splitlines())], skipinitialspace=True), [])
        return [name.strip() for name in cells if name.strip()] or None
    if not isinstance(names, Iterable):
        raise ValueError(f"labels, text, ignore and keep take the names of columns, not {names!r}")
    return [str(name) for name in names] or None


def _check_options(path: Path, options: dict[str, Any]) -> None:
    """This does not use `runtime.options`, since reading a file should not import JAX."""
    for name, value in options.items():
        if name in _CHOICES and value not in _CHOICES[name]:
            wanted = " or ".join(map(repr, _CHOICES[name]))
            raise ValueError(f"{path}: {name} must be {wanted}, not {value!r}")
        if name in ("tags", "id", "groups") and not (value and isinstance(value, str)):
            raise ValueError(f"{path}: {name} must be the name of one column, not {value!r}")
        if name in ("tag_separator", "sheet") and not (value and isinstance(value, str)):
            raise ValueError(f"{path}: {name} must be text, not {value!r}")
        if name.endswith("_column") and not (isinstance(value, Integral) and int(value) > 0):
            raise ValueError(f"{path}: {name} must be a whole number from 1 up, not {value!r}")
    if {"labels", "tags"} <= options.keys():
        raise ValueError(f"{path}: give either labels or tags, not both")
    if {"labels", "tag_separator"} <= options.keys():
        raise ValueError(f"{path}: tag_separator goes with tags, not with labels")
    if options.get("word_column", 0) == options.get("tag_column"):
        raise ValueError(f"{path}: word_column and tag_column must differ")


def _check_schema(format: str, schema: Schema) -> None:
    needs = _READERS[format].needs
    if schema["task"] not in needs:
        raise ValueError(
            f"the {format} format holds {min(needs)} data, but training was on "
            f"{schema['task']} data; give a file like the training file"
        )
    if format == "text" and (width := schema.get("token_columns", 1)) > 1:
        raise ValueError(
            f"plain text has only words, and training had {width} columns for each token, such as "
            "its part of speech; give a file of such columns, or train on the words alone"
        )
    if (
        not needs[schema["task"]] <= schema.keys()
        # Positions would not say which index is which category or word.
        or (format == "libsvm" and (schema.get("categories") or "text" in schema))
        # Only a file of columns gives a part of speech beside each word.
        or (format != "conll" and schema.get("token_columns", 1) != 1)
    ):
        trained_on = schema.get("format", "data without column names")
        raise ValueError(
            f"a file in the {format} format cannot be lined up with training on "
            f"{trained_on}; give a file like the training file"
        )
