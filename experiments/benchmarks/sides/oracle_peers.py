"""Other solvers of binary MRFs. Each imports its library itself, as they are installed apart."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from experiments.benchmarks.worker import Answer, Clock, Work


def _problems(work: Work, clock: Clock, count: int | None) -> tuple[np.ndarray, ...]:
    """The first problems as node scores [n, L], pairs [E, 2] and their scores [n, E]."""
    with clock.paused():
        node = work["node"][:count].astype(float)
        clock.units, labels = node.shape
        first, second = np.triu_indices(labels, 1)
        edge = np.broadcast_to(work["edge"], (len(work["node"]), labels, labels))
        return node, np.stack([first, second], 1), edge[:count, first, second].astype(float)


def highs(work: Work, clock: Clock, *, count: int | None = None) -> Answer:
    import scipy.sparse
    from scipy.optimize import linprog

    node, pairs, edge = _problems(work, clock, count)
    with clock.paused():  # all problems share the polytope
        u, v = np.eye(node.shape[1])[pairs.T]
        both = np.eye(len(pairs))
        matrix = scipy.sparse.csc_array(np.block([[-u, both], [-v, both], [u + v, -both]]))
        limits = np.repeat([0, 0, 1], len(pairs))
    scores = [
        -linprog(-row, matrix, limits, bounds=(0, 1), options={"presolve": False}).fun
        for row in np.hstack([node, edge])
    ]
    return lambda: {"scores": scores}


def enumeration(work: Work, clock: Clock) -> Answer:
    """One matrix product scores every labelling of a chunk of problems."""
    node, pairs, edge = _problems(work, clock, None)
    with clock.paused():
        labellings = np.arange(2 ** node.shape[1]) >> np.arange(node.shape[1])[:, None] & 1
        table = np.vstack([labellings, labellings[pairs].prod(axis=1)]).astype(np.float32)
        problems = np.hstack([node, edge]).astype(np.float32)
    chunks = np.split(problems, range(256, len(problems), 256))
    best = np.concatenate([(chunk @ table).argmax(axis=1) for chunk in chunks])
    return lambda: {"scores": np.sum(problems * table.T[best], axis=1)}


def qpbo(work: Work, clock: Clock, *, count: int | None = None) -> Answer:
    import thinqpbo

    node, pairs, edge = _problems(work, clock, count)
    with clock.paused():
        problems, ends = list(zip((-node).tolist(), (-edge).tolist(), strict=True)), pairs.tolist()
    graph, scores = thinqpbo.QPBOFloat(node.shape[1], len(pairs)), []
    add_unary, add_pairwise = graph.add_unary_term, graph.add_pairwise_term
    for unary, pairwise in problems:
        graph.reset()
        graph.add_node(len(unary))
        for label, cost in enumerate(unary):
            add_unary(label, 0, cost)
        for (u, v), cost in zip(ends, pairwise, strict=True):
            add_pairwise(u, v, 0, 0, 0, cost)
        graph.solve()
        scores.append(-graph.compute_twice_lower_bound() / 2)
    return lambda: {"scores": scores}


def toulbar2(work: Work, clock: Clock, *, preprocess: bool, count: int | None = None) -> Answer:
    import pytoulbar2

    sys.modules["mpi4py"] = None  # type: ignore[assignment]  # or every CFN searches for it
    node, pairs, edge = _problems(work, clock, count)
    with clock.paused():
        unary = -node[..., None] * [0, 1]
        tables = -edge[..., None, None] * [[0, 0], [0, 1]]
        variables = np.arange(node.shape[1])
    found = []
    for costs, pair_costs in zip(unary, tables, strict=True):
        network = pytoulbar2.CFN(resolution=6)
        if not preprocess:
            network.NoPreprocessing()
        for variable in variables:
            network.AddVariable(f"y{variable}", range(2))
        network.AddFunctions(variables, costs)
        network.AddFunctions(pairs, pair_costs)
        found.append(network.Solve()[0])
    labels = np.array(found)
    return lambda: {"scores": (node * labels).sum(1) + (edge * labels[:, pairs].prod(2)).sum(1)}


def maximum_flow(work: Work, clock: Clock) -> Answer:
    import maxflow

    with clock.paused():
        gain, agreement = work["gain"].astype(float), work["agreement"].astype(float)
        first, second = work["edges"].T.copy()
    graph = maxflow.Graph[float](len(gain), len(agreement))
    nodes = graph.add_nodes(len(gain))
    graph.add_edges(first, second, agreement, agreement)
    graph.add_grid_tedges(nodes, np.maximum(-gain, 0), np.maximum(gain, 0))
    graph.maxflow()
    on = graph.get_grid_segments(nodes)
    return lambda: {"scores": [gain @ on + agreement @ (on[first] == on[second])]}
