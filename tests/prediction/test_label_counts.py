"""The best labelling with a bounded count, against enumeration and HiGHS."""

import itertools

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse

from jssvm.estimators import MultiLabelSSVM
from jssvm.prediction import forest_counts, label_counts
from jssvm.prediction.couplings import Couplings
from jssvm.prediction.label_counts import Counts
from tests.estimators.samples import all_scores, fitted, table
from tests.prediction.test_many_labels import RING, TREE, problem, some_known, value

FOREST = [(0, 4), (4, 7), (2, 4), (1, 2), (3, 8), (8, 9)]
EVERY = np.array(list(itertools.product((0, 1), repeat=10)))


def bounded(predictor, X, allowed, counts):
    """Every row is searched, since it starts with a count that no bounds allow."""
    answers = {"labels": np.full(X.shape, -1), "proved": np.zeros(len(X), bool)}
    edges = Couplings(X.shape[1], predictor.model.pairs, predictor.weights.edge)
    label_counts.enforce(answers, X, allowed, edges, counts)
    return answers["labels"], answers["proved"]


def small(edges, least, most, ties=False):
    predictor, _ = problem(10, edges, 4)
    random, edge = np.random.default_rng(least), predictor.weights.edge
    X = random.normal(size=(60, 10)) + random.uniform(-3, 2, (60, 1))
    if ties:
        X, edge[:] = X.round(), edge.round()
    allowed = some_known(X.shape)
    scores = np.array([value(predictor, 0 * X[0], y) for y in EVERY]) + X @ EVERY.T
    fits = allowed[:, np.arange(10), EVERY].all(axis=2) & np.isin(
        EVERY.sum(1), range(least, most + 1)
    )
    rows = fits.any(axis=1)
    return predictor, X[rows], allowed[rows], np.where(fits, scores, -np.inf)[rows]


def assert_best(found, scores):
    reached = scores[np.arange(len(found)), found @ 2 ** np.arange(10)[::-1]]
    np.testing.assert_allclose(reached, scores.max(axis=1), atol=1e-9)


BOUNDS = [(0, 0), (1, 1), (1, 10), (0, 2), (3, 5), (4, 4), (6, 10), (10, 10)]


@pytest.mark.parametrize(("least", "most"), BOUNDS)
@pytest.mark.parametrize("edges", ["full", "none", FOREST], ids=["full", "none", "forest"])
def test_the_search_finds_what_enumeration_does(edges, least, most):
    for ties in (False, True):
        predictor, X, allowed, scores = small(edges, least, most, ties)
        found, proved = bounded(predictor, X, allowed, Counts(least, most))
        assert_best(found, scores)
        assert proved.all()


@pytest.mark.parametrize(("least", "most"), BOUNDS)
def test_a_forest_is_decoded_by_its_messages(least, most):
    predictor, X, allowed, scores = small(FOREST, least, most)
    edges = Couplings(10, predictor.model.pairs, predictor.weights.edge)
    node = np.where(allowed, X[..., None] * [0, 1], -np.inf)
    assert_best(forest_counts.decode(node, edges.attraction + edges.repulsion, least, most), scores)


def optimum(predictor, x, allowed, counts):
    pairs, labels = predictor.model.pairs, len(x)
    first, second = (scipy.sparse.eye_array(labels, format="csr")[ends] for ends in pairs.T)
    both, none = scipy.sparse.eye_array(len(pairs)), np.zeros(len(pairs))
    matrix = scipy.sparse.block_array([[-first, both], [-second, both], [first + second, -both]])
    is_label = np.r_[np.ones(labels), none]
    return -scipy.optimize.milp(
        -np.r_[x, predictor.weights.edge],
        constraints=[(matrix, -np.inf, np.repeat([0, 0, 1], len(pairs))), (is_label, *counts)],
        bounds=(np.r_[~allowed[:, 0], none], np.r_[allowed[:, 1], none + 1]),
        integrality=is_label,
        options={"mip_rel_gap": 0},
    ).fun


@pytest.mark.parametrize(
    ("labels", "edges"), [(30, "full"), (120, RING), (200, TREE)], ids=[*"frt"]
)
def test_what_is_proved_among_many_labels_is_the_optimum(labels, edges, monkeypatch):
    predictor, X = problem(labels, edges, 8)
    allowed, counts = some_known(X.shape), Counts(labels // 8, labels // 6)
    best = np.array([optimum(predictor, *row, counts) for row in zip(X, allowed, strict=True)])
    for beam in (label_counts._BEAM, 1):
        monkeypatch.setattr(label_counts, "_BEAM", beam)
        found, proved = bounded(predictor, X, allowed, counts)
        reached = np.array([value(predictor, *row) for row in zip(X, found, strict=True)])
        np.testing.assert_allclose(reached[proved], best[proved], atol=1e-4)
        assert np.isin(found.sum(axis=1), range(counts.least, counts.most + 1)).all()
        assert np.take_along_axis(allowed, found[..., None], axis=2).all()
        assert proved.all() if edges is TREE else proved.any() if beam > 1 else not proved.all()
        alone = [bounded(predictor, X[[i]], allowed[[i]], counts)[0][0] for i in (0, 5)]
        assert np.array_equal(alone, found[[0, 5]])


@pytest.mark.parametrize("edges", ["full", RING], ids=["full", "ring"])
def test_no_single_change_improves_what_is_not_proved(edges, monkeypatch):
    monkeypatch.setattr(label_counts, "_BUDGET", 2)
    predictor, X = problem(120, edges, 2)
    found, proved = bounded(predictor, X - 1, None, Counts(10, 12))
    assert not proved.any()
    flips = np.eye(121, 120, dtype=int)
    others = (flips[:, None] | flips).reshape(-1, 120)
    upper = Couplings(120, predictor.model.pairs, predictor.weights.edge).upper
    for x, y in zip(X - 1, found, strict=True):
        near = (y ^ others)[(others @ y <= 1) & (others @ (1 - y) <= 1)]
        near = near[np.isin(near.sum(axis=1), (10, 11, 12))]
        best = np.max(near @ x + np.sum(near @ upper * near, axis=1))
        assert value(predictor, x, y) == pytest.approx(best, abs=1e-4)


def test_the_estimator_takes_the_bounds_with_known_labels():
    model, (X, _) = fitted(MultiLabelSSVM), table()
    known = np.full((len(X), 3), -1)
    known[::2, 0] = 0
    found, proved = model.predict(X, known=known, min_labels=1, max_labels=2, return_proved=True)
    for x, given, y in zip(X, known, found, strict=True):
        scores = all_scores(model, x)
        fitting = [other for other in scores if 1 <= sum(other) <= 2 and other[0] != 1 - given[0]]
        assert tuple(y) == max(fitting, key=scores.get)
    assert proved.all() and not np.array_equal(found, model.predict(X, known=known))
    assert np.array_equal(model.predict(X, min_labels=0, max_labels=99), model.predict(X))
    for options, message in [
        ({"min_labels": 4}, "more than the 3 labels"),
        ({"min_labels": 2, "max_labels": 1}, "more than max_labels=1"),
        ({"max_labels": 1.5}, "max_labels must be a whole number"),
        ({"min_labels": 3, "known": known}, "example 0: known leaves fewer"),
        ({"max_labels": 0, "known": -known}, "example 0: known has more"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(X, **options)
