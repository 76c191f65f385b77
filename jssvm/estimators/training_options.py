"""The options of every estimator that trains to a certificate."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from jssvm.selection.folds import FoldsLike
from jssvm.solvers.base import Solver


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class TrainingOptions(BaseEstimator):
    """The options and fitted attributes of every estimator but `ChainPerceptron`.

    A structural SVM minimises

        ½‖w‖² + C · meanᵢ max over y of [Δ(yᵢ, y) + w·Ψ(xᵢ, y) − w·Ψ(xᵢ, yᵢ)]

    and reports an upper and a lower bound on that minimum. If you give C, this is exactly the
    objective, on X as you passed it. With `C="auto"`, the fit chooses C on held-out examples, and
    also chooses the other options that are left open.

    Args:
        C: The weight of the mean slack. `"auto"` searches for it by factors of 3. A list is
            cross-validated, and `"cv"` stands for 14 values from 0.01 to 30,000. Defaults to
            `"auto"`.
        cv: The folds on which everything is chosen: their number, a scikit-learn splitter, or a
            list of `(train, test)` indices. Given a number, the search spreads each rare class over
            the folds, and on large data `C="auto"` uses only the first few. Defaults to `5`.
        scoring: The measure that those choices go by: None for the estimator's loss, `"hamming"`,
            `"entity_f1"`, the name of a scikit-learn scorer, or a function `(estimator, X, y)` for
            which greater is better. If it judges predictions by anything but Hamming loss, the fit
            also tunes `offsets_`. It does not change `score`. Defaults to `None`.
        solver: `"cutting_plane"`, `"one_slack"`, `"m3n"`, `"frank_wolfe"`, `"subgradient"`, or an
            object from `jssvm.solvers`. `"auto"` goes by the model and the size of the data.
            Defaults to `"auto"`.
        tol: Training stops when (primal − dual) / primal is at most this. `"auto"` stops at 0.1%,
            or earlier once more steps no longer change the predictions. Defaults to `"auto"`.
        max_iter: The most steps of the solver. With None, each solver has its own limit. Defaults
            to `None`.
        max_time: The seconds after which the fit, including its search, returns the best model so
            far. It cannot interrupt compilation or a step. Defaults to `None`.
        warm_start: Whether `fit` goes on from the last fit, even if examples, features or classes
            have come or gone. It keeps the C / n that `"auto"` found until an option changes or
            the number of examples changes by a factor of 3. Defaults to `False`.
        random_state: The seed of the folds, the solver and any feature map. Defaults to `0`.
        verbose: Whether to show a progress bar. `"auto"` shows one on a terminal, after 2 seconds.
            Defaults to `"auto"`.

    Attributes:
        primal_ (float): An upper bound on the objective at the fitted weights. It is +∞ if the
            oracle proves no bound, as `"greedy"`, `"lbp"` and `"combine"` do not.
        dual_ (float): A lower bound on the minimum of the objective.
        estimate_ (float): The objective as the oracle sees it, for when `primal_` is +∞.
        status_ (str): Why training ended: `"converged"`, `"settled"` (the predictions stopped
            changing), `"max_iter"`, `"max_time"`, `"uncertified"` (there is no upper bound),
            `"stopped"` (by the callback or the solver's own rule) or `"interrupted"`. With unknown
            labels or hidden states, `"stationary"` replaces `"converged"`.
        history_ (dict): The seconds and the bounds after each step.
        n_iter_ (int): The number of steps.
        slack_ (ndarray): The slack of each training example.
        C_ (float): The C that was given or chosen.
        solver_ (str): The name of the solver that was used.
        cv_results_ (CrossValidation | None): The `Cs` that were tried, their held-out `losses`
            and `gaps`, and `best_C`. It is None if C was not searched for.
        search_ (dict): With `C="auto"`, the number of examples and a digest of the options at the
            last search. A warm start compares these to decide whether to search again.
    """

    C: float | str | Sequence[float] = "auto"
    cv: FoldsLike = 5
    scoring: str | Callable[..., float] | None = None
    solver: str | Solver = "auto"
    tol: float | str = "auto"
    max_iter: int | None = None
    max_time: float | None = None
    warm_start: bool = False
    random_state: int | np.random.RandomState | None = 0
    verbose: bool | str = "auto"

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model, but not the solver's state."""
        return {name: value for name, value in super().__getstate__().items() if name != "_resume"}
