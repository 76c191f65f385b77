"""Searching for C with quick fits that leave some examples out."""

import contextlib
import dataclasses
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from jssvm.inference.oracle import OracleLike
from jssvm.problems.certificate import relative_gap
from jssvm.problems.margin import MarginProblem
from jssvm.runtime import progress
from jssvm.selection.folds import Fold
from jssvm.training.convergence import ConvergenceWarning
from jssvm.training.driver import solve
from jssvm.training.solution import Solution
from jssvm.training.stopping import WIDEST_SETTLED_GAP, Deadline, Tolerance, step_work

# The 14 values of Finley and Joachims, section 3.3.
PAPER_CS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1e3, 3e3, 1e4, 3e4)
STEP = 3.0  # the factor between two values of C; the held-out loss is flat within half of that
_MOST_STEPS = 12  # in one direction, which spans a factor of 500,000
_LEAST_MOVE = 0.15  # of a step: a C that is nearer than this to a tried one predicts the same
_MOST_TIES = 3  # in a row. All values of C that are too small tie, so the search goes on upwards
# If a step raises the optimum by less than this factor, hardly any slack is left, and every larger
# C gives about the same weights.
_SEPARATED = 1.1
_UNDERFITTED = 2.5  # a rise by more than this factor means that the objective is nearly all slack
# Above this work, a step of the solver takes about a second. The search then goes on only if the
# last trial removed this share of the error, since the next would gain far less.
_COSTLY_WORK, _LEAST_GAIN = 2**22, 0.05
# Predictions hardly change below this gap, which takes a fraction of a whole fit's steps. A wider
# gap would save little more, and on few rows it changes the choice of C.
LOOSE_TOL, _LOOSE_MAX_ITER = 0.02, 60
_LOOSE_TURN = 0.3  # in radians. About 2% of the predictions would still change after such a turn
_LOOSE_LATENT_TOL = 0.1  # later rounds change few completions, but take most of a fit's time
_UNFINISHED = 10  # at this multiple of the tolerance, the ranking of the values is in doubt

