"""What `predict` and `inspect` write for a tagger."""

import copy
import functools
import json
from pathlib import Path

import pytest

import jssvm
from jssvm.datasets import read, token_features
from jssvm.estimators import ChainSSVM, MultiLabelSSVM
from tests.estimators.samples import fitted

WORDS = [["Ana", "Li-Wu", "va"], ["vino", "Luis", "."], ["ya", "va"]]
TAGS = [["B-P", "I-P", "O"], ["O", "B-P", "O"], ["O", "O"]]
TEXT = "vino  Luis.\n\n Ana Li-Wu va =x\n"


@functools.cache
def tagger():
    model = ChainSSVM(C=10.0, tol=0.01, forbidden="bio")
    return model.fit(list(map(token_features, WORDS)), TAGS)


@pytest.fixture
def predict(jssvm_command):
    """With a tagger from Python, and TEXT in new.txt."""
    jssvm.save(tagger(), "m")
    Path("new.txt").write_text(TEXT)
    return lambda flags: jssvm_command(f"predict --model=m {flags}")


def test_plain_text_gets_a_row_for_each_word(predict):
    status, out, err = predict("--data=new.txt")
    assert (status, err) == (0, "") and out.splitlines() == [
        "sequence,position,label,word",
        *("1,1,O,vino", "1,2,B-P,Luis", "1,3,O,."),
        *("2,1,B-P,Ana", "2,2,I-P,Li-Wu", "2,3,O,va", "2,4,O,'=", "2,5,O,x"),
    ]


def test_spans_count_characters_and_are_read_back(predict):
    out = predict("--data=new.txt --spans --confidence")[1]
    records = list(map(json.loads, out.splitlines()))
    X = [token_features(words) for words in (WORDS[1], [*WORDS[0], "=", "x"])]
    leads = [record.pop("confidence") for record in records]
    assert leads == pytest.approx(tagger().confidence(X), abs=1e-5)
    assert records == [
        {"text": "vino  Luis.", "label": [[6, 10, "P"]]},
        {"text": " Ana Li-Wu va =x", "label": [[1, 10, "P"]]},
    ]
    Path("spans.jsonl").write_text(out)
    assert read("spans.jsonl").Y[1].tolist() == ["B-P", *["I-P"] * 3, *["O"] * 3]
    assert predict("--data=spans.jsonl --spans --confidence")[1] == out


def test_spans_of_a_token_file_are_in_its_words_joined_by_spaces(predict):
    Path("new.conll").write_text("Ana\nLi-Wu\nva\n")
    record = json.loads(predict("--data=new.conll --spans")[1])
    assert record == {"text": "Ana Li-Wu va", "label": [[0, 9, "P"]]}


def test_sentences_of_two_words_are_not_taken_for_tags_in_silence(predict):
    Path("two.txt").write_text("vino Luis\nya va\n")
    assert "give --format=text" in predict("--data=two.txt")[2]
    found = json.loads(predict("--data=two.txt --format=text --json")[1])
    assert found["words"] == [["vino", "Luis"], ["ya", "va"]]


def test_a_tagger_with_features_of_the_users_own_is_refused(predict):
    other = copy.copy(tagger())
    *shared, _ = other.vocabulary_
    other.vocabulary_ = {name: place for place, name in enumerate([*shared, "in_gazetteer"])}
    jssvm.save(other, "m")
    assert "features that no file holds" in predict("--data=new.txt")[2]


def test_inspect_prints_the_top_features_and_the_strongest_transitions(jssvm_command):
    jssvm.save(model := tagger(), "m")
    found = json.loads(jssvm_command("inspect --model=m --top=2 --json")[1])
    names = sorted(model.vocabulary_, key=model.vocabulary_.get)
    for tag, weights in zip(model.classes_, model.coef_, strict=True):
        assert [weight for _, weight in found["features"][tag]] == sorted(weights)[:-3:-1]
        assert all(weights[names.index(name)] == w for name, w in found["features"][tag])
    table, place = model.transition_, model.classes_.tolist().index
    assert [abs(w) for *_, w in found["edges"]] == sorted(abs(table).flat)[:-3:-1]
    assert all(table[place(a), place(b)] == weight for a, b, weight in found["edges"])
    shown, (a, b, weight) = jssvm_command("inspect --model=m --top=2")[1], found["edges"][0]
    assert f"\nEdges\n{weight:10.3g}  {a} then {b}\n" in shown
    assert f"  {found['features']['O'][0][0]}\n" in shown.partition("Features of O\n")[2]


def test_inspect_names_only_what_auto_chose(jssvm_command):
    model = copy.copy(fitted(MultiLabelSSVM)).set_params(C="auto", edges="auto", solver="m3n")
    jssvm.save(model, "auto")
    jssvm.save(model.set_params(C=10.0, edges="full"), "given")
    auto, given = (
        json.loads(jssvm_command(f"inspect --model={name} --json")[1])["chosen"]
        for name in ("auto", "given")
    )
    assert (auto["C"], auto["edges"]) == (10, 3) and not {"C", "edges", "solver"} & given.keys()
