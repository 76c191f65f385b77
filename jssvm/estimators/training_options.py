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
    """Doc."""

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
