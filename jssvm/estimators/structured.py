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
    """Minimises ½‖w‖² + C · meanᵢ max over y of [Δ(yᵢ, y) + w·Ψ(xᵢ, y) − w·Ψ(xᵢ, yᵢ)].

    Inputs and outputs are any Python objects. The other options, and the fitted attributes beside
    the weights `coef_`, are those of `MultiLabelSSVM`.

    Attributes:
      model: plain Python, in PyStruct's protocol:
        `size_joint_feature`, the length of Ψ and of w;
        `joint_feature(x, y)`, Ψ as a NumPy vector or a SciPy sparse row;
        `loss(y, y_hat)`, Δ >= 0, with Δ(y, y) = 0;
        `inference(x, w)`, the y with the largest w·Ψ(x, y);
        `loss_augmented_inference(x, y, w)`, the ŷ with the largest Δ(y, ŷ) + w·Ψ(x, ŷ);
        and if it has one, `initialize(X, Y)`, which `fit` calls first. If its `rescale_C` is true,
        `joint_feature` gets the true output as a third argument.
        With hidden variables, those methods see complete outputs h, and it also has
        `init_latent(X, Y)`, a first h for each y; `latent(x, y, w)`, the best h that agrees with y;
        and if `predict` is to answer in y, `label_from_latent(h)`.
      exact: your word that `loss_augmented_inference` finds the maximum. Only then is there a
        `primal_`; otherwise the status is "uncertified".
      nonnegative: [size_joint_feature] bools, True where a weight must not be negative.
      n_jobs: how many calls of the model joblib runs at once; −1 for all cores.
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
        """Trains to `tol`. Ctrl-C ends the fit with the best weights so far, and a warning.

        Args:
          X, y: the inputs, and the true output of each.
          sample_weight: [n], the weights of the objective's mean.
          groups: [n], for `cv`: a group's examples are held out together.
          callback: as in `jssvm.solve`.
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
        """Learns from one more batch, as the other estimators' `partial_fit` does.

        Only the first batch goes to the model's `initialize`. Its `size_joint_feature` may grow
        between batches, if the new features come last.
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
        """`model.inference(x, coef_)` for each input, through any `model.label_from_latent`."""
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
        """Minus the mean loss. If the model has `max_loss(y)`, 1 − Σ loss / Σ max_loss."""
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
