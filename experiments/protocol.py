"""What the experiments on sequences and graphs share: choosing C, and measuring a fit."""

import functools
import multiprocessing
import resource
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

from jssvm import datasets

Labelled = tuple[Any, Any]  # X and y, with an entry for each example


@functools.lru_cache(maxsize=1)
def load(name: str, fold: int | str | None = None) -> tuple[Labelled, Labelled]:
    """The training and the test examples of a named data set."""
    train, test = datasets.load(name, fold=fold)
    assert test is not None
    return (train.X, train.Y), (test.X, test.Y)


def chosen(examples: Labelled, indices: Any) -> Labelled:
    return [examples[0][i] for i in indices], [examples[1][i] for i in indices]


def sample(examples: Labelled, count: int | None, seed: int) -> Labelled:
    """At most `count` of the examples, in random order; all of them for None."""
    return chosen(examples, np.random.default_rng(seed).permutation(len(examples[1]))[:count])


def held_out(count: int, seed: int) -> np.ndarray:
    """[count]: True for a random fifth."""
    # With the stream of `sample`, this would undo its shuffle and pick the first fifth of a file.
    return np.random.default_rng([seed, 1]).permutation(count) < count // 5


def node_error(truth: Any, found: Any) -> float:
    """The percentage of wrong nodes, over all examples together."""
    return 100 * float(np.mean(np.hstack(truth) != np.hstack(found)))


def choose_price(
    estimator: Any, X: Any, y: Any, held: np.ndarray, prices: Sequence[float]
) -> dict[str, Any]:
    """The "price" C / n of least error on the `held` examples, after training on the others.

    The prices rise until the error does. Held examples stay in with weight 0, so every fit starts
    from the one before, and so can a last fit on all examples, with no new compilation.
    """
    rows, errors = np.flatnonzero(held), []
    X_held, y_held = chosen((X, y), rows)
    for price in prices:
        estimator.set_params(C=price * np.sum(~held), warm_start=True).fit(X, y, ~held)
        errors.append(node_error(y_held, estimator.predict(X_held)))
        if errors[-1] > min(errors):
            break
    return {"price": prices[int(np.argmin(errors))], "held_out_errors": errors}


def certificate(estimator: Any) -> dict[str, Any]:
    """What a fit says about itself."""
    gap = (estimator.primal_ - estimator.dual_) / estimator.primal_
    fitted = {name: getattr(estimator, f"{name}_") for name in ("C", "solver", "status", "primal")}
    return fitted | {"gap": gap}


def with_peak_memory(function: Callable[..., dict], **settings: Any) -> dict[str, Any]:
    """`function(**settings)` in a process of its own, with that process's "peak_gigabytes"."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, function, settings).result()


def _measured(function: Callable[..., dict], settings: dict[str, Any]) -> dict[str, Any]:
    result, usage = function(**settings), resource.getrusage(resource.RUSAGE_SELF)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return result | {"peak_gigabytes": peak, "process_cpu_seconds": usage.ru_utime + usage.ru_stime}


def mean_and_error(values: Sequence[float]) -> tuple[float, float]:
    """The mean and its standard error, which is 0 for a single value."""
    spread = np.std(values, ddof=1) if len(values) > 1 else 0.0
    return float(np.mean(values)), float(spread / np.sqrt(len(values)))


def summary(values: Sequence[float]) -> str:
    mean, error = mean_and_error(values)
    return f"{mean:.2f} ± {error:.2f}" if len(values) > 1 else f"{mean:.2f}"
