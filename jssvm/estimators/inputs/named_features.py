"""Features given by name, in the forms that CRFsuite's Python wrappers take."""

import collections
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

_TEXTS = {str, np.str_}
_LISTS = list | tuple | set | frozenset
_NUMBERS = int | float | np.integer | np.floating | np.bool_
_EXAMPLES_A_BLOCK = 32  # few enough that their names, as strings, stay in the processor's cache

_flatten = itertools.chain.from_iterable


class _Block(NamedTuple):
    """The features of some nodes. Each one's name is "key=text", or the text if the key is None."""

    keys: Iterable[str | None]
    texts: list[str]
    values: np.ndarray | None  # None if all are 1
    counts: list[int]  # for each node


# Maps an embedding's prefix "key=" and its size to the first node that has them.
_Sizes = dict[tuple[str, int], str]


def _names(keys: Iterable[str | None], texts: Iterable[str]) -> list[str]:
    pairs = zip(keys, texts, strict=False)
    return [text if key is None else f"{key}={text}" for key, text in pairs]


def are_named(examples: Sequence[Any]) -> bool:
    """Whether the first node that has any features gives them by name."""
    for example in examples:
        if hasattr(example, "columns") or getattr(example, "ndim", 1) != 1:
            return False
        for node in example:
            if isinstance(node, Mapping | str):
                return True
            if not isinstance(node, _LISTS) or node:
                return _are_texts(node)
    return False


def _entries(node: Any, sizes: set[tuple[str, int]], prefix: str = "") -> list[tuple[str, float]]:
    """A node's (name, value) pairs. `sizes` gains the prefix and size of each embedding."""
    if _are_texts(node):
        return [(prefix + name, 1.0) for name in node]
    if not isinstance(node, Mapping):
        raise ValueError(
            f"{prefix[:-1] or 'a node'} must be a dict or a list of feature names, not {node!r:.60}"
            "; make features from words with jssvm.datasets.token_features or window_features, "
            "and use the same function for training and prediction"
        )
    entries = []
    for key, value in node.items():
        if isinstance(value, str):
            entries.append((f"{prefix}{key}={value}", 1.0))
        elif isinstance(value, _NUMBERS) and math.isfinite(value):
            entries.append((f"{prefix}{key}", float(value)))
        elif vector := _embedding(value):
            sizes.add((f"{prefix}{key}=", len(vector)))
            entries += zip(_components(f"{prefix}{key}=", len(vector)), vector, strict=True)
        elif isinstance(value, Mapping) or _are_texts(value):
            entries += _entries(value, sizes, f"{prefix}{key}=")
        else:
            raise ValueError(
                f"feature {key!r} is {value!r:.60}: give a finite number, text, a list of either "
                "or a dict"
            )
    return entries


def _are_texts(value: object) -> bool:
    return isinstance(value, _LISTS) and all(isinstance(name, str) for name in value)


def _embedding(value: Any) -> list[float]:
    """The items of a list or array of finite numbers; none of anything else."""
    if isinstance(value, list | tuple):
        if not all(issubclass(kind, _NUMBERS) for kind in set(map(type, value))):
            return []
    elif getattr(value, "ndim", 0) != 1:
        return []
    vector = np.asarray(value)
    return vector.tolist() if vector.dtype.kind in "biuf" and np.isfinite(vector).all() else []


@functools.lru_cache
def _components(prefix: str, size: int) -> list[str]:
    return [f"{prefix}{index}" for index in range(size)]


def _check_sizes(sizes: _Sizes, vocabulary: dict[str, int]) -> None:
    """Refuses an embedding whose size differs from that in training."""
    for (prefix, size), place in sizes.items():
        wanted = next(i for i in itertools.count() if f"{prefix}{i}" not in vocabulary)
        if wanted not in (0, size):
            raise ValueError(
                f"{place}: the embedding {prefix[:-1]!r} has {size} numbers, and in training it "
                f"has {wanted}"
            )


def _of_flat_dicts(nodes: list[Any]) -> _Block | None:
    """The fast path for dicts of text and numbers. It is None for nodes of another form."""
    if not set(map(type, nodes)) <= {dict}:
        return None
    keys, values = _flatten(nodes), list(_flatten(map(dict.values, nodes)))
    if not set(map(type, set().union(*nodes))) <= {str}:
        # Compared as text, 1 is not taken for True, nor None for no key.
        keys = _flatten(map(format, node) for node in nodes)
    kinds, counts = set(map(type, values)), list(map(len, nodes))
    if kinds <= _TEXTS:
        return _Block(keys, values, None, counts)
    if not all(kind in _TEXTS or issubclass(kind, _NUMBERS) for kind in kinds):
        return None
    entries = list(zip(keys, values, strict=True))
    numbers = np.array([1.0 if isinstance(value, str) else value for value in values], float)
    prefixes = [key if isinstance(value, str) else None for key, value in entries]
    texts = [value if isinstance(value, str) else key for key, value in entries]
    return _Block(prefixes, texts, numbers, counts) if np.isfinite(numbers).all() else None


