"""The interface of a solver: pure `init` and `step` functions on a `MarginProblem`."""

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

AnyProblem = TypeVar("AnyProblem", bound=MarginProblem)  # the problems that a solver accepts
Number = Any  # a Python number, or an array of shape []
State = Any  # a pytree of arrays, whose class is the solver's own


@dataclasses.dataclass(frozen=True, kw_only=True)
class Solver(abc.ABC, Generic[AnyProblem]):
    """An optimisation method with its settings, which are static under `jit`.

    `init` and `step` run on each device, for that device's examples. A state marks the fields that
    belong to those examples as `per_device`, and keeps its shapes from step to step.
    """

    name: ClassVar[str]
    default_max_iter: ClassVar[int]
    portable: ClassVar[bool] = False  # whether a state stays valid at other C and sample weights
    starts_at_weights: ClassVar[bool] = True  # whether `init` uses the weights that it is given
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
        """Returns an error message if this solver cannot solve the problem, and otherwise None."""
        return None

    @abc.abstractmethod
    def init(self, problem: AnyProblem, weights: Tree, seed: Number) -> State:
        """Returns the initial state, which starts from `weights`."""

    @abc.abstractmethod
    def step(self, problem: AnyProblem, state: State, tol: Number) -> tuple[State, Certificate]:
        """Runs many iterations, and returns the next state with both bounds computed afresh."""

    def demand(self, state: State) -> Array:
        """Returns the capacity that the last step needed, divided by the state's capacity."""
        return jnp.zeros(())

    def grown(self, problem: AnyProblem, state: State, demand: float) -> State:
        """Returns the state with larger arrays, after a `demand` above 1."""
        return state

    def relabelled(self, problem: AnyProblem, state: State, weights: Tree, changed: Array) -> State:
        """Adapts a `state` and its best `weights` to a problem whose true outputs have changed.

        `changed` [n] marks the examples with a new true output. The losses of the other examples
        may have risen, but must not have fallen.
        """
        return self.init(problem, weights, 0)

    def working_sets(self, state: State) -> WorkingSets | None:
        """Returns the state's working sets, or None if the solver keeps none."""
        return None

    def carried(self, problem: AnyProblem, state: State, earlier: Carried) -> State | None:
        """Fills a `state` from `init` with the working sets of an `earlier` problem, on the host.

        Returns None if the solver cannot use them.
        """
        return None

    def certificate_at(self, problem: AnyProblem, weights: Tree) -> Certificate:
        """Returns the upper bound at any `weights`, from one pass of the oracle."""
        point, slack = problem.at(weights), jnp.zeros(len(problem.shares))
        return certify(problem, point, problem.separate(point, slack), slack, 0.0)


def setting(default: float | None, rule: Rule) -> Any:
    """Declares a numeric setting that must obey `rule`. With None, the solver chooses it."""
    return dataclasses.field(default=default, metadata={"rule": rule})
