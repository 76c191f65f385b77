"""Refusing a training problem that is past the size limits."""

from typing import Any

import jax
import numpy as np

from jssvm.features import Fourier, Kernel, Nystroem
from jssvm.models.base import Model
from jssvm.problems.problem import Problem
from jssvm.runtime import limits
from jssvm.solvers import M3N
from jssvm.solvers.base import Solver


def check_weights(
    model: Model,
    rows: int,
    width: int,
    kernel: Kernel | None,
    feature_map: Nystroem | Fourier | None,
) -> None:
    """Refuses features or weights that `Problem` would have no room for."""
    if isinstance(feature_map, Fourier | Nystroem):
        frequencies = width if isinstance(feature_map, Fourier) else 0
        limits.MAPPED_CELLS.check(max(rows, frequencies) * feature_map.components)
        width = feature_map.components
    elif kernel:
        limits.KERNEL_ROWS.check(rows)
        width = rows
    node, edge = model.zeros(0)  # zeros take no memory until they are written
    limits.WEIGHTS.check(width * node.shape[1] + edge.size)


def check_solver_state(problem: Problem, solver: Solver) -> None:
    """Refuses a problem whose edge marginals, which `m3n` keeps for each example, are too many."""
    if solver.name != M3N.name:
        return
    examples = problem.data

    def of_one(mrf: Any) -> int:
        if mrf.dense:
            return jax.tree.leaves(examples.zeros.edge)[0].size
        return len(mrf.edges) * mrf.node.shape[1] ** 2

    sizes = list(map(of_one, examples.shapes))
    total = np.dot([len(group.rows) for group in examples.groups], sizes)
    if problem.traits.true_pairs:  # every label has a marginal, and of the pairs at least the true
        on = examples.groups[0].labels.sum(1)
        total = examples.labels.size + np.minimum(on * (on - 1) // 2, sizes[0]).sum()
    limits.EDGE_MARGINALS.check(int(total) // examples.layout.shards)
