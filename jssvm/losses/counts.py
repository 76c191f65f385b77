"""Losses that are functions of an example's counts of false positives and false negatives."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from jssvm.runtime import limits
from jssvm.runtime.options import NON_NEGATIVE


def f1(false_positives: Any, false_negatives: Any, positives: Any) -> Any:
    """1 − F1. With no positives, predicting none is right."""
    errors = false_positives + false_negatives
    return errors / np.maximum(2 * (positives - false_negatives) + errors, 1)


def jaccard(false_positives: Any, false_negatives: Any, positives: Any) -> Any:
    """1 − intersection / union."""
    return (false_positives + false_negatives) / np.maximum(positives + false_positives, 1)


def subset(false_positives: Any, false_negatives: Any, positives: Any) -> Any:
    """1 unless everything is right."""
    return np.minimum(false_positives + false_negatives, 1)


@dataclasses.dataclass(frozen=True)
class CountLoss:
    """Δ = function(false positives, false negatives[, positives]).

    With two states, 1 is the positive one. With more, a wrong node is both errors at once, as in
    `Hamming`, and every node is a positive of its class.
    """

    function: Callable[..., Any]

    additive: ClassVar[bool] = False

    def numbered(self, labels: Sequence[Any], classes: Sequence[Any]) -> Self:
        """It names nothing."""
        return self

    def tells_errors_apart(self, states: int) -> bool:
        """Whether the two kinds of error need a count each."""
        if states > 2 and self.function in (f1, jaccard):
            raise ValueError(
                f'loss="{self.function.__name__}" needs labels that are on or off, and there are '
                f'{states} classes: use "subset", or costs in a Hamming or a CostMatrix'
            )
        return states == 2 and self.function is not subset

    def table(self, positives: np.ndarray, nodes: int, apart: bool) -> np.ndarray:
        """[len(positives), counts]: Δ for examples of at most so many `nodes`.

        The count is (positives + 1) × false positives + false negatives if they are told `apart`,
        and otherwise the number of wrong nodes.
        """
        sizes = widths(positives, nodes, apart)
        limits.LOSS_TABLE.check(len(sizes) * int(sizes.max()))
        function = self.function if self.function in (f1, jaccard, subset) else self._on_arrays()
        table = np.zeros((len(sizes), sizes.max()))
        for row, count, width in zip(table, positives.tolist(), sizes.tolist(), strict=True):
            errors = np.arange(width)
            row[:width] = function(*(divmod(errors, count + 1) if apart else [errors] * 2), count)
        return table

    def _on_arrays(self) -> Callable[..., Any]:
        """A user's function sees Python's whole numbers, so it may branch on them."""
        taken = _arguments(self.function)

        def checked(*counts: int) -> float:
            value = self.function(*counts[:taken])
            if not NON_NEGATIVE.holds(value):
                raise ValueError(f"loss{counts[:taken]} is {value!r}, not a finite number >= 0")
            if value and counts[:2] == (0, 0):
                raise ValueError(f"loss{counts[:taken]} is {value!r}, but no errors must cost 0")
            return float(value)

        return np.frompyfunc(checked, 3, 1)


def widths(positives: np.ndarray, nodes: int, apart: bool) -> np.ndarray:
    """How many values the count of `CountLoss.table` takes, for each number of `positives`."""
    return (positives + 1) * (nodes - positives + 1 if apart else 1)


def _arguments(function: Callable[..., Any]) -> int:
    """How many counts to pass. An argument with a default is a setting, and keeps it."""
    for taken in (2, 3):
        try:
            inspect.signature(function).bind(*range(taken))
        except TypeError:
            continue
        except ValueError:  # some of Python's own functions have no signature
            pass
        return taken
    raise ValueError(
        "a function as the loss must take (false_positives, false_negatives), and may take the "
        "example's number of positives after those"
    )
