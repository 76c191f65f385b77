"""A loaded `StructuredSVM` has what its model learned in `initialize`."""

import collections

import numpy as np
import pytest

import jssvm
from jssvm.estimators import StructuredSVM
from tests.released.fixtures import ROOT

X, Y = ["sun", "rain", "snow", "sun"], [0, 1, 2, 0]


class Words:
    """A class for each word. As in PyStruct, `initialize` sets only the sizes that it lacks."""

    def __init__(self, beam=1, secret="unsaved"):
        self.beam, self.secret, self.n_states, self.columns = beam, secret, None, {}

    def initialize(self, X, Y):
        for word in X:
            self.columns.setdefault(word, len(self.columns))
        self.n_states = self.n_states or np.max(Y) + 1
        self.size_joint_feature, self.cache = self.n_states * len(self.columns), {}

    def joint_feature(self, x, y):
        self.cache[x] = object()
        return np.eye(self.size_joint_feature)[self.columns[x] * self.n_states + y]

    def loss(self, y, y_hat):
        return float(y != y_hat)

    def inference(self, x, w, losses=0):
        return int(np.argmax(w.reshape(-1, self.n_states)[self.columns[x]] + losses))

    def loss_augmented_inference(self, x, y, w):
        return self.inference(x, w, np.arange(self.n_states) != y)


@pytest.mark.parametrize("fits", [1, 2])
def test_sizes_and_vocabularies_come_back_and_options_stay(fits, tmp_path):
    svm = StructuredSVM(Words(), C=100.0, exact=True)
    for _ in range(fits):
        svm.fit(X, Y)
    for _ in range(2):  # a loaded one can be saved again
        svm = jssvm.load(jssvm.save(svm, tmp_path / "m"), model=Words(beam=5, secret=None))
        assert svm.predict(X) == Y and svm.score(X, Y) == 0
        assert (svm.model.beam, svm.model.secret, svm.model.cache) == (5, None, {})


def test_an_object_that_no_file_holds_is_asked_for(tmp_path):
    class Counting(Words):
        def initialize(self, X, Y):
            super().initialize(X, Y)
            self.counts = collections.Counter(X)

    path, model = (
        jssvm.save(StructuredSVM(Counting(), C=100.0).fit(X, Y), tmp_path / "m"),
        Counting(),
    )
    with pytest.raises(ValueError, match="initialize sets counts"):
        jssvm.load(path, model=model)
    model.initialize(X, Y)
    assert jssvm.load(path, model=model).predict(X) == Y


def test_a_file_of_release_0_2_gives_the_size_and_says_what_it_lacks():
    class Late:
        def initialize(self, X, Y):
            self.n_states = 3

        def inference(self, x, w):
            return int(np.argmax(w.reshape(self.n_states, -1) @ x))

    svm = jssvm.load(ROOT / "0.2.0/models/structured.jssvm", model=Late())
    assert svm.model.size_joint_feature == 12
    with pytest.raises(ValueError, match="n_states.*call initialize"):
        svm.predict(np.eye(4))
