"""The plot of gap against time."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from experiments.benchmarks.targets import BASELINE

_COLUMNS = 4


def gap_against_time(rows: dict[str, Any], path: Path) -> None:
    """Draws a panel for each fit among rows from `report.summary`. With none there is no file."""
    traced = {
        row["title"]: {
            name: side
            for name, side in row["sides"].items()
            if side.get("trace") and name != BASELINE
        }
        for row in rows.values()
    }
    panels = {title: sides for title, sides in traced.items() if sides}
    path.unlink(missing_ok=True)
    if not panels:
        return
    columns, lines = min(len(panels), _COLUMNS), math.ceil(len(panels) / _COLUMNS)
    figure = Figure(figsize=(4 * columns, 3 * lines), layout="constrained")
    names = list(dict.fromkeys(name for sides in panels.values() for name in sides))
    for place, (title, sides) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(lines, columns, place)
        for name, side in sides.items():
            seconds, primal, dual = np.transpose(side["trace"])
            gaps = np.maximum(1 - dual / primal, 1e-6)
            label = name if side["warm"] else f"{name}, with compilation"
            axes.loglog(seconds, gaps, f"C{names.index(name)}o-", markevery=[-1], label=label)
        axes.axhline(side["task"]["options"]["tol"], color="grey", linestyle=":")
        axes.set(xlabel="seconds", ylabel="(primal − dual) / primal")
        axes.set_title(title, fontsize="medium")
        axes.tick_params(which="minor", labelbottom=False, labelleft=False)
        left, right = np.log10(axes.get_xlim())
        axes.set_xlim(10.0 ** math.floor(left), 10.0 ** math.ceil(right))
        axes.legend(fontsize="small")
    figure.savefig(path, dpi=110)
