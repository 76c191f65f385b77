import numpy as np
import pytest
from sklearn.metrics import f1_score, precision_recall_curve

from experiments.applications import first_try
from experiments.common import Run


def test_measures_by_hand():
    found = first_try.measures(np.array([[1, 0], [1, 0]]), np.array([[0.9, 0.6], [0.8, 0.0]]))
    assert found == pytest.approx({"hamming": 0.25, "micro_f1": 0.8, "brier": 0.41 / 4})


def test_a_lead_is_over_the_best_baseline():
    assert first_try.lead("hamming", 0.09, [0.2, 0.1]) == pytest.approx(0.1)
    assert first_try.lead("micro_f1", 0.45, [0.2, 0.5]) == pytest.approx(-0.1)


def test_a_baselines_thresholds_are_as_good_as_the_best_single_one():
    random = np.random.default_rng(0)
    truth = 1 * (random.random((1000, 8)) < 0.1)
    scores = truth + random.normal(size=truth.shape) - 3  # a threshold of 0 finds next to nothing
    precision, recall, _ = precision_recall_curve(truth.ravel(), scores.ravel())
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-9))
    found = scores + first_try.f1_offsets(truth, scores, thorough=True) > 0
    assert f1_score(truth, found, average="micro") > best - 0.01
    assert f1_score(truth, scores > 0, average="micro") < best / 2


@pytest.mark.slow
def test_every_method_beats_the_best_constant_answer(tmp_path):
    run = Run("first_try", tmp_path, ["synth2"], quick=True)
    first_try.main(run)
    cells = list(run.used.values())
    theirs = [cell["micro_f1"]["value"] for cell in cells if "method" in cell]
    [ours] = [cell["value"] for cell in cells if cell.get("measure") == "micro_f1"]
    truth = first_try.split("synth2", cells[0]["rows"], 0)[3]
    ranks = np.argsort(np.argsort(-truth.mean(axis=0)))
    answers = (np.broadcast_to(ranks <= last, truth.shape) for last in ranks)
    constant = max(f1_score(truth, answer, average="micro") for answer in answers)
    assert len(theirs) == 3 and min(*theirs, ours) > constant
    mean = (tmp_path / "first_try-micro_f1.md").read_text().splitlines()[-1]
    assert mean.startswith("| Mean |") and f"{ours / max(theirs) - 1:+.1%}" in mean
