"""The models and pickles that each release stored open, predict the same, and train on."""

import inspect
import json
import os
import pickle
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from sklearn.base import clone

import jssvm
from jssvm.storage.schema import is_default
from tests.released import pin
from tests.released.fixtures import ROOT, opened, recorded, short_name, stored

FILES = stored("models/*")
ESTIMATORS = [file for file in FILES if file.stem != "pipeline"]


def case(file):
    """The data, the estimator as it would be built today, and the recorded answers."""
    form, model = pin.models(file.parents[1].name)[file.stem]
    return *pin.data(form), model, recorded(file)


def assert_close(found, expected):
    for row, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.array(row, float), np.array(wanted, float), atol=1e-4)


def assert_predicts(model, X, expected):
    assert pin.plain(model.predict(X)) == expected["labels"]
    if "margins" in expected:
        assert_close(model.decision_function(X), expected["margins"])
    if "chances" in expected:
        assert_close(model.predict_proba(X), expected["chances"])


@pytest.mark.parametrize("file", FILES, ids=short_name)
def test_predictions_and_attributes_are_the_same(file):
    (X, _, _, expected), model = case(file), opened(file)
    assert_predicts(model, X, expected)
    for name, value in expected["attributes"].items():
        assert pin.plain(getattr(model, name)) == value, name


@pytest.mark.parametrize("file", ESTIMATORS, ids=short_name)
def test_options_come_back_and_later_ones_take_their_defaults(file):
    model, wanted = opened(file), case(file)[2].get_params()
    # A model keeps the defaults of its own release, apart from an "auto" that was asked for.
    earlier = {"C": 100.0, "tol": 1e-3, "verbose": False, "loss": "hamming", "forbidden": None}
    earlier |= {"edges": "full"} | ({"C": "auto"} if getattr(model, "C", 0) == "auto" else {})
    wanted |= {name: earlier[name] for name in earlier if is_default(case(file)[2], name)}
    assert wanted.keys() == inspect.signature(type(model)).parameters.keys()
    for found in (model.get_params(), clone(model).get_params()):
        assert found.keys() == wanted.keys()
        for name, value in wanted.items():
            if isinstance(value, np.random.RandomState) or name == "model":
                assert type(found[name]) is type(value)
            elif name == "cv":  # a splitter has no equality
                assert repr(found[name]) == repr(value)
            elif value is jssvm.inference.combine and file.suffix == ".jssvm":
                assert found[name] == jssvm.inference.Oracle("combine")
            else:
                assert found[name] == value, name


@pytest.mark.parametrize(
    "file", [file for file in FILES if file.stem not in pin.PICKLED_ONLY], ids=short_name
)
def test_they_can_be_stored_again(file, tmp_path):
    (X, _, _, expected), again = case(file), tmp_path / f"{file.stem}.jssvm"
    jssvm.save(pickle.loads(pickle.dumps(opened(file))), again)
    assert_predicts(opened(again), X, expected)


# These have no bounds, no one optimum, or labels that a new fit takes as unknown.
NOT_REFITTED = ("perceptron", "hidden", "hidden_graph", "minus_one")


@pytest.mark.parametrize(
    "file",
    [
        pytest.param(file, marks=() if file.stem == "dense" else pytest.mark.slow)
        for file in ESTIMATORS
        if file.stem not in NOT_REFITTED
    ],
    ids=short_name,
)
def test_a_warm_refit_agrees_with_the_recorded_bounds(file):
    X, y, _, expected = case(file)
    model, before = opened(file).set_params(warm_start=True), expected["attributes"]
    if model.cv_results_:  # a later search may choose another problem
        model.set_params(C=before["C_"])
    model.fit(X, y)
    assert model.status_ == before["status_"]
    assert model.dual_ <= before["primal_"] * (1 + 1e-5)
    assert before["dual_"] <= model.primal_ * (1 + 1e-5)


def predicted(data, *flags):
    with mock.patch.dict(os.environ):
        model = data.with_suffix(".jssvm")
        return pin.command("predict", f"--data={data}", f"--model={model}", *flags)


@pytest.mark.parametrize(
    "data", stored("commands/*.csv") + stored("commands/*.conll"), ids=short_name
)
def test_a_model_from_the_command_line_reads_its_data_as_before(data):
    expected = data.with_suffix(".out").read_text(encoding="utf-8")
    found = predicted(data).splitlines()
    if data.suffix == ".conll":  # the word has since been added, as the last column
        found = [line.rpartition(",")[0] for line in found]
    assert found == expected.splitlines()
    # Scores change with any feature, as when text is cut into other words.
    if (scores := data.with_suffix(".json")).exists():
        found = json.loads(predicted(data, "--scores", "--json"))["scores"]
        assert_close(found, json.loads(scores.read_text(encoding="utf-8"))["scores"])


def test_a_pickle_opens_where_jssvm_was_never_imported():
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).cv_results_.best_C)"
    file = ROOT / "0.1.0/models/cross_validated.pickle"
    output = subprocess.check_output([sys.executable, "-c", code], input=file.read_bytes())
    assert float(output) == recorded(file)["attributes"]["C_"]
