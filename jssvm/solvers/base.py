"""What a solver is: a pure `init` and `step`, which see a `MarginProblem` and nothing else."""

import abc
import dataclasses
from typing import Any, ClassVar, Generic, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.problems.certificate import Certificate, certify
from jssvm.problems.margin import MarginProblem
from jssvm.runtime.options import NONE, Rule, check
from jssvm.runtime.pytree import Tree
from jssvm.solvers.carrying import Carried
from jssvm.solvers.working_sets import WorkingSets

AnyProblem = TypeVar("AnyProblem", bound=MarginProblem)  # what a solver can take
Number = Any  # a Python number, or an array of shape []
State = Any  # a pytree of arrays, whose class is the solver's own


@dataclasses.dataclass(frozen=True, kw_only=True)
class Solver(abc.ABC, Generic[AnyProblem]):
    """A method with its settings, which are static.

    Both functions run on each device for its own examples. A state marks what belongs to those as
    `per_device`, and keeps its shapes from step to step.
    """

    name: ClassVar[str]
    default_max_iter: ClassVar[int]
    portable: ClassVar[bool] = False  # whether a state stays valid at other C and sample weights
    starts_at_weights: ClassVar[bool] = True  # whether `init` makes use of them
    factors: ClassVar[bool] = False  # whether it is faster on `problem.factored()`
    traceable: ClassVar[bool] = True  # whether JAX can trace its steps
    needs_allowance: ClassVar[bool] = True  # whether `Rounding` must still widen its bounds
    convex: ClassVar[bool] = True  # if not, a step's lower bound is for that step's problem alone

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if rule := field.metadata.get("rule"):
                value = getattr(self, field.name)
                check(rule | NONE if field.default is None else rule, **{field.name: value})
                object.__setattr__(self, field.name, np.asarray(value).item())

    def refusal(self, problem: AnyProblem) -> str | None:
        """Why this solver cannot solve the problem, and what can."""
        return None

    @abc.abstractmethod
    def init(self, problem: AnyProblem, weights: Tree, seed: Number) -> State:
        """A state that starts from `weights`."""

    @abc.abstractmethod
    def step(self, problem: AnyProblem, state: State, tol: Number) -> tuple[State, Certificate]:
        """Many iterations, and both bounds computed afresh."""

    def demand(self, state: State) -> Array:
        """The room that the last step wanted, over the room that the state has."""
        return jnp.zeros(())

    def grown(self, problem: AnyProblem, state: State, demand: float) -> State:
        """The state with larger arrays, after a `demand` above 1."""
        return state

    def relabelled(self, problem: AnyProblem, state: State, weights: Tree, changed: Array) -> State:
        """A state that goes on from `state` and its best `weights`, which are of a problem with
        other true outputs for the `changed` [n]. Other examples' losses may have risen, but not
        fallen."""
        return self.init(problem, weights, 0)

    def working_sets(self, state: State) -> WorkingSets | None:
        """Those of the state, if it has a set of constraints for each example."""
        return None

    def carried(self, problem: AnyProblem, state: State, earlier: Carried) -> State | None:
        """On the host: a `state` from `init`, with the working sets of an `earlier` problem. It is
        None if the solver has no use for them."""
        return None

    def certificate_at(self, problem: AnyProblem, weights: Tree) -> Certificate:
        """The upper bound of this solver's objective at any weights, from a pass of the oracle."""
        point, slack = problem.at(weights), jnp.zeros(len(problem.shares))
        return certify(problem, point, problem.separate(point, slack), slack, 0.0)


def setting(default: Any, rule: Rule) -> Any:
    """A numeric setting. If its default is None, the solver chooses."""
    return dataclasses.field(default=default, metadata={"rule": rule})
