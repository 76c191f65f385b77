"""What the estimators choose when no option is set, and when they stop."""

import io
import itertools
import pickle

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

import jssvm
from experiments.applications import taggers
from jssvm.estimators import ChainSSVM, MultiLabelSSVM
from jssvm.estimators.fitting import cutting
from jssvm.labels.truth import Truth
from jssvm.runtime import progress
from jssvm.training import stopping
from tests.estimators import samples

UNITS, SHIFTS = np.array([1e-3, 1.0, 1e6, 30.0]), np.array([5.0, 1e7, -1e9, 0.0])


def test_units_and_offsets_of_the_columns_change_nothing(tmp_path):
    X, Y = samples.table()
    moved = X * UNITS + SHIFTS
    plain, model = MultiLabelSSVM().fit(X, Y), MultiLabelSSVM().fit(moved, Y)
    assert (model.C_, model.status_) == (plain.C_, "converged")
    np.testing.assert_allclose(model.scale_, X.std(axis=0) * UNITS, rtol=1e-6)
    scores = X @ plain.coef_.T + plain.intercept_
    np.testing.assert_allclose(moved @ model.coef_.T + model.intercept_, scores, atol=0.02)
    stored = jssvm.load(jssvm.save(model, tmp_path / "model")), pickle.loads(pickle.dumps(model))
    for each in (model, *stored):
        np.testing.assert_allclose(
            each.decision_function(moved), plain.decision_function(X), atol=0.05
        )


def test_the_certificate_is_for_the_chosen_problem():
    X, Y = samples.table()
    model = MultiLabelSSVM(edges="full").fit(X * UNITS, Y)
    length = model.row_length_
    scaled = (X * UNITS - model.mean_) / model.scale_ / length
    given = MultiLabelSSVM(C=model.C_ * length**2, tol=1e-3).fit(scaled, Y)
    assert given.dual_ <= model.primal_ and model.dual_ <= given.primal_


@pytest.mark.slow
def test_many_dense_columns_do_not_drown_the_transitions():
    """The features are weak, and each state is always followed by the next."""
    random = np.random.default_rng(0)
    y = (random.integers(8, size=(500, 1)) + np.arange(6)) % 8
    X = 0.15 * random.normal(size=(8, 64))[y] + random.normal(size=(*y.shape, 64))
    model, unscaled = (
        ChainSSVM(scale=s).fit(list(X[:100]), list(y[:100])) for s in ("auto", False)
    )
    test = list(X[100:]), list(y[100:])
    assert model.row_length_ == pytest.approx(8, rel=0.05)
    assert model.score(*test) > unscaled.score(*test) + 0.03


def test_a_number_for_c_leaves_the_objective_as_it_is():
    table, chain = samples.fitted(MultiLabelSSVM), samples.fitted(ChainSSVM)
    assert len(table.edges_) == 3 and not hasattr(table, "scale_")
    assert (chain.loss_, chain.forbidden_, chain.segments_) == ("hamming", None, False)


def test_scales_can_be_given():
    X, Y = samples.table()
    model = MultiLabelSSVM(C=10.0, scale=UNITS).fit(X * UNITS, Y)
    assert model.primal_ == pytest.approx(samples.fitted(MultiLabelSSVM).primal_, rel=2e-3)


@pytest.mark.parametrize(
    "option",
    [{"scale": "yes"}, {"scale": [1, 2]}, {"scale": -UNITS}, {"max_time": 0}, {"tol": "x"}],
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=f"{min(option)} must be"):
        MultiLabelSSVM(**option).fit(*samples.table())


def test_a_kernel_sees_scaled_rows_in_prediction_too(tmp_path):
    X, Y = samples.table()
    plain, model = (
        MultiLabelSSVM(kernel="rbf", edges="none").fit(x, Y) for x in (X, X * UNITS + SHIFTS)
    )
    loaded = jssvm.load(jssvm.save(model, tmp_path / "model"))
    found = loaded.decision_function(X[:8] * UNITS + SHIFTS)
    np.testing.assert_allclose(found, plain.decision_function(X[:8]), atol=0.05)


def test_max_time_covers_the_search_and_leaves_true_bounds():
    X, Y = samples.table()
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = MultiLabelSSVM(max_time=1e-9, tol=0, edges="full", scale=False).fit(X, Y)
    assert (model.status_, model.n_iter_, len(model.cv_results_.Cs)) == ("max_time", 1, 1)
    finished = MultiLabelSSVM(C=model.C_).fit(X, Y)
    assert model.dual_ <= finished.primal_ and finished.dual_ <= model.primal_


def test_a_warm_start_searches_again_only_if_an_option_has_changed():
    X, Y = samples.table()
    model = MultiLabelSSVM(edges="full", warm_start=True).fit(X / 300, Y)
    C = model.C_
    assert model.fit(X / 300, Y).cv_results_ is None and pytest.approx(C) == model.C_
    model.set_params(scale=False).fit(X / 300, Y)
    assert MultiLabelSSVM(edges="full", scale=False).fit(X / 300, Y).C_ == model.C_


@pytest.mark.parametrize("weights", [[1, 1, 1, 1, 1], [1, 0, 0, 0, 0]])
def test_pieces_are_held_out_by_sequence_only_if_enough_sequences_count(weights):
    X, y = [np.ones((200, 1))] * 5, [np.zeros(200, int)] * 5
    whole = cutting.Examples(X, y, X, Truth(y), weights, None, None)
    pieces, _ = cutting.in_pieces(whole, jssvm.models.Chain(2), 1, 5)
    assert (pieces.groups is None) == (0 in weights)


