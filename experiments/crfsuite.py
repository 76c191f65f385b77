"""python-crfsuite as the peer of the taggers."""

import importlib.util
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence

from absl import app

Features = Sequence[Mapping[str, object]]  # of each token of a sequence


def require() -> None:
    """Ends the script before any work if the package is missing."""
    if not importlib.util.find_spec("pycrfsuite"):
        raise app.UsageError("the comparison needs `pip install python-crfsuite`")


def train_and_tag(
    X: Iterable[Features],
    y: Iterable[Sequence[str]],
    X_test: Iterable[Features],
    options: Mapping[str, object] | None = None,
) -> tuple[list[list[str]], float]:
    """The tags of `X_test` under a CRF trained by L-BFGS, and the seconds that training took.

    `options` replace CRFsuite's default settings. The seconds include taking in the features.
    """
    import pycrfsuite

    trainer, tagger = pycrfsuite.Trainer(params=options, verbose=False), pycrfsuite.Tagger()
    began = time.perf_counter()
    for features, tags in zip(X, y, strict=True):
        trainer.append(features, list(map(str, tags)))
    with tempfile.TemporaryDirectory() as folder:
        trainer.train(f"{folder}/model")
        seconds = time.perf_counter() - began
        tagger.open(f"{folder}/model")
        return [tagger.tag(features) for features in X_test], seconds
