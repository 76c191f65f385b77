"""The options that choose on held-out examples, through the estimators."""

import pickle
import re

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, hamming_loss, make_scorer
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

import jssvm
from jssvm.estimators import ChainSSVM, GraphSSVM, MulticlassSVM, MultiLabelSSVM, StructuredSVM
from jssvm.training.scale import usual_c
from tests.estimators import samples
from tests.estimators.test_structured import Chain


def imbalanced():
    random = np.random.default_rng(0)
    y = np.repeat([0, 1], [190, 10])
    return random.normal(size=(200, 2)) + y[:, None], y


def test_auto_follows_the_scale_of_the_features_and_ends_with_a_whole_fit():
    X, Y = samples.table()
    plain = {"edges": "none", "fit_intercept": False, "scale": False}
    model, larger = (MultiLabelSSVM(C="auto", **plain).fit(s * X, Y) for s in (1, 10))
    assert pytest.approx(model.C_ / 100) == larger.C_
    Cs = model.cv_results_.Cs
    assert Cs[0] < model.C_ < Cs[-1] and model.cv_results_.best_C == model.C_
    cold = MultiLabelSSVM(C=model.C_, **plain).fit(X, Y)
    assert model.status_ == "converged" and model.dual_ <= cold.primal_
    assert cold.dual_ <= model.primal_


@pytest.mark.parametrize("scoring", [None, "average_precision"])
def test_held_out_losses_are_those_of_separate_fits(scoring, monkeypatch):
    monkeypatch.setattr("jssvm.selection.search.LOOSE_TOL", 1e-4)
    monkeypatch.setattr("jssvm.selection.search._LOOSE_TURN", 0)
    (X, Y), groups, cv = samples.table(), np.arange(32) % 6, GroupKFold(2)
    model = MultiLabelSSVM(C=[3.0, 30.0], cv=cv, scoring=scoring).fit(X, Y, groups=groups)
    for C, losses in zip(model.cv_results_.Cs, model.cv_results_.losses.T, strict=True):
        alone = MultiLabelSSVM(C=C, tol=1e-4)
        scores = cross_val_score(alone, X, Y, groups=groups, cv=cv, scoring=scoring)
        assert losses == pytest.approx((scoring is None) - scores, abs=5e-3)
    assert not model.offsets_.any()


