"""Users' data for models with a class at each node: chains and graphs."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from jssvm.estimators import hosts, named_features
from jssvm.estimators.base import Structured
from jssvm.models.base import Tabular
from jssvm.runtime import limits


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class NodeClassifier(Structured):
    """Each example has its own number of nodes, with a row of features and a class for each."""

    classes: Any = None
    symmetric: bool = False

    def _node_features(self, parts: Sequence[Any], reset: bool) -> list[Any]:
        """A matrix for each example, from matrices, data frames or lists of dicts."""
        if not len(parts):
            raise ValueError("X holds no examples")
        for i, part in enumerate(parts):
            count = _length(part)
            if not count:
                raise ValueError(f"example {i} must hold the features of at least one node")
            limits.NODES.check(count, f"example {i}: ")
        named = named_features.are_named(parts)
        if reset:
            self.vocabulary_: dict[str, int] | None = None
            names = list(getattr(parts[0], "columns", ()))
            self.__dict__.pop("feature_names_in_", None)
            if names and all(isinstance(name, str) for name in names):
                self.feature_names_in_ = np.array(names, object)
        elif named and self.vocabulary_ is None:
            raise ValueError("the model was fitted on matrices of features, not on dicts")
        if named or self.vocabulary_ is not None:
            matrices = self._vectorised(parts, reset)
        else:
            matrices = [self._matrix(i, part) for i, part in enumerate(parts)]
        if reset:
            self.n_features_in_ = matrices[0].shape[1]
            limits.FEATURES.check(self.n_features_in_)
            if not self.n_features_in_:
                raise ValueError("X holds no features")
        for i, matrix in enumerate(matrices):
            if matrix.shape[1] != self.n_features_in_:
                raise ValueError(
                    f"example {i} has {matrix.shape[1]} features, not {self.n_features_in_}"
                )
        return matrices

    def _matrix(self, index: int, part: Any) -> Any:
        if hasattr(part, "columns") and hasattr(self, "feature_names_in_"):
            if missing := [name for name in self.feature_names_in_ if name not in part.columns]:
                raise ValueError(f"example {index} lacks the column {missing[0]!r}")
            part = part[self.feature_names_in_]
        return numbers(part, f"example {index}: features", "[nodes, features]")

    def _vectorised(self, parts: Sequence[Any], reset: bool) -> list[Any]:
        for i, part in enumerate(parts):
            if getattr(part, "ndim", 1) != 1:
                raise ValueError(f"example {i} is a matrix, but the model takes dicts of features")
        names, matrix = named_features.collect(parts)
        if reset:
            everyones = hosts.union(self.devices, set(names))
            self.vocabulary_ = {name: column for column, name in enumerate(everyones)}
        assert self.vocabulary_ is not None
        matrix = named_features.renumbered(names, matrix, self.vocabulary_)
        ends = np.cumsum([0, *map(len, parts)])
        return [matrix[start:end] for start, end in itertools.pairwise(ends)]

    def _edge_features(
        self, parts: Sequence[Any], counts: Sequence[int], reset: bool
    ) -> list[Any] | None:
        """[edges, F] for each example; None if no example has any."""
        if reset:
            widths = (
                numbers(part, f"example {i}: edge features", "[edges, features]").shape[1]
                for i, (part, count) in enumerate(zip(parts, counts, strict=True))
                if count and part is not None
            )
            self.n_edge_features_ = max(hosts.from_all(self.devices, next(widths, 0)))
        width, checked = self.n_edge_features_, []
        for i, (part, count) in enumerate(zip(parts, counts, strict=True)):
            matrix = np.zeros((count, 0 if count else width))
            if count and part is not None:
                matrix = numbers(part, f"example {i}: edge features", "[edges, features]")
                matrix = matrix.toarray() if scipy.sparse.issparse(matrix) else matrix
            if matrix.shape != (count, width):
                raise ValueError(
                    f"example {i}: edge features must be {(count, width)}, not {matrix.shape}"
                )
            for edge, feature in np.argwhere(~np.isfinite(matrix)):
                raise ValueError(f"example {i}, edge {edge}, feature {feature} is NaN or infinite")
            checked.append(matrix)
        return checked if width else None

    def _node_counts(self, inputs: Any) -> list[int]:
        if not isinstance(inputs, list):  # a matrix, with a row for each example's one node
            return [1] * inputs.shape[0]
        return [(x[0] if isinstance(x, tuple) else x).shape[0] for x in inputs]

    def _per_node(self, name: str, Y: Any, inputs: Any) -> list[list[Any]]:
        if _length(Y) != len(inputs):
            raise ValueError(f"{name} must hold the labels of each of the {len(inputs)} examples")
        rows = []
        examples = Y.to_numpy() if hasattr(Y, "columns") else Y
        for i, (y, nodes) in enumerate(zip(examples, self._node_counts(inputs), strict=True)):
            row = _plain(y)
            if not isinstance(row, Sequence) or len(row) != nodes:
                raise ValueError(
                    f"example {i} has {nodes} nodes, so {name}[{i}] needs {nodes} labels"
                )
            rows.append(list(map(_plain, row)))
        return rows

    def _index(self) -> dict[Any, int]:
        return {label: state for state, label in enumerate(self.classes_.tolist())}

    def _states(self, Y: Any, inputs: Any, *, reset: bool) -> list[np.ndarray]:
        rows = self._per_node("y", Y, inputs)
        for i, row in enumerate(rows):
            for node, label in enumerate(row):
                if not isinstance(label, str | int | float) or label != label:
                    raise ValueError(f"y[{i}][{node}] is {label!r}: a class is a number or text")
        if reset:
            self.classes_ = self._sorted_classes(rows)
        index = self._index()
        states = [np.array([index.get(label, -1) for label in row], np.int32) for row in rows]
        for i, found in enumerate(states if reset else ()):
            for node in np.flatnonzero(found < 0).tolist():
                raise ValueError(f"y[{i}][{node}] is {rows[i][node]!r}, which is not in classes")
        return states

    def _sorted_classes(self, rows: list[list[Any]]) -> np.ndarray:
        if isinstance(self.classes, str) or not isinstance(self.classes, Iterable | None):
            raise ValueError(f"classes must be a list of all classes, not {self.classes!r}")
        try:
            found = set().union(*rows) if self.classes is None else set(map(_plain, self.classes))
            classes = hosts.union(self.devices, found)
        except TypeError:
            raise ValueError("the classes must be all text or all numbers") from None
        limits.CLASSES.check(len(classes))
        return np.array(classes)

    def _allowed(self, known: Any, inputs: Any) -> list[np.ndarray]:
        index, classes, masks = self._index(), self.classes_.tolist(), []
        for i, row in enumerate(self._per_node("known", known, inputs)):
            masks.append(np.ones((len(row), len(index)), bool))
            for node, given in enumerate(row):
                if given is None or (isinstance(given, float) and given != given):
                    continue
                labels = given if isinstance(given, set | frozenset | list | tuple) else [given]
                if strangers := [label for label in labels if label not in classes]:
                    raise ValueError(
                        f"known[{i}][{node}] holds {strangers[0]!r}, which is not a class"
                    )
                masks[-1][node] = np.isin(np.arange(len(index)), [index[label] for label in labels])
        return masks

    def _labels(self, states: Any) -> list[np.ndarray]:
        return [self.classes_[row] for row in states]

    def _tables(self) -> np.ndarray:
        model = self._fitted().model
        assert isinstance(model, Tabular)
        return np.asarray(model.tables(self.predictor_.weights.edge))


def _length(value: Any) -> int:
    """The rows of a matrix or the items of a list; 0 for anything else."""
    if hasattr(value, "shape"):
        return value.shape[0] if value.shape else 0
    return len(value) if hasattr(value, "__len__") and not isinstance(value, Mapping) else 0


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def numbers(value: Any, name: str, shape: str) -> Any:
    """A dense or CSR matrix of numbers, or a ValueError that names it."""
    try:
        matrix = (
            scipy.sparse.csr_array(value) if scipy.sparse.issparse(value) else np.asarray(value)
        )
        if matrix.dtype.kind not in "biuf":
            matrix = matrix.astype(
                float, casting="same_kind" if matrix.dtype.kind == "c" else "unsafe"
            )
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers, shaped {shape}: {error}") from None
    if matrix.ndim != 2:
        raise ValueError(f"{name} must be shaped {shape}, not {matrix.shape}")
    return matrix
