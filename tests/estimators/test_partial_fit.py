"""`partial_fit`: its steps, its growth, and what it leaves behind."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import jssvm
from jssvm.estimators import (
    ChainCRF,
    ChainPerceptron,
    ChainSSVM,
    GraphSSVM,
    MulticlassSVM,
    MultiLabelSSVM,
    StructuredSVM,
)
from jssvm.estimators.fitting.renaming import snapshot
from tests.estimators import test_structured
from tests.estimators.samples import chains, fitted, graphs, same, table

TAGS = {"a": "B-X", "b": "I-X", "o": "O", "z": "B-A"}


def sentences(*texts):
    """A word's first letter tells its tag."""
    X = [[{"word": word, "first": word[0]} for word in text.split()] for text in texts]
    return X, [[TAGS[word[0]] for word in text.split()] for text in texts]


def tagger():
    model = ChainSSVM(C=10.0, loss="hamming_count", forbidden="bio")
    return model.partial_fit(*sentences("a1 b1 o1", "o2 a2"))


def test_it_makes_the_steps_of_a_python_model_with_its_own_viterbi():
    X, y = chains()
    x, states = X[0][:, :3], np.array([0, 1, 2, 0])
    ours = ChainSSVM(C=10.0, loss="hamming", fit_intercept=False)
    sparse, plain = snapshot(ours), StructuredSVM(test_structured.Chain(), C=10.0)
    start = np.random.default_rng(0).normal(size=18)  # so that no two outputs tie
    plain.coef_ = start
    for model, given in ((ours, x), (sparse, scipy.sparse.csr_array(x))):
        model.partial_fit([given], [states], [0])
        del model.online_
        model.predictor_.weights.node[:], model.predictor_.weights.edge[:] = start.reshape(2, 3, 3)
        model.partial_fit([given], [states])
    plain.partial_fit([x], [states])
    assert np.abs(plain.coef_ - start).max() > 0.1
    for model in (ours, sparse):
        assert np.ravel(model.predictor_.weights) == pytest.approx(plain.coef_, abs=1e-4)


def test_features_and_classes_may_appear():
    model = tagger().partial_fit(*sentences("z1 o3", "o1 z2 a3"))
    X, y = sentences("a1 b1 o1", "z9 o9 a9")
    assert model.classes_.tolist() == ["B-A", "B-X", "I-X", "O"] and model.classes is None
    assert "word=z2" in model.vocabulary_ and same(model.predict(X), y)
    assert model.top_features(1)["B-A"][0][0] == "first=z"


def test_neither_memory_nor_programs_grow_with_the_batches():
    model, events = tagger(), []
    size = len(pickle.dumps(model))

    def note(name, *_, **__):
        events.append(name)

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        for count in range(1, 9):
            model.partial_fit(
                *sentences(*["a1 b1 " * count + "o2"] * count if count < 8 else ["o1"])
            )
        assert len(pickle.dumps(model)) < size + 50
        model.partial_fit(*sentences(*(f"a{i} o{i}" for i in range(99))))
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
    assert not [name for name in events if "compile" in name]


def test_it_goes_on_from_a_file_as_if_it_had_never_stopped(tmp_path):
    model, batch = tagger(), sentences("o4 a4 b4", "a5")
    loaded = jssvm.load(jssvm.save(model, tmp_path / "model"))
    assert np.array_equal(loaded.partial_fit(*batch).coef_, model.partial_fit(*batch).coef_)


def test_it_drops_the_bounds_of_a_fit_and_keeps_its_price():
    before, (X, y) = fitted(ChainSSVM), chains()
    model = snapshot(before).set_params(C="auto").partial_fit(X[:2], y[:2], [0, 0])
    assert model.coef_ == pytest.approx(before.coef_)
    assert (model.status_, model.C_, model.online_["examples"]) == ("uncertified", 10, len(X))
    assert not {"primal_", "dual_", "slack_", "history_"} & vars(model).keys()
    assert model.set_params(C=10.0, tol=0.01).fit(X, y).status_ == "converged"
    assert not hasattr(model, "online_")


def test_a_first_batch_of_one_row_does_not_fix_the_scales():
    X = np.random.default_rng(0).normal(size=(241, 3))
    y, X = X.argmax(axis=1), X + 1000
    model = MulticlassSVM().partial_fit(X[:1], y[:1], classes=[0, 1, 2])
    for rows in np.arange(1, 241).reshape(4, -1):
        model.partial_fit(X[rows], y[rows])
    assert model.scale_ == pytest.approx(X.std(axis=0)) and model.score(X, y) > 0.9


