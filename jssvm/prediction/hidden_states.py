"""Answers in classes, from a model in which each class has m states of its own.

State j of class k is the model's state k·m + j. A labelling of classes scores what the best
labelling of their states does.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from jax.sharding import Mesh

from jssvm.inference.algorithms.reach import AFFORDABLE_LABELLINGS, count_labellings
from jssvm.models.base import Model, is_forest
from jssvm.prediction import Predictor
from jssvm.prediction.per_example import PerExample
from jssvm.prediction.questions import MaxMarginals


def of_states(masks: Iterable[np.ndarray], m: int) -> list[np.ndarray]:
    """[nodes, states] for each example, from [nodes, classes]."""
    return [mask.repeat(m, axis=1) for mask in masks]


def of_classes(
    tables: Iterable[np.ndarray], m: int, reduce: Callable[..., np.ndarray]
) -> PerExample:
    """[nodes, classes] for each example, from [nodes, states]."""
    return PerExample(
        reduce(table.reshape(len(table), table.shape[1] // m, m), axis=2) for table in tables
    )


def top_k(
    predictor: Predictor,
    inputs: Any,
    nodes: list[int],
    k: int,
    m: int,
    *,
    allowed: list[np.ndarray] | None,
    mesh: Mesh | None,
) -> list[list[tuple[np.ndarray, float]]]:
    """For each example of so many `nodes`, the best states and score of its k best labellings.

    The best labellings of states mostly share their classes, so these are found by splitting the
    labellings of classes into parts, by their max-marginals (Yanover and Weiss, 2004).
    """
    states = predictor.weights.node.shape[1]
    _require_exact_max_marginals(predictor.model, inputs, nodes, states)

    def maxima(masks: list[np.ndarray]) -> list[np.ndarray]:
        found = predictor.run(MaxMarginals(), inputs, allowed=of_states(masks, m), mesh=mesh)
        return of_classes(found["answer"], m, np.max)

    def best(masks: list[np.ndarray]) -> list[np.ndarray]:
        return predictor.decode(inputs, "auto", allowed=of_states(masks, m), mesh=mesh)["labels"]

    free = [np.ones((count, states // m), bool) for count in nodes]
    masks = free if allowed is None else [a[:, ::m] for a in allowed]
    tables = maxima(masks)
    scores = [float(table[0].max()) if len(table) else 0.0 for table in tables]
    answers: list[list[tuple]] = [[] for _ in masks]
    parts: list[list[_Part]] = [[] for _ in masks]
    while True:
        # An example with no labelling left is asked a question whose answer is not used.
        live = [i for i, score in enumerate(scores) if score > -np.inf]
        found = best([masks[i] if s > -np.inf else free[i] for i, s in enumerate(scores)])
        for i in live:
            answers[i].append((found[i], scores[i]))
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


def _require_exact_max_marginals(model: Model, inputs: Any, nodes: list[int], states: int) -> None:
    for i, count in enumerate(() if model.is_chain else nodes):
        small = count_labellings(count, states) <= AFFORDABLE_LABELLINGS
        if not (small or is_forest(count, model.graph(inputs[i])[0])):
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
