"""CRFsuite's L-BFGS fit of a linear-chain CRF, with its default penalty and stopping rule."""

from __future__ import annotations

import tempfile
from typing import TYPE_CHECKING, Any

import numpy as np
import pycrfsuite

from experiments.benchmarks.worker import Clock, sequences

if TYPE_CHECKING:
    from experiments.benchmarks.worker import Answer, Work


def _attributes(pixels: np.ndarray) -> list[list[str]]:
    return [["intercept", *map(str, np.flatnonzero(row).tolist())] for row in pixels]


def chain(work: Work, clock: Clock) -> Answer:
    with clock.paused():
        folder = tempfile.TemporaryDirectory()
        trainer = pycrfsuite.Trainer("lbfgs", verbose=False)
        for x, y in zip(sequences(work, "X"), sequences(work, "Y"), strict=True):
            trainer.append(_attributes(x), y.astype(str).tolist())
    trainer.train(f"{folder.name}/model")

    def answer() -> dict[str, Any]:
        tagger = pycrfsuite.Tagger()
        with folder, tagger.open(f"{folder.name}/model"):
            found = [
                int(tag) for x in sequences(work, "test_X") for tag in tagger.tag(_attributes(x))
            ]
        return {"error": np.mean(found != work["test_Y"])}

    return answer
