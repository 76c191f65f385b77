"""Unknown labels, sets of classes and hidden states in the estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import jssvm
from experiments.applications.partial_labels import planted_partition
from jssvm.estimators import (
    ChainCRF,
    ChainPerceptron,
    ChainSSVM,
    GraphSSVM,
    MulticlassSVM,
    MultiLabelSSVM,
)
from tests.latent import reference

pytestmark = pytest.mark.filterwarnings("ignore:C = 100 is far")

TOL = 0.01
RING = np.array([[0, 1], [1, 2], [2, 3], [3, 0]])


def sequences(count=24, seed=0, classes="abc"):
    """Four steps each, whose class tends to stay."""
    random = np.random.default_rng(seed)
    moves = random.integers(len(classes), size=(count, 4)) * (
        random.random((count, 4)) < [1, *[0.3] * 3]
    )
    states = moves.cumsum(axis=1) % len(classes)
    X = 2 * np.eye(3)[states] + random.normal(size=(count, 4, 3))
    return list(X), np.array(list(classes))[states].tolist()


def blurred(Y, seed=0):
    """Two labels in five unknown, and one in five a set."""
    random = np.random.default_rng(seed)
    return [[[y, y, None, None, {y, "a"}][random.integers(5)] for y in row] for row in Y]


X, Y = sequences()
PARTIAL = blurred(Y)
FEATURES = np.random.default_rng(0).normal(size=(60, 4))
LABELS = (FEATURES[:, :3] + FEATURES[:, 3:] > 0).astype(int)
HOLES = np.where(np.random.default_rng(1).random(LABELS.shape) < 0.4, -1, LABELS)


def assert_stationary_at(estimator, objective, tight=True):
    assert estimator.status_ == "stationary"
    assert objective <= estimator.primal_ <= objective * (1 + (1e-4 if tight else TOL))
    assert (1 - TOL) * estimator.primal_ <= estimator.dual_ <= estimator.primal_
    assert np.all(np.diff(estimator.history_["primal"]) <= 0)


@pytest.fixture(scope="module")
def chain():
    return ChainSSVM(C=100, tol=TOL).fit(X, PARTIAL)


@pytest.fixture(scope="module")
def hidden():
    return ChainSSVM(C=100, tol=TOL, hidden_states=2, forbidden=[("a", "c")]).fit(
        X, no_a_then_c(PARTIAL)
    )


def no_a_then_c(rows):
    return [
        [None if y == "c" and t and row[t - 1] else y for t, y in enumerate(row)] for row in rows
    ]


def test_a_chain_learns_from_partial_labels(chain):
    assert_stationary_at(chain, reference.objective(chain, X, PARTIAL))
    assert chain.classes_.tolist() == ["a", "b", "c"]
    assert chain.score(*sequences(100, 1)) > 0.75


@pytest.mark.parametrize(
    "solver",
    ["one_slack", *(pytest.param(s, marks=pytest.mark.slow) for s in ("frank_wolfe", "m3n"))],
)
def test_each_solver_bounds_the_latent_objective(solver):
    costs = [[0, 1, 3], [2, 0, 1], [1, 4, 0]]
    svm = ChainSSVM(C=100, tol=TOL, solver=solver, loss=jssvm.CostMatrix(costs)).fit(X, PARTIAL)
    assert svm.solver_ == solver
    assert_stationary_at(svm, reference.objective(svm, X, PARTIAL, costs), tight=solver != "m3n")


@pytest.mark.slow
def test_a_loopy_graph_with_an_exact_oracle():
    graphs = [(x, RING) for x in X]
    svm = GraphSSVM(C=100, tol=TOL, oracle="exact").fit(graphs, PARTIAL)
    assert_stationary_at(svm, reference.objective(svm, graphs, PARTIAL))


def test_a_label_matrix_takes_each_mark_of_an_unknown():
    svm = MultiLabelSSVM(C=100, tol=TOL, oracle="exact").fit(FEATURES, HOLES)
    assert_stationary_at(svm, reference.objective_of_labels(svm, FEATURES, HOLES))
    assert svm.score(FEATURES, LABELS) > 0.9
    frame = pd.DataFrame(HOLES).astype("Int64").mask(HOLES < 0)
    for y in (np.where(HOLES < 0, np.nan, HOLES), np.where(HOLES < 0, None, HOLES).tolist(), frame):
        assert clone(svm).fit(FEATURES, y).primal_ == svm.primal_
    known, right = HOLES >= 0, svm.predict(FEATURES) == HOLES
    some = known.any(axis=1)
    assert svm.score(FEATURES, HOLES) == pytest.approx(
        np.mean(right.sum(1)[some] / known.sum(1)[some])
    )


@pytest.mark.parametrize("mark", [np.nan, pd.NA])
def test_a_chain_takes_each_mark_of_an_unknown(chain, mark):
    marked = [[mark if y is None else y for y in row] for row in PARTIAL]
    assert clone(chain).fit(X, (iter(row) for row in marked)).primal_ == chain.primal_


def test_with_nothing_unknown_the_problem_is_the_convex_one():
    plain = ChainSSVM(C=100, tol=TOL).fit(X, Y)
    same = ChainSSVM(C=100, tol=TOL, hidden_states=1).fit(X, [[{y} for y in row] for row in Y])
    assert same.status_ == "converged" and (same.primal_, same.dual_) == (
        plain.primal_,
        plain.dual_,
    )
    np.testing.assert_array_equal(same.coef_, plain.coef_)


def test_score_counts_what_is_known(chain):
    [found] = chain.predict(X[:1])
    other = [sorted(set("abc") - {y}) for y in found]
    row = [None, {found[1], other[1][0]}, set(other[2]), "unseen"]
    assert chain.score(X[:2], [row, [None] * 4]) == pytest.approx(1 / 3)
    with pytest.raises(ValueError, match="nothing to score"):
        chain.score(X[:1], [[None] * 4])


def test_a_warm_start_never_loses_ground(chain):
    svm = pickle.loads(pickle.dumps(chain)).set_params(warm_start=True).fit(X, PARTIAL)
    assert svm.history_["primal"][0] <= chain.primal_ * (1 + 1e-5)


def test_a_checkpoint_resumes_the_rounds(chain, tmp_path):
    def stop(solution):
        return len(solution.history["dual"]) == 4

    first = clone(chain).fit(X, PARTIAL, checkpoint=tmp_path / "fit", callback=stop)
    assert first.status_ == "stopped" and first.primal_ >= reference.objective(first, X, PARTIAL)
    rest = clone(chain).fit(X, PARTIAL, checkpoint=tmp_path / "fit")
    assert rest.n_iter_ == chain.n_iter_ - 4 and rest.primal_ == pytest.approx(chain.primal_)


def test_hidden_states_bound_their_objective(hidden):
    expected = reference.objective(hidden, X, no_a_then_c(PARTIAL), forbidden=[(0, 2)])
    assert_stationary_at(hidden, expected)
    assert hidden.transition_.shape == (6, 6)


def test_every_answer_is_in_classes(hidden, tmp_path):
    jssvm.save(hidden, tmp_path / "model")
    svm, known = jssvm.load(tmp_path / "model"), [[None, {"a", "b"}, None, "b"]] * 3
    for given in (None, known):
        methods = svm.predict, svm.decision_function, svm.predict_marginals, svm.predict_fractional
        answers = [method(X[:3], known=given) for method in methods]
        tops = svm.predict_top_k(X[:3], 20, known=given)
        for x, labels, maxima, marginals, fractions, top in zip(X, *answers, tops, strict=False):
            every, scores = reference.scores(svm, x)
            every, allowed = (
                every // 2,
                reference.allowed_classes(known[0] if given else [None] * 4, "abc"),
            )
            scores[((every[:, :-1] == 0) & (every[:, 1:] == 2)).any(axis=1)] = -np.inf
            scores[~allowed[np.arange(4), every].all(axis=1)] = -np.inf
            has, best = every[:, :, None] == np.arange(3), every[scores.argmax()]
            assert labels.tolist() == svm.classes_[best].tolist()
            np.testing.assert_allclose(fractions, np.eye(3)[best], atol=1e-5)
            np.testing.assert_allclose(maxima, np.where(has.T, scores, -np.inf).max(2).T, atol=1e-4)
            np.testing.assert_allclose(marginals, (has.T @ softmax(scores)).T, atol=1e-4)
            ranked = {}
            for i in np.argsort(-scores)[: np.isfinite(scores).sum()]:
                ranked.setdefault("".join(svm.classes_[every[i]]), scores[i])
            assert ["".join(y) for y, _ in top] == list(ranked)[:20]
            np.testing.assert_allclose([s for _, s in top], list(ranked.values())[:20], atol=1e-4)


def test_hidden_states_learn_what_no_linear_model_can():
    points = np.random.default_rng(0).normal(size=(2, 24, 4, 3))
    points[..., :2] += 2 * np.sign(points[..., :2])
    train, test = ((list(x), list(np.where(x[..., 0] * x[..., 1] > 0, "a", "b"))) for x in points)
    assert ChainSSVM(C=100, tol=TOL, hidden_states=3).fit(*train).score(*test) > 0.95


@pytest.mark.slow
def test_held_out_choices_are_made_in_classes():
    options = {"C": "auto", "cv": 2, "scoring": "f1_macro", "probability": True}
    svm = ChainSSVM(tol=TOL, hidden_states=2, **options).fit(X, PARTIAL)
    assert svm.status_ == "stationary" and svm.offsets_.shape == (3,)
    test, truth = sequences(100, 1)
    found = svm.classes_[np.argmax(list(svm.predict_proba(test)), axis=2)]
    assert np.mean(found == truth) > 0.7 and svm.score(test, truth) > 0.7


@pytest.mark.slow
def test_one_class_a_row_may_be_a_set():
    rows, labels = np.vstack(X), [y for row in PARTIAL for y in row]
    svm = MulticlassSVM(C=100, tol=TOL).fit(rows, labels)
    scores, allowed = svm.decision_function(rows), reference.allowed_classes(labels, "abc")
    slacks = (scores + ~allowed).max(axis=1) - np.where(allowed, scores, -np.inf).max(axis=1)
    norm = np.sum(svm.coef_**2) + np.sum(svm.intercept_**2)
    assert svm.status_ == "stationary"
    assert svm.primal_ == pytest.approx(norm / 2 + svm.C_ * slacks.mean(), rel=1e-4)
    marked = [np.nan if y is None else y for y in labels]
    assert clone(svm).fit(rows, marked).primal_ == svm.primal_


@pytest.mark.slow
def test_one_graph_with_few_labels_chooses_its_own_c():
    graph, y = planted_partition(300, seed=0, width=4)
    known = np.where(np.arange(300) < 45, y, None)
    svm = GraphSSVM(C="auto", cv=2, tol=0.05, symmetric=True, agreement=None)
    svm.fit([graph], [known])
    alone = LogisticRegression().fit(graph[0][:45], y[:45]).score(graph[0][45:], y[45:])
    assert svm.status_ == "stationary" and len(svm.cv_results_.Cs) > 1
    assert np.mean(svm.predict([graph], known=[known])[0][45:] == y[45:]) > alone + 0.1


def test_costs_and_node_weights_apply_to_each_state_of_a_class(hidden):
    costs, weights = [[0, 1, 3], [2, 0, 1], [1, 4, 0]], [[1, 0, 2, 5]] * len(X)
    svm, y = clone(hidden).set_params(loss=jssvm.CostMatrix(costs)), no_a_then_c(PARTIAL)
    svm.fit(X, y, node_weight=weights)
    assert_stationary_at(svm, reference.objective(svm, X, y, costs, weights, [(0, 2)]))


@pytest.mark.parametrize(
    ("estimator", "inputs", "y", "message"),
    [
        (ChainSSVM(C=100), X, [[None] * 4] * 24, "no known label"),
        (
            ChainSSVM(C=100, classes=["a", "b"]),
            X,
            [[None] * 4] * 24,
            "no example has both a known label",
        ),
        (ChainSSVM(C=100), X, [["a", set(), "b", "c"]] * 24, r"y\[0\]\[1\] is set\(\)"),
        (ChainSSVM(C=100), X, [np.eye(4, dtype=int)] * 24, r"y\[0\]\[0\] is \[1, 0, 0, 0\]"),
        (ChainSSVM(C=100, classes=["a", "b"]), X, [["a", {"b", "c"}] * 2] * 24, "not in classes"),
        (
            ChainSSVM(C=100, forbidden=[("a", "a"), ("a", "b")]),
            X,
            [["a", None] + ["b"] * 2] * 24,
            "no allowed",
        ),
        (ChainSSVM(C=100, hidden_states=0), X, Y, "hidden_states must be"),
        (ChainSSVM(C=100, hidden_states=1000), X, Y, "past the limit"),
        (ChainCRF(), X, PARTIAL, "use ChainSSVM"),
        (ChainPerceptron(), X, PARTIAL, "needs every label"),
        (MultiLabelSSVM(C=100), FEATURES, 2 * LABELS - 1, "known to be off"),
        (MultiLabelSSVM(C=100, loss="f1"), FEATURES, HOLES, "a loss that adds up"),
    ],
)
def test_what_cannot_be_learnt_from_is_refused(estimator, inputs, y, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(inputs, y)
