"""A loss with a cost for each pair of classes."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from jssvm.losses.hamming import Costs, by_number, plain_keys
from jssvm.runtime.options import FLAG, check
from jssvm.structures import MRF


@dataclasses.dataclass(frozen=True)
class CostMatrix:
    """A loss with a cost for each pair of a true class and a predicted class.

    Predicting class k for a node of class t costs `matrix[t][k]`. An example's loss is the mean of
    its nodes' costs.

    Attributes:
      matrix: The costs, which are finite, not negative, and 0 on the diagonal. Rows are true
        classes and columns are predicted classes, both in sorted order. To give costs by name, pass
        a pandas frame or a dict `{true: {predicted: cost}}`, in which an omitted error costs 1. For
        binary labels the matrix is `[2, 2]`, and applies to every label.
      count: If True, an example's loss is the sum of the costs instead of their mean.

    Examples:
      >>> CostMatrix([[0, 1], [5, 0]]).matrix
      ((0.0, 1.0), (5.0, 0.0))
    """

    matrix: Any
    _: dataclasses.KW_ONLY
    count: bool = False

    additive: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check(FLAG, count=self.count)
        matrix = self.matrix
        if hasattr(matrix, "iterrows"):
            matrix = {true: row.to_dict() for true, row in matrix.iterrows()}
        if not isinstance(matrix, Mapping):
            rows = _checked(matrix, "a square matrix")
            if rows.ndim != 2 or not 0 < len(rows) == rows.shape[1]:
                raise ValueError(f"the cost matrix must be square, but has shape {rows.shape}")
            own = dict(enumerate(rows.diagonal().tolist()))
            matrix = tuple(map(tuple, rows.tolist()))
        elif all(isinstance(row, Mapping) for row in matrix.values()):
            matrix = plain_keys({true: _checked_row(row) for true, row in matrix.items()})
            own = {true: row.get(true, 0) for true, row in matrix.items()}
        else:
            raise ValueError("costs by name must be {true: {predicted: cost}}")
        for name, cost in own.items():
            if cost:
                raise ValueError(
                    f"the right answer must cost 0, but entry [{name!r}, {name!r}] is {cost}"
                )
        object.__setattr__(self, "matrix", matrix)

    def numbered(self, labels: Sequence[Any], classes: Sequence[Any]) -> Self:
        """Returns the loss with costs by name converted to a matrix in the order of `classes`."""
        if not isinstance(self.matrix, dict):
            return self
        rows = by_number("the cost matrix", self.matrix, classes, {})
        matrix = np.array([by_number("the cost matrix", row, classes, 1.0) for row in rows])
        return dataclasses.replace(self, matrix=matrix * (1 - np.eye(len(classes))))

    def costs(self, mrf: MRF) -> Costs:
        """Returns the loss as a table for compiled code, for MRFs shaped like `mrf`."""
        states = mrf.states
        matrix = np.array(self.numbered((), range(states)).matrix)
        if len(matrix) != states:
            raise ValueError(
                f"the cost matrix must be [{states}, {states}], a row and a column for each class, "
                f"not {list(matrix.shape)}. If training lacks a class, list them all in classes="
            )
        if mrf.binary:
            matrix = mrf.error_costs(np.ones(len(mrf.node)), matrix[0, 1:], matrix[1, :1])
        return Costs(matrix.astype(mrf.node.dtype), mean=not self.count)


def _checked(costs: ArrayLike, what: str) -> np.ndarray:
    try:
        array = np.asarray(costs, float)
    except (TypeError, ValueError):
        raise ValueError(f"the costs must be {what} of numbers") from None
    if not np.all(np.isfinite(array) & (array >= 0)):
        raise ValueError("the costs must be finite and >= 0")
    return array


def _checked_row(row: Mapping[Any, Any]) -> dict[Any, float]:
    costs = _checked(list(row.values()), "dicts")
    if costs.ndim != 1:
        raise ValueError("the costs must be dicts of numbers")
    return plain_keys(dict(zip(row, costs.tolist(), strict=True)))
