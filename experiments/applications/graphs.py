"""Do edges help? `GraphSSVM` with and without them, on linked web pages and on noisy grids."""

import numpy as np
from absl import app

from experiments import protocol
from experiments.common import Cell, Run, launch, new_figure
from jssvm import datasets
from jssvm.estimators import GraphSSVM

# The parts of each data set: the school that is left out, or the noise of the grids.
PARTS: dict[str, list] = {
    "webkb": ["cornell", "texas", "washington", "wisconsin"],
    "grids": [0.5, 1.0, 2.0],
}
PRICES = [0.003, 0.01, 0.03, 0.1]  # C / n


def _grids(count: int, noise: float, seed: int) -> protocol.Labelled:
    grids = datasets.make_grids(count, noise=noise, seed=seed)
    return grids.X, grids.Y


def fit(*, dataset: str, part: str | float, edges: bool, quick: bool, seed: int) -> Cell:
    """Chooses C by three-fold cross-validation, which on WebKB leaves out each training school."""
    if dataset == "webkb":
        train, test = protocol.load("webkb", str(part))
    else:
        count = 6 if quick else 30
        train, test = _grids(count, float(part), 2 * seed), _grids(100, float(part), 2 * seed + 1)
    X, X_test = (
        [(nodes, links if edges else links[:0]) for nodes, links in graphs]
        for graphs, _ in (train, test)
    )
    estimator = GraphSSVM(
        C=len(X) * (PRICES[2] if quick else np.array(PRICES)),
        cv=3,
        loss="hamming_count",
        solver="m3n",  # with a few large examples, working sets converge slowly
        symmetric=dataset == "grids",
        tol=0.1 if quick else 1e-2,
        random_state=seed,
    ).fit(X, train[1])
    error = protocol.node_error(test[1], estimator.predict(X_test))
    return {"error": error} | protocol.certificate(estimator)


def main(run: Run) -> None:
    if unknown := set(run.datasets) - set(PARTS):
        raise app.UsageError(f"--datasets takes webkb and grids, not {', '.join(sorted(unknown))}")
    grid = [
        {"dataset": name, "part": part, "edges": edges, "quick": run.quick, "seed": run.seed}
        for name in run.datasets
        for part in (PARTS[name][1:2] if run.quick else PARTS[name])
        for edges in (False, True)
    ]
    cells = run.cells(fit, grid)
    run.write_json(cells)
    pairs = list(zip(cells[::2], cells[1::2], strict=True))
    names = [
        f"WebKB, {cell['part']}" if cell["dataset"] == "webkb" else f"grids, noise {cell['part']}"
        for cell in cells[::2]
    ]
    rows = [
        [
            name,
            *(f"{cell['error']:.2f}" for cell in pair),
            " and ".join(f"{cell['C']:.3g}" for cell in pair),
            f"{max(cell['gap'] for cell in pair):.2%}",
        ]
        for name, pair in zip(names, pairs, strict=True)
    ]
    run.write_table(["Test data", "Error %, no edges", "Error %, edges", "C", "Largest gap"], rows)

    figure = new_figure(6.5, 1.4 + 0.5 * len(pairs))
    axes, places = figure.subplots(), np.arange(len(pairs))
    for offset, label, colour in ((0, "no edges", "0.65"), (1, "edges", "C0")):
        errors = [pair[offset]["error"] for pair in pairs]
        bars = axes.barh(places + 0.4 * offset, errors, 0.4, label=label, color=colour)
        axes.bar_label(bars, fmt="%.1f", padding=3)
    axes.set_yticks(places + 0.2, names)
    axes.set_xlabel("wrong nodes, %")
    axes.invert_yaxis()
    axes.margins(x=0.1)
    figure.legend(loc="outside upper center", ncols=2)
    run.write_figure(figure)


if __name__ == "__main__":
    launch("graphs", main, datasets=["webkb", "grids"], quick_datasets=["grids"])
