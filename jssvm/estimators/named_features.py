"""Features given by name, in the forms that CRFsuite's Python wrappers take."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse

_LISTS = list | tuple | set | frozenset
_NUMBERS = int | float | np.integer | np.floating | np.bool_


def are_named(examples: Sequence[Any]) -> bool:
    """Whether the first node that has any features gives them by name."""
    for example in examples:
        if hasattr(example, "columns") or getattr(example, "ndim", 1) != 1:
            return False
        for node in example:
            if isinstance(node, Mapping | str):
                return True
            if not isinstance(node, _LISTS) or node:
                return isinstance(node, _LISTS) and all(isinstance(name, str) for name in node)
    return False


def _entries(node: Any, prefix: str = "") -> Iterator[tuple[str, float]]:
    if isinstance(node, _LISTS) and all(isinstance(name, str) for name in node):
        yield from ((prefix + name, 1.0) for name in node)
        return
    if not isinstance(node, Mapping):
        raise ValueError(
            f"{prefix[:-1] or 'a node'} must be a dict or a list of feature names, not {node!r:.60}"
            "; jssvm.datasets.window_features makes features from words"
        )
    for key, value in node.items():
        if isinstance(value, str):
            yield f"{prefix}{key}={value}", 1.0
        elif isinstance(value, _NUMBERS) and math.isfinite(value):
            yield f"{prefix}{key}", float(value)
        elif isinstance(value, Mapping | _LISTS):
            yield from _entries(value, f"{prefix}{key}=")
        else:
            raise ValueError(
                f"feature {key!r} is {value!r:.60}: give a finite number, text, a list of texts "
                "or a dict"
            )


def collect(examples: Sequence[Any]) -> tuple[list[str], scipy.sparse.csr_array]:
    """The names in order of appearance, and a row over them for each node of each example."""
    column: dict[str, int] = {}
    columns, values, ends = [], [], [0]
    for i, example in enumerate(examples):
        for position, node in enumerate(example):
            try:
                for name, value in _entries(node):
                    columns.append(column.setdefault(name, len(column)))
                    values.append(value)
            except ValueError as error:
                raise ValueError(f"example {i}, node {position}: {error}") from None
            ends.append(len(columns))
    arrays = np.array(values, float), np.array(columns, np.int32), ends
    return list(column), scipy.sparse.csr_array(arrays, (len(ends) - 1, len(column)))


def renumbered(
    names: list[str], matrix: scipy.sparse.csr_array, vocabulary: dict[str, int]
) -> scipy.sparse.csr_array:
    """The matrix with the vocabulary's columns. Other names are dropped, and repeats add up."""
    target = np.array([vocabulary.get(name, -1) for name in names], np.int32)
    kept = np.flatnonzero(target >= 0).astype(np.int32)
    moves = np.ones(len(kept)), (kept, target[kept])
    return (matrix @ scipy.sparse.csr_array(moves, (len(names), len(vocabulary)))).sorted_indices()
