import dataclasses
import sys
from pathlib import Path

import jax
import numpy as np
import optax
import pytest

import jssvm
from jssvm import features, models
from jssvm.inference import Oracle
from jssvm.runtime import memory_maps
from jssvm.solvers import M3N, CuttingPlane, Subgradient
from tests.solvers import reference
from tests.solvers.reference import assert_certified


@pytest.fixture(scope="module")
def problem():
    return reference.multilabel().problem()


@pytest.fixture
def traces():
    """The names of JAX's tracing and compiling events while the test runs."""
    events = []

    def listen(event, seconds, **_):
        if listening and "/compile/" in event:
            events.append(event)

    listening = True
    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    listening = False


def compilations(events):
    return sum("backend_compile" in event or "to_mlir" in event for event in events)


def test_another_c_other_data_and_equal_settings_compile_nothing(traces):
    def fit(seed, C, tol):
        solver = M3N(iterations=7)
        problem = reference.multilabel(seed).problem(C=C, oracle=Oracle("relaxed"))
        return jssvm.solve(problem, solver=solver, tol=tol, seed=seed)

    fit(0, 1.0, 1e-2)
    first = compilations(traces)
    assert first > 0
    assert fit(1, 30.0, 1e-3).status == "converged"
    assert compilations(traces) == first


def test_folds_and_values_of_c_compile_nothing(problem, traces):
    jssvm.cross_validate(problem, Cs=[1.0], folds=2)
    first = compilations(traces)
    jssvm.cross_validate(problem, Cs=[0.1, 3.0, 100.0], folds=5)
    assert compilations(traces) == first


def test_cross_validation_equals_fits_on_the_rows_kept(problem):
    case, used = reference.multilabel(), np.arange(24) < 8
    found = jssvm.cross_validate(
        problem.replace(sample_weight=used), Cs=[30.0, 3.0], folds=8, tol=1e-4
    )
    assert found.Cs.tolist() == [3.0, 30.0]
    for column, C in enumerate(found.Cs):
        losses = []
        for row in range(8):
            fit = jssvm.solve(
                problem.replace(C=C, sample_weight=used & (np.arange(24) != row)), tol=1e-4
            )
            losses.append(np.mean(jssvm.predict(fit, case.inputs)[row] != case.labels[row]))
        np.testing.assert_allclose(np.sort(found.losses[:, column]), np.sort(losses), atol=1e-6)
    assert found.best_C == found.Cs[found.losses.mean(0).argmin()]


@pytest.mark.parametrize("oracle", ["relaxed", "exact"])
def test_the_step_length_does_not_run_away_on_nearly_linear_programs(oracle):
    # With few examples and a large C the norm hardly damps the iteration.
    for seed in range(6):
        problem = reference.multilabel(seed).problem(oracle=oracle, C=1000.0)
        for rows in (7, 12):
            few = problem.replace(sample_weight=np.arange(24) < rows)
            assert jssvm.solve(few, tol=1e-4, max_iter=500).status == "converged"


def test_running_out_of_steps_warns_with_the_gap(problem):
    with pytest.warns(jssvm.ConvergenceWarning, match="the gap is") as caught:
        solution = jssvm.solve(problem, max_iter=2, tol=0)
    assert solution.status == "max_iter"
    assert f"{solution.gap:.3g}" in str(caught[0].message)
    assert [len(column) for column in solution.history.values()] == [2] * 4


def test_max_iter_may_be_as_large_as_python_counts(problem):
    assert jssvm.solve(problem, max_iter=sys.maxsize).status == "converged"


def test_a_warm_start_goes_on_where_it_left_off(problem):
    cold = jssvm.solve(problem, tol=1e-4)
    warm = jssvm.solve(problem, tol=1e-3, start=cold)
    assert len(warm.history["dual"]) == 1 < len(cold.history["dual"])


def test_a_warm_start_from_other_data_keeps_the_certificate_true(problem):
    other = reference.multilabel(seed=1)
    solution = jssvm.solve(other.problem(), start=jssvm.solve(problem))
    assert_certified(solution, other.optimum(relaxed=True))


def test_the_callback_sees_each_step_and_can_stop(problem):
    seen = []
    solution = jssvm.solve(problem, tol=0, callback=lambda s: seen.append(s) or len(seen) == 3)
    assert solution.status == "stopped"
    assert [s.primal for s in seen] == solution.history["primal"].tolist()


