"""The README's picture: `GraphSSVM`, with no option set, labels the pixels of noisy images.

python -m experiments.denoising [--quick]
"""

import numpy as np

import jssvm
from experiments.common import Run, launch, new_figure

STATES, NOISE = 3, 1.2


def main(run: Run) -> None:
    side = 6 if run.quick else 32
    train, test = (
        jssvm.datasets.make_grids(20, rows=side, columns=side, n_states=STATES, noise=NOISE, seed=s)
        for s in (2 * run.seed, 2 * run.seed + 1)
    )
    svm = jssvm.estimators.GraphSSVM().fit(train.X, train.Y)
    found = {
        "Each pixel alone": [features.argmax(axis=1) for features, _ in test.X],
        "GraphSSVM": svm.predict(test.X),
    }
    scores = {name: np.mean(np.equal(labels, test.Y)) for name, labels in found.items()}
    run.write_scores("Pixels right", scores, svm)

    figure = new_figure(9, 2.3)
    *pictures, bounds = figure.subplots(1, 4, width_ratios=[1, 1, 1, 1.5])
    for axes, (name, labels) in zip(pictures, (found | {"Truth": test.Y}).items(), strict=True):
        axes.imshow(np.reshape(labels[0], (side, side)), cmap="cividis", vmin=0, vmax=STATES - 1)
        axes.set(title=name, xticks=[], yticks=[])
    jssvm.plots.convergence(svm, ax=bounds).set_title("The certificate")
    run.write_figure(figure)


if __name__ == "__main__":
    launch("denoising", main)
