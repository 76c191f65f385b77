"""The cost of a solver's step."""

from __future__ import annotations

import functools
import inspect
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

import jssvm
from jssvm.training import driver

if TYPE_CHECKING:
    from experiments.benchmarks.worker import Answer, Clock, Work


def steps(work: Work, clock: Clock, *, solver: str, oracle: str, count: int) -> Answer:
    with clock.paused():
        model = jssvm.models.MultiLabel(work["Y"].shape[1])
        problem = jssvm.Problem(model, work["X"], work["Y"], oracle=oracle, intercept=True)
        problem.objective(preconditioned=True)  # factors the features, which a fit does once
    solution = jssvm.solve(problem, solver=solver, tol=0, max_iter=count)
    clock.units = len(solution.history["dual"])

    def answer() -> dict[str, Any]:
        # The process's size is mostly the compiler's, so it would hide how a step's memory grows.
        assert solution.resume
        objective = problem.objective(solution.solver.preconditioned)
        step = functools.partial(inspect.unwrap(driver.step), solver=solution.solver, mesh=None)
        program = jax.jit(step).lower(objective, solution.resume.state, np.float32(0))
        hurried: dict[str, Any] = {"xla_backend_optimization_level": 0}
        use: Any = program.compile(hurried).memory_analysis()
        size = use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes
        return {"step_bytes": size}

    return answer
