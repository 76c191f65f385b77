"""What a fit leaves behind for a later fit to start from.

A solver's state holds constraints of the examples that it was made for, and would give a false
bound on any others. So it is stored with a fingerprint of its problem. The fingerprint is a hash
that can also be computed from traced arrays.
"""

from collections.abc import Hashable
from typing import Protocol

import jax
import numpy as np

from jssvm.problems.margin import MarginProblem
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix, default_float, namespace
from jssvm.runtime.pytree import Leaf, Tree, pytree, static
from jssvm.solvers.base import Solver, State

# Odd multipliers with well-mixed bits, one for each of the fingerprint's two words.
_MULTIPLIERS = np.array([[0x85EBCA6B], [0xC2B2AE35]], np.uint32)
_WORDS_AT_ONCE = 2**16  # on the host, so that the temporaries stay in a cache


@pytree
class Resume:
    """A solver's state, with the identity of the problem and the solver that it is valid for."""

    state: State
    best: Tree  # the fit's weights, in the solver's form
    fingerprint: Leaf
    form: Hashable = static()  # the static parts of the problem, and the solver
    keeps_best: bool = static(default=False)  # whether the next fit must at least match `best`


class Start(Protocol):
    """An earlier `Solution` or `Fit`."""

    @property
    def weights(self) -> Tree:
        """The weights, in the form that the model takes."""

    @property
    def support(self) -> Matrix | None:
        """A kernel's support vectors, else None."""

    @property
    def resume(self) -> Resume | None:
        """The solver's state, if it was kept."""


def identity(problem: MarginProblem, solver: Solver) -> tuple[Leaf, Hashable]:
    """Returns the `fingerprint` of the problem's arrays and the static `form`, for a `Resume`."""
    prices = [] if solver.portable else [problem.C, problem.shares]
    arrays = devices.fetch([*problem.defining_arrays(), *prices])
    xp = namespace(arrays)
    total = xp.zeros((2, 1), np.uint32)
    for array in arrays:
        array = xp.asarray(array)
        words = xp.ravel(
            array.astype(default_float() if array.dtype.kind == "f" else np.int32, copy=False)
        ).view(np.uint32)
        size = _WORDS_AT_ONCE if xp is np else max(len(words), 1)
        total = _mixed(total + np.uint32(1))
        for start in range(0, len(words), size):
            some = words[start : start + size]
            places = _MULTIPLIERS * (xp.arange(len(some), dtype=np.uint32) + np.uint32(start + 1))
            total += _mixed(_mixed(places + some)).sum(axis=1, keepdims=True, dtype=np.uint32)
    return total[:, 0], (jax.tree.structure(problem.for_steps()), solver, default_float())


def _mixed(words: Leaf) -> Leaf:
    return (words ^ (words >> 15)) * _MULTIPLIERS


def is_valid(resume: Resume | None, fingerprint: Leaf, form: Hashable) -> Leaf:
    """Returns whether the state was made for the problem with this `identity`. It may be traced."""
    if resume is None or resume.form != form:
        return False
    own = devices.fetch(resume.fingerprint)
    return namespace(own, fingerprint).array_equal(own, fingerprint)


def first_weights(problem: MarginProblem, start: Start | None) -> Tree:
    """The weights of `start` in the solver's form, or zeros if they do not fit this problem."""
    shapes, weights = problem.weight_shapes, None
    if start is not None:
        layout, given = devices.fetch((problem.layout, start.weights))
        weights = layout.inward(given, start.support is not None, shapes)
    return shapes.unflatten(np.zeros(shapes.size, default_float())) if weights is None else weights
