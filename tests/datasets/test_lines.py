"""Plain text for a tagger, and the features that suit a token file."""

import pytest

from jssvm.datasets import read, token_features, window_features
from jssvm.datasets.tokens import schema_of_features

TEXT = "Ann's F-16, 1,000 in the U.S. now.\n"


@pytest.mark.parametrize(
    ("word", "cut"),
    [
        ("Ulm", "Ann ' s F - 16 , 1 , 000 in the U . S . now ."),
        ("Neu-Ulm", "Ann 's F-16 , 1,000 in the U.S. now ."),
        ("Ulm,", "Ann's F-16, 1,000 in the U.S. now."),
    ],
)
def test_text_is_cut_as_the_training_file_was(write, word, cut):
    schema = read(write("a.conll", f"{word} B-L\ngrew O\n"), features="auto").schema
    data = read(write("b.txt", f"\n{TEXT} \n"), schema=schema)
    assert (data.words, data.texts, data.Y) == ([cut.split()], [TEXT[:-1]], None)
    assert data.X[0] == token_features(cut.split())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Ulm\ngrew\n\nNow\n", [["Ulm", "grew"], ["Now"]]),
        ("Ulm B-L\ngrew O\n", [["Ulm", "grew"]]),
        ("New Ulm\tLOC\ngrew\tX\n", [["New Ulm", "grew"]]),
        ("Hello\nUlm grew\n", [["Hello"], ["Ulm", "grew"]]),
        ("so, it grew\n# one, too\n", [["so", ",", "it", "grew"], ["#", "one", ",", "too"]]),
    ],
)
def test_sentences_are_told_from_tokens(write, text, words):
    schema = read(write("a.conll", "Ulm B-L\ngrew O\n")).schema
    assert list(map(list, read(write("b.txt", text), schema=schema).words)) == words


def test_text_is_neither_for_training_nor_for_a_tagger_that_needs_parts_of_speech(write, refusal):
    assert "no tags to learn from" in refusal(read, "b.txt", TEXT, format="text")
    schema = read(write("a.conll", "Ulm NNP B-L\ngrew VBD O\n")).schema
    assert "plain text has only words" in refusal(read, "b.txt", TEXT, schema=schema)


@pytest.mark.parametrize(
    ("rows", "features"),
    [
        ("Ulm B-NP|grew B-VP|. O", token_features),
        ("Ulm NNP B-LOC|grew VBD O|. . O", token_features),
        ("Ulm NNP B-NP|grew VBD B-VP|. . O", window_features),
    ],
)
def test_auto_gives_windows_only_to_phrases_with_parts_of_speech(write, rows, features):
    data = read(write("a.conll", rows.replace("|", "\n")), features="auto")
    tokens = [row.split()[:-1] for row in rows.split("|")]
    assert data.X[0] == features(tokens)
    names = {f"{key}={value}" for token in data.X[0] for key, value in token.items()}
    assert schema_of_features(names).items() <= data.schema.items()
