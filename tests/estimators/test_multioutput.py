"""`MultiOutputSSVM` and its model, against enumeration and a generic QP solver."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import f1_score, make_scorer, mutual_info_score

import jssvm
from jssvm.estimators import MultiOutputSSVM
from jssvm.models import MultiOutput
from jssvm.models.multioutput import column_tree
from jssvm.selection.columns import runs_of_rows
from tests.solvers import reference

COUNTS = (3, 2, 4)
ROWS = np.array(list(itertools.product(*map(range, COUNTS))))


def columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4)).round(3)
    names = {"queue": ["billing", "outage", "sales"], "urgency": [1, 5], "team": list("abcd")}
    best = ((X @ rng.normal(size=(4, k)) + rng.normal(size=(200, k))).argmax(1) for k in COUNTS)
    return X, pd.DataFrame({n: np.array(names[n])[y] for n, y in zip(names, best, strict=True)})


@functools.cache
def fitted_columns():
    return MultiOutputSSVM(C=10.0, tol=1e-3, edges="full").fit(*columns())


def states():
    return np.stack(
        [np.unique(cells, return_inverse=True)[1] for _, cells in columns()[1].items()], 1
    )


def optimum(X, Y, links, relaxed=False):
    """By Clarabel, with Ψ and the polytope written out for columns of unequal sizes."""

    def part(x, y):
        # The marginals are each column's, and then each link's table.
        sizes = [*COUNTS, *(COUNTS[u] * COUNTS[v] for u, v in links)]
        unit = np.split(np.eye(sum(sizes)), np.cumsum(sizes)[:-1])
        tables = [
            t.reshape(COUNTS[u], COUNTS[v], -1) for t, (u, v) in zip(unit[3:], links, strict=True)
        ]

        def marginals(row):
            pairs = sum(t[row[u], row[v]] for t, (u, v) in zip(tables, links, strict=True))
            return pairs + sum(unit[u][row[u]] for u in range(3))

        classes = sum(COUNTS)
        psi = sparse.block_diag(
            [np.kron(np.eye(classes), x), np.eye(sum(sizes) - classes)]
        ).toarray()
        loss = (np.arange(sum(sizes)) < classes) * (1 - marginals(y)) / 3
        if not relaxed:
            corners = np.array(list(map(marginals, ROWS)))
            return reference.simplex(corners @ loss, (corners - marginals(y)) @ psi)
        psi -= np.outer(unit[0].sum(0), marginals(y) @ psi)  # the first column's sum to 1
        equal = [own.sum(0, keepdims=True) for own in unit[:3]]
        for table, (u, v) in zip(tables, links, strict=True):
            equal += [table.sum(1) - unit[u], table.sum(0) - unit[v]]
        equal = np.concatenate(equal)
        return loss, psi, equal, (np.arange(len(equal)) < 3) * 1.0

    parts = [part(np.append(x, 1), y) for x, y in zip(X, Y, strict=True)]
    return reference.dual_optimum(parts, np.full(len(Y), 10 / len(Y)))


def all_scores(model, X):
    """[n, rows of ROWS], from the public weights alone."""
    on = np.hstack([np.eye(count)[ROWS[:, u]] for u, count in enumerate(COUNTS)])
    node = X @ model.coef_.T + model.intercept_ + model.offsets_
    return node @ on.T + np.einsum("ra,ab,rb->r", on, model.edge_coef_, on)


def labelled(model, rows):
    return [[model.classes_[u][k] for u, k in enumerate(row)] for row in rows]


def assert_brackets(model, wanted):
    assert model.status_ == "converged"
    assert model.dual_ <= wanted * (1 + 1e-6) and wanted <= model.primal_ * (1 + 1e-6)


def test_training_is_exact_and_reaches_a_generic_solvers_optimum():
    model = fitted_columns()
    assert model.oracle_ == "exact" and model.edges_.tolist() == [[0, 1], [0, 2], [1, 2]]
    assert_brackets(model, optimum(columns()[0], states(), model.edges_))


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"oracle": "relaxed"},
        {"edges": [(2, 0)], "solver": "m3n"},
        {"edges": "none"},
    ],
    ids=str,
)
def test_other_edges_and_solvers_reach_their_optima(options):
    X, Y = columns()
    model = MultiOutputSSVM(C=10.0, tol=1e-3, **{"edges": "full"} | options).fit(
        sparse.csr_array(X), Y
    )
    assert_brackets(model, optimum(X, states(), model.edges_, relaxed="oracle" in options))


def test_every_answer_agrees_with_enumeration():
    model, X = fitted_columns(), columns()[0]
    scores = all_scores(model, X)
    assert model.predict(X).tolist() == labelled(model, ROWS[scores.argmax(1)])
    chances = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
    answers = zip(model.decision_function(X), model.predict_marginals(X), strict=True)
    for u, (maxima, marginals) in enumerate(answers):
        has = ROWS[:, u] == np.arange(COUNTS[u])[:, None]
        np.testing.assert_allclose(maxima.T, [scores[:, h].max(1) for h in has], atol=1e-5)
        np.testing.assert_allclose(marginals, chances @ has.T, atol=1e-5)
    ranked = -np.sort(-scores)
    np.testing.assert_allclose(model.confidence(X), ranked[:, 0] - ranked[:, 1], atol=1e-5)
    [best] = model.predict_top_k(X[:1], 30)  # more than there are
    assert [y.tolist() for y, _ in best] == labelled(model, ROWS[np.argsort(-scores[0])])
    np.testing.assert_allclose([score for _, score in best], ranked[0], atol=1e-5)


def test_known_holds_some_columns_by_name():
    model, X = fitted_columns(), columns()[0]
    known = pd.DataFrame({"team": [{"b", "d"}, None] * 100, "urgency": [None, 5] * 100})
    allowed = np.array([np.isin(ROWS[:, 2], [1, 3]), ROWS[:, 1] == 1] * 100)
    best = np.where(allowed, all_scores(model, X), -np.inf).argmax(1)
    assert model.predict(X, known=known).tolist() == labelled(model, ROWS[best])


def test_the_score_counts_known_labels_and_an_unseen_class_is_wrong():
    model, X = fitted_columns(), columns()[0][:2]
    Y = model.predict(X)
    Y[0, 0], Y[0, 2] = None, "new"
    assert model.score(X, Y) == pytest.approx((1 / 2 + 1) / 2)
    shuffled = pd.DataFrame(Y, columns=model.label_names_).iloc[:, ::-1]
    assert model.score(X, shuffled) == model.score(X, Y)


def test_a_saved_model_keeps_each_columns_classes(tmp_path):
    model, X = fitted_columns(), columns()[0]
    loaded = jssvm.load(jssvm.save(model, tmp_path / "m"))
    assert loaded.predict(X).tolist() == model.predict(X).tolist()
    assert list(map(type, loaded.predict(X)[0])) == [str, int, str]
    strongest = loaded.top_features(1)
    assert list(strongest)[2:5] == [("queue", "sales"), ("urgency", 1), ("urgency", 5)]
    assert strongest["urgency", 5] == [(f"x{model.coef_[4].argmax()}", model.coef_[4].max())]


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, ["a", "b"], r"y must be \[2, columns\]"),
        ({}, [["a", 1], [2, 1]], "column 0: the classes must be all text or all numbers"),
        ({}, [["a", None], ["b", None]], "column 1: y has no known label"),
        ({"classes": [None, [1]]}, [["a", 1], ["b", 2]], r"column 1: y\[1\] is 2, which is not"),
        ({"classes": [["a"]]}, [["a", 1], ["b", 2]], "a list for each of the 2 columns"),
        ({"edges": [(0, 2)]}, [["a", 1], ["b", 2]], "must join two different"),
        ({"loss": jssvm.Hamming(cost=[1, 2])}, [["a", 1], ["b", 2]], "node_weight"),
        ({"class_weight": {"a": 2}}, [["a", 1], ["b", 2]], "class_weight has the key 'a'"),
    ],
)
def test_bad_input_is_named(options, y, message):
    with pytest.raises(ValueError, match=message):
        MultiOutputSSVM(C=1.0, tol=0.1, **options).fit([[0.0], [1.0]], y)


def test_a_problem_refuses_a_class_that_its_column_lacks():
    with pytest.raises(ValueError, match="example 1: the label of column 1 is not 0 to 1"):
        jssvm.Problem(MultiOutput(COUNTS), np.ones((2, 1)), np.array([[2, 1, 3], [0, 2, 0]]))


def test_the_tree_has_the_most_information_of_all_trees():
    rng = np.random.default_rng(0)
    Y = np.digitize(rng.normal(size=(300, 4)) @ rng.normal(size=(4, 4)), [-1, 0, 2])

    def information(tree):
        return sum(mutual_info_score(Y[:, u], Y[:, v]) for u, v in tree)

    triples = itertools.combinations(itertools.combinations(range(4), 2), 3)
    best = max(information(tree) for tree in triples if len(np.unique(tree)) == 4)
    padded = np.vstack([Y, np.full((50, 4), -1), np.zeros((50, 4), int)])
    assert information(column_tree(padded, np.arange(400) < 350)) == pytest.approx(best)


def test_runs_of_equal_rows_are_held_out_together_unless_they_are_chance_or_sorting():
    rng = np.random.default_rng(0)
    things = ROWS[np.arange(200) % len(ROWS)]
    repeated = things.repeat(3, axis=0)
    assert np.array_equal(runs_of_rows(repeated, 5), np.arange(600) // 3 + 1)
    assert runs_of_rows(rng.permutation(repeated), 5) is None
    assert runs_of_rows(ROWS.repeat(25, axis=0), 5) is None
    assert runs_of_rows(1 * (rng.random((2000, 2)) < 0.1), 5) is None


@functools.cache
def routed():
    """The features show the queue alone, and the team follows from it in a way that no linear
    function of them does."""
    rng = np.random.default_rng(0)
    queue = rng.integers(3, size=200)
    X = np.c_[queue + rng.normal(size=200) / 8, rng.normal(size=(200, 3))]
    return X, np.c_[queue, queue == 1, np.where(queue == 1, 3, rng.integers(3, size=200))]


@pytest.mark.slow
def test_the_search_keeps_edges_that_help_and_calibrates_each_column():
    X, Y = routed()
    model = MultiOutputSSVM(C="auto", edges="auto", tol=0.01, cv=2, probability=True).fit(X, Y)
    assert len(model.edges_) == 3 and np.mean(model.predict(X)[:, 1] == Y[:, 1]) > 0.95
    queue, _, team = model.predict_proba(X)
    np.testing.assert_allclose(team.sum(axis=1), 1)
    assert queue[np.arange(200), Y[:, 0]].mean() > 0.85
    assert team[Y[:, 0] != 1, :3].mean() == pytest.approx(1 / 3, abs=0.05)
    assert np.all(model.predict_proba(X, known=Y)[2][np.arange(200), Y[:, 2]] == 1)


@pytest.mark.slow
def test_scorers_get_classes_and_scikit_learns_measures_their_indicators():
    (X, Y), halves = routed(), [(np.arange(100), np.arange(100, 200))]
    names, seen = np.array(list("abcd"))[Y], []

    def share_right(y, found):
        seen.append((y, found))
        return np.mean(y == found)

    options = {"C": [30.0], "tol": 0.01, "cv": halves, "edges": "full"}
    losses = [
        MultiOutputSSVM(scoring=scoring, **options).fit(X, names).cv_results_.losses.item()
        for scoring in (make_scorer(share_right), make_scorer(f1_score, average="micro"))
    ]
    assert np.array_equal(seen[0][0], names[100:]) and set(seen[0][1].flat) <= set("abcd")
    assert losses[0] == pytest.approx(losses[1])  # over indicators, micro-F1 is that share

    weighted = MultiOutputSSVM(class_weight={(2, "b"): 20}, **options).fit(X, names)
    assert np.mean(weighted.predict(X)[Y[:, 0] != 1, 2] == "b") > 0.9


@pytest.mark.slow
def test_it_learns_from_rows_with_unknown_labels():
    X, Y = routed()
    holes = np.where(np.random.default_rng(1).random(Y.shape) < 0.4, None, Y)
    holes[0, 2] = {0, 1, 2, 3} - {(Y[0, 2] + 1) % 4}
    model = MultiOutputSSVM(C=300.0, tol=0.02, edges="full").fit(X, holes)
    assert model.status_ == "stationary" and model.classes_[2].tolist() == [0, 1, 2, 3]
    assert np.mean(model.predict(X)[:, :2] == Y[:, :2]) > 0.95
