"""The structural SVM of any model that can give Ψ, Δ and an argmax."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from jssvm.estimators.fitting import incremental, stages, warm_start
from jssvm.estimators.fitting.renaming import snapshot
from jssvm.estimators.fitting.stages import Callback
from jssvm.estimators.training_options import TrainingOptions
from jssvm.problems import python_calls
from jssvm.problems.prices import checked_sample_weight
from jssvm.problems.python_latent import LatentData, LatentPythonProblem, is_latent
from jssvm.problems.python_problem import PythonData, PythonProblem
from jssvm.runtime.options import FLAG, NONE, check, number
from jssvm.selection.selector import Selector
from jssvm.storage import model_state


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class StructuredSVM(TrainingOptions):
    """A structural SVM for any model that is written in plain Python, in PyStruct's protocol.

    Inputs and outputs may be any Python objects. The model has these members:

    - `size_joint_feature` is the length of Ψ and of w.
    - `joint_feature(x, y)` returns Ψ as a NumPy vector or a SciPy sparse row. If the model's
      `rescale_C` is true, it gets the true output as a third argument.
    - `loss(y, y_hat)` returns Δ ≥ 0, with Δ(y, y) = 0.
    - `inference(x, w)` returns the y with the largest w·Ψ(x, y).
    - `loss_augmented_inference(x, y, w)` returns the ŷ with the largest Δ(y, ŷ) + w·Ψ(x, ŷ).
    - `initialize(X, Y)` is optional, and `fit` calls it first.

    With hidden variables, those methods see complete outputs h, and the model also has these:

    - `init_latent(X, Y)` returns a first h for each y.
    - `latent(x, y, w)` returns the best h that agrees with y.
    - `label_from_latent(h)` is optional, and makes `predict` return y in place of h.

    `TrainingOptions` describes the other options and fitted attributes.

    Args:
        model: The model.
        exact: Whether you promise that `loss_augmented_inference` finds the maximum. Without that
            promise, `primal_` is +∞ and the status is `"uncertified"`. Defaults to `False`.
        nonnegative: A bool for each weight, which is True if that weight must not be negative.
            Defaults to `None`.
        n_jobs: How many calls of the model joblib runs at once, or −1 for all cores. Defaults to
            `None`.

    Attributes:
        coef_ (ndarray): The weights w.
    """

    model: Any = dataclasses.field(kw_only=False)
    exact: bool = False
    nonnegative: ArrayLike | None = None
    n_jobs: int | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        callback: Callback | None = None,
    ) -> Self:
        """Chooses C if it is left open, and trains until the gap is at most `tol`.

        A fit that fails leaves the estimator as it was. Ctrl-C during the final training keeps the
        best weights so far, with a warning.

        Args:
            X: The n inputs.
            y: The true output of each.
            sample_weight: The n weights of the objective's mean.
            groups: A group for each example. The examples of a group are held out together.
            callback: A function that gets the best `Solution` after each step, and can stop the
                fit by returning True.

        Returns:
            The estimator itself.
        """
        X, y = _listed(X, "X"), _listed(y, "y")
        with stages.begin(self) as (seed, deadline):
            problem = self._problem(X, y, sample_weight, initialize=True)
            last = warm_start.last_fit(self)
            selector = Selector(
                problem=problem,
                X=X,
                y=y,
                sample_weight=sample_weight,
                groups=groups,
                **stages.selector_options(self, problem, last, seed, deadline),
            )
            choices = selector.select()
            solution = stages.train(self, choices, seed, deadline, last, callback)
            self.coef_: np.ndarray = solution.weights
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Learns from one more batch, with passive-aggressive steps that prove no bounds.

        Only the first batch goes to the model's `initialize`. The model's `size_joint_feature` may
        grow between batches, if the new features come last.

        Args:
            X: The inputs of the batch.
            y: The true output of each.
            sample_weight: A factor for each example's limit on how far it can move the weights.

        Returns:
            The estimator itself.
        """
        X, y, fitted = _listed(X, "X"), _listed(y, "y"), snapshot(self)
        problem = fitted._problem(X, y, None, initialize=not hasattr(self, "coef_"))
        weight = checked_sample_weight(sample_weight, len(X))
        self.__dict__ = incremental.partial_fit_in_python(fitted, problem, weight)
        return self

    def _problem(
        self, X: Any, y: Any, sample_weight: ArrayLike | None, *, initialize: bool
    ) -> PythonProblem:
        check(FLAG, exact=self.exact)
        check(number("a whole number other than 0", bool, whole=True) | NONE, n_jobs=self.n_jobs)
        if len(X) != len(y) or not len(X):
            raise ValueError(f"there are {len(X)} inputs and {len(y)} outputs")
        if initialize:
            earlier = getattr(self, "model_state_", None)
            self.model_state_ = model_state.initialize(self.model, X, y, earlier)
        kind, data = (
            (LatentPythonProblem, LatentData)
            if is_latent(self.model)
            else (PythonProblem, PythonData)
        )
        return kind(
            data(self.model, X, y, self.n_jobs),
            exact=bool(self.exact),
            sample_weight=sample_weight,
            nonnegative=self.nonnegative,
        )

    def predict(self, X: Any) -> list[Any]:
        """Returns `model.inference(x, coef_)` for each input, after any `label_from_latent`."""
        found = self._inference(X)
        if is_latent(self.model) and hasattr(self.model, "label_from_latent"):
            return list(map(self.model.label_from_latent, found))
        return found

    def _inference(self, X: Any) -> list[Any]:
        check_is_fitted(self, "coef_")
        inputs = list(_listed(X, "X"))
        try:
            return python_calls.in_parallel(
                python_calls.predict, self.model, inputs, self.coef_, self.n_jobs
            )
        except AttributeError as error:
            if hasattr(self, "model_state_") or not hasattr(self.model, "initialize"):
                raise
            raise ValueError(
                f"{error}: a file of jssvm 0.2.0 does not hold what the model's initialize set, so "
                "call initialize on the training data, or set those attributes"
            ) from error

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Returns minus the mean loss, or 1 − Σ loss / Σ max_loss if the model has `max_loss`."""
        X = _listed(X, "X")
        truths, found = _listed(y, "y"), self._inference(X)
        if len(truths) != len(found):
            raise ValueError(f"there are {len(found)} inputs and {len(truths)} outputs")
        weights = checked_sample_weight(sample_weight, len(found))
        complete = truths
        if is_latent(self.model):
            complete = python_calls.in_parallel(
                python_calls.complete,
                self.model,
                list(zip(X, truths, strict=True)),
                self.coef_,
                self.n_jobs,
            )
        loss = np.average(list(map(self.model.loss, complete, found)), weights=weights)
        if not hasattr(self.model, "max_loss"):
            return -float(loss)
        return float(1 - loss / np.average(list(map(self.model.max_loss, truths)), weights=weights))


def _listed(values: Any, name: str) -> Any:
    """The examples one by one. An array stays one, as PyStruct's `initialize` expects."""
    if isinstance(values, np.ndarray) and values.ndim:
        return values
    if not isinstance(values, Iterable) or isinstance(values, str | dict):
        raise ValueError(f"{name} must list the examples, but is a {type(values).__name__}")
    # A table would give the names of its columns.
    return np.asarray(values) if hasattr(values, "columns") else list(values)
