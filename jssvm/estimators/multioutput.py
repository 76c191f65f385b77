"""Several categorical outputs for each row."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from jssvm.estimators.base import for_label_matrices
from jssvm.estimators.fitting import automatic
from jssvm.estimators.inputs import label_columns, label_matrices
from jssvm.estimators.max_margin import MaxMargin
from jssvm.labels.columns import Columns
from jssvm.labels.truth import Truth
from jssvm.labels.unknown_marks import Label
from jssvm.losses import CostMatrix, Hamming
from jssvm.models.multioutput import MultiOutput, column_tree
from jssvm.prediction.questions import MaxMarginals, Question
from jssvm.problems.prices import checked_sample_weight
from jssvm.runtime.arrays import Matrix
from jssvm.selection.calibration import probabilities
from jssvm.selection.class_weights import class_weights
from jssvm.selection.columns import ColumnSelector
from jssvm.selection.network_selector import NetworkSelector


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class MultiOutputSSVM(MaxMargin):
    """A structural SVM for several categorical outputs, with a table of scores for linked pairs.

    X is a matrix `[n, d]`, dense or sparse, or a data frame. y is `[n, m]` of numbers or text, and
    each column has its own classes. None marks an unknown class, and a set lists the possible ones.
    As in scikit-learn, `classes_` and the methods that score every class give a list with an array
    for each column. `coef_` and `offsets_` list the classes of one column after another.

    `MaxMargin` and `TrainingOptions` describe the other options and fitted attributes.
    Here `oracle="auto"` is exact for up to 2¹⁶ combinations of classes, the keys of `class_weight`
    are pairs `(column, class)`, and `loss` cannot give costs by class.

    Args:
        edges: The pairs of columns that have a table: `"full"`, `"none"`, `"tree"` (Chow-Liu), or
            pairs of column numbers. `"auto"` tries all pairs, or a tree if there are more than 2¹⁶
            combinations of classes, and keeps them if they help on held-out rows. None is `"auto"`
            if C is, and otherwise `"full"`. Defaults to `None`.
        classes: A list of all classes for each column, if the training data lack some. Defaults to
            `None`.

    Attributes:
        label_names_ (list | None): The names of the columns, if y was a data frame.

    Examples:
        >>> X, y = [[0.0], [1.0]], [["billing", 1], ["outage", 3]]
        >>> MultiOutputSSVM(C=100.0).fit(X, y).predict([[0.9]]).tolist()
        [['outage', 3]]
    """

    edges: str | ArrayLike | None = None
    classes: Sequence[Iterable[Label] | None] | None = None

    _selector: ClassVar[type[NetworkSelector]] = ColumnSelector

    def _inputs(self, X: Any, *, reset: bool) -> Matrix:
        return label_matrices.features(self, X, reset=reset)

    def _truth(self, Y: Any, inputs: Matrix, *, reset: bool) -> Truth:
        return label_columns.truth(self, Y, inputs.shape[0], reset=reset)

    def _allowed(self, known: Any, inputs: Matrix) -> np.ndarray:
        return label_columns.allowed_states(self, known, inputs.shape[0])

    def _by_node(self, node_weight: Any, inputs: Matrix) -> Matrix:
        return label_matrices.checked(self, "node_weight", node_weight, inputs, len(self.classes_))

    @property
    def _columns(self) -> Columns:
        return Columns(self.classes_)

    def _names(self) -> tuple[list[Any], list[Any]]:
        return [], list(range(max(self._columns.counts)))

    def _output_names(self) -> list[tuple[str | int, Label]]:
        pairs = zip(self.label_names_ or range(len(self.classes_)), self.classes_, strict=True)
        return [(column, label) for column, classes in pairs for label in classes.tolist()]

    def _all_classes(self, *lists: Any) -> Any:
        return [[label for own in column for label in own] for column in zip(*lists, strict=True)]

    def _labels(self, states: np.ndarray) -> np.ndarray:
        return self._columns.labels(states)

    def _weighed(self, states: np.ndarray, sample_weight: ArrayLike | None) -> ArrayLike | None:
        table = None
        if self.class_weight is not None:
            on = self._columns.indicators(states) == 1
            if self.class_weight == "balanced":
                columns = zip(states.T, self.classes_, strict=True)
                each = [class_weights("balanced", [y], list(own)) for y, own in columns]
                table = np.array([np.ones(on.shape[1]), np.concatenate(each)])
            else:
                table = class_weights(self.class_weight, on, self._output_names())
            mean = (on @ table[1] + (states < 0).sum(axis=1)) / states.shape[1]
            sample_weight = checked_sample_weight(sample_weight, len(states)) * mean
        self._keep(class_weight_=table)
        return sample_weight

    def _model(
        self, inputs: Any, states: np.ndarray, sample_weight: ArrayLike | None
    ) -> MultiOutput:
        if _prices_classes(self.loss):
            raise ValueError(
                "the loss cannot have costs by class, because each column has its own classes: "
                "weigh columns with node_weight, and classes with class_weight"
            )
        edges = automatic.first_edges(self, states, sample_weight, column_tree)
        return MultiOutput(tuple(self._columns.counts), edges=edges)

    def _ask(self, question: Question, X: Any, known: Any) -> list[np.ndarray]:
        table = super()._ask(question, X, known)
        return self._columns.split(table)

    def predict_fractional(self, X: Any, *, known: Any = None) -> list[np.ndarray]:
        """Returns the LP relaxation's marginals, as an array `[n, classes]` for each column."""
        table = super().predict_fractional(X, known=known)
        return self._columns.split(table)

    def _probabilities(self, X: Any, known: Any) -> list[np.ndarray]:
        margins = self._columns.margins(super()._ask(MaxMarginals(), X, known))
        return self._columns.distributions(probabilities(margins, self.calibration_, binary=True))

    @property
    def edges_(self) -> np.ndarray:
        """The pairs of columns `[E, 2]` that have a table."""
        return self._fitted().model.links  # type: ignore[attr-defined]

    @property
    def edge_coef_(self) -> np.ndarray:
        """The score of each pair of classes, as a strictly upper matrix in the order of `coef_`."""
        tables, real = self._tables(), self._columns.real
        square = np.zeros(real.shape * 2, tables.dtype)
        square[self.edges_[:, 0], :, self.edges_[:, 1]] = tables
        return square[real][:, real]

    def __sklearn_tags__(self) -> Tags:
        return for_label_matrices(super().__sklearn_tags__(), multi_class=True)


def _prices_classes(loss: object) -> bool:
    if isinstance(loss, Hamming):
        prices = loss.cost, loss.false_positive, loss.false_negative
        return not all(isinstance(price, float) for price in prices)
    return isinstance(loss, CostMatrix)
