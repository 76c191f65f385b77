"""What a fit returns, and prediction with it."""

import dataclasses
import math
from typing import Any

import numpy as np
from jax.sharding import Mesh

from jssvm.models.base import Weights
from jssvm.prediction import Predictor
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix
from jssvm.solvers.base import Solver, State


@dataclasses.dataclass(frozen=True, eq=False)
class Resume:
    """A solver's state, with digests of what it is valid for."""

    state: State
    best: Weights  # the solution's weights, on the devices
    data: str  # the training set, the oracle and the solver
    problem: str  # those, and C, the loss and the sample weights
    oracle: Any = None  # if at hand: a digest knows a user's function only by its name


@dataclasses.dataclass(frozen=True, eq=False)
class Solution:
    """Weights, with what is known about them.

    Attributes:
      primal: an upper bound on the objective at `weights`; +∞ if the oracle proves nothing.
      dual: a lower bound on the optimum.
      estimate: the objective at `weights` as the oracle sees it.
      status: "converged" if (primal − dual) / primal ≤ tol; "uncertified" if there is no primal
        bound; else "max_iter", "stopped" (by the callback or the solver's own rule), "interrupted"
        (by Ctrl-C) or, inside a callback, "running".
      slack: [n], each example's largest violation, as proved or else as seen.
      history: "seconds", "primal", "dual" and "estimate" after each step.
      solver: the solver that ran, with its settings.
    """

    primal: float
    dual: float
    estimate: float
    status: str
    solver: Solver
    slack: np.ndarray = dataclasses.field(repr=False)
    history: dict[str, np.ndarray] = dataclasses.field(repr=False)
    predictor: Predictor = dataclasses.field(repr=False)
    resume: Resume | None = dataclasses.field(repr=False)

    @property
    def weights(self) -> Any:
        """The weights as the model takes them. With a kernel, `node` weighs the `support`."""
        return self.predictor.own_weights

    @property
    def support(self) -> Matrix | None:
        """The support vectors of a kernel."""
        return self.predictor.support

    @property
    def gap(self) -> float:
        """(primal − dual) / primal; +∞ without a primal bound."""
        return relative_gap(self.primal, self.dual)


def relative_gap(upper: float, lower: float) -> float:
    """(upper − lower) / upper, which is +∞ for no upper bound and 0 for an optimum of 0."""
    return math.inf if upper == math.inf else (upper - lower) / upper if upper > 0 else 0.0


def predict(
    solution: Solution, inputs: Any, *, decoder: Any = "auto", mesh: Mesh | None = None
) -> Any:
    """The best labelling of each input: an array, or a list for chains and graphs.

    Args:
      solution: from `solve`.
      inputs: a data set in the model's form.
      decoder: a name, an `Oracle` or a function of an MRF. "auto" is exact where affordable.
      mesh: devices to split the examples over.
    """
    return solution.predictor.decode(inputs, decoder, mesh=devices.as_mesh(mesh))["labels"]
