"""Random problems, and their answers by NumPy and HiGHS in float64."""

import functools
import itertools

import jax
import numpy as np
from scipy import optimize, sparse

from jssvm.structures import BinaryMRF, ChainMRF, ForestMRF, PairwiseMRF

STYLES = ("normal", "ties", "zeros", "tiny", "huge", "forbidden", "hard")


def draw(rng, style, shape):
    """Scores in one of the `STYLES`; "hard" forbids so much that some problems have no answer."""
    scores = rng.integers(-1, 2, shape) if style == "ties" else rng.normal(size=shape)
    scores = scores * {"zeros": 0, "tiny": 1e-6, "huge": 1e6}.get(style, 1)
    forbidden = rng.random(shape) < {"forbidden": 0.1, "hard": 0.3}.get(style, 0)
    return np.where(forbidden, -np.inf, scores).astype(np.float32)


def forest_edges(rng, nodes, count):
    """[count, 2]: a forest with nodes and edges shuffled, then repeated edges and padding."""
    names = rng.permutation(nodes)
    edges = [names[[v, rng.integers(v)]] for v in range(1, nodes) if rng.random() < 0.85]
    while len(edges) < count:
        repeat = edges and rng.random() < 0.5
        edges.append(edges[rng.integers(len(edges))] if repeat else np.array([-1, -1]))
    return rng.permuted(rng.permutation(edges), axis=1).astype(np.int32)


def binary(rng, style="normal", labels=7, density=0.8, forest=False):
    keep = rng.random((labels, labels)) < density
    if forest:
        keep = np.zeros_like(keep)
        keep[*np.sort(forest_edges(rng, labels, labels), axis=1).T] = True
    edge = np.triu(np.where(keep, draw(rng, style, keep.shape), 0), 1)
    return BinaryMRF(draw(rng, style, labels), edge, draw(rng, style, labels))


def _tables(rng, style, count, states, shared):
    return draw(rng, style, (states, states) if shared else (count, states, states))


def loopy(rng, style="normal", nodes=5, states=3, count=10, shared=False):
    edges = np.array([rng.permutation(nodes)[:2] for _ in range(count)], np.int32).reshape(-1, 2)
    edges[rng.random(count) < 0.1] = -1
    node = draw(rng, style, (nodes, states))
    return PairwiseMRF(node, edges, _tables(rng, style, count, states, shared))


def forest(rng, style="normal", nodes=6, states=3, shared=False):
    node, edges = draw(rng, style, (nodes, states)), forest_edges(rng, nodes, nodes + 2)
    return ForestMRF(node, edges, _tables(rng, style, len(edges), states, shared))


def chain(rng, style="normal", nodes=5, states=3, shared=False):
    edges = np.stack([np.arange(nodes - 1), np.arange(1, nodes)], axis=1).astype(np.int32)
    edges[rng.random(nodes - 1) < 0.2] = -1
    node = draw(rng, style, (nodes, states))
    return ChainMRF(node, edges, _tables(rng, style, nodes - 1, states, shared))


def sample(make, each=8, styles=STYLES, **options):
    """`each` problems in every style, all of one shape."""
    rng = np.random.default_rng(0)
    return [make(rng, style, **options) for style in styles for _ in range(each)]


@functools.lru_cache(maxsize=1)  # consecutive cases of one function and shape compile once
def _batched(function):
    return jax.jit(jax.vmap(function))


def solve_all(function, mrfs):
    """Pairs each MRF with its answer, computed in one call under `jit` and `vmap`."""
    answers = _batched(function)(jax.tree.map(lambda *leaves: np.stack(leaves), *mrfs))
    answers = jax.device_get(answers)
    return [(mrf, jax.tree.map(lambda x, n=n: x[n], answers)) for n, mrf in enumerate(mrfs)]


def terms(mrf):
    """The node scores [V, K], and (edge index, u, v, table) for each edge that is there."""
    if isinstance(mrf, BinaryMRF):
        edges = [
            ((u, v), u, v, np.array([[0, 0], [0, mrf.edge[u, v]]], float))
            for u, v in zip(*np.nonzero(mrf.edge), strict=True)
        ]
        return np.stack([mrf.off, mrf.node], axis=1).astype(float), edges
    tables = np.broadcast_to(mrf.edge, (len(mrf.edges), *mrf.edge.shape[-2:])).astype(float)
    edges = [(e, u, v, tables[e]) for e, (u, v) in enumerate(mrf.edges) if u >= 0]
    return np.asarray(mrf.node, float), edges


def score(mrf, labels):
    """The scores of labellings [..., V]."""
    node, edges = terms(mrf)
    total = node[np.arange(len(node)), labels].sum(axis=-1)
    return total + sum(table[labels[..., u], labels[..., v]] for _, u, v, table in edges)


def all_labellings(mrf):
    nodes, states = terms(mrf)[0].shape
    return np.array(list(itertools.product(range(states), repeat=nodes)))


def best_score(mrf):
    return score(mrf, all_labellings(mrf)).max()


def scale(mrf):
    """The sum of the sizes of the largest finite score of every node and edge."""
    node, edges = terms(mrf)
    parts = [*node, *(table for *_, table in edges)]
    return sum(np.abs(part[np.isfinite(part)]).max(initial=0) for part in parts)


def close(a, b, mrf, tol=1e-6):
    return a == b or abs(float(a) - float(b)) <= tol * scale(mrf)


def at_most(a, b, mrf, tol=1e-6):
    return a <= b + tol * scale(mrf)


def linear_program(mrf, whole=False):
    """The optimum over the local polytope, or over its whole points."""
    node, edges = terms(mrf)
    nodes, states = node.shape
    scores = np.concatenate([node.ravel(), *(table.ravel() for *_, table in edges)])
    rows = sparse.lil_array((nodes + 2 * states * len(edges), len(scores)))
    for v in range(nodes):
        rows[v, v * states : (v + 1) * states] = 1
    row = itertools.count(nodes)
    for e, (_, u, v, _) in enumerate(edges):
        table = node.size + e * states**2 + np.arange(states**2).reshape(states, states)
        for end, lines in ((u, table), (v, table.T)):
            for k, line in enumerate(lines):
                rows[next(row), [end * states + k, *line]] = [-1] + [1] * states
    totals = np.arange(rows.shape[0]) < nodes
    allowed, unit = np.isfinite(scores), scale(mrf) / (nodes + len(edges)) or 1
    result = optimize.milp(
        -np.where(allowed, scores, 0) / unit,
        constraints=optimize.LinearConstraint(rows.tocsr(), totals, totals),
        bounds=optimize.Bounds(0, allowed),
        integrality=whole * (np.arange(len(scores)) < node.size),
        options={"mip_rel_gap": 0},
    )
    assert result.status in (0, 2), result.message
    return -result.fun * unit if result.status == 0 else -np.inf
