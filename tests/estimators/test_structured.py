"""Models in plain Python, against the built-in chain and a generic QP solver."""

import itertools
import pickle

import joblib
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import jssvm
from jssvm.estimators import ChainSSVM, MultiLabelSSVM, StructuredSVM
from tests.estimators.samples import table
from tests.solvers import reference


class Chain:
    """Three states and three features, with Viterbi written out."""

    size_joint_feature = 18

    def joint_feature(self, x, y):
        on = np.eye(3)[y]
        return np.r_[(x.T @ on).ravel(), (on[:-1].T @ on[1:]).ravel()]

    def loss(self, y, y_hat):
        return np.mean(y != y_hat)

    def inference(self, x, w, losses=0):
        scores, table, pointers = x @ w[:9].reshape(3, 3) + losses, w[9:].reshape(3, 3), []
        best = scores[0]
        for row in scores[1:]:
            pointers.append((best[:, None] + table).argmax(axis=0))
            best = (best[:, None] + table).max(axis=0) + row
        path = [best.argmax()]
        for pointer in reversed(pointers):
            path.append(pointer[path[-1]])
        return np.array(path[::-1])

    def loss_augmented_inference(self, x, y, w):
        return self.inference(x, w, (1 - np.eye(3)[y]) / len(y))


class Matching:
    """x is [4, 4, d], and y a permutation. Ψ is a sparse row, and its size comes with the data."""

    def initialize(self, X, Y):
        self.size_joint_feature = X[0].shape[-1]

    def joint_feature(self, x, y):
        return scipy.sparse.csr_matrix(x[range(4), y].sum(axis=0))

    def loss(self, y, y_hat):
        return sum(a != b for a, b in zip(y, y_hat, strict=True))

    def inference(self, x, w, losses=0):
        return tuple(scipy.optimize.linear_sum_assignment(x @ w + losses, maximize=True)[1])

    def loss_augmented_inference(self, x, y, w):
        return self.inference(x, w, 1 - np.eye(4)[list(y)])


def matchings(width=6):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10, 4, 4, width)) * (rng.random((10, 4, 4, width)) < 6 / width)
    hidden = rng.normal(size=width)
    return list(X), [Matching().inference(x, hidden, rng.normal(size=(4, 4))) for x in X]


def matching_optimum(X, Y, nonnegative=None):
    every, parts = np.array(list(itertools.permutations(range(4)))), []
    for x, y in zip(X, Y, strict=True):
        psi = x[np.arange(4), every].sum(axis=1) - x[range(4), y].sum(axis=0)
        parts.append(reference.simplex((every != y).sum(axis=1), psi))
    return reference.dual_optimum(parts, np.full(len(X), 10 / len(X)), nonnegative)


def assert_reaches(fit, optimum):
    assert fit.status_ == "converged" and fit.primal_ - fit.dual_ <= fit.tol * fit.primal_
    assert fit.dual_ <= optimum * (1 + 1e-6) and optimum <= fit.primal_ * (1 + 1e-6)


@pytest.mark.parametrize("solver", ["auto", "cutting_plane", "frank_wolfe", "subgradient"])
def test_a_numpy_chain_reaches_the_optimum_of_the_built_in_one(solver):
    case, tol = reference.chains(), 2e-2 if solver == "subgradient" else 1e-4
    fit = StructuredSVM(Chain(), exact=True, C=10, solver=solver, tol=tol)
    fit.fit(case.inputs, case.labels)
    built_in = ChainSSVM(C=10, fit_intercept=False, tol=1e-4).fit(case.inputs, case.labels)
    assert_reaches(fit, case.optimum())
    assert max(fit.dual_, built_in.dual_) <= min(fit.primal_, built_in.primal_)
    assert case.exact_objective(jssvm.models.Weights(fit.coef_, [])) <= fit.primal_


@pytest.mark.parametrize("signs", [False, True])
@pytest.mark.parametrize("width", [6, 300])
def test_a_matching_reaches_the_optimum_of_a_generic_solver(width, signs):
    (X, Y), mask = matchings(width), np.arange(width) > 0 if signs else None
    fit = StructuredSVM(Matching(), exact=True, C=10, tol=1e-3, nonnegative=mask).fit(X, Y)
    assert_reaches(fit, matching_optimum(X, Y, mask))
    assert (fit.coef_[1:].min() >= 0) == signs


def test_without_the_word_exact_there_is_no_upper_bound():
    X, Y = matchings()
    fit = StructuredSVM(Matching(), C=10).fit(X, Y)
    assert (fit.status_, fit.primal_) == ("uncertified", np.inf)
    assert fit.dual_ == pytest.approx(matching_optimum(X, Y), rel=2e-3)


