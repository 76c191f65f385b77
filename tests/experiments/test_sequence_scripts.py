import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from experiments import protocol
from experiments.applications import chunking

ROOT = Path(__file__).parents[2]


def test_chunks_are_those_of_conlleval():
    tags = ["I-NP", "I-NP", "B-NP", "I-VP", "O", "I-VP", "B-PP", "I-PP"]
    expected = {("NP", 0, 1), ("NP", 2, 2), ("VP", 3, 3), ("VP", 5, 5), ("PP", 6, 7)}
    assert chunking.chunks(tags) == expected
    one_of_two = ["B-NP", "I-NP", "O", "O", "O", "O", "B-PP", "O"]
    precision, recall = 1 / 2, 1 / 5
    f1 = 200 * precision * recall / (precision + recall)
    assert chunking.chunk_f1([tags], [one_of_two]) == pytest.approx(f1)


def test_the_held_out_part_of_a_sample_comes_from_all_over_the_file():
    places, _ = protocol.sample(([*range(1000)], [*range(1000)]), None, seed=0)
    held = np.array(places)[protocol.held_out(1000, seed=0)]
    assert len(held) == 200 and 400 < held.mean() < 600


def quick_results(name, folder):
    """Runs a script twice, and checks that the second run computes nothing."""
    command = [sys.executable, "-m", f"experiments.{name}", "--quick", f"--output={folder}"]
    written = []
    for _ in range(2):
        subprocess.run(command, cwd=ROOT, check=True)
        written.append({path: path.stat().st_mtime_ns for path in folder.glob("cells/*")})
    assert written[0] and written[0] == written[1]
    assert (folder / f"{name}.md").read_text().startswith("| ")
    assert (folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    return json.loads((folder / f"{name}.json").read_text())["results"]


# Always answering the most frequent letter is wrong about nine times in ten.
@pytest.mark.slow
@pytest.mark.parametrize("name", ["handwriting", "neural_ocr"])
def test_handwriting_scripts_learn_from_a_few_words(name, tmp_path, data_folder):
    assert max(cell["error"] for cell in quick_results(name, tmp_path)) < 60


@pytest.mark.slow
def test_nine_folds_measures_a_certified_fit(tmp_path, data_folder):
    [fit] = quick_results("ocr_nine_folds", tmp_path)["fits"]
    assert fit["error"] < 60 and fit["gap"] <= fit["tol"] and 0.1 < fit["peak_gigabytes"] < 4


@pytest.mark.slow
def test_chunking_is_near_crfsuite(tmp_path, data_folder):
    pytest.importorskip("pycrfsuite")
    results = quick_results("chunking", tmp_path)
    assert results["ChainSSVM"]["accuracy"] + 3 > results["python-crfsuite"]["accuracy"] > 75


@pytest.mark.slow
def test_a_default_tagger_is_about_as_good_as_crfsuite(tmp_path):
    pytest.importorskip("pycrfsuite")
    command = [sys.executable, "-m", "experiments.taggers", "--quick", f"--output={tmp_path}"]
    subprocess.run(command, cwd=ROOT, check=True)
    theirs, ours = json.loads((tmp_path / "taggers.json").read_text())["results"]
    assert ours["accuracy"] + 5 > theirs["accuracy"] > 60


@pytest.mark.slow
def test_edges_help_on_grids(tmp_path):
    without, with_edges = quick_results("graphs", tmp_path)
    assert with_edges["error"] < without["error"]


@pytest.mark.slow
def test_a_default_graph_model_denoises_better_than_each_pixel_alone(tmp_path):
    command = [sys.executable, "-m", "experiments.denoising", "--quick", f"--output={tmp_path}"]
    subprocess.run(command, cwd=ROOT, check=True)
    scores = json.loads((tmp_path / "denoising.json").read_text())["results"]["scores"]
    assert scores["GraphSSVM"] > scores["Each pixel alone"] + 0.1


@pytest.mark.slow
def test_a_segmenter_is_certified_and_drawn(tmp_path, data_folder):
    command = [sys.executable, "-m", "experiments.segmentation", "--quick", f"--output={tmp_path}"]
    subprocess.run(command, cwd=ROOT, check=True)
    results = json.loads((tmp_path / "segmentation.json").read_text())["results"]
    background = np.mean(np.equal(protocol.load("horses")[1][1][:8], 0))
    assert results["status"] == "converged" and results["scores"]["GraphSSVM"] > background
    assert (tmp_path / "segmentation.png").read_bytes().startswith(b"\x89PNG")
