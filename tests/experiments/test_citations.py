import pytest

from experiments.applications import citations


def test_fields_are_runs_and_bioes_marks_their_ends():
    tags = ["author", "author", "author", "date", "title", "title"]
    assert citations.fields(tags) == {(0, 3, "author"), (3, 4, "date"), (4, 6, "title")}
    assert [tag[0] for tag in citations.as_bioes(tags)] == list("BIESBE")


@pytest.mark.slow
def test_segments_find_more_whole_fields_than_crfsuite_on_plain_tags(data_folder):
    pytest.importorskip("pycrfsuite")
    data = {"references": 100, "seed": 0}
    options = {"segments": True, "loss": "hamming_count", "tol": 0.2}
    ours = citations.ssvm(price=0.3, options=options, **data)
    assert ours["f1"] > citations.crfsuite(bioes=False, **data)["f1"] + 3 > 50
