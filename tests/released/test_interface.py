"""The examples in each release's manual still run, and its pickles find what they name."""

import importlib
import json
import pkgutil

import numpy as np
import pytest

import jssvm
from jssvm.storage.moved import MOVED
from tests.released import pin
from tests.released.fixtures import short_name, stored


@pytest.mark.parametrize("names", stored("names.json"), ids=lambda path: path.parent.name)
def test_pickles_find_every_public_class_and_function(names):
    """jssvm/storage/moved.py says what to do after moving one."""
    public = pin.public()
    for home in json.loads(names.read_text(encoding="utf-8"))["homes"]:
        module, name = home.split(":")
        assert getattr(importlib.import_module(module), name) in public, home


def test_no_old_module_hides_a_real_one():
    real = {found.name for found in pkgutil.walk_packages(jssvm.__path__, "jssvm.")}
    assert not real & MOVED.keys()


def test_documented_attributes_of_results():
    X, Y = pin.data("table")
    model = jssvm.models.MultiLabel(3)
    binary = model(model.zeros(4), X[0])
    graph = jssvm.pairwise_mrf(np.zeros((2, 2)), np.array([[0, 1]]), np.eye(2))
    chain = jssvm.chain_mrf(np.zeros((2, 2)), np.eye(2))
    mrf = "node edge score value indicators"
    solution = "weights support primal dual gap estimate status slack history solver"
    for value, names in [
        (jssvm.solve(jssvm.Problem(model, X, Y, intercept=True)), solution),
        (model, "pairs"),
        (binary, f"{mrf} off"),
        (graph, f"{mrf} edges"),
        (chain, f"{mrf} edges"),
        (jssvm.inference.greedy(binary), "labels marginals score bound state"),
        (jssvm.datasets.make_synth1(4), "X Y task feature_names label_names schema"),
    ]:
        assert [name for name in names.split() if not hasattr(value, name)] == []


@pytest.mark.slow
@pytest.mark.parametrize("page", stored("examples/*"), ids=short_name)
def test_the_examples_of_its_documentation_run_unchanged(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JSSVM_DATA", str(tmp_path))
    monkeypatch.setenv("MPLBACKEND", "agg")
    exec(compile(page.read_text(encoding="utf-8"), page.name, "exec"), {"__name__": "example"})
