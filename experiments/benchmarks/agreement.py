"""Checks that two sides gave the same answer."""

from typing import Any

import numpy as np

from experiments.benchmarks.targets import OURS, Measured, ran

_ROUNDING = 2e-4  # relative; AD3 is iterative, and jssvm computes in float32
# The share of problems with equal labels. Belief propagation that oscillates magnifies rounding.
_SAME_LABELS = 0.98
_ERROR = 0.05  # a CRF and an SVM are different models, so this only catches a broken fit


def agreements(
    sides: Measured, optimum: tuple[float, float] | None = None
) -> dict[str, tuple[bool, str]]:
    """For each side that can be compared with jssvm: whether it agrees, and the evidence.

    Bounds on the `optimum` from another solver count as the side "reference".
    """
    answers = {name: side["answer"] for name, side in ran(sides).items()}
    if optimum:
        answers["reference"] = {"dual": optimum[0], "primal": optimum[1]}
    ours = answers.pop(OURS, {})
    compared = {name: _compare(ours, theirs) for name, theirs in answers.items()}
    return {name: outcome for name, outcome in compared.items() if outcome}


def _compare(ours: dict[str, Any], theirs: dict[str, Any]) -> tuple[bool, str] | None:
    shared = ours.keys() & theirs.keys()
    if "primal" in shared:
        lower = np.maximum(ours["dual"], theirs["dual"])
        upper = np.minimum(ours["primal"], theirs["primal"])
        overlap = lower <= upper * (1 + _ROUNDING)
        if overlap.ndim:  # a sweep has bounds for each C
            return bool(overlap.all()), f"{overlap.sum()} of {overlap.size} pairs of bounds overlap"
        return bool(overlap), f"optimum from {lower:.6g} to {upper:.6g}"
    if "error" in shared:
        close = abs(ours["error"] - theirs["error"]) <= _ERROR
        return close, f"test error {theirs['error']:.1%}, jssvm's {ours['error']:.1%}"
    if "scores" in shared:
        # An unproved row's optimum lies between jssvm's score and its bound.
        optima = np.array(theirs["scores"])
        scores, bounds = (np.array(ours[key][: len(optima)]) for key in ("scores", "bounds"))
        off = _relative(optima.clip(scores, np.maximum(scores, bounds)), optima)
        return off <= _ROUNDING, f"{len(optima)} optima within {off:.0e}"
    if "labels" in shared:
        same = np.equal(ours["labels"], theirs["labels"]).all(axis=1).mean()
        return bool(same >= _SAME_LABELS), f"the same labels in {same:.1%} of the problems"
    return None


def _relative(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.abs(first - second).max() / max(np.abs(second).max(), 1e-30))
