"""The fully connected model with an RBF kernel, against one RBF SVM for each label.

python -m experiments.kernel_multilabel [--datasets=scene,yeast] [--workers=2] [--quick]

Both have an intercept, and choose gamma and C by cross-validation on the training set.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

import jssvm
from experiments.common import Cell, Run, launch, panels
from experiments.finley_joachims import multilabel
from experiments.finley_joachims.multilabel import title, with_error
from jssvm.datasets import Dataset
from jssvm.features import Kernel

GAMMA_FACTORS = (0.5, 1.0, 2.0, 4.0)  # times scikit-learn's gamma="scale"
STRUCTURED_CS = (30.0, 100.0, 300.0, 1000.0, 3000.0)
SVM_CS = (0.1, 0.3, 1.0, 3.0, 10.0)  # about the same range: its C is ours × labels / examples
FOLDS = 5


def kernel_problem(train: Dataset, gamma: float) -> jssvm.Problem:
    model, kernel = jssvm.models.MultiLabel(train.Y.shape[1]), Kernel("rbf", gamma=gamma)
    return jssvm.Problem(model, train.X, train.Y, oracle="relaxed", kernel=kernel, intercept=True)


def search_structured(*, gamma: float, search: dict[str, Any], **data: Any) -> Cell:
    problem = kernel_problem(multilabel.load(**data)[0], gamma)
    found = jssvm.cross_validate(problem, seed=data["seed"], **search)
    return multilabel.describe_search(found, search["tol"])


def fit_structured(*, gamma: float, C: float, **data: Any) -> Cell:
    train, test = multilabel.load(**data)
    solution = jssvm.solve(kernel_problem(train, gamma).replace(C=C), seed=data["seed"])
    loss = multilabel.percent_loss(jssvm.predict(solution, test.X), test.Y)
    return {"loss": loss, **multilabel.describe_fit(solution)}


def svms(C: float) -> OneVsRestClassifier:
    return OneVsRestClassifier(SVC(C=C, kernel="precomputed"))


def search_svms(*, gamma: float, search: dict[str, Any], **data: Any) -> Cell:
    train, _ = multilabel.load(**data)
    gram = rbf_kernel(train.X, gamma=gamma)
    folds = KFold(search["folds"], shuffle=True, random_state=data["seed"])
    losses = [
        100 * np.mean(cross_val_predict(svms(C), gram, train.Y, cv=folds) != train.Y)
        for C in search["Cs"]
    ]
    return {"C": search["Cs"][np.argmin(losses)], "held_out_loss": losses}


def fit_svms(*, gamma: float, C: float, **data: Any) -> Cell:
    train, test = multilabel.load(**data)
    fitted = svms(C).fit(rbf_kernel(train.X, gamma=gamma), train.Y)
    predicted = fitted.predict(rbf_kernel(test.X, train.X, gamma=gamma))
    return {"loss": multilabel.percent_loss(predicted, test.Y)}


def tune_and_test(
    run: Run, tune: Callable[..., Cell], fit: Callable[..., Cell], search: dict[str, Any]
) -> list[Cell]:
    """For each data set, the fit at the best gamma and C, with the `searches` that chose them."""
    sets, factors = (
        multilabel.data_settings(run),
        GAMMA_FACTORS[1:3] if run.quick else GAMMA_FACTORS,
    )
    grid = []
    for data in sets:
        scale = Kernel("rbf").fitted_to(multilabel.load(**data)[0].X).gamma
        gammas = [float(f"{factor * float(scale):.3g}") for factor in factors]
        grid += [data | {"gamma": gamma, "search": search} for gamma in gammas]
    cells = run.cells(tune, grid)
    searches = [[cell for cell in cells if cell["dataset"] == name] for name in run.datasets]
    best = [min(found, key=lambda cell: min(cell["held_out_loss"])) for found in searches]
    chosen = zip(sets, best, strict=True)
    fits = run.cells(
        fit, [data | {"gamma": cell["gamma"], "C": cell["C"]} for data, cell in chosen]
    )
    return [cell | {"searches": found} for cell, found in zip(fits, searches, strict=True)]


def row(method: str, fit: Cell) -> list[str]:
    held_out = min(min(search["held_out_loss"]) for search in fit["searches"])
    seconds = sum(cell["cpu_seconds"] for cell in (fit, *fit["searches"]))
    chosen = [f"{fit['gamma']:g}", f"{fit['C']:g}", f"{held_out:.2f}"]
    return [title(fit["dataset"]), method, *chosen, with_error(fit["loss"]), f"{seconds:.0f}"]


def write_figure(run: Run, results: dict[str, list[Cell]]) -> None:
    figure, grid = panels(len(run.datasets))
    for method, fits in results.items():
        for axes, fit in zip(grid, fits, strict=True):
            gammas = [search["gamma"] for search in fit["searches"]]
            losses = [min(search["held_out_loss"]) for search in fit["searches"]]
            axes.plot(losses, "o-", label=method)
            axes.set_xticks(range(len(gammas)), [f"{gamma:g}" for gamma in gammas])
            axes.set(title=title(fit["dataset"]), xlabel="gamma")
            axes.set_ylabel("held-out loss at the best C, %")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    run.write_figure(figure)


def main(run: Run) -> None:
    folds, values = (2, slice(1, 3)) if run.quick else (FOLDS, slice(None))
    ours = multilabel.search_settings(run) | {"folds": folds, "Cs": STRUCTURED_CS[values]}
    theirs = {"folds": folds, "Cs": SVM_CS[values]}
    results = {
        "Fully connected, relaxed": tune_and_test(run, search_structured, fit_structured, ours),
        "One SVM a label": tune_and_test(run, search_svms, fit_svms, theirs),
    }
    run.write_json(results)
    run.write_table(
        ["Data", "Model", "gamma", "C", "Held-out loss, %", "Test loss, %", "CPU seconds"],
        [
            row(method, fits[place])
            for place in range(len(run.datasets))
            for method, fits in results.items()
        ],
    )
    write_figure(run, results)


if __name__ == "__main__":
    launch("kernel_multilabel", main, datasets=["scene", "yeast"], quick_datasets=["synth2"])
