"""Hidden states: each class has m states of its own, and every answer is in classes.

State j of class k is the model's state k·m + j.
"""

import dataclasses
from typing import Any

import numpy as np

from jssvm.estimators.nodes import NodeClassifier
from jssvm.inference.algorithms.reach import AFFORDABLE_LABELLINGS, count_labellings
from jssvm.labels.truth import Truth
from jssvm.models.base import is_forest
from jssvm.prediction.per_example import PerExample
from jssvm.prediction.questions import MaxMarginals
from jssvm.runtime import devices, limits
from jssvm.runtime.options import COUNT, check


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class HiddenStates(NodeClassifier):
    """A labelling of classes scores what the best labelling of their states does."""

    hidden_states: int = 1

    @property
    def _hidden(self) -> int:
        return vars(self).get("hidden_states_", 1)

    def _truth(self, Y: Any, inputs: Any, *, reset: bool) -> Truth:
        truth = super()._truth(Y, inputs, reset=reset)
        if not reset:
            return truth
        check(COUNT, hidden_states=self.hidden_states)
        self.__dict__.pop("hidden_states_", None)
        if self.hidden_states == 1:
            return truth
        self.hidden_states_ = int(self.hidden_states)
        limits.CLASSES.check(len(self.classes_) * self._hidden, "classes × hidden_states: ")
        if (mesh := devices.as_mesh(self.devices)) and mesh.is_multi_process:
            raise ValueError("hidden states start from clusters of all the nodes: use one host")
        return truth

    def _allowed(self, known: Any, inputs: Any) -> list[np.ndarray]:
        masks = super()._allowed(known, inputs)
        return masks if self._hidden == 1 else self._of_states(masks)

    def _labels(self, states: Any) -> list[np.ndarray]:
        return super()._labels(states if self._hidden == 1 else [y // self._hidden for y in states])

    def _of_states(self, masks: Any) -> list[np.ndarray]:
        return [mask.repeat(self._hidden, axis=1) for mask in masks]

    def _of_classes(self, tables: Any, reduce: Any) -> Any:
        """[nodes, classes] for each example, from [nodes, states]."""
        if self._hidden == 1:
            return tables
        shape = len(self.classes_), self._hidden
        return PerExample(reduce(table.reshape(len(table), *shape), axis=2) for table in tables)

    def predict_fractional(self, X: Any, *, known: Any = None) -> Any:
        """The node marginals of the LP relaxation's optimum, before any rounding."""
        return self._of_classes(super().predict_fractional(X, known=known), np.sum)

    def _ask(self, question: Any, X: Any, known: Any) -> Any:
        reduce = np.max if question == MaxMarginals() else np.sum
        return self._of_classes(super()._ask(question, X, known), reduce)

    def _top_k(self, inputs: Any, k: int, settings: dict[str, Any]) -> list[list[tuple]]:
        """The best labellings of states mostly share their classes, so these are found by splitting
        the labellings of classes into parts, by their max-marginals (Yanover and Weiss, 2004)."""
        if self._hidden == 1:
            return super()._top_k(inputs, k, settings)
        self._require_exact_max_marginals(inputs)
        predictor, m, mesh = self.predictor_, self._hidden, settings["mesh"]

        def maxima(masks: list) -> list[np.ndarray]:
            found = predictor.run(MaxMarginals(), inputs, allowed=self._of_states(masks), mesh=mesh)
            return self._of_classes(found["answer"], np.max)

        def best(masks: list) -> list[np.ndarray]:
            allowed = self._of_states(masks)
            return predictor.decode(inputs, "auto", allowed=allowed, mesh=mesh)["labels"]

        free = [np.ones((nodes, len(self.classes_)), bool) for nodes in self._node_counts(inputs)]
        masks = free if settings["allowed"] is None else [a[:, ::m] for a in settings["allowed"]]
        tables = maxima(masks)
        scores = [float(table[0].max()) if len(table) else 0.0 for table in tables]
        answers: list[list[tuple]] = [[] for _ in masks]
        parts: list[list[_Part]] = [[] for _ in masks]
        while True:
            # An example with no labelling left is asked a question whose answer is not used.
            live = [i for i, score in enumerate(scores) if score > -np.inf]
            found = best([masks[i] if s > -np.inf else free[i] for i, s in enumerate(scores)])
            for i in live:
                answers[i].append((self._labels([found[i]])[0], scores[i]))
                parts[i].append(_Part(masks[i], found[i] // m, tables[i]))
            if not live or len(answers[live[0]]) == k:
                return answers
            rests, masks = list(free), list(free)
            split = {i: max(parts[i], key=lambda part: part.runner_up) for i in live}
            for i, part in split.items():
                scores[i] = part.runner_up
                if scores[i] > -np.inf:
                    masks[i], rests[i] = part.split()
            tables, rest_tables = maxima(masks), maxima(rests)
            for i, part in split.items():
                parts[i].remove(part)
                parts[i].append(_Part(rests[i], part.best, rest_tables[i]))

    def _require_exact_max_marginals(self, inputs: Any) -> None:
        model, states = self.predictor_.model, len(self.classes_) * self._hidden
        for i, nodes in enumerate(() if model.is_chain else self._node_counts(inputs)):
            small = count_labellings(nodes, states) <= AFFORDABLE_LABELLINGS
            if not (small or is_forest(nodes, model.graph(inputs[i])[0])):
                raise ValueError(
                    f"example {i}: with hidden states, predict_top_k takes chains, forests, and "
                    "graphs with at most 2^20 labellings of states: use predict"
                )


class _Part:
    """The labellings within `mask` [nodes, classes], of which only the `best` is given out."""

    def __init__(self, mask: np.ndarray, best: np.ndarray, maxima: np.ndarray) -> None:
        self.mask, self.best = mask, best
        others = np.where(np.arange(mask.shape[1]) == best[:, None], -np.inf, maxima)
        self.runner_up = float(others.max(initial=-np.inf))
        self._place = np.unravel_index(others.argmax(), others.shape) if others.size else (0, 0)

    def split(self) -> tuple[np.ndarray, np.ndarray]:
        """The masks of a part whose best is the runner-up, and of the rest."""
        taken, rest = self.mask.copy(), self.mask.copy()
        taken[self._place[0]] = False
        taken[self._place], rest[self._place] = True, False
        return taken, rest