def _of_name_lists(nodes: list[Any]) -> _Block | None:
    """The fast path for lists of names. It is None for nodes of another form."""
    if not all(issubclass(kind, _LISTS) for kind in set(map(type, nodes))):
        return None
    names = list(_flatten(nodes))
    block = _Block(itertools.repeat(None), names, None, list(map(len, nodes)))
    return block if set(map(type, names)) <= {str} else None


def _of_any_form(examples: Sequence[Any], first: int, sizes: _Sizes) -> _Block:
    """The entries of examples `first`, `first` + 1, …, or an error that names the place."""
    rows = []
    for i, example in enumerate(examples, first):
        for position, node in enumerate(example):
            place = f"example {i}, node {position}"
            found: set[tuple[str, int]] = set()
            try:
                rows.append(_entries(node, found))
            except ValueError as error:
                raise ValueError(f"{place}: {error}") from None
            sizes.update(dict.fromkeys(found.difference(sizes), place))
    values = np.array([value for _, value in _flatten(rows)], float)
    names = [name for name, _ in _flatten(rows)]
    return _Block(itertools.repeat(None), names, values, list(map(len, rows)))


def _numbered(
    examples: Sequence[Any], number: Callable[..., Iterable[int]]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, _Sizes]:
    """CSR's values, columns and row ends, where `number(keys, texts)` gives the columns."""
    embeddings: _Sizes = {}
    values, columns, counts = [], [], [0]
    for first in range(0, len(examples), _EXAMPLES_A_BLOCK):
        block = examples[first : first + _EXAMPLES_A_BLOCK]
        nodes = list(_flatten(block))
        keys, texts, given, sizes = (
            _of_flat_dicts(nodes) or _of_name_lists(nodes) or _of_any_form(block, first, embeddings)
        )
        values.append(np.ones(len(texts), np.float32) if given is None else given)
        columns.append(np.fromiter(number(keys, texts), np.int32, len(texts)))
        counts += sizes
    ends = np.array(list(itertools.accumulate(counts)), np.int32 if sum(counts) < 2**31 else int)
    return np.concatenate(values), np.concatenate(columns), ends, embeddings


def _canonical(
    values: np.ndarray, columns: np.ndarray, ends: np.ndarray, width: int
) -> scipy.sparse.csr_array:
    matrix = scipy.sparse.csr_array((values, columns, ends), (len(ends) - 1, width))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def fit_transform(
    examples: Sequence[Any],
    in_order: Callable[[list[str]], list[str]],
    keep: Callable[[np.ndarray], np.ndarray] = lambda counts: counts >= 0,
) -> tuple[dict[str, int], scipy.sparse.csr_array]:
    """The vocabulary `in_order(names)`, and a row over it for each node of each example.

    `keep` says which names stay in it, from how often each occurs.
    """
    # Numbering the texts of each key builds a name once, and not each time that it occurs.
    following = itertools.count().__next__
    by_key: dict = collections.defaultdict(lambda: collections.defaultdict(following))
    values, columns, ends, sizes = _numbered(
        examples, lambda keys, texts: map(operator.getitem, map(by_key.__getitem__, keys), texts)
    )
    names = list(_flatten(_names(itertools.repeat(key), texts) for key, texts in by_key.items()))
    vocabulary = dict(zip(in_order(names), itertools.count()))
    moved = np.empty(len(names), np.int32)
    moved[list(_flatten(map(dict.values, by_key.values())))] = [vocabulary[n] for n in names]
    _check_sizes(sizes, vocabulary)
    counts = np.bincount(moved, np.bincount(columns, minlength=len(names)), len(vocabulary))
    if not (kept := keep(counts)).all():
        vocabulary = dict(zip(itertools.compress(vocabulary, kept), itertools.count()))
        values = values * kept[moved][columns]
        moved = np.maximum(np.cumsum(kept, dtype=np.int32) - 1, 0)[moved]
    return vocabulary, _canonical(values, moved[columns], ends, len(vocabulary))


class _Memo(dict):
    """A function's values, so that `map` calls Python once for each distinct argument."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function

    def __missing__(self, argument: Any) -> Any:
        value = self[argument] = self.function(argument)
        return value


def transform(examples: Sequence[Any], vocabulary: dict[str, int]) -> scipy.sparse.csr_array:
    """A row for each node of each example. Unknown names are dropped, and repeats add up."""

    def texts_of(key: str | None) -> _Memo:
        prefix = "" if key is None else f"{key}="
        return _Memo(lambda text: vocabulary.get(prefix + text, -1))

    by_key = _Memo(texts_of)

    def number(keys: Iterable[str | None], texts: list[str]) -> Iterable[int]:
        if len(examples) <= _EXAMPLES_A_BLOCK:  # too few for most names to recur
            return map(vocabulary.get, _names(keys, texts), itertools.repeat(-1))
        return map(operator.getitem, map(by_key.__getitem__, keys), texts)

    values, columns, ends, sizes = _numbered(examples, number)
    _check_sizes(sizes, vocabulary)
    return _canonical(values * (columns >= 0), np.maximum(columns, 0), ends, len(vocabulary))
