import signal

import numpy as np
import pytest
import scipy.sparse

import jssvm
from jssvm.estimators import ChainSSVM, MultiLabelSSVM
from jssvm.storage import archive
from tests.estimators.samples import DATA, table

HARD = {"C": 1000.0, "tol": 1e-4}


class Crash(Exception):
    pass


def crash(solution):
    raise Crash


@pytest.fixture
def path(tmp_path):
    """The checkpoint of a fit that died after its first step."""
    with pytest.raises(Crash):
        MultiLabelSSVM(**HARD).fit(*table(), checkpoint=tmp_path / "progress", callback=crash)
    return tmp_path / "progress"


@pytest.mark.filterwarnings("error:.*weights alone")
@pytest.mark.parametrize("kind", [MultiLabelSSVM, ChainSSVM])
def test_a_resumed_fit_takes_the_steps_that_were_left(kind, tmp_path):
    X, y = DATA[kind]()
    whole = kind(**HARD).fit(X, y)
    with pytest.raises(Crash):
        kind(**HARD).fit(X, y, checkpoint=tmp_path / "progress", callback=crash)
    resumed = kind(**HARD).fit(X, y, checkpoint=tmp_path / "progress")
    assert resumed.n_iter_ == whole.n_iter_ - 1 and resumed.primal_ == pytest.approx(whole.primal_)


def test_other_data_and_other_models_are_refused_and_the_file_kept(path):
    (X, Y), before = table(), path.read_bytes()
    flipped = np.vstack([1 - Y[:1], Y[1:]])
    for data in ((X * 1.001, Y), (X, flipped), (X, Y, np.arange(32))):
        with pytest.raises(ValueError, match="progress is a checkpoint of a fit with other data"):
            MultiLabelSSVM(**HARD).fit(*data, checkpoint=path)
    with pytest.raises(ValueError, match="with another model"):
        MultiLabelSSVM(C=100.0, edges="none").fit(X, Y, checkpoint=path)
    assert path.read_bytes() == before


def test_an_unusable_path_is_refused_before_training(path):
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="damaged, or is not a jssvm checkpoint"):
        MultiLabelSSVM(C=100.0).fit(*table(), checkpoint=path, callback=crash)
    with pytest.raises(OSError, match="cannot write"):
        MultiLabelSSVM(C=100.0).fit(*table(), checkpoint=path / "inside", callback=crash)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_later_release_resumes_from_the_weights(kernel, tmp_path, monkeypatch):
    X, Y = table()
    X, path = scipy.sparse.csr_matrix(X), tmp_path / "progress"
    first = MultiLabelSSVM(C=100.0, kernel=kernel).fit(X, Y, checkpoint=path)
    monkeypatch.setattr(jssvm, "__version__", "99.0")
    with pytest.warns(UserWarning, match="weights alone"):
        second = MultiLabelSSVM(C=100.0, kernel=kernel).fit(X, Y, checkpoint=path)
    assert second.primal_ == pytest.approx(first.primal_, rel=2e-3)
    assert second.history_["primal"][0] <= first.primal_ * (1 + 1e-4)


def test_shuffled_rows_are_the_same_data_but_not_the_same_state(path):
    X, Y = table()
    with pytest.warns(UserWarning, match="weights alone"):
        resumed = MultiLabelSSVM(**HARD).fit(X[::-1], Y[::-1], checkpoint=path)
    assert resumed.primal_ == pytest.approx(MultiLabelSSVM(**HARD).fit(X, Y).primal_, rel=2e-4)


def test_cross_validation_is_repeated_only_under_other_options(tmp_path, monkeypatch):
    options, path = {"C": [1.0, 10.0], "cv": 2}, tmp_path / "progress"
    first = MultiLabelSSVM(**options).fit(*table(), checkpoint=path)
    monkeypatch.setattr("jssvm.selection.search.Search.trial", lambda *args, **kwargs: crash(None))
    assert MultiLabelSSVM(**options, tol=0.01).fit(*table(), checkpoint=path).C_ == first.C_
    with pytest.raises(Crash):
        MultiLabelSSVM(**options | {"cv": 3}).fit(*table(), checkpoint=path)


def test_writes_are_few_and_a_full_disk_loses_no_fit(tmp_path, monkeypatch):
    def full(*args, **kwargs):
        raise OSError("no space left")

    monkeypatch.setattr(archive, "write", full)
    with pytest.warns(UserWarning, match="no space left; training goes on") as warned:
        model = MultiLabelSSVM(**HARD).fit(*table(), checkpoint=tmp_path / "progress")
    writes = sum("no space left" in str(warning.message) for warning in warned)
    assert model.status_ == "converged" and writes == 2 < model.n_iter_


@pytest.mark.slow
@pytest.mark.filterwarnings("error:.*weights alone")
@pytest.mark.parametrize(
    "solver", ["cutting_plane", "frank_wolfe", "m3n", "one_slack", "subgradient"]
)
def test_every_solver_goes_on_from_its_whole_state(solver, tmp_path):
    def duals(steps, **more):
        model = MultiLabelSSVM(C=1000.0, solver=solver, tol=0, max_iter=steps)
        with pytest.warns(jssvm.ConvergenceWarning):
            return model.fit(*table(), **more).history_["dual"]

    first = duals(2, checkpoint=tmp_path / "progress")
    then = duals(2, checkpoint=tmp_path / "progress")
    assert max(first[-1], then[-1]) == pytest.approx(duals(4)[-1], rel=1e-5)


def test_sigterm_writes_the_step_that_it_interrupts_and_exits(tmp_path):
    def terminate(solution):
        if len(solution.history["dual"]) == 2:
            assert callable(signal.getsignal(signal.SIGTERM))  # or it would end the tests
            signal.raise_signal(signal.SIGTERM)

    path = tmp_path / "progress"
    with pytest.warns(UserWarning, match="terminated"), pytest.raises(SystemExit, match="143"):
        MultiLabelSSVM(**HARD).fit(*table(), checkpoint=path, callback=terminate)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    resumed = MultiLabelSSVM(**HARD).fit(*table(), checkpoint=path)
    assert resumed.n_iter_ == MultiLabelSSVM(**HARD).fit(*table()).n_iter_ - 3


def test_a_handler_of_the_program_keeps_sigterm(tmp_path):
    received = []
    before = signal.signal(signal.SIGTERM, lambda *_: received.append(1))
    try:
        model = MultiLabelSSVM(**HARD).fit(
            *table(),
            checkpoint=tmp_path / "progress",
            callback=lambda _: signal.raise_signal(signal.SIGTERM),
        )
    finally:
        signal.signal(signal.SIGTERM, before)
    assert model.status_ == "converged" and len(received) == model.n_iter_ - 1
