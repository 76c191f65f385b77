import json

import pytest

from jssvm.datasets import read

CLEAN = "size,weight,sun,wind\n1.5,1200,1,0\n-0.25,3,0,1\n"
X, Y = [[1.5, 1200], [-0.25, 3]], [[1, 0], [0, 1]]
COLOURS = "size,colour,sun\n1,red,1\n2,green,0\n3,Red.,1\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n,,,,,\n\n"),
        "sun\nSaved on Monday, by me\n\n" + CLEAN,
        "sep=;\nsize;weight;sun;wind\n1,5;1.200;1;0\n-0,25;3;0;1\n",
        "size;weight;sun;wind\n1,5;1\u00a0200,0;1;0\n\u22120,25;3;0;1\n",
        'size,weight,sun,wind\n1.5,"1,200",1,0\n-0.25,3,0,1\n',
        'size,weight,sun,wind\n"1,5",1200,1,0\n"-0,25",3,0,1\n',
        "size,weight,SUN,Wind\n1.5,1.2E+03,TRUE,no\n-.25,3,False,Yes\n",
        ",size,weight,sun,wind\n0,1.5,1200,1.0,0.0\n1,-0.25,3,0.0,1.0\n",
        "sun,ID,size,wind,weight\n1,7-a,1.5,0,1200\n0,8-b,-0.25,1,3\n",
        "size,weight,sun,wind\n1.5,1200,Y,f\n-0.25,3,N,t\n",
        "size,weight,sun,wind\n1.5,1200,+1,-1\n-0.25,3,\u22121,1\n",
        "size,weight,sun,wind\n1.5,1200,1,\n-0.25,3,,1\n",
        "size\0,weight,sun,wind\n1.5\0,1200,1\0,0\n-0.25,3,0,1\n",
    ],
)
@pytest.mark.filterwarnings("ignore:.*left out identifiers")
def test_resavings_give_the_same_data(write, text):
    data = read(write("a.csv", text), labels="sun, wind")
    assert (data.X.tolist(), data.Y.tolist()) == (X, Y)
    assert data.feature_names == ["size", "weight"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        ("a,y\n", "no rows"),
        ("a,b\n1,0\n", "no column named 'y'"),
        ("y\n1\n", "no features"),
        ("a,y\n1,0\n\n,1\n", "line 4, column 'a': missing"),
        ("a,y\n1,0\nN/A,1\n", "line 3, column 'a': missing"),
        ("a,y\n1,0\n-inf,1\n", "line 3, column 'a': infinite"),
        ("a,y\n1,0\n1,\n", "line 3, column 'y': missing"),
        ("a,y\n1,0\n1,-1\n", "line 3, column 'y': a label must be 0 or 1, not -1"),
        ("a,y\n1,1\n1,1\n2,2\n", "not 2; remove the row of totals"),
        ("a,y\n1,1\n1,2\n2,0\n", "not 2; correct it"),
        ("a,y\n1,0\n1,maybe\n", "line 3, column 'y': a label must be 0 or 1, not 'maybe'"),
        ("a,y\n1,0\n2x,1\n", "line 3, column 'a': '2x' is not a number"),
        ("a,y\n1,0\n1_0,1\n", "'1_0' is not a number"),
        ("a,y\n$1,0\n$2,1\n$3,1\n", "'$1' is not a number"),
        ("a,y\n2024-01-02,0\n2024-01-03,1\n", "'2024-01-02' is not a number"),
        ("a;y\n1,5;0\n2.5;1\n", "'2.5' is not a number with the decimal mark ','"),
        ("a;y\n1.234;0\n2;1\n", "'1.234' may be a fraction or thousands"),
        ("a,y\n1,5,0\n", "line 2: has 3 cells"),
        ('y,a\n1,"red\n0,green\n', "quote left open"),
        ("a,a,y\n1,2,0\n", "2 columns are named 'a'"),
        ("a,y\n1,0\n".encode("utf-16"), "not UTF-8 text; give its encoding (--encoding)"),
    ],
)
def test_refusals_name_the_cause(refusal, text, cause):
    assert cause in refusal(read, "a.csv", text, labels=["y"])


