"""The averaged structured perceptron, which the papers compare with."""

import copy
import dataclasses
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from jssvm.estimators.chain import ChainClassifier
from jssvm.estimators.fitting import automatic
from jssvm.problems.problem import Problem
from jssvm.runtime import devices
from jssvm.runtime.options import COUNT, check
from jssvm.solvers.baselines import averaged_perceptron


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class ChainPerceptron(ChainClassifier):
    """The averaged structured perceptron: `ChainSSVM`'s model, with no margin and no objective.

    Attributes:
      epochs: the passes over the data, each in a new random order.
      batch_size: the examples whose updates are averaged, on each device. An update touches every
        weight, so raise this for wide sparse features.
    """

    epochs: int = 10
    batch_size: int = 1
    fit_intercept: bool = True
    random_state: int | np.random.RandomState | None = 0

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Trains on sequences, as `ChainSSVM` takes them. `sample_weight` [n] scales updates."""
        check(COUNT, epochs=self.epochs, batch_size=self.batch_size)
        fitted = copy.copy(self)  # so that a fit that fails changes nothing
        fitted.__dict__.pop("online_", None)  # what `partial_fit` goes on from
        inputs = fitted._inputs(X, reset=True)
        states = fitted._states(y, inputs, reset=True)
        problem = Problem(
            fitted._model(inputs, states, sample_weight),
            inputs,
            states,
            C=1.0,
            intercept=self.fit_intercept,
            sample_weight=sample_weight,
            mesh=devices.as_mesh(self.devices),
        )
        fitted.predictor_ = averaged_perceptron(
            problem,
            epochs=int(self.epochs),
            batch_size=int(self.batch_size),
            seed=automatic.seed(self),
        )
        self.__dict__ = fitted.__dict__
        return self