def test_offsets_act_inside_the_decoder_and_are_saved(tmp_path):
    X, Y = samples.table()
    cv = RepeatedKFold(n_splits=2, n_repeats=1, random_state=0)
    model = MultiLabelSSVM(C=10.0, scoring="recall_micro", probability=True, cv=cv).fit(X, Y)
    assert (model.offsets_ > 0).all()
    assert model.primal_ == pytest.approx(samples.fitted(MultiLabelSSVM).primal_, rel=2e-3)
    for x, found in zip(X, model.predict(X), strict=True):
        scores = {y: s + model.offsets_ @ y for y, s in samples.all_scores(model, x).items()}
        assert tuple(found) == max(scores, key=scores.get)
    jssvm.save(model, tmp_path / "model")
    for copy in (jssvm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert repr(clone(copy)) == repr(model)
        assert np.array_equal(copy.offsets_, model.offsets_)
        assert np.array_equal(copy.predict_proba(X), model.predict_proba(X))
    model.set_params(scoring=make_scorer(hamming_loss, greater_is_better=False), probability=False)
    assert not model.fit(X, Y).offsets_.any() and not hasattr(model, "predict_proba")
    with pytest.warns(UserWarning, match="scoring is code"):
        jssvm.save(model, tmp_path / "model")
    assert np.array_equal(jssvm.load(tmp_path / "model").predict(X), model.predict(X))


def test_a_callable_gets_the_held_out_rows_as_the_user_gave_them():
    (X, Y), seen = samples.table(), set()

    def scorer(estimator, rows, truth):
        seen.add(len(rows))
        assert np.array_equal(truth, Y[[X.tolist().index(row) for row in rows]])
        return f1_score(truth, estimator.predict(rows), average="micro")

    own, named = (
        MultiLabelSSVM(C=10.0, scoring=scoring, cv=2).fit(X.tolist(), Y)
        for scoring in (scorer, "f1_micro")
    )
    assert seen == {16} and np.array_equal(own.offsets_, named.offsets_)


def test_a_tagger_is_tuned_for_entities_and_keeps_its_constraints():
    X, y = samples.chains()
    model = ChainSSVM(C="auto", scoring="entity_f1", forbidden="bio", probability=True).fit(X, y)

    def chunks(rows):
        texts = enumerate("".join(tag[0] for tag in row) for row in rows)
        return {(i, found.span()) for i, text in texts for found in re.finditer("BI*", text)}

    def chunk_f1(estimator, rows, truth):
        wanted, found = chunks(truth), chunks(estimator.predict(rows))
        return 2 * len(wanted & found) / max(len(wanted) + len(found), 1)

    own = clone(model).set_params(scoring=chunk_f1).fit(X, y)
    assert model.cv_results_.losses == pytest.approx(own.cv_results_.losses)
    assert model.offsets_ == pytest.approx(own.offsets_)
    for tags, given in zip(model.predict(X), model.predict_proba(X), strict=True):
        assert tags[0] != "I-X" and "O I-X" not in " ".join(tags)
        assert given[0, 1] == 0 and given.sum(axis=1) == pytest.approx(1)


def test_class_weights_move_the_decision_as_in_svc():
    X, y = imbalanced()
    weights = {0: 1, 1: 100}
    peer = SVC(kernel="linear", class_weight=weights).fit(X, y).predict(X)
    for model, labels in (
        (MulticlassSVM(C=100.0, class_weight=weights), y),
        (MultiLabelSSVM(C=100.0, class_weight={0: 100}), y[:, None]),
    ):
        found = model.fit(X, labels).predict(X).ravel()
        assert found[y == 1].all() and np.mean(found == peer) > 0.9
    balanced = MulticlassSVM(C=100.0, class_weight="balanced").fit(X, y)
    assert balanced.class_weight_ == pytest.approx([200 / 380, 10])


def test_a_checkpoint_remembers_the_choices(tmp_path, monkeypatch):
    X, Y = samples.table()
    model = MultiLabelSSVM(C="auto", scoring="recall_micro", cv=2)
    first = clone(model).fit(X, Y, checkpoint=tmp_path / "fit")
    monkeypatch.delattr("jssvm.selection.search.Search.trial")
    model.fit(X, Y, checkpoint=tmp_path / "fit")
    assert model.C_ == first.C_ and np.array_equal(model.offsets_, first.offsets_)


def test_a_python_model_starts_near_the_built_in_one():
    X, y = samples.chains()
    y = [np.searchsorted(samples.TAGS, row) for row in y]
    X = [x[:, :3] for x in X]
    model = StructuredSVM(Chain(), C="auto", cv=2, exact=True, scoring="hamming").fit(X, y)
    assert model.status_ == "converged" and model.score(X, y) > -0.35
    problem = jssvm.Problem(jssvm.models.Chain(3), X, y)
    start, Cs = usual_c(problem), model.cv_results_.Cs
    assert np.abs(np.log(Cs / start)).min() < np.log(2)


@pytest.mark.slow
def test_a_single_graph_holds_out_nodes():
    train, test = (jssvm.datasets.make_grids(n, noise=1.0, seed=n) for n in (1, 8))
    model = GraphSSVM(C="auto", cv=3, symmetric=True).fit(train.X, train.Y)
    alone = MulticlassSVM(C=100.0).fit(train.X[0][0], train.Y[0])
    nodes = np.concatenate([x[0] for x in test.X])
    assert len(model.cv_results_.losses) == 3
    assert model.score(test.X, test.Y) > alone.score(nodes, np.concatenate(test.Y))


@pytest.mark.slow
def test_auto_edges_join_the_labels_that_depend_on_each_other():
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 3))
    noise = random.normal(size=(600, 5))
    Y = np.c_[np.eye(3)[(X + noise[:, :3]).argmax(axis=1)], X[:, :2] + noise[:, 3:] > 0]
    model = MultiLabelSSVM(C="auto", edges="auto", scoring="accuracy").fit(X, Y)
    assert {(0, 1), (0, 2), (1, 2)} <= set(map(tuple, model.edges_.tolist()))
    assert len(model.edges_) < 6 and (model.edge_coef_[[0, 0, 1], [1, 2, 2]] < 0).all()


def competing(rows, width):
    """Three labels of which one is on, and long rows that say little about which."""
    random = np.random.default_rng(0)
    classes = random.integers(3, size=rows)
    X = random.normal(size=(rows, width)) + 0.25 * random.normal(size=(3, width))[classes]
    return X, np.eye(3, dtype=int)[classes]


