import base64
import importlib.metadata
import os
import re
import subprocess

import matplotlib.pyplot as plt
import nbformat
import pytest

from experiments.notebooks import FOLDER, NAMES, ON_GENERATED_DATA, executed, printed, read

FALLBACK = "Using generated data"
# For each notebook: a figure that it prints for its method, one for its baseline, and the largest
# ratio between them that still bears out its text.
EFFECTS = {
    "handwriting": [
        (rf"{model} chain: ([\d.]+)%", r"characters alone: ([\d.]+)%", 0.8)
        for model in ("linear", "quadratic", "neural")
    ],
    "jax_fits": [
        (r"([\d.]+) for noise", r"([\d.]+) for useful", 0.2),
        (r"([\d.]+)% after", r"([\d.]+)% before", 0.7),
        (r"alone: .* ([\d.]+)", r"best box: .* ([\d.]+)", 0.5),
    ],
    "multilabel": [
        (r"greedy .* seen +([\d.]+)", r"greedy .* true +([\d.]+)", 1),
        (r"relaxed .* true +([\d.]+)", r"relaxed .* seen +([\d.]+)", 1),
    ],
    "own_model": [
        (r"best path: .* ([\d.]+) rows", r"alone: .* ([\d.]+) rows", 0.5),
        (r"learnt distance: ([\d.]+)%", r"Euclidean distance: ([\d.]+)%", 0.5),
    ],
    "segmentation": [(r"graph cut: ([\d.]+)%", r"alone: ([\d.]+)%", 0.5)],
}


def assert_good_outputs(name, notebook):
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    for cell in code:
        pictures = [out.data["image/png"] for out in cell.outputs if "data" in out]
        assert all(base64.b64decode(png).startswith(b"\x89PNG") for png in pictures)
        assert pictures or "plt.show()" not in cell.source
    text = printed(notebook)
    assert not printed(notebook, "stderr")
    assert not re.search(r"(?<![\w.])/\w+/|\w:\\|\d\d:\d\d|\r", text)  # paths, times, progress bars
    for *patterns, ratio in EFFECTS[name]:
        smaller, larger = (float(re.search(pattern, text)[1]) for pattern in patterns)
        assert smaller <= ratio * larger, text


@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_is_stored_with_small_outputs(name):
    notebook = read(name)
    nbformat.validate(notebook)
    assert_good_outputs(name, notebook)
    assert (FOLDER / f"{name}.ipynb").stat().st_size < 200_000
    assert (FALLBACK in printed(notebook)) == (name in ON_GENERATED_DATA)
    assert notebook.cells[0].source == read(NAMES[0]).cells[0].source


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_runs_without_data_and_shows_what_it_says(name):
    assert_good_outputs(name, executed(name, generated=True))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("handwriting", "704 training words and 6173 test words"),
        ("multilabel", "1500 training examples, 103 features, 14 labels"),
        ("segmentation", "30 training images and 49 test images, 64 pixels wide"),
    ],
)
def test_a_notebook_loads_and_draws_its_real_data(name, sizes, data_folder, monkeypatch, capsys):
    monkeypatch.setattr("jssvm.enable_compilation_cache", lambda: None)
    monkeypatch.setattr(plt, "show", lambda: plt.close("all"))
    _, imports, loading, *_ = (cell.source for cell in read(name).cells if "outputs" in cell)
    exec(f"{imports}\n{loading}", {})
    assert capsys.readouterr().out == f"{sizes}\n"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Runs the first cell among empty `files`, and returns what it asked a mock of pip for."""

    def run(files=(), *, folder=".", source="", installed=False, status=0):
        asked = []

        def pip(command, **options):
            assert command[1:-1] == ["-m", "pip", "install"]
            asked.append(command[-1].replace(str(tmp_path.resolve()), "."))
            return subprocess.CompletedProcess(command, status, "", "pip's own message")

        for age, file in enumerate(files):
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).touch()
            os.utime(tmp_path / file, (1000 - age, 1000 - age))
        monkeypatch.chdir(tmp_path / folder)
        monkeypatch.setattr(subprocess, "run", pip)
        monkeypatch.setattr(importlib.metadata, "distributions", lambda name: [name] * installed)
        cell = read(NAMES[0]).cells[0].source
        assert cell.count('SOURCE = ""') == 1
        exec(cell.replace('SOURCE = ""', f"SOURCE = {source!r}"), {})
        return asked

    return run


WHEELS = "jssvm-0.10.0-py3-none-any.whl", "jssvm-0.9.0-py3-none-any.whl"  # the newest is first


@pytest.mark.parametrize(
    ("files", "options", "asked"),
    [
        (WHEELS, {}, [f"./{WHEELS[0]}"]),
        (["jssvm/__init__.py"], {}, ["."]),
        (["jssvm/__init__.py", "colab/a.ipynb"], {"folder": "colab"}, ["."]),
        (["jssvm/jssvm/__init__.py"], {}, ["./jssvm"]),
        (["my fork/jssvm/__init__.py"], {}, ["./my fork"]),
        (WHEELS, {"installed": True}, []),
        (WHEELS, {"installed": True, "source": "elsewhere"}, ["elsewhere"]),
    ],
)
def test_the_first_cell_installs_from_the_right_place(files, options, asked, install):
    assert install(files, **options) == asked


def test_the_first_cell_says_what_went_wrong(install):
    with pytest.raises(RuntimeError, match="Upload a jssvm wheel.*clone.*or set SOURCE"):
        install(["numpy-2.0-py3-none-any.whl"])
    with pytest.raises(RuntimeError, match="pip's own message"):
        install(WHEELS, status=1)
