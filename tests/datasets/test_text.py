"""The words of a text column."""

import json

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from jssvm.datasets import read


def table(*texts):
    return "body\ty\n" + "".join(f"{text}\t1\n" for text in texts)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("पानी नहीं मिला", "पानी नहीं मिला"),
        ("தமிழ் كَتَبَ", "தமிழ் كَتَبَ"),
        ("账单有", "账 单 有 账单 单有"),
        ("iPhoneのケース", "iphone の ケ ー ス のケ ケー ース"),
        ("ไม่ดี", "ไ ม่ ดี ไม่ ม่ดี"),
        ("안녕 하세요", "안녕 하세요"),
        ("C++, C# or R? (C++11) a+b", "c++ c# or r 11 a b"),
        ("Cafe\u0301 STRASSE Straße ＡＢ 👍", "café strasse ab 👍"),
    ],
)
def test_words_in_any_script(write, text, words):
    data = read(write("a.tsv", table(text, text)), text="body", labels="y")
    assert set(data.feature_names) == {f"body:{word}" for word in words.split()}


def test_a_word_of_one_row_is_not_stored(write):
    texts = ["my password is hunter2 hunter2", "my card is 4111111111111111"]
    data = read(write("a.tsv", table(*texts)), text="body", labels="y")
    assert data.feature_names == ["body:is", "body:my"]
    assert "hunter2" not in json.dumps(data.schema) and "41111" not in json.dumps(data.schema)


def test_a_stored_model_keeps_its_tokeniser(write, refusal):
    texts = ["पानी नहीं मिला", "我的账单有问题 C++ Straße", "Straße"]
    path, fitted = write("a.tsv", table(*texts)), TfidfVectorizer(sublinear_tf=True).fit(texts)
    stored = {"terms": fitted.get_feature_names_out().tolist(), "idf": fitted.idf_.tolist()}
    schema = read(path, text="body", labels="y").schema | {"text": {"body": stored}}
    np.testing.assert_array_equal(
        read(path, schema=schema).X.toarray(), fitted.transform(texts).toarray()
    )
    stored["tokeniser"] = "of a later release"
    assert "upgrade jssvm" in refusal(read, "a.tsv", table(*texts), schema=schema)
