"""Max-margin training: the options and the `fit` that all structural SVMs share."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from jssvm import devices
from jssvm.estimators.base import Structured
from jssvm.features import Fourier, Kernel, Nystroem
from jssvm.inference import Oracle, as_oracle
from jssvm.prediction import automatic_decoder
from jssvm.problem import Problem
from jssvm.selection import PAPER_CS, cross_validate
from jssvm.solvers.choice import SOLVERS
from jssvm.solvers.driver import solve
from jssvm.solvers.solution import Solution

_FEATURE_MAPS = {"nystroem": Nystroem, "fourier": Fourier}


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class MaxMargin(Structured):
    """See the API reference for the options and the fitted attributes."""

    C: Any = 100.0
    cv: int = 5
    solver: Any = "auto"
    oracle: Any = "auto"
    loss: Any = "hamming"
    kernel: Any = "linear"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    feature_map: Any = None
    fit_intercept: bool = True
    tol: float = 1e-3
    max_iter: int | None = None
    warm_start: bool = False
    random_state: Any = 0
    verbose: bool = False

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        callback: Callable[[Solution], bool | None] | None = None,
    ) -> Self:
        """Trains to `tol`. A fit that fails leaves the estimator as it was.

        Args:
          X, y: the examples and their labels.
          sample_weight: [n], the weights of the objective's mean.
          callback: as in `jssvm.solve`.
        """
        before = dict(vars(self))
        try:
            self._fit(X, y, sample_weight, callback)
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, callback: Any) -> None:
        seed = int(check_random_state(self.random_state).randint(2**31))
        decoder = None if self.decoder == "auto" else as_oracle(self.decoder)
        problem = self._problem(X, y, sample_weight, seed)
        shared = {"solver": self.solver, "seed": seed, "verbose": bool(self.verbose)}
        self.cv_results_ = None
        if np.ndim(self.C) == 1 or self.C == "cv":
            values = PAPER_CS if isinstance(self.C, str) else self.C
            self.cv_results_ = cross_validate(
                problem, Cs=values, folds=self.cv, decoder=self.decoder, **shared
            )
            problem = problem.replace(C=self.cv_results_.best_C)
        else:
            problem = problem.replace(C=self.C)
        start = self._warm_start() if self.warm_start else None
        solution = solve(
            problem, tol=self.tol, max_iter=self.max_iter, start=start, callback=callback, **shared
        )
        self.predictor_, self.C_ = solution.predictor, problem.C
        self.primal_, self.dual_, self.estimate_ = solution.primal, solution.dual, solution.estimate
        self.status_, self.history_, self.slack_ = solution.status, solution.history, solution.slack
        self.n_iter_ = len(solution.history["dual"])
        self.solver_, self.oracle_ = solution.solver.name, _name(problem.oracle)
        self.decoder_ = _name(decoder or automatic_decoder(problem.training_set.shapes[-1]))
        self._resume = solution.resume if self.warm_start else None

    def _problem(self, X: Any, y: Any, sample_weight: Any, seed: int) -> Problem:
        feature_map = self.feature_map
        if isinstance(feature_map, str) and feature_map in _FEATURE_MAPS:
            feature_map = _FEATURE_MAPS[feature_map](seed=seed)
        kernel = None
        if self.kernel != "linear":
            kernel = Kernel(self.kernel, degree=self.degree, gamma=self.gamma, coef0=self.coef0)
        inputs = self._inputs(X, reset=True)
        states = self._states(y, inputs, reset=True)
        return Problem(
            self._model(inputs, states, sample_weight),
            inputs,
            states,
            loss=self.loss,
            oracle=self.oracle,
            kernel=kernel,
            feature_map=feature_map,
            intercept=self.fit_intercept,
            sample_weight=sample_weight,
            mesh=devices.as_mesh(self.devices),
        )

    def _warm_start(self) -> Solution | None:
        """The last fit, with the solver's state if that was kept."""
        if not hasattr(self, "predictor_"):
            return None
        bounds = self.primal_, self.dual_, self.estimate_, self.status_
        solver, resume = SOLVERS[self.solver_](), getattr(self, "_resume", None)
        return Solution(*bounds, solver, self.slack_, self.history_, self.predictor_, resume)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model, not the solver's state."""
        return {key: value for key, value in super().__getstate__().items() if key != "_resume"}

    @property
    def support_vectors_(self) -> Any:
        """With a kernel, the feature rows that prediction needs."""
        if self.predictor_.support is None:
            raise AttributeError("support_vectors_ exists only with a kernel and no feature map")
        return self.predictor_.support


def _name(oracle: Any) -> str:
    return oracle.name if isinstance(oracle, Oracle) else "function"
