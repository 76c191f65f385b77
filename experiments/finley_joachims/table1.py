"""Table 1 of Finley and Joachims: the sizes of the data sets and of their models.

python -m experiments.table1 [--datasets=scene,mediamill10] [--quick]
"""

import jax

import jssvm
from experiments.common import Cell, Run, launch
from experiments.finley_joachims import multilabel
from experiments.finley_joachims import published as paper
from experiments.finley_joachims.multilabel import base_name, beside, title

SIZES = ("Labels", "Train", "Test", "Features", "Weights")


def measure(*, dataset: str, seed: int) -> Cell:
    train, test = multilabel.load(dataset, seed, rows=None)
    (rows, features), labels = train.X.shape, train.Y.shape[1]
    zeros = jssvm.models.MultiLabel(labels).zeros(features + multilabel.has_intercept(dataset))
    weights = sum(leaf.size for leaf in jax.tree.leaves(zeros))
    return {
        "sizes": dict(zip(SIZES, (labels, rows, len(test.Y), features, weights), strict=True)),
        "default": multilabel.default_loss(train, test)["mean"],
    }


def row(cell: Cell) -> list[str]:
    name = base_name(cell["dataset"])
    published = [f" ({size})" for size in paper.SIZES.get(name, ())] or [""] * len(SIZES)
    sizes = [f"{cell['sizes'][key]}{size}" for key, size in zip(SIZES, published, strict=True)]
    default = beside(f"{cell['default']:.2f}", paper.DEFAULT.get(name))
    return [title(cell["dataset"]), *sizes, default]


def main(run: Run) -> None:
    grid = [
        {"dataset": data["dataset"], "seed": run.seed} for data in multilabel.data_settings(run)
    ]
    cells = run.cells(measure, grid)
    run.write_json(cells)
    measured = set(map(base_name, run.datasets))
    others = [
        [
            f"{title(name)}: not run",
            *(f"({size})" for size in sizes),
            f"({paper.DEFAULT[name]:.2f})",
        ]
        for name, sizes in paper.SIZES.items()
        if name not in measured
    ]
    run.write_table(["Data", *SIZES, "Default loss, %"], [*map(row, cells), *others])


if __name__ == "__main__":
    plain = [name for name in multilabel.DATASETS if not multilabel.has_intercept(name)]
    launch("table1", main, datasets=plain, quick_datasets=["synth1", "synth2"])
