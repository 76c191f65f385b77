"""A column that lists each row's tags."""

import csv
import io
from itertools import compress

import pytest

from jssvm.datasets import read
from jssvm.datasets.tables.tags import tag_cell


def table(*cells):
    csv.writer(text := io.StringIO()).writerows([("x", "tags"), *((1, cell) for cell in cells)])
    return text.getvalue()


def tags(data):
    return [list(compress(data.label_names, row)) for row in data.Y]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *(
            (cell, ["a", "b"])
            for cell in (
                *("[a, b]", "{'a', 'b'}", "('a', 'b')", "['a' 'b']", "['a'\n 'b']", '["a","b"]'),
                *("{a,b}", 'c("a", "b")', "<a><b>", "array(['a', 'b'], dtype=object)"),
                *("[np.str_('a'), np.str_('b')]", "['a', None, 'b', nan]", "a; b;", "[['a'], [b]]"),
                *('{"choices": ["a", "b"]}', "{'choices': ['a', 'b']}", '{"a":1,"b":true,"c":0}'),
                *("frozenset({'a', 'b'})", "'a', 'b'", '"a","b"', "[u'a', u'b']", "[“a”, ‘b’]"),
                *("a\uff0cb", "a\tb", "(np.str_('a'), np.str_('b'))"),
            )
        ),
        *((cell, ["0", "1"]) for cell in ("[0, 1]", "[0 1]", "(0, 1)", "0,1")),
        *(
            (cell, ["0", "3"])
            for cell in ("[0. 3.]", "[np.int64(0), np.int64(3)]", "tensor([0, 3], device='cuda:0')")
        ),
        *((cell, []) for cell in ("None", "NA", "nan", "N/A", "null", "[]", "set()", "[nan]")),
        ("['fees, charges', 'refund']", ["fees, charges", "refund"]),
        ("""["it's", "caf\\u00e9 (x)"]""", ["café (x)", "it's"]),
        ("('a',)", ["a"]),
        ("[deep learning]", ["deep learning"]),
        ("C#, C++, F (lang)", ["C#", "C++", "F (lang)"]),
        ("EU;NA", ["EU", "NA"]),
    ],
)
def test_a_cell_lists_its_tags(write, cell, expected):
    data = read(write("a.csv", table(cell, "z")), tags="tags")
    assert (tags(data), data.label_names) == ([expected, ["z"]], [*expected, "z"])
    again = read(write("b.csv", table(tag_cell(expected, None), "z")), schema=data.schema)
    assert tags(again) == tags(data)


@pytest.mark.parametrize("mark", ["#", "_", " "])
def test_another_mark_is_named_and_remembered(write, mark):
    path = write("a.csv", table(f"a{mark}b", "a"))
    with pytest.warns(UserWarning, match=f"give tag_separator='{mark}'"):
        assert read(path, tags="tags").label_names == ["a", f"a{mark}b"]
    data = read(path, tags="tags", tag_separator=mark)
    assert tags(data) == tags(read(path, schema=data.schema)) == [["a", "b"], ["a"]]
    assert tag_cell(["a", "b"], mark) == f"a{mark}b"


def test_among_numbered_tags_minus_100_and_minus_1_are_unknown_or_padding(write):
    data = read(write("a.csv", table("0", "[1, 2, -100]", "-100", "-1", "")), tags="tags")
    assert data.label_names == ["0", "1", "2"]
    assert data.Y.tolist() == [[1, 0, 0], [0, 1, 1], [-1] * 3, [-1] * 3, [0] * 3]
    assert read(write("a.csv", table("-1", "0", "1")), tags="tags").label_names == ["-1", "0", "1"]


@pytest.mark.filterwarnings("error")
def test_a_numbered_tag_is_the_same_with_zero_decimals(write):
    clean = read(write("a.csv", table("1", "0;1", "[2, 0]", "2", "-100")), tags="tags")
    path = write("b.csv", table("1.0", "0;1", "[2.0, 0.00]", "2", "-100.0"))
    for data in (read(path, tags="tags"), read(path, schema=clean.schema)):
        assert (data.label_names, data.Y.tolist()) == (["0", "1", "2"], clean.Y.tolist())
    versions = ["2.0", "3.1", "3.10", "v1", "v1.0"]
    assert read(write("c.csv", table(*versions)), tags="tags").label_names == versions


def test_a_stored_model_keeps_a_label_named_none(write):
    path = write("a.csv", table("None", "z"))
    schema = read(path, tags="tags").schema | {"label_names": ["None", "z"], "n_labels": 2}
    assert tags(read(path, schema=schema)) == [["None"], ["z"]]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["[0, 1, 0]", "[1, 1, 0]"], "holds a 0 or 1 for every label"),
        (['{"a": "x", "b": "y"}'], "line 2, column 'tags': cannot tell the tags"),
        (['{"choices": ["a"'], "neither JSON nor Python"),
        *(([cell], "is not closed") for cell in ("['a', 'b", "[a, b", "{'a', 'b", "('a',")),
        (["None", "nan"], "is empty"),
    ],
)
def test_refusals_name_the_cause(refusal, cells, cause):
    assert cause in refusal(read, "a.csv", table(*cells), tags="tags")
