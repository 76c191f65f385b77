"""Every name, argument, default, flag and example of the release still works."""

import functools
import importlib
import pkgutil

import numpy as np
import pytest

import jssvm
from jssvm.storage.moved import MOVED
from tests.released import pin
from tests.released.fixtures import FOLDER, recorded

NAMES = recorded("names")


def broken(old, new):
    """The parameters for which a call that suited `old` would fail, or mean something else."""
    positional = [p for p in old if p[1] != "KEYWORD_ONLY" and p[1] != "VAR_KEYWORD"]
    places, known = {p[0]: place for place, p in enumerate(new)}, {p[0] for p in old}
    wrong = [name for name, kind, default in new if name not in known and default is None]
    wrong = [name for name in wrong if not new[places[name]][1].startswith("VAR_")]
    for place, (name, kind, default) in enumerate(old):
        if name not in places:
            wrong.append(name)
            continue
        _, new_kind, new_default = new[places[name]]
        moved = place < len(positional) and places[name] != place
        loosened = (kind, new_kind) == ("KEYWORD_ONLY", "POSITIONAL_OR_KEYWORD")
        if moved or default not in (None, new_default) or (kind != new_kind and not loosened):
            wrong.append(name)
    return wrong


def test_the_comparison_of_signatures_sees_each_kind_of_change():
    old = pin.parameters(lambda a, b, *, c=1: 0)
    for function, wrong in [
        (lambda a, b=0, c=1, *, d=2, **more: 0, []),
        (lambda b, a, *, c=1: 0, ["a", "b"]),
        (lambda a, *, b, c=1: 0, ["b"]),
        (lambda a, b, *, c=2: 0, ["c"]),
        (lambda a, b, *, d: 0, ["d", "c"]),
    ]:
        assert broken(old, pin.parameters(function)) == wrong


def test_signatures():
    wrong = {}
    for path, old in recorded("signatures").items():
        value = functools.reduce(getattr, path.split(".")[1:], jssvm)
        if old and (names := broken(old, pin.parameters(value))):
            wrong[path] = names
    assert wrong == {}


@pytest.mark.parametrize("command", NAMES["flags"])
def test_flags(command):
    assert set(NAMES["flags"][command]) <= set(pin.flags(command))


def test_pickles_find_every_public_class_and_function():
    """jssvm/storage/moved.py says what to do after moving one."""
    public = [functools.reduce(getattr, p.split(".")[1:], jssvm) for p in recorded("signatures")]
    for home in NAMES["homes"]:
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
@pytest.mark.parametrize("page", sorted(FOLDER.glob("examples/*")), ids=lambda page: page.stem)
def test_the_examples_of_its_documentation_run_unchanged(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JSSVM_DATA", str(tmp_path))
    monkeypatch.setenv("MPLBACKEND", "agg")
    exec(compile(page.read_text(encoding="utf-8"), page.name, "exec"), {"__name__": "example"})
