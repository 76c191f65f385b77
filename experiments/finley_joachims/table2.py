"""Table 2 of Finley and Joachims: test loss for each training oracle and each decoder.

python -m experiments.table2 [--datasets=scene,synth2+intercept] [--workers=2] [--quick]
"""

from typing import Any

import numpy as np

import jssvm
from experiments.common import Cell, Run, launch, panels
from experiments.finley_joachims import multilabel
from experiments.finley_joachims import published as paper
from experiments.finley_joachims.multilabel import (
    base_name,
    beside,
    oracle_title,
    title,
    with_error,
)

TRAININGS = (*paper.ORACLES, "edgeless")


def search_and_test(
    *, training: str, search: dict[str, Any], max_iter: int | None, **data: Any
) -> Cell:
    """A row of the table. It is one cell, so that its 141 fits share one compiled program.

    Cross-validation decodes exactly, whatever the training oracle.
    """
    jssvm.enable_compilation_cache()
    train, test = multilabel.load(**data)
    problem = multilabel.problem_for(training, **data)
    found = jssvm.cross_validate(problem, decoder="exact", seed=data["seed"], **search)
    solution = jssvm.solve(problem.replace(C=found.best_C), max_iter=max_iter, seed=data["seed"])
    losses, fractional = {"default": multilabel.default_loss(train, test)}, None
    for decoder in ["exact"] if training == "edgeless" else paper.ORACLES:
        on = solution.predictor.decode(test.X, decoder)["fractions"]
        losses[decoder] = multilabel.percent_loss(on, test.Y)
        if decoder == "relaxed":
            fractional = 100 * np.mean(np.abs(on - 0.5) < 0.25)  # the LP's vertices are 0, ½ or 1
    fit = multilabel.describe_search(found, search["tol"]) | multilabel.describe_fit(solution)
    return fit | {"losses": losses, "fractional": fractional}


def computed(run: Run, rows: list[dict[str, Any]]) -> list[Cell]:
    """The cell of each row, which is a data set's settings and a "training"."""
    accuracy = {"search": multilabel.search_settings(run), "max_iter": 20 if run.quick else None}
    return run.cells(search_and_test, [row | accuracy for row in rows], shared="dataset")


def published(cell: Cell, decoder: str) -> float | None:
    name = base_name(cell["dataset"])
    if decoder == "default":
        return paper.DEFAULT.get(name)
    if cell["training"] == "edgeless":
        return paper.EDGELESS.get(name)
    row, column = map(paper.ORACLES.index, (cell["training"], decoder))
    return paper.LOSSES[name][row][column] if name in paper.LOSSES else None


def write_tables(run: Run, fits: list[Cell]) -> None:
    def entry(cell: Cell, decoder: str) -> str:
        return beside(with_error(cell["losses"][decoder]), published(cell, decoder))

    def names(cell: Cell) -> list[str]:
        return [title(cell["dataset"]), oracle_title(cell["training"])]

    run.write_table(
        ["Data", "Training", *map(oracle_title, paper.ORACLES), "Fractional labels, %"],
        [
            [*names(fit), *(entry(fit, name) for name in paper.ORACLES), f"{fit['fractional']:.1f}"]
            for fit in fits
            if fit["training"] != "edgeless"
        ],
    )
    run.write_table(
        ["Data", "Edgeless", "Default"],
        [
            [title(fit["dataset"]), entry(fit, "exact"), entry(fit, "default")]
            for fit in fits
            if fit["training"] == "edgeless"
        ],
        name="table2-baselines",
    )
    run.write_table(
        ["Data", "Training", "C", "Unfinished search fits", "Status", "Gap, %", "CPU seconds"],
        [
            [
                *names(fit),
                f"{fit['C']:g}",
                f"{fit['unfinished']} of {fit['fits']}",
                fit["status"],
                f"{100 * fit['gap']:.2f}",
                f"{fit['cpu_seconds']:.0f}",
            ]
            for fit in fits
        ],
        name="table2-fits",
    )


def write_figure(run: Run, fits: list[Cell]) -> None:
    """Each row of the table under exact decoding, so that only the training differs."""
    by_name = {(fit["dataset"], fit["training"]): fit for fit in fits}
    figure, grid = panels(len(run.datasets))
    for axes, dataset in zip(grid, run.datasets, strict=True):
        wanted = [(dataset, name) for name in paper.ORACLES]
        wanted.append((multilabel.with_intercept(dataset), "edgeless"))
        cells = [by_name[key] for key in wanted]
        places = np.arange(len(cells))
        ours = {key: [cell["losses"]["exact"][key] for cell in cells] for key in ("mean", "error")}
        theirs = np.array([published(cell, "exact") for cell in cells], float)
        axes.bar(places - 0.2, ours["mean"], 0.4, yerr=ours["error"], label="jssvm")
        axes.bar(places + 0.2, theirs, 0.4, color="0.75", label="paper")
        default = cells[0]["losses"]["default"]["mean"]
        axes.axhline(default, color="0.3", linestyle=":", label="default classifier")
        names = [*map(oracle_title, paper.ORACLES), "Edgeless,\nintercept"]
        axes.set_xticks(places, names, fontsize=8)
        axes.set(title=title(dataset), xlabel="training", ylabel="test loss, %")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    run.write_figure(figure)


def main(run: Run) -> None:
    rows = []
    for data in multilabel.data_settings(run):
        rows += [data | {"training": name} for name in TRAININGS]
        # Edges can stand in for an intercept, so the fair baseline has one.
        dataset = multilabel.with_intercept(data["dataset"])
        if dataset not in run.datasets:
            rows.append(data | {"dataset": dataset, "training": "edgeless"})
    fits = computed(run, rows)
    run.write_json(fits)
    write_tables(run, fits)
    write_figure(run, fits)


if __name__ == "__main__":
    launch("table2", main, datasets=multilabel.DATASETS, quick_datasets=multilabel.QUICK_DATASETS)
