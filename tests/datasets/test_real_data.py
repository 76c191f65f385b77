import gzip
import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from jssvm.datasets import load, read, read_uai
from jssvm.datasets.download import SOURCES, fetch

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("data_folder")]


@pytest.mark.parametrize(
    ("name", "n_train", "n_test", "features", "labels", "is_sparse"),
    [
        ("scene", 1211, 1196, 294, 6, False),
        ("yeast", 1500, 917, 103, 14, False),
        ("reuters", 3000, 3000, 47236, 101, True),
        ("reuters10", 2916, 2914, 47236, 10, True),
        ("mediamill-subset", 1500, 500, 120, 101, False),
        ("emotions", 391, 202, 72, 6, False),
        ("flags", 129, 65, 43, 7, False),
        ("medical", 333, 645, 1449, 45, True),
        ("enron", 1123, 579, 1001, 53, True),
        ("bibtex", 4880, 2515, 1836, 159, True),
        ("tmc2007", 21519, 7077, 500, 22, True),
        ("corel5k", 4500, 500, 499, 374, True),
    ],
)
def test_multilabel_sets(name, n_train, n_test, features, labels, is_sparse):
    for data, rows in zip(load(name), (n_train, n_test), strict=True):
        assert (data.X.shape, data.Y.shape) == ((rows, features), (rows, labels))
        assert sparse.issparse(data.X) == is_sparse
        assert json.loads(json.dumps(data.schema)) == data.schema


def test_imdb():
    train, test = load("imdb")
    assert (train.X.shape, train.Y.shape, test) == ((120919, 1001), (120919, 28), None)


@pytest.mark.parametrize(("name", "percent"), [("scene", 18.10), ("reuters10", 15.80)])
def test_the_best_constant_labelling_has_the_papers_loss(name, percent):
    train, test = load(name)
    constant = train.Y.mean(axis=0) > 0.5
    assert 100 * (constant != test.Y).mean() == pytest.approx(percent, abs=0.005)


def test_yeast_is_the_same_in_three_formats(data_folder, tmp_path):
    train, _ = load("yeast")
    libsvm = read(extra_file(data_folder, "yeast/yeast_train.svm.gz"))
    columns = train.feature_names + train.label_names
    frame = pd.DataFrame(np.hstack([train.X, train.Y]), columns=columns)
    frame.to_csv(tmp_path / "yeast.csv", sep=";", decimal=",")
    table = read(tmp_path / "yeast.csv", labels=train.label_names)
    for X, Y in ((libsvm.X.toarray(), libsvm.Y), (table.X, table.Y)):
        np.testing.assert_array_equal(X, train.X)
        np.testing.assert_array_equal(Y, train.Y)


def test_ocr_folds():
    train, test = load("ocr")
    assert (len(train.X), len(test.X), train.X[0].shape[1]) == (704, 6173, 128)
    assert len(set(np.concatenate(train.Y))) == 26
    assert len(load("ocr", fold=0)[0].X) == 626


def test_conll2000():
    train, test = load("conll2000")
    assert (sum(map(len, train.X)), sum(map(len, test.Y))) == (211727, 47377)


def test_webkb_leaves_one_school_out():
    train, test = load("webkb", fold="texas")
    assert [len(y) for y in train.Y + test.Y] == [195, 230, 265, 187]
    assert len(set(np.concatenate(train.Y))) == 5


def test_cal500():
    train, test = load("cal500")
    assert (train.X.shape, train.Y.shape, test) == ((502, 68), (502, 174), None)


def test_conll2002():
    train, test = load("conll2002")
    assert (sum(map(len, train.X)), sum(map(len, test.Y))) == (264715, 51533)
    assert (len(test.X[0][1]), test.X[0][1]["lower[0]"]) == (14, "coruña")


def test_every_sentence_of_the_treebank_has_one_root():
    data, _ = load("ud-english-pud")
    assert {[head for _, _, head in words].count(0) for words in data.tokens} == {1}
    assert (sum(map(len, data.X)), len(set(np.concatenate(data.Y)))) == (21180, 17)


