"""The latent objective by enumeration, from an estimator's public weights alone."""

import itertools

import numpy as np


def labellings(nodes, states):
    return np.array(list(itertools.product(range(states), repeat=nodes)))


def scores(estimator, x):
    """Every labelling of states [count, nodes], and its score."""
    chain = hasattr(estimator, "transition_")
    features, edges = (x, np.arange(len(x) - 1)[:, None] + [0, 1]) if chain else x
    node = features @ estimator.coef_.T.astype(float) + estimator.intercept_
    table = (estimator.transition_ if chain else estimator.edge_coef_).astype(float)
    every = labellings(*node.shape)
    pairs = table[every[:, edges[:, 0]], every[:, edges[:, 1]]].sum(axis=1)
    return every, node[np.arange(len(node)), every].sum(axis=1) + pairs


def allowed_classes(row, classes):
    return np.array(
        [[y is None or k in (y if isinstance(y, set) else {y}) for k in classes] for y in row]
    )


def norm(estimator):
    edge = estimator.transition_ if hasattr(estimator, "transition_") else estimator.edge_coef_
    return sum(
        np.sum(np.square(w, dtype=float)) for w in (estimator.coef_, estimator.intercept_, edge)
    )


def objective(estimator, X, Y, costs=None, node_weight=None, forbidden=()):
    """Of a chain or graph. `costs` is [true, predicted]; `forbidden` holds pairs of numbers."""
    classes, slacks = estimator.classes_.tolist(), []
    costs = 1 - np.eye(len(classes)) if costs is None else np.array(costs)
    for i, (x, row) in enumerate(zip(X, Y, strict=True)):
        every, score = scores(estimator, x)
        every, nodes = every // estimator.hidden_states, np.arange(len(row))
        for a, b in forbidden:
            score[((every[:, :-1] == a) & (every[:, 1:] == b)).any(axis=1)] = -np.inf
        allowed = allowed_classes(row, classes)
        table = np.where(allowed[:, :, None], costs, np.inf).min(axis=1)
        loss = np.average(table[nodes, every], axis=1, weights=node_weight and node_weight[i])
        slacks.append(np.max(loss + score) - score[allowed[nodes, every].all(axis=1)].max())
    return norm(estimator) / 2 + estimator.C_ * np.mean(slacks)


def objective_of_labels(estimator, X, Y):
    """Of a label matrix with −1 for unknown."""
    every = labellings(Y.shape[1], 2)
    score = (X @ estimator.coef_.T.astype(float) + estimator.intercept_) @ every.T
    score += np.einsum("su,uv,sv->s", every, estimator.edge_coef_, every)
    loss = ((every != Y[:, None]) & (Y[:, None] >= 0)).mean(axis=2)
    slacks = (loss + score).max(axis=1) - np.where(loss == 0, score, -np.inf).max(axis=1)
    return norm(estimator) / 2 + estimator.C_ * slacks.mean()
