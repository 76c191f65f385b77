import numpy as np
import pytest

from jssvm.choice import automatic_decoder, training_oracle
from jssvm.inference import Oracle
from jssvm.structures.graph import AttractiveMRF
from tests.inference import reference as ref

RNG = np.random.default_rng(0)


def test_training_tightens_the_relaxation_only_if_no_tolerance_is_given():
    loopy = ref.loopy(RNG)
    for name in ("auto", "relaxed"):
        assert training_oracle(name, loopy, False) == Oracle("relaxed", tol=1e-5)
    for tol in (1e-4, 1e-3):
        assert training_oracle(Oracle("relaxed", tol=tol), loopy, False).options["tol"] == tol


def test_attractive_graphs_are_cut():
    def attractive(states):
        mrf = ref.loopy(RNG, nodes=100, states=states)
        return AttractiveMRF(mrf.node, mrf.edges, mrf.edge)

    assert training_oracle("auto", attractive(2), False) == Oracle("exact")
    assert training_oracle("auto", attractive(3), False).name == "relaxed"
    assert automatic_decoder(attractive(2)) == Oracle("exact")
    assert automatic_decoder(attractive(3)) == Oracle("graph_cut")


def test_training_on_forests_is_exact():
    assert training_oracle("auto", ref.forest(RNG), True) == Oracle("exact")
    assert training_oracle("auto", ref.binary(RNG, labels=30, forest=True), True) == Oracle("tree")


@pytest.mark.parametrize(
    ("mrf", "name"),
    [
        (ref.binary(RNG, labels=100), "exact"),
        (ref.forest(RNG, nodes=100), "exact"),
        (ref.loopy(RNG, nodes=12), "exact"),
        (ref.loopy(RNG, nodes=13), "relaxed"),
        (ref.loopy(RNG, nodes=64, states=2), "exact"),
        (ref.loopy(RNG, nodes=65, states=2), "relaxed"),
    ],
)
def test_decoding_is_exact_where_affordable(mrf, name):
    assert automatic_decoder(mrf) == Oracle(name)
