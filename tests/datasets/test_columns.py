"""Columns of text, tags and ids, and missing values."""

import json

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from jssvm.datasets import read

BODIES = ["Printer on fire, fire!", "Cannot log in", "", "log of the café printer"]
TICKETS = (
    'ticket,body,tags\n007,"{}","Urgent; hardware"\n1e5,{},login\nA-3,{},\n'
    "7,{},\"['urgent', 'login']\"\n"
).format(*BODIES)
ROLES = {"id": "ticket", "text": "body", "tags": "tags"}
GAPS = "size,colour,y\n1,red,1\n,red,0\n2,,0\n9,green,1\n"


def test_ids_text_and_tags(write):
    data = read(write("a.csv", TICKETS), **ROLES)
    assert data.ids == ["007", "1e5", "A-3", "7"]
    assert data.label_names == ["hardware", "login", "Urgent"]
    assert data.Y.tolist() == [[1, 0, 1], [0, 1, 0], [0, 0, 0], [0, 1, 1]]
    tf_idf = TfidfVectorizer(sublinear_tf=True, min_df=2).fit(BODIES)
    assert data.feature_names == [f"body:{term}" for term in tf_idf.get_feature_names_out()]
    np.testing.assert_allclose(data.X.toarray(), tf_idf.transform(BODIES).toarray())

    schema = json.loads(json.dumps(data.schema))
    new = read(write("b.csv", "body\nA new printer log\n"), schema=schema)
    np.testing.assert_allclose(new.X.toarray(), tf_idf.transform(["A new printer log"]).toarray())
    assert (new.Y, new.ids) == (None, None)
    with pytest.warns(UserWarning, match="left out labels.*'billing'"):
        test = read(write("b.csv", "tags,body,ticket\nURGENT|billing,x,9\n"), schema=schema)
    assert (test.Y.tolist(), test.ids) == ([[0, 0, 1]], ["9"])


def test_a_closing_full_stop_makes_no_new_tag(write):
    data = read(write("a.csv", "x,tags\n1,login\n2,bill; Login.\n"), tags="tags")
    assert (data.label_names, data.Y.tolist()) == (["bill", "login"], [[0, 1], [1, 1]])


@pytest.mark.parametrize(("impute", "size"), [("mean", 4), ("median", 2)])
def test_missing_values_are_filled_from_the_training_file(write, impute, size):
    data = read(write("a.csv", GAPS), labels="y", impute=impute)
    assert data.X.tolist() == [[1, 0, 1], [size, 0, 1], [2, 0, 0], [9, 1, 0]]
    new = read(write("b.csv", "size,colour\nN/A,red\n70,\n"), schema=data.schema)
    assert new.X.tolist() == [[size, 0, 1], [70, 0, 0]]


def test_a_missing_value_in_a_sparse_file_is_filled_too(write):
    header = "@relation 'r: -C 1'\n@attribute y {0,1}\n@attribute a real\n@data\n"
    data = read(write("a.arff", header + "{0 1,1 6}\n{}\n{1 ?}\n"), impute="mean")
    assert data.X.toarray().tolist() == [[6], [0], [3]]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (TICKETS, ROLES | {"labels": "tags"}, "either labels or tags"),
        (TICKETS, ROLES | {"text": "ticket,body"}, "named twice"),
        (TICKETS, ROLES | {"text": "words"}, "no text column named 'words'"),
        (TICKETS + "Total,,\n", ROLES, "line 6: remove the row of totals"),
        ("ticket,body,tags\n1,hello,\n", ROLES, "column 'tags' is empty"),
        ("ticket,body,tags\n1,a,x\n", ROLES, "column 'body' has no word"),
        (GAPS, {"labels": "y"}, "impute"),
        (GAPS, {"labels": "y", "impute": "zero"}, "impute must be 'mean' or 'median'"),
        ("a,y\n,1\n", {"labels": "y", "impute": "mean"}, "column 'a' has no value"),
    ],
)
def test_refusals_name_the_cause(refusal, text, options, cause):
    assert cause in refusal(read, "a.csv", text, **options)


@pytest.mark.parametrize("roles", [{}, {"id": "who"}, {"ignore": "who"}], ids=str)
@pytest.mark.parametrize("name", ["a.csv", "a.arff"])
def test_a_column_of_groups_is_no_feature(write, name, roles):
    arff = "@relation r\n@attribute who string\n@attribute x real\n@attribute y {0,1}\n@data\n"
    path = write(name, (arff if "arff" in name else "who,x,y\n") + "07,1,1\nb,2,0\n07,3,1\n")
    data = read(path, labels="y", groups="who", **roles)
    assert (data.groups, data.feature_names) == (["07", "b", "07"], ["x"])
    assert read(write("b.csv", "x\n4\n"), schema=data.schema).groups is None
    for column, message in [("z", "no groups column"), ("y", "is a label or a feature")]:
        with pytest.raises(ValueError, match=message):
            read(path, labels="y", ignore="who", groups=column)


@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize("cells", ["1 0 -100", "1.0 -1.0 -100.0", "yes no -100"])
def test_a_label_of_minus_100_is_unknown(write, cells, partial):
    path = write("a.csv", "x,y\n" + "".join(f"1,{cell}\n" for cell in cells.split()))
    assert read(path, labels="y", partial=partial).Y.tolist() == [[1], [0], [-1]]


@pytest.mark.parametrize("name", ["a.csv", "a.arff"])
def test_a_category_of_one_row_is_not_stored(write, name, recwarn):
    arff = "@relation r\n@attribute c string\n@attribute y {0,1}\n@data\n"
    rows = "blue,1\nblue,0\nhunter2,1\nred,0\nred,1\n"
    path = write(name, (arff if "arff" in name else "c,y\n") + rows)
    data = read(path, labels="y")
    assert data.X.tolist() == [[1, 0], [1, 0], [0, 0], [0, 1], [0, 1]]
    assert "hunter2" not in json.dumps(data.schema) and not recwarn
    assert read(path, labels="y", keep="c").feature_names == ["c=blue", "c=hunter2", "c=red"]


def test_words_that_all_differ_are_left_out_though_some_are_missing(write):
    path = write("a.csv", "c,x,y\nab,1,1\n,1,0\ncd,1,1\nef,1,0\ngh,1,0\n")
    with pytest.warns(UserWarning, match="left out column 'c'"):
        assert read(path, labels="y").feature_names == ["x"]
