import pytest

from jssvm.datasets import read

ONE_BASED = "1,3 1:1.5 3:-2\n 2:0.25\n2 1:1\n"
X, Y = [[1.5, 0, -2], [0, 0.25, 0], [1, 0, 0]], [[1, 0, 1], [0, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (ONE_BASED, "123"),
        (ONE_BASED.replace("1:1.5 3:-2", "3:-2 1:1.5"), "123"),
        ("0,2 0:1.5 2:-2\n1:0.25\n1 0:1", "012"),
        ("\ufeff# made by hand\r\n3, 1\t1:1.5  3:-2 # x:y\r\n\r\n 2:.25\r\n2.0 1:1\r\n", "123"),
        ("3 3 3\n0,2 0:1.5 2:-2\n 1:0.25\n1 0:1\n", "012"),
    ],
)
def test_either_base_and_rows_without_labels(write, text, names):
    data = read(write("a.svm", text))
    assert (data.X.toarray().tolist(), data.Y.tolist()) == (X, Y)
    assert data.label_names == list(names)


def test_a_row_with_neither_labels_nor_features_survives_scikit_learns_writer(tmp_path):
    from sklearn.datasets import dump_svmlight_file

    features, labels = [[1, 2], [0, 0], [0, 3]], [[1, 1], [0, 0], [0, 1]]
    dump_svmlight_file(features, labels, str(tmp_path / "a.svm"), multilabel=True)
    data = read(tmp_path / "a.svm")
    assert (data.X.toarray().tolist(), data.Y.tolist()) == (features, labels)


def test_the_extreme_classification_header_fixes_sizes_and_base(write):
    data = read(write("a.txt", "1 4 3\n1 1:5\n"))
    assert (data.X.toarray().tolist(), data.Y.tolist()) == ([[0, 5, 0, 0]], [[0, 1, 0]])


def test_a_test_file_takes_the_training_files_width_and_base(write):
    schema = read(write("a.svm", "0,2 0:1 2:1\n")).schema
    narrow = read(write("b.svm", "1 1:7\n"), schema=schema)
    assert (narrow.X.toarray().tolist(), narrow.Y.tolist()) == ([[0, 7, 0]], [[0, 1, 0]])
    with pytest.warns(UserWarning, match="left out labels.*'5'"):
        wide = read(write("b.svm", "2,5 2:7 9:1\n"), schema=schema)
    assert (wide.X.toarray().tolist(), wide.Y.tolist()) == ([[0, 0, 7]], [[0, 0, 1]])
    assert read(write("b.txt", "1:7\n"), schema=schema).Y is None


def test_index_zero_in_a_test_file_is_not_shifted_silently(write, refusal):
    train = write("a.svm", ONE_BASED)
    assert "index_base=0" in refusal(read, "b.svm", "1 0:1\n", schema=read(train).schema)
    test = read(write("b.svm", "1 0:1\n"), schema=read(train, index_base=0).schema)
    assert test.X.toarray().tolist() == [[1, 0, 0, 0]]


def test_a_test_file_follows_a_training_table_by_position(write, refusal):
    schema = read(write("a.csv", "a,b,y,z\n1,2,0,1\n"), labels="y,z").schema
    test = read(write("b.svm", "1 2:7\n"), schema=schema)
    assert (test.X.toarray().tolist(), test.Y.tolist()) == ([[0, 7]], [[0, 1]])
    assert "give index_base" in refusal(read, "b.svm", "1 1:7\n", schema=schema)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# nothing\n", "no rows"),
        ("1:1\n2:1\n", "no labels"),
        ("1\n2\n", "no features"),
        ("0 1:1\n1 1000000000000:1\n", "line 2: 1,000,000,000,000 features are past the limit"),
        ("0 1:1\n1 30000000:1\n", "line 2: 30,000,000 features are past the limit"),
        ("0 1:1\n1000000000000 1:1\n", "line 2: 1,000,000,000,000 labels are past the limit"),
        ("1 1000000000000 2\n0 1:1\n", "features are past the limit"),
        ("1 2 1000000\n0 1:1\n", "labels are past the limit"),
        ("2 2 2\n0 1:1\n", "promises 2 rows but 1 follow"),
        ("1 2 2\n0 2:1\n", "line 2: a feature index is past the header's"),
        ("1 2 2\n2 1:1\n", "line 2: label 2 is past the header's"),
        ("0 1:1\n1\n1 2:nan\n", "line 3: feature 2 is NaN"),
        ("0 1:inf\n", "line 1: feature 1 is infinite"),
        ("0 1:1\n0 1:1\n1 2:0,5\n", "line 3: expected index:value, such as 3:0.5, not '2:0,5'"),
        ("0 1:1\n1 2:1 1:1 2:3\n", "line 2: a feature index comes twice"),
        ("-1 1:1\n", "line 1: expected the numbers of the labels"),
        ("0.5 1:1\n", "line 1: expected the numbers of the labels"),
    ],
)
def test_refusals_name_the_cause(refusal, text, cause):
    assert cause in refusal(read, "a.svm", text)
