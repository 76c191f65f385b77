"""Users' data for models with a class at each node: chains and graphs."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.feature_extraction import DictVectorizer

from jssvm.estimators.base import Structured
from jssvm.models.base import Tabular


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
            if not (
                np.shape(part)[:1] > (0,)
                if hasattr(part, "shape")
                else hasattr(part, "__len__") and len(part)
            ):
                raise ValueError(f"example {i} must hold the features of at least one node")
        first = parts[0]
        dicts = isinstance(first, Sequence) and isinstance(first[0], Mapping)
        if reset:
            self.vectorizer_ = DictVectorizer(dtype=np.float32) if dicts else None
            names = list(getattr(first, "columns", ()))
            vars(self).pop("feature_names_in_", None)
            if names and all(isinstance(name, str) for name in names):
                self.feature_names_in_ = np.array(names, object)
        if dicts != (self.vectorizer_ is not None):
            raise ValueError(
                f"the model was fitted on {'matrices' if dicts else 'dicts'} of features"
            )
        if dicts:
            matrices = self._vectorised(parts, reset)
        else:
            matrices = [self._matrix(i, part) for i, part in enumerate(parts)]
        if reset:
            self.n_features_in_ = matrices[0].shape[1]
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
        assert self.vectorizer_ is not None
        for i, part in enumerate(parts):
            if not all(isinstance(node, Mapping) for node in part):
                raise ValueError(f"example {i} must be a list of dicts, like example 0")
        nodes = itertools.chain.from_iterable(parts)
        try:
            matrix = (
                self.vectorizer_.fit_transform(nodes)
                if reset
                else self.vectorizer_.transform(nodes)
            )
        except TypeError as error:
            raise ValueError(
                f"a feature's value must be a number, text or a list of texts: {error}"
            ) from None
        ends = np.cumsum([0, *map(len, parts)])
        return [matrix[start:end] for start, end in itertools.pairwise(ends)]

    def _edge_features(
        self, parts: Sequence[Any], counts: Sequence[int], reset: bool
    ) -> list[Any] | None:
        """[edges, F] for each example; None if no example has any."""
        if reset:
            widths = (
                np.shape(part)[-1:]
                for part, count in zip(parts, counts, strict=True)
                if count and part is not None
            )
            self.n_edge_features_ = next(widths, (0,))[0]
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

    def _per_node(self, name: str, Y: Any, inputs: Any) -> list[list[Any]]:
        if not hasattr(Y, "__len__") or len(Y) != len(inputs):
            raise ValueError(f"{name} must hold the labels of each of the {len(inputs)} examples")
        rows = []
        for i, (y, x) in enumerate(zip(Y, inputs, strict=True)):
            nodes = (x[0] if isinstance(x, tuple) else x).shape[0]
            rows.append(y.tolist() if hasattr(y, "tolist") else y)
            if not isinstance(rows[-1], Sequence) or len(y) != nodes:
                raise ValueError(
                    f"example {i} has {nodes} nodes, so {name}[{i}] needs {nodes} labels"
                )
        return rows

    def _index(self) -> dict[Any, int]:
        return {label: state for state, label in enumerate(self.classes_.tolist())}

    def _states(self, Y: Any, inputs: Any, *, reset: bool) -> list[np.ndarray]:
        rows = self._per_node("y", Y, inputs)
        for i, row in enumerate(rows):
            for node, label in enumerate(row):
                if not isinstance(label, str | int | float | np.generic) or label != label:
                    raise ValueError(f"y[{i}][{node}] is {label!r}: a class is a number or text")
        if reset:
            declared = () if self.classes is None else self.classes
            try:
                self.classes_ = np.array(sorted(set(declared) or set().union(*rows)))
            except TypeError:
                raise ValueError("the classes mix text and numbers: use one or the other") from None
        index = self._index()
        states = [np.array([index.get(label, -1) for label in row], np.int32) for row in rows]
        for i, row in enumerate(states if reset else ()):
            for node in np.flatnonzero(row < 0):
                raise ValueError(f"y[{i}][{node}] is {rows[i][node]!r}, which is not in classes")
        return states

    def _allowed(self, known: Any, inputs: Any) -> list[np.ndarray]:
        index, masks = self._index(), []
        for i, row in enumerate(self._per_node("known", known, inputs)):
            masks.append(np.ones((len(row), len(index)), bool))
            for node, given in enumerate(row):
                if given is None:
                    continue
                labels = given if isinstance(given, set | frozenset | list | tuple) else [given]
                if strangers := [label for label in labels if label not in index]:
                    raise ValueError(
                        f"known[{i}][{node}] holds {strangers[0]!r}, which is not a class"
                    )
                masks[-1][node] = np.isin(np.arange(len(index)), [index[label] for label in labels])
        return masks

    def _labels(self, states: Any) -> list[np.ndarray]:
        return [self.classes_[row] for row in states]

    def _tables(self) -> np.ndarray:
        model = self.predictor_.model
        assert isinstance(model, Tabular)
        return np.asarray(model.tables(self.predictor_.weights.edge))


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
