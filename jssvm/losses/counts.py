"""Losses that are functions of an example's counts of false positives and false negatives."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from jssvm.runtime import limits
from jssvm.runtime.options import NON_NEGATIVE


def f1(false_positives: np.ndarray, false_negatives: np.ndarray, positives: int) -> np.ndarray:
    """1 − F1. If there are no positives, predicting none has loss 0."""
    errors = false_positives + false_negatives
    return errors / np.maximum(2 * (positives - false_negatives) + errors, 1)


def jaccard(false_positives: np.ndarray, false_negatives: np.ndarray, positives: int) -> np.ndarray:
    """1 − intersection / union."""
    return (false_positives + false_negatives) / np.maximum(positives + false_positives, 1)


def subset(false_positives: np.ndarray, false_negatives: np.ndarray, positives: int) -> np.ndarray:
    """0 if the whole example is right, and else 1."""
    return np.minimum(false_positives + false_negatives, 1)


@dataclasses.dataclass(frozen=True)
class CountLoss:
    """The loss Δ = function(false positives, false negatives[, positives]).

    With 2 states, state 1 is the positive one. With more states, each wrong node counts as both a
    false positive and a false negative, as in `Hamming`, and every node counts as a positive.
    """

    function: Callable[..., Any]

    additive: ClassVar[bool] = False

    def numbered(self, labels: Sequence[Any], classes: Sequence[Any]) -> Self:
        """Returns the loss unchanged, since it refers to no label or class by name."""
        return self

    def tells_errors_apart(self, states: int) -> bool:
        """Whether false positives and false negatives must be counted separately."""
        if states > 2 and self.function in (f1, jaccard):
            raise ValueError(
                f'loss="{self.function.__name__}" needs labels that are on or off, and there are '
                f'{states} classes: use "subset", or costs in a Hamming or a CostMatrix'
            )
        return states == 2 and self.function is not subset

    def table(self, positives: np.ndarray, nodes: int, apart: bool) -> np.ndarray:
        """Tabulates Δ, as [len(positives), counts], for examples with at most `nodes` nodes.

        If the errors are counted `apart`, the column is (positives + 1) × false positives + false
        negatives. Otherwise it is the number of wrong nodes.
        """
        sizes = widths(positives, nodes, apart)
        limits.LOSS_TABLE.check(len(sizes) * int(sizes.max()))
        function = self.function if self.function in (f1, jaccard, subset) else self._on_arrays()
        table = np.zeros((len(sizes), sizes.max()))
        for row, count, width in zip(table, positives.tolist(), sizes.tolist(), strict=True):
            errors = np.arange(width)
            row[:width] = function(*(divmod(errors, count + 1) if apart else [errors] * 2), count)
        return table

    def _on_arrays(self) -> np.ufunc:
        """Vectorises a user's function. It is called with Python integers, so it may branch."""
        taken = _arguments(self.function)

        def checked(*counts: int) -> float:
            value = self.function(*counts[:taken])
            if not NON_NEGATIVE.holds(value):
                raise ValueError(f"loss{counts[:taken]} is {value!r}, not a finite number >= 0")
            if value and counts[:2] == (0, 0):
                raise ValueError(
                    f"loss{counts[:taken]} is {value!r}, but an output without errors must cost 0"
                )
            return float(value)

        return np.frompyfunc(checked, 3, 1)


def widths(positives: np.ndarray, nodes: int, apart: bool) -> np.ndarray:
    """The number of columns that `CountLoss.table` needs for each number of `positives`."""
    return (positives + 1) * (nodes - positives + 1 if apart else 1)


def _arguments(function: Callable[..., Any]) -> int:
    """Whether to pass 2 or 3 counts. A third parameter with a default keeps its default."""
    for taken in (2, 3):
        try:
            inspect.signature(function).bind(*range(taken))
        except TypeError:
            continue
        except ValueError:  # some of Python's own functions have no signature
            pass
        return taken
    raise ValueError(
        "a loss function must take (false_positives, false_negatives) or "
        "(false_positives, false_negatives, positives)"
    )
