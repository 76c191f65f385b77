"""The estimators among scikit-learn's tools, and what a fit leaves behind."""

import inspect
import json
import pickle
import re

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import average_precision_score, get_scorer, make_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import jssvm
from jssvm.estimators import ChainSSVM, MultiLabelSSVM
from jssvm.inference import Oracle
from tests.estimators.samples import DATA, chains, fitted, same, table


@pytest.mark.parametrize("kind", DATA)
def test_clone_and_pickle(kind):
    model, (X, _) = fitted(kind), DATA[kind]()
    assert same(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    configured = kind(oracle=Oracle("lbp", damping=0.2), loss=jssvm.Hamming(count=True))
    assert clone(configured).get_params() == configured.get_params()
    assert not hasattr(clone(model), "coef_")


@pytest.mark.parametrize("name", jssvm.estimators.__all__)
def test_a_docstring_gives_each_option_with_its_default(name):
    kind, entries = getattr(jssvm.estimators, name), {}
    for base in reversed(kind.__mro__):
        section = inspect.cleandoc(base.__doc__ or "").partition("Args:")[2].split("\n\n")[0]
        entries |= dict(re.findall(r"^    (\w+): (.*(?:\n     .*)*)", section, re.M))
    for option, parameter in inspect.signature(kind).parameters.items():
        text, default = " ".join(entries[option].split()), parameter.default
        shown = json.dumps(default) if isinstance(default, str) else default
        assert default is parameter.empty or text.endswith(f"Defaults to `{shown}`."), option


def test_pipeline_passes_weights_and_known_labels():
    X, Y = table()
    pipeline = make_pipeline(StandardScaler(), MultiLabelSSVM(C=10.0))
    pipeline.fit(X, Y, multilabelssvm__sample_weight=np.arange(32) % 2)
    assert np.array_equal(pipeline.predict(X, known=1 - Y), 1 - Y)
    Y[::2] = 1 - Y[::2]
    unaffected = clone(pipeline).fit(X, Y, multilabelssvm__sample_weight=np.arange(32) % 2)
    assert unaffected[-1].primal_ == pytest.approx(pipeline[-1].primal_, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [MultiLabelSSVM, ChainSSVM])
def test_grid_search_in_other_processes(kind):
    X, y = DATA[kind]()
    order = np.arange(len(y))
    search = GridSearchCV(kind(), {"C": [1e-3, 100]}, cv=[(order, order)], n_jobs=2).fit(X, y)
    assert search.best_params_ == {"C": 100}
    assert search.best_score_ == pytest.approx(search.score(X, y))


@pytest.mark.parametrize("labels", [2, 3])
def test_scorers_see_a_column_for_each_label(labels):
    def squared_error(y, probabilities):
        return np.mean((y - probabilities) ** 2)

    X, Y = table(labels)
    brier = make_scorer(squared_error, response_method="predict_proba", greater_is_better=False)
    model = MultiLabelSSVM(C=[10.0], cv=2, scoring=brier, probability=True).fit(X, Y)
    assert 0 < model.cv_results_.losses.mean() < squared_error(Y, Y.mean(axis=0))
    assert brier(model, X, Y) == -squared_error(Y, model.predict_proba(X))
    for name, metric in {
        "roc_auc": roc_auc_score,
        "average_precision": average_precision_score,
    }.items():
        assert get_scorer(name)(model, X, Y) == metric(Y, model.decision_function(X))
    assert get_scorer("roc_auc_ovr")(model, X, Y) == roc_auc_score(Y, model.predict_proba(X))


def test_cross_val_score_takes_unknown_labels():
    X, Y = table()
    holes = np.where(np.arange(Y.size).reshape(Y.shape) % 4, Y, np.nan)
    model = MultiLabelSSVM(C=10.0, tol=0.05)
    expected = [model.fit(X[a], holes[a]).score(X[b], holes[b]) for a, b in KFold(2).split(X)]
    assert cross_val_score(model, X, holes, cv=2).tolist() == expected


def test_cross_val_predict_gives_the_scores_of_chains_of_unlike_lengths():
    (X, y), model = chains(), ChainSSVM(C=10.0, tol=0.05)
    found = cross_val_predict(model, X, params={"y": y}, cv=2, method="decision_function")
    first, second = clone(model).fit(X[4:], y[4:]), clone(model).fit(X[:4], y[:4])
    assert same(found, first.decision_function(X[:4]) + second.decision_function(X[4:]))


def test_a_whole_weight_is_that_many_copies():
    X, Y = table()
    counts = np.tile([0, 2, 1, 1], 8)
    weighted = MultiLabelSSVM(C=100.0).fit(X, Y, counts)
    repeated = MultiLabelSSVM(C=100.0).fit(X.repeat(counts, 0), Y.repeat(counts, 0))
    assert weighted.dual_ <= repeated.primal_ and repeated.dual_ <= weighted.primal_


def test_a_list_of_C_is_cross_validated():
    X, Y = table()
    model = MultiLabelSSVM(C=[1e-3, 10.0], cv=2).fit(X, Y)
    assert model.cv_results_.losses.shape == (2, 2) and model.C_ == 10
    assert model.primal_ == pytest.approx(MultiLabelSSVM(C=model.C_).fit(X, Y).primal_)


def test_warm_start_goes_on_and_its_state_stays_out_of_pickles():
    X, Y = table()
    model = MultiLabelSSVM(C=1000.0, tol=1e-4, warm_start=True).fit(X, Y)
    steps, primal = model.n_iter_, model.primal_
    assert model.fit(X, Y).n_iter_ < steps and model.primal_ == pytest.approx(primal, rel=1e-3)
    copy = pickle.loads(pickle.dumps(model))
    assert not hasattr(copy, "_resume")
    other = table(seed=1)
    cold = clone(model).fit(*other).primal_
    assert [m.fit(*other).primal_ for m in (model, copy)] == pytest.approx([cold] * 2, rel=1e-3)


def test_a_failed_refit_keeps_the_model():
    X, y = chains()
    model = pickle.loads(pickle.dumps(fitted(ChainSSVM)))
    with pytest.raises(ValueError, match="NaN"):
        model.fit([x[:, :2] * np.nan for x in X], [row == "O" for row in y])
    assert same(model.predict(X), fitted(ChainSSVM).predict(X))


def test_ctrl_c_keeps_the_best_model_so_far():
    def interrupt(solution):
        seen.append(solution.primal)
        raise KeyboardInterrupt

    (X, Y), seen = table(), []
    with pytest.warns(jssvm.ConvergenceWarning, match="unfinished"):
        model = MultiLabelSSVM(C=100.0, tol=0).fit(X, Y, callback=interrupt)
    assert model.status_ == "interrupted" and seen == [model.primal_] and model.score(X, Y) > 0.7


def test_scikit_learns_filter_catches_an_unfinished_fit():
    with pytest.warns(ConvergenceWarning, match="unfinished") as caught:
        MultiLabelSSVM(C=100.0, tol=0, max_iter=1).fit(*table())
    assert caught[0].category is jssvm.ConvergenceWarning


NOT_APPLICABLE = {
    "labels are 0 and 1, and it passes a 2": [
        "check_estimators_dtypes",
        "check_fit2d_1feature",
        "check_sample_weights_not_an_array",
        "check_sample_weights_not_overwritten",
        "check_sample_weights_pandas_series",
        "check_sample_weights_shape",
    ],
    "it wants two fits to agree to 1e-7, and a fit stops at tol": [
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    ],
}


@pytest.mark.slow
def test_scikit_learns_checks():
    reasons = {name: reason for reason, names in NOT_APPLICABLE.items() for name in names}
    results = check_estimator(MultiLabelSSVM(C=100.0), expected_failed_checks=reasons, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 35
