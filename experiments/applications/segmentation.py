"""Learning a segmenter for the Weizmann horses, with graph cuts as the exact oracle.

python -m experiments.segmentation [--images=30] [--C=100] [--quick]
"""

from typing import Any

import numpy as np
from absl import flags

from experiments import protocol
from experiments.common import Run, launch, new_figure
from jssvm.estimators import GraphSSVM

SIDE = 64  # pixels
SHOWN = 8  # test images

IMAGES = flags.DEFINE_integer("images", None, "How many training images. Default: all 278.", 1)
C = flags.DEFINE_float("C", 100, "The weight of the mean hinge loss.")


def write_pictures(run: Run, X: Any, masks: dict[str, Any]) -> None:
    """The first test images, and under each its masks."""
    rows = {"Image": [nodes[:, :3] + 0.5 for nodes, *_ in X[:SHOWN]]} | masks
    figure = new_figure(1.3 * SHOWN, 1.3 * len(rows))
    for line, (name, pictures) in zip(figure.subplots(len(rows), SHOWN), rows.items(), strict=True):
        line[0].set_ylabel(name.replace(" ", "\n"))
        for axes, picture in zip(line, pictures, strict=False):
            axes.imshow(np.reshape(picture, (SIDE, SIDE, -1)), cmap="gray", vmin=0, vmax=1)
            axes.set(xticks=[], yticks=[])
    run.write_figure(figure)


def main(run: Run) -> None:
    from sklearn.linear_model import LogisticRegression

    train, test = protocol.load("horses")
    X, Y = (part[: 4 if run.quick else IMAGES.value] for part in train)
    X_test, Y_test = (part[: SHOWN if run.quick else None] for part in test)
    svm = GraphSSVM(attractive=True, C=C.value, tol=0.01, verbose=True).fit(X, Y)
    pixels = LogisticRegression(max_iter=1000).fit(np.vstack([x[0] for x in X]), np.hstack(Y))
    masks = {
        "Logistic regression": [pixels.predict(x[0]) for x in X_test],
        "GraphSSVM": svm.predict(X_test),
    }
    scores = {name: np.mean(np.equal(found, Y_test)) for name, found in masks.items()}
    run.write_scores("Pixels right", scores, svm)
    write_pictures(run, X_test, {"Truth": Y_test} | masks)


if __name__ == "__main__":
    launch("segmentation", main)
