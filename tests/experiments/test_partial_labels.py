import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_unlabelled_nodes_help_on_a_graph(tmp_path):
    script = "experiments.applications.partial_labels"
    flags = "--quick", "--methods=partial,logistic", f"--output={tmp_path}"
    subprocess.run(
        [sys.executable, "-m", script, *flags], cwd=Path(__file__).parents[2], check=True
    )
    partial, logistic = json.loads((tmp_path / "partial_labels.json").read_text())["results"]
    assert partial["status"] == "stationary" and partial["error"] < logistic["error"]
