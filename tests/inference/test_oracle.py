import copy
import json
import pickle

import jax
import numpy as np
import pytest

from jssvm import inference, structure
from jssvm.inference import Oracle, as_oracle
from jssvm.inference import oracle as oracles
from jssvm.inference.oracle import as_argument
from jssvm.inference.result import from_labels
from jssvm.runtime.options import NUMBER
from tests.inference import reference as ref

MRF = ref.binary(np.random.default_rng(0))


def test_oracles_are_values():
    oracle = Oracle("lbp", damping=np.float32(0.25))
    rebuilt = Oracle(oracle.name, **json.loads(json.dumps(oracle.options)))
    for twin in (rebuilt, copy.deepcopy(oracle), pickle.loads(pickle.dumps(oracle))):
        assert twin == oracle and hash(twin) == hash(oracle)
    assert oracle != Oracle("lbp") and Oracle("relaxed") == Oracle("relaxed", tol=1e-4)
    assert repr(oracle) == "Oracle('lbp', damping=0.25)"
    with pytest.raises(AttributeError):
        oracle.name = "greedy"


def test_options_reach_the_function():
    scores = ref.score(MRF, ref.all_labellings(MRF))
    for alpha in (0.0, 0.5):
        nearest = scores[np.abs(scores - (1 - alpha) * scores.max()).argmin()]
        assert ref.close(Oracle("approximate", alpha=alpha)(MRF).score, nearest, MRF)


def test_equal_oracles_compile_once():
    traces = []
    run = jax.jit(lambda oracle, x: traces.append(oracle) or x, static_argnums=0)
    for damping in (0.1, 0.1, 0.2):
        run(Oracle("lbp", damping=damping), 0)
    assert len(traces) == 2


def test_as_an_argument_a_new_alpha_compiles_nothing_and_a_function_still_works():
    traces = []
    run = jax.jit(lambda oracle, mrf: traces.append(0) or oracle(mrf).score)
    for alpha in (0.0, 0.1, 0.5):
        oracle = Oracle("approximate", alpha=alpha)
        assert run(as_argument(oracle), MRF) == oracle(MRF).score
    assert len(traces) == 1

    def plain(mrf):
        return inference.greedy(mrf)

    assert run(as_argument(plain), MRF) == run(as_argument(plain), MRF) == plain(MRF).score
    assert len(traces) == 2


def test_a_function_is_declared_with_its_options(monkeypatch):
    monkeypatch.setattr(oracles, "_DECLARED", dict(oracles._DECLARED))

    @oracles.named_oracle(proves=False, threshold=NUMBER)
    def independent(mrf, *, threshold=0.0):
        return from_labels(mrf, mrf.node - mrf.off > threshold, optimal=False)

    assert as_oracle(independent) == Oracle("independent") and not Oracle("independent").proves
    assert np.array_equal(Oracle("independent")(MRF).labels, MRF.node > MRF.off)
    assert not Oracle("independent", threshold=99.0)(MRF).labels.any()
    with pytest.raises(ValueError, match="threshold must be a number"):
        independent(MRF, threshold="high")
    with pytest.raises(ValueError, match="option 'threshold' of independent has no rule"):
        oracles.named_oracle(proves=False)(independent)


def test_a_built_in_oracle_is_not_replaced():
    def greedy(mrf):
        return inference.lbp(mrf)

    with pytest.raises(ValueError, match="already an oracle named 'greedy'"):
        oracles.named_oracle(proves=False)(greedy)


def test_as_oracle():
    oracle = Oracle("exact", budget=5)
    assert as_oracle("greedy") == as_oracle(inference.greedy) == Oracle("greedy")
    assert as_oracle(oracle) is oracle and as_oracle(print) is print
    with pytest.raises(ValueError, match="unknown oracle"):
        as_oracle(None)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("magic", {}, "magic.*exact, exhaustive"),
        ("lbp", {"steps": 3}, "steps.*damping, iterations"),
        ("greedy", {"tol": 1}, "none"),
        ("approximate", {}, "alpha"),
    ],
)
def test_unknown_names_are_refused_with_the_known_ones(name, options, message):
    with pytest.raises(ValueError, match=message):
        Oracle(name, **options)


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("lbp", "damping", 1.0),
        ("lbp", "iterations", 2.5),
        ("combine", "iterations", True),
        ("relaxed", "tol", float("nan")),
        ("relaxed", "max_iter", 0),
        ("approximate", "alpha", "0.1"),
        ("exact", "budget", None),
        ("branch_and_bound", "budget", -1),
    ],
)
def test_bad_values_are_refused(name, option, value):
    with pytest.raises(ValueError, match=option):
        Oracle(name, **{option: value})
    with pytest.raises(ValueError, match=option):
        getattr(inference, name)(MRF, **{option: value})


@pytest.mark.parametrize("name", [name for name in inference.__all__ if name.islower()])
def test_a_structure_with_its_own_argmax_is_refused_with_advice(name):
    needed = {"approximate": {"alpha": 0.1}, "top_k": {"k": 2}}.get(name, {})
    with pytest.raises(TypeError, match="its own argmax"):
        getattr(inference, name)(structure(np.arange(4.0), lambda scores: scores > 1), **needed)
