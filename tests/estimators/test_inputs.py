"""The forms that users' data take, and the errors for wrong ones."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.exceptions import NotFittedError

from jssvm.estimators import ChainSSVM, GraphSSVM, MultiLabelSSVM
from jssvm.features import Fourier
from tests.estimators.samples import DATA, chains, fitted, graphs, same, table


@pytest.mark.parametrize(
    "form",
    [
        lambda X, Y: (X.tolist(), Y.astype(bool)),
        lambda X, Y: (scipy.sparse.coo_matrix(X), scipy.sparse.csr_array(Y.astype(float))),
        lambda X, Y: (pd.DataFrame(X, columns=list("abcd")), pd.DataFrame(Y).astype("Int8")),
    ],
)
def test_forms_of_a_table_give_one_model(form):
    model = MultiLabelSSVM(C=10.0).fit(*form(*table()))
    np.testing.assert_allclose(model.coef_, fitted(MultiLabelSSVM).coef_, atol=1e-5)


def test_predictions_have_the_type_of_the_training_labels():
    X, Y = table()
    assert MultiLabelSSVM(C=100.0).fit(X, Y > 0).predict(X).dtype == bool


def test_label_columns_are_matched_by_name():
    X, Y = table()
    X, Y = pd.DataFrame(X, columns=list("abcd")), pd.DataFrame(Y, columns=["u", "v", "w"])
    model = MultiLabelSSVM(C=100.0).fit(X, Y)
    assert model.feature_names_in_.tolist() == list("abcd") and model.label_names_ == list("uvw")
    assert model.score(X, Y[["w", "u", "v"]]) == model.score(X, Y) > 0.7
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[list("bacd")])


def test_labels_that_are_always_or_never_on():
    X, Y = table()
    Y[:, 0], Y[:, 1] = 1, 0
    model = MultiLabelSSVM(C=100.0).fit(X, Y)
    assert model.status_ == "converged" and (model.predict(X)[:, :2] == [1, 0]).all()


def test_sequences_as_data_frames_sparse_matrices_and_series():
    X, y = chains()
    expected = fitted(ChainSSVM).predict(X)
    frames = [pd.DataFrame(x, columns=list("abcd")) for x in X]
    labels = pd.Series([pd.Series(row) for row in y], index=range(5, 13))
    model = ChainSSVM(C=10.0).fit(frames, labels)
    assert same(model.predict([frame[list("dcba")] for frame in frames]), expected)
    assert same(model.predict(list(map(scipy.sparse.csr_matrix, X))), expected)


def test_a_declared_class_may_be_absent_from_training():
    X, y = chains()
    model = ChainSSVM(C=100.0, classes=[2.5, 0, 1]).fit(X, [row == "O" for row in y])
    assert model.classes_.tolist() == [0, 1, 2.5] and model.transition_.shape == (3, 3)
    assert 2.5 not in np.concatenate(model.predict(X))


def test_feature_dicts_in_all_of_crfsuites_forms():
    forms = [
        ({"w": "a", "n": {"x": 2.0}}, [2, 1, 0, 0]),
        ({"w": ["b", "c"], "n=x": True}, [1, 0, 1, 1]),
        (["w=a", "w=a", "w=c"], [0, 2, 0, 1]),
        ({"w": {"b"}, "n": {"x": False}}, [0, 0, 1, 0]),
        ({}, [0, 0, 0, 0]),
    ]
    _, y = chains()
    picks = [[forms[(i + t - 1) % 5] for t in range(len(row))] for i, row in enumerate(y)]
    dicts, matrices = ([[form[side] for form in row] for row in picks] for side in (0, 1))
    model = ChainSSVM(C=100.0).fit(dicts, y)
    assert list(model.vocabulary_) == ["n=x", "w=a", "w=b", "w=c"]
    matrices = list(map(scipy.sparse.csr_array, matrices))
    np.testing.assert_allclose(model.coef_, ChainSSVM(C=100.0).fit(matrices, y).coef_, atol=1e-5)
    expected = model.predict(dicts)
    dicts[0][0] = {"never seen": 5.0}
    assert same(model.predict(dicts), expected)
    with pytest.raises(ValueError, match="example 0 is a matrix"):
        model.predict(chains()[0])


def changed(items, index, value):
    return [value if i == index else item for i, item in enumerate(items)]


X, Y = table()
S, T = chains()
G = graphs()[0]
WIDE = scipy.sparse.csr_array((32, 10**12))
NAN = np.full((2, 4), np.nan)
WRONG = [
    (MultiLabelSSVM(C=100.0), changed(X, 3, [0, np.nan, 0, 0]), Y, "example 3, feature 1 is NaN"),
    (MultiLabelSSVM(C=100.0), X * 1e30, Y, "example 0, feature 0"),
    (MultiLabelSSVM(C=100.0), X, changed(Y, 4, [0, 2, 0]), r"y\[4, 1\] is 2"),
    (MultiLabelSSVM(C=100.0), X, Y[:, 0], r"y must be \[32, labels\]"),
    (MultiLabelSSVM(C=100.0), X, Y[1:], r"y must be \[32, labels\]"),
    (MultiLabelSSVM(C=100.0), X, [["a"]] * 32, "y must be a matrix of 0 and 1"),
    (MultiLabelSSVM(C=100.0, edges=[(0, 3)]), X, Y, r"edge \(0, 3\)"),
    (MultiLabelSSVM(C=100.0, edges=3), X, Y, "edges must be"),
    (MultiLabelSSVM(C=-1), X, Y, "C must be"),
    (MultiLabelSSVM(C=[1, "a"]), X, Y, "C must be"),
    (MultiLabelSSVM(C="cv", cv=33), X, Y, "folds must be"),
    (MultiLabelSSVM(C="cv", tol=2), X, Y, "tol must be"),
    (MultiLabelSSVM(C=100.0, kernel="rbf", gamma=None), X, Y, "gamma must be"),
    (MultiLabelSSVM(C=100.0, kernel="sigmoid"), X, Y, "kernel must be"),
    (MultiLabelSSVM(C=100.0, solver="sgd"), X, Y, "solver must be"),
    (MultiLabelSSVM(C=100.0, decoder="viterbi"), X, Y, "unknown oracle 'viterbi'"),
    (MultiLabelSSVM(C=100.0, devices=99), X, Y, "devices must be"),
    (ChainSSVM(C=100.0), S[0], T, "X must be a list of sequences"),
    (ChainSSVM(C=100.0), [], [], "no examples"),
    (ChainSSVM(C=100.0), changed(S, 2, []), T, "example 2 must hold"),
    (ChainSSVM(C=100.0), changed(S, 2, NAN), T, "example 2, node 0, feature 0 is NaN"),
    (ChainSSVM(C=100.0), changed(S, 2, np.ones((2, 5))), T, "example 2 has 5 features, not 4"),
    (
        ChainSSVM(C=100.0),
        changed(S, 2, (S[2], np.ones((1, 2)))),
        T,
        "example 0: edge features must",
    ),
    (ChainSSVM(C=100.0), S, changed(T, 2, ["O"]), "example 2 has 2 nodes"),
    (ChainSSVM(C=100.0), S, changed(T, 2, ["O", {}]), r"y\[2\]\[1\] is {}"),
    (ChainSSVM(C=100.0), S, changed(T, 2, ["O", 1]), "all text or all numbers"),
    (ChainSSVM(C=100.0), [["Dogs", "bark"]], [[0, 1]], "example 0, node 0: .*window_features"),
    (
        ChainSSVM(C=100.0),
        [[{"a": 1}, {"a": None}]],
        [[0, 1]],
        "example 0, node 1: feature 'a' is None",
    ),
    (ChainSSVM(C=100.0), [[{}, {}]], [[0, 1]], "no features"),
    (ChainSSVM(C=100.0, classes=["O"]), S, T, r"y\[0\]\[0\] is 'B-X', which is not in classes"),
    (ChainSSVM(C=100.0, forbidden=[("O", "Z")]), S, T, "forbidden must be"),
    (ChainSSVM(C=100.0, forbidden=3), S, T, "forbidden must be"),
    (ChainSSVM(C=100.0, forbidden=[("I-X", "O")]), S, T, "forbids the true labelling of example 0"),
    (GraphSSVM(C=100.0), S, T, "example 0 must be"),
    (GraphSSVM(C=100.0), changed(G, 2, (S[2], [(0, 2)])), T, r"example 2: edge \[0, 2\]"),
    (GraphSSVM(C=100.0), changed(G, 2, (S[2], [(0, 0.5)])), T, "example 2: edges must be"),
    (GraphSSVM(C=100.0), changed(G, 2, (S[2], 7)), T, "example 2: edges must be"),
]
PAST_A_LIMIT = [
    (MultiLabelSSVM(C=100.0), WIDE, Y, "1,000,000,000,000 features .* hash"),
    (MultiLabelSSVM(C=100.0), X, WIDE, "1,000,000,000,000 labels .* most frequent"),
    (MultiLabelSSVM(C=100.0), WIDE[:, : 10**7], np.ones((32, 100)), "1,000,004,950 weights"),
    (
        MultiLabelSSVM(C=100.0, kernel="rbf"),
        np.ones((600_000, 1)),
        np.ones((600_000, 1)),
        "nystroem",
    ),
    (
        MultiLabelSSVM(C=100.0, kernel="rbf", feature_map=Fourier()),
        WIDE[:, : 10**7],
        Y,
        "fewer components",
    ),
    (
        MultiLabelSSVM(C=100.0),
        np.ones((12_000, 1)),
        np.ones((12_000, 300)),
        "marginals on a device .* groups",
    ),
    (ChainSSVM(C=100.0), [WIDE[:2]], [[0, 1]], "features .* hash"),
    (ChainSSVM(C=100.0), [np.ones((1_000_001, 1))], [[0]], "example 0: 1,000,001 nodes .* split"),
    (ChainSSVM(C=100.0), [np.ones((3000, 1))], [np.linspace(0, 1, 3000)], "3,000 classes"),
]


@pytest.mark.parametrize("case", WRONG + PAST_A_LIMIT, ids=lambda case: case[-1])
def test_wrong_input_is_named_and_leaves_nothing_fitted(case):
    model, inputs, labels, message = case
    with pytest.raises(ValueError, match=message):
        model.fit(inputs, labels)
    assert not [name for name in vars(model) if name.endswith("_")]


@pytest.mark.parametrize(
    ("kind", "ask", "message"),
    [
        (MultiLabelSSVM, lambda m: m.predict(X[:, :3]), "3 features"),
        (MultiLabelSSVM, lambda m: m.predict(X, known=Y * 2), r"known\[\d+, \d\] is 2"),
        (MultiLabelSSVM, lambda m: m.predict_top_k(X, 0), "k must be"),
        (MultiLabelSSVM, lambda m: m.predict_top_k(X, 10**9), "smaller k"),
        (ChainSSVM, lambda m: m.predict([[{"a": 1}]]), "fitted on matrices"),
        (ChainSSVM, lambda m: m.predict(S, known=changed(T, 3, ["Z"])), r"known\[3\]\[0\]"),
    ],
)
def test_wrong_questions(kind, ask, message):
    with pytest.raises(ValueError, match=message):
        ask(fitted(kind))


@pytest.mark.parametrize("kind", DATA)
def test_an_unfitted_estimator_says_so(kind):
    for ask in (lambda m: m.coef_, lambda m: m.predict(DATA[kind]()[0])):
        with pytest.raises(NotFittedError):
            ask(kind())
