import dataclasses
import json
import re
import shutil
import subprocess
import sys

import pytest

from experiments.benchmarks import environments, report
from experiments.benchmarks.agreement import agreements
from experiments.benchmarks.rows import ROWS
from experiments.benchmarks.runner import ROOT, Runner, cold_variables
from experiments.benchmarks.targets import BASELINE, OURS, Faster, Within


def benchmark(out, *flags):
    """The rows of a quick run with no peer installed."""
    command = [sys.executable, "-m", "experiments.benchmarks", "--quick", "--peers="]
    done = subprocess.run(
        [*command, f"--out={out}", *flags], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads((out / "results.json").read_text())["rows"]


def side(seconds=1.0, capped=False, **answer):
    return {"warm": [seconds], "first": seconds, "capped": capped, "answer": answer}


@pytest.mark.slow
def test_generated_rows_agree_and_resume(tmp_path):
    page = tmp_path / "speed.md"
    page.write_text(f"Before\n{report._START}An old table\n{report._END}After\n")
    rows = benchmark(tmp_path, "--rows=*-14,scaling-m3n", "--skip=lbp-*", f"--page={page}")

    assert list(rows) == ["lp-14", "exact-14", "scaling-m3n"]
    assert rows["lp-14"]["agreement"]["HiGHS"]["agrees"]
    assert rows["exact-14"]["agreement"]["NumPy enumeration"]["agrees"]
    assert "--peers" in rows["lp-14"]["sides"]["thinqpbo"]["skipped"]
    assert [t["status"] == "not measured" for t in rows["lp-14"]["targets"]] == [True, False]
    assert all(target["measured"] for target in rows["scaling-m3n"]["targets"])
    text = page.read_text(encoding="utf-8")
    assert [text.count(f"| {row['title']} |") for row in rows.values()] == [1, 1, 0]
    written = text[text.index(report._START) : text.index(report._END)]
    assert "| Cold |" in written and not re.search("target|miss", written, re.IGNORECASE)
    assert text.startswith("Before\n") and text.endswith("After\n")
    table = (tmp_path / "table.md").read_text(encoding="utf-8")
    assert all(row["title"] in table for row in rows.values()) and "skipped" in table

    assert (
        benchmark(tmp_path, "--rows=lp-14", "--resume")["lp-14"]["sides"][OURS]
        == (rows["lp-14"]["sides"][OURS])
    )
    again = benchmark(tmp_path, "--rows=lp-14", "--side=peers")
    assert again["exact-14"] == rows["exact-14"]
    assert again["lp-14"]["sides"][OURS] == rows["lp-14"]["sides"][OURS]
    assert again["lp-14"]["sides"]["HiGHS"]["cold"] != rows["lp-14"]["sides"]["HiGHS"]["cold"]


@pytest.mark.slow
def test_the_baseline_is_the_package_in_the_other_folder(tmp_path):
    shutil.copytree(ROOT / "jssvm", tmp_path / "jssvm")
    with (tmp_path / "jssvm" / "__init__.py").open("a") as source:
        source.write("open(__file__ + '.imported', 'w').close()\n")
    row = benchmark(tmp_path / "out", "--rows=lbp-14", f"--baseline={tmp_path}")["lbp-14"]
    assert (tmp_path / "jssvm" / "__init__.py.imported").exists()
    assert set(row["baseline"]) == {"warm", "cold"} and row["agreement"][BASELINE]["agrees"]


def test_the_baseline_of_table2_is_the_other_folders_script(tmp_path):
    """The script here reports which package it imported, and whether it could use a cache."""
    for package in ("jssvm", "experiments"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").touch()
    (tmp_path / "experiments" / "table2.py").write_text(
        "import os, pathlib, sys, jssvm\n"
        "output = pathlib.Path(sys.argv[2].removeprefix('--output='))\n"
        "cached = os.environ['JAX_ENABLE_COMPILATION_CACHE']\n"
        "(output / 'table2.md').write_text(f'{jssvm.__file__} {cached}')\n"
    )
    inputs, output = tmp_path / "out" / "inputs", tmp_path / "out" / "table2-baseline"
    for folder in (inputs, output / "cells"):
        folder.mkdir(parents=True)
    row = dataclasses.replace(ROWS["table2"], work="mrf-2")

    assert row.compared
    assert "answer" in Runner(inputs, baseline=tmp_path).measure(row, row.baseline, {}, {})
    assert (output / "table2.md").read_text() == f"{tmp_path / 'jssvm' / '__init__.py'} false"
    assert not (output / "cells").exists()


def test_the_manuals_page_has_a_place_for_the_table():
    page = (ROOT / "docs" / "speed.md").read_text(encoding="utf-8")
    assert page.index(report._START) < page.index(report._END)


@pytest.mark.slow
def test_a_fit_converges_and_is_plotted(tmp_path, data_folder):
    fit = benchmark(tmp_path, "--rows=scene-relaxed")["scene-relaxed"]["sides"][OURS]

    answer = fit["answer"]
    assert answer["status"] == "converged" and answer["dual"] >= 0.999 * answer["primal"]
    assert fit["trace"][-1][1:] == [answer["primal"], answer["dual"]]
    (warm,), (cold,) = fit["warm"], fit["cold"]
    assert warm < fit["first"] < cold  # the first run compiles, and the process also imports
    assert (tmp_path / "gap.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("peers", "measured", "status"),
    [
        ([side(30), side(12)], "12 ×", "met"),
        ([side(30, capped=True), side(8)], "8 ×", "missed"),
        ([side(30), side(12, capped=True)], "≥ 12 ×", "met"),
        ([side(8, capped=True)], "≥ 8 ×", "not shown"),
        ([], "", "not measured"),
    ],
)
def test_a_ratio_is_against_the_peers_best_solver(peers, measured, status):
    sides = {OURS: side(), "other": side(0.1)} | {f"peer {i}": p for i, p in enumerate(peers)}
    verdict = Faster("peer", 10).judge(sides)
    assert (verdict.measured, verdict.status) == (measured, status)


@pytest.mark.parametrize("target", [Faster("peer", 10), Within(5)])
def test_an_unfinished_fit_meets_no_target(target):
    ours = side(status="max_iter", primal=2.0, dual=1.0)
    assert target.judge({OURS: ours, "peer": side(100)}).status == "missed"


@pytest.mark.parametrize(
    ("ours", "same", "different"),
    [
        ({"primal": 10, "dual": 9}, {"primal": 12, "dual": 9.9}, {"primal": 12, "dual": 10.1}),
        (
            {"primal": [2, 10], "dual": [1, 9]},
            {"primal": [3, 9.5], "dual": [1.5, 8]},
            {"primal": [3, 8.5], "dual": [1.5, 8]},
        ),
        ({"scores": [1, 2, 3], "bounds": [1, 4, 3]}, {"scores": [1, 3]}, {"scores": [1.01, 3]}),
        ({"labels": [[1, 0]]}, {"labels": [[1, 0]]}, {"labels": [[1, 1]]}),
        ({"error": 0.2}, {"error": 0.21}, {"error": 0.4}),
    ],
)
def test_different_answers_are_caught(ours, same, different):
    found = agreements({OURS: side(**ours), "same": side(**same), "different": side(**different)})
    assert found["same"][0] and not found["different"][0]


def test_every_ratio_names_a_side_of_its_row():
    for row in ROWS.values():
        for target in row.targets:
            if isinstance(target, Faster) and target.peer != BASELINE:
                assert any(side.name.startswith(target.peer) for side in row.sides), row.title


def test_a_peer_that_cannot_be_installed_gives_its_reason(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "micromamba" in environments.peer("pystruct", tmp_path)


def test_cold_runs_have_no_compilation_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path))
    assert "JAX_COMPILATION_CACHE_DIR" not in cold_variables()
