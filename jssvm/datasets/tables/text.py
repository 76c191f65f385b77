"""A column of free text as tf-idf features, with its vocabulary kept as plain JSON."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from jssvm.datasets.dataset import Schema
from jssvm.datasets.files import quote
from jssvm.datasets.tables.table import Table
from jssvm.datasets.words import terms

if TYPE_CHECKING:
    from sklearn.feature_extraction.text import TfidfVectorizer

# A word of one row teaches nothing, and may be a password that the saved model would give away.
FEWEST_ROWS = 2
# By the name in a schema. A schema without a name was made with scikit-learn's tokeniser.
_TOKENISERS = {"unicode": terms, None: "word"}


def fit_terms(table: Table, column: int) -> Schema:
    """The column's words, the inverse document frequency of each, and the tokeniser's name."""
    tokeniser = "unicode"
    try:
        fitted = _vectorizer(tokeniser).fit(table.texts(column))
    except ValueError:
        raise ValueError(
            f"column {quote(table.names[column])} has no word that occurs in {FEWEST_ROWS} or "
            "more rows; add rows, or leave it out of text"
        ) from None
    words = fitted.get_feature_names_out().tolist()
    return {"terms": words, "idf": fitted.idf_.tolist(), "tokeniser": tokeniser}


def tf_idf(table: Table, column: int, fitted: Schema) -> sparse.csr_matrix:
    """[n, terms], with rows of length 1."""
    vectorizer = _vectorizer(fitted.get("tokeniser"), fitted["terms"])
    vectorizer.idf_ = np.array(fitted["idf"])
    return vectorizer.transform(table.texts(column))


def _vectorizer(tokeniser: str | None, vocabulary: list[str] | None = None) -> "TfidfVectorizer":
    from sklearn.feature_extraction.text import TfidfVectorizer

    if tokeniser not in _TOKENISERS:
        raise ValueError(f"training used the unknown tokeniser {tokeniser!r}; upgrade jssvm")
    return TfidfVectorizer(
        analyzer=_TOKENISERS[tokeniser],
        min_df=FEWEST_ROWS,
        sublinear_tf=True,
        vocabulary=vocabulary,
    )
