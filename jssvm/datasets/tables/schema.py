"""What each column of a training table is for, written down so that other files can follow it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from jssvm.datasets.dataset import Schema
from jssvm.datasets.files import quote, quote_some, warn
from jssvm.datasets.tables.classes import label_classes
from jssvm.datasets.tables.identifiers import is_identifier
from jssvm.datasets.tables.table import (
    Table,
    column_numbers,
    require_columns,
    word_value,
)
from jssvm.datasets.tables.tags import tag_names
from jssvm.datasets.tables.text import FEWEST_ROWS, fit_terms
from jssvm.runtime import limits

IMPUTERS: dict[str, Any] = {"mean": np.mean, "median": np.median}
# Text is free if it is phrases that mostly occur once, or many values that nearly all do.
_PHRASE_WORDS, _ONCE_OF_PHRASES = 3, 0.5
_MANY_VALUES, _ONCE_OF_VALUES = 10, 0.9


@dataclass(frozen=True)
class Roles:
    """The options of `read` that concern a table's columns."""

    labels: Sequence[str] = ()
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    text: Sequence[str] = ()
    tags: str | None = None
    tag_separator: str | None = None
    id: str | None = None
    groups: str | None = None
    impute: str | None = None
    decimal: str | None = None
    partial: bool = False
    header: bool = True

    def under(self, schema: Schema | None) -> "Roles":
        """The roles in a later file. The schema decides all but `id`, `groups` and `partial`."""
        if schema is None:
            return self
        return Roles(
            labels=() if "tags" in schema else schema["label_names"],
            text=list(schema.get("text", ())),
            tags=schema.get("tags"),
            id=self.id or schema.get("id"),
            groups=self.groups,
            partial=self.partial,
            header=self.header and "unnamed_columns" not in schema,
        )

    def names(self, schema: Schema | None) -> list[str]:
        """The columns that a file is expected to have."""
        roles = self.under(schema)
        if not (roles.labels or roles.tags):
            raise ValueError(
                "no labels: name the label columns in labels, or one column in tags; for a text "
                "file with a token on each line, give tag_column"
            )
        return [*(schema["columns"] if schema else ()), *roles.labels, *roles.verbatim]

    @property
    def verbatim(self) -> list[str]:
        """The columns whose cells are neither numbers nor categories."""
        return [*self.text, *filter(None, (self.tags, self.id, self.groups))]

    def columns(self, table: Table) -> dict[str, list[int]]:
        """The columns in each role. A misspelt name is refused."""
        named = {"label": self.labels, "text": self.text, "ignored": self.ignore, "kept": self.keep}
        single = {"tags": self.tags, "id": self.id, "groups": self.groups}
        named |= {role: [name] if name else [] for role, name in single.items()}
        return {role: require_columns(table, names, role) for role, names in named.items()}


def infer_schema(table: Table, roles: Roles) -> Schema:
    found = roles.columns(table)
    labels, text, keep = found["label"], found["text"], found["kept"]
    taken = [*labels, *text, *found["tags"], *found["id"], *set(found["ignored"])]
    if len(set(taken)) < len(taken):
        raise ValueError(
            "a column is named twice in labels, ignore, text, tags and id; name it once"
        )
    # Rows that share an id are a group, so that column may have another role too.
    others = sorted(set(range(len(table.names))).difference(taken, found["groups"]))
    features = _feature_columns(table, others, keep)
    if not features and not text:
        raise ValueError("no features: every column is a label, an id or ignored")
    categories = {}
    for column in features:
        if not table.names[column]:
            raise ValueError(f"column {column + 1} has no name; give it one in the header")
        if _is_categorical(table, column):
            is_chosen = column in keep or column in table.nominal
            words = table.words[column] if is_chosen else _repeated_words(table, column)
            categories[table.names[column]] = words
            limits.CATEGORIES.check(len(words), f"column {quote(table.names[column])}: ")
    names = [table.names[column] for column in labels]
    if roles.tags:
        names = tag_names(table, found["tags"][0], roles.tag_separator)
    schema: Schema = {
        "task": "multilabel",
        "format": table.format,
        "n_labels": len(names),
        "label_names": names,
        "columns": [table.names[column] for column in features],
        "categories": categories,
        **{role: table.names[column] for role in ("tags", "id") for column in found[role]},
    }
    if classes := label_classes(table, labels):
        schema |= {"task": "multioutput", "classes": classes}
    if roles.tag_separator:
        schema["tag_separator"] = roles.tag_separator
    if not roles.header:
        schema["unnamed_columns"] = len(table.names)
    if text:
        schema["text"] = {table.names[column]: fit_terms(table, column) for column in text}
    if roles.impute:
        numeric = [column for column in features if table.names[column] not in categories]
        schema["fill"] = {table.names[i]: _fill_value(table, i, roles.impute) for i in numeric}
    return schema | {"n_features": len(feature_names(schema))}