def test_ctrl_c_keeps_the_best_weights(problem):
    seen = []

    def interrupt(solution):
        seen.append(solution)
        if len(seen) == 3:
            raise KeyboardInterrupt

    with pytest.warns(jssvm.ConvergenceWarning, match="interrupted"):
        solution = jssvm.solve(problem, tol=0, callback=interrupt)
    assert solution.status == "interrupted"
    assert solution.primal == seen[2].primal < seen[0].primal
    np.testing.assert_array_equal(reference.flat(solution.weights), reference.flat(seen[2].weights))
    assert reference.multilabel().exact_objective(solution.weights) <= solution.primal


def test_progress_goes_to_standard_error(problem, capsys):
    jssvm.solve(problem, verbose=True)
    out, err = capsys.readouterr()
    assert out == "" and "m3n" in err


@pytest.mark.filterwarnings("ignore::jssvm.ConvergenceWarning")
def test_the_seed_decides_the_draws_of_any_optimiser():
    case, solver = reference.chains(), Subgradient(optimizer=optax.adam(0.02), batch_size=4)
    fits = [jssvm.solve(case.problem(), solver=solver, max_iter=30, seed=s) for s in (0, 0, 1)]
    assert fits[0].primal == fits[1].primal != fits[2].primal
    assert fits[0].dual <= case.optimum() <= fits[0].primal <= 1.05 * case.optimum()


@pytest.mark.parametrize(
    ("options", "solver", "advice"),
    [
        ({"oracle": "exact"}, "m3n", "cutting_plane"),
        ({"oracle": "greedy"}, "m3n", "relaxed"),
        ({"kernel": features.Kernel("rbf")}, "subgradient", "feature map"),
        ({}, "newton", "frank_wolfe"),
    ],
)
def test_what_cannot_work_is_refused_with_what_can(options, solver, advice):
    with pytest.raises(ValueError, match=advice):
        jssvm.solve(reference.multilabel().problem(**options), solver=solver)


def test_forbidden_transitions_are_kept_out_of_training():
    case = reference.chains()
    case.labels = [np.sort(y) for y in case.labels]
    case.model = models.Chain(3, forbidden=((1, 0), (2, 0), (2, 1)))
    solution = jssvm.solve(case.problem())
    assert_certified(solution, case.optimum())
    free = dataclasses.replace(case, model=models.Chain(3))
    assert free.optimum() > 1.05 * case.optimum()  # so ignoring them could not pass
    assert all(np.all(np.diff(y) >= 0) for y in jssvm.predict(solution, case.inputs))
    with pytest.raises(ValueError, match="cutting_plane"):
        jssvm.solve(case.problem(), solver="m3n")
    case.labels[4] = np.array([2, 1, 1, 1])
    with pytest.raises(ValueError, match="true labelling of example 4"):
        case.problem()


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        ("tol", lambda p: jssvm.solve(p, tol=-1)),
        ("max_iter", lambda p: jssvm.solve(p, max_iter=0)),
        ("C", lambda p: p.replace(C=0)),
        ("loss", lambda p: p.replace(loss="zero_one")),
        ("sample_weight", lambda p: p.replace(sample_weight=np.zeros(24))),
        ("batch_size", lambda p: CuttingPlane(batch_size=0)),
        ("folds", lambda p: jssvm.cross_validate(p, folds=25)),
    ],
)
def test_bad_settings_are_refused_by_name(problem, name, bad):
    with pytest.raises(ValueError, match=rf"\b{name}\b.* must"):
        bad(problem)


@pytest.mark.parametrize("solver", ["m3n", "frank_wolfe"])
def test_x64_is_honoured(solver):
    case = reference.multilabel()
    jax.config.update("jax_enable_x64", True)
    try:
        solution = jssvm.solve(case.problem(), solver=solver, tol=1e-7)
    finally:
        jax.config.update("jax_enable_x64", False)
    assert solution.weights.node.dtype == np.float64
    assert_certified(solution, case.optimum(relaxed=True), 1e-7)


# This comes last, because it drops the compiled programs that the tests above share.
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits the memory maps")
def test_compiled_programs_are_dropped_before_they_fill_the_memory_maps(monkeypatch):
    def maps():
        return Path("/proc/self/maps").read_bytes().count(b"\n")

    problems = [reference.multilabel(count=count).problem() for count in (13, 14, 15)]
    for problem in problems[:2]:
        jssvm.solve(problem, solver="m3n", tol=0.5)
    before = maps()
    monkeypatch.setattr(memory_maps, "_FULL_SHARE", 0)
    assert jssvm.solve(problems[2], solver="m3n", tol=0.5).status == "converged"
    assert maps() < before
