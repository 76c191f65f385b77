"""Choosing an estimator's C on held-out examples, for any margin problem."""

import dataclasses
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jssvm.inference.oracle import OracleLike
from jssvm.problems import python_calls
from jssvm.problems.margin import MarginProblem
from jssvm.problems.prices import checked_sample_weight
from jssvm.runtime import devices
from jssvm.runtime.options import COUNT, POSITIVE
from jssvm.selection import folds
from jssvm.selection.folds import Fold
from jssvm.selection.scoring import Scorer
from jssvm.selection.search import (
    PAPER_CS,
    STEP,
    CrossValidation,
    Search,
    ascending,
    counting_fits,
    grid_by_fold,
    training_losses,
)
from jssvm.solvers.base import Solver
from jssvm.training.scale import usual_c
from jssvm.training.solution import Solution
from jssvm.training.stopping import Deadline

# Once this many examples are held out, more folds would hardly change a choice. `_ENOUGH` lists
# the (examples, nodes) that also suffice.
ENOUGH_EXAMPLES = 800
_ENOUGH = ((ENOUGH_EXAMPLES, 0), (60, 1200), (0, 20_000))
_TIME_SHARE = 0.6  # of `max_time`, for the search: the last fit goes on from it, and needs less


@dataclasses.dataclass
class Choices:
    """What was chosen, and so what the last fit solves."""

    problem: MarginProblem  # of all examples, with the chosen edges
    C: float
    results: CrossValidation | None = None
    edges: np.ndarray | None = None  # [E, 2], if `edges="auto"` keeps any
    row_length: float | None = None  # what training divides the features by
    negative_weight: float | None = None  # if a search keeps one
    segments: bool = False  # whether a search has put them in the place of a plain chain
    offsets: np.ndarray | None = None  # [K]
    calibration: np.ndarray | None = None  # see `calibration.probabilities`
    start: Solution | None = None  # a fold's fit, to go on from

    @property
    def priced(self) -> MarginProblem:
        """The problem at `C`, which is for the features as given."""
        return self.problem.replace(C=self.C * self.row_length**2 if self.row_length else self.C)

    @property
    def findings(self) -> dict[str, Any]:
        """What a checkpoint stores."""
        return {key: value for key, value in vars(self).items() if key not in ("problem", "start")}


