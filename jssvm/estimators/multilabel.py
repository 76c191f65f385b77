"""Multi-label classification."""

import dataclasses
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_array, validate_data

from jssvm.estimators import hosts
from jssvm.estimators.base import Structured
from jssvm.estimators.max_margin import MaxMargin
from jssvm.models import MultiLabel, chow_liu
from jssvm.problems.problem import checked_sample_weight
from jssvm.runtime import limits


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class MultiLabelSSVM(ClassifierMixin, MaxMargin):
    """A structural SVM over a pairwise MRF of binary labels (Finley and Joachims).

    X is [n, d], dense or sparse, and y is [n, L] of 0 and 1.

    Attributes:
      edges: "full", "none", "tree" (Chow-Liu) or pairs of label numbers.

    >>> X, y = [[0.0], [1.0]], [[1, 0], [0, 1]]
    >>> MultiLabelSSVM().fit(X, y).predict(X).tolist()
    [[1, 0], [0, 1]]
    """

    edges: Any = "full"

    score = Structured.score

    def _inputs(self, X: Any, *, reset: bool) -> Any:
        form = {"accept_sparse": "csr", "dtype": [float, np.float32], "ensure_all_finite": False}
        if not reset and hasattr(self, "schema_") and not hasattr(X, "columns"):
            # The reader has matched the columns by name, so an array's lack of names is no risk.
            return check_array(X, **form)
        matrix = validate_data(self, X, reset=reset, **form)
        limits.FEATURES.check(matrix.shape[1])
        return matrix

    def _matrix(self, name: str, labels: Any, inputs: Any, width: int | None) -> np.ndarray:
        if labels is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        if width and self.label_names_ and hasattr(labels, "columns"):
            if missing := [column for column in self.label_names_ if column not in labels.columns]:
                raise ValueError(f"{name} lacks the label {missing[0]!r}")
            labels = labels[self.label_names_]
        try:
            if hasattr(labels, "columns"):
                labels = labels.to_numpy(float, na_value=np.nan)
            matrix: Any = labels if scipy.sparse.issparse(labels) else np.asarray(labels, float)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must be a matrix of 0 and 1: {error}") from None
        rows = inputs.shape[0]
        if matrix.ndim != 2 or matrix.shape != (rows, width or max(matrix.shape[1], 1)):
            raise ValueError(
                f"{name} must be [{rows}, {width or 'labels'}], a row for each row of X and a "
                f"column for each label, not {matrix.shape}"
            )
        limits.LABELS.check(matrix.shape[1])
        return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix

    def _states(self, Y: Any, inputs: Any, *, reset: bool) -> np.ndarray:
        matrix = self._matrix("y", Y, inputs, None if reset else len(self.classes_))
        for row, label in np.argwhere((matrix != 0) & (matrix != 1)):
            raise ValueError(f"y[{row}, {label}] is {matrix[row, label]:g}: labels must be 0 or 1")
        if reset:
            self.classes_: np.ndarray = np.arange(matrix.shape[1])
            dtype = Y.dtype if scipy.sparse.issparse(Y) else np.asarray(Y).dtype
            self.label_dtype_ = dtype.name if dtype.kind in "biuf" else "int64"
            names = list(getattr(Y, "columns", ()))
            self.label_names_ = names if names and all(isinstance(n, str) for n in names) else None
        return matrix.astype(np.int32)

    def _allowed(self, known: Any, inputs: Any) -> np.ndarray:
        if self.label_names_ and hasattr(known, "columns"):
            for column in known.columns.difference(self.label_names_):
                raise ValueError(f"known has the column {column!r}, which is not a label")
            known = known.reindex(columns=self.label_names_)
        matrix = self._matrix("known", known, inputs, len(self.classes_))
        matrix = np.where(np.isnan(matrix), -1, matrix)
        for row, label in np.argwhere(~np.isin(matrix, (-1, 0, 1))):
            raise ValueError(f"known[{row}, {label}] is {matrix[row, label]:g}, not 0, 1 or −1")
        return np.stack([matrix != 1, matrix != 0], axis=-1)

    def _labels(self, states: Any) -> np.ndarray:
        return states.astype(self.label_dtype_)

    def _model(self, inputs: Any, states: np.ndarray, sample_weight: Any) -> MultiLabel:
        edges = self.edges
        if isinstance(edges, str) and edges not in ("full", "none", "tree"):
            raise ValueError(f'edges must be "full", "none", "tree" or pairs, not {edges!r}')
        if isinstance(edges, str) and edges == "tree":
            weight = checked_sample_weight(sample_weight, len(states))
            parts = hosts.from_all(self.devices, [states.tolist(), weight.tolist()])
            labels, weight = map(np.concatenate, zip(*parts, strict=True))
            edges = chow_liu(labels, sample_weight=weight) if weight.any() else "none"
        return MultiLabel(states.shape[1], edges=edges)

    @property
    def edges_(self) -> np.ndarray:
        """[E, 2]: the pairs of labels that have a weight."""
        model = self._fitted().model
        assert isinstance(model, MultiLabel)
        return model.pairs

    @property
    def edge_coef_(self) -> np.ndarray:
        """[L, L], strictly upper: the score of each pair being on."""
        weights = self._fitted().weights.edge
        square = np.zeros((len(self.classes_),) * 2, weights.dtype)
        square[*self.edges_.T] = weights
        return square

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output, tags.target_tags.single_output = True, False
        tags.classifier_tags.multi_label, tags.classifier_tags.multi_class = True, False
        return tags
