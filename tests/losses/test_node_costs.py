"""A cost for each state of each node."""

import numpy as np
import pytest

import jssvm
from jssvm.solvers import M3N
from jssvm.training.warm_start import identity
from tests.losses import listed
from tests.solvers import reference


@pytest.mark.parametrize(
    ("case", "states", "solver"),
    [
        (reference.chains(), 3, "cutting_plane"),
        (reference.chains(), 3, "m3n"),
        (reference.multilabel(edges=[(0, 1), (1, 2)]), 2, "m3n"),
        (reference.multilabel(edges=[(0, 1), (1, 2)]), 2, "cutting_plane"),
    ],
)
def test_each_node_pays_its_own_costs(case, states, solver):
    rng, labels = np.random.default_rng(0), np.concatenate(case.labels)
    costs = rng.random((len(labels), states)) * (rng.random((len(labels), states)) < 0.7)
    costs[np.arange(len(labels)), labels] = 0
    each = np.split(costs, np.cumsum(list(map(len, case.labels))))
    plain = case.problem()
    problem = plain.with_node_costs(costs)
    optimum = listed.optimum(case, lambda i, truth, y: each[i][np.arange(len(y)), y].sum())
    reference.assert_certified(jssvm.solve(problem, solver=solver), optimum)
    before, again, priced = (
        identity(p, M3N())[0].tolist() for p in (plain, problem.with_node_costs(None), problem)
    )
    assert again == before != priced
