"""What a solver is: `init` and `step` over a pytree state."""

import abc
import dataclasses
import numbers
from typing import Any, ClassVar

from jax import Array

from jssvm.models.base import Weights
from jssvm.problems.objective import Objective, Report
from jssvm.problems.problem import Problem
from jssvm.runtime.pytree import pytree


@pytree
class State:
    """All that a solver carries from step to step."""

    weights: Weights
    key: Array
    whole: Any  # the same on every device
    split: Any  # what is kept for each example, on that example's device


@dataclasses.dataclass(frozen=True, kw_only=True)
class Solver(abc.ABC):
    """A method with its settings. Equal solvers share their compiled programs."""

    name: ClassVar[str]
    default_max_iter: ClassVar[int]
    preconditioned: ClassVar[bool] = False  # whether it needs `Objective.spectrum`
    # Whether the state stays valid when C, the loss or the sample weights change.
    portable: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, least = getattr(self, field.name), field.metadata.get("least")
            if least is None or (value is None and field.default is None):
                continue
            kind: Any = numbers.Integral if isinstance(least, int) else numbers.Real
            if not (isinstance(value, kind) and value >= least):
                raise ValueError(f"{field.name} must be a number >= {least}, not {value!r}")
            object.__setattr__(self, field.name, type(least)(value))

    def refusal(self, problem: Problem) -> str | None:
        """Why this solver cannot solve the problem, and what can."""
        return None

    @abc.abstractmethod
    def init(self, objective: Objective, weights: Weights, key: Array) -> State:
        """A state that starts from `weights`."""

    @abc.abstractmethod
    def step(self, objective: Objective, state: State, tol: Array) -> tuple[State, Report]:
        """Many iterations, and both bounds computed afresh."""


def setting(default: Any, least: float) -> Any:
    """A numeric setting that must be at least `least`, and whole if `least` is an int."""
    return dataclasses.field(default=default, metadata={"least": least})
