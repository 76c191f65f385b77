"""Random semi-Markov chains, and their scores and losses written out one segment at a time."""

import itertools

import numpy as np

from jssvm.structures.segments import SegmentChain, SharedScores
from tests.inference.reference import draw

RUNS = ((0, 0), (1, 1), (2, 2))
BIO = ((0, 1), (1, 1), (2, 2))  # of the tags B, I and O


def random_chain(rng, style="normal", nodes=5, longest=3, joins=RUNS, padded=False):
    node, length = draw(rng, style, (nodes, 3, 3)), rng.integers(nodes + 1) if padded else nodes
    node[length:, 0] = [0, -np.inf, -np.inf]
    shared = SharedScores(draw(rng, style, (3, 3)), draw(rng, style, (longest, 3)))
    return SegmentChain(node, shared, np.int32(length), joins)


def bounds(y, joins):
    """The first and the last node of each segment."""
    starts = [t for t in range(len(y)) if not t or (y[t - 1], y[t]) not in joins]
    return [(first, end - 1) for first, end in itertools.pairwise([*starts, len(y)])]


def counts(y, joins, states, longest):
    """How often y uses each score: those of the nodes [T, 3, K], the pairs and the lengths."""
    node, pairs, lengths = map(np.zeros, [(len(y), 3, states), (states, states), (longest, states)])
    node[np.arange(len(y)), 0, y] = 1
    np.add.at(pairs, (y[:-1], y[1:]), 1)
    for first, last in bounds(y, joins):
        node[first, 1, y[first]] = node[last, 2, y[last]] = 1
        lengths[min(last - first + 1, longest) - 1, y[last]] += 1
    return node, pairs, lengths


def all_labellings(chain):
    return np.array(list(itertools.product(range(3), repeat=len(chain.node))))


def score(chain, labellings):
    def one(y):
        used = counts(y[: chain.length], chain.joins, 3, len(chain.edge.lengths))
        parts = zip((chain.node[: chain.length], *chain.edge), used, strict=True)
        padding = -np.inf if y[chain.length :].any() else 0
        return padding + sum(scores[times > 0] @ times[times > 0] for scores, times in parts)

    return np.array(list(map(one, labellings)))


def scale(chain):
    return 4 * len(chain.node) * np.abs(chain.node[np.isfinite(chain.node)]).max(initial=0)


def loss(truth, y, joins):
    """The wrong tags, and half the starts and ends that only one side has. −1 is unknown."""
    known = np.r_[True, truth >= 0, True]

    def ends(y):
        found = bounds(y, joins)
        starts = {("start", t, y[t]) for t, _ in found if known[t] and known[t + 1]}
        return starts | {("end", t, y[t]) for _, t in found if known[t + 1] and known[t + 2]}

    return np.sum((y != truth) & (truth >= 0)) + len(ends(truth) ^ ends(y)) / 2
