"""The results as Markdown."""

import dataclasses
import datetime
import os
import platform
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from experiments.benchmarks.agreement import agreements
from experiments.benchmarks.rows import ROWS
from experiments.benchmarks.targets import (
    BASELINE,
    OURS,
    SLOWER,
    Measured,
    Measurement,
    against_baseline,
    duration,
    figure,
    ran,
    seconds,
    unfinished,
)

QUICK_NOTE = "**This was a quick run on little data, so its times say nothing about speed.**"
_HEADER = "Work", "Warm", "Cold", "Memory", "Result", "Peers", "Targets"
_LEGEND = """\
The cold time is that of a whole process with empty caches, and the warm time is that of the same
work done again in that process. A result's two numbers are the certified bounds on the optimum.
≥ marks a fit that was stopped before it reached the tolerance, so its time is a lower bound."""
_BASELINE_LEGEND = f""" The last column is the baseline's time divided by jssvm's, in bold
where jssvm is over {SLOWER - 1:.0%} slower."""
_START, _END = "<!-- make bench writes from here -->\n", "<!-- to here -->\n"


def this_run() -> dict[str, str]:
    """When and where measurements are taken."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    processor = models[0] if models else platform.machine()
    return {
        "began": datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%d %H:%M UTC"),
        "hardware": f"{processor}, {cores} cores, {memory:.0f} GB, {platform.system()}",
    }


def summary(name: str, sides: Measured, quick: bool) -> dict[str, Any]:
    """A row as the JSON file holds it."""
    optimum = None if quick else ROWS[name].optimum
    return {
        "title": ROWS[name].title,
        "targets": [dataclasses.asdict(target.judge(ran(sides))) for target in ROWS[name].targets],
        "agreement": {
            side: {"agrees": agrees, "evidence": evidence}
            for side, (agrees, evidence) in agreements(sides, optimum).items()
        },
        "baseline": against_baseline(sides),
        "sides": sides,
    }


def markdown(rows: dict[str, Any], quick: bool, *, judged: bool = True) -> str:
    """The table of rows from `summary`. Only if `judged` does it show targets and a baseline."""
    compared = judged and any(BASELINE in row["sides"] for row in rows.values())
    lines = [[*_HEADER, "Baseline"], *([*_cells(row), _baseline(row)] for row in rows.values())]
    header, *lines = (line[: len(_HEADER) - 1 + judged + compared] for line in lines)
    parts = [
        QUICK_NOTE * quick,
        table(header, lines),
        _LEGEND + _BASELINE_LEGEND * compared,
        _setting([pair for row in rows.values() for pair in ran(row["sides"]).items()]),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def with_table(page: str, rows: dict[str, Any], quick: bool) -> str:
    """The text `page`, with a table of the listed rows between its two marker comments."""
    text = markdown(
        {name: row for name, row in rows.items() if ROWS[name].listed}, quick, judged=False
    )
    return f"{page[: page.index(_START)]}{_START}\n{text}\n{page[page.index(_END) :]}"


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rows = [header, ["---"] * len(header), *lines]
    return "\n".join(f"| {' | '.join(cell.replace('|', '/') for cell in row)} |" for row in rows)


def _cells(row: dict[str, Any]) -> list[str]:
    sides = row["sides"]
    ours = sides.get(OURS, {"skipped": "not run"})
    measured = ["", "", "", ": ".join(outcome(ours))] if "answer" not in ours else _figures(ours)
    peers = [
        f"{name} {_peer(side) if 'answer' in side else outcome(side)[0]}"
        for name, side in sides.items()
        if not name.startswith((OURS, BASELINE))
    ]
    verdicts = [_judged(t) for t in row["targets"] if t["measured"] or BASELINE not in t["target"]]
    verdicts += [
        f"**differs from {name}**: {check['evidence']}"
        for name, check in row["agreement"].items()
        if not check["agrees"]
    ]
    return [row["title"], *measured, "<br>".join(peers), "<br>".join(verdicts)]


def _figures(side: Measurement) -> list[str]:
    answer = side["answer"]
    bounds = [f"{answer['dual']:.5g} to {answer['primal']:.5g}"] if "primal" in answer else []
    memory = f"{side['peak_bytes'] / 1e9:.2f} GB"
    return [
        time_cell(side, "warm"),
        time_cell(side, "cold"),
        memory,
        ", ".join(bounds + _tested(answer)),
    ]


def _peer(side: Measurement) -> str:
    return ", ".join([time_cell(side, "warm"), *_tested(side["answer"])])


def _tested(answer: dict[str, Any]) -> list[str]:
    forms = {
        "error": "{:.1%} wrong",
        "attachment score": "{:.1%} attached",
        "oracle calls": "{:,} oracle calls",
    }
    return [form.format(answer[name]) for name, form in forms.items() if name in answer]


def _judged(target: dict[str, str]) -> str:
    status = {"met": "", "missed": "**missed**"}.get(target["status"], target["status"])
    return f"{target['target']}: {', '.join(filter(None, [target['measured'], status]))}"


def outcome(side: Measurement) -> tuple[str, str]:
    """For a side that has no answer: "skipped" or "failed", and the reason."""
    status = "skipped" if "skipped" in side else "failed"
    return status, side[status]


def time_cell(side: Measurement, start: str) -> str:
    return f"{'≥ ' * unfinished(side)}{duration(seconds(side, start))}" if side[start] else ""


def _baseline(row: dict[str, Any]) -> str:
    cells = []
    for start, ratio in row["baseline"].items():
        bound = unfinished(row["sides"][BASELINE])
        text = f"{start} {'≥ ' * bound}{figure(ratio)}"
        cells.append(f"**{text}**" if ratio * SLOWER < 1 and not bound else text)
    return ", ".join(cells) or "failed" * (BASELINE in row["sides"])


def _setting(sides: list[tuple[str, Measurement]]) -> str:
    ours = [side for name, side in sides if name == OURS]
    runs = {f"{side['began'][:10]}: {side['hardware']}, on {side['device']}." for side in ours}
    common = {"python", "numpy", "scipy", "jax", "absl-py", "tqdm"}
    software = {
        f"{package} {version}"
        for name, side in sides
        for package, version in side["versions"].items()
        if name == OURS or package not in common
    }
    return "\n".join([*sorted(runs), f"Versions: {', '.join(sorted(software, key=str.lower))}."])
