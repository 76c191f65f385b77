"""Python values as JSON and numbered arrays. Every name here is part of the file format."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from jssvm.inference import Oracle, as_oracle
from jssvm.storage import schema


@functools.cache
def _type_names() -> dict[type, str]:
    return {record.kind: name for name, record in schema.VALUES.items()}


def _sparse(
    shape: list[int], data: np.ndarray, indices: np.ndarray, indptr: np.ndarray
) -> scipy.sparse.csr_array:
    matrix = scipy.sparse.csr_array((data, indices, indptr), tuple(shape))
    matrix.check_format(full_check=True)
    return matrix


def _random_state(state: tuple) -> np.random.RandomState:
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator


def _splitter_class(name: str) -> type | None:
    """One of scikit-learn's splitters, or None."""
    from sklearn import model_selection

    kind = vars(model_selection).get(name)
    return kind if isinstance(kind, type) and hasattr(kind, "get_n_splits") else None


def _is_splitter(value: object) -> bool:
    """Whether it is one of scikit-learn's own, which its arguments describe."""
    return hasattr(value, "get_n_splits") and _splitter_class(type(value).__name__) is type(value)


def _splitter(name: str, options: dict[str, Any]) -> Any:
    if (kind := _splitter_class(name)) is None:
        raise ValueError(f"unknown splitter {name!r}")
    return kind(**options)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "float": lambda value: float(value),
    "tuple": lambda items: tuple(items),
    "set": lambda items: set(items),
    "objects": lambda items: np.array(items, object),
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "csr": _sparse,
    "RandomState": _random_state,
    "splitter": _splitter,
    "Oracle": lambda name, options: Oracle(name, **options),
}


def encode(value: Any, arrays: list[np.ndarray], place: str) -> Any:
    """`value` as plain JSON. Its arrays are appended to `arrays`; `place` names it in errors."""

    def tagged(tag: str, /, **parts: Any) -> dict[str, Any]:
        return {"type": tag} | {key: encode(part, arrays, place) for key, part in parts.items()}

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return tagged("float", value=repr(value))
    if value is None or isinstance(value, str | int | float):
        return value
    if name := _type_names().get(type(value)):
        return tagged(name, **schema.VALUES[name].parts(value))
    if isinstance(value, list | range):
        return [encode(item, arrays, place) for item in value]
    if type(value) is tuple:
        return tagged("tuple", items=list(value))
    if isinstance(value, set | frozenset):
        return tagged("set", items=list(value))
    if isinstance(value, dict):
        return tagged("dict", keys=list(value), values=list(value.values()))
    if scipy.sparse.issparse(value):
        csr = value.tocsr()
        parts = {"data": csr.data, "indices": csr.indices, "indptr": csr.indptr}
        return tagged("csr", shape=list(csr.shape), **parts)
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype == object:
            return tagged("objects", items=array.tolist())
        arrays.append(array)
        return tagged("array", number=len(arrays) - 1)
    if isinstance(value, np.random.RandomState):
        return tagged("RandomState", state=value.get_state())
    if _is_splitter(value):
        own = vars(value) | getattr(value, "cvargs", {})  # where a repeated one keeps n_splits
        options = {name: own[name] for name in inspect.signature(type(value)).parameters}
        return tagged("splitter", name=type(value).__name__, options=options)
    if callable(value) and isinstance(oracle := as_oracle(value), Oracle):
        return tagged("Oracle", name=oracle.name, options=oracle.options)
    what = getattr(value, "__name__", type(value).__name__)
    raise ValueError(
        f"cannot save {place}: it holds {what}, and a model file stores no code, such as your own "
        "function or an optax optimiser. Use a built-in choice, or pickle the estimator"
    )


def decode(value: Any, arrays: list[np.ndarray]) -> Any:
    """The inverse of `encode`. It builds only the types listed here and in the schema."""
    if isinstance(value, list):
        return [decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if value["type"] == "array":
        return arrays[value["number"]]
    name = value["type"]
    if name not in _BUILDERS and name not in schema.VALUES:
        raise ValueError(f"unknown type {name!r}")
    parts = {key: decode(part, arrays) for key, part in value.items() if key != "type"}
    return _BUILDERS[name](**parts) if name in _BUILDERS else schema.VALUES[name].build(parts)
