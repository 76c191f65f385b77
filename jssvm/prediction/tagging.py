"""Viterbi's algorithm on the host, for chains that share one small table of transitions.

It takes less time than looking up a sentence's features, and a tagger's first answer then waits
for no compilation. All sequences advance together, so a step costs a few NumPy calls in all.
"""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from jssvm.prediction import blocks
from jssvm.prediction.questions import Decode
from jssvm.prediction.request import Part, Request
from jssvm.runtime.padding import starts_of

# Past these, a compiled program saves more than it takes to compile.
_MOST_STATES, _LONGEST = 64, 4096
_CELLS_A_STEP = 2**17  # [K, K, sequences] in float64 stays in the processor's cache
_FEWEST_AT_ONCE = 128  # sequences, or NumPy's calls cost more than their work
_MOST_NODES_AT_ONCE = 2**18  # with padding


def decode(question: Decode, request: Request) -> Iterator[Part]:
    """Exact decoding, on the host for the examples that suit it."""
    model, lengths, states = request.model, request.lengths, request.scores.shape[1]
    small = states <= _MOST_STATES or not model.rows_vary
    table = model.transitions(request.edge) if small else None
    if table is None:
        yield from blocks.ask(question, request, np.arange(request.count))
        return
    if (never_last := model.never_last) is not None:
        request = dataclasses.replace(request, scores=request.scores.copy())
        request.scores[np.ix_((request.starts + lengths - 1)[lengths > 0], never_last)] = -np.inf
    order = np.argsort(-lengths, kind="stable")
    start = np.count_nonzero(lengths > _LONGEST)
    if start:
        yield from blocks.ask(question, request, order[:start])
    while start < len(order):
        at_once = max(_CELLS_A_STEP // states**2, _FEWEST_AT_ONCE)
        at_once = min(at_once, _MOST_NODES_AT_ONCE // max(int(lengths[order[start]]), 1))
        yield _decoded(request, order[start : start + at_once], table)
        start += at_once


def _decoded(request: Request, some: np.ndarray, table: np.ndarray) -> Part:
    """The answers of those examples, which come longest first."""
    lengths = request.lengths[some]
    real = np.arange(lengths[0])[:, None] < lengths
    step, sequence = real.nonzero()
    node = request.scores[request.starts[some][sequence] + step]
    if request.allowed is not None:
        allowed = np.concatenate([request.allowed[i] for i in some])
        node[~allowed[starts_of(lengths)[sequence] + step]] = -np.inf
    best = np.array(node.T, float, order="C")
    best[:, : np.count_nonzero(lengths)] += table[-1, :, None]
    labels = np.zeros(real.shape[::-1], np.int32)
    labels[sequence, step] = _viterbi(best, table[:-1], real.sum(axis=1).tolist())
    possible = np.ones(len(some), bool)
    possible[sequence[best.max(axis=0) == -np.inf]] = False
    fractions = (labels[..., None] == np.arange(len(best))).astype(node.dtype)
    flags = {"allowed": possible, "impossible": ~possible, "proved": possible}
    return Part(some, flags, {"labels": labels, "fractions": fractions})


def _viterbi(best: np.ndarray, table: np.ndarray, counts: list[int]) -> np.ndarray:
    """[nodes]: the best labels.

    Args:
      best: [K, nodes], the node scores, which become the best scores of prefixes. The nodes are
        those of step 0, then those of step 1, and so on, each time in the order of the sequences.
      table: [from, to].
      counts: for each step, how many sequences reach it. They are the first ones.
    """
    steps = _steps(counts)
    for previous, current in steps:
        scores = best[:, current]
        across = table if scores.ndim == 1 else table[:, :, None]
        scores += np.maximum.reduce(best[:, None, previous] + across)
    labels = best.argmax(axis=0)
    for previous, current in reversed(steps):
        labels[previous] = (best[:, previous] + table[:, labels[current]]).argmax(axis=0)
    return labels


def _steps(counts: list[int]) -> list[tuple[int | slice, int | slice]]:
    """For each step but the first, the nodes that precede it and its own.

    Where one sequence is left they are numbers, since NumPy is quicker without an axis of length 1.
    """
    steps: list[tuple[int | slice, int | slice]] = []
    start = 0
    for before, count in itertools.pairwise(counts):
        end = start + before
        if count == 1:
            steps.append((start, end))
        else:
            steps.append((slice(start, start + count), slice(end, end + count)))
        start = end
    return steps
