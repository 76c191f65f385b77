"""Max-margin training: the options and the `fit` that all structural SVMs share."""

import dataclasses
import numbers
import os
from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np
from sklearn.utils import check_random_state

from jssvm.choice import automatic_decoder
from jssvm.estimators import hosts, sizes
from jssvm.estimators.base import Structured
from jssvm.features import Fourier, Kernel, Nystroem
from jssvm.inference import Oracle, as_oracle
from jssvm.problems.problem import Problem
from jssvm.problems.training_set import describe
from jssvm.runtime import devices
from jssvm.solvers.base import Solver
from jssvm.solvers.choice import SOLVERS, choose_solver
from jssvm.storage.checkpoint import Checkpoint
from jssvm.training.driver import solve
from jssvm.training.selection import PAPER_CS, CrossValidation, cross_validate
from jssvm.training.solution import Solution

_Callback = Callable[[Solution], bool | None]
_FEATURE_MAPS = {"nystroem": Nystroem, "fourier": Fourier}
# The options that leave the choice of C as it is.
_LATE = ("devices", "max_iter", "tol", "verbose", "warm_start")


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class MaxMargin(Structured):
    """docs/estimators.md has the options and the fitted attributes."""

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
        callback: _Callback | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Trains to `tol`. A fit that fails leaves the estimator as it was.

        Ctrl-C ends the fit with the best model so far, a warning and the status "interrupted".

        Args:
          X, y: the examples and their labels.
          sample_weight: [n], the weights of the objective's mean.
          callback: as in `jssvm.solve`.
          checkpoint: a file in which to keep the fit's progress, and to resume from if it exists.
        """
        before = dict(vars(self))
        try:
            self._fit(X, y, sample_weight, callback, checkpoint)
        except BaseException as error:
            self.__dict__ = before
            if isinstance(error, jax.errors.JaxRuntimeError) and "RESOURCE_EXH" in str(error):
                raise MemoryError(
                    "the device is full: use fewer rows, edges or features, or more devices"
                ) from None
            raise
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, callback: Any, path: Any) -> None:
        self._check_options()
        seed = int(check_random_state(self.random_state).randint(2**31))
        decoder = None if self.decoder == "auto" else as_oracle(self.decoder)
        self.__dict__.pop("schema_", None)
        inputs = self._inputs(X, reset=True)
        states = self._states(y, inputs, reset=True)
        problem = self._problem(inputs, states, sample_weight, seed)
        sizes.check_solver_state(problem, choose_solver(self.solver, problem))
        checkpoint = None if path is None else Checkpoint(path, problem, inputs, states)
        shared = {"solver": self.solver, "seed": seed, "verbose": bool(self.verbose)}

        self.cv_results_ = self._cross_validation(problem, checkpoint, shared)
        problem = problem.replace(C=self.cv_results_.best_C if self.cv_results_ else self.C)
        start = self._warm_start() if self.warm_start else None
        if checkpoint:
            start = checkpoint.start(problem, choose_solver(self.solver, problem), seed) or start
            callback = checkpoint.before(callback)
        solution = solve(
            problem, tol=self.tol, max_iter=self.max_iter, start=start, callback=callback, **shared
        )
        if checkpoint:
            checkpoint.write(solution)

        self.predictor_, self.C_ = solution.predictor, problem.C
        self.primal_, self.dual_, self.estimate_ = solution.primal, solution.dual, solution.estimate
        self.status_, self.history_, self.slack_ = solution.status, solution.history, solution.slack
        self.n_iter_ = len(solution.history["dual"])
        self.solver_, self.oracle_ = solution.solver.name, _name(problem.oracle)
        self.decoder_ = _name(decoder or automatic_decoder(problem.training_set.shapes[-1]))
        self._resume = solution.resume if self.warm_start else None

    def _check_options(self) -> None:
        """What would otherwise fail late, or in the words of another library."""
        real: Any = numbers.Real
        whole: Any = numbers.Integral
        listed = isinstance(self.C, list | tuple | range) or np.ndim(self.C) == 1
        rules = {
            "C": (
                listed or self.C == "cv" or (isinstance(self.C, real) and 0 < self.C < np.inf),
                'a positive number, a list of them or "cv"',
            ),
            "cv": (isinstance(self.C, real) or isinstance(self.cv, whole), "a number of folds"),
            "tol": (isinstance(self.tol, real) and 0 <= self.tol < 1, "a number from 0 up to 1"),
            "max_iter": (
                self.max_iter is None or (isinstance(self.max_iter, whole) and self.max_iter >= 1),
                "a whole number >= 1 or None",
            ),
            "degree": (isinstance(self.degree, whole), "a whole number"),
            "gamma": (isinstance(self.gamma, str | real), 'a number, "scale" or "auto"'),
            "coef0": (isinstance(self.coef0, real), "a number"),
            "fit_intercept": (self.fit_intercept in (True, False), "True or False"),
        }
        for name, (valid, wanted) in rules.items():
            if not valid:
                raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}")

    def _problem(self, inputs: Any, states: Any, sample_weight: Any, seed: int) -> Problem:
        feature_map, kernel = self.feature_map, self.kernel
        if isinstance(feature_map, str) and feature_map in _FEATURE_MAPS:
            feature_map = _FEATURE_MAPS[feature_map](seed=seed)
        if not isinstance(kernel, Kernel):
            settings = {name: getattr(self, name) for name in ("degree", "gamma", "coef0")}
            kernel = None if kernel == "linear" else Kernel(kernel, **settings)
        model, width = self._model(inputs, states, sample_weight), self.n_features_in_
        if len(set(hosts.from_all(self.devices, f"{model}{width}"))) > 1:
            raise ValueError("the hosts differ in their options, features or labels")
        rows = sum(self._node_counts(inputs) or [len(states)])
        sizes.check_weights(model, rows, width, kernel, feature_map)
        return Problem(
            model,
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

    def _cross_validation(
        self, problem: Problem, checkpoint: Checkpoint | None, shared: dict[str, Any]
    ) -> CrossValidation | None:
        if isinstance(self.C, numbers.Real):
            return None
        values = PAPER_CS if isinstance(self.C, str) else self.C

        def search() -> CrossValidation:
            return cross_validate(problem, Cs=values, folds=self.cv, decoder=self.decoder, **shared)

        if not checkpoint:
            return search()
        options = {key: value for key, value in self.get_params().items() if key not in _LATE}
        return checkpoint.remembered(describe(options), search)

    def _warm_start(self) -> Solution | None:
        """The last fit, with the solver's state if that was kept."""
        if not hasattr(self, "predictor_"):
            return None
        bounds = self.primal_, self.dual_, self.estimate_, self.status_
        solver = self.solver if isinstance(self.solver, Solver) else SOLVERS[self.solver_]()
        resume = getattr(self, "_resume", None)
        return Solution(*bounds, solver, self.slack_, self.history_, self.predictor_, resume)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model, not the solver's state."""
        return {key: value for key, value in super().__getstate__().items() if key != "_resume"}

    @property
    def support_vectors_(self) -> Any:
        """With a kernel, the feature rows that prediction needs."""
        if self._fitted().support is None:
            raise AttributeError("support_vectors_ exists only with a kernel and no feature map")
        return self.predictor_.support


def _name(oracle: Any) -> str:
    return oracle.name if isinstance(oracle, Oracle) else "function"
