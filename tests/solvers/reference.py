"""Small training problems, and their optima by a generic QP solver in float64.

Nothing here uses the library's models, losses or oracles: Ψ and the polytope are written out.
"""

import dataclasses
import itertools

import clarabel
import numpy as np
from scipy import sparse

import jssvm
from jssvm import models


@dataclasses.dataclass
class Case:
    """A model with data."""

    model: object
    inputs: object
    labels: object

    def problem(self, **options):
        return jssvm.Problem(self.model, self.inputs, self.labels, **{"C": 10.0} | options)

    def tables(self, index):
        """Ψ of each node state [V, K, weights] and edge state [E, K, K, weights], and the edges."""
        model, x = self.model, self.inputs[index]
        if isinstance(model, models.MultiLabel):
            edges, count = model.pairs, model.labels
            node = np.zeros((count, 2, len(x), count))
            node[np.arange(count), 1, :, np.arange(count)] = x
            edge = np.zeros((len(edges), 2, 2, len(edges)))
            edge[:, 1, 1] = np.eye(len(edges))
        else:
            parts = x if isinstance(x, tuple) else (x,)
            steps = np.arange(len(parts[0]) - 1)
            edges = parts[1] if isinstance(model, models.Graph) else np.c_[steps, steps + 1]
            features = parts[-1] if model.edge_features else np.ones((len(edges), 1))
            eye = np.eye(model.states)
            node = np.einsum("vd,kl->vkdl", parts[0], eye)
            pair = np.einsum("ac,bd->abcd", eye, eye)
            if model.symmetric:
                pair = np.triu(np.maximum(pair, pair.swapaxes(0, 1)))
            edge = np.einsum("ef,abcd->eabfcd", features, pair)
            if getattr(model, "attractive", False):
                edge = np.einsum("ef,ab->eabf", features, eye)
        node = node.reshape(*node.shape[:2], -1)
        edge = edge.reshape(*edge.shape[:3], np.prod(edge.shape[3:], dtype=int))
        sizes = node.shape[-1], edge.shape[-1]
        node = np.pad(node, [(0, 0), (0, 0), (0, sizes[1])])
        return node, np.pad(edge, [(0, 0)] * 3 + [(sizes[0], 0)]), edges

    def psi(self, index, y):
        """Ψ of a labelling, or of each row of labellings."""
        node, edge, edges = self.tables(index)
        y = np.asarray(y)
        nodes = node[np.arange(len(node)), y].sum(-2)
        ends = y[..., edges[:, 0]], y[..., edges[:, 1]]
        return nodes + edge[np.arange(len(edges)), *ends].sum(-2)

    def constraints(self, index):
        """Δ and Ψ(y) − Ψ(truth) for every labelling y."""
        truth, states = np.asarray(self.labels[index]), self.tables(index)[0].shape[1]
        ys = np.array(list(itertools.product(range(states), repeat=len(truth))))
        for first, second in getattr(self.model, "forbidden", ()):
            before = np.c_[np.full(len(ys), -1), ys[:, :-1]]
            ys = ys[~np.any((before == first) & (ys == second), axis=1)]
        return (ys != truth).mean(axis=1), self.psi(index, ys) - self.psi(index, truth)

    def exact_objective(self, weights, C=10.0):
        w = flat(weights)
        slack = [
            np.max(loss + psi @ w) for loss, psi in map(self.constraints, range(len(self.labels)))
        ]
        return w @ w / 2 + C * np.mean(slack)

    def optimum(self, *arguments, **options):
        return self.solution(*arguments, **options)[0]

    def solution(self, relaxed=False, C=10.0, sample_weight=None, nonnegative=None):
        """The dual's maximum, over a distribution on labellings or over the local polytope, and the
        weights there."""
        count = len(self.labels)
        price = C * (
            np.ones(count) / count if sample_weight is None else sample_weight / sample_weight.sum()
        )
        parts = [self._polytope(i) if relaxed else self._simplex(i) for i in range(count)]
        return dual_solution(parts, price, nonnegative)

    def _simplex(self, index):
        loss, psi = self.constraints(index)
        return simplex(loss, psi)

    def _polytope(self, index):
        (node, edge, edges), truth = self.tables(index), np.asarray(self.labels[index])
        nodes, states, width = node.shape
        node = node - self.psi(index, truth) / nodes  # each node's marginals sum to 1
        psi = np.concatenate([node.reshape(-1, width), edge.reshape(-1, width)])
        loss = np.zeros(len(psi))
        loss[: nodes * states] = (np.arange(states) != truth[:, None]).ravel() / nodes
        unit = np.eye(len(psi))
        node_of = unit[: nodes * states].reshape(nodes, states, -1)
        edge_of = unit[nodes * states :].reshape(len(edges), states, states, len(psi))
        agree = [edge_of.sum(2) - node_of[edges[:, 0]], edge_of.sum(1) - node_of[edges[:, 1]]]
        equal = np.concatenate([node_of.sum(1), np.concatenate(agree).reshape(-1, len(psi))])
        return loss, psi, equal, (np.arange(len(equal)) < nodes) * 1.0


