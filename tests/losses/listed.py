"""The optimum under any loss and rescaling, by a generic QP solver with every constraint listed."""

import itertools

import numpy as np

import jssvm
from tests.solvers import reference


def constraints(case, loss, slack=False):
    """For each example, Δ = `loss(example, truth, y)` and the slope of H for every y."""
    for index, truth in enumerate(map(np.asarray, case.labels)):
        node, edge, edges = case.tables(index)
        ys = np.array(list(itertools.product(range(node.shape[1]), repeat=len(truth))))
        for first, second in getattr(case.model, "forbidden", ()):
            before = np.c_[np.full(len(ys), -1), ys[:, :-1]]
            ys = ys[~np.any((before == first) & (ys == second), axis=1)]
        psi = node[np.arange(len(truth)), ys].sum(1) - case.psi(index, truth)
        psi += edge[np.arange(len(edges)), ys[:, edges[:, 0]], ys[:, edges[:, 1]]].sum(1)
        losses = np.array([loss(index, truth, y) for y in ys], float)
        yield losses, psi * losses[:, None] if slack else psi


def optimum(case, loss, slack=False, C=10.0):
    parts = [reference.simplex(*pair) for pair in constraints(case, loss, slack)]
    return reference.dual_optimum(parts, np.full(len(parts), C / len(parts)))


def objective(case, loss, weights, slack=False, C=10.0):
    w = reference.flat(weights)
    return w @ w / 2 + C * np.mean([max(a + b @ w) for a, b in constraints(case, loss, slack)])


def written_out(loss):
    """Δ(example, truth, y) for a value of `loss=`, from the definitions."""

    def delta(_, truth, y):
        if isinstance(loss, jssvm.CostMatrix):
            return np.array(loss.matrix)[truth, y].sum() / (1 if loss.count else len(y))
        if loss in ("hamming", "subset"):
            return np.mean(y != truth) if loss == "hamming" else np.any(y != truth)
        if callable(loss):
            return loss(np.sum(y > truth), np.sum(y < truth))
        both, either = np.sum(truth & y), np.sum(truth | y)
        return either and 1 - (2 * both / (both + either) if loss == "f1" else both / either)

    return delta
