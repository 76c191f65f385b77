"""Times jssvm beside its peers. Writes results.json, table.md, gap.png and docs/speed.md's table.

Exits with 1 if answers disagree or a side crashes. A missed target is only reported.
"""

import fnmatch
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import app, flags, logging

from experiments.benchmarks import plot, report
from experiments.benchmarks.environments import RECIPES
from experiments.benchmarks.rows import ROWS
from experiments.benchmarks.runner import ROOT, Runner

_DEFAULT_CS = {"enron": "0.1", "tmc2007": "100", "imdb": "100", "bibtex": "100"}
_QUICK_PEER_CAP, _QUICK_LIMIT = 3.0, 30.0  # seconds

_ROWS = flags.DEFINE_list("rows", ["*"], f"Names or patterns among: {', '.join(ROWS)}.")
_SKIP = flags.DEFINE_list("skip", [], "Names or patterns of rows to leave out.")
_SIDE = flags.DEFINE_enum("side", "both", ["both", "ours", "peers"], "Which sides to measure.")
_PEERS = flags.DEFINE_list("peers", list(RECIPES), "The peers to install and run; empty for none.")
_RESUME = flags.DEFINE_bool("resume", False, "Keep finished measurements.")
_QUICK = flags.DEFINE_bool("quick", False, "Use little data and short limits, to try every row.")
_OUT = flags.DEFINE_string("out", None, "By default results/benchmarks, or benchmarks-quick.")
_PEERS_FOLDER = flags.DEFINE_string("peers_folder", None, "By default .venv-peers.")
_REPEATS = flags.DEFINE_integer("repeats", Runner.repeats, "The most warm runs of a side.", 1)
_COLD_RUNS = flags.DEFINE_integer(
    "cold_runs", Runner.cold_runs, "The most cold runs of a noisy row.", 1
)
_MIN_CAP = flags.DEFINE_float(
    "min_cap", Runner.min_cap, "The fewest seconds that a peer's fit is given.", 0
)
_LIMIT = flags.DEFINE_float("limit", Runner.limit, "The most seconds that a side is given.", 1)
_CV_STEPS = flags.DEFINE_integer(
    "cv_steps", Runner.cv_steps, "The most steps of a fit in cross-validation.", 1
)
_CS = flags.DEFINE_list("Cs", [], f"DATA=NUMBER or DATA=cv, in place of {_DEFAULT_CS}.")
_BASELINE = flags.DEFINE_string("baseline", None, "Another checkout of jssvm, to compare with.")
_PAGE = flags.DEFINE_string("page", None, "The page for the table. By default docs/speed.md.")


def _matching(patterns: Sequence[str]) -> list[str]:
    for pattern in patterns:
        if not fnmatch.filter(ROWS, pattern):
            raise app.UsageError(f"no row matches {pattern!r}: choose from {', '.join(ROWS)}")
    return [name for name in ROWS if any(fnmatch.fnmatch(name, p) for p in patterns)]


def _Cs() -> dict[str, str]:
    given = dict(item.partition("=")[::2] for item in _CS.value)
    for data, value in given.items():
        try:
            valid = data in _DEFAULT_CS and (value == "cv" or 0 < float(value) < math.inf)
        except ValueError:
            valid = False
        if not valid:
            raise app.UsageError(f"--Cs takes DATA=NUMBER or DATA=cv for {', '.join(_DEFAULT_CS)}")
    return _DEFAULT_CS | given


def _runner(out: Path) -> Runner:
    if unknown := set(_PEERS.value) - set(RECIPES):
        raise app.UsageError(f"unknown peer {unknown.pop()!r}: choose from {', '.join(RECIPES)}")
    quick = _QUICK.value
    baseline = Path(_BASELINE.value).resolve() if _BASELINE.value else None
    if baseline and not (baseline / "jssvm" / "__init__.py").exists():
        raise app.UsageError(f"{baseline} has no jssvm/: give --baseline the top of a checkout")
    return Runner(
        inputs=out / ("inputs-quick" if quick else "inputs"),
        peers_folder=Path(_PEERS_FOLDER.value or Runner.peers_folder).resolve(),
        peers=_PEERS.value,
        quick=quick,
        repeats=1 if quick else _REPEATS.value,
        cold_runs=1 if quick else _COLD_RUNS.value,
        min_cap=_QUICK_PEER_CAP if quick else _MIN_CAP.value,
        limit=min(_LIMIT.value, _QUICK_LIMIT) if quick else _LIMIT.value,
        cv_steps=1 if quick else _CV_STEPS.value,
        Cs=_Cs(),
        baseline=baseline,
    )


def _earlier(path: Path) -> dict[str, Any]:
    """The measurements that earlier runs left in `path`, by row."""
    if not path.exists():
        return {}
    kept = json.loads(path.read_text())
    if kept["quick"] != _QUICK.value:
        raise app.UsageError(f"{path} was written with --quick={kept['quick']}: use another --out")
    return {name: row["sides"] for name, row in kept["rows"].items()}


def _write(measured: dict[str, Any], path: Path) -> dict[str, Any]:
    rows = {}
    for name in filter(measured.get, ROWS):
        listed = [side.name for side in (*ROWS[name].sides, ROWS[name].baseline)]
        sides = {side: measured[name][side] for side in listed if side in measured[name]}
        rows[name] = report.summary(name, sides, _QUICK.value)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps({"quick": _QUICK.value, "rows": rows}, indent=1))
    partial.replace(path)
    path.with_name("table.md").write_text(report.markdown(rows, _QUICK.value), encoding="utf-8")
    return rows


def main(arguments: Sequence[str]) -> int:
    if arguments[1:]:
        raise app.UsageError(f"unexpected argument {arguments[1]!r}")
    default = ROOT / "results" / ("benchmarks-quick" if _QUICK.value else "benchmarks")
    out = Path(_OUT.value or default).resolve()
    path = out / "results.json"
    selected = [name for name in _matching(_ROWS.value) if name not in _matching(_SKIP.value)]
    runner, measured, run = _runner(out), _earlier(path), report.this_run()
    runner.inputs.mkdir(parents=True, exist_ok=True)
    for name in selected:
        row, sides = ROWS[name], measured.setdefault(name, {})
        rivals = [row.sides[0], *([row.baseline] if runner.baseline and row.compared else [])]
        for side in (*rivals, *row.sides[1:]):
            if _SIDE.value in ("both", "ours" if side.ours else "peers"):
                logging.info("%s: %s", name, side.name)
                kept = sides.get(side.name, {}) if _RESUME.value else {}
                sides[side.name] = run | runner.measure(row, side, sides, kept)
                if side is rivals[-1]:
                    runner.alternate(row, sides)
                _write(measured, path)
    rows = _write(measured, path)
    plot.gap_against_time(rows, out / "gap.png")
    if _PAGE.value or not (
        _QUICK.value or _OUT.value or set(ROWS) - {*rows, *_matching(_SKIP.value)}
    ):
        page = Path(_PAGE.value or ROOT / "docs" / "speed.md")
        text = report.with_table(page.read_text(encoding="utf-8"), rows, _QUICK.value)
        page.write_text(text, encoding="utf-8")
    print(report.markdown(rows, _QUICK.value))
    logging.info("wrote %s", out)
    fresh = [rows[name] for name in selected if name in rows]
    crashed = any("failed" in side for row in fresh for side in row["sides"].values())
    agreed = all(check["agrees"] for row in fresh for check in row["agreement"].values())
    return int(crashed or not agreed)


if __name__ == "__main__":
    app.run(main)