@dataclasses.dataclass(eq=False, kw_only=True)
class Selector:
    """Chooses C on held-out examples.

    `C`, `cv`, `scoring`, `solver` and `verbose` are the estimator's options. `X`, `y`,
    `sample_weight` and `groups` are as the user passed them to `fit`.
    """

    problem: Any  # of all examples
    X: Any
    y: Any
    sample_weight: ArrayLike | None
    groups: ArrayLike | None
    C: Any
    cv: Any
    scoring: str | Callable[..., float] | None
    solver: str | Solver
    verbose: bool | str
    seed: int
    decoder: OracleLike = "auto"
    likelihood: bool = False  # whether scores are in nats, and not in units of the loss
    deadline: Deadline = Deadline()  # of the whole fit

    def __post_init__(self) -> None:
        self.scorer = None if self.scoring is None else Scorer(self.scoring, self.X)
        self.weights = checked_sample_weight(self.sample_weight, self.problem.data.count)

    @property
    def holds_out(self) -> bool:
        """Whether anything is to be chosen."""
        return is_searched(self.C)

    @property
    def is_plain_grid(self) -> bool:
        """Whether it only compares listed values of C by the loss, on a number of folds."""
        plain = COUNT.holds(self.cv) and self.groups is None and self.scorer is None
        return plain and self._lists_values and self.deadline == Deadline()

    def restored(self, findings: dict[str, Any]) -> Choices:
        """The inverse of `Choices.findings`."""
        return Choices(self.problem, **findings)

    def select(self) -> Choices:
        """Runs the search, if there is anything to choose."""
        parts = self._folds() if self.holds_out else []
        if not parts:
            if self._needs_predictions or self._lists_values:
                raise ValueError(
                    "there are too few examples to hold any out, which probability, class_weight "
                    "and a list of Cs need: pass more examples, or drop that option"
                )
            return Choices(self.problem, self._usual_c() if is_auto(self.C) else self.C)
        if self.is_plain_grid:
            folds.check_count(self.cv, len(parts))
            found = grid_by_fold(parts, self._judge, self._values(), **self._solve_options)
            return Choices(self.problem, found.best_C, found)
        with counting_fits(self.verbose, "choosing", None) as on_fit:
            deadline = self.deadline.share(_TIME_SHARE)
            search = Search(
                parts,
                self._judge,
                self._solve_options,
                deadline,
                on_fit,
                not self._holds_enough(parts),
            )
            if is_auto(self.C):
                search.climb(self._usual_c() / STEP)  # from below, where a cold fit is quicker
            else:
                search.grid(self._values())
            results = search.results if is_searched(self.C) else None
            return self._completed(Choices(self.problem, search.best.C, results), search)

    @property
    def _lists_values(self) -> bool:
        return is_searched(self.C) and not is_auto(self.C)

    @property
    def _needs_predictions(self) -> bool:
        return False

    @property
    def _may_skip_folds(self) -> bool:
        """Whether later folds may be left out. Not if the user has listed folds or values of C."""
        return COUNT.holds(self.cv) and not self._lists_values

    @property
    def _solve_options(self) -> dict[str, Any]:
        return {"solver": self.solver, "seed": self.seed, "verbose": self.verbose}

    def _values(self) -> list[float]:
        if not self._lists_values:
            return ascending(self.problem, [self.C])
        return ascending(self.problem, PAPER_CS if isinstance(self.C, str) else self.C)

    def _usual_c(self) -> float:
        return float(f"{usual_c(self.problem, likelihood=self.likelihood):.2g}")

    def _completed(self, choices: Choices, search: Search) -> Choices:
        """The choices, with everything else that is chosen once the search has found C."""
        if search.folds[0].left_out is not None:
            choices.start = search.best.solutions[0]
        return choices

    def _judge(self, parts: Sequence[Fold], solutions: Sequence[Solution]) -> np.ndarray:
        if self.scorer is None:
            return training_losses(parts, solutions, self.decoder)
        data, losses = self.problem.data, []
        for fold, solution in zip(parts, solutions, strict=True):
            found = python_calls.in_parallel(
                python_calls.predict, data.model, list(fold.inputs), solution.weights, data.n_jobs
            )
            losses.append(self.scorer.of_outputs(fold, found))
        return np.array(losses)

    def _folds(self) -> list[Fold]:
        order = folds.stratified_order(self._present(), self.seed)
        splits = folds.splits(self.cv, self._counted(), order, self.y, self.groups)
        found = []
        for fold in folds.weighted_folds(self.problem, splits):
            held = fold.examples
            inputs, truth = (folds.some_examples(part, held) for part in self._examples())
            found.append(
                dataclasses.replace(fold, inputs=inputs, truth=truth, weights=self.weights[held])
            )
            if self._may_skip_folds and self._holds_enough(found):
                break
        return found

    def _holds_enough(self, parts: Sequence[Fold]) -> bool:
        held = np.concatenate([fold.examples for fold in parts])
        examples, nodes = (
            devices.sum_over_hosts(self.problem.mesh, n) for n in (len(held), self._rows(held))
        )
        return any(examples >= least and nodes >= fewest for least, fewest in _ENOUGH)

    def _examples(self) -> tuple[Any, Any]:
        """The inputs and labels in the model's form."""
        return self.X, self.y

    def _present(self) -> np.ndarray:
        """[n, K]: which classes each example has."""
        return np.zeros((len(self.weights), 0), bool)

    def _counted(self) -> np.ndarray:
        """[n]: whether holding an example out would tell anything."""
        return self.problem.sample_weight > 0

    def _rows(self, examples: np.ndarray) -> int:
        return len(examples)


def is_searched(C: object) -> bool:
    """Whether the option is anything but one number."""
    return not (isinstance(C, numbers.Real) or POSITIVE.holds(C))


def is_auto(option: object) -> bool:
    """Whether it is "auto", and not a list or an array."""
    return isinstance(option, str) and option == "auto"
