"""The models and pickles that the release stored open, predict the same, and train on."""

import inspect
import os
import pickle
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from sklearn.base import clone

import jssvm
from tests.released import pin
from tests.released.fixtures import FOLDER, opened, recorded

EXPECTED = recorded("models")
PICKLES = [f"{name}.pickle" for name in EXPECTED]
FILES = PICKLES + [f"{name}.jssvm" for name in EXPECTED if name != "pipeline"]


def case(file):
    """The data, the estimator as it would be built today, and the recorded answers."""
    name = file.partition(".")[0]
    form, model = pin.models()[name]
    return *pin.data(form), model, EXPECTED[name]


def assert_predicts(model, X, expected):
    assert pin.plain(model.predict(X)) == expected["labels"]
    for found, margins in zip(model.decision_function(X), expected["margins"], strict=True):
        np.testing.assert_allclose(found, margins, atol=1e-4)


@pytest.mark.parametrize("file", FILES)
def test_predictions_and_attributes_are_the_same(file):
    (X, _, _, expected), model = case(file), opened(file)
    assert_predicts(model, X, expected)
    for name, value in expected["attributes"].items():
        assert pin.plain(getattr(model, name)) == value, name


@pytest.mark.parametrize("file", [file for file in FILES if "pipeline" not in file])
def test_options_come_back_and_later_ones_take_their_defaults(file):
    model, wanted = opened(file), case(file)[2].get_params()
    assert wanted.keys() == inspect.signature(type(model)).parameters.keys()
    for found in (model.get_params(), clone(model).get_params()):
        assert found.keys() == wanted.keys()
        for name, value in wanted.items():
            if isinstance(value, np.random.RandomState):
                assert isinstance(found[name], np.random.RandomState)
            elif value is jssvm.inference.combine and file.endswith(".jssvm"):
                assert found[name] == jssvm.inference.Oracle("combine")
            else:
                assert found[name] == value, name


@pytest.mark.parametrize("file", [file for file in FILES if "pipeline" not in file])
def test_they_can_be_stored_again(file, tmp_path):
    X, _, _, expected = case(file)
    jssvm.save(pickle.loads(pickle.dumps(opened(file))), tmp_path / "model")
    assert_predicts(jssvm.load(tmp_path / "model"), X, expected)


@pytest.mark.parametrize(
    "file",
    [
        pytest.param(file, marks=() if file.startswith("dense") else pytest.mark.slow)
        for file in FILES
        if file.partition(".")[0] not in ("perceptron", "pipeline")
    ],
)
def test_a_warm_refit_agrees_with_the_recorded_bounds(file):
    X, y, _, expected = case(file)
    model, before = opened(file).set_params(warm_start=True).fit(X, y), expected["attributes"]
    assert model.status_ == before["status_"]
    assert model.dual_ <= before["primal_"] * (1 + 1e-5)
    assert before["dual_"] <= model.primal_ * (1 + 1e-5)


@pytest.mark.parametrize("name", ["table.csv", "words.conll"])
def test_a_model_from_the_command_line_reads_its_data_as_before(name):
    path = FOLDER / "commands" / name
    with mock.patch.dict(os.environ):
        found = pin.command("predict", f"--data={path}", f"--model={path.with_suffix('.jssvm')}")
    assert found.splitlines() == path.with_suffix(".out").read_text().splitlines()


def test_a_pickle_opens_where_jssvm_was_never_imported():
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).cv_results_.best_C)"
    stored = (FOLDER / "models/cross_validated.pickle").read_bytes()
    output = subprocess.check_output([sys.executable, "-c", code], input=stored)
    assert float(output) == EXPECTED["cross_validated"]["attributes"]["C_"]
