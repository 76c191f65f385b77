"""Named features as a matrix, against scikit-learn's `DictVectorizer`."""

import collections

import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.feature_extraction import DictVectorizer

from jssvm.estimators import ChainSSVM
from jssvm.estimators.inputs import named_features
from jssvm.runtime.ragged import Ragged

FORMS = {
    "text": lambda a, b: {"w": f"x{a}", "w=x1": f"{b}", "v": np.str_(b)},
    "text and numbers": lambda a, b: {"w": f"x{a}", "w=x1": b / 4, "odd": bool(a % 2)},
    "nested": lambda a, b: {"w": [f"x{a}", f"x{b}"], "n": b},
    "names": lambda a, b: [f"x{a}", f"x{b}"],
}


def sentences(forms, values, seed):
    random = np.random.default_rng(seed)
    lengths = random.integers(1, 4, 100)
    return [
        [
            FORMS[forms[i * len(forms) // 100]](*pair)
            for pair in random.choice(values, (n, 2)).tolist()
        ]
        for i, n in enumerate(lengths)
    ]


def as_dicts(examples):
    nodes = (node for example in examples for node in example)
    return [collections.Counter(node) if isinstance(node, list) else node for node in nodes]


@pytest.mark.parametrize("forms", [*([form] for form in FORMS), list(FORMS)], ids=str)
def test_the_matrix_is_that_of_a_dict_vectorizer(forms):
    train, test = sentences(forms, 5, seed=0), sentences(forms, 9, seed=1)
    reference = DictVectorizer(sparse=True).fit(as_dicts(train))
    vocabulary, matrix = named_features.fit_transform(train, lambda names: sorted(set(names)))
    assert vocabulary == reference.vocabulary_
    few = test[:3]
    matrices = [matrix, *(named_features.transform(part, vocabulary) for part in (test, few))]
    for found, examples in zip(matrices, (train, test, few), strict=True):
        np.testing.assert_array_equal(
            found.toarray(), reference.transform(as_dicts(examples)).toarray()
        )
        assert found.has_canonical_format and found.data.all()


def test_keys_that_are_equal_as_numbers_keep_their_own_names():
    vocabulary, _ = named_features.fit_transform([[{1: "a"}, {1.0: "a"}, {True: "a"}]], sorted)
    assert list(vocabulary) == ["1.0=a", "1=a", "True=a"]


@pytest.mark.parametrize("value", [np.nan, np.inf, None, 1j])
def test_a_wrong_value_is_named_wherever_it_is(value):
    examples = sentences(["text and numbers"], 5, seed=0)
    examples[70][0]["odd"] = value
    with pytest.raises(ValueError, match="example 70, node 0: feature 'odd'"):
        named_features.transform(examples, {"odd": 0})


def test_a_ragged_matrix_reads_as_a_list():
    rows = Ragged(np.arange(5), [2, 0, 3])
    assert [part.tolist() for part in rows] == [[0, 1], [], [2, 3, 4]]
    assert [part.tolist() for part in (rows[-1], *rows[:1])] == [[2, 3, 4], [0, 1]]


@pytest.mark.parametrize("least", [2, 20, 45])
def test_min_count_keeps_the_columns_of_the_names_that_occur_so_often(least):
    train = sentences(["text and numbers", "nested"], 9, seed=0)
    names = [name for node in as_dicts(train) for name in DictVectorizer().fit([node]).vocabulary_]
    model = ChainSSVM(C=100.0, min_count=least)
    found = model._inputs(train, reset=True)
    reference = DictVectorizer(sparse=False).fit(as_dicts(train))
    reference.restrict([names.count(name) >= least for name in reference.feature_names_])
    assert model.vocabulary_ == reference.vocabulary_
    rows = np.vstack([part.toarray() for part in found])
    np.testing.assert_array_equal(rows, reference.transform(as_dicts(train)))


@pytest.mark.parametrize("form", [list, tuple, np.array, jnp.array])
def test_a_list_of_numbers_is_an_embedding(form):
    X = [[{"w": "a", "v": form([0.5, 0.0, -2.0])}, {"w": "b"}], [{"v": form([1, 2, 3])}]]
    vocabulary, matrix = named_features.fit_transform(X, sorted)
    assert list(vocabulary) == ["v=0", "v=1", "v=2", "w=a", "w=b"]
    expected = [[0.5, 0, -2, 1, 0], [0, 0, 0, 0, 1], [1, 2, 3, 0, 0]]
    assert matrix.toarray().tolist() == expected
    assert named_features.transform(X, vocabulary).toarray().tolist() == expected


@pytest.mark.parametrize("value", [[1.0], [1, 2, 3], [1, np.nan], [1, "a"], {1.0, 2.0}, np.eye(2)])
def test_a_wrong_embedding_is_named(value):
    X = [[{"v": [1.0, 2.0]}], [{"v": [3.0, 4.0]}, {"v": value}]]
    with pytest.raises(ValueError, match="example 1, node 1: .*'v'"):
        named_features.transform(X, {"v=0": 0, "v=1": 1})
    with pytest.raises(ValueError, match="'v'"):
        named_features.fit_transform(X, sorted)
