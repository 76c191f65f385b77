"""Workbooks, Parquet, JSON Lines and fastText give what the same data give as CSV or CoNLL."""

import gzip
import json

import pandas as pd
import pytest

from jssvm.datasets import read

ROWS = pd.DataFrame(
    {
        "ticket": ["007", "8", "9"],
        "size": [1.234, 2.0, -3.5],
        "region": ["NA", "EU", "NA"],
        "body": ["printer on fire", "the printer", "fire"],
        "tags": [["fees, charges", "urgent"], [], ["urgent"]],
    }
)
ROLES = {"id": "ticket", "text": "body", "tags": "tags"}
SENTENCES = [
    {"tokens": ["Mara", "left", "New", "Ulm", "."], "tags": ["B-PER", "O", "B-LOC", "I-LOC", "O"]},
    {"tokens": ["去", "北", "京", "3", "km"], "tags": ["O", "B-LOC", "I-LOC", "B-N", "O"]},
]
TEXTS = {
    "Mara left New Ulm.": [(10, 17, "LOC"), (0, 5, "PER")],
    "去北京 3km": [(1, 3, "LOC"), (4, 5, "N")],
}


def jsonl(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def workbook(path, **sheets):
    with pd.ExcelWriter(path) as book:
        for name, rows in sheets.items():
            pd.DataFrame(rows).to_excel(book, sheet_name=name, header=False, index=False)
    return path


WRITERS = {
    "a.xlsx": lambda rows, path: rows.to_excel(path, index=False, startrow=2, startcol=1),
    "a.parquet": lambda rows, path: rows.to_parquet(path),
    "a.jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True),
    "a.json.gz": lambda rows, path: rows.to_json(path, orient="records", indent=2),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_table_is_the_same_as_in_csv(name, tmp_path):
    ROWS.to_csv(tmp_path / "a.csv", index=False)
    WRITERS[name](ROWS, tmp_path / name)
    expected, data = read(tmp_path / "a.csv", **ROLES), read(tmp_path / name, **ROLES)
    assert (data.ids, data.label_names) == (["007", "8", "9"], ["fees, charges", "urgent"])
    assert (data.Y.tolist(), data.X[0, 0]) == ([[1, 1], [0, 0], [0, 1]], 1.234)
    assert data.X.toarray().tolist() == expected.X.toarray().tolist()
    WRITERS[name](ROWS.drop(columns="tags"), tmp_path / name)
    new = read(tmp_path / name, schema=expected.schema)
    assert (new.X.toarray().tolist(), new.Y) == (expected.X.toarray().tolist(), None)


@pytest.mark.parametrize("name", WRITERS)
def test_typed_and_missing_cells(name, tmp_path):
    rows = {
        "x": [1, None, 4],
        "on": [True, False, True],
        "a": [True, None, False],
        "b": [1, 0, None],
    }
    WRITERS[name](pd.DataFrame(rows), path := tmp_path / name)
    data = read(path, labels="a,b", partial=True, impute="mean")
    assert data.X.tolist() == [[1, 1], [2.5, 0], [4, 1]]
    assert data.Y.tolist() == [[1, 1], [-1, 0], [0, -1]]
    with pytest.raises(ValueError, match=r"(row|line) \d, column 'x': missing"):
        read(path, labels="a,b", partial=True)


def test_a_data_frame_is_read_as_its_csv_file_is(tmp_path):
    ROWS.to_csv(tmp_path / "a.csv", index=False)
    expected, data = read(tmp_path / "a.csv", **ROLES), read(ROWS[::-1], **ROLES)
    assert data.ids == expected.ids[::-1] and data.Y.tolist() == expected.Y[::-1].tolist()
    new = read(ROWS.drop(columns="tags"), schema=expected.schema)
    assert (new.X.toarray().tolist(), new.Y) == (expected.X.toarray().tolist(), None)
    with pytest.raises(ValueError, match="row 2, column 'x': missing"):
        read(pd.DataFrame({"x": [1, None, 4], "a": [1, 0, 1]}), labels="a")


def test_a_named_index_is_a_column_of_a_parquet_file(tmp_path):
    ROWS.set_index("ticket").to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet", **ROLES).ids == ["007", "8", "9"]


def test_parquet_with_text_as_bytes_an_empty_row_and_durations(tmp_path):
    rows = pd.DataFrame({"city": ["Köln".encode(), b"Ulm", None], "y": [b"1", b"0", None]})
    rows.to_parquet(path := tmp_path / "a.parquet")
    data = read(path, labels="y")
    assert (data.feature_names, data.Y.tolist()) == (["city=Köln", "city=Ulm"], [[1], [0]])
    rows.assign(wait=pd.to_timedelta([1, 2, None], "D")).to_parquet(path)
    with pytest.raises(ValueError, match="'1 days 00:00:00' is not a number"):
        read(path, labels="y")


def test_a_typed_number_has_no_decimal_mark(tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=[["x", "y"], [1.234, 1], ["2,5", 0]])
    assert read(path, labels="y").X.tolist() == [[1.234], [2.5]]


def test_the_sheet_is_the_only_one_with_the_columns_or_is_named(tmp_path):
    sheets = {"notes": [["Read me"]], "train": [["Title", ""], ["x", "y"], [1, 0]]}
    assert read(workbook(tmp_path / "a.xlsx", **sheets), labels="y").X.tolist() == [[1]]
    path = workbook(tmp_path / "a.xlsx", **sheets, test=[["x", "y"], [2, 1]], bare=[[3, 1]])
    assert read(path, labels="y", sheet="test").X.tolist() == [[2]]
    assert read(path, labels="2", sheet="bare", header=False).X.tolist() == [[3]]
    for sheet, cause in [(None, "'train', 'test' could each be meant"), ("z", "no sheet named")]:
        with pytest.raises(ValueError, match=cause):
            read(path, labels="y", sheet=sheet)


def test_json_keeps_long_ids_and_leaves_out_nested_values(write):
    text = jsonl({"id": 2**62 + 1, "x": 1, "y": 1, "Comments": []}, {"x": 2, "y": 0})
    with pytest.warns(UserWarning, match="left out 'Comments'"):
        data = read(write("a.txt", "\ufeff" + text.replace("\n", "\r\n\r\n")), labels="y", id="id")
    assert (data.ids, data.feature_names) == ([str(2**62 + 1), ""], ["x"])


@pytest.mark.parametrize("name", ["a.txt", "a.train", "a.csv"])
def test_fasttext(write, name):
    text = '__label__hot __label__c++ printer on fire\r\n\r\nthe printer __label__a,b\r\n"fire"\r\n'
    data = read(write(name, "\ufeff" + text))
    assert data.label_names == ["a,b", "c++", "hot"]
    assert data.feature_names == ["text:fire", "text:printer"]
    assert data.Y.tolist() == [[0, 1, 1], [1, 0, 0], [0, 0, 0]]
    new = read(write("b.txt", "fire, at 10:30\nprinter\n"), schema=data.schema)
    assert (new.X.toarray().tolist(), new.Y) == ([[1, 0], [0, 1]], None)


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
@pytest.mark.parametrize(
    "records",
    [
        SENTENCES,
        [
            {"id": 1, "words": s["tokens"], "ner_tags": s["tags"], "pos": s["tokens"]}
            for s in SENTENCES
        ],
        *(
            [
                {
                    "text": text,
                    key: [dict(zip(fields, s, strict=True)) for s in spans],
                    "relations": [],
                }
                for text, spans in TEXTS.items()
            ]
            for key, fields in [
                ("entities", ("start_offset", "end_offset", "label")),
                ("spans", ("start", "end", "label")),
            ]
        ),
    ],
)
def test_sentences_are_the_same_as_in_conll(write, tmp_path, name, records):
    lines = ("".join(map("{} {}\n".format, *sentence.values())) for sentence in SENTENCES)
    expected = read(write("a.conll", "\n".join(lines)), features="token")
    WRITERS[name](pd.DataFrame(records), path := tmp_path / name)
    for data in (read(path, features="token"), read(path, schema=expected.schema)):
        assert data.X == expected.X
        assert [y.tolist() for y in data.Y] == [sentence["tags"] for sentence in SENTENCES]


def test_doccanos_spans_and_a_text_to_predict_from(write):
    records = [{"id": 1, "text": text, "label": spans} for text, spans in TEXTS.items()]
    text = jsonl(*records, {"id": 2, "text": "Hi", "label": []})
    data = read(write("a.jsonl.gz", gzip.compress(text.encode())))
    assert [y.tolist() for y in data.Y] == [*(sentence["tags"] for sentence in SENTENCES), ["O"]]
    new = read(write("b.jsonl", jsonl(*({"text": text} for text in TEXTS))), schema=data.schema)
    assert (data.X[:2], None) == (new.X, new.Y)


def test_a_span_inside_a_word_is_widened(write):
    with pytest.warns(UserWarning, match="widened in 1 of the texts, first at line 1"):
        data = read(write("a.jsonl", jsonl({"text": "Maras dog", "label": [[0, 4, "PER"]]})))
    assert data.Y[0].tolist() == ["B-PER", "O"]


def test_one_of_several_lists_of_tags_is_named(write, refusal):
    text = jsonl({"tokens": ["a", "b"], "pos_tags": [3, 4], "ner_tags": [1, -100]})
    assert "tags=KEY for the tags to learn: one of 'pos_tags', 'ner_tags'" in refusal(
        read, "a.jsonl", text
    )
    assert read(write("a.jsonl", text), tags="ner_tags").Y[0].tolist() == [1, None]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n", "no rows"),
        (jsonl({"x": 1, "y": 1}), "no labels"),
        (jsonl(*SENTENCES)[:-9], "line 2: the record is not valid JSON"),
        ("[" + jsonl(*SENTENCES), "line 1: expected a JSON object"),
        (jsonl(*SENTENCES, {"tokens": ["a"], "tags": []}), "line 3: has 1 tokens and 0 tags"),
        (jsonl({"tokens": ["a", "b"], "tags": ["O", None]}), "give partial"),
        (jsonl({"text": "a b", "label": [[0, 3, "X"], [2, 3, "Y"]]}), "'b' overlaps another"),
        (jsonl({"text": "a b", "label": [[2, 4, "X"]]}), "marks no part of a text of 3"),
        (jsonl({"text": "a b", "label": [[0, 1, "X"], [2]]}), "expected a list of [start,"),
        (jsonl({"body": "a b", "label": [[0, 1, "X"]]}), "give text=KEY"),
    ],
)
def test_refusals_name_the_cause(refusal, text, cause):
    assert cause in refusal(read, "a.jsonl", text)


@pytest.mark.parametrize("mark", ",;")
def test_fasttext_that_a_spreadsheet_saved_in_two_columns(write, mark):
    text = '__label__a __label__b,printer fire\r\n__label__b,"fire, printer"\r\n'
    data = read(write("a.csv", text.replace(",", mark)))
    assert (data.label_names, data.Y.tolist()) == (["a", "b"], [[1, 1], [0, 1]])
    assert data.feature_names == ["text:fire", "text:printer"]


@pytest.mark.parametrize(
    ("words", "tags", "options"),
    [
        ("Tokens", "Tags", {}),
        ("sentence", "labels", {}),
        ("text", "ner", {}),
        ("toks", "gold", {"text": "toks", "tags": "gold"}),
    ],
)
def test_tokens_under_other_keys(write, words, tags, options):
    text = jsonl(*({words: each["tokens"], tags: each["tags"]} for each in SENTENCES))
    data = read(write("a.jsonl", text), **options)
    assert data.X == read(write("b.jsonl", jsonl(*SENTENCES))).X
    assert [y.tolist() for y in data.Y] == [sentence["tags"] for sentence in SENTENCES]
