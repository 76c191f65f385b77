"""What a solver is: `init` and `step`, which see a `MarginProblem` and nothing else."""

import abc
import dataclasses
from typing import Any, ClassVar

import numpy as np

from jssvm.problems.certificate import Certificate, certify
from jssvm.problems.margin import MarginProblem
from jssvm.runtime.options import NONE, Rule, check


@dataclasses.dataclass(frozen=True, kw_only=True)
class Solver(abc.ABC):
    """A method with its settings. The host steers a step, and compiled programs do its array work.

    A state is a pytree of arrays and numbers with a field `weights`. A step does not change it.
    """

    name: ClassVar[str]
    default_max_iter: ClassVar[int]
    portable: ClassVar[bool] = True  # whether a state stays valid at other C and sample weights
    donates: ClassVar[bool] = False  # whether a step does use up the state's arrays on devices
    hinge: ClassVar[bool] = True  # whether its objective is the problem's own, as `Rounding` needs
    local: ClassVar[bool] = False  # whether a step's dual bound is for that step's problem alone

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if rule := field.metadata.get("rule"):
                value = getattr(self, field.name)
                check(rule | NONE if field.default is None else rule, **{field.name: value})
                object.__setattr__(self, field.name, np.asarray(value).item())

    def refusal(self, problem: MarginProblem) -> str | None:
        """Why this solver cannot solve the problem, and what can."""
        return None

    @abc.abstractmethod
    def init(self, problem: MarginProblem, weights: Any, seed: int) -> Any:
        """A state that starts from `weights`."""

    def compile_ahead(self, problem: MarginProblem, state: Any) -> None:  # noqa: B027
        """Runs, for no result, the programs that a step needs last. The driver calls this in
        another thread during the first step, so that two programs compile at once."""

    @abc.abstractmethod
    def step(self, problem: MarginProblem, state: Any, tol: float) -> tuple[Any, Certificate]:
        """Many iterations, and both bounds computed afresh."""

    def relabelled(self, problem: MarginProblem, state: Any, changed: np.ndarray, seed: int) -> Any:
        """A state that goes on from `state`, which is of a problem with other true outputs for the
        `changed` [n]. The other examples' losses may have risen, but none has fallen."""
        return self.init(problem, state.weights, seed)

    def certificate_at(self, problem: MarginProblem, weights: Any) -> Certificate:
        """The upper bound of this solver's objective at any weights, from a pass of the oracle."""
        point = problem.at(weights)
        found = problem.separate(point, np.zeros(len(problem.prices)))
        return certify(problem, point, found.bounds, found.violations, 0.0)


def setting(default: Any, rule: Rule) -> Any:
    """A numeric setting. If its default is None, the solver chooses."""
    return dataclasses.field(default=default, metadata={"rule": rule})


def next_seed(random: np.random.Generator) -> int:
    """The seed for the state after this step."""
    return int(random.integers(2**31))
