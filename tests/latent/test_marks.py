"""−1 and −100 as unknown labels, and as classes."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest

import jssvm
from jssvm.cli import main
from jssvm.estimators import ChainCRF, ChainSSVM, GraphSSVM, MulticlassSVM, MultiLabelSSVM
from jssvm.labels.unknown_marks import marks_among
from tests.estimators.samples import TAGS, chains, graphs, same, table


def with_holes(y, mark, kind=int):
    """The classes as numbers, with the mark at every sequence's second step."""
    states = [np.searchsorted(TAGS, row).tolist() for row in y]
    return [[mark if step == 1 else kind(k) for step, k in enumerate(row)] for row in states]


@pytest.mark.parametrize(
    ("labels", "unknown"),
    [
        ({-100, 0, 1}, {-100}),
        ({-100, 1, 2, 3}, {-100}),
        ({-100, -1, 1}, {-100}),
        ({-100, -1, 0, 1}, {-100}),
        ({-100, -1, 0, 1, 2}, {-100, -1}),
        ({-1.0, 0.0, 1.0, 2.0}, {-1}),
        ({-1, 0, 1, 3}, {-1}),  # a fold that lacks a rare class
        ({"-100", "-1", "0", "1", "2"}, {"-100", "-1"}),
        ({-1, "cat", "dog"}, {-1}),
        ({-1, 0, 1}, set()),
        ({-1, 0}, set()),
        ({-1, 1}, set()),
        ({-1, 1, 2}, set()),
        ({-2, -1, 0, 1, 2}, set()),
        ({-100, 0, 100}, set()),
        ({-1, 0, 0.5, 1, 2}, set()),
        ({"-1", "+1", "root"}, set()),
    ],
)
def test_which_labels_are_marks(labels, unknown):
    assert marks_among(labels) == unknown


@pytest.mark.filterwarnings("error:.*taken as a class")
@pytest.mark.parametrize(
    ("kind", "data"), [(ChainSSVM, chains), pytest.param(GraphSSVM, graphs, marks=pytest.mark.slow)]
)
def test_a_mark_trains_scores_and_frees_a_label_as_none_does(kind, data):
    X, y = data()
    holes = with_holes(y, None)
    expected = kind(C=10.0, tol=0.05).fit(X, holes)
    for mark in (-1, -100):
        marked = list(map(np.array, with_holes(y, mark)))
        model = kind(C=10.0, tol=0.05).fit(X, marked)
        assert model.classes_.tolist() == [0, 1, 2] and np.array_equal(model.coef_, expected.coef_)
        assert model.score(X, marked) == expected.score(X, holes)
        assert same(model.predict(X, known=marked), expected.predict(X, known=holes))


@pytest.mark.parametrize(
    ("y", "classes", "expected"),
    [
        ([0, 1, 2, -1], None, [0, 1, 2]),
        ([0, 1, 2, -1], [-1, 0, 1, 2], [-1, 0, 1, 2]),
        ([0, 1, -100, -1], [-100, 0, 1], [-100, 0, 1]),
        ([0, 1, 1, -1], [0, 1], [0, 1]),
        (["a", "b", "c", -1], None, ["a", "b", "c"]),
    ],
)
def test_the_classes_that_are_listed_stay_classes(y, classes, expected):
    model = MulticlassSVM(C=100, classes=classes, tol=0.05).fit(np.eye(4), y)
    assert model.classes_.tolist() == expected and model.score(np.eye(4), y) == 1


def test_minus_one_with_zero_and_one_alone_is_a_class():
    with pytest.warns(UserWarning, match="-1 in y is taken as a class"):
        model = MulticlassSVM(C=100, tol=0.05).fit(np.eye(4), [-1, 0, 1, 1])
    assert model.predict(np.eye(4)).tolist() == [-1, 0, 1, 1]


def test_a_likelihood_refuses_marks():
    X, y = chains()
    with pytest.raises(ValueError, match="needs every label.*classes="):
        ChainCRF().fit(X, with_holes(y, -100))


def test_a_label_matrix_takes_minus_100():
    X, Y = table()
    hidden = np.arange(Y.size).reshape(Y.shape) % 4 == 0
    first, second = (np.where(hidden, mark, Y) for mark in (-1, -100))
    expected, model = (MultiLabelSSVM(C=10.0, tol=0.05).fit(X, y) for y in (first, second))
    assert np.array_equal(model.coef_, expected.coef_)
    assert model.score(X, second) == expected.score(X, first)
    assert np.array_equal(model.predict(X, known=second), expected.predict(X, known=first))


def test_the_command_line_takes_a_mark_for_an_unknown_tag(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("a.conll").write_text("The 0\ndog -100\nbarks 2\n\nA 0\ncat 1\nsleeps -100\n")
    line = "train --train=a.conll --test=a.conll --C=3 --tol=0.05 --model=m --json"
    assert main(line.split()) == 0
    assert json.loads(capsys.readouterr().out)["node_error"] == 0
    assert list(map(int, jssvm.load("m").classes_)) == [0, 1, 2]


@pytest.mark.parametrize("states", [pytest.param(0, marks=pytest.mark.slow), 3])
def test_the_hinge_takes_minus_100_as_unknown(states):
    random = np.random.default_rng(0)
    node = random.normal(size=(4, states) if states else 4)
    edge = random.normal(size=(states, states)) if states else np.triu(np.ones((4, 4)), 1)
    build = jssvm.chain_mrf if states else jssvm.binary_mrf
    hinge = jax.value_and_grad(lambda node, y: jssvm.hinge_loss(build(node, edge), y))
    batch = np.array([[1, -100, 0, -1], [1, 0, 0, 1]])
    values, gradients = jax.jit(jax.vmap(hinge, (None, 0)))(node, batch)
    for labels, value, gradient in zip(batch, values, gradients, strict=True):
        allowed = (labels[:, None] == np.arange(states or 2)) | (labels[:, None] == -100)
        for form in (allowed, labels, [{1}, *labels[1:].tolist()]):
            expected, slope = hinge(node, form)
            assert abs(value - expected) < 1e-5 < value
            np.testing.assert_allclose(gradient, slope, atol=1e-6)
