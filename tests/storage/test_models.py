import copy
import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import optax
import pandas as pd
import pytest
import scipy.sparse
from sklearn.pipeline import make_pipeline

import jssvm
from jssvm import estimators, inference, solvers
from jssvm.estimators import ChainSSVM, GraphSSVM, MultiLabelSSVM, StructuredSVM
from jssvm.features import Fourier, Kernel, Nystroem
from tests.estimators.samples import DATA, chains, fitted, same, table

FIXTURES = Path(__file__).parent / "version1"


@pytest.fixture
def path(tmp_path):
    jssvm.save(fitted(MultiLabelSSVM), tmp_path / "model")
    return tmp_path / "model"


def round_trip(model, path):
    jssvm.save(model, path)
    loaded = jssvm.load(path)
    assert type(loaded) is type(model)
    assert {name for name in vars(model) if not name.startswith("_")} == set(vars(loaded))
    return loaded


@pytest.mark.parametrize("kind", [MultiLabelSSVM, ChainSSVM, GraphSSVM])
def test_a_loaded_model_is_the_saved_one(kind, path):
    model, (X, _) = fitted(kind), DATA[kind]()
    loaded = round_trip(model, path)
    assert same(loaded.predict(X), model.predict(X)) and np.array_equal(loaded.coef_, model.coef_)
    for name in ("primal_", "dual_", "status_", "solver_", "oracle_", "decoder_", "C_"):
        assert getattr(loaded, name) == getattr(model, name)
    assert same(loaded.history_.values(), model.history_.values())
    assert os.listdir(path.parent) == ["model"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ChainCRF", "ChainPerceptron", "MulticlassSVM"])
def test_baselines(name, path):
    X, y = map(np.concatenate, chains()) if name == "MulticlassSVM" else chains()
    model = getattr(estimators, name)().fit(X, y)
    assert same(round_trip(model, path).predict(X), model.predict(X))


@pytest.mark.parametrize("feature_map", [None, Nystroem(components=4), Fourier(components=4)])
def test_kernels_on_sparse_features(feature_map, path):
    X, Y = table()
    X = scipy.sparse.csr_matrix(X)
    model = MultiLabelSSVM(C=100.0, kernel="rbf", feature_map=feature_map).fit(X, Y)
    loaded = round_trip(model, path)
    assert np.array_equal(loaded.decision_function(X), model.decision_function(X))
    assert feature_map or scipy.sparse.issparse(loaded.support_vectors_)


class Sign:
    """A binary classifier, whose size comes with the data."""

    def initialize(self, X, Y):
        self.size_joint_feature = X.shape[1]

    def joint_feature(self, x, y):
        return x * (y - 0.5)

    def loss(self, y, y_hat):
        return float(y != y_hat)

    def inference(self, x, w):
        return int(x @ w > 0)

    def loss_augmented_inference(self, x, y, w):
        return int(x @ w + 1 - 2 * y > 0)


def test_a_python_model_is_given_back_at_loading(path):
    with pytest.raises(ValueError, match="whole MultiLabelSSVM: load it without model="):
        jssvm.load(path, model=Sign())
    X, Y = table()
    signs = np.arange(4) == 1
    saved = StructuredSVM(Sign(), exact=True, C=10.0, nonnegative=signs).fit(X, Y[:, 0])
    jssvm.save(saved, path)
    for model in (saved.model, Sign()):
        loaded = jssvm.load(path, model=model)
        assert loaded.model is model and np.array_equal(loaded.coef_, saved.coef_)
        assert loaded.predict(X) == saved.predict(X) and same(loaded.nonnegative, signs)
        assert (loaded.exact, loaded.C, loaded.primal_) == (True, 10.0, saved.primal_)
    loaded.set_params(warm_start=True).fit(X, Y[:, 0])
    assert loaded.primal_ == pytest.approx(saved.primal_, rel=2e-3)
    for missing in (None, Sign):
        with pytest.raises(ValueError, match="give the model that it was trained with"):
            jssvm.load(path, model=missing)
    model.initialize(X[:, :3], Y)
    with pytest.raises(ValueError, match="holds 4 weights, but size_joint_feature is 3"):
        jssvm.load(path, model=model)


def test_names_and_the_choice_of_C(path):
    X, Y = table()
    X, Y = pd.DataFrame(X, columns=["é", "type", "c", "d"]), pd.DataFrame(Y, columns=list("uvw"))
    model = MultiLabelSSVM(C=np.array([1.0, 10.0]), cv=2).fit(X, Y)
    loaded = round_trip(model, path)
    assert loaded.feature_names_in_.tolist() == list(X) and loaded.label_names_ == list(Y)
    assert np.array_equal(loaded.cv_results_.losses, model.cv_results_.losses)
    assert loaded.score(X, Y) == model.score(X, Y)


def test_configured_options_come_back_equal_but_devices_stay_behind(path):
    options = {
        "oracle": inference.Oracle("lbp", damping=0.2),
        "solver": solvers.CuttingPlane(batch_size=1),
        "loss": jssvm.Hamming(cost=[1, 2, 3]),
        "kernel": Kernel("poly", degree=2),
        "forbidden": {("O", "I-X"), (None, "I-X")},
    }
    model = copy.copy(fitted(ChainSSVM)).set_params(decoder=inference.greedy, devices=8, **options)
    model.random_state, model.primal_ = np.random.RandomState(3), np.inf
    loaded = round_trip(model, path)
    assert {name: getattr(loaded, name) for name in options} == options
    assert (loaded.decoder, loaded.devices) == (inference.Oracle("greedy"), None)
    assert loaded.random_state.rand() == model.random_state.rand() and loaded.primal_ == np.inf


@pytest.mark.parametrize(
    "option",
    [
        {"oracle": lambda mrf: inference.greedy(mrf)},
        {"kernel": Kernel(np.inner)},
        {"solver": solvers.Subgradient(optimizer=optax.adam(0.1))},
    ],
)
def test_code_is_refused_and_the_old_file_kept(option, path):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"cannot save {next(iter(option))}: .* stores no code"):
        jssvm.save(copy.copy(fitted(MultiLabelSSVM)).set_params(**option), path)
    assert path.read_bytes() == before