def test_horses():
    train, _ = load("horses")
    nodes, edges, edge_features = train.X[3]
    assert edges is train.X[0][1]
    image = np.load(fetch("horses/horses64.npz"))["train_images"][3] / 255
    v = np.array([*image[5, 9], 5 / 63, 9 / 63]) - 0.5
    products = [v[i] * v[j] for i in range(5) for j in range(i, 5)]
    np.testing.assert_allclose(nodes[5 * 64 + 9], [*v, *products], rtol=1e-6)
    likeness = np.exp(-np.sum((image[5, 9] - image[6, 9]) ** 2) / 0.02)
    edge = edges.tolist().index([5 * 64 + 9, 6 * 64 + 9])
    np.testing.assert_allclose(edge_features[edge], [1, likeness], rtol=1e-6)


def test_snakes():
    train, _ = load("snakes")
    (nodes, edges, edge_features), y = train.X[0], train.Y[0]
    windows = nodes.reshape(7, 6, 3, 3, 5)
    np.testing.assert_array_equal(windows[:, :, 1, 1, 0].ravel(), y == 0)
    np.testing.assert_array_equal(windows[:-1, :, 2, 1], windows[1:, :, 1, 1])
    assert windows[0, :, 0, :, 0].all()
    for (a, b), features in zip(edges, edge_features, strict=True):
        ends = [*nodes[a], *nodes[b]]
        assert features.tolist() == (ends + [0] * 90 if b == a + 1 else [0] * 90 + ends)


def test_checksums_are_those_of_the_files():
    for name, source in SOURCES.items():
        if source.sha256:
            content = (path := fetch(name)).read_bytes()
            if path.suffix == ".gz":
                content = gzip.decompress(content)
            assert hashlib.sha256(content).hexdigest() == source.sha256


def extra_file(data_folder, name):
    """A file that no named data set needs, so that a user's folder may well lack it."""
    path = Path(data_folder, name)
    if not path.exists():
        pytest.skip(f"needs {name} under JSSVM_DATA")
    return path


@pytest.mark.parametrize(
    ("name", "labels", "expected"),
    [
        ("meka/Music.arff.gz", None, (592, 71, 6)),
        ("meka/Yeast.arff.bz2", None, (2417, 103, 14)),
        ("mulan/sparseDataSet-train.arff", None, (154, 499, 6)),
        ("mulan/sparseDataSet-test.arff", None, (61, 499, 6)),
        ("scipy/quoted_nominal.arff", "smoker", (6, 1, 1)),
        ("scipy/quoted_nominal_spaces.arff", "smoker", (6, 1, 1)),
        ("sklearn/openml_id_40589.arff.gz", "sad.lonely,quiet.still", (13, 76, 2)),
        ("sklearn/svmlight_classification.txt", None, (6, 21, 4)),
        ("sklearn/svmlight_multilabel.txt", None, (4, 20, 3)),
        ("xc/bibtex_test.txt.gz", None, (2515, 1836, 159)),
        ("meka/Music_missing_classes.arff.gz", None, "missing label"),
        ("mulan/hierarchical-train.arff.gz", None, "missing value"),
        ("scipy/missing.arff", "yap", "missing label"),
        ("scipy/quoted_nominal.arff", None, "no labels"),
        ("scipy/nodata.arff", None, "no rows"),
    ],
)
def test_other_readers_files(data_folder, name, labels, expected):
    path = extra_file(data_folder, f"formats/{name}")
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            read(path, labels=labels)
    else:
        data = read(path, labels=labels)
        assert (*data.X.shape, data.Y.shape[1]) == expected


def test_uai_optima_have_their_known_scores(data_folder):
    optima = extra_file(data_folder, "uai/optima.json")
    for problem in json.loads(optima.read_text()):
        path = optima.with_name(problem["file"])
        if problem["max_arity"] > 2:
            with pytest.raises(ValueError, match="only pairwise"):
                read_uai(path)
            continue
        node, edges, edge = read_uai(path)
        y = np.array(problem["assignment"])
        score = node[range(len(y)), y].sum() + edge[range(len(edges)), *y[edges.T]].sum()
        assert score == pytest.approx(problem["log_score"])
