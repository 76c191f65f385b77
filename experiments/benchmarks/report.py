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
    Measured,
    Measurement,
    duration,
    gap,
    ran,
    seconds,
    unfinished,
)

_LEGEND = """\
Times are medians, with the number of runs in brackets where there were several. ≥ marks a side
that was stopped short of the tolerance, and a ratio that is therefore a lower bound. An oracle's
warm time is for one problem, and that of a "ten times the rows" side is for one step; cold is
always a whole process. PyStruct and dlib minimise jssvm's objective. CRFsuite's objective differs:
it is a likelihood, with its own stopping rule."""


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


def summary(name: str, sides: Measured) -> dict[str, Any]:
    """A row as the JSON file holds it."""
    return {
        "title": ROWS[name].title,
        "targets": [dataclasses.asdict(target.judge(ran(sides))) for target in ROWS[name].targets],
        "agreement": {
            side: {"agrees": agrees, "evidence": evidence}
            for side, (agrees, evidence) in agreements(sides).items()
        },
        "sides": sides,
    }


def markdown(rows: dict[str, Any], quick: bool) -> str:
    """The tables for rows from `summary`."""
    targets = [[row["title"], *t.values()] for row in rows.values() for t in row["targets"]]
    times = [
        [row["title"] if not place else "", name, *_cells(side, row["agreement"].get(name))]
        for row in rows.values()
        for place, (name, side) in enumerate(row["sides"].items())
    ]
    parts = [
        "**A quick run: the data are cut down, and these times say nothing about speed.**" * quick,
        "### Targets",
        _table(["Work", "Target", "Measured", "Verdict"], targets),
        "### Measurements",
        _table(["Work", "Side", "Warm", "Cold", "Peak memory", "Result", "Same answer"], times),
        _LEGEND,
        "### Hardware and versions",
        _setting([pair for row in rows.values() for pair in ran(row["sides"]).items()]),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rows = [header, ["---"] * len(header), *lines]
    return "\n".join(f"| {' | '.join(cell.replace('|', '/') for cell in row)} |" for row in rows)


def _cells(side: Measurement, agreement: dict[str, Any] | None) -> list[str]:
    if "answer" not in side:
        outcome = "skipped" if "skipped" in side else "failed"
        return ["", "", "", f"{outcome}: {side[outcome]}", ""]
    memory = f"{side['peak_bytes'] / 1e6:,.0f} MB"
    if side.get("device_bytes"):
        memory += f", and {side['device_bytes'] / 1e6:,.0f} MB on the device"
    same = (
        f"{'yes' if agreement['agrees'] else '**no**'}: {agreement['evidence']}"
        if agreement
        else ""
    )
    return [_time(side, "warm"), _time(side, "cold"), memory, _result(side), same]


def _time(side: Measurement, start: str) -> str:
    runs = len(side[start])
    text = f"{'≥ ' * unfinished(side)}{duration(seconds(side, start))}"
    return "not run" if not runs else text if runs == 1 else f"{text} ({runs})"


def _result(side: Measurement) -> str:
    answer = side["answer"]
    if "primal" in answer:
        solver = f"`{answer['solver']}`, " if "solver" in answer else ""
        reached = f"gap {gap(side):.2%}" if answer["dual"] > 0 else "no lower bound"
        return f"{solver}C = {side['task']['options']['C']:g}, {reached}"
    if "step_bytes" in answer:
        return f"a step needs {answer['step_bytes'] / 1e6:.1f} MB"
    return f"{side['units']} problems" if side["units"] > 1 else ""


def _setting(sides: list[tuple[str, Measurement]]) -> str:
    runs = {f"- Run of {side['began']}: {side['hardware']}." for _, side in sides}
    software = {
        f"- {name.split()[0].rstrip(',')}, on {side['device']}: "
        + ", ".join(map(" ".join, side["versions"].items()))
        + "."
        for name, side in sides
    }
    return "\n".join(sorted(runs) + sorted(software, key=str.lower))
