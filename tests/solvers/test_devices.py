"""Four simulated devices reach the optimum of one. JAX fixes their number at start-up."""

import dataclasses
import os
import subprocess
import sys

import jax
import numpy as np
import pytest
import scipy.sparse

import jssvm
from jssvm.features import kernels
from jssvm.runtime import devices
from tests.solvers import reference
from tests.solvers.reference import assert_certified


def check_on_four_devices(name, solver):
    # Neither 23 rows nor the graphs' nodes divide by four.
    case = reference.multilabel(count=23) if name == "multilabel" else getattr(reference, name)()
    optimum, tol = case.optimum(relaxed=True), 1e-2 if solver == "subgradient" else 1e-3
    if name == "chains":
        case.inputs = [scipy.sparse.csr_array(np.pad(x, [(0, 0), (0, 99)])) for x in case.inputs]
    mesh = devices.as_mesh(4)
    problem = case.problem(mesh=mesh)
    assert len(jax.tree.leaves(problem.score_map)[0].sharding.device_set) == 4
    solution = jssvm.solve(problem, solver=solver, tol=tol)
    assert_certified(solution, optimum, tol)
    if solver == "m3n":
        found = jssvm.fit(problem, solver=solver, tol=tol)
        assert found.converged and found.dual <= optimum <= found.primal
    split, whole = (jssvm.predict(solution, case.inputs, mesh=m) for m in (mesh, None))
    assert all(map(np.array_equal, split, whole))


def check_kernel_on_four_devices():
    """(x·z)² is the inner product of the features x ⊗ x, which the reference is given."""
    case = reference.multilabel(count=23)
    squares = np.einsum("ni,nj->nij", case.inputs, case.inputs).reshape(23, -1)
    optimum = dataclasses.replace(case, inputs=squares).optimum(relaxed=True)
    kernel = kernels.Kernel("poly", degree=2, gamma=1.0)
    for limit, kind in [(10**6, kernels.Gram), (0, kernels.Streamed)]:
        kernels.MAX_STORED_GRAM = limit  # this process ends with the check
        problem = case.problem(kernel=kernel, mesh=devices.as_mesh(4))
        features = problem.score_map.features
        assert isinstance(features, kind) and len(features.ids.sharding.device_set) == 4
        assert_certified(jssvm.solve(problem), optimum)


def run_on_four_devices(code, folder):
    code = f"from tests.solvers.test_devices import *\n{code}"
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", code], env=environment, cwd=folder, check=True)


@pytest.mark.parametrize(
    "pairs",
    [
        [("multilabel", "m3n"), ("chains", "frank_wolfe")],
        [
            ("chains", "cutting_plane"),
            ("chains", "subgradient"),
            ("multilabel", "one_slack"),
            ("graphs", "m3n"),
        ],
    ],
)
def test_four_devices_reach_the_optimum(pairs, pytestconfig):
    run_on_four_devices(f"for pair in {pairs}: check_on_four_devices(*pair)", pytestconfig.rootpath)


@pytest.mark.slow
def test_a_stored_or_recomputed_kernel_reaches_the_optimum_on_four_devices(pytestconfig):
    run_on_four_devices("check_kernel_on_four_devices()", pytestconfig.rootpath)


def test_more_devices_than_there_are_is_refused():
    with pytest.raises(ValueError, match="count from 1 to"):
        devices.as_mesh(10_000)
