"""Calling a user's Python model, and checking what it returns.

joblib's workers import this module, so it does not import JAX.
"""

from collections.abc import Callable
from typing import Any

import joblib
import numpy as np
import scipy.sparse

_BATCHES_A_JOB = 2  # each batch is sent with a copy of w, and 2 are enough to balance the load


def truth(model: Any, x: Any, y: Any, weights: np.ndarray) -> Any:
    """Returns y. It has the signature of an oracle, so that `answer` can give Ψ(x, y)."""
    return y


def most_violated(model: Any, x: Any, y: Any, weights: np.ndarray) -> Any:
    """The separation oracle's output."""
    return model.loss_augmented_inference(x, y, weights)


def prediction(model: Any, x: Any, y: Any, weights: np.ndarray) -> Any:
    """The output with the best score."""
    return model.inference(x, weights)


def predict(model: Any, x: Any, weights: np.ndarray) -> Any:
    """Returns the output with the best score, in the signature that `in_parallel` calls."""
    return model.inference(x, weights)


def complete(model: Any, example: tuple, weights: np.ndarray) -> Any:
    """The best completion of (x, y), for `in_parallel`."""
    return model.latent(*example, weights)


def answer(oracle: Callable, model: Any, example: tuple, weights: np.ndarray) -> tuple:
    """Runs `oracle` on one example, and returns the checked Δ and the sparse Ψ of its output."""
    index, x, y = example
    try:
        output = oracle(model, x, y, weights)
        # PyStruct's learners pass the truth to a model that scales Ψ by its class weight.
        scaled_by = (y,) if getattr(model, "rescale_C", False) else ()
        loss, features = model.loss(y, output), model.joint_feature(x, output, *scaled_by)
    except Exception as error:
        error.add_note(f"The model raised this on example {index}.")
        raise
    if not (np.ndim(loss) == 0 and np.asarray(loss).dtype.kind in "biuf" and 0 <= loss < np.inf):
        raise ValueError(f"example {index}: the loss is {loss!r}, and must be a finite number >= 0")
    size, sparse = model.size_joint_feature, scipy.sparse.issparse(features)
    features = features if sparse else np.asarray(features)
    if features.shape not in ((size,), (1, size), (size, 1)):
        raise ValueError(
            f"example {index}: joint_feature has shape {features.shape}, but "
            f"size_joint_feature is {size}"
        )
    if sparse:
        row = scipy.sparse.csr_array(features.reshape(1, -1))
        columns, values = row.indices.copy(), row.data.astype(float)
    else:
        columns = np.flatnonzero(features != 0)
        values = features.ravel()[columns].astype(float)
    if not np.isfinite(values).all():
        raise ValueError(f"example {index}: joint_feature holds NaN or an infinity")
    return loss, columns, values


def in_parallel(
    function: Callable, model: Any, items: list, weights: np.ndarray, n_jobs: int | None
) -> list:
    """`function(model, item, weights)` for each item, in a few batches for each job."""
    jobs = min(joblib.effective_n_jobs(n_jobs), len(items))
    if jobs <= 1:
        return _batch(function, model, items, weights)
    size = -(-len(items) // (_BATCHES_A_JOB * jobs))
    batches = joblib.Parallel(n_jobs, mmap_mode="c")(
        joblib.delayed(_batch)(function, model, items[start : start + size], weights)
        for start in range(0, len(items), size)
    )
    return [result for batch in batches for result in batch]


def _batch(function: Callable, model: Any, items: list, weights: np.ndarray) -> list:
    weights = np.array(weights)  # the model may write to it
    return [function(model, item, weights) for item in items]