def test_auto_edges_train_on_rows_of_length_one(tmp_path, monkeypatch):
    X, Y = competing(1200, 36)
    (X, X_test), (Y, Y_test) = np.split(X, [400]), np.split(Y, [400])
    model = MultiLabelSSVM(scale=False, scoring="hamming")
    model.fit(X, Y, checkpoint=tmp_path / "fit")
    length = model.row_length_
    assert length == pytest.approx(np.sqrt(np.mean(np.sum(X**2, axis=1))), rel=0.05)
    assert model.cv_results_.best_C == model.C_ and len(model.edges_) == 3
    by_hand = MultiLabelSSVM(C=model.C_ * length**2, edges=model.edges_).fit(X / length, Y)
    assert model.dual_ <= by_hand.primal_ and by_hand.dual_ <= model.primal_
    assert model.coef_ * length == pytest.approx(by_hand.coef_, abs=0.1)
    assert model.intercept_ == pytest.approx(by_hand.intercept_, abs=0.1)
    alone = MultiLabelSSVM(C="auto", edges="none").fit(X, Y)
    assert model.score(X_test, Y_test) > alone.score(X_test, Y_test)

    jssvm.save(model, tmp_path / "model")
    assert np.array_equal(jssvm.load(tmp_path / "model").predict(X), model.predict(X))
    monkeypatch.delattr("jssvm.selection.search.Search.trial")
    again = clone(model).fit(X, Y, checkpoint=tmp_path / "fit")
    assert again.C_ == model.C_ and again.coef_ == pytest.approx(model.coef_, abs=0.02)


def test_a_row_length_survives_the_round_trip_through_a_predictor():
    X, Y = competing(20, 4)
    X = scipy.sparse.csr_array(X * [1, 0, 1, 1])
    problem = jssvm.Problem(jssvm.models.MultiLabel(3), X, Y, intercept=True, row_length=4.0)
    layout, weights = problem.layout, problem.data.zeros._replace(node=problem.data.zeros.node + 1)
    given = layout.predictor(layout.outward(weights)).weights
    assert given.node[[0, -1], 0].tolist() == [0.25, 1]
    assert np.array_equal(layout.inward(given, False, problem.weight_shapes).node, weights.node)


def test_probabilities_use_the_other_labels_and_keep_what_is_known():
    X, Y = competing(1200, 36)
    (X, X_test), (Y, Y_test) = np.split(X, [400]), np.split(Y, [400])
    model = MultiLabelSSVM(C="auto", edges="none", probability=True).fit(X, Y)
    peer = OneVsRestClassifier(LogisticRegression(C=0.1)).fit(X, Y)
    ours, theirs = (np.mean((m.predict_proba(X_test) - Y_test) ** 2) for m in (model, peer))
    assert ours < theirs
    known = np.tile([[1, -1, -1], [0, -1, -1]], (200, 1))
    given = model.predict_proba(X, known=known)
    assert np.array_equal(given[:, 0], known[:, 0]) and np.isfinite(given).all()
    assert given[::2, 1:].mean() < given[1::2, 1:].mean()


def test_columns_of_unlike_sizes_are_scaled_or_bring_a_warning(recwarn):
    X, Y = samples.table()
    unlike = X * [1, 1, 1, 1e3]
    for options, rows, warns in [
        ({"C": 10.0}, X, False),
        ({}, unlike, False),
        ({"C": 10.0, "scale": True}, unlike, False),
        ({"C": 10.0}, unlike, True),
    ]:
        recwarn.clear()
        MultiLabelSSVM(edges="full", cv=2, tol=0.1, **options).fit(rows, Y)
        assert ["scale=True" in str(found.message) for found in recwarn] == [True] * warns


@pytest.mark.parametrize(
    ("options", "groups", "message"),
    [
        ({"scoring": "f2"}, None, "scoring must be"),
        ({"scoring": f1_score}, None, "make_scorer"),
        ({"scoring": "entity_f1"}, None, "tags of a chain"),
        ({"scoring": lambda model, X, y: np.nan}, None, "finite number"),
        ({"C": "auto", "cv": 1}, None, "cv must be"),
        ({"C": "auto", "cv": KFold(2), "probability": "yes"}, None, "probability must be"),
        ({"C": "auto", "cv": [([0, 1], [99])]}, None, "numbers below 32"),
        ({"C": "auto", "cv": [([0, 1], [])]}, None, "nothing to hold out"),
        ({"C": "auto"}, [0, 1], "groups must have shape"),
        ({"C": "auto"}, [0] * 32, "only one group"),
        ({"class_weight": {"cat": 2}}, None, "not a label"),
        ({"class_weight": {0: -1}}, None, r"class_weight\[0\] must be"),
        ({"class_weight": "equal"}, None, "class_weight must be"),
    ],
)
def test_bad_options(options, groups, message):
    with pytest.raises(ValueError, match=message):
        MultiLabelSSVM(**options).fit(*samples.table(), groups=groups)
