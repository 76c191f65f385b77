"""dlib's cutting-plane solver on jssvm's multi-label objective, with a NumPy oracle."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import dlib
import numpy as np

from experiments.benchmarks.worker import Clock, with_intercept

if TYPE_CHECKING:
    from experiments.benchmarks.worker import Answer, Work


class _Problem:
    """What `dlib.solve_structural_svm_problem` asks for. Labellings are numbered by their bits."""

    def __init__(self, work: Work, clock: Clock, C: float, epsilon: float) -> None:
        self.X, self.clock = with_intercept(work["X"]), clock
        self.num_samples, labels = work["Y"].shape
        self.nodes = np.arange(2**labels)[:, None] >> np.arange(labels) & 1
        self.pairs = self.nodes[:, np.triu_indices(labels, 1)].prod(axis=1)
        self.truth = work["Y"] @ 2 ** np.arange(labels)
        self.loss = np.mean(work["Y"][:, None] != self.nodes, axis=2)
        self.num_dimensions = labels * self.X.shape[1] + self.pairs.shape[1]
        self.C, self.epsilon = C, epsilon
        self.max_cache_size = 0  # searching the cache is slower than asking this oracle
        self.primal = np.inf
        self._sample: list[float] = []
        # Making a dlib vector costs more than the oracle, so each is made once.
        self._vectors: dict[tuple[int, int], Any] = {}

    def get_truth_joint_feature_vector(self, example: int) -> Any:
        return self._joint_feature(example, self.truth[example])

    def separation_oracle(self, example: int, weights: Any) -> list[Any]:
        # dlib asks one example at a time; all are solved together when the weights change.
        sample = [weights[0], weights[len(weights) // 2], weights[len(weights) - 1]]
        if sample != self._sample:
            if self._sample and self.clock.out_of_time():
                raise TimeoutError
            self._sample, self._worst = sample, self.evaluate(np.array(weights))
        worst = self._worst[example]
        return [self.loss[example, worst], self._joint_feature(example, worst)]

    def evaluate(self, weights: np.ndarray) -> list[int]:
        """Each example's most violated labelling. Keeps the least objective seen."""
        node, edge = np.split(weights, [-self.pairs.shape[1]])
        scores = self.X @ node.reshape(-1, self.X.shape[1]).T @ self.nodes.T + self.pairs @ edge
        violations = scores + self.loss - np.take_along_axis(scores, self.truth[:, None], 1)
        self.primal = min(self.primal, weights @ weights / 2 + self.C * violations.max(1).mean())
        return violations.argmax(axis=1).tolist()

    def _joint_feature(self, example: int, labelling: int) -> Any:
        if (example, labelling) not in self._vectors:
            node = np.outer(self.nodes[labelling], self.X[example])
            values = np.append(node, self.pairs[labelling]).tolist()
            self._vectors[example, labelling] = dlib.vector(values)
        return self._vectors[example, labelling]


def multilabel(work: Work, clock: Clock, *, C: float, tol: float, optimum: float) -> Answer:
    """dlib stops at an absolute gap of C·ε, so it is told the size of the optimum."""
    problem = _Problem(work, clock, C, tol * optimum / C)
    try:
        weights = dlib.solve_structural_svm_problem(problem)
    except TimeoutError:
        return lambda: {"primal": problem.primal, "dual": 0.0}
    with clock.paused():
        problem.evaluate(np.array(weights))
    # dlib does not return its lower bound: this is the one that its stopping rule implies.
    dual = problem.primal - tol * optimum
    clock.trace.append((clock.seconds(), problem.primal, dual))
    return lambda: {"primal": problem.primal, "dual": dual}
