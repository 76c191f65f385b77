"""Max-product on a forest of binary labels, with a message for each count of labels that are on."""

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph

from jssvm.runtime.arrays import Matrix

_CELLS_AT_ONCE = 2**22  # of the tables that are kept for going back, in float64


def decode(node: np.ndarray, pairs: Matrix, least: int, most: int) -> np.ndarray:
    """[n, L]: the best labellings with `least` to `most` labels on.

    Args:
      node: [n, L, 2], the scores of being off and on.
      pairs: [L, L], symmetric and with no cycle: the scores of both being on.
      least, most: the bounds, which some allowed labelling of each row must meet.
    """
    edges, labels = _edges(scipy.sparse.csr_array(pairs)), node.shape[1]
    # Without an upper bound, the last count stands for that many or more.
    top, open_ended = (least, True) if most >= labels else (most, False)
    at_once = max(_CELLS_AT_ONCE // (labels * (top + 1)), 1)
    parts = np.split(node, range(at_once, len(node), at_once))
    return np.concatenate([_decode(part, edges, least, top, open_ended) for part in parts])


def _edges(pairs: scipy.sparse.csr_array) -> list[tuple[int, int, float]]:
    """(child, parent, score), children first. A root, label L, joins the trees with the score 0."""
    labels = pairs.shape[0]
    pairs.eliminate_zeros()
    _, tree = scipy.sparse.csgraph.connected_components(pairs)
    roots = np.unique(tree, return_index=True)[1]
    start, end = np.c_[pairs.nonzero(), [np.full(len(roots), labels), roots]]
    joined = scipy.sparse.csr_array((np.ones(len(start)), (start, end)), (labels + 1,) * 2)
    order, parents = scipy.sparse.csgraph.breadth_first_order(joined, labels)
    children = order[:0:-1]
    scores = pairs[children, parents[children] % labels] * (parents[children] < labels)
    return list(zip(children.tolist(), parents[children].tolist(), scores.tolist(), strict=True))


def _decode(node: np.ndarray, edges: list, least: int, top: int, open_ended: bool) -> np.ndarray:
    count, labels, _ = node.shape

    def capped(table: np.ndarray) -> np.ndarray:
        if open_ended and table.shape[2] > top + 1:
            table[..., top] = table[..., top:].max(axis=2)
        return table[..., : top + 1]

    # [n, a label's state, count]: the best score of it and the subtrees that it has taken in.
    alone = np.where(np.eye(2, dtype=bool), node[..., None], -np.inf)
    tables = [*map(capped, alone.swapaxes(0, 1)), np.tile([[0], [-np.inf]], (count, 1, 1))]
    before = []
    for child, parent, score in edges:
        off, on = tables[child][:, :1], tables[child][:, 1:]
        message = np.maximum(off, on + [[0], [score]])
        before.append(tables[parent])
        tables[parent] = capped(_convolved(tables[parent], message))

    rows, (state, share) = np.arange(count), np.zeros((2, labels + 1, count), int)
    share[labels] = least + tables[labels][:, 0, least:].argmax(axis=1)
    for (child, parent, score), rest in zip(edges[::-1], before[::-1], strict=True):
        own = tables[child] + state[parent][:, None, None] * [[0], [score]]
        sums = own[..., None] + rest[rows, state[parent]][:, None, None]
        total = np.add.outer(np.arange(own.shape[2]), np.arange(rest.shape[2]))
        fits = (np.minimum(total, top) if open_ended else total) == share[parent][:, None, None]
        best = np.where(fits[:, None], sums, -np.inf).reshape(count, -1).argmax(axis=1)
        state[child], share[child], share[parent] = np.unravel_index(best, sums.shape[1:])
    return state[:labels].T.astype(bool)


def _convolved(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Along the last axis, entry k is the largest first[i] + second[k − i]."""
    short, long = sorted((first, second), key=lambda table: table.shape[2])
    result = np.full((*long.shape[:2], short.shape[2] + long.shape[2] - 1), -np.inf)
    for i in range(short.shape[2]):
        window = result[..., i : i + long.shape[2]]
        np.maximum(window, short[..., i, None] + long, out=window)
    return result