def test_wrong_things_and_places(path):
    with pytest.raises(ValueError, match="not fitted"):
        jssvm.save(MultiLabelSSVM(C=100.0), path)
    with pytest.raises(ValueError, match="not a Pipeline"):
        jssvm.save(make_pipeline(fitted(MultiLabelSSVM)), path)
    for place in (path.parent, path.parent / "absent" / "model"):
        with pytest.raises(OSError, match=f"cannot write {place}: "):
            jssvm.save(fitted(MultiLabelSSVM), place)


def test_replacing_follows_a_link_and_keeps_the_permissions(path):
    path.chmod(0o640)
    (link := path.parent / "link").symlink_to(path)
    jssvm.save(fitted(ChainSSVM), link)
    assert isinstance(jssvm.load(path), ChainSSVM) and path.stat().st_mode & 0o777 == 0o640


def test_a_truncated_or_altered_file_is_never_misread(path):
    whole = path.read_bytes()
    for end in range(0, len(whole), 37):
        path.write_bytes(whole[:end])
        with pytest.raises(ValueError, match="model is damaged"):
            jssvm.load(path)
    for place in range(0, len(whole), 7):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            assert np.array_equal(jssvm.load(path).coef_, fitted(MultiLabelSSVM).coef_)
        except ValueError as error:
            assert "model is damaged" in str(error)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(version=2), "newer jssvm .* upgrade"),
        (lambda d: d.update(format="jssvm-checkpoint"), "is a jssvm-checkpoint"),
        (lambda d: d.update(estimator="Later", written_by="9.0"), "jssvm 9.0 wrote it"),
        (lambda d: d["options"].update(C={"type": "Popen"}), "unknown type 'Popen'"),
        (lambda d: d["fitted"].update(n_features_in_=9), "weights do not fit"),
        (lambda d: d["options"].update(later=1), "unknown key 'later'"),
        (lambda d: d["fitted"]["predictor_"].pop("intercept"), "'intercept' is missing"),
    ],
)
def test_documents_that_this_release_cannot_use(change, message, path):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(document := json.loads(members["jssvm.json"]))
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"jssvm.json": json.dumps(document)}).items():
            archive.writestr(name, content)
    with pytest.raises(ValueError, match=message):
        jssvm.load(path)


def test_files_of_version_1_still_predict_as_they_did():
    for name, case in json.loads((FIXTURES / "expected.json").read_text()).items():
        model = jssvm.load(FIXTURES / name)
        assert same(model.predict(case["X"]), case["labels"])
        np.testing.assert_allclose(model.decision_function(case["X"]), case["margins"], atol=1e-4)


@pytest.mark.slow
def test_a_kill_while_saving_leaves_the_old_model(path):
    script = (
        "import os, sys, numpy, jssvm; model = jssvm.load(sys.argv[1]); model.C = 5\n"
        "numpy.save = lambda *a, **k: os.kill(os.getpid(), 9); jssvm.save(model, sys.argv[1])"
    )
    before = path.read_bytes()
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert path.read_bytes() == before
