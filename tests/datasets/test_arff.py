import pytest
from scipy import sparse

from jssvm.datasets import read

HEADER = """% weather
@relation 'weather: -C -2'
@attribute size integer
@attribute colour {red, 'dark green'}
@attribute zone {3,1,2}
@attribute sun {0,1}
@attribute wind {1,0}
@data
"""
DENSE = HEADER + "1.5,red,3,1,0\n0,'dark green',2,0,1 % a remark\n\n0,red,3,0,1\n"
SPARSE = HEADER + "{0 1.5,3 1,4 0}\n{1 'dark green', 2 2}\n{}\n"
X = [[1.5, 1, 0, 1, 0, 0], [0, 0, 1, 0, 0, 1], [0, 1, 0, 1, 0, 0]]
Y = [[1, 0], [0, 1], [0, 1]]


@pytest.mark.parametrize(
    "text",
    [
        DENSE,
        DENSE.replace("@attribute ", "@ATTRIBUTE\t"),
        "\ufeff" + DENSE.replace("\n", " \r\n"),
        DENSE.replace(",", "\t"),
        DENSE.replace(",", ",\t"),
        DENSE.replace("-C", "-c"),
    ],
)
def test_dense(write, text):
    data = read(write("a.arff", text))
    assert (data.X.tolist(), data.Y.tolist()) == (X, Y)
    assert data.feature_names[:4] == ["size", "colour=red", "colour=dark green", "zone=3"]
    assert (data.label_names, data.sample_weight) == (["sun", "wind"], None)


def test_declared_zero_and_one_stay_one_column_and_few_declared_words_are_no_id(write):
    text = HEADER + "1,red,3,1,0\n2,'dark green',1,0,0\n3,red,2,1,1\n"
    data = read(write("a.arff", text.replace("3,1,2", "3,1,2,x")), labels="wind")
    assert data.feature_names[3:] == ["zone=3", "zone=1", "zone=2", "zone=x", "sun"]
    assert data.X[:, -1].tolist() == [1, 0, 1]


def test_a_model_that_took_declared_numbers_for_magnitudes_still_does(write):
    path = write("a.arff", DENSE)
    schema = read(path).schema | {"categories": {"colour": ["red", "dark green"]}, "n_features": 4}
    assert read(path, schema=schema).X.tolist() == [[1.5, 1, 0, 3], [0, 0, 1, 2], [0, 1, 0, 3]]


@pytest.mark.parametrize("rows", ["1.5,red,3,1,0, {2}\n0,red,3,0,1", "{0 1.5,3 1,4 0},{2}\n{}"])
def test_row_weights(write, rows):
    data = read(write("a.arff", HEADER + rows))
    assert (data.sample_weight.tolist(), data.Y.tolist()) == ([2, 1], Y[::2])


@pytest.mark.parametrize("text", [SPARSE, SPARSE.replace(",3 1,", "\t3\t1\t")])
def test_an_omitted_sparse_value_is_the_first_declared(write, text):
    data = read(write("a.arff", text))
    assert sparse.isspmatrix_csr(data.X)
    assert (data.X.toarray().tolist(), data.Y.tolist()) == (X, Y)


def test_meka_labels_first_with_awkward_names_and_an_id(write):
    text = r"""@relation "x: -C 1"
@attribute 'it\'s 5% on' {FALSE, TRUE}
@attribute ID numeric
@attribute "a b"{'x, y','z'}
@data
TRUE,7,z
FALSE,8,'x, y'
"""
    with pytest.warns(UserWarning, match="left out identifiers: 'ID'"):
        data = read(write("a.arff", text))
    assert (data.label_names, data.feature_names) == (["it's 5% on"], ["a b=x, y", "a b=z"])
    assert (data.X.tolist(), data.Y.tolist()) == ([[0, 1], [1, 0]], [[1], [0]])


def test_mulans_xml_is_found_and_overrides_a_stale_meka_option(write):
    xml = '<labels xmlns="urn:x"><label name="wind"><label name="sun"/></label></labels>'
    stale = DENSE.replace("-C -2", "-C 2")
    xml_path = write("w.xml", xml)
    for name in ("w.arff", "w-train.arff", "W-train-sparse.arff"):
        assert read(write(name, stale)).Y.tolist() == Y
    assert read(write("other.arff", stale), labels=xml_path).Y.tolist() == Y


def test_a_test_file_may_declare_values_in_another_order_or_be_csv(write):
    schema = read(write("a.arff", DENSE)).schema
    reordered = DENSE.replace("red, 'dark green'", "'dark green',red").replace("{1,0}", "{0,1}")
    test = read(write("b.arff", reordered), schema=schema)
    assert (test.X.tolist(), test.Y.tolist()) == (X, Y)
    assert read(write("b.arff", HEADER + "1.5,red,3,?,?\n"), schema=schema).Y is None
    table = read(write("b.csv", "zone,colour,size\n3,red,1.5\n"), schema=schema)
    assert table.X.tolist() == X[:1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER, "no rows"),
        (DENSE.replace(": -C -2", ""), "no labels"),
        (DENSE.replace("-C -2", "-C 9"), "-C 9"),
        (DENSE.replace("integer", "relational"), "line 3: unknown attribute type"),
        ("My data\n" + DENSE, "line 1: expected @relation"),
        (HEADER + "?,red,3,1,0\n", "line 9, column 'size': missing"),
        (HEADER + "{}\n{0 ?}\n", "line 10, column 'size': missing"),
        (HEADER + "{0 inf}\n", "line 9, column 'size': infinite"),
        (HEADER + "1,red,3,?,0\n", "line 9, column 'sun': missing"),
        (HEADER + "1,blue,3,1,0\n", "line 9: 'blue' is not a declared value"),
        (HEADER + "one,red,3,1,0\n", "line 9: a numeric attribute holds text"),
        (HEADER + "1,red,3,1\n", "line 9: the row does not fit the 5 attributes"),
        (HEADER + "{1000000000000 1}\n", "line 9: the row does not fit"),
        (HEADER + "1,dark green,3,1,0\n", "quote any value that has spaces"),
        (HEADER + "1,,3,1,0\n", "line 9, column 'colour': missing"),
        (HEADER + "{0 1,0 2}\n", "line 9: the row does not fit"),
        (HEADER + "{0 1,3 1\n", "line 9: the row does not fit"),
        (HEADER + "1,red,3,1,0\n{}\n", "line 10: dense and sparse rows are mixed"),
        (HEADER.replace("{0,1}", "real") + "1,red,3,2,0\n", "must be 0 or 1, not 2"),
        (HEADER + "1,red,3,1,0,{-1}\n", "line 9: a row's weight must be"),
    ],
)
def test_refusals_name_the_cause(refusal, text, cause):
    assert cause in refusal(read, "a.arff", text)
