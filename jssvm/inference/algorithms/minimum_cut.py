"""Labellings as minimum cuts, on the host and in float64 (Kolmogorov and Zabih, 2004).

A table t over two states is submodular if t₀₀ + t₁₁ ≥ t₀₁ + t₁₀. It is then a constant, a score
for each end being in state 1, and a cost ≥ 0 for each way of disagreeing. Those costs are the
capacities of two arcs, and the nodes in state 1 are the source's side of a cut.

Here `tables` is [K, K, E], and `ends` is [2, E] with no padding.
"""

import numpy as np
import scipy  # its modules load on first use, so the other oracles start sooner

# SciPy uses int32, and a residual capacity can be the sum of an arc's and its reverse's capacities.
_LARGEST_CAPACITY = 2**30 - 1
# Each round of `minimum_cut` gains 30 − log₂(arcs in the cut) bits, so 6 reach float64's precision.
_MOST_ROUNDS = 6


def minimum_cut(capacity: "scipy.sparse.csr_array", tol: float) -> tuple[np.ndarray, float]:
    """Returns the source's side of a cut, and a bound on how far the cut is above the minimum.

    The last two vertices are the source and the sink. Capacities may be +∞.

    SciPy needs integer capacities. They are rounded down, so its flow is feasible for the real
    capacities, and is a lower bound on every cut. The excess is the cut's capacity minus that flow.
    While the excess is above `tol`, the residual network is solved again on a finer scale.
    """
    size, total = capacity.shape[0], 0.0
    residual, excess = capacity, 2 * capacity.data.sum(where=capacity.data < np.inf) or 1.0
    for _ in range(_MOST_ROUNDS):
        # At most the excess can still flow, so larger capacities can be clipped.
        ceiling = min(2 * excess, residual.data.max(initial=0)) or 1.0
        scale = _LARGEST_CAPACITY / ceiling
        rounded = (residual.data.clip(0, ceiling) * scale).astype(np.int32)
        network = scipy.sparse.csr_array((rounded, residual.indices, residual.indptr), (size, size))
        flow = scipy.sparse.csgraph.maximum_flow(network, size - 2, size - 1).flow
        inside = np.zeros(size, bool)
        reached = scipy.sparse.csgraph.breadth_first_order(network - flow, size - 2, True, False)
        inside[reached] = True
        crossing = inside.repeat(np.diff(capacity.indptr)) & ~inside.take(capacity.indices)
        cut = capacity.data.compress(crossing).sum()
        if cut == np.inf:  # then every cut is infinite
            return inside, 0.0
        total += flow.data[flow.indptr[-3] : flow.indptr[-2]].sum(dtype=float) / scale
        excess = cut - total
        if excess <= max(tol, 4 * np.finfo(float).eps * cut):
            return inside, 0.0
        residual = residual - flow / scale
    return inside, excess


def _shortfall(tables: np.ndarray) -> np.ndarray:
    """[E]: how far each table [2, 2] is from submodular."""
    (t00, t01), (t10, t11) = tables
    with np.errstate(invalid="ignore"):  # where both sums are −∞, it is submodular
        return np.fmax((t01 + t10) - (t00 + t11), 0)


def best_of_two(
    node: np.ndarray, ends: np.ndarray, tables: np.ndarray, precision: float
) -> tuple[np.ndarray, float]:
    """Returns the best labelling of a two-state MRF, and how much more another labelling may score.

    `node` is [2, V]. A difference below `precision` times the size of the scores is reported as 0.
    If a table is not submodular, its t₀₀ is raised until it is, and the raise is added to the
    difference.
    """
    size, lack = node.shape[1], _shortfall(tables)
    unproved = lack.sum()
    if tables.min(initial=0) == -np.inf:
        node, tables = _without_forbidden_lines(node, ends, tables)
        lack = _shortfall(tables)
    (t00, t01), (t10, t11) = tables
    t00 = t00 + lack
    # The second end takes the share of t₁₁ − t₀₀ nearest 0 that leaves both capacities ≥ 0.
    second = np.minimum(np.maximum(t01 - t00, 0), t11 - t10)
    first = t11 - t00 - second
    forward, backward = np.fmax(t00 + first - t10, 0), np.fmax(t00 + second - t01, 0)

    def at_nodes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.bincount(ends[0], first, size) + np.bincount(ends[1], second, size)

    best = node.max(axis=0)
    gain = np.subtract(node[1], node[0], out=np.zeros(size), where=best > -np.inf)
    gain += at_nodes(first, second)
    # A gain larger than all of a node's arcs decides its state. Capping such gains leaves more
    # integer precision for the other capacities.
    strength = at_nodes(*[forward + backward] * 2)
    terminal = np.minimum(np.abs(gain), 2 * strength)
    # Each phase of Dinic's algorithm searches the source's side, so that should be the smaller.
    flip = 2 * np.count_nonzero(gain > 0) > size
    sourced, nodes = (gain > 0) != flip, np.arange(size, dtype=np.int32)
    tails = np.concatenate([ends[0], ends[1], np.where(sourced, size, nodes)])
    heads = np.concatenate([ends[1], ends[0], np.where(sourced, nodes, size + 1)])
    arcs = np.concatenate([backward, forward, terminal] if flip else [forward, backward, terminal])
    capacity = scipy.sparse.csr_array((arcs, (tails, heads)), (size + 2, size + 2))
    sizes = np.abs(best).sum() + np.minimum(np.abs(t00), np.abs(t11)).sum()
    inside, excess = minimum_cut(capacity, precision * sizes)
    return np.where(strength > 0, inside[:size] != flip, gain > 0), excess + unproved


def _without_forbidden_lines(
    node: np.ndarray, ends: np.ndarray, tables: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Moves each forbidden row and column of a table to its node, and makes diagonals finite."""
    node = node.copy()
    for end in (0, 1):
        forbidden = (tables == -np.inf).all(axis=1 - end, keepdims=True)
        state, edge = np.nonzero(forbidden.squeeze(1 - end))
        node[state, ends[end, edge]] = -np.inf
        tables = np.where(forbidden, np.flip(tables, end), tables)
    return node, np.where(np.eye(2, dtype=bool)[..., None] & (tables == -np.inf), 0, tables)


def expansion(
    node: np.ndarray, ends: np.ndarray, tables: np.ndarray, precision: float
) -> np.ndarray:
    """α-expansion (Boykov, Veksler and Zabih, 2001) for the scores `node` [K, V] and `tables`.

    A move lets any set of nodes switch to one state α, and the best move is a minimum cut. α cycles
    through the states until no move improves the labelling.
    """
    (states, size), edges = node.shape, np.arange(ends.shape[1])
    nodes = np.arange(size)

    def rank(labels: np.ndarray) -> tuple[int, float]:
        """Ranks labellings by their number of allowed terms, and then by their score."""
        terms = np.append(node[labels, nodes], tables[*labels[ends], edges])
        allowed = terms > -np.inf
        return allowed.sum(), terms.sum(where=allowed)

    labels, alpha, failures = node.argmax(axis=0), 0, 0
    best = rank(labels)
    while failures < states:
        choices = np.stack([labels, np.full(size, alpha)])
        pairs = tables[choices[:, None, ends[0]], choices[None, :, ends[1]], edges]
        switch, _ = best_of_two(node[choices, nodes], ends, pairs, precision)
        moved = np.where(switch, alpha, labels)
        if (reached := rank(moved)) > best:
            labels, best, failures = moved, reached, 0
        alpha, failures = (alpha + 1) % states, failures + 1
    return labels
