"""The cost of a solver's step."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from experiments.benchmarks.sides.jssvm_fits import prepared

if TYPE_CHECKING:
    from experiments.benchmarks.worker import Answer, Clock, Work

_STEPS = 4  # the first is not timed, as it includes setting the solver up


def steps(work: Work, clock: Clock, *, task: str, **options: Any) -> Answer:
    model, X, Y = prepared(task, work, clock, tol=0, max_iter=_STEPS, **options)
    first, *later = model.fit(X, Y).history_["seconds"]
    clock.step = (later[-1] - first) / len(later)
    return lambda: {"solver": model.solver_}
