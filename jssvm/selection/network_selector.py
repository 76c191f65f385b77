"""Choosing more than C for a built-in model: edges, segments, offsets and a calibration."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jssvm.labels.truth import Truth
from jssvm.problems.problem import Problem
from jssvm.runtime import devices
from jssvm.runtime.options import COUNT
from jssvm.selection import class_weights, folds
from jssvm.selection.calibration import probabilities
from jssvm.selection.edges import dependent_pairs
from jssvm.selection.folds import Fold
from jssvm.selection.held_out import Decoding, FoldPredictions, HeldOutPredictions
from jssvm.selection.offsets import tuned_offsets
from jssvm.selection.scoring import node_error
from jssvm.selection.search import STEP, Search
from jssvm.selection.selector import ENOUGH_EXAMPLES, Choices, Selector, is_auto
from jssvm.training.scale import row_length
from jssvm.training.solution import Solution

# A negative weight is tried only if the tuned threshold has at most these odds. Nearer to 1, the
# plain hinge is as good and edges gain more. A weight far below the least odds trains slowly.
_MOST_ODDS, _LEAST_ODDS = 0.5, 0.05


@dataclasses.dataclass(eq=False, kw_only=True)
class NetworkSelector(Selector):
    """The selector of the built-in models, which can judge a fold by its node scores."""

    inputs: Any  # X in the model's form
    truth: Truth
    # The estimator's problem of (inputs, truth, sample_weight, node_weight), with any other
    # `edges`, `row_length` and `segments` as keywords.
    build: Callable[..., Problem]
    classes: np.ndarray
    hidden: int  # how many of the model's states each class has
    class_weights: Any  # see `class_weights.class_weights`; None if there are none
    calibrates: bool
    chooses_edges: bool
    tries_segments: bool
    tries_negative_weight: bool
    row_length: float | None  # divides the features of `problem`, and its square multiplies C

    def __post_init__(self) -> None:
        super().__post_init__()
        self.model, self.states = self.problem.data.model, self.truth.states
        if self.row_length and not is_auto(self.C):
            self.C *= self.row_length**2
        mesh = self.problem.mesh
        if mesh and mesh.is_multi_process and (self.scorer or self._needs_predictions):
            raise ValueError('scoring, probability, class_weight and edges="auto" need one host')

    def select(self) -> Choices:
        choices = super().select()
        if length := self.row_length:
            choices.row_length = length * (choices.row_length or 1)
            choices.C /= length**2
            choices.results = choices.results and choices.results.divided_by(length**2)
        return choices

    def _problem_of(self, choices: Choices, row_length: float) -> Problem:
        """The problem of all examples, with the chosen edges, negative weight or segments."""
        given = self.inputs, self.truth, self.problem.sample_weight, self._node_weights
        if choices.edges is not None:
            return self.build(*given, edges=choices.edges, row_length=row_length)
        if choices.negative_weight:
            return self.problem.with_negative_weight(choices.negative_weight)
        return self.build(*given, segments=True) if choices.segments else self.problem

    @property
    def _node_weights(self) -> list[np.ndarray] | None:
        """[nodes] for each example, if the user gave them."""
        weight, nodes = self.problem.arguments.node_weight, self.problem.data.nodes
        return None if weight is None else np.split(weight, np.cumsum(nodes)[:-1])

    @property
    def _weighs_nodes(self) -> bool:
        """Whether class weights differ within an example, so that a sample weight will not do."""
        return self.class_weights is not None and self.problem.data.nodes.max() > 1

    @property
    def _needs_predictions(self) -> bool:
        return self.calibrates or self._weighs_nodes

    @property
    def _wants_offsets(self) -> bool:
        if self.scorer is None:
            return self._weighs_nodes
        return not self.scorer.is_hamming(labels=not self.model.nodes_vary)

    @property
    def _chooses_more_than_c(self) -> bool:
        return self._needs_predictions or self._wants_offsets or self.chooses_edges

    @property
    def holds_out(self) -> bool:
        return super().holds_out or self._chooses_more_than_c

    @property
    def is_plain_grid(self) -> bool:
        return super().is_plain_grid and not (self._chooses_more_than_c or self.problem.latent)

    def restored(self, findings: dict[str, Any]) -> Choices:
        found = super().restored(findings)
        found.problem = self._problem_of(found, found.row_length or 1.0)
        return found

    def _examples(self) -> tuple[Any, Any]:
        return self.inputs, self.states

    def _rows(self, examples: np.ndarray) -> int:
        return self.problem.data.layout.sizes[examples].sum()

    def _present(self) -> np.ndarray:
        labels, nodes = np.concatenate(self.states), self.problem.data.nodes
        return folds.classes_present(labels, nodes, binary=not self.model.nodes_vary)

    def _counted(self) -> np.ndarray:
        return super()._counted() & self.truth.labelled()

    def _folds(self) -> list[Fold]:
        counted = np.flatnonzero(self._counted())
        if devices.sum_over_hosts(self.problem.mesh, len(counted)) != 1 or not self.model.rows_vary:
            return super()._folds()
        return self._folds_of_nodes(counted)

    def _folds_of_nodes(self, only: np.ndarray) -> list[Fold]:
        """A single chain or graph trains on part of itself, and is then decoded whole."""
        x, states, cv = self.inputs[only[0]], self.states[only[0]], self.cv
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
                known = self.truth.without(only[0], unseen, len(self.classes))
            else:
                part, nodes = folds.some_nodes(self.model, x, states, train)
                known = Truth([states[nodes]])
            if not len(nodes):
                continue
            by_node = self._node_weights and [self._node_weights[only[0]][nodes]]
            training = self.build([part], known, None, by_node)
            truth = np.full_like(states, -1)
            truth[held] = states[held]
            found.append(Fold(training, None, only, [x], [truth], np.ones(1)))
            # Each fold has its own shapes to compile, so here a node counts as an example.
            if self._may_skip_folds and len(found) * len(held) >= ENOUGH_EXAMPLES:
                break
        return found

    def _predictions(
        self, parts: Sequence[Fold], solutions: Sequence[Solution]
    ) -> HeldOutPredictions:
        pairs = zip(parts, solutions, strict=True)
        decoding = Decoding(self.classes, self.hidden, self.decoder, self.problem.mesh)
        return HeldOutPredictions(
            [FoldPredictions(decoding, fold, found.predictor) for fold, found in pairs]
        )

    def _best_predictions(self, search: Search) -> HeldOutPredictions:
        return self._predictions(search.folds, search.best.solutions)

    def _judge(self, parts: Sequence[Fold], solutions: Sequence[Solution]) -> np.ndarray:
        if self.scorer is None and not self._weighs_nodes and parts[0].left_out:
            return super()._judge(parts, solutions)
        held_out = self._predictions(parts, solutions)
        return self._losses(held_out.under(self._offsets(held_out, thorough=False)))

    def _losses(self, held_out: HeldOutPredictions) -> np.ndarray:
        def loss(predictions: FoldPredictions) -> float:
            if self.scorer:
                return self.scorer.of_network(predictions, held_out)
            if self.class_weights is None:
                return node_error(predictions, held_out.offsets)
            costs = class_weights.of_nodes(self.class_weights, predictions.truth)
            return node_error(predictions, held_out.offsets, costs)

        return np.array(list(map(loss, held_out.folds)))

    def _offsets(self, held_out: HeldOutPredictions, *, thorough: bool) -> np.ndarray | None:
        if not self._wants_offsets:
            return None
        if self.scorer and not self.scorer.decides:
            self._losses(held_out)
            if not self.scorer.decides:  # it ranks scores, or judges probabilities
                return None

        def loss(offsets: np.ndarray) -> float:
            if offsets.any() and self.deadline.has_passed(None):  # the best so far then stay
                return np.inf
            return self._losses(held_out.under(offsets)).mean()

        return tuned_offsets(
            loss,
            held_out.calibration,
            held_out.log_odds,
            held_out.cases,
            binary=not self.model.nodes_vary,
            prior=0.0 if self.scorer else class_weights.as_log_odds(self.class_weights),
            thorough=thorough,
        )

    def _edges_to_try(self, search: Search) -> np.ndarray:
        """[E, 2], from the best fits without edges."""
        held_out = self._best_predictions(search)
        alone = probabilities(held_out.margins, held_out.calibration, binary=True)
        return dependent_pairs(held_out.truth, alone)

    def _loss_for_edges(self, search: Search) -> float:
        """What decides between the best fits with and without edges."""
        return search.best.loss

    def _with_edges(self, choices: Choices, search: Search) -> Choices | None:
        """The choices with edges, if there are any to try.

        A pair's feature is 0 or 1. Beside long rows, the penalty would keep its weight too small to
        change a decision, so the edges train on rows of length 1.
        """
        if not self.chooses_edges or choices.negative_weight:
            return None
        if not len(pairs := self._edges_to_try(search)):
            return None
        return dataclasses.replace(choices, edges=pairs, row_length=row_length(self.problem))

    def _with_negative_weight(self, choices: Choices, search: Search) -> Choices | None:
        """The choices with a lower weight for the labels that are off, if that may help.

        A hinge is fitted to the rows near a probability of ½, and ranks the others poorly. Where a
        measure such as F1 puts the threshold at odds of r, a weight of r moves that focus there.
        """
        problem = self.problem
        plain = problem.traits.linear and not (problem.latent or problem.data.kernel)
        if not (self.tries_negative_weight and self.scorer and plain):
            return None
        held_out = self._best_predictions(search)
        if (offsets := self._offsets(held_out, thorough=False)) is None:
            return None
        slopes, intercepts = held_out.calibration
        odds = float(f"{np.exp(np.median(intercepts - offsets * slopes)):.1g}")
        if not (odds <= _MOST_ODDS and offsets.any()):
            return None
        return dataclasses.replace(choices, negative_weight=max(odds, _LEAST_ODDS))

    def _with_segments(self, choices: Choices, search: Search) -> Choices | None:
        """The choices with segments, if they are to be tried and the folds hold whole examples."""
        wanted = self.tries_segments and search.folds[0].left_out
        return dataclasses.replace(choices, segments=True) if wanted else None

    def _loss_for_segments(self, search: Search) -> float:
        """The share of wrong nodes and wrong ends of runs, unless the user has a measure."""
        if self.scorer or self._weighs_nodes:
            return search.best.loss
        folds = self._best_predictions(search).folds
        truth, found = np.concatenate([[fold.truth, fold.states(0.0)] for fold in folds], axis=1)
        return float(
            np.mean(truth != found) + np.mean((np.diff(truth) != 0) != (np.diff(found) != 0))
        )

    def _searched(self, rival: Choices, search: Search) -> Search:
        """Fits a rival model on the same folds, and enters its problem and best C in `rival`."""
        length = rival.row_length or 1
        rival.problem = self._problem_of(rival, length * (self.row_length or 1))
        own = search.of(rival.problem)
        if is_auto(self.C) and not rival.segments:  # segments are slow, and get only one trial
            own.climb(rival.C * length**2 / STEP)
        else:
            own.trial(rival.C * length**2)
        if is_auto(self.C):
            rival.results = own.results.divided_by(length**2)
            rival.C = rival.results.best_C
        return own

    def _completed(self, choices: Choices, search: Search) -> Choices:
        for propose, loss in (
            (self._with_negative_weight, lambda each: each.best.loss),
            (self._with_edges, self._loss_for_edges),
            (self._with_segments, self._loss_for_segments),
        ):
            if not search.is_late and (rival := propose(choices, search)):
                own = self._searched(rival, search)
                if loss(own) < loss(search):
                    choices, search = rival, own
                del rival, own  # a rejected model's data and solver states can be large
        held_out = self._best_predictions(search)
        choices.offsets = self._offsets(held_out, thorough=True)
        if self.calibrates:
            choices.calibration = held_out.under(choices.offsets).joint_calibration
        return super()._completed(choices, search)
