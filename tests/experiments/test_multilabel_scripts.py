import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jssvm
from experiments.common import Run
from experiments.finley_joachims import figure1, multilabel, table1
from experiments.finley_joachims import published as paper

ROOT = Path(__file__).parents[2]


def test_an_interrupted_run_computes_only_what_is_missing(tmp_path):
    calls, interrupt_at = [], [3]

    def square(*, x):
        if x in interrupt_at:
            raise KeyboardInterrupt
        calls.append(x)
        return {"y": np.float32(x * x), "bound": np.inf}

    grid = [{"x": x} for x in range(5)]
    with pytest.raises(KeyboardInterrupt):
        Run("squares", tmp_path).cells(square, grid)
    interrupt_at.clear()
    run = Run("squares", tmp_path)
    cells = run.cells(square, grid[::-1])
    assert calls == [0, 1, 2, 4, 3]
    assert [(cell["y"], cell["bound"]) for cell in cells] == [(y, None) for y in (16, 9, 4, 1, 0)]

    run.write_json(cells)
    record = json.loads((tmp_path / "squares.json").read_text())
    assert record["cpu_seconds"] == pytest.approx(sum(cell["cpu_seconds"] for cell in cells))


def test_a_cell_is_keyed_by_all_of_its_settings_in_any_order(tmp_path):
    calls = []

    def note(**settings):
        calls.append(settings)
        return {}

    grid = [{"a": 1, "b": {"tol": 0.1}}, {"b": {"tol": 0.1}, "a": 1}, {"a": 1, "b": {"tol": 0.2}}]
    Run("notes", tmp_path).cells(note, grid)
    assert calls == [grid[0], grid[2]]


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs processor affinity")
def test_workers_are_other_processes_on_one_core_each(tmp_path, monkeypatch):
    (tmp_path / "located.py").write_text(
        "import os\n"
        "def where(*, x):\n"
        "    return {'pid': os.getpid(), 'cores': len(os.sched_getaffinity(0))}\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    from located import where

    cells = Run("where", tmp_path, workers=2).cells(where, [{"x": x} for x in range(4)])
    assert [(cell["x"], cell["cores"]) for cell in cells] == [(x, 1) for x in range(4)]
    assert os.getpid() not in {cell["pid"] for cell in cells}


def test_cells_that_share_a_setting_are_computed_together(tmp_path):
    calls = []

    def note(*, data, x):
        calls.append((data, x))
        return {}

    grid = [{"data": data, "x": x} for x in range(2) for data in "ab"]
    cells = Run("notes", tmp_path).cells(note, grid, shared="data")
    assert calls == [("a", 0), ("a", 1), ("b", 0), ("b", 1)]
    assert [(cell["data"], cell["x"]) for cell in cells] == [("a", 0), ("b", 0), ("a", 1), ("b", 1)]


def test_the_integral_oracles_share_a_program_and_each_keeps_its_answers():
    problems = [multilabel.problem_for(name, "synth2", 0, 20) for name in multilabel.INTEGRAL]
    assert len({jax.tree.structure(problem.for_steps()) for problem in problems}) == 1
    rng = np.random.default_rng(0)
    mrfs = rng.normal(size=(64, 8)), np.triu(3 * rng.normal(size=(64, 8, 8)), 1)
    mrfs = jax.vmap(jssvm.binary_mrf)(*mrfs)
    found = [jax.vmap(problem.oracle)(mrfs).labels for problem in problems]
    for name, labels in zip(multilabel.INTEGRAL, found, strict=True):
        np.testing.assert_array_equal(labels, jax.vmap(jssvm.inference.Oracle(name))(mrfs).labels)
    assert len({np.asarray(labels).tobytes() for labels in found}) == 4


def test_missing_data_stops_a_run_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setenv("JSSVM_DATA", str(tmp_path))
    with pytest.raises(SystemExit, match="(?s)mediamill.*--datasets"):
        table1.main(Run("table1", tmp_path / "out", datasets=["synth2", "mediamill10"]))
    assert not (tmp_path / "out").exists()


def test_a_label_at_one_half_is_half_an_error():
    loss = multilabel.percent_loss(np.array([[0.5, 1], [1, 0]]), np.array([[0, 1], [0, 1]]))
    assert loss == pytest.approx({"mean": 62.5, "error": 37.5})


def test_figure1_scores_every_labelling():
    rng = np.random.default_rng(0)
    node, edge = rng.normal(size=5), np.triu(rng.normal(size=(5, 5)), 1)
    labellings = np.array(list(itertools.product([0, 1], repeat=5)))
    scores = figure1.all_scores(node, edge)[labellings @ 2 ** np.arange(5)]
    np.testing.assert_allclose(scores, [node @ y + y @ edge @ y for y in labellings], atol=1e-12)


@pytest.fixture(scope="module")
def compilation_cache(tmp_path_factory):
    """The scripts share several programs, which then compile once."""
    return os.environ.get("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("compiled")))


@pytest.fixture
def quick(tmp_path, compilation_cache):
    """Runs a script, with no real data unless it is given some, and returns its results."""

    def run(name, *flags, files=("md", "png"), data=tmp_path):
        command = [sys.executable, "-m", f"experiments.{name}", "--quick", f"--output={tmp_path}"]
        settings = {"JSSVM_DATA": str(data), "JAX_COMPILATION_CACHE_DIR": compilation_cache}
        subprocess.run([*command, *flags], cwd=ROOT, env=os.environ | settings, check=True)
        for suffix in files:
            assert (tmp_path / f"{name}.{suffix}").stat().st_size > 0
        return json.loads((tmp_path / f"{name}.json").read_text())["results"]

    return run


@pytest.mark.slow
def test_demo(quick):
    fits = {fit["training"]: fit for fit in quick("demo", files=["md"])}
    assert {name for name, fit in fits.items() if fit["status"] == "converged"} == {
        "edgeless",
        "exact",
        "relaxed",
    }
    assert [fits[name]["primal"] for name in ("greedy", "lbp", "combine")] == [None] * 3
    assert fits["exact"]["dual"] <= fits["relaxed"]["primal"] < fits["edgeless"]["dual"]


@pytest.mark.slow
def test_table1_on_generated_data(quick, tmp_path):
    cells = quick("table1", files=["md"])
    sizes = [tuple(cell["sizes"].values()) for cell in cells]
    assert sizes == [paper.SIZES["synth1"], paper.SIZES["synth2"]]
    assert "Mediamill: not run" in (tmp_path / "table1.md").read_text("utf-8")


@pytest.mark.slow
def test_table1_on_real_data(quick, data_folder):
    cells = quick("table1", "--datasets=scene,yeast,reuters10", files=["md"], data=data_folder)
    assert all(tuple(cell["sizes"].values()) == paper.SIZES[cell["dataset"]] for cell in cells)
    assert [cell["default"] for cell in cells] == pytest.approx([18.10, 23.30, 15.80], abs=0.005)


@pytest.mark.slow
def test_table2(quick, tmp_path):
    results = quick("table2")
    assert [fit["training"] for fit in results] == [*paper.ORACLES, "edgeless"]
    for fit in results:
        assert fit["C"] == fit["search"]["Cs"][np.argmin(fit["held_out_loss"])]
        assert fit["losses"]["exact"]["mean"] < 20
    assert len((tmp_path / "table2.md").read_text("utf-8").splitlines()) == 2 + 5
    assert quick("table2") == results  # times included, so nothing was computed again


@pytest.mark.slow
def test_table3(quick):
    losses = {fit["alpha"]: fit["train"]["mean"] for fit in quick("table3", files=["png"])["fits"]}
    assert max(losses[0], losses[0.1]) < 10 < losses[1]


@pytest.mark.slow
def test_figure1(quick):
    better = quick("figure1")["better"]
    for damping in ("undamped", "damping 0.5"):
        best_of_two = np.minimum(better["Greedy"], better[f"LBP, {damping}"])
        assert better[f"Combine, {damping}"] == best_of_two.tolist()
    assert min(better["Greedy"]) == 0 < max(better["Greedy"])


@pytest.mark.slow
def test_kernels_on_generated_data(quick):
    (ours,), (svms,) = quick("kernel_multilabel").values()
    assert ours["status"] == "converged"
    assert max(ours["loss"]["mean"], svms["loss"]["mean"]) < paper.DEFAULT["synth2"]


@pytest.mark.slow
def test_kernels_on_real_data(quick, data_folder):
    (ours,), (svms,) = quick("kernel_multilabel", "--datasets=scene", data=data_folder).values()
    assert max(ours["loss"]["mean"], svms["loss"]["mean"]) < paper.DEFAULT["scene"]


@pytest.mark.slow
def test_solver_gaps(quick):
    cells = quick("solver_gaps")
    assert len({cell["solver"] for cell in cells}) == 5
    assert max(cell["dual"] for cell in cells) <= min(cell["primal"] for cell in cells) * (1 + 1e-5)


@pytest.mark.slow
def test_example_f1(quick):
    cells = quick("example_f1", files=["md"])
    assert [cell["status"] for cell in cells] == ["converged"] * 4
    assert min(cell["f1"] for cell in cells) > 100 * 2 / 11  # all ten labels on, for one that is
