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
    """Fits every C on every fold, and measures the problem's loss on the examples left out.

    A fold is the whole problem with weight 0 on the examples left out, so all fits share one
    compiled program and one factoring. Each fit starts from the one at the C before it. None starts
    from another fold's, which has seen the examples left out.

    Args:
      problem: its own C is not used.
      Cs: the values to try.
      folds: how many parts to cut the shuffled examples into. Each rare class is spread over them.
      solver, tol, max_iter: as in `solve`. Ranking the Cs needs less accuracy than a final fit.
      decoder: as in `predict`.
      seed: of the shuffle and the solver.
      verbose: whether to show progress on standard error.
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
