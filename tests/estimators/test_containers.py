"""Tables of other libraries, generators, empty examples, and scikit-learn's view of sequences."""

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from sklearn.base import clone, is_classifier
from sklearn.model_selection import cross_val_predict
from sklearn.utils import get_tags

from jssvm.estimators import ChainCRF, ChainSSVM, GraphSSVM, MulticlassSVM, MultiLabelSSVM
from tests.estimators.samples import DATA, chains, fitted, graphs, same, table

TABLES = {
    "pandas": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "polars": pl.DataFrame,
    "pyarrow": pa.table,
}


@pytest.mark.parametrize("library", TABLES)
def test_a_table_as_labels_and_as_known(library):
    (X, Y), make = table(), TABLES[library]
    model = MultiLabelSSVM(C=10.0).fit(X, make(dict(zip("uvw", Y.T.tolist(), strict=True))))
    np.testing.assert_allclose(model.coef_, fitted(MultiLabelSSVM).coef_, atol=1e-5)
    assert model.label_names_ == list("uvw")
    assert model.score(X, make({"w": Y[:, 2], "u": Y[:, 0], "v": Y[:, 1]})) == model.score(X, Y)
    known = make({"w": [True, None] * 16, "u": [None, 0] * 16})
    expected = model.predict(X, known=[[-1, -1, 1], [0, -1, -1]] * 16)
    assert np.array_equal(model.predict(X, known=known), expected)
    assert not np.array_equal(model.predict(X), expected)


@pytest.mark.parametrize("library", TABLES)
def test_a_table_or_its_column_as_the_labels_of_sequences(library):
    (X, y), model, make = chains(), fitted(ChainSSVM), TABLES[library]
    column = make({"tags": [row.tolist() for row in y]})["tags"]
    assert model.score(X, column) == model.score(X, y)
    pairs, known = [X[2], X[6]], [[None, "O"], ["I-X", None]]
    expected = model.predict(pairs, known=known)
    assert expected[0][1] == "O" and expected[1][0] == "I-X"
    steps = make({"first": [None, "I-X"], "second": ["O", None]})
    cells = [make({"tags": row})["tags"] for row in known]
    for given in (steps, cells, make({"tags": known})["tags"]):
        assert same(model.predict(pairs, known=given), expected)


def test_pandas_na_is_a_free_label():
    model, X = fitted(MultiLabelSSVM), table()[0]
    expected = model.predict(X, known=[[-1, 1, -1]] * 32)
    assert np.array_equal(model.predict(X, known=[[pd.NA, 1, None]] * 32), expected)
    model, X = fitted(ChainSSVM), chains()[0][2:3]
    assert same(model.predict(X, known=[[pd.NA, "O"]]), model.predict(X, known=[[None, "O"]]))


@pytest.mark.parametrize("kind", [*DATA, MulticlassSVM])
def test_generators(kind):
    X, y = DATA[kind]() if kind in DATA else (table()[0], table()[1].sum(axis=1))
    model, expected = kind(C=10.0).fit(iter(X), (row for row in y)), kind(C=10.0).fit(X, y)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-5)
    assert same(model.predict(iter(X), known=iter(y)), y)
    assert model.score(iter(X), iter(y)) == expected.score(X, y)


@pytest.mark.parametrize(
    ("kind", "empty"),
    [
        (ChainSSVM, []),
        (ChainSSVM, np.zeros((0, 4))),
        (ChainSSVM, scipy.sparse.csr_array((0, 4))),
        (GraphSSVM, ([], [])),
    ],
)
def test_an_empty_example_gets_an_empty_answer(kind, empty):
    model, (X, y) = fitted(kind), DATA[kind]()
    batch = [X[0], empty, X[1]]
    for ask in (model.predict, model.predict_marginals, model.decision_function):
        first, nothing, last = ask(batch, known=[[None] * 4, [], [None] * 3])
        assert same([first, last], ask(X[:2])) and nothing.shape == (0, *first.shape[1:])
        assert [len(answer) for answer in ask([empty])] == [0]
    [(labels, score)] = model.predict_top_k(batch, 3)[1]
    assert len(labels) == 0 and score == 0
    assert model.score(batch, [y[0], [], y[1]]) == model.score(X[:2], y[:2])


def test_an_empty_sentence_among_named_features_and_one_flat_list_of_dicts():
    _, y = chains()
    X = [[{"word": str(tag)} for tag in row] for row in y]
    model = ChainSSVM(C=100.0).fit(X, y)
    assert same(model.predict([[], X[0], []]), [[], y[0], []]) and same(model.predict([[]]), [[]])
    for call in (lambda: model.predict(X[0]), lambda: ChainSSVM(C=100.0).fit(X[0], y[0])):
        with pytest.raises(ValueError, match="one dict: X must be a list of sequences"):
            call()


def test_cross_val_predict_takes_sequences_of_different_lengths():
    (X, y), model = chains(), ChainSSVM(C=10.0)
    folds = [([1, 3, 5, 7], [6, 0, 2, 4]), ([0, 2, 4, 6], [1, 3, 5, 7])]
    found = cross_val_predict(model, X, y, cv=folds)
    for train, test in folds:
        fold = clone(model).fit([X[i] for i in train], [y[i] for i in train])
        assert same(found[test], fold.predict([X[i] for i in test]))


def test_answers_are_lists_to_numpy_and_jax():
    model, (X, _) = fitted(GraphSSVM), graphs()
    pairs, triples = model.predict([X[2], X[6]]), model.predict([X[1], X[5]])
    assert np.shape(pairs) == (2, 2) and np.concatenate(pairs).shape == (4,)
    assert np.concatenate([pairs, pairs]).shape == (4, 2)
    assert same(np.concatenate([pairs, triples]), pairs + triples)
    assert jax.tree.map(len, triples) == [3, 3]


@pytest.mark.parametrize("kind", [ChainSSVM, ChainCRF, GraphSSVM])
def test_tags_say_that_x_is_no_matrix_and_y_is_required(kind):
    tags = get_tags(kind())
    assert tags.target_tags.required and not tags.target_tags.single_output
    assert tags.input_tags.three_d_array and not tags.input_tags.two_d_array
    assert not is_classifier(kind())  # or scikit-learn would stratify folds by y
