"""`--partial` and `--hidden_states`."""

import json

import numpy as np
import pytest

import jssvm
from jssvm.cli.metrics import measure, precision_at
from jssvm.datasets import Dataset, read

SENTENCES = "The B-NP\ndog _\nbarks B-VP\n\nA ?\ncat I-NP\nsleeps _\n\nCats B-NP\nbark B-VP\n"


@pytest.mark.slow
def test_a_tagger_with_hidden_states_learns_from_some_tags(folder, jssvm_command):
    (folder / "a.conll").write_text(SENTENCES)
    flags = "--partial --hidden_states=2 --forbidden=bio --C=100 --tol=0.05 --model=m --json"
    status, output, _ = jssvm_command(f"train --train=a.conll {flags}")
    assert status == 0 and json.loads(output)["status"] == "stationary"
    assert jssvm.load("m").transition_.shape == (6, 6)
    _, output, _ = jssvm_command("evaluate --model=m --data=a.conll --partial --json")
    assert json.loads(output)["node_error"] == 0
    _, output, _ = jssvm_command("predict --model=m --data=a.conll --scores --json")
    assert json.loads(output)["labels"] == ["B-NP", "B-VP", "I-NP"]
    answer = json.loads(output)
    best = np.nanargmax(np.array(answer["scores"][0], float), axis=1)
    assert [answer["labels"][place] for place in best] == answer["predictions"][0]


def test_a_table_with_holes_needs_the_flag(folder, jssvm_command):
    (folder / "holes.csv").write_text("x,a,b\n1,1,?\n2,?,0\n-1,0,1\n-2,0,?\n")
    line = (
        "train --train=holes.csv --test=holes.csv --labels=a,b --C=100 --tol=0.05 --model=m --json"
    )
    status, _, errors = jssvm_command(line)
    assert status == 1 and "give partial" in errors
    results, data = json.loads(jssvm_command(f"{line} --partial")[1]), jssvm.load("m").schema_
    holes = read("holes.csv", schema=data, partial=True)
    assert results["status"] == "stationary"
    assert results["hamming_loss"] == 1 - jssvm.load("m").score(holes.X, holes.Y) == 0
    with pytest.raises(ValueError, match=r"read\(file or data frame, schema=model.schema_\)"):
        jssvm.load("m").predict([["some text"]])


def test_figures_count_only_known_labels():
    truth, found = np.array([[[1, -1, 0], [-1, -1, -1], [1, 1, -1]], [[1, 1, 1]] * 2 + [[0, 0, 1]]])
    results = measure(Dataset(None, truth, "multilabel"), found)
    assert (results["test_examples"], results["hamming_loss"]) == (2, (1 / 2 + 1) / 2)
    assert results["micro_f1"] == pytest.approx(2 * 1 / (3 + 2))
    with pytest.raises(ValueError, match="needs every label"):
        precision_at(truth, found, 1)
    with pytest.raises(ValueError, match="no example has a known label"):
        measure(Dataset(None, truth[1:2], "multilabel"), found[1:2])


def test_figures_count_only_known_tags():
    truth, found = [["B-N", None, "O"], [None], ["O"]], [["B-N", "B-V", "I-V"], ["O"], ["O"]]
    results = measure(Dataset(None, truth, "chain"), found)
    assert (results["hamming_loss"], results["node_error"]) == (1 / 4, 1 / 3)
    assert "chunk_f1" not in results and list(results["per_label"]) == ["B-N", "I-V", "O"]


def test_evaluate_passes_over_the_tags_that_training_took_as_unknown(folder, jssvm_command):
    (folder / "a.conll").write_text("a 0\nb 1\nc 2\n\nc 2\na 0\nb 1\n")
    (folder / "b.conll").write_text("a 0\nb -100\nc 2\n\nc -1\na 0\nb 1\n")
    for line in (
        "train --train=a.conll --test=b.conll --C=100 --tol=0.05",
        "evaluate --data=b.conll",
    ):
        assert json.loads(jssvm_command(f"{line} --model=m --json")[1])["node_error"] == 0
