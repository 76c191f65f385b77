"""Holding a training problem to `jssvm.limits`."""

from typing import Any

import jax
import numpy as np

from jssvm.features import Fourier, Kernel, Nystroem
from jssvm.models import MultiLabel
from jssvm.models.base import Model, Tabular
from jssvm.problems.problem import Problem
from jssvm.runtime import limits
from jssvm.solvers import M3N
from jssvm.solvers.base import Solver
from jssvm.structures import BinaryMRF


def check_weights(
    model: Model, rows: int, width: int, kernel: Kernel | None, feature_map: Any
) -> None:
    """Refuses features or weights that `Problem` would have no room for."""
    if isinstance(feature_map, Fourier | Nystroem):
        frequencies = width if isinstance(feature_map, Fourier) else 0
        limits.MAPPED_CELLS.check(max(rows, frequencies) * feature_map.components)
        width = feature_map.components
    elif kernel:
        limits.KERNEL_ROWS.check(rows)
        width = rows
    if isinstance(model, MultiLabel):
        limits.WEIGHTS.check(width * model.labels)
    elif isinstance(model, Tabular):
        limits.WEIGHTS.check((width + model.edge_features * model.states) * model.states)


def check_solver_state(problem: Problem, solver: Solver) -> None:
    """Refuses a problem whose edge marginals, which solvers keep for each example, are too many."""
    examples = problem.training_set

    def of_one(mrf: Any) -> int:
        if not isinstance(solver, M3N):
            return mrf.edge.size
        if isinstance(mrf, BinaryMRF):
            return jax.tree.leaves(examples.zeros.edge)[0].size
        return len(mrf.edges) * mrf.node.shape[1] ** 2

    counts = [len(group.rows) for group in examples.data.groups]
    total = int(np.dot(counts, list(map(of_one, examples.shapes))))
    limits.EDGE_MARGINALS.check(total // (examples.mesh.size if examples.mesh else 1))
