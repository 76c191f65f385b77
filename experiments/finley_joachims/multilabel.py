"""The protocol of the multi-label experiments: data, the choice of C, and scoring.

A data set is a name that `jssvm.datasets.load` knows. As in the paper there is no intercept, unless
the name ends in "+intercept".
"""

import dataclasses
import functools
import inspect
import math
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

import jssvm
from experiments.common import Cell, Run
from experiments.finley_joachims import published as paper
from jssvm import datasets
from jssvm.datasets import Dataset
from jssvm.inference import Inference, Oracle
from jssvm.selection import PAPER_CS, CrossValidation
from jssvm.structures import MRF
from jssvm.training.solution import relative_gap

DATASETS = ("scene", "yeast", "reuters10", "synth1", "synth2", "synth2+intercept")
QUICK_DATASETS = ("synth2+intercept",)
INTEGRAL = ("greedy", "lbp", "combine", "exact")  # the oracles that return a labelling

_INTERCEPT = "+intercept"
_QUICK_ROWS = 200
_GENERATORS = {"synth1": datasets.make_synth1, "synth2": datasets.make_synth2}


def base_name(dataset: str) -> str:
    return dataset.removesuffix(_INTERCEPT)


def has_intercept(dataset: str) -> bool:
    return dataset.endswith(_INTERCEPT)


def with_intercept(dataset: str) -> str:
    return base_name(dataset) + _INTERCEPT


def title(dataset: str) -> str:
    name = base_name(dataset)
    return paper.TITLES.get(name, name) + ", intercept" * has_intercept(dataset)


def oracle_title(name: str) -> str:
    return "LBP" if name == "lbp" else name.capitalize()


def data_settings(run: Run) -> list[dict[str, Any]]:
    """The arguments of `load` for each data set of a run. Exits at once if one cannot be had."""
    rows = _QUICK_ROWS if run.quick else None
    grid: list[dict[str, Any]] = [
        {"dataset": name, "seed": run.seed, "rows": rows} for name in run.datasets
    ]
    for settings in grid:
        try:
            load(**settings)
        except (OSError, ValueError) as error:
            raise SystemExit(f"{error}\nChoose other data with --datasets.") from None
    return grid


def load(dataset: str, seed: int, rows: int | None) -> tuple[Dataset, Dataset]:
    """The training and test sets; with `rows`, a random sample of each."""
    train, test = _whole(base_name(dataset), seed)
    if rows is None:
        return train, test

    def sample(data: Dataset) -> Dataset:
        kept = np.random.default_rng(seed).permutation(len(data.Y))[:rows]
        return dataclasses.replace(data, X=data.X[kept], Y=data.Y[kept])

    return sample(train), sample(test)


@functools.cache
def _whole(name: str, seed: int) -> tuple[Dataset, Dataset]:
    if generate := _GENERATORS.get(name):
        sizes = paper.SIZES[name]
        return generate(sizes[1], seed=2 * seed), generate(sizes[2], seed=2 * seed + 1)
    train, test = datasets.load(name)
    if train.task != "multilabel" or test is None:
        raise ValueError(f"{name} is not a multi-label data set with a test set")
    return train, test


def problem_for(training: str, dataset: str, seed: int, rows: int | None) -> jssvm.Problem:
    """`training` is an oracle for the fully connected model, or "edgeless"."""
    if training == "edgeless":
        return _problem("none", dataset, seed, rows)
    problem = _problem("full", dataset, seed, rows)
    if training not in INTEGRAL:
        return problem.replace(oracle=training)
    return problem.replace(oracle=Partial(_integral_oracle, np.int32(INTEGRAL.index(training))))


def _integral_oracle(index: jax.Array, mrf: MRF) -> Inference:
    """The oracle `INTEGRAL[index]`. The index is data, so all four share one compiled solver."""
    return jax.lax.switch(index, [Oracle(name) for name in INTEGRAL], mrf)


@functools.lru_cache(maxsize=2)  # cells on the same data share its factoring
def _problem(edges: str, dataset: str, seed: int, rows: int | None) -> jssvm.Problem:
    train, _ = load(dataset, seed, rows)
    model = jssvm.models.MultiLabel(train.Y.shape[1], edges=edges)
    return jssvm.Problem(model, train.X, train.Y, intercept=has_intercept(dataset))


def search_settings(run: Run) -> dict[str, Any]:
    """The options of `cross_validate`. Its defaults are spelled out so that they key the cells."""
    parameters = inspect.signature(jssvm.cross_validate).parameters
    accuracy = {name: parameters[name].default for name in ("tol", "max_iter")}
    if run.quick:
        return accuracy | {"Cs": [30.0, 300.0], "folds": 2, "max_iter": 5}
    return accuracy | {"Cs": list(PAPER_CS), "folds": 10}


def describe_search(found: CrossValidation, tol: float) -> Cell:
    return {
        "C": found.best_C,
        "held_out_loss": 100 * found.losses.mean(axis=0),
        "fits": found.gaps.size,
        "unfinished": np.count_nonzero(found.gaps > tol),
        "gaps": found.gaps,
    }


def describe_fit(solution: jssvm.Solution) -> Cell:
    """Without a primal bound, `gap` is only the one that the oracle sees."""
    upper = solution.primal if solution.primal < math.inf else solution.estimate
    return {
        "solver": solution.solver.name,
        "status": solution.status,
        "primal": solution.primal,
        "dual": solution.dual,
        "gap": relative_gap(upper, solution.dual),
        "steps": len(solution.history["dual"]),
    }


def percent_loss(predicted: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Hamming loss and its standard error over examples. A label at ½ is half an error."""
    losses = 100 * np.abs(predicted - truth).mean(axis=1, dtype=float)
    return {"mean": losses.mean(), "error": losses.std(ddof=1) / math.sqrt(len(losses))}


def default_loss(train: Dataset, test: Dataset) -> dict[str, float]:
    """The test loss of the one labelling that is best on the training set."""
    return percent_loss((train.Y.mean(axis=0) > 0.5).astype(int), test.Y)


def beside(ours: str, published: float | None) -> str:
    """A table's entry, with the paper's figure in brackets if it has one."""
    return ours if published is None else f"{ours} ({published:.2f})"


def with_error(loss: dict[str, float]) -> str:
    return f"{loss['mean']:.2f} ± {loss['error']:.2f}"
