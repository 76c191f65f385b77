"""CRFsuite's linear-chain CRF: its fit by L-BFGS, and tagging with it."""

from __future__ import annotations

import contextlib
import tempfile
from typing import TYPE_CHECKING, Any

import numpy as np
import pycrfsuite

from experiments.benchmarks.worker import SINGLE_SENTENCES, Clock, sequences, tokens

if TYPE_CHECKING:
    from experiments.benchmarks.worker import Answer, Work


def _inputs(work: Work, name: str) -> list[Any]:
    if "keys" in work:
        return tokens(work, name)
    return [
        [["intercept", *map(str, np.flatnonzero(row).tolist())] for row in pixels]
        for pixels in sequences(work, name)
    ]


def _error(found: list[list[str]], work: Work) -> dict[str, Any]:
    tags = np.concatenate(found).astype(int)
    return {"error": np.mean(tags != work["test_Y"][: len(tags)])}


def chain(work: Work, clock: Clock, *, save_to: str | None = None, **parameters: Any) -> Answer:
    """Like jssvm, it is charged for indexing named features, but not for taking pixels by name."""
    folder, trainer = tempfile.TemporaryDirectory(), pycrfsuite.Trainer("lbfgs", parameters, False)
    with clock.paused():
        X, Y = _inputs(work, "X"), [y.astype(str).tolist() for y in sequences(work, "Y")]
    with contextlib.nullcontext() if "keys" in work else clock.paused():
        for x, y in zip(X, Y, strict=True):
            trainer.append(x, y)
    path = save_to or f"{folder.name}/model"
    trainer.train(path)

    def answer() -> dict[str, Any]:
        tagger = pycrfsuite.Tagger()
        with folder, tagger.open(path):
            return _error([tagger.tag(x) for x in _inputs(work, "test_X")], work)

    return answer


def all_at_once(work: Work, clock: Clock, *, model: str, count: int | None = None) -> Answer:
    with clock.paused():
        tagger, X = pycrfsuite.Tagger(), tokens(work, "test_X")[:count]
        tagger.open(model)
    found = [tagger.tag(x) for x in X]
    clock.units = len(X) if count else 1
    return lambda: _error(found, work)


def one_by_one(work: Work, clock: Clock, *, model: str) -> Answer:
    return all_at_once(work, clock, model=model, count=SINGLE_SENTENCES)
