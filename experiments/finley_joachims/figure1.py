"""Figure 1 of Finley and Joachims: how many labellings beat each oracle's on random problems.

python -m experiments.figure1 [--quick]

The paper does not give its distribution of scores. Here all are standard normal.
"""

import jax
import numpy as np

import jssvm
from experiments.common import Cell, Run, launch, new_figure
from jssvm.inference import Oracle

ORACLES = {
    "Greedy": Oracle("greedy"),
    "LBP, undamped": Oracle("lbp", damping=0.0),
    "LBP, damping 0.5": Oracle("lbp", damping=0.5),
    "Combine, undamped": Oracle("combine", damping=0.0),
    "Combine, damping 0.5": Oracle("combine", damping=0.5),
}


def all_scores(node: np.ndarray, edge: np.ndarray) -> np.ndarray:
    """[2ᴸ]: the score of each labelling, whose label u is bit u of its index."""
    scores = np.zeros(1)
    for label, own in enumerate(node):
        gains = np.array([own], float)
        for pair in edge[:label, label]:
            gains = np.concatenate([gains, gains + pair])
        scores = np.concatenate([scores, scores + gains])
    return scores


def count_better(*, problems: int, labels: int, seed: int) -> Cell:
    rng = np.random.default_rng(seed)
    nodes = rng.standard_normal((problems, labels), np.float32)
    edges = np.triu(rng.standard_normal((problems, labels, labels), np.float32), 1)
    mrfs = jax.vmap(jssvm.binary_mrf)(nodes, edges)
    found = np.stack([jax.jit(jax.vmap(oracle))(mrfs).labels for oracle in ORACLES.values()], 1)
    better = []
    for node, edge, indices in zip(nodes, edges, found @ 2 ** np.arange(labels), strict=True):
        scores = all_scores(node, edge)
        better.append([np.count_nonzero(scores > scores[index]) for index in indices])
    return {"better": dict(zip(ORACLES, np.transpose(better), strict=True))}


def main(run: Run) -> None:
    problems, labels = (100, 10) if run.quick else (1000, 18)
    (cell,) = run.cells(count_better, [{"problems": problems, "labels": labels, "seed": run.seed}])
    run.write_json(cell)
    better = {name: np.sort(counts) for name, counts in cell["better"].items()}
    run.write_table(
        ["Oracle", "Optimal, %", "Median", "90th percentile", "99th percentile", "Worst"],
        [
            [
                name,
                f"{100 * np.mean(counts == 0):.1f}",
                *np.percentile(counts, [50, 90, 99, 100], method="inverted_cdf"),
            ]
            for name, counts in better.items()
        ],
    )
    figure = new_figure(6.5, 4)
    axes = figure.add_subplot()
    for (name, counts), style in zip(
        better.items(), ["C0-", "C1--", "C1-", "C2--", "C2-"], strict=True
    ):
        axes.plot(counts, style, label=name)
    axes.set_yscale("symlog", base=4, linthresh=1)
    ticks = [0, *4 ** np.arange(labels // 2 + 1)]
    axes.set_yticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.set(xlabel="problems, sorted for each oracle", ylabel="labellings that score more")
    axes.set_title(f"{problems} random problems of {labels} labels")
    axes.legend()
    run.write_figure(figure)


if __name__ == "__main__":
    launch("figure1", main)
