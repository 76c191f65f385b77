"""Table 3 of Finley and Joachims: training with an oracle that is wrong by a known factor.

python -m experiments.table3 [--datasets=scene] [--table2=results/table2] [--workers=2] [--quick]

Every factor uses the C that cross-validation chose for exact training in Table 2.
"""

import dataclasses
from pathlib import Path
from typing import Any

from absl import flags

import jssvm
from experiments.common import Cell, Run, launch, panels
from experiments.finley_joachims import multilabel, table2
from experiments.finley_joachims import published as paper
from experiments.finley_joachims.multilabel import base_name, beside, title

QUICK_ALPHAS = (0.0, 0.1, 1.0)
TICKS = (0, 5, 10, 20, 50, 100)
PUBLISHED = {"train": paper.TRAIN_BY_ALPHA, "test": paper.TEST_BY_ALPHA}

TABLE2 = flags.DEFINE_string(
    "table2",
    "results/table2",
    "Table 2's folder. If it exists, the search for C is shared with it.",
)


def fit_and_test(*, alpha: float, C: float, max_iter: int | None, **data: Any) -> Cell:
    jssvm.enable_compilation_cache()
    oracle = jssvm.inference.Oracle("approximate", alpha=alpha) if alpha else "exact"
    problem = multilabel.problem_for("exact", **data).replace(C=C, oracle=oracle)
    solution = jssvm.solve(problem, max_iter=max_iter, seed=data["seed"])
    losses = {
        name: multilabel.percent_loss(jssvm.predict(solution, part.X, decoder="exact"), part.Y)
        for name, part in zip(PUBLISHED, multilabel.load(**data), strict=True)
    }
    return losses | multilabel.describe_fit(solution)


def published(cell: Cell, part: str) -> float | None:
    losses = PUBLISHED[part].get(base_name(cell["dataset"]))
    return losses[paper.ALPHAS.index(cell["alpha"])] if losses else None


def write_tables(run: Run, columns: list[list[Cell]]) -> None:
    header = ["α", *(f"{title(cells[0]['dataset'])}, C = {cells[0]['C']:g}" for cells in columns)]
    for part in PUBLISHED:
        rows = [
            [
                f"{cells[0]['alpha']:g}",
                *(beside(f"{cell[part]['mean']:.2f}", published(cell, part)) for cell in cells),
            ]
            for cells in zip(*columns, strict=True)
        ]
        run.write_table(header, rows, name=f"table3-{part}")


def write_figure(run: Run, columns: list[list[Cell]]) -> None:
    figure, grid = panels(len(columns))
    for axes, cells in zip(grid, columns, strict=True):
        for part, line in (("test", "-"), ("train", ":")):
            ours = [cell[part]["mean"] for cell in cells]
            theirs: list[Any] = [published(cell, part) for cell in cells]
            axes.plot(ours, line, marker=".", color="C0", label=f"jssvm, {part}")
            axes.plot(theirs, line, marker=".", color="0.6", label=f"paper, {part}")
        axes.set_xticks(range(len(cells)), [f"{cell['alpha']:g}" for cell in cells], fontsize=7)
        axes.set_yscale("symlog", linthresh=10, linscale=0.7)  # or α = 1 flattens all the rest
        axes.set_yticks(TICKS, [str(tick) for tick in TICKS])
        axes.set(title=title(cells[0]["dataset"]), xlabel="α", ylabel="loss, %", ylim=(0, 100))
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    run.write_figure(figure)


def main(run: Run) -> None:
    sets = multilabel.data_settings(run)
    shared = Path(TABLE2.value).is_dir() and not run.quick
    searcher = dataclasses.replace(run, output=Path(TABLE2.value), used={}) if shared else run
    searches = table2.computed(searcher, [data | {"training": "exact"} for data in sets])
    grid = [
        data | {"alpha": alpha, "C": found["C"], "max_iter": 20 if run.quick else None}
        for data, found in zip(sets, searches, strict=True)
        for alpha in (QUICK_ALPHAS if run.quick else paper.ALPHAS)
    ]
    fits = run.cells(fit_and_test, grid)
    run.write_json({"searches": searches, "fits": fits})
    columns = [[fit for fit in fits if fit["dataset"] == name] for name in run.datasets]
    write_tables(run, columns)
    write_figure(run, columns)


if __name__ == "__main__":
    launch("table3", main, datasets=multilabel.DATASETS, quick_datasets=multilabel.QUICK_DATASETS)
