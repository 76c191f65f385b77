"""Users' data for models with a class at each node: chains and graphs."""

import dataclasses
import itertools
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn, cast

import numpy as np
import scipy.sparse

from jssvm.estimators import hosts, named_features
from jssvm.estimators.base import Structured
from jssvm.estimators.forms import (
    column_names,
    is_missing,
    listed,
    plain,
    selected,
    text_names,
)
from jssvm.labels import unknown_marks
from jssvm.labels.truth import Truth
from jssvm.models.base import Tabular
from jssvm.prediction.per_example import PerExample
from jssvm.runtime import limits
from jssvm.runtime.options import COUNT, check
from jssvm.runtime.ragged import Ragged, row_counts

_CLASS_TYPES = {str, int, float, bool}
SETS = set | frozenset | list | tuple  # of classes, in place of one
_UNKNOWN = -2  # while y is read, since −1 is a class that training has not seen


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class NodeClassifier(Structured):
    """Each example has its own number of nodes, with a row of features and a class for each."""

    classes: Any = None
    symmetric: bool = False
    min_count: int = 1

    def _node_features(self, parts: Sequence[Any], reset: bool) -> Sequence[Any]:
        """A matrix for each example, from matrices, data frames or lists of dicts."""
        if not len(parts):
            raise ValueError("X holds no examples")
        parts = list(map(listed, parts))
        counts = list(map(_length, parts))
        for i, (part, count) in enumerate(zip(parts, counts, strict=True)):
            if isinstance(part, Mapping):
                raise ValueError(
                    f"example {i} is one dict: X must be a list of sequences, each a list of "
                    "dicts, so pass a single sequence as [sequence]"
                )
            if not count and (reset or not _is_empty(part)):
                raise ValueError(f"example {i} must hold the features of at least one node")
            limits.NODES.check(count, f"example {i}: ")
        named = named_features.are_named(parts)
        if reset:
            check(COUNT, min_count=self.min_count)
            if self.min_count > 1 and not named:
                raise ValueError("min_count drops named features, and X holds matrices")
            self.vocabulary_: dict[str, int] | None = None
            self.__dict__.pop("feature_names_in_", None)
            if names := text_names(parts[0]):
                self.feature_names_in_ = np.array(names, object)
        elif named and self.vocabulary_ is None:
            raise ValueError("the model was fitted on matrices of features, not on dicts")
        if named or self.vocabulary_ is not None:
            matrices = [
                self._vectorised([p if n else [] for p, n in zip(parts, counts, strict=True)])
            ]
        else:
            matrices = [
                self._matrix(i, part) if counts[i] else np.zeros((0, self.n_features_in_))
                for i, part in enumerate(parts)
            ]
        if reset:
            self.n_features_in_: int = matrices[0].shape[1]
            limits.FEATURES.check(self.n_features_in_)
            if not self.n_features_in_:
                raise ValueError("X holds no features")
        for i, matrix in enumerate(matrices):
            if matrix.shape[1] != self.n_features_in_:
                raise ValueError(
                    f"example {i} has {matrix.shape[1]} features, not {self.n_features_in_}"
                )
        return matrices if self.vocabulary_ is None else Ragged(matrices[0], counts)

    def _matrix(self, index: int, part: Any) -> Any:
        if hasattr(part, "columns") and hasattr(self, "feature_names_in_"):
            names = self.feature_names_in_.tolist()
            for name in sorted(set(names).difference(column_names(part))):
                raise ValueError(f"example {index} lacks the column {name!r}")
            part = selected(part, names)
        return numbers(part, f"example {index}: features", "[nodes, features]")

    def _vectorised(self, parts: Sequence[Any]) -> Any:
        """The named features of all examples' nodes, as one matrix."""
        for i, part in enumerate(parts):
            if getattr(part, "ndim", 1) != 1:
                raise ValueError(f"example {i} is a matrix, but the model takes dicts of features")
        if self.vocabulary_ is not None:
            return named_features.transform(parts, self.vocabulary_)
        self.vocabulary_, matrix = named_features.fit_transform(
            parts, lambda names: hosts.union(self.devices, names), self._frequent
        )
        return matrix

    def _frequent(self, counts: np.ndarray) -> np.ndarray:
        """Which names to keep, from how often each occurs on this host."""
        if self.min_count == 1:
            return np.ones(len(counts), bool)
        kept = np.sum(hosts.from_all(self.devices, counts.tolist()), axis=0) >= self.min_count
        if not kept.any():
            raise ValueError(f"no feature occurs min_count={self.min_count} times: lower it")
        return kept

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
        if not width and all(part is None for part in parts):
            return None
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
        if not isinstance(inputs, Sequence):  # a matrix, with a row for each example's one node
            return [1] * inputs.shape[0]
        nodes = [x[0] for x in inputs] if isinstance(inputs[0], tuple) else inputs
        return row_counts(nodes).tolist()

    def _per_node(self, name: str, Y: Any, inputs: Any) -> list[list[Any]]:
        Y = np.asarray(Y) if hasattr(Y, "columns") else listed(Y)
        if _length(Y) != len(inputs):
            raise ValueError(f"{name} must hold the labels of each of the {len(inputs)} examples")
        rows = []
        for i, (y, nodes) in enumerate(zip(Y, self._node_counts(inputs), strict=True)):
            row = plain(listed(y))
            if not isinstance(row, Sequence) or len(row) != nodes:
                raise ValueError(
                    f"example {i} has {nodes} nodes, so {name}[{i}] needs {nodes} labels"
                )
            rows.append(list(row if set(map(type, row)) <= _CLASS_TYPES else map(plain, row)))
        return rows

    def _index(self) -> dict[Any, int]:
        return {label: state for state, label in enumerate(self.classes_.tolist())}

    def _truth(self, Y: Any, inputs: Any, *, reset: bool) -> Truth:
        rows = self._per_node("y", Y, inputs)
        labels, ends = list(itertools.chain.from_iterable(rows)), np.cumsum(list(map(len, rows)))

        def refuse(place: int, reason: str) -> NoReturn:
            i = int(np.searchsorted(ends, place, "right"))
            node = place - ends[i] + len(rows[i])
            raise ValueError(f"y[{i}][{node}] is {rows[i][node]!r}{reason}")

        sets: dict[int, list[Any]] = {}  # by place
        if not set(map(type, labels)) <= _CLASS_TYPES or any(map(is_missing, set(labels))):
            for place, label in enumerate(labels):
                members = list(map(plain, label)) if isinstance(label, SETS) else [label]
                if len(members) == 1 and not _is_no_class(members[0]):
                    labels[place] = members[0]
                    continue
                if isinstance(label, SETS) or not is_missing(label):
                    # A repeat marks a row of indicators, which would pass for a set of 0 and 1.
                    if any(map(_is_no_class, members)) or not 0 < len(members) == len(set(members)):
                        refuse(place, ": a label is a number or text, a set of those, or None")
                    sets[place] = members
                labels[place] = None
        if reset:
            self.classes_ = self._sorted_classes(set(labels).union(*sets.values()) - {None})
        own = self._index()
        index = own | dict.fromkeys([None, *unknown_marks.marks_outside(own)], _UNKNOWN)
        states = np.fromiter(map(index.get, labels, itertools.repeat(-1)), np.int32, len(labels))
        for place in np.flatnonzero(states == -1).tolist() if reset else ():
            refuse(place, ", which is not in classes")
        allowed = None
        if (unknown := states == _UNKNOWN).any():
            allowed = (states[:, None] == np.arange(len(self.classes_))) | unknown[:, None]
            for place, members in sets.items():
                allowed[place] = False
                allowed[place, [own[label] for label in members if label in own]] = True
                if reset and allowed[place].sum() < len(members):
                    refuse(place, ", of which some is not in classes")
        return Truth(np.split(np.maximum(states, -1), ends[:-1]), allowed)

    def _sorted_classes(self, present: set[Any]) -> np.ndarray:
        if isinstance(self.classes, str) or not isinstance(self.classes, Iterable | None):
            raise ValueError(f"classes must be a list of all classes, not {self.classes!r}")
        if self.classes is None:  # all hosts must take the same marks as unknown
            found = set(itertools.chain(*hosts.from_all(self.devices, list(present))))
            found -= unknown_marks.marks_among(found)
        try:
            if self.classes is None:
                classes = sorted(found)
            else:
                classes = hosts.union(self.devices, map(plain, self.classes))
        except TypeError:
            raise ValueError("the classes must be all text or all numbers") from None
        limits.CLASSES.check(len(classes))
        if not classes:
            raise ValueError("y has no known label")
        marks = [mark for mark in unknown_marks.MARKS if mark in classes]
        # −1 and 1 are an SVM's usual two classes, and −2 to 2 is plainly a scale.
        doubtful = classes != [-1, 1] and unknown_marks.are_numbered(set(classes) - set(marks))
        if marks and doubtful and self.classes is None:
            warnings.warn(
                f"{marks[0]} in y is taken as a class: mark an unknown label with None or NaN, or "
                "list all classes in classes= if it is one",
                stacklevel=4,
            )
        return np.array(classes)

    def _allowed(self, known: Any, inputs: Any) -> list[np.ndarray]:
        index, classes, masks = self._index(), self.classes_.tolist(), []
        marks = unknown_marks.marks_outside(index)
        for i, row in enumerate(self._per_node("known", known, inputs)):
            masks.append(np.ones((len(row), len(index)), bool))
            for node, given in enumerate(map(plain, row)):
                if is_missing(given) or given in marks:
                    continue
                labels = given if isinstance(given, SETS) else [given]
                if strangers := [label for label in labels if label not in classes]:
                    raise ValueError(
                        f"known[{i}][{node}] holds {strangers[0]!r}, which is not a class"
                    )
                masks[-1][node] = False
                masks[-1][node, [index[label] for label in labels]] = True
        return masks

    def _labels(self, states: Any) -> list[np.ndarray]:
        return PerExample(self.classes_[row] for row in states)

    def _ask(self, question: Any, X: Any, known: Any) -> Any:
        return PerExample(super()._ask(question, X, known))

    def _tables(self) -> np.ndarray:
        model = cast(Tabular, self._fitted().model)
        return np.asarray(model.tables(self.predictor_.weights.edge))


def for_lists_of_examples(tags: Any) -> Any:
    """scikit-learn's tags, where X has an item for each example and y a class for each node."""
    inputs, target = tags.input_tags, tags.target_tags
    inputs.two_d_array, inputs.three_d_array, inputs.dict = False, True, True
    target.required, target.two_d_labels = True, True
    target.multi_output, target.single_output = True, False
    return tags


def _length(value: Any) -> int:
    """The rows of a matrix or the items of a list; 0 for anything else."""
    if hasattr(value, "shape"):
        return value.shape[0] if value.shape else 0
    return len(value) if hasattr(value, "__len__") and not isinstance(value, Mapping) else 0


def _is_empty(value: Any) -> bool:
    """Whether it is a container with no rows."""
    if hasattr(value, "shape"):
        return value.shape[:1] == (0,)
    return isinstance(value, list | tuple) and not value


def _is_no_class(label: Any) -> bool:
    return not isinstance(label, str | int | float) or is_missing(label)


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
