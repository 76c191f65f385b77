"""Viterbi's algorithm on the host, for chains that share one small table of transitions.

It takes less time than looking up a sentence's features, and a tagger's first answer then waits
for no compilation. All sequences advance together, so a step costs a few NumPy calls in all.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np

from jssvm.prediction import blocks
from jssvm.prediction.questions import Decode
from jssvm.prediction.request import Part, Request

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
    if request.count == 1 and 0 < lengths[0] <= min(_LONGEST, _CELLS_A_STEP // states**2):
        yield _decoded_alone(request, table)
        return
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
        node[~allowed[(np.cumsum(lengths) - lengths)[sequence] + step]] = -np.inf
    best = np.array(node.T, float, order="C")
    best[:, : np.count_nonzero(lengths)] += table[-1, :, None]
    labels = np.zeros(real.shape[::-1], np.int32)
    labels[sequence, step] = _viterbi(best, table[:-1], real.sum(axis=1).tolist())
    possible = np.ones(len(some), bool)
    possible[sequence[best.max(axis=0) == -np.inf]] = False
    return _part(request, some, labels, possible)


def _viterbi(best: np.ndarray, table: np.ndarray, counts: list[int]) -> np.ndarray:
    """[nodes]: the best labels.

    Args:
      best: [K, nodes], the node scores, which become the best scores of prefixes. The nodes are
        those of step 0, then those of step 1, and so on, each time in the order of the sequences.
      table: [from, to].
      counts: for each step, how many sequences reach it. They are the first ones.
    """
    steps, start = [], 0
    for before, count in zip(counts, counts[1:], strict=False):
        steps.append((slice(start, start + count), slice(start + before, start + before + count)))
        start += before
    across = table[:, :, None]
    for previous, current in steps:
        best[:, current] += np.maximum.reduce(best[:, None, previous] + across)
    labels = best.argmax(axis=0)
    for previous, current in reversed(steps):
        labels[previous] = (best[:, previous] + table.take(labels[current], axis=1)).argmax(axis=0)
    return labels


def _decoded_alone(request: Request, table: np.ndarray) -> Part:
    """The same sums for a single sequence, in a third of the calls."""
    best = request.scores.astype(float)
    if request.allowed is not None:
        best[~request.allowed[0]] = -np.inf
    best[0] += table[-1]
    table, maximum = table[:-1], np.maximum.reduce
    for previous, current in zip(best[:-1, :, None], best[1:], strict=True):
        current += maximum(previous + table)
    path = [best[-1].argmax()]
    for pointers in reversed((best[:-1, None] + table.T).argmax(axis=2).tolist()):
        path.append(pointers[path[-1]])
    labels = np.array([path[::-1]], np.int32)
    return _part(request, np.zeros(1, int), labels, best[-1:, path[0]] > -np.inf)


def _part(request: Request, some: np.ndarray, labels: np.ndarray, possible: np.ndarray) -> Part:
    scores = request.scores
    fractions = (labels[..., None] == np.arange(scores.shape[1])).astype(scores.dtype)
    flags = {"allowed": possible, "impossible": ~possible, "proved": possible}
    return Part(some, flags, {"labels": labels, "fractions": fractions})
