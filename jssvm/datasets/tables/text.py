"""A column of free text as tf-idf features, with its vocabulary kept as plain JSON."""

from typing import Any

import numpy as np

from jssvm.datasets.files import quote
from jssvm.datasets.tables.table import Table


def fit_terms(table: Table, column: int) -> dict[str, list[Any]]:
    """The column's words, and the inverse document frequency of each."""
    try:
        fitted = _vectorizer().fit(table.texts(column))
    except ValueError:
        raise ValueError(
            f"column {quote(table.names[column])} has no word of two or more letters; "
            "leave it out of text"
        ) from None
    return {"terms": fitted.get_feature_names_out().tolist(), "idf": fitted.idf_.tolist()}


def tf_idf(table: Table, column: int, terms: dict[str, list[Any]]) -> Any:
    """[n, terms] as CSR, with rows of length 1."""
    vectorizer = _vectorizer(terms["terms"])
    vectorizer.idf_ = np.array(terms["idf"])
    return vectorizer.transform(table.texts(column))


def _vectorizer(vocabulary: list[str] | None = None) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(sublinear_tf=True, vocabulary=vocabulary)
