"""Chooses the oracle for training and the decoder for prediction."""

from collections.abc import Callable
from typing import Any

from jssvm.inference import Inference, Oracle, as_oracle, enumerable
from jssvm.inference.oracle import OracleLike
from jssvm.inference.result import own_oracle
from jssvm.structures import MRF

# "auto" decodes a two-state graph by branch and bound only up to this many nodes, because the worst
# case takes exponential time.
_MOST_SEARCHED_UNASKED = 64
# The LP's own gap enters the duality gap multiplied by C, so training uses a tighter tolerance than
# the oracle's default.
TRAINING_LP = Oracle("relaxed", tol=1e-5)


def training_oracle(oracle: OracleLike, shape: MRF, forest: bool) -> Callable[..., Inference]:
    """The oracle to train with, for MRFs like `shape`.

    "auto" is exact for forests, attractive two-state graphs and MRFs with `trains_exactly`, and
    relaxed otherwise. The name "relaxed" gets a tighter tolerance, but an `Oracle` keeps its
    options.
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
    """`exact` where it is affordable, else `graph_cut` for attractive edges, else `relaxed`."""
    affordable = (
        shape.exact
        or shape.acyclic
        or shape.dense
        or enumerable(shape)
        or _searched(len(shape.node), shape.states)
        or (shape.attractive and shape.states == 2)
    )
    return Oracle("exact" if affordable else "graph_cut" if shape.attractive else "relaxed")


def is_own(oracle: OracleLike) -> bool:
    """Whether `oracle` is a user's function rather than a named oracle."""
    return callable(oracle) and not isinstance(as_oracle(oracle), Oracle)


def decoder_after(oracle: Any, decoder: Any) -> OracleLike:
    """The decoder for a model that was trained with `oracle`.

    After training with a user's oracle, "auto" means that oracle. It may allow only some
    labellings, and training then leaves the scores of the others unconstrained.
    """
    return oracle if decoder == "auto" and is_own(oracle) else decoder


def fitting_oracle(oracle: OracleLike, shape: Any, forest: bool) -> Callable[..., Inference]:
    """Resolves `oracle` for structures like `shape`.

    If the caller knows that the graph is a `forest`, `tree` replaces `exact`, which cannot detect
    that in a binary MRF.
    """
    if shape.oracle:
        same = ("exact", Oracle("exact")) if shape.exact else ()
        if oracle not in ("auto", own_oracle, *same):
            raise ValueError(
                "a jssvm.structure or a model with segments has its own argmax, so it cannot use "
                f'{oracle!r}: leave the oracle and the decoder at "auto"'
            )
        return own_oracle
    oracle = automatic_decoder(shape) if oracle == "auto" else as_oracle(oracle)
    exact = isinstance(oracle, Oracle) and oracle.name == "exact"
    return Oracle("tree") if exact and forest and not enumerable(shape) else oracle


def _searched(nodes: int, states: int) -> bool:
    return states == 2 and nodes <= _MOST_SEARCHED_UNASKED
