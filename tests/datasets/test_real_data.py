import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from jssvm.datasets import load, read, read_uai
from jssvm.datasets.checksums import MULAN_SHA256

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
        ("flags", 129, 65, 19, 7, False),
        ("medical", 333, 645, 1449, 45, True),
        ("enron", 1123, 579, 1001, 53, True),
        ("bibtex", 4880, 2515, 1836, 159, True),
        ("tmc2007", 21519, 7077, 500, 22, True),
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


def test_checksums_are_those_of_the_files(data_folder):
    for name, sha256 in MULAN_SHA256.items():
        assert hashlib.sha256(Path(data_folder, name).read_bytes()).hexdigest() == sha256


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
        ("meka/Music_missing_classes.arff.gz", None, "missing value"),
        ("mulan/hierarchical-train.arff.gz", None, "missing value"),
        ("scipy/missing.arff", "yap", "missing value"),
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
