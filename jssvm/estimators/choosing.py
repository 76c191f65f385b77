"""Choosing C on held-out examples, for any margin problem."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jssvm.estimators import folds
from jssvm.estimators.held_out import Fold
from jssvm.estimators.scoring import Scorer
from jssvm.problems import python_calls
from jssvm.problems.margin import checked_sample_weight
from jssvm.runtime import devices
from jssvm.runtime.options import COUNT
from jssvm.training.scale import usual_c
from jssvm.training.search import Search
from jssvm.training.selection import PAPER_CS, CrossValidation
from jssvm.training.solution import Solution

# Once so many examples or nodes are held out, more folds would hardly change a choice.
ENOUGH_EXAMPLES, _ENOUGH_NODES = 800, 20_000


@dataclasses.dataclass
class Choices:
    """What was chosen, and so what the last fit solves."""

    problem: Any  # of all examples, with the chosen edges
    C: float
    results: CrossValidation | None = None
    edges: np.ndarray | None = None  # [E, 2], if `edges="auto"` keeps any
    row_length: float | None = None  # with those edges, what training divides the features by
    offsets: np.ndarray | None = None  # [K]
    calibration: np.ndarray | None = None  # see `calibration.probabilities`
    start: Solution | None = None  # a fold's fit, to go on from

    @property
    def priced(self) -> Any:
        """The problem at `C`, which is for the features as given."""
        return self.problem.replace(C=self.C * self.row_length**2 if self.row_length else self.C)

    @property
    def findings(self) -> dict[str, Any]:
        """What a checkpoint stores."""
        return {key: value for key, value in vars(self).items() if key not in ("problem", "start")}


@dataclasses.dataclass(eq=False)
class Chooser:
    """Chooses C for any margin problem. `X`, `y`, `weights` and `groups` are the user's."""

    estimator: Any
    problem: Any  # of all examples
    X: Any
    y: Any
    weights: Any
    groups: Any
    seed: int

    def __post_init__(self) -> None:
        scoring = self.estimator.scoring
        self.scorer = None if scoring is None else Scorer(scoring, self.X)
        self.weights = checked_sample_weight(self.weights, self.problem.data.count)

    def is_needed(self) -> bool:
        """False if C is given, or if `cross_validate` can do all that is asked."""
        estimator = self.estimator
        plain = COUNT.holds(estimator.cv) and self.groups is None and self.scorer is None
        return is_auto(estimator.C) or (estimator._searches and not plain)

    def restored(self, findings: dict[str, Any]) -> Choices:
        """The inverse of `Choices.findings`."""
        return Choices(self.problem, **findings)

    def choose(self) -> Choices:
        """Runs the search."""
        parts = self._folds(self.problem)
        if not parts:
            auto = is_auto(self.estimator.C)
            if self._needs_answers or (self.estimator._searches and not auto):
                raise ValueError("there are too few examples to hold any out: pass more")
            return Choices(self.problem, self._usual_c() if auto else self.estimator.C)
        search, C = self._search(parts), self.estimator.C
        if is_auto(C):
            search.climb(self._usual_c())
        elif self.estimator._searches:
            values = PAPER_CS if isinstance(C, str) else C
            if not len(values):
                raise ValueError("C is empty: give at least one value")
            search.grid(sorted({self.problem.replace(C=value).C for value in values}))
        else:
            search.trial(self.problem.replace(C=C).C)
        results = search.results if self.estimator._searches else None
        choices = Choices(self.problem, search.best.C, results)
        self._finish(choices, parts, search)
        return choices

    @property
    def _needs_answers(self) -> bool:
        return False

    def _usual_c(self) -> float:
        return float(f"{usual_c(self.problem, likelihood=self.estimator._likelihood):.2g}")

    def _finish(self, choices: Choices, parts: list[Fold], search: Search) -> None:
        if parts[0].left_out is not None:
            choices.start = search.best.solutions[0]

    def _search(self, parts: list[Fold]) -> Search:
        estimator = self.estimator
        options = {
            "solver": estimator.solver,
            "seed": self.seed,
            "verbose": bool(estimator.verbose),
        }
        judge = functools.partial(self._judge, parts)
        return Search([fold.training for fold in parts], judge, options)

    def _judge(self, parts: list[Fold], solutions: Sequence[Solution]) -> np.ndarray:
        losses = []
        for fold, solution in zip(parts, solutions, strict=True):
            if self.scorer is None:
                losses.append(self._own_loss(fold, solution))
                continue
            data = self.problem.data
            found = python_calls.in_parallel(
                python_calls.predict, data.model, list(fold.inputs), solution.weights, data.n_jobs
            )
            losses.append(self.scorer.of_outputs(fold, found))
        return np.array(losses)

    def _own_loss(self, fold: Fold, solution: Solution) -> float:
        assert fold.left_out and solution.resume
        return fold.left_out.mean_loss(solution.resume.best, getattr(self.estimator, "decoder", ""))

    def _examples(self) -> tuple[Any, Any]:
        """The inputs and labels in the model's form."""
        return self.X, self.y

    def _present(self) -> np.ndarray:
        """[n, K]: which classes each example has."""
        return np.zeros((len(self.weights), 0), bool)

    def _counted(self) -> np.ndarray:
        """[n]: whether holding an example out would tell anything."""
        return self.problem.sample_weight > 0

    def _folds(self, problem: Any) -> list[Fold]:
        """A fold is the whole problem with some weights 0, so that nothing more is compiled."""
        priced, (inputs, truth), found = problem.sample_weight, self._examples(), []
        order = folds.stratified_order(self._present(), self.seed)
        splits = folds.splits(self.estimator.cv, self._counted(), order, self.y, self.groups)
        examples = nodes = 0.0
        for train, held in splits[: devices.over_hosts(problem.mesh, len(splits)).min()]:
            shares = (np.bincount(part, minlength=len(priced)) * priced for part in (train, held))
            training, left_out = (problem.replace(sample_weight=share) for share in shares)
            own, own_truth = (folds.some_examples(part, held) for part in (inputs, truth))
            found.append(Fold(training, held, own, own_truth, self.weights[held], left_out))
            examples += problem.sum(len(held))
            nodes += problem.sum(self._rows(held))
            if self._frugal and (examples >= ENOUGH_EXAMPLES or nodes >= _ENOUGH_NODES):
                break
        return found

    def _rows(self, examples: np.ndarray) -> int:
        return len(examples)

    @property
    def _frugal(self) -> bool:
        """Whether folds may be skipped. Not if the user has listed them, or the values of C."""
        estimator = self.estimator
        return COUNT.holds(estimator.cv) and (is_auto(estimator.C) or not estimator._searches)


def is_auto(option: Any) -> bool:
    """Whether it is "auto", and not a list or an array."""
    return isinstance(option, str) and option == "auto"
