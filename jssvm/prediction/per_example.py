"""The list in which answers of different lengths are returned."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np


class PerExample(list):
    """A list with an array for each example.

    `cross_val_predict` joins its folds' answers with `np.concatenate`, which refuses plain lists of
    arrays that differ in length. These it joins into an array of objects.
    """

    def __array_function__(self, function: Callable, types: Any, args: tuple, kwargs: dict) -> Any:
        if function is np.concatenate and all(isinstance(part, PerExample) for part in args[0]):
            arrays = [array for part in args[0] for array in part]
            if len(set(map(len, arrays))) > 1:
                return np.fromiter(arrays, object, len(arrays))
        return np.empty(0).__array_function__(function, (np.ndarray,), args, kwargs)


jax.tree_util.register_pytree_node(
    PerExample, lambda arrays: (list(arrays), None), lambda _, arrays: PerExample(arrays)
)
