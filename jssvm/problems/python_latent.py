"""The `Latent` problem of a plain Python model with PyStruct's `latent` and `init_latent`."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from jssvm.problems import python_calls as calls
from jssvm.problems.python_problem import PythonData, PythonProblem
from jssvm.runtime.pytree import Leaf, checked_pytree

_METHODS = ("latent", "init_latent")


def is_latent(model: Any) -> bool:
    """Returns whether the model has hidden variables, which `latent` and `init_latent` fill in."""
    present = [callable(getattr(model, name, None)) for name in _METHODS]
    if any(present) and not all(present):
        raise ValueError(
            f"the model has {_METHODS[present.index(True)]} but no {_METHODS[present.index(False)]}"
            ": hidden variables need both latent(x, y, w) and init_latent(X, Y)"
        )
    return all(present)


class LatentData(PythonData):
    """`examples` pairs each input with its completion, and `observed` with the user's output."""

    def _true_outputs(self, inputs: Sequence, outputs: Sequence) -> Sequence:
        self.observed = list(zip(inputs, outputs, strict=True))
        completions = list(self.model.init_latent(inputs, outputs))
        if len(completions) != len(inputs):
            raise ValueError(
                f"init_latent gave {len(completions)} outputs for {len(inputs)} inputs"
            )
        return completions

    def with_outputs(self, outputs: Sequence) -> "LatentData":
        """The data with other completions."""
        data = copy.copy(self)
        data.examples = [(x, h) for (x, _), h in zip(self.examples, outputs, strict=True)]
        data.truths = data.answers(calls.truth, self.places, np.zeros(0))[1]
        vars(data).pop("digest", None)
        return data


@checked_pytree
class LatentPythonProblem(PythonProblem):
    """The `Latent` problem of a Python model. It represents completions as a `LatentData`."""

    __init__ = PythonProblem.__init__
    latent, leeways = True, ()

    @property
    def first_completions(self) -> PythonData:
        return self.data

    def given(self, completions: LatentData, leeway: float = 0) -> PythonProblem:
        signs = None if self.floor is None else self.floor == 0
        return PythonProblem(
            completions, exact=self.exact, nonnegative=signs, C=self.C, sample_weight=self.shares
        )

    def completed(self, weights: Leaf, completions: LatentData) -> tuple[LatentData, np.ndarray]:
        model, weights = completions.model, np.asarray(weights, float)
        found = completions.call(calls.complete, completions.observed, weights)
        before = [h for _, h in completions.examples]
        for i, (old, new) in enumerate(zip(before, found, strict=True)):
            if loss := model.loss(old, new):
                raise ValueError(
                    f"example {i}: the loss between two completions is {loss:g}. It must not "
                    "depend on the hidden variables, and latent must not change the known part of y"
                )
        gains = (completions.with_outputs(found).truths - completions.truths) @ weights
        better = [new if g > 0 else old for old, new, g in zip(before, found, gains, strict=True)]
        return completions.with_outputs(better), np.maximum(gains, 0)