def test_decimal_settles_an_ambiguous_file(write):
    path = write("a.csv", "a;y\n1,234;0\n")
    assert read(path, labels="y", decimal=",").X[0, 0] == 1.234
    assert read(path, labels="y", decimal=".").X[0, 0] == 1234


def test_text_becomes_indicators_whatever_its_case(write):
    data = read(write("a.csv", COLOURS), labels="sun")
    assert data.feature_names == ["size", "colour=green", "colour=red"]
    assert data.X.tolist() == [[1, 0, 1], [2, 1, 0], [3, 0, 1]]


def test_a_column_of_names_is_left_out_with_a_warning(write):
    with pytest.warns(UserWarning, match="left out column 'who'"):
        data = read(write("a.csv", "who,a,y\nAda,1,0\nBo,2,1\nCy,3,1\n"), labels="y")
    assert data.feature_names == ["a"]


@pytest.mark.parametrize("stand_in", ["no comment", "it was all fine"])
def test_free_text_is_left_out_though_one_value_repeats(write, stand_in):
    texts = ["far too cold today", stand_in, "the wind blew hard", stand_in, "sun at last, warm"]
    rows = "".join(f'"{text}",{row},{row % 2}\n' for row, text in enumerate(texts))
    with pytest.warns(UserWarning, match="left out column 'note'"):
        assert read(write("a.csv", "note,a,y\n" + rows), labels="y").feature_names == ["a"]


def test_na_is_a_category_among_words_and_nul_makes_none(write):
    path = write("a.csv", "region,y\nNA,1\nEU,0\nEU\0,1\nNA,0\n")
    data = read(path, labels="y")
    assert data.feature_names == ["region=EU", "region=NA"]
    assert data.X.tolist() == [[0, 1], [1, 0], [1, 0], [0, 1]]
    assert read(path, schema=data.schema).X.tolist() == data.X.tolist()
    assert read(write("b.csv", "region\nNA\n"), schema=data.schema).X.tolist() == [[0, 1]]


def test_a_header_may_break_a_line_inside_quotes(write):
    data = read(write("a.csv", 'a,"size\nin cm",b,y\n1,2,3,0\n'), labels="y")
    assert (data.feature_names, data.X.tolist()) == (["a", "size in cm", "b"], [[1, 2, 3]])


def test_a_name_with_a_comma_goes_in_quotes(write, refusal):
    text = 'x,"a,b",c\n2,1,0\n'
    assert read(write("a.csv", text), labels='"a,b", c').label_names == ["a,b", "c"]
    assert "put it in double quotes" in refusal(read, "a.csv", text, labels="a,b,c")


def test_ignored_columns_may_hold_anything(write):
    data = read(write("a.csv", "A,a,y\n3 kg,1,0\n,2,1\n"), labels="y", ignore="A")
    assert data.X.tolist() == [[1], [2]]


def test_too_many_categories_are_refused(refusal):
    rows = "".join(f"word{row // 2},1\n" for row in range(2002))
    assert "1,001 categories" in refusal(read, "a.csv", "a,y\n" + rows, labels="y")


def test_a_prediction_file_is_matched_by_name(write):
    schema = json.loads(json.dumps(read(write("a.csv", COLOURS), labels="sun").schema))
    with pytest.warns(UserWarning, match="line 3.*no category 'blue'"):
        data = read(write("b.csv", "note;Colour;size\n3 kg;RED;0,5\n;blue;7\n"), schema=schema)
    assert data.X.tolist() == [[0.5, 0, 1], [7, 0, 0]]
    assert (data.Y, data.label_names) == (None, ["sun"])


