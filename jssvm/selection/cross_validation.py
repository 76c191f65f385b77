"""Choosing a problem's C among given values."""

import functools
from collections.abc import Sequence

import numpy as np

from jssvm.inference.oracle import OracleLike
from jssvm.problems.problem import Problem
from jssvm.runtime.arrays import is_traced
from jssvm.selection.folds import (
    check_count,
    classes_present,
    splits,
    stratified_order,
    weighted_folds,
)
from jssvm.selection.search import (
    PAPER_CS,
    CrossValidation,
    ascending,
    grid_by_fold,
    training_losses,
)
from jssvm.solvers.base import Solver


def cross_validate(
    problem: Problem,
    *,
    Cs: Sequence[float] = PAPER_CS,
    folds: int = 5,
    solver: str | Solver = "auto",
    decoder: OracleLike = "auto",
    tol: float = 1e-2,
    max_iter: int | None = 40,
    seed: int = 0,
    verbose: bool = False,
) -> CrossValidation:
    """Fits every C on every fold, and measures the problem's loss on the held-out examples.

    A fold is the whole problem with a weight of 0 on its held-out examples, so all fits share one
    compiled program. Each fit starts from the same fold's fit at the C before it.

    Args:
      problem: The problem. Its own C is not used.
      Cs: The values of C to try. The default is the 14 of Finley and Joachims, from 0.01 to 30,000.
      folds: The number of folds. The examples are shuffled, and each rare class is spread evenly.
      solver: The solver, as in `solve`.
      decoder: The oracle that predicts the held-out examples, as in `predict`.
      tol: The relative gap at which each fit stops. Ranking the values needs little accuracy.
      max_iter: The most steps of each fit.
      seed: The seed of the shuffle and of the solver.
      verbose: Whether to show progress on standard error.

    Returns:
      An object with the ascending `Cs`, the held-out `losses` and the final `gaps` as arrays
        `[folds, values]`, and `best_C`, the value with the least mean loss.
    """
    if problem.data is None or is_traced(problem):
        raise TypeError(
            "cross_validate runs on the host, so it cannot be traced: map jssvm.fit over sample "
            "weights that are 0 on the examples left out"
        )
    data = problem.data
    counted = problem.sample_weight > 0
    check_count(folds, counted.sum())
    present = classes_present(np.asarray(data.labels), data.nodes, binary=problem.traits.binary)
    parts = splits(folds, counted, stratified_order(present, seed))
    return grid_by_fold(
        list(weighted_folds(problem, parts)),
        functools.partial(training_losses, decoder=decoder),
        ascending(problem, Cs),
        solver=solver,
        tol=tol,
        max_iter=max_iter,
        seed=seed,
        verbose=verbose,
    )
