import numpy as np
import pytest

from experiments.applications import first_try
from experiments.common import Run


def test_measures_by_hand():
    found = first_try.measures(np.array([[1, 0], [1, 0]]), np.array([[0.9, 0.6], [0.8, 0.0]]))
    assert found == pytest.approx({"hamming": 0.25, "micro_f1": 0.8, "brier": 0.41 / 4})


@pytest.mark.slow
def test_every_method_finds_some_labels_in_a_few_rows(tmp_path):
    run = Run("first_try", tmp_path, ["synth2"], quick=True)
    first_try.main(run)
    cells = list(run.used.values())
    scores = [cell["micro_f1"]["value"] for cell in cells if "method" in cell]
    scores += [cell["value"] for cell in cells if cell.get("measure") == "micro_f1"]
    assert len(scores) == 4 and min(scores) > 0
    assert "| Mean |" in (tmp_path / "first_try-hamming.md").read_text()
