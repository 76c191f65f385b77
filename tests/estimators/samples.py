"""Tiny data in a few shapes, so that tests share compiled programs, and brute force over it."""

import functools
import itertools

import numpy as np

from jssvm.estimators import ChainSSVM, GraphSSVM, MultiLabelSSVM

TAGS = np.array(["B-X", "I-X", "O"])


def table(labels=3, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(32, 4)).round(3)
    scores = X @ random.normal(size=(4, labels)) + random.normal(size=(32, 1))
    return X, (scores > 0).astype(int)


def chains():
    random = np.random.default_rng(0)
    states = [[0, 1, 2, 0], [2, 0, 1], [0, 1], [2], [0, 1, 1, 2], [2, 2, 0], [0, 0], [2, 0, 1, 1]]
    X = [np.eye(4)[row] + 0.7 * random.normal(size=(len(row), 4)) for row in states]
    return X, [TAGS[row] for row in states]


def graphs():
    X, y = chains()
    edges = {1: [], 2: [(1, 0)], 3: [(0, 1), (1, 2), (2, 0)], 4: [(0, 1), (0, 2), (3, 0)]}
    return [(x, edges[len(x)]) for x in X], y


DATA = {MultiLabelSSVM: table, ChainSSVM: chains, GraphSSVM: graphs}


@functools.cache
def fitted(kind):
    """One fit that all tests share, and so must leave as it is."""
    return kind(C=10.0).fit(*DATA[kind]())


def all_scores(model, x):
    """The score of each labelling, as a tuple of states, from the public weights alone."""
    if isinstance(model, MultiLabelSSVM):
        node = model.coef_ @ x + model.intercept_
        labellings = np.array(list(itertools.product((0, 1), repeat=len(node))))
        return {tuple(y): node @ y + y @ model.edge_coef_ @ y for y in labellings}
    if isinstance(model, GraphSSVM):
        (x, edges), pair = x, model.edge_coef_
    else:
        edges, pair = list(itertools.pairwise(range(len(x)))), model.transition_
    node = x @ model.coef_.T + model.intercept_
    return {
        y: node[range(len(x)), y].sum() + sum(pair[y[u], y[v]] for u, v in edges)
        for y in itertools.product(range(len(model.classes_)), repeat=len(x))
    }


def states_of(model, labels):
    return tuple(np.searchsorted(model.classes_, labels).tolist())


def same(first, second):
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))
