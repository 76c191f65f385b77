"""One dependency parser in Python, trained by jssvm and by dlib."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from experiments.benchmarks.worker import Clock, texts
from experiments.own_models import parsing

if TYPE_CHECKING:
    from experiments.benchmarks.worker import Answer, Work

_WATCHED = 16  # this many weights are compared, to see whether dlib has moved to another iterate


class _Counted(parsing.Parser):
    calls = 0  # on the class, as the estimator may train a copy

    def loss_augmented_inference(self, x: np.ndarray, y: np.ndarray, w: np.ndarray) -> np.ndarray:
        _Counted.calls += 1
        return super().loss_augmented_inference(x, y, w)


def _tested(work: Work, w: np.ndarray) -> dict[str, Any]:
    X, Y = parsing.examples(texts(work["sentences"])[1])
    score = parsing.attachment_score(Y, [parsing.Parser().inference(x, w) for x in X])
    return {"oracle calls": _Counted.calls, "attachment score": score}


def structured_svm(work: Work, clock: Clock, *, price: float, tol: float) -> Answer:
    with clock.paused():
        import jssvm
        from experiments.benchmarks.sides.jssvm_fits import bounds

        X, Y = parsing.examples(texts(work["sentences"])[0])
        svm = jssvm.estimators.StructuredSVM(_Counted(), exact=True, C=price * len(X), tol=tol)
    answer = bounds(svm.fit(X, Y), clock)
    return lambda: answer | _tested(work, svm.coef_)


class _Problem:
    """What `dlib.solve_structural_svm_problem` asks for, with sparse vectors and its cache."""

    num_dimensions = parsing.SIZE

    def __init__(self, X: Any, Y: Any, clock: Clock, C: float, epsilon: float, cache: int) -> None:
        self.X, self.Y, self.clock, self.model = X, Y, clock, _Counted()
        self.num_samples, self.C, self.epsilon, self.max_cache_size = len(X), C, epsilon, cache
        self.w = np.zeros(parsing.SIZE)
        self._watched = self.model.joint_feature(X[0], Y[0]).indices[:_WATCHED].tolist()
        self._vectors: dict[tuple[int, bytes], Any] = {}  # making one costs more than the oracle

    def get_truth_joint_feature_vector(self, example: int) -> Any:
        return self._joint_feature(example, self.Y[example])

    def separation_oracle(self, example: int, weights: Any) -> list[Any]:
        with self.clock.paused():  # dlib's vector has no buffer, so NumPy reads it slowly
            if any(weights[place] != self.w[place] for place in self._watched):
                self.w = np.fromiter(weights, float, len(weights))
        if self.clock.out_of_time():
            raise TimeoutError
        worst = self.model.loss_augmented_inference(self.X[example], self.Y[example], self.w)
        return [self.model.loss(self.Y[example], worst), self._joint_feature(example, worst)]

    def _joint_feature(self, example: int, y: np.ndarray) -> Any:
        import dlib

        key = example, y.tobytes()
        if key not in self._vectors:
            row, vector = self.model.joint_feature(self.X[example], y), dlib.sparse_vector()
            vector.extend(list(map(dlib.pair, row.indices.tolist(), row.data.tolist())))
            self._vectors[key] = vector
        return self._vectors[key]

    def objective(self, w: np.ndarray) -> float:
        model, hinges = parsing.Parser(), []
        for x, y in zip(self.X, self.Y, strict=True):
            worst = model.loss_augmented_inference(x, y, w)
            margin = (model.joint_feature(x, y) - model.joint_feature(x, worst)) @ w
            hinges.append(model.loss(y, worst) - margin.item())
        return w @ w / 2 + self.C * np.mean(hinges)


def dlib_solver(
    work: Work, clock: Clock, *, price: float, tol: float, optimum: float, cache: int = 10
) -> Answer:
    """dlib stops at an absolute gap of C·ε, so it is told the size of the optimum."""
    with clock.paused():
        import dlib

        X, Y = parsing.examples(texts(work["sentences"])[0])
    C = price * len(X)
    problem = _Problem(X, Y, clock, C, tol * optimum / C, cache)
    try:
        weights = dlib.solve_structural_svm_problem(problem)
    except TimeoutError:
        weights = problem.w
    with clock.paused():
        w = np.fromiter(weights, float, len(weights))
        primal = problem.objective(w)
    # dlib does not return its lower bound: this is the one that its stopping rule implies.
    dual = 0.0 if clock.capped else primal - tol * optimum
    clock.trace.append((clock.seconds(), primal, dual))
    return lambda: {"primal": primal, "dual": dual} | _tested(work, w)
