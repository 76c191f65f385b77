from pathlib import Path

import nbclient
import nbformat
import pytest

FOLDER = Path(__file__).parents[1] / "colab"
NAMES = sorted(path.stem for path in FOLDER.glob("*.ipynb"))
WITH_REAL_DATA = ("handwriting", "multilabel", "segmentation")
FALLBACK = "Using generated data"


def read(name):
    return nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)


@pytest.mark.parametrize("name", NAMES)
def test_notebook_is_stored_without_outputs_and_installs_alike(name):
    notebook = read(name)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    assert 'SOURCE = ""' in notebook.cells[0].source
    assert notebook.cells[0].source == read(NAMES[0]).cells[0].source


@pytest.fixture
def execute(tmp_path, monkeypatch, tmp_path_factory):
    """Runs a notebook at its small size, checks that it draws, and returns what it printed."""

    def run(name, data):
        monkeypatch.setenv("JSSVM_DATA", str(data))
        monkeypatch.setenv("JSSVM_NOTEBOOK_SMALL", "1")
        monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "xla"))
        monkeypatch.delenv("MPLBACKEND", raising=False)
        notebook = nbclient.execute(read(name), cwd=tmp_path, timeout=600)
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        assert sum("image/png" in output.get("data", {}) for output in outputs) >= 3
        printed = "".join(output.get("text", "") for output in outputs)
        assert "ConvergenceWarning" not in printed
        return printed

    return run


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_notebook_runs_without_data(name, execute, tmp_path):
    assert (FALLBACK in execute(name, tmp_path)) == (name in WITH_REAL_DATA)


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_REAL_DATA)
def test_notebook_runs_on_real_data(name, execute, data_folder):
    assert FALLBACK not in execute(name, data_folder)
