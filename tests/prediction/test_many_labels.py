"""Many labels are decoded among the active ones, or as a tree, against HiGHS."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse

from jssvm.models import MultiLabel, Weights
from jssvm.prediction import Predictor, active_labels
from jssvm.prediction.couplings import Couplings


def problem(labels, edges, rows, seed=0):
    """A predictor whose features are its node scores, and rows with few labels on."""
    rng, model = np.random.default_rng(seed), MultiLabel(labels, edges=edges)
    count = len(model.pairs)
    edge = rng.normal(size=count) * np.where(
        rng.random(count) < 5 * labels / max(count, 1), 1, 0.02
    )
    X = rng.normal(-6, 3, (rows, labels)) + rng.uniform(-3, 4, (rows, 1))
    X[:4] = rng.normal(0, 0.5, (len(X[:4]), labels))  # where no label is clear
    return Predictor(model, Weights(np.eye(labels, dtype=np.float32), edge)), X


def optimum(predictor, x, allowed, integral):
    """The best score over the local polytope, or over its integral points."""
    pairs, labels = predictor.model.pairs, len(x)
    first, second = (scipy.sparse.eye_array(labels, format="csr")[ends] for ends in pairs.T)
    both = scipy.sparse.eye_array(len(pairs))
    matrix = scipy.sparse.block_array([[-first, both], [-second, both], [first + second, -both]])
    least, most = np.r_[~allowed[:, 0], np.zeros(len(pairs))], np.r_[allowed[:, 1], both.diagonal()]
    return -scipy.optimize.milp(
        -np.r_[x, predictor.weights.edge],
        constraints=(matrix, -np.inf, np.repeat([0, 0, 1], len(pairs))),
        bounds=(least, most),
        integrality=np.r_[np.full(labels, integral), np.zeros(len(pairs))],
        options={"mip_rel_gap": 0},
    ).fun


def value(predictor, x, on):
    """The score of node marginals, with the best edge marginals that they allow."""
    ends, edge = on[predictor.model.pairs], predictor.weights.edge
    return x @ on + edge @ np.where(edge > 0, ends.min(axis=1), np.maximum(ends.sum(axis=1) - 1, 0))


def some_known(shape):
    known = np.random.default_rng(1).choice([-1, 0, 1], shape, p=[0.9, 0.05, 0.05])
    known[::2] = -1
    return np.stack([known != 1, known != 0], axis=-1)


RING = [(u, (u + step) % 120) for u in range(120) for step in (1, 2)]
TREE = [(u, (u - 1) // 3) for u in range(1, 200)]


@pytest.mark.parametrize(
    ("labels", "edges", "decoder"),
    [(40, "full", "auto"), (40, "full", "relaxed"), (120, RING, "auto"), (200, TREE, "auto")],
    ids=["full", "relaxed", "ring", "tree"],
)
def test_decoding_reaches_the_optimum(labels, edges, decoder):
    predictor, X = problem(labels, edges, 12)
    allowed = some_known(X.shape)
    found = predictor.decode(X, decoder, allowed=allowed)
    for x, mask, on in zip(X, allowed, found["fractions"], strict=True):
        best = optimum(predictor, x, mask, decoder != "relaxed")
        assert value(predictor, x, on) == pytest.approx(best, abs=1e-3)
    assert np.take_along_axis(allowed, found["labels"][..., None], axis=2).all()
    integral = (found["fractions"] == found["labels"]).all(axis=1)
    assert np.array_equal(found["proved"], integral) and integral.all() == (decoder == "auto")


def test_labels_that_pay_only_together_stay_active_and_the_rest_are_fixed():
    model, edge = MultiLabel(50), np.zeros((50, 50))
    edge[:3, :3], edge[3, 4] = 1.1, -9
    weights = Weights(np.eye(50), edge[*model.pairs.T])
    x = np.r_[-1, -1, -1, 2, 3, 4, np.full(44, -0.1)][None]
    free = np.ones(x.shape, bool)
    edges = Couplings(50, model.pairs, weights.edge)
    on, active = active_labels._persistent(x.copy(), ~free, free, edges)
    assert np.flatnonzero(on).tolist() == [5] and np.flatnonzero(active).tolist() == [0, 1, 2, 3, 4]
    labels = Predictor(model, weights).decode(x, "auto")["labels"]
    assert np.flatnonzero(labels).tolist() == [0, 1, 2, 4, 5]


def test_thousands_of_labels_without_edges_need_no_table_of_pairs(monkeypatch):
    predictor, X = problem(3000, "none", 5)
    monkeypatch.delattr(MultiLabel, "mrf")
    assert np.array_equal(predictor.decode(X, "auto")["labels"], X > 0)