def simplex(loss, psi):
    """An example's dual variables: a distribution over its constraints."""
    return loss, psi, np.ones((1, len(loss))), np.ones(1)


def dual_optimum(parts, price, nonnegative=None):
    return dual_solution(parts, price, nonnegative)[0]


def dual_solution(parts, price, nonnegative=None):
    """Each example has a loss and Ψ − Ψ(truth) for each dual variable, and their equalities."""
    loss = np.concatenate([c * part[0] for c, part in zip(price, parts, strict=True)])
    psi = np.concatenate([c * part[1] for c, part in zip(price, parts, strict=True)])
    equal = sparse.block_diag([sparse.coo_array(part[2]) for part in parts])
    if nonnegative is not None:  # each sign constraint has a multiplier, which acts like a μ
        signs = -np.eye(psi.shape[1])[nonnegative]
        loss, psi = np.r_[loss, np.zeros(len(signs))], np.r_[psi, signs]
        equal = sparse.hstack([equal, sparse.coo_array((equal.shape[0], len(signs)))])
    size, width = psi.shape
    # Unknowns (μ, w): minimise ½‖w‖² − loss·μ with w = Ψᵀμ, μ's equalities, and μ ≥ 0.
    square = sparse.diags(np.r_[np.zeros(size), np.ones(width)], format="csc")
    rows = sparse.bmat(
        [[psi.T, -sparse.eye(width)], [equal, None], [-sparse.eye(size), None]], "csc"
    )
    right = np.concatenate([np.zeros(width), *(part[3] for part in parts), np.zeros(size)])
    cones = [clarabel.ZeroConeT(width + equal.shape[0]), clarabel.NonnegativeConeT(size)]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-11  # for differences
    answer = clarabel.DefaultSolver(
        square, np.r_[-loss, np.zeros(width)], rows, right, cones, settings
    ).solve()
    assert "Solved" in str(answer.status)
    return -answer.obj_val, -np.array(answer.x[size:])


def flat(weights):
    return np.concatenate([np.ravel(weights.node), np.ravel(weights.edge)]).astype(float)


def multilabel(seed=0, edges="full", count=24):
    """Exactly one of five labels is on, which leaves the LP loose."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 3))
    Y = np.eye(5, dtype=int)[
        (X @ rng.normal(size=(3, 5)) + 2 * rng.normal(size=(count, 5))).argmax(1)
    ]
    return Case(models.MultiLabel(5, edges=edges), X, Y)


def _nodes(rng, count):
    y = rng.integers(3, size=count)
    return np.eye(3)[y] + rng.normal(size=(count, 3)), y


def chains(seed=0, edge_features=0, **options):
    rng = np.random.default_rng(seed)
    X, Y = map(list, zip(*(_nodes(rng, n) for n in [4, 1, 2, 3] * 3), strict=True))
    if edge_features:
        X = [(x, rng.normal(size=(len(x) - 1, edge_features))) for x in X]
    return Case(models.Chain(3, edge_features=edge_features, **options), X, Y)


def graphs(seed=0, forest=False, edge_features=0, **options):
    """Graphs of one to five nodes; complete ones unless `forest`."""
    rng, X, Y = np.random.default_rng(seed), [], []
    for count in [4, 1, 5, 3] * 2:
        x, y = _nodes(rng, count)
        tree = [(rng.integers(v), v) for v in range(1, count)]
        edges = np.reshape(
            tree if forest else list(itertools.combinations(range(count), 2)), (-1, 2)
        )
        edges = rng.permuted(edges.astype(int), axis=1)
        X.append(
            (x, edges, rng.normal(size=(len(edges), edge_features)))[: 2 + bool(edge_features)]
        )
        Y.append(y)
    return Case(models.Graph(3, edge_features=edge_features, **options), X, Y)


def frustrated_graphs():
    """Neighbours mostly differ, which two classes cannot do around a triangle: the LP is loose."""
    case = graphs(symmetric=True)
    case.labels = [np.arange(len(y)) % 2 for y in case.labels]
    return case


def assert_certified(solution, optimum, tol=1e-3):
    assert solution.status == "converged"
    assert solution.dual <= optimum * (1 + 1e-6)
    assert optimum <= solution.primal * (1 + 1e-6)
    assert solution.primal - solution.dual <= tol * solution.primal
