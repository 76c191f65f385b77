"""What a fit returns, and prediction with it."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from jssvm.choice import decoder_after
from jssvm.prediction import Predictor
from jssvm.problems.certificate import Certificate, relative_gap
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix
from jssvm.solvers.base import Solver


@dataclasses.dataclass(frozen=True, eq=False)
class Resume:
    """A solver's state, with digests of what it is valid for."""

    state: Any
    best: Any  # the solution's weights, in the solver's form
    data: str  # the training data, the loss, the oracle and the solver
    problem: str  # those, and C and the sample weights
    oracle: Any = None  # if at hand: a digest knows a user's function only by its name
    incumbent: Certificate | None = None  # of `best` in this very problem, for a fit to beat

    @property
    def intact(self) -> bool:
        """False if a later step has taken over the state's memory."""
        arrays = (leaf for leaf in jax.tree.leaves(self.state) if isinstance(leaf, jax.Array))
        return not any(array.is_deleted() for array in arrays)


@dataclasses.dataclass(frozen=True, eq=False)
class Solution:
    """Weights, with what is known about them.

    Attributes:
      primal: an upper bound on the objective at `weights`; +∞ if the oracle proves nothing.
      dual: a lower bound on the optimum.
      estimate: the objective at `weights` as the oracle sees it.
      status: "converged" if (primal − dual) / primal ≤ tol; "uncertified" if there is no primal
        bound; else "max_iter", "stopped" (by the callback or the solver's own rule), "interrupted"
        (by Ctrl-C) or, inside a callback, "running". With unknown labels or hidden states,
        "stationary" replaces "converged", and `dual` is of the last convex round alone.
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
        return relative_gap(self.primal, self.dual)


def predict(
    solution: Solution, inputs: Any, *, decoder: Any = "auto", mesh: Mesh | None = None
) -> Any:
    """The best labelling of each input: an array, or a list for chains and graphs.

    Args:
      solution: from `solve`.
      inputs: a data set in the model's form.
      decoder: a name, an `Oracle` or a function of an MRF. "auto" is your own oracle if you trained
        with one, and else exact where affordable.
      mesh: devices to split the examples over.
    """
    decoder = decoder_after(solution.resume and solution.resume.oracle, decoder)
    return solution.predictor.decode(inputs, decoder, mesh=devices.as_mesh(mesh))["labels"]