def test_a_chosen_scheme_holds_until_a_batch_breaks_it():
    X, y = chains()
    model = ChainSSVM().partial_fit(X, y).partial_fit(X[:2], y[:2])
    assert model.forbidden_ == "bio"
    assert model.partial_fit(X[2:3], [["O", "I-X"]]).forbidden_ is None
    assert model.transition_[2, 1] == model.transition_.min()  # from O to I-X is still unlikely
    assert model.partial_fit(X, y).forbidden_ is None


def test_the_units_and_offsets_of_the_columns_change_nothing():
    (X, y), scale = chains(), np.array([1.0, 100, 1, 0.01])
    moved = [x * scale + 1e6 for x in X]
    plain, scaled = (ChainSSVM().partial_fit(x, y).partial_fit(x, y) for x in (X, moved))
    assert scaled.coef_ * scale == pytest.approx(plain.coef_, abs=1e-4)
    assert (
        np.concatenate(scaled.predict(moved)).tolist() == np.concatenate(plain.predict(X)).tolist()
    )


@pytest.mark.parametrize(
    ("options", "batch", "message"),
    [
        ({}, sentences("o7 b7"), "forbids the true labelling of example 0"),
        ({}, ([[{"new": 1}]], [[3]]), "all text or all numbers"),
        ({}, ([np.eye(2)], [["O", "O"]]), "takes dicts"),
        ({"classes": ["B-X", "I-X", "O"]}, sentences("z1"), "not in classes"),
        ({"fit_intercept": False}, sentences("o7"), "would lose weights"),
        ({"probability": True}, sentences("o7"), "cannot calibrate"),
        ({"class_weight": "balanced"}, sentences("o7"), "needs all the data"),
        ({"hidden_states": 2}, sentences("o7"), "call fit before"),
    ],
)
def test_a_refused_batch_changes_nothing(options, batch, message):
    model = tagger().set_params(**options)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(*batch)
    assert pickle.dumps(model) == before


def test_it_needs_explicit_features_and_one_c():
    assert not hasattr(ChainSSVM(kernel="rbf"), "partial_fit")
    with pytest.raises(ValueError, match="cannot search for C"):
        ChainSSVM(C=[1, 10]).partial_fit(*chains())


def classes():
    X, Y = table()
    return X, np.array(list("abcd"))[2 * Y[:, 0] + Y[:, 1]]


def with_unknown():
    X, y = chains()
    return X, [[None, *tags[1:]] if len(tags) == 4 else tags for tags in y]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "data"),
    [
        (MultiLabelSSVM(), table),
        (MultiLabelSSVM(loss="f1", kernel="rbf", feature_map="nystroem"), table),
        (MulticlassSVM(), classes),
        (ChainSSVM(), with_unknown),
        (ChainCRF(), chains),
        (GraphSSVM(attractive=True), graphs),
    ],
)
def test_every_estimator_learns(model, data):
    X, y = data()
    for _ in range(3):
        model.set_params(C="auto").partial_fit(X, y)
    assert model.score(X, y) > 0.78
    assert not getattr(model, "attractive", False) or model.edge_coef_.min() >= 0


@pytest.mark.slow
def test_the_perceptron_steps_only_on_mistakes():
    X, y = sentences("a1 b1 o1", "o2 a2")
    model = ChainPerceptron()
    for _ in range(5):
        model.partial_fit(X, y)
    latest = model.online_["memory"][0]
    assert same(model.predict(X), y) and not np.any(latest.node % 1)
    assert same(model.partial_fit(X, y).online_["memory"][0], latest)


@pytest.mark.slow
def test_a_table_may_gain_columns_and_labels():
    X, Y = table()
    X, Y = pd.DataFrame(X, columns=list("abcd")), pd.DataFrame(Y, columns=list("uvw"))
    model = MultiLabelSSVM(C=10.0, edges="tree").partial_fit(X[["d", "b"]], Y[["w", "u"]])
    before = model.coef_, model.edge_coef_[0, 1]
    model.partial_fit(X, Y, np.zeros(len(X)))
    assert model.coef_[np.ix_([2, 0], [3, 1])] == pytest.approx(before[0])
    assert model.edge_coef_[0, 2] == pytest.approx(before[1])
    assert model.partial_fit(X, Y).score(X, Y) > 0.78
