"""scikit-learn's linear SVM, for each label alone."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

from experiments.benchmarks.worker import Clock, matrix

if TYPE_CHECKING:
    from experiments.benchmarks.worker import Answer, Work


def one_vs_rest(work: Work, clock: Clock, *, C: float) -> Answer:
    model = OneVsRestClassifier(LinearSVC(C=C)).fit(matrix(work, "X"), work["Y"])
    return lambda: {"error": (model.predict(matrix(work, "test_X")) != work["test_Y"]).mean()}