# Each fold's held-out loss, from each fold's fit.
Judge = Callable[[Sequence[Fold], Sequence[Solution]], np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class CrossValidation:
    """The held-out loss of each fold at each C."""

    Cs: np.ndarray  # [values], ascending
    losses: np.ndarray  # [folds, values]
    gaps: np.ndarray  # [folds, values]: where each fit stopped; above `tol` if it hit `max_iter`
    interpolated: int | None = None  # which of the `Cs` is from `Search.interpolate`, if any

    @property
    def best_C(self) -> float:
        """The interpolated C if there is one. Else that of least mean loss, and the smallest if
        several tie."""
        least = np.argmin(self.losses.mean(axis=0))
        return float(self.Cs[least if self.interpolated is None else self.interpolated])

    def divided_by(self, factor: float) -> "CrossValidation":
        """With C in other units."""
        return dataclasses.replace(self, Cs=self.Cs / factor)


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """Every fold's fit at one C."""

    C: float
    solutions: list[Solution]
    losses: np.ndarray  # [folds]

    @property
    def loss(self) -> float:
        return float(self.losses.mean())

    @property
    def objective(self) -> float:
        """The lower bounds, added up: they near the optima long before the upper ones do."""
        return sum(solution.dual for solution in self.solutions)


@dataclasses.dataclass
class Search:
    """Tries values of C, and keeps the fits of the best.

    A fit starts from its own fold's at another C, and never from another fold's, which has seen
    the examples left out.
    """

    folds: Sequence[Fold]
    judge: Judge
    options: dict[str, Any]  # of `solve`; without `tol` and `max_iter`, the fits are loose
    deadline: Deadline = Deadline()  # once it has passed, no more values are tried
    on_fit: Callable[[], None] = lambda: None
    interpolates: bool = False  # whether so little is held out that noise decides a near tie
    best: Trial = dataclasses.field(init=False)
    _tried: dict[float, tuple[np.ndarray, list[float]]] = dataclasses.field(default_factory=dict)
    _interpolated: float | None = None

    def of(self, problem: MarginProblem) -> "Search":
        """A new search on the same folds, of another problem over the same examples."""
        folds = [fold.of(problem) for fold in self.folds]
        return Search(
            folds, self.judge, self.options, self.deadline, self.on_fit, self.interpolates
        )

    def trial(self, C: float, start: Trial | None = None) -> Trial:
        """Fits and judges one C. Of values that tie, the smallest is best."""
        starts = start.solutions if start else [None] * len(self.folds)
        pairs = zip(self.folds, starts, strict=True)
        solutions = [self._fit(fold.training.replace(C=C), before) for fold, before in pairs]
        found = Trial(C, solutions, np.asarray(self.judge(self.folds, solutions), float))
        if self._tried and any(solution.status == "max_time" for solution in solutions):
            return found
        if not self._tried or (found.loss, C) < (self.best.loss, self.best.C):
            self.best = found
        uppers = [s.primal if s.primal < np.inf else s.estimate for s in solutions]
        gaps = [relative_gap(upper, s.dual) for upper, s in zip(uppers, solutions, strict=True)]
        self._tried[C] = found.losses, gaps
        return found

    def _fit(self, problem: MarginProblem, start: Solution | None) -> Solution:
        tol = _LOOSE_LATENT_TOL if problem.latent else LOOSE_TOL
        loose: dict[str, Any] = {"tol": Tolerance(tol, _LOOSE_TURN), "max_iter": _LOOSE_MAX_ITER}
        loose["max_time"] = self.deadline.max_time
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # `gaps` tells
            solution = solve(problem, start=start, **loose | self.options)
        if solution.status == "interrupted":
            raise KeyboardInterrupt
        self.on_fit()
        return solution

    @property
    def is_late(self) -> bool:
        """Whether the deadline has passed."""
        return self.deadline.has_passed(self.folds[0].training.mesh)

    def grid(self, Cs: Sequence[float]) -> None:
        """Tries them all, in ascending order."""
        last = None
        for C in Cs:
            last = self.trial(C, last)
            if self.is_late:
                break

    def climb(self, C: float) -> None:
        """Tries C, and goes on by steps while the best lies at an end."""
        before = last = self.trial(C)
        ties = 0
        for _ in range(_MOST_STEPS):
            if self.is_late:
                return
            before, last = last, self.trial(last.C * STEP, last)
            if not self._may_gain(before, last):
                break
            ties = 0 if last is self.best else ties + 1
            if last.loss > self.best.loss or ties == _MOST_TIES or last.loss == 0:
                break
        del last, before  # a solver's state can be large
        for _ in range(_MOST_STEPS):
            before = self.best
            if (
                min(self._tried) < before.C
                or self.is_late
                or self.trial(before.C / STEP, before).loss >= before.loss
            ):
                break
        if self.interpolates and self.deadline == Deadline():
            self._interpolate()

    def _interpolate(self) -> None:
        """Takes the C where the parabola through the best three losses is least, in log C.

        It moves little if the losses do, where the best of the three would jump by a whole step.
        """
        found = self.results
        at = found.Cs.tolist().index(self.best.C)
        if not 0 < at < len(found.Cs) - 1:
            return
        below, least, above = found.losses.mean(axis=0)[at - 1 : at + 2]
        power = (below - above) / (2 * (below + above - 2 * least))
        if abs(power) >= _LEAST_MOVE:
            self.best = self.trial(float(f"{self.best.C * STEP**power:.2g}"), self.best)
            self._interpolated = self.best.C

    def _may_gain(self, before: Trial, last: Trial) -> bool:
        """Whether another step upwards is worth its time, after the one from `before` to `last`."""
        if last.objective < _SEPARATED * before.objective:
            return False
        cheap = step_work(self.folds[0].training) < _COSTLY_WORK
        if cheap or last.objective > _UNDERFITTED * before.objective:
            return True
        # A score is at most 1, so its distance from there is the error.
        return before.loss - last.loss > _LEAST_GAIN * (before.loss + (before.loss < 0))

    @property
    def results(self) -> CrossValidation:
        """What has been tried."""
        Cs = sorted(self._tried)
        losses, gaps = zip(*map(self._tried.get, Cs), strict=True)
        place = None if self._interpolated is None else Cs.index(self._interpolated)
        return CrossValidation(np.array(Cs), np.transpose(losses), np.transpose(gaps), place)


def grid_by_fold(
    folds: Sequence[Fold], judge: Judge, Cs: Sequence[float], *, verbose: bool | str, **options: Any
) -> CrossValidation:
    """`Search.grid` on one fold after another, so that only one fold's solver states are held.

    `judge` must not need the folds together, and `options` are those of `solve`.
    """
    rows = []
    with counting_fits(verbose, "cross-validation", len(folds) * len(Cs)) as on_fit:
        for fold in folds:
            search = Search([fold], judge, options, on_fit=on_fit)
            search.grid(Cs)
            rows.append(search.results)
    losses, gaps = np.vstack([row.losses for row in rows]), np.vstack([row.gaps for row in rows])
    found = CrossValidation(rows[0].Cs, losses, gaps)
    gap = gaps[:, found.Cs == found.best_C].max()
    if gap > (_UNFINISHED * options["tol"] if "tol" in options else WIDEST_SETTLED_GAP):
        message = (
            f"fits at the best C, {found.best_C:g}, were unfinished: a gap of {gap:.2g} was left"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return found


@contextlib.contextmanager
def counting_fits(
    verbose: bool | str, name: str, total: int | None
) -> Iterator[Callable[[], None]]:
    """A progress bar, as the function to call after each fit."""
    fits = itertools.count(1)
    with progress.bar(verbose, name, total) as show:
        yield lambda: show(next(fits), "")


def ascending(problem: MarginProblem, Cs: Iterable[float]) -> list[float]:
    """The distinct values, each checked as the problem checks its own."""
    values = sorted({problem.replace(C=C).C for C in Cs})
    if not values:
        raise ValueError("the list of Cs is empty: give at least one value of C")
    return values


def training_losses(
    folds: Sequence[Fold], solutions: Sequence[Solution], decoder: OracleLike
) -> np.ndarray:
    """With a decoder, a `Judge` by the loss that the problem is trained for."""
    losses = []
    for fold, solution in zip(folds, solutions, strict=True):
        assert fold.left_out and solution.resume
        losses.append(fold.left_out.mean_loss(solution.resume.best, decoder))
    return np.array(losses)
