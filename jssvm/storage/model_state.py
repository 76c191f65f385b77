"""What a Python model learns in `initialize`, which a loaded estimator has no data to repeat."""

import copy
from collections.abc import Sequence
from typing import Any, TypedDict

import joblib
import numpy as np

_SCALARS = (type(None), bool, int, float, str)


class ModelState(TypedDict):
    """Attributes of the model, by name."""

    learned: dict[str, object]  # the plain data that `initialize` set or changed
    # A model that was initialised before shows no change in its sizes, so all numbers are kept.
    numbers: dict[str, object]
    unsaved: list[str]  # what it set to other objects, which a file cannot hold


def initialize(
    model: Any, X: Sequence[object], y: Sequence[object], earlier: ModelState | None
) -> ModelState | None:
    """Calls the model's `initialize`, if it has one, and returns what that did.

    What it set in an `earlier` fit counts too, since many models set only what they still lack.
    """
    if not hasattr(model, "initialize"):
        return None
    known = [*earlier["learned"], *earlier["unsaved"]] if earlier else []
    before = {
        name: (value, _digest(value))
        for name, value in _attributes(model).items()
        if name not in known
    }
    model.initialize(X, y)
    state = ModelState(learned={}, numbers={}, unsaved=[])
    for name, value in _attributes(model).items():
        if name in before and before[name][0] is value and before[name][1] == _digest(value):
            if isinstance(value, int | float | np.integer | np.floating):
                state["numbers"][name] = value
        elif _is_plain(value):
            state["learned"][name] = copy.deepcopy(value)  # training may fill it, as a cache
        else:
            state["unsaved"].append(name)
    return state


def restore(model: Any, state: ModelState) -> None:
    """Gives a new model what `initialize` gave the one that was trained."""
    for name in state["unsaved"]:
        if getattr(model, name, None) is None:
            raise ValueError(
                f"the model's initialize sets {name} to an object that a file cannot hold: set it "
                "before loading, as by calling initialize on the training data"
            )
    lacking = {k: v for k, v in state["numbers"].items() if getattr(model, k, None) is None}
    for name, value in (lacking | state["learned"]).items():
        setattr(model, name, copy.deepcopy(value))


def _attributes(model: object) -> dict[str, object]:
    return getattr(model, "__dict__", {})


def _digest(value: object) -> str | None:
    """A hash that shows a change in place, such as to a vocabulary that starts empty."""
    return joblib.hash(value) if _is_plain(value) else None


def _is_plain(value: Any) -> bool:
    """Whether a model file gives it back as it is. A subclass, such as `defaultdict`, is not."""
    if type(value) in (list, tuple, set):
        return all(map(_is_plain, value))
    if type(value) is dict:
        return all(map(_is_plain, value.items()))
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return value.dtype.kind in "biufU"
    return type(value) in _SCALARS
