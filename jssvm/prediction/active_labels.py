"""Decoding many binary labels, of which few are on in a row.

Bounds on a label's edges show that most labels are off in a best labelling, and some are on
(persistency). Only the rest, the active labels, go to the decoder. The bounds hold over the local
polytope, so they keep the optimum of the LP relaxation too.
"""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.models.base import Function
from jssvm.prediction import blocks
from jssvm.prediction.couplings import Couplings
from jssvm.prediction.questions import Decode
from jssvm.prediction.request import Part, Request
from jssvm.runtime.arrays import Matrix
from jssvm.runtime.padding import padded_size
from jssvm.structures import MRF, binary_mrf

_FEW_LABELS = 32  # up to here, decoding all labels costs no more than bounding them
_FEWEST_ACTIVE = 16  # the smallest padded size: enumerating these is cheap
_CELLS_AT_ONCE = 2**20  # rows × labels


def pays(edges: Couplings) -> bool:
    """Whether this method is worth using: there are many labels, and their edges have a cycle."""
    return edges.labels > _FEW_LABELS and not edges.forest


def decode(question: Decode, request: Request, edges: Couplings) -> Iterator[Part]:
    """Exact or relaxed decoding, at a cost that follows the active labels."""
    labels = request.scores.shape[1]
    at_once = _CELLS_AT_ONCE // labels
    for start in range(0, request.count, at_once):
        rows = slice(start, start + at_once)
        gain = request.scores[rows].astype(float)
        allowed = np.ones((*gain.shape, 2), bool)
        if request.allowed is not None:
            allowed = np.asarray(request.allowed[rows])
        on, active = _persistent(gain, ~allowed[..., 0], allowed[..., 0] & allowed[..., 1], edges)
        possible = np.asarray((allowed[..., 0] | allowed[..., 1]).all(axis=1))
        flags = {"allowed": possible, "impossible": ~possible, "proved": possible.copy()}
        found = {"labels": on.astype(np.int32), "fractions": on.astype(request.scores.dtype)}
        for row, label, part in _decode_active(question, request, gain, active, edges):
            flags["proved"][row] &= part.per_example["proved"]
            real = np.take_along_axis(active[row], label, axis=1)
            for name, values in part.per_node.items():
                found[name][row[np.nonzero(real)[0]], label[real]] = values[real]
        yield Part(np.arange(start, start + len(gain)), flags, found)


def _persistent(
    gain: np.ndarray, on: np.ndarray, free: np.ndarray, edges: Couplings
) -> tuple[np.ndarray, np.ndarray]:
    """The labels that are on in a best labelling, and those left active, both [rows, L].

    `gain` starts as the node scores, and takes in the edges to the labels that are on. A free label
    is on if its gain outweighs all its repulsions by free labels.
    """
    rows, fixed = np.arange(len(gain)), on
    while len(rows):
        gain[rows] += fixed @ edges.attraction + fixed @ edges.repulsion
        before = free[rows]
        active = _active(gain[rows], before, edges.attraction)
        fixed = active & (gain[rows] + active @ edges.repulsion > 0)
        on[rows] |= fixed
        free[rows] = active = active & ~fixed
        changed = (active != before).any(axis=1)
        rows, fixed = rows[changed], fixed[changed]
    return on, free


def _active(gain: np.ndarray, free: np.ndarray, attraction: Matrix) -> np.ndarray:
    """The least set A of free labels such that, for each u of the other free labels I,

        gain[u] + Σ over A of attraction[u, v] + ½ Σ over I of attraction[u, v] ≤ 0.

    Turning on any labels of I then adds nothing to a score: two of them share their edge.
    """
    bound = gain + free @ attraction / 2
    active = free & (bound > 0)
    rows, added = np.arange(len(gain)), active.copy()
    while (growing := added.any(axis=1)).any():
        rows = rows[growing]
        bound[rows] += added[growing] @ attraction / 2
        added = free[rows] & ~active[rows] & (bound[rows] > 0)
        active[rows] |= added
    return active


def _among_active(upper: Array, x: tuple[Array, Array]) -> MRF:
    gain, labels = x
    return binary_mrf(gain, jnp.triu(upper[labels[:, None], labels], 1))


def _decode_active(
    question: Decode, request: Request, gain: np.ndarray, active: np.ndarray, edges: Couplings
) -> Iterator[tuple[np.ndarray, np.ndarray, Part]]:
    """Some rows, their active labels [rows, size] with others as padding, and the answers."""
    counts, model = active.sum(axis=1), Function(_among_active)
    sizes = np.array([n and padded_size(n, least=_FEWEST_ACTIVE, base=2) for n in counts.tolist()])
    for size in np.unique(sizes[counts > 0]):
        rows = np.flatnonzero(sizes == size)
        labels = np.argsort(~active[rows], axis=1, kind="stable")[:, :size].astype(np.int32)
        allowed: Any = np.ones((*labels.shape, 2), bool)
        allowed[..., 1] = active[rows[:, None], labels]
        inputs = gain[rows[:, None], labels].astype(request.scores.dtype), labels
        unpacked, nothing = model.unpack(inputs), np.zeros((len(rows), 0), request.scores.dtype)
        smaller = Request(
            model, edges.upper, inputs, unpacked, nothing, allowed, None, request.mesh
        )
        for part in blocks.ask(question, smaller, np.arange(len(rows))):
            yield rows[part.examples], labels[part.examples], part