def test_the_angle_is_that_of_the_weights_or_of_the_scores():
    X, Y = samples.table()
    problem = jssvm.Problem(jssvm.models.MultiLabel(3), X * [1, 1, 1, 1e3], Y)
    first = problem.zeros._replace(node=np.eye(4, 3, dtype=np.float32))
    nudged = first._replace(node=first.node + np.float32(0.01) * (np.arange(4) == 3)[:, None])
    assert stopping.angle(problem, first, first._replace(node=3 * first.node)) < 1e-3
    assert stopping.angle(problem, first, nudged) > 1


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_by_default_only_on_a_terminal(terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    MultiLabelSSVM(C=10.0).fit(*samples.table())
    assert ("m3n" in stream.getvalue()) == terminal


@pytest.mark.parametrize("seed", range(5))
def test_pieces_keep_every_node_and_chunk(seed):
    random, lengths = np.random.default_rng(seed), [700, 5, 300]
    runs = ([0, 1, 1], [0], [2], [2, 2])  # of B, I and O
    states = [np.concatenate([runs[i] for i in random.integers(4, size=n)])[:n] for n in lengths]
    X = [(random.normal(size=(n, 2)), np.arange(n - 1.0)[:, None]) for n in lengths]
    model = jssvm.models.Chain(3, edge_features=1, forbidden=((-1, 1), (2, 1)))
    whole = cutting.Examples(X, states, X, Truth(states), [1, 2, 3], states, None)
    pieces, owners = cutting.in_pieces(whole, model, 1, 5)
    assert max(map(len, pieces.truth.states)) < 120 and all(y[0] != 1 for y in pieces.truth.states)
    assert pieces.sample_weight.tolist() == (owners + 1).tolist()
    assert samples.same(pieces.node_weight, pieces.truth.states)
    for owner, (nodes, _) in enumerate(X):
        own = list(itertools.compress(pieces.inputs, owners == owner))
        np.testing.assert_array_equal(np.concatenate([x[0] for x in own]), nodes)
        starts = np.cumsum([0, *(len(x[0]) for x in own)])
        for (x, edges), start in zip(own, starts, strict=False):
            assert edges[:, 0].tolist() == list(range(start, start + len(x) - 1))


@pytest.mark.slow
def test_one_long_series_is_learnt_as_well_as_by_crfsuite():
    (X, y), test = taggers.load("sticky-1x20000", 0)
    model = ChainSSVM().fit(X, y)
    assert not model.segments_ and model.slack_.shape == (1,) and model.n_pieces_ > 200
    assert pytest.approx(model.cv_results_.best_C) == model.C_
    theirs = taggers.crfsuite(dataset="sticky-1x20000", seed=0)["accuracy"]
    assert 100 * model.score(*test) > theirs - 0.5


@pytest.mark.slow
def test_a_settled_tagger_answers_as_one_at_a_gap_of_1_percent(data_folder):
    (X, y), (X_test, _) = taggers.load("crossner-ai", 0)
    model = ChainSSVM().fit(X, y)
    assert (model.status_, model.loss_, model.forbidden_) == ("settled", "hamming_count", "bio")
    finished = ChainSSVM(C=model.C_, loss=model.loss_, forbidden="bio", tol=0.01).fit(X, y)
    assert model.dual_ <= finished.primal_ and finished.dual_ <= model.primal_
    assert model.score(X_test, finished.predict(X_test)) > 0.98


@pytest.mark.slow
def test_a_large_column_of_noise_hardly_changes_the_loss(data_folder):
    train, test = jssvm.datasets.load("emotions")
    random = np.random.default_rng(0)
    noisy = [np.c_[part.X, random.normal(0, 1e6, len(part.X))] for part in (train, test)]
    plain = 1 - MultiLabelSSVM().fit(train.X, train.Y).score(test.X, test.Y)
    assert 1 - MultiLabelSSVM().fit(noisy[0], train.Y).score(noisy[1], test.Y) < 1.05 * plain


@pytest.mark.parametrize("solver", ["m3n", pytest.param("frank_wolfe", marks=pytest.mark.slow)])
def test_a_negative_weight_gives_the_optimum_of_weighted_binary_svms(solver):
    X, Y = samples.table()
    options = {"loss": "hamming_count", "fit_intercept": False, "solver": solver}
    model = MultiLabelSSVM(C=len(Y), tol=1e-3, negative_weight=0.25, **options).fit(X, Y)
    optimum = 0
    for y in Y.T:
        svm = LinearSVC(loss="hinge", fit_intercept=False, tol=1e-9, max_iter=10**6)
        weights = np.where(y, 1, 0.25)
        [w] = svm.set_params(class_weight={0: 0.25, 1: 1}).fit(X, y).coef_
        optimum += w @ w / 2 + weights @ np.maximum(1 - (2 * y - 1) * (X @ w), 0)
    assert model.status_ == "converged"
    assert model.dual_ <= optimum * (1 + 1e-6) and optimum <= model.primal_ * (1 + 1e-6)


def test_a_negative_weight_is_refused_beside_edges():
    with pytest.raises(ValueError, match='needs edges="none"'):
        MultiLabelSSVM(C=1.0, edges="full", negative_weight=0.5).fit(*samples.table())
