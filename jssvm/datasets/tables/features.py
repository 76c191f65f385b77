"""From a table to features and labels, under a schema that other files can follow."""

from typing import Any

import numpy as np
from scipy import sparse

from jssvm.datasets.dataset import Dataset, Schema
from jssvm.datasets.files import quote, warn
from jssvm.datasets.tables.labels import read_labels
from jssvm.datasets.tables.schema import Roles, feature_names, infer_schema
from jssvm.datasets.tables.table import (
    Table,
    category_key,
    column_numbers,
    find_columns,
    require_columns,
)
from jssvm.datasets.tables.text import tf_idf
from jssvm.runtime import limits


def to_dataset(table: Table, roles: Roles, schema: Schema | None) -> Dataset:
    """Split a table as `roles` say or, given a schema, as the training file was."""
    is_training = schema is None
    schema = schema or infer_schema(table, roles)
    Y = read_labels(table, schema, required=is_training, partial=roles.partial)
    ids = None
    if name := roles.under(schema).id:
        # Only an id that was asked for must be there.
        [column] = require_columns(table, [name], "id") if roles.id else find_columns(table, [name])
        ids = None if column is None else table.texts(column)
    groups = None
    if roles.groups:
        [column] = require_columns(table, [roles.groups], "groups")
        if column in find_columns(table, [*schema["columns"], *roles.under(schema).labels]):
            raise ValueError(f"groups names {quote(roles.groups)}, which is a label or a feature")
        groups = table.texts(column)
    names = feature_names(schema), list(schema["label_names"])
    X = _features(table, schema, is_training)
    return Dataset(X, Y, schema["task"], *names, schema, ids=ids, groups=groups)


def _features(table: Table, schema: Schema, is_training: bool) -> Any:
    text, fill = schema.get("text", {}), schema.get("fill")
    is_sparse = sparse.issparse(table.cells) or bool(text)
    if not is_sparse:
        limits.DENSE_CELLS.check(len(table.lines) * schema["n_features"])
    blocks: list[Any] = []
    # Neighbouring columns that need no recoding are cut out together, which wide files need.
    unchanged: list[int] = []
    columns = require_columns(table, schema["columns"], "feature")
    for name, column in zip(schema["columns"], columns, strict=True):
        if name in schema["categories"]:
            block = _indicators(table, column, schema["categories"][name], fill is not None)
            if not is_training:
                _warn_of_other_words(table, column, block)
        elif table.words.get(column, ["0", "1"]) != ["0", "1"] or (
            fill and np.isnan(table.column(column)).any()
        ):
            block = _numbers(table, column, fill[name] if fill else np.nan)[:, None]
        else:
            unchanged.append(column)
            continue
        blocks += [_finite_columns(table, unchanged), block]
        unchanged = []
    blocks.append(_finite_columns(table, unchanged))
    for name, column in zip(text, require_columns(table, list(text), "text"), strict=True):
        blocks.append(tf_idf(table, column, text[name]))
    if is_sparse:
        return sparse.hstack(list(map(sparse.csc_matrix, blocks)), format="csc").tocsr()
    dense = [block.toarray() if sparse.issparse(block) else block for block in blocks]
    return np.ascontiguousarray(np.hstack(dense))


def _indicators(
    table: Table, column: int, categories: list[str], may_be_missing: bool
) -> sparse.csc_matrix:
    """One-hot encodes a column. OneHotEncoder can neither ignore case nor name an error's line."""
    missing = np.isnan(table.column(column))
    if missing.any() and not may_be_missing:
        raise _not_finite(table, int(missing.argmax()), column)
    words = table.texts(column)
    exact = {word: place for place, word in enumerate(categories)}
    alike = {category_key(word): place for word, place in exact.items()}
    found = {word: exact.get(word, alike.get(category_key(word), -1)) for word in set(words)}
    places = np.array([found[word] for word in words])
    rows = np.flatnonzero((places >= 0) & ~missing)
    shape = (len(words), len(categories))
    return sparse.csc_matrix((np.ones(len(rows)), (rows, places[rows])), shape=shape)


def _warn_of_other_words(table: Table, column: int, indicators: sparse.csc_matrix) -> None:
    is_other = (indicators.getnnz(axis=1) == 0) & ~np.isnan(table.column(column))
    for row in np.flatnonzero(is_other)[:1]:
        warn(
            table.path,
            f"{table.place(row, column)}: the model has no category "
            f"{quote(table.texts(column)[row])}, which training saw once or never, so it sets "
            "no feature",
        )


def _numbers(table: Table, column: int, fill: float) -> np.ndarray:
    numbers = np.where(np.isnan(table.column(column)), fill, column_numbers(table, column))
    for row in np.flatnonzero(~np.isfinite(numbers))[:1]:
        if np.isfinite(table.cells[row, column]):
            word = quote(table.texts(column)[row])
            raise ValueError(f"{table.place(row, column)}: expected a number, not {word}")
        raise _not_finite(table, row, column)
    return numbers


def _finite_columns(table: Table, columns: list[int]) -> Any:
    block = table.cells[:, columns]
    if not np.isfinite(block.data if sparse.issparse(block) else block).all():
        entries = sparse.coo_matrix(block)
        first = np.flatnonzero(~np.isfinite(entries.data))[0]
        raise _not_finite(table, entries.row[first], columns[entries.col[first]])
    return block


def _not_finite(table: Table, row: int, column: int) -> ValueError:
    if np.isnan(table.cells[row, column]):
        cause = "missing value or NaN; fill it in, remove the row, or train with impute=median"
    else:
        cause = "infinite value; replace it with a finite one or remove the row"
    return ValueError(f"{table.place(row, column)}: {cause}")
