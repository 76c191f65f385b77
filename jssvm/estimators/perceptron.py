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
    """The averaged structured perceptron, with the model and the data of `ChainSSVM`.

    It has no margin and no objective, and so no bounds. Every label must be known.

    Args:
        epochs: The number of passes over the data, each in a new random order. Defaults to `10`.
        batch_size: The number of examples on each device whose updates are averaged. An update
            touches every weight, so raise this for wide sparse features. Defaults to `1`.
        fit_intercept: Whether to add a constant feature of 1. Defaults to `True`.
        random_state: The seed of the order of the examples. Defaults to `0`.
        classes: All the classes, if the training data lack some. Defaults to `None`.
        symmetric: Whether the transitions a → b and b → a share a weight. Defaults to `False`.
        forbidden: Pairs of classes or a tag scheme, as in `ChainSSVM`. Defaults to `None`.
        min_count: How often a named feature must occur in training to be kept. Defaults to `1`.
        decoder: The inference that prediction uses, as in `MaxMargin`. Defaults to `"auto"`.
        devices: A count or `"all"`, to split the examples over. Defaults to `None`.
    """

    epochs: int = 10
    batch_size: int = 1
    fit_intercept: bool = True
    random_state: int | np.random.RandomState | None = 0

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Trains for `epochs` passes. A fit that fails leaves the estimator as it was.

        Args:
            X: The sequences, as `ChainSSVM` takes them.
            y: The classes of each sequence.
            sample_weight: A factor for each example's updates.

        Returns:
            The estimator itself.
        """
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
