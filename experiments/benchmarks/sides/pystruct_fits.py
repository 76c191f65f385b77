"""PyStruct's learners on jssvm's objectives. Runs on Python 3.6."""

import contextlib
from typing import TYPE_CHECKING, Any

import numpy as np
from pystruct.learners import FrankWolfeSSVM, OneSlackSSVM
from pystruct.models import ChainCRF, MultiLabelClf

from experiments.benchmarks.worker import Clock, sequences, with_intercept

if TYPE_CHECKING:
    from experiments.benchmarks.worker import Answer, Work


class _BothOn(MultiLabelClf):
    """jssvm's model: 0/1 node features, and one weight a pair in place of a 2 × 2 table."""

    def _set_size_joint_feature(self) -> None:
        self.size_joint_feature = self.n_features * self.n_labels + len(self.edges)

    def _get_unary_potentials(self, x: np.ndarray, w: np.ndarray) -> np.ndarray:
        scores = np.zeros((self.n_labels, 2))
        scores[:, 1] = w[: -len(self.edges)].reshape(self.n_labels, -1).dot(x)
        return scores

    def _get_pairwise_potentials(self, x: np.ndarray, w: np.ndarray) -> np.ndarray:
        tables = np.zeros((len(self.edges), 2, 2))
        tables[:, 1, 1] = w[-len(self.edges) :]
        return tables

    def joint_feature(self, x: np.ndarray, y: Any) -> np.ndarray:
        if isinstance(y, tuple):
            on, both = y[0][:, 1], y[1][:, 3]
        else:
            on, both = y, y[self.edges[:, 0]] * y[self.edges[:, 1]]
        return np.concatenate([np.outer(on, x).ravel(), both])


class _Stop(Exception):
    pass


class _Referee:
    """Keeps the best bounds in jssvm's units, and stops a learner at the tolerance or the cap."""

    def __init__(self, clock: Clock, tol: float, unit: float) -> None:
        self.clock, self.tol, self.unit = clock, tol, unit
        self.primal, self.dual = np.inf, 0.0

    def gap(self) -> float:
        return 1 - self.dual / self.primal

    def see(self, primal: float, dual: float) -> None:
        self.primal = min(self.primal, primal * self.unit)
        self.dual = max(self.dual, dual * self.unit)
        self.clock.trace.append((self.clock.seconds(), self.primal, self.dual))
        if self.gap() <= self.tol or self.clock.out_of_time():
            raise _Stop


def _one_slack(model: Any, C: float, referee: _Referee, cache: int = 0) -> Any:
    class Learner(OneSlackSSVM):
        @classmethod
        def constraint_equal(cls, first: Any, second: Any) -> bool:
            """PyStruct's own raises an error on equal fractional answers."""
            if isinstance(first, tuple) and isinstance(second, tuple):
                return all(map(np.array_equal, first, second))
            return OneSlackSSVM.constraint_equal(first, second)

    def log(learner: Any, iteration: Any) -> None:
        # A constraint from the cache gives no upper bound.
        primal = np.inf if learner.cached_constraint_[-1] else learner.primal_objective_curve_[-1]
        referee.see(primal, learner.objective_curve_[-1])

    return Learner(model, C=C, tol=1e-9, max_iter=10**6, inference_cache=cache, logger=log)


def _frank_wolfe(model: Any, C: float, referee: _Referee) -> Any:
    clock = referee.clock

    class Learner(FrankWolfeSSVM):
        due = 0.0

        def _calc_dual_gap(self, X: Any, Y: Any) -> "tuple[float, float, float]":
            """Computes the gap, off the clock, unless it must still be large."""
            if clock.seconds() >= min(self.due, clock.cap or np.inf):
                with clock.paused():
                    dual, _, primal = super()._calc_dual_gap(X, Y)
                referee.see(primal, dual)
                # The gap falls about as 1 / t; this allows for 1 / t².
                self.due = clock.seconds() * min(3, np.sqrt(referee.gap() / referee.tol))
            return referee.dual, np.inf, referee.primal

    return Learner(model, C=C, max_iter=10**6, check_dual_every=1, random_state=0)


_LEARNERS: "dict[str, Any]" = {"one_slack": _one_slack, "frank_wolfe": _frank_wolfe}


def _fit(learner: Any, X: Any, Y: Any, referee: _Referee) -> "Answer":
    with contextlib.suppress(_Stop):
        learner.fit(X, Y)
    return lambda: {"primal": referee.primal, "dual": referee.dual}


def multilabel(
    work: "Work", clock: Clock, *, C: float, tol: float, solver: str, **options: Any
) -> "Answer":
    """PyStruct sums counts of wrong labels: its weights are `labels` times jssvm's."""
    X, (rows, labels) = with_intercept(work["X"]), work["Y"].shape
    model = _BothOn(labels, X.shape[1], np.transpose(np.triu_indices(labels, 1)), "ad3")
    referee = _Referee(clock, tol, labels**-2)
    learner = _LEARNERS[solver](model, C * labels / rows, referee, **options)
    return _fit(learner, X, work["Y"].astype(int), referee)


def chain(
    work: "Work", clock: Clock, *, C: float, tol: float, solver: str, **options: Any
) -> "Answer":
    X = [with_intercept(x) for x in sequences(work, "X")]
    referee = _Referee(clock, tol, 1)
    learner = _LEARNERS[solver](ChainCRF(), C / len(X), referee, **options)
    return _fit(learner, X, sequences(work, "Y"), referee)
