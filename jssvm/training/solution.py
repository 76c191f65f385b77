"""`Solution`, which `solve` returns, and `predict`."""

import dataclasses
from typing import Any

import numpy as np
from jax.sharding import Mesh

from jssvm.choice import decoder_after
from jssvm.inference.oracle import OracleLike
from jssvm.prediction import Predictor, traced
from jssvm.problems.certificate import relative_gap
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix
from jssvm.runtime.pytree import Tree
from jssvm.solvers.base import Solver
from jssvm.training.fit import Fit
from jssvm.training.warm_start import Resume


@dataclasses.dataclass(frozen=True, eq=False)
class Solution:
    """The result of `solve`: the weights, and bounds on how far they are from optimal.

    Pass it to `predict`, or as the `start` of `solve` or `fit`. `status` is one of these:

    - "converged": the relative gap is at most `tol`.
    - "stationary": the same, for a problem with unknown labels or hidden states. That problem is
      not convex, so `dual` bounds only the optimum of its last convex round.
    - "settled": under `tol="auto"`, the predictions stopped changing before the gap closed.
    - "uncertified": there is no upper bound, usually because the oracle proves nothing.
    - "max_iter" or "max_time": the fit reached that limit.
    - "stopped": the callback or the solver's own stopping rule ended the fit.
    - "interrupted": Ctrl-C ended the fit.
    - "running": the fit is not over yet. Only a callback sees this.

    Attributes:
      primal: An upper bound on the objective at `weights`, or +∞ if the oracle proves nothing.
      dual: A lower bound on the optimum. It holds with any oracle.
      estimate: The objective at `weights` over the constraints that the oracle found.
      status: Why the fit ended.
      solver: The solver that ran, with its settings.
      slack: Each example's largest violation of the margin, of shape `[n]`. It is a proven upper
        bound if the oracle gives one, and otherwise the largest violation that was found.
      history: The arrays "seconds", "primal", "dual" and "estimate", with one entry for each step.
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
    decoder: OracleLike = dataclasses.field(default="auto", repr=False)  # what "auto" stands for

    @classmethod
    def at(cls, predictor: Any, solver: Solver, resume: Resume | None = None) -> "Solution":
        """Wraps a predictor's weights in a solution with trivial bounds, for use as a `start`."""
        return cls(np.inf, 0, np.inf, "running", solver, np.zeros(0), {}, predictor, resume)

    @property
    def weights(self) -> Tree:
        """The weights, in the form that the model takes.

        With a kernel, `weights.node` has a row of coefficients for each row of `support`.
        """
        return self.predictor.own_weights

    @property
    def support(self) -> Matrix | None:
        """The support vectors of a kernel, or None without a kernel."""
        return self.predictor.support

    @property
    def gap(self) -> float:
        """The relative duality gap (primal − dual) / primal, or +∞ if `primal` is +∞."""
        return float(relative_gap(self.primal, self.dual))


def predict(
    solution: Solution | Fit,
    inputs: Tree,
    *,
    decoder: OracleLike = "auto",
    mesh: Mesh | None = None,
) -> Any:
    """Predicts the highest-scoring output for each input.

    Args:
      solution: The result of `solve` or `fit`. A `Fit` may be traced.
      inputs: The inputs, in the same form as for `Problem`. Dense inputs of one size may be traced.
      decoder: The inference method: a name, an `Oracle`, or a function of an MRF. If you trained
        with an oracle of your own, "auto" is that oracle. Otherwise it is exact where that is
        affordable, and α-expansion or the LP relaxation elsewhere.
      mesh: The devices to split the examples over.

    Returns:
      The outputs, in the form of the training labels: an array with a row for each input, or a list
        of arrays for chains and graphs.
    """
    if not hasattr(solution, "predictor"):
        raise TypeError(
            f"predict takes the result of fit or solve, not a {type(solution).__name__}. To "
            "predict from bare weights, apply an oracle or your own argmax to the model's scores"
        )
    predictor, decoder = solution.predictor, decoder_after(solution.decoder, decoder)
    if traced.applies(predictor, inputs):
        return traced.decode(predictor, inputs, decoder)
    return predictor.decode(inputs, decoder, mesh=devices.as_mesh(mesh))["labels"]
