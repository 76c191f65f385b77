"""What a fit returns, and prediction with it."""

import dataclasses
from typing import Any

import numpy as np
from jax.sharding import Mesh

from jssvm.choice import decoder_after
from jssvm.prediction import Predictor, traced
from jssvm.problems.certificate import relative_gap
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix
from jssvm.solvers.base import Solver
from jssvm.training.fit import Fit
from jssvm.training.warm_start import Resume


@dataclasses.dataclass(frozen=True, eq=False)
class Solution:
    """Weights, with what is known about them.

    Attributes:
      primal: an upper bound on the objective at `weights`; +∞ if the oracle proves nothing.
      dual: a lower bound on the optimum.
      estimate: the objective at `weights` as the oracle sees it.
      status: "converged" if (primal − dual) / primal ≤ tol; "uncertified" if there is no primal
        bound; else "settled" (under tol="auto"), "max_iter", "max_time", "stopped" (by the callback
        or the solver's own rule), "interrupted" (by Ctrl-C) or, inside a callback, "running". With
        unknown labels or hidden states, "stationary" replaces "converged", and `dual` is of the
        last convex round alone.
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
    decoder: Any = dataclasses.field(default="auto", repr=False)  # what "auto" stands for

    @classmethod
    def at(cls, predictor: Any, solver: Solver, resume: Resume | None = None) -> "Solution":
        """Weights of which nothing is known, to start a fit from."""
        return cls(np.inf, 0, np.inf, "running", solver, np.zeros(0), {}, predictor, resume)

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
        return float(relative_gap(self.primal, self.dual))


def predict(
    solution: Solution | Fit, inputs: Any, *, decoder: Any = "auto", mesh: Mesh | None = None
) -> Any:
    """The best labelling of each input: an array, or a list for chains and graphs.

    Args:
      solution: from `solve` or `fit`. It and dense inputs may be traced.
      inputs: a data set in the model's form.
      decoder: a name, an `Oracle` or a function of an MRF. "auto" is your own oracle if you trained
        with one, and else exact where affordable.
      mesh: devices to split the examples over.
    """
    predictor, decoder = solution.predictor, decoder_after(solution.decoder, decoder)
    if traced.applies(predictor, inputs):
        return traced.decode(predictor, inputs, decoder)
    return predictor.decode(inputs, decoder, mesh=devices.as_mesh(mesh))["labels"]
