"""A multi-label fit mapped over values of C, as one compiled program."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import numpy as np

import jssvm

if TYPE_CHECKING:
    from experiments.benchmarks.worker import Answer, Clock, Work


@jax.jit
def _fits(problem: jssvm.Problem, Cs: jax.Array, tol: float) -> jssvm.Fit:
    return jax.vmap(lambda C: jssvm.fit(problem.replace(C=C), tol=tol))(Cs)


def sweep(work: Work, clock: Clock, *, C: float, count: int, tol: float) -> Answer:
    """Fits `count` values from C / 100 to C."""
    model = jssvm.models.MultiLabel(work["Y"].shape[1])
    problem = jssvm.Problem(model, work["X"], work["Y"], intercept=True)
    fits = jax.block_until_ready(_fits(problem, np.geomspace(C / 100, C, count), tol))
    status = "converged" if fits.converged.all() else "max_iter"
    return lambda: {"primal": fits.primal, "dual": fits.dual, "status": status}
