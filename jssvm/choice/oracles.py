"""The oracle to train with, and the decoder to predict with."""

from typing import Any

from jssvm.inference import Oracle, as_oracle, enumerable
from jssvm.inference.result import own_oracle
from jssvm.structures import MRF

# Nodes of a two-state graph that a decoder searches unasked: the worst case is exponential.
_MOST_SEARCHED_UNASKED = 64
# What the first-order LP leaves open counts C times in the gap, so training asks for more than
# the oracle's default.
TRAINING_LP = Oracle("relaxed", tol=1e-5)


def training_oracle(oracle: Any, shape: MRF, forest: bool) -> Any:
    """The oracle that trains on MRFs of this shape.

    "auto" is exact on forests and on attractive graphs with two states, and else relaxed.
    An `Oracle` keeps its options. Only a name leaves them to be chosen here.
    """
    if shape.oracle:
        return fitting_oracle(oracle, shape, forest)
    if oracle == "auto":
        cut = shape.attractive and shape.states == 2
        oracle = "exact" if forest or cut or shape.trains_exactly else "relaxed"
    if oracle == "relaxed":
        return TRAINING_LP
    return fitting_oracle(oracle, shape, forest)


def automatic_decoder(shape: MRF) -> Oracle:
    """Exact where that is affordable; elsewhere α-expansion if it applies, or relaxed."""
    affordable = (
        shape.exact
        or shape.acyclic
        or shape.dense
        or enumerable(shape)
        or _searched(len(shape.node), shape.states)
        or (shape.attractive and shape.states == 2)
    )
    return Oracle("exact" if affordable else "graph_cut" if shape.attractive else "relaxed")


def is_own(oracle: Any) -> bool:
    """Whether it is a user's function, and not one of the named oracles."""
    return callable(oracle) and not isinstance(as_oracle(oracle), Oracle)


def decoder_after(oracle: Any, decoder: Any) -> Any:
    """The decoder for a model that was trained with `oracle`.

    A user's oracle may allow only some labellings, and training says nothing of the others' scores.
    So "auto" is that oracle.
    """
    return oracle if decoder == "auto" and is_own(oracle) else decoder


def fitting_oracle(oracle: Any, shape: Any, forest: bool) -> Any:
    """The oracle for MRFs of this shape. `exact` cannot see that a binary MRF is a forest."""
    if shape.oracle:
        exact = ("exact", Oracle("exact")) if shape.exact else ()
        if oracle not in ("auto", own_oracle, *exact):
            raise ValueError(
                "a jssvm.structure brings its own argmax, as segments do: no other oracle applies"
            )
        return own_oracle
    oracle = automatic_decoder(shape) if oracle == "auto" else as_oracle(oracle)
    exact = isinstance(oracle, Oracle) and oracle.name == "exact"
    return Oracle("tree") if exact and forest and not enumerable(shape) else oracle


def _searched(nodes: int, states: int) -> bool:
    return states == 2 and nodes <= _MOST_SEARCHED_UNASKED
