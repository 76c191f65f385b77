"""Choosing C by cross-validation along a path."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jssvm.problems.certificate import relative_gap
from jssvm.problems.margin import MarginProblem
from jssvm.runtime.options import check, number
from jssvm.solvers.base import Solver
from jssvm.training.convergence import ConvergenceWarning
from jssvm.training.driver import solve

# The 14 values of Finley and Joachims, section 3.3.
PAPER_CS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1e3, 3e3, 1e4, 3e4)


@dataclasses.dataclass(frozen=True, eq=False)
class CrossValidation:
    """The held-out loss of each fold at each C."""

    Cs: np.ndarray  # [values], ascending
    losses: np.ndarray  # [folds, values]
    gaps: np.ndarray  # [folds, values]: where each fit stopped; above `tol` if it hit `max_iter`

    @property
    def best_C(self) -> float:
        """The C of least mean loss; the smallest, if several tie."""
        return float(self.Cs[np.argmin(self.losses.mean(axis=0))])


def cross_validate(
    problem: MarginProblem,
    *,
    Cs: Sequence[float] = PAPER_CS,
    folds: int = 5,
    solver: str | Solver = "auto",
    decoder: Any = "auto",
    tol: float = 1e-2,
    max_iter: int | None = 40,
    seed: int = 0,
    verbose: bool = False,
) -> CrossValidation:
    """Fits every C on every fold, and measures the problem's loss on the examples left out.

    A fold is the whole problem with weight 0 on the examples left out, so all fits share one
    compiled program and one factoring. Each fit starts from the one at the C before it. None starts
    from another fold's, which has seen the examples left out.

    Args:
      problem: its own C is not used.
      Cs: the values to try.
      folds: how many parts to cut the shuffled examples into.
      solver, tol, max_iter: as in `solve`. Ranking the Cs needs less accuracy than a final fit.
      decoder: as in `predict`.
      seed: of the shuffle and the solver.
      verbose: whether to show progress on standard error.
    """
    from tqdm.auto import tqdm

    weight = problem.sample_weight
    counted = np.flatnonzero(weight)
    wanted = f"from 2 to the {len(counted)} examples"
    check(number(wanted, lambda folds: 2 <= folds <= len(counted), whole=True), folds=folds)
    values = np.unique([problem.replace(C=C).C for C in Cs])
    if not len(values):
        raise ValueError("Cs is empty: give at least one value of C")
    fold_of = np.zeros(len(weight), int)
    fold_of[np.random.default_rng(seed).permutation(counted)] = np.arange(len(counted)) % folds
    losses, gaps = np.zeros((2, folds, len(values)))
    hidden = not verbose or jax.process_index() > 0
    with tqdm(total=losses.size, desc="cross-validation", disable=hidden, leave=False) as bar:
        for fold in range(folds):
            left_out = problem.replace(C=1.0, sample_weight=weight * (fold_of == fold))
            training, solution = problem.replace(sample_weight=weight * (fold_of != fold)), None
            for index, C in enumerate(values):
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore", ConvergenceWarning)  # `gaps` tells
                    solution = solve(
                        training.replace(C=C),
                        solver=solver,
                        tol=tol,
                        max_iter=max_iter,
                        start=solution,
                        seed=seed,
                    )
                if solution.status == "interrupted":
                    raise KeyboardInterrupt
                assert solution.resume
                losses[fold, index] = left_out.mean_loss(solution.resume.best, decoder)
                gaps[fold, index] = relative_gap(
                    solution.primal if solution.primal < np.inf else solution.estimate,
                    solution.dual,
                )
                bar.update()
    found = CrossValidation(values, losses, gaps)
    if (gap := gaps[:, values == found.best_C].max()) > 10 * tol:
        message = (
            f"fits at the best C, {found.best_C:g}, were unfinished: a gap of {gap:.2g} was left"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return found
