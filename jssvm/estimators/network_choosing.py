"""What a network's held-out scores choose beside C: edges, offsets and a calibration."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jssvm.estimators import class_weights, folds
from jssvm.estimators.calibration import probabilities
from jssvm.estimators.choosing import ENOUGH_EXAMPLES, Choices, Chooser, is_auto
from jssvm.estimators.held_out import Answers, Fold, Pooled
from jssvm.estimators.offsets import tuned_offsets
from jssvm.estimators.partial import Truth
from jssvm.estimators.scoring import node_error
from jssvm.estimators.useful_edges import dependent_pairs
from jssvm.runtime.options import COUNT
from jssvm.training.scale import row_length
from jssvm.training.search import STEP, Search
from jssvm.training.solution import Solution


@dataclasses.dataclass(eq=False, kw_only=True)
class NetworkChooser(Chooser):
    """Chooses for a model with nodes, whose held-out scores say more than a loss does."""

    inputs: Any
    truth: Truth

    def __post_init__(self) -> None:
        super().__post_init__()
        self.model, self.states = self.problem.data.model, self.truth.states
        self.class_weights: Any = getattr(self.estimator, "class_weight_", None)
        mesh = self.problem.mesh
        if mesh and mesh.is_multi_process and (self.scorer or self._needs_answers):
            raise ValueError('scoring, probability, class_weight and edges="auto" need one host')

    def _problem_with(self, edges: np.ndarray, length: float) -> Any:
        """The problem of all examples, with those edges between the labels."""
        estimator = copy.copy(self.estimator)
        estimator.edges = edges
        given = self.inputs, self.truth, self.problem.sample_weight, self.seed
        return estimator._problem(*given, self._node_weights, length)

    @property
    def _node_weights(self) -> list[np.ndarray] | None:
        """[nodes] for each example, if the user gave them."""
        weight, nodes = self.problem.node_weight, self.problem.data.nodes
        return None if weight is None else np.split(weight, np.cumsum(nodes)[:-1])

    @property
    def _weighs_nodes(self) -> bool:
        """Whether class weights differ within an example, so that its weight cannot stand in."""
        return self.class_weights is not None and self.problem.data.nodes.max() > 1

    @property
    def _needs_answers(self) -> bool:
        return bool(self.estimator.probability) or self._weighs_nodes

    @property
    def _wants_offsets(self) -> bool:
        if self.scorer is None:
            return self._weighs_nodes
        return not self.scorer.is_hamming(labels=not self.model.nodes_vary)

    def is_needed(self) -> bool:
        more = self._needs_answers or self._wants_offsets or self._chooses_edges
        # `cross_validate` would hold out examples of which nothing is known.
        return more or super().is_needed() or (self.problem.latent and self.estimator._searches)

    def restored(self, findings: dict[str, Any]) -> Choices:
        found = super().restored(findings)
        if found.edges is not None:
            found.problem = self._problem_with(found.edges, found.row_length or 1.0)
        return found

    @property
    def _chooses_edges(self) -> bool:
        return is_auto(getattr(self.estimator, "edges", None))

    def _examples(self) -> tuple[Any, Any]:
        return self.inputs, self.states

    def _rows(self, examples: np.ndarray) -> int:
        return self.problem.data.layout.sizes[examples].sum()

    def _present(self) -> np.ndarray:
        if not self.model.nodes_vary:
            return self.states == 1
        present = np.zeros((len(self.states), len(self.estimator.classes_) + 1), bool)
        owners = np.arange(len(self.states)).repeat(self.problem.data.nodes)
        present[owners, np.concatenate(self.states)] = True
        return present[:, :-1]  # an unknown class, −1, went to the last column

    def _counted(self) -> np.ndarray:
        return super()._counted() & self.truth.labelled()

    def _folds(self, problem: Any) -> list[Fold]:
        counted = np.flatnonzero(self._counted())
        if problem.sum(len(counted)) != 1 or not self.model.rows_vary:
            return super()._folds(problem)
        return self._folds_of_nodes(counted)

    def _folds_of_nodes(self, only: np.ndarray) -> list[Fold]:
        """A single chain or graph trains on part of itself, and is then decoded whole."""
        x, states, cv = self.inputs[only[0]], self.states[only[0]], self.estimator.cv
        if not np.any(states >= 0):
            return []
        runs = folds.neighbourhoods(
            self.model.graph(x)[0], states >= 0, cv if COUNT.holds(cv) else 1
        )
        found: list[Fold] = []
        for train, held in folds.splits(cv, states >= 0, runs, states, self.groups):
            if self.problem.latent:  # few labelled nodes would have few edges among themselves
                part, nodes = x, np.arange(len(states))
                unseen = np.setdiff1d(nodes, train)
                known = self.truth.without(only[0], unseen, len(self.estimator.classes_))
            else:
                part, nodes = folds.some_nodes(self.model, x, states, train)
                known = Truth([states[nodes]])
            if not len(nodes):
                continue
            by_node = self._node_weights and [self._node_weights[only[0]][nodes]]
            training = self.estimator._problem([part], known, None, self.seed, by_node)
            truth = np.full_like(states, -1)
            truth[held] = states[held]
            found.append(Fold(training, only, [x], [truth], np.ones(1), None))
            # Each fold has its own shapes to compile, so here a node counts as an example.
            if self._frugal and len(found) * len(held) >= ENOUGH_EXAMPLES:
                break
        return found

    def _answers(self, parts: list[Fold], solutions: Sequence[Solution]) -> Pooled:
        pairs = zip(parts, solutions, strict=True)
        return Pooled([Answers(self.estimator, fold, found.predictor) for fold, found in pairs])

    def _judge(self, parts: list[Fold], solutions: Sequence[Solution]) -> np.ndarray:
        if self.scorer is None and not self._weighs_nodes and parts[0].left_out:
            return super()._judge(parts, solutions)
        pooled = self._answers(parts, solutions)
        offsets = self._offsets(pooled, thorough=False)
        return self._losses(pooled if offsets is None else Pooled(pooled.folds, offsets))

    def _losses(self, pooled: Pooled) -> np.ndarray:
        def loss(answers: Answers) -> float:
            if self.scorer:
                return self.scorer.of_network(answers, pooled)
            if self.class_weights is None:
                return node_error(answers, pooled.offsets)
            costs = class_weights.of_nodes(self.class_weights, answers.truth)
            return node_error(answers, pooled.offsets, costs)

        return np.array(list(map(loss, pooled.folds)))

    def _offsets(self, pooled: Pooled, *, thorough: bool) -> np.ndarray | None:
        if not self._wants_offsets:
            return None
        if self.scorer and not self.scorer.decides:
            self._losses(pooled)
            if not self.scorer.decides:  # it ranks scores, or judges probabilities
                return None
        return tuned_offsets(
            lambda offsets: self._losses(Pooled(pooled.folds, offsets)).mean(),
            pooled.calibration,
            pooled.log_odds,
            pooled.cases,
            binary=not self.model.nodes_vary,
            prior=0.0 if self.scorer else class_weights.as_log_odds(self.class_weights),
            thorough=thorough,
        )

    def _try_edges(
        self, choices: Choices, parts: list[Fold], search: Search
    ) -> tuple[list[Fold], Search]:
        """The better of the search without edges and one with them, which it enters in `choices`.

        A pair's feature is 0 or 1. Beside long rows, the penalty would keep its weight too small to
        change a decision, so the edges train on rows of length 1.
        """
        pooled = self._answers(parts, search.best.solutions)
        alone = probabilities(pooled.margins, pooled.calibration, binary=True)
        if not len(pairs := dependent_pairs(pooled.truth, alone)):
            return parts, search
        joined = self._problem_with(pairs, length := row_length(self.problem))
        rival = self._search(others := [_moved(fold, joined) for fold in parts])
        if auto := is_auto(self.estimator.C):
            rival.climb(choices.C * length**2 / STEP)  # edges take some of the features' work
        else:
            rival.trial(choices.C * length**2)
        if rival.best.loss >= search.best.loss:
            return parts, search
        choices.problem, choices.edges, choices.row_length = joined, pairs, length
        if auto:
            choices.results = dataclasses.replace(rival.results, Cs=rival.results.Cs / length**2)
            choices.C = choices.results.best_C
        return others, rival

    def _finish(self, choices: Choices, parts: list[Fold], search: Search) -> None:
        if self._chooses_edges:
            parts, search = self._try_edges(choices, parts, search)
        pooled = self._answers(parts, search.best.solutions)
        choices.offsets = self._offsets(pooled, thorough=True)
        if self.estimator.probability:
            moved = pooled if choices.offsets is None else Pooled(pooled.folds, choices.offsets)
            choices.calibration = moved.joint_calibration
        super()._finish(choices, parts, search)


def _moved(fold: Fold, problem: Any) -> Fold:
    """The same fold of another problem over the same examples."""
    assert fold.left_out
    training, left_out = (
        problem.replace(sample_weight=own.sample_weight) for own in (fold.training, fold.left_out)
    )
    return dataclasses.replace(fold, training=training, left_out=left_out)