def feature_names(schema: Schema) -> list[str]:
    categories, names = schema["categories"], []
    for name in schema["columns"]:
        names += [f"{name}={word}" for word in categories[name]] if name in categories else [name]
    for name, terms in schema.get("text", {}).items():
        names += [f"{name}:{term}" for term in terms["terms"]]
    return names


def is_free_text(table: Table, column: int) -> bool:
    """Whether values rarely repeat, but for the commonest, which may be such as "no comment"."""
    words, counts = table.words[column], _word_counts(table, column)
    once = np.sum(counts == 1) / max(counts.sum() - counts.max(), 1)
    if len(words) > 2 and np.median([len(word.split()) for word in words]) >= _PHRASE_WORDS:
        return once > _ONCE_OF_PHRASES
    return len(words) >= _MANY_VALUES and once > _ONCE_OF_VALUES


def _word_counts(table: Table, column: int) -> np.ndarray:
    codes = table.column(column)
    return np.bincount(codes[~np.isnan(codes)].astype(int), minlength=len(table.words[column]))


def _repeated_words(table: Table, column: int) -> list[str]:
    """The categories in 2 or more rows. A category in one row teaches nothing and may be secret."""
    words, counts = table.words[column], _word_counts(table, column)
    # A table of a few rows, as in a manual, is too short for two words to repeat.
    is_short = counts.sum() < 2 * FEWEST_ROWS
    return words if is_short else list(compress(words, counts >= FEWEST_ROWS))


def _is_categorical(table: Table, column: int) -> bool:
    values = set(map(word_value, table.words.get(column, [])))
    return None in values or (column in table.nominal and not values <= {0, 1})


def _feature_columns(table: Table, columns: list[int], keep: list[int]) -> list[int]:
    """Drops identifiers and free text, with a warning, since their values do not recur."""
    doubtful = [column for column in columns if column not in keep]
    ids = [column for column in doubtful if is_identifier(table, column)]
    if ids:
        names = quote_some([table.names[column] or f"column {column + 1}" for column in ids])
        warn(
            table.path,
            f"left out identifiers: {names}; name such a column in keep to make it a feature, or "
            "in id or ignore to silence this warning",
        )
    prose = [column for column in doubtful if column not in ids and _hardly_repeats(table, column)]
    for column in prose:
        warn(
            table.path,
            f"left out column {quote(table.names[column])}, whose text hardly repeats; name it in "
            "text to use its words, or in id or ignore to silence this warning",
        )
    return sorted(set(columns).difference(ids, prose))


def _hardly_repeats(table: Table, column: int) -> bool:
    if None not in map(word_value, table.words.get(column, [])):
        return False
    counts, declared = _word_counts(table, column), column in table.nominal
    # Two rows differ by chance too often for that to say anything, and so do a few declared words.
    all_differ = counts.max() == 1 and counts.sum() > (_MANY_VALUES if declared else 2)
    return all_differ or (not declared and is_free_text(table, column))


def _fill_value(table: Table, column: int, statistic: str) -> float:
    values = column_numbers(table, column)
    if not (present := np.isfinite(values)).any():
        raise ValueError(f"column {quote(table.names[column])} has no value; list it in ignore")
    return float(IMPUTERS[statistic](values[present]))