def on_example_3(method, change):
    """A model whose `method` has its result changed for the fourth chain, the first of length 3."""

    def changed(self, first, *rest):
        result = getattr(Chain, method)(self, first, *rest)
        return change(result) if len(first) == 3 else result

    return type("Faulty", (Chain,), {method: changed})()


@pytest.mark.parametrize(
    ("method", "change", "message"),
    [
        ("joint_feature", lambda psi: psi[1:], "has shape"),
        ("joint_feature", lambda psi: psi * np.nan, "NaN"),
        ("loss", lambda loss: -loss, "number >= 0"),
        ("loss", lambda loss: np.nan, "number >= 0"),
        ("loss", lambda loss: loss + 1, r"loss\(y, y\)"),
        ("loss_augmented_inference", lambda y: 0 * y, "not exact"),
    ],
)
def test_a_faulty_model_is_told_with_the_example(method, change, message):
    case = reference.chains()
    fit = StructuredSVM(on_example_3(method, change), C=100.0, exact=True)
    with pytest.raises(ValueError, match=f"example 3: .*{message}"):
        fit.fit(case.inputs[:6], case.labels[:6])
    assert not hasattr(fit, "coef_")


def test_jobs_clones_and_pickles_give_the_same_model():
    X, Y = matchings()
    fit = StructuredSVM(Matching(), C=100.0, exact=True, tol=1e-2).fit(X, Y)
    with joblib.parallel_config("threading"):
        np.testing.assert_array_equal(clone(fit).set_params(n_jobs=2).fit(X, Y).coef_, fit.coef_)
    assert pickle.loads(pickle.dumps(fit)).predict(X) == fit.predict(X)
    assert fit.score(X, Y) == -np.mean(list(map(fit.model.loss, Y, fit.predict(X))))
    first_fold = clone(fit).fit(X[5:], Y[5:]).score(X[:5], Y[:5])
    assert cross_val_score(fit, X, Y, cv=[(np.arange(5, 10), np.arange(5))]) == [first_fold]


def test_c_is_chosen_on_held_out_examples_and_a_warm_start_goes_on():
    X, Y = matchings(300)
    fit = StructuredSVM(Matching(), exact=True, C=[3, 10], cv=2, warm_start=True).fit(X, Y)
    # The training examples are separable, so only held-out ones can have a loss.
    assert fit.score(X, Y) > -0.5 and fit.cv_results_.losses.min() > 1
    assert [3, 10][fit.cv_results_.losses.mean(axis=0).argmin()] == fit.C_
    assert fit.n_iter_ > fit.set_params(C=fit.C_).fit(X, Y).n_iter_ == 1


def test_ctrl_c_in_the_oracle_keeps_the_best_weights():
    class Interrupted(Chain):
        calls = 0

        def loss_augmented_inference(self, x, y, w):
            self.calls += 1
            if self.calls == 40:
                raise KeyboardInterrupt
            return super().loss_augmented_inference(x, y, w)

    case = reference.chains()
    with pytest.warns(jssvm.ConvergenceWarning, match="interrupted"):
        fit = StructuredSVM(Interrupted(), exact=True, C=10).fit(case.inputs, case.labels)
    assert fit.status_ == "interrupted" and fit.n_iter_ == 3
    assert case.exact_objective(jssvm.models.Weights(fit.coef_, [])) <= fit.primal_


def test_rescale_c_passes_the_truth_to_joint_feature():
    """A model that scales Ψ and the loss by the true class's weight weighs its examples so."""

    class Weighted:
        size_joint_feature, rescale_C, class_weight = 4, True, np.array([1.0, 3.0])

        def joint_feature(self, x, y, y_true):
            return self.class_weight[y_true] * (y - 0.5) * x

        def loss(self, y, y_hat):
            return self.class_weight[y] * (y != y_hat)

        def inference(self, x, w):
            return int(x @ w > 0)

        def loss_augmented_inference(self, x, y, w):
            return int(x @ w + 1 - 2 * y > 0)

    X, Y = table(labels=1)
    weights = Weighted.class_weight[Y[:, 0]]
    fit = StructuredSVM(Weighted(), exact=True, C=10).fit(X, Y[:, 0])
    same = MultiLabelSSVM(C=10 * weights.mean(), fit_intercept=False).fit(X, Y, weights)
    assert fit.status_ == "converged" and fit.primal_ == pytest.approx(same.primal_, rel=2e-3)
