"""Every solver's proved gap against time, on one problem: relaxed training at C = 100.

python -m experiments.solver_gaps [--datasets=yeast+intercept] [--quick]

Compiling is left out of the times. Run it on an idle machine.
"""

import sys
from typing import Any

import numpy as np

import jssvm
from experiments.common import Cell, Run, launch, panels
from experiments.finley_joachims import multilabel
from experiments.finley_joachims.multilabel import title
from jssvm.solvers.names import SOLVERS

MARKS = (0.1, 0.01, 0.001)


def trace(*, solver: str, C: float, tol: float, budget: float, **data: Any) -> Cell:
    """Solves until `tol`, or for `budget` seconds."""

    def solve(seconds: float) -> jssvm.Solution:
        return jssvm.solve(
            multilabel.problem_for("relaxed", **data).replace(C=C),
            solver=solver,
            tol=tol,
            max_iter=sys.maxsize,
            seed=data["seed"],
            callback=lambda so_far: bool(so_far.history["seconds"][-1] >= seconds),
        )

    solve(0)  # one step, which compiles and factors
    solution = solve(budget)
    seconds, primal, dual = (solution.history[name] for name in ("seconds", "primal", "dual"))
    return {"seconds": seconds, "gaps": 1 - dual / primal, **multilabel.describe_fit(solution)}


def seconds_to(gap: float, cell: Cell) -> str:
    reached = np.flatnonzero(np.array(cell["gaps"]) <= gap)
    return f"{cell['seconds'][reached[0]]:.2f}" if len(reached) else f"> {cell['seconds'][-1]:.0f}"


def main(run: Run) -> None:
    settings = {"C": 100.0, "tol": 1e-4, "budget": 1.0 if run.quick else 30.0}
    sets = multilabel.data_settings(run)
    cells = run.cells(
        trace, [data | settings | {"solver": name} for data in sets for name in SOLVERS]
    )
    run.write_json(cells)
    run.write_table(
        ["Data", "Solver", *(f"Seconds to {100 * gap:g}%" for gap in MARKS), "Dual", "Primal"],
        [
            [
                title(cell["dataset"]),
                f"`{cell['solver']}`",
                *(seconds_to(gap, cell) for gap in MARKS),
                f"{cell['dual']:.4f}",
                f"{cell['primal']:.4f}",
            ]
            for cell in cells
        ],
    )
    figure, grid = panels(len(sets))
    for cell in cells:
        axes = grid[run.datasets.index(cell["dataset"])]
        axes.loglog(cell["seconds"], cell["gaps"], label=cell["solver"])
        axes.set(title=title(cell["dataset"]), xlabel="seconds", ylabel="(primal − dual) / primal")
    grid[0].legend(fontsize=8)
    run.write_figure(figure)


if __name__ == "__main__":
    launch("solver_gaps", main, datasets=["yeast+intercept"], quick_datasets=["synth2+intercept"])