def test_label_columns_of_a_test_file_are_all_there_or_all_absent(write, refusal):
    schema = read(write("a.csv", CLEAN), labels="sun,wind").schema
    swapped = read(write("b.csv", "wind,sun,weight,size\n1,0,2,3\n"), schema=schema)
    assert (swapped.X.tolist(), swapped.Y.tolist()) == ([[3, 2]], [[0, 1]])
    assert read(write("b.csv", "size,weight,sun,wind\n1,2,,\n"), schema=schema).Y is None
    half = refusal(read, "b.csv", "size,weight,sun\n1,2,1\n", schema=schema)
    assert "no label column named 'wind'" in half
    assert "no feature column named 'weight'" in refusal(read, "b.csv", "size\n1\n", schema=schema)


@pytest.mark.parametrize(
    ("rows", "cells"),
    [
        (['"broken', "fine", 'a 15"', "ok"], None),
        (['"Hi" he said', '"open', "fine", '"open too'], None),
        (['"say ""hi"""', "b", '"c, d"', "e"], ['say "hi"', "b", "c, d", "e"]),
        (['"two\nlines"', '"a\ttab"', "c", "d"], ["two\nlines", "a\ttab", "c", "d"]),
    ],
)
def test_a_quote_in_tsv_swallows_no_row(write, rows, cells):
    text = "note\tx\ty\n" + "".join(f"{row}\t1\t0\n" for row in rows)
    assert read(write("a.tsv", text), labels="y", id="note").ids == (cells or rows)


def test_a_stray_quote_among_uneven_rows(write, refusal):
    text = 'note\tx\ty\n"a\t1\t0\nb\t2\t1\nc"\t3\t0\t\n'
    assert read(write("a.tsv", text), labels="y", id="note").ids == ['"a', "b", 'c"']
    short = text.replace('"a\t1\t0', '"a\t1')
    assert "line 2: a quote seems to swallow" in refusal(read, "a.tsv", short, labels="y")


@pytest.mark.parametrize("separator", ",\t")
def test_a_cell_may_be_long(write, separator):
    cell = "word " * 30_000 + "end"
    text = f'note,x,y\n"{cell}\n",1,0\n'.replace(",", separator)
    assert read(write("a.csv", text), labels="y", id="note").ids == [cell]


@pytest.mark.parametrize(
    "text", ["1,1.5,0,1200\n0,-0.25,1,3\n", "\ufeff1;1,5;0;1200;;\r\n;;;;;\r\n0;-0,25;1;3;;\r\n"]
)
def test_a_table_without_a_header(write, refusal, text):
    assert "give header=False" in refusal(read, "a.csv", text, labels="1,3")
    data = read(path := write("a.csv", text), labels=[1, 3], header=False)
    assert (data.X.tolist(), data.Y.tolist(), data.label_names) == (X, Y, ["1", "3"])
    assert read(path, schema=data.schema).Y.tolist() == Y
    new = read(write("b.csv", "1.5,1200\n"), schema=data.schema)
    assert (new.X.tolist(), new.Y) == (X[:1], None)
    assert "needs the same 4 columns" in refusal(read, "b.csv", "1,2,3\n", schema=data.schema)


@pytest.mark.parametrize("first", ["1,2.5,4", "1,red,7", "1,0,1", "1,5,9", "0,3,5"])
def test_a_first_label_is_not_taken_for_the_name_of_its_column(refusal, first):
    assert "give header=False" in refusal(read, "a.csv", f"{first}\n" * 2, labels=first[0])


@pytest.mark.parametrize(
    ("text", "labels"), [("1,2,3\n0,5,7\n", "1"), ("1,2,7\n3,1,4\n2,3,5\n3,2,1\n", "1,2")]
)
def test_a_header_that_may_be_a_row_of_data_gets_a_warning(write, text, labels):
    with pytest.warns(UserWarning, match="took line 1 for the header; .* give header=False"):
        assert len(read(write("a.csv", text), labels=labels).Y) == text.count("\n") - 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("header", "label"), [("0,1,2", "2"), ("x,z,1", "1"), ("7,8,2021", "2021")]
)
def test_a_header_may_be_numbers(write, header, label):
    data = read(write("a.csv", header + "\n5,7,0\n"), labels=label)
    new = read(write("b.csv", header.rpartition(",")[0] + "\n5,7\n"), schema=data.schema)
    assert data.X.tolist() == new.X.tolist() == [[5, 7]]
