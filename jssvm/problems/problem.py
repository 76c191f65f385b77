"""A training problem: model, data, loss and oracle."""

import copy
import dataclasses
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from jax.sharding import Mesh

from jssvm.choice import fitting_oracle
from jssvm.features import Fourier, Kernel, Nystroem
from jssvm.inference import Oracle, as_oracle
from jssvm.losses.hamming import Costs, Hamming, as_loss
from jssvm.models.base import Function, Model
from jssvm.problems.objective import Objective
from jssvm.problems.training_set import TrainingSet
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float
from jssvm.runtime.pytree import hashable
from jssvm.structures import MRF


class Problem:
    """minimise ½‖w‖² + C · meanᵢ max over y of [Δ(yᵢ, y) + w·Ψ(xᵢ, y) − w·Ψ(xᵢ, yᵢ)].

    Args:
      model: one of `jssvm.models`, or a function from (weights, x) to an MRF whose scores are
        linear in the weights.
      inputs: a data set in the model's form; for a function, arrays with a row for each example.
      labels: each example's states, as whole numbers. With a function, −1 marks padding.
      like: for a function, any weights of the shape that it takes.
      C: the price of slack.
      loss: "hamming", "hamming_count" or a `Hamming`.
      oracle: a name, an `Oracle` or a function of an MRF. "auto" is exact on forests and relaxed
        on loopy graphs.
      kernel: a `Kernel` on the node features.
      feature_map: a `Nystroem` or `Fourier`, to train on explicit features that approximate it.
      intercept: whether to append a constant feature of 1, or add 1 to the kernel.
      sample_weight: [n], the weights of the mean.
      mesh: devices to split the examples over. With several hosts, each passes its own examples.
    """

    def __init__(
        self,
        model: Model | Callable[[Any, Any], MRF],
        inputs: Any,
        labels: Any,
        *,
        like: Any = None,
        C: float = 100.0,
        loss: str | Hamming = "hamming",
        oracle: Any = "auto",
        kernel: Kernel | None = None,
        feature_map: Nystroem | Fourier | None = None,
        intercept: bool = False,
        sample_weight: Any = None,
        mesh: Mesh | None = None,
    ) -> None:
        if isinstance(model, Model) != (like is None):
            raise ValueError("a function as the model needs like=weights, and no other model does")
        if not isinstance(model, Model):
            model = Function(hashable(model))
            if kernel or intercept:
                raise ValueError("kernel and intercept need one of jssvm.models")
        mesh = devices.as_mesh(mesh)
        _check_kernel(kernel, feature_map, mesh)
        self.training_set = TrainingSet(
            model, inputs, labels, like, kernel, feature_map, bool(intercept), mesh
        )
        self._set(C=C, loss=loss, oracle=oracle, sample_weight=sample_weight)

    def replace(self, **changes: Any) -> "Problem":
        """The problem with another `C`, `loss`, `oracle` or `sample_weight`.

        It shares this one's arrays and their factoring.
        """
        problem = copy.copy(self)
        kept = {name: getattr(self, name) for name in ("C", "loss", "oracle", "sample_weight")}
        problem._set(**kept | changes)
        return problem

    def _set(self, *, C: float, loss: Any, oracle: Any, sample_weight: Any) -> None:
        if not (isinstance(C, numbers.Real) and 0 < C < np.inf):
            raise ValueError(f"C must be a positive number, not {C!r}")
        examples = self.training_set
        self.C: float = float(C)
        self.loss: Hamming = as_loss(loss)
        self._costs: Costs = self.loss.costs(examples.shapes[0])
        automatic = "exact" if examples.forest else "relaxed"
        self.oracle: Any = as_oracle(automatic if oracle == "auto" else oracle)
        self.sample_weight: np.ndarray = checked_sample_weight(sample_weight, examples.layout.count)
        sums = [self.sample_weight.sum(), np.count_nonzero(self.sample_weight)]
        totals = devices.over_hosts(examples.mesh, sums).sum(0)
        self._weight: float = totals[0]
        self._count: float = totals[1]
        if not self._weight > 0:
            raise ValueError("sample_weight is zero everywhere: some weight must be positive")

    def objective(self, preconditioned: bool = False) -> Objective:
        """The problem as the arrays that a solver's compiled step takes."""
        examples, mesh = self.training_set, self.training_set.mesh
        shares = examples.layout.spread((self.sample_weight / self._weight).astype(default_float()))
        pairs = zip(examples.data.groups, devices.place(mesh, shares, devices.SPLIT), strict=True)
        groups = tuple(dataclasses.replace(group, share=share) for group, share in pairs)
        scalars = [np.asarray(value, default_float()) for value in (self.C, self._count)]
        C, count, costs = devices.place(mesh, (*scalars, self._costs), devices.WHOLE)
        # What the first-order LP leaves open counts C times in the gap, so training asks for more.
        oracle = Oracle("relaxed", tol=1e-5) if self.oracle == Oracle("relaxed") else self.oracle
        return Objective(
            data=dataclasses.replace(examples.data, groups=groups),
            C=C,
            count=count,
            costs=costs,
            zeros=examples.zeros,
            spectrum=examples.spectrum if preconditioned else None,
            oracle=fitting_oracle(oracle, examples.shapes[-1], examples.forest),
            axis=None if mesh is None else devices.AXIS,
        )


def _check_kernel(kernel: Any, feature_map: Any, mesh: Mesh | None) -> None:
    if not isinstance(kernel, Kernel | None):
        raise ValueError(f"kernel must be a jssvm.features.Kernel, not {kernel!r}")
    if not isinstance(feature_map, Nystroem | Fourier | None):
        raise ValueError(f"feature_map must be nystroem or fourier, not {feature_map!r}")
    if feature_map and not kernel:
        raise ValueError('a feature map approximates a kernel: choose one, such as "rbf"')
    if kernel and mesh and not feature_map:
        raise ValueError("a kernel runs on one device: use a feature map to split it over more")
    if (
        kernel
        and mesh
        and mesh.is_multi_process
        and (isinstance(feature_map, Nystroem) or isinstance(kernel.gamma, str))
    ):
        raise ValueError("hosts must share one feature map: use Fourier, with a number for gamma")


def checked_sample_weight(sample_weight: Any, count: int) -> np.ndarray:
    """[count] finite weights >= 0; ones for None."""
    weight = np.ones(count) if sample_weight is None else np.asarray(sample_weight, float)
    if weight.shape != (count,):
        raise ValueError(f"sample_weight must have shape ({count},), not {weight.shape}")
    for i in np.flatnonzero(~(np.isfinite(weight) & (weight >= 0))):
        raise ValueError(f"sample_weight[{i}] is {weight[i]}: weights must be finite and >= 0")
    return weight
