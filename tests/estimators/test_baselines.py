import itertools
import pickle

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import scipy.special
from sklearn.base import clone
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from jssvm.estimators import ChainCRF, ChainPerceptron, MulticlassSVM

STATES, WIDTH = 3, 2


def sequences(lengths, seed=0):
    rng = np.random.default_rng(seed)
    y = [rng.integers(STATES, size=length) for length in lengths]
    return [np.eye(STATES)[row, :WIDTH] + rng.normal(size=(len(row), WIDTH)) for row in y], y


def joint_features(x):
    """All labellings of a sequence, and Ψ for each, laid out like `flat_weights`."""
    labellings = np.array(list(itertools.product(range(STATES), repeat=len(x))))
    hot = np.eye(STATES)[labellings]
    node = np.einsum("ytk,td->ykd", hot, np.c_[x, np.ones(len(x))])
    edge = np.einsum("ytj,ytk->yjk", hot[:, :-1], hot[:, 1:])
    return labellings, np.concatenate([node, edge], axis=2).reshape(len(hot), -1)


def flat_weights(model):
    return np.c_[model.coef_, model.intercept_, model.transition_].ravel()


def feature_differences(x, y, forbidden=None):
    """Ψ(x, labelling) − Ψ(x, y) for every labelling without the forbidden step."""
    labellings, features = joint_features(x)
    allowed = [forbidden not in itertools.pairwise(row) for row in labellings.tolist()]
    return features[allowed] - features[(labellings == y).all(axis=1)]


def crf_objective(X, y, C, weight, forbidden=None):
    tables = [feature_differences(*example, forbidden) for example in zip(X, y, strict=True)]

    def objective(w):
        losses = [scipy.special.logsumexp(table @ w) for table in tables]
        return w @ w / 2 + C * np.average(losses, weights=weight)

    return objective


X, Y = sequences([1, 4, 2, 3, 4, 4, 2, 3])


@pytest.mark.parametrize(
    ("C", "weight", "forbidden"),
    [
        (30.0, None, None),
        (300.0, [0, 1, 2, 3, 1, 1, 5, 1], None),
        pytest.param(30.0, None, (1, 1), marks=pytest.mark.slow),
    ],
)
def test_crf_brackets_the_optimum_found_by_enumeration(C, weight, forbidden):
    y = [np.where(np.r_[False, (row[:-1] == 1) & (row[1:] == 1)], 0, row) for row in Y]
    model = ChainCRF(C=C, tol=1e-4, forbidden=forbidden and [forbidden]).fit(X, y, weight)
    objective = crf_objective(X, y, C, weight, forbidden)
    optimum = scipy.optimize.minimize(objective, np.zeros_like(flat_weights(model), float)).fun
    assert model.status_ == "converged"
    assert model.dual_ <= optimum * (1 + 1e-6) and optimum <= model.primal_ <= optimum * 1.0002
    assert objective(flat_weights(model)) == pytest.approx(model.primal_, rel=1e-5)


def test_crf_gives_the_probabilities_of_its_weights():
    model = ChainCRF(C=30.0).fit(X, Y)
    for x, y, marginals, loss in zip(X, Y, model.predict_marginals(X), model.slack_, strict=True):
        labellings, features = joint_features(x)
        p = scipy.special.softmax(features @ flat_weights(model))
        expected = np.einsum("y,ytk->tk", p, np.eye(STATES)[labellings])
        np.testing.assert_allclose(marginals, expected, atol=1e-5)
        assert loss == pytest.approx(-np.log(p[(labellings == y).all(axis=1)][0]), abs=1e-4)


def test_crf_starts_warm():
    model = ChainCRF(C=30.0, warm_start=True).fit(X, Y)
    assert model.n_iter_ > 1
    assert model.fit(X, Y).n_iter_ == 1
    cold = ChainCRF(C=60.0).fit(X, Y)
    assert model.set_params(C=60.0).fit(X, Y).primal_ == pytest.approx(cold.primal_, rel=1e-3)


def test_crf_refuses_a_kernel_and_options_of_the_hinge():
    with pytest.raises(ValueError, match="feature_map"):
        ChainCRF(C=100.0, kernel="rbf").fit(X, Y)
    assert not {"solver", "oracle", "loss"} & ChainCRF(C=100.0).get_params().keys()


def perceptron(batches):
    """The mean of the iterates, for batches of `feature_differences`."""
    iterates = [np.zeros(batches[0][0].shape[1])]
    for batch in batches:
        steps = [table[np.argmax(table @ iterates[-1])] for table in batch]
        iterates.append(iterates[-1] - np.mean(steps, axis=0))
    return np.mean(iterates[1:], axis=0)


def test_perceptron_averages_its_updates_in_some_order():
    inputs, labels = sequences([3, 2, 4], seed=1)
    tables = list(map(feature_differences, inputs, labels))
    model = ChainPerceptron(epochs=3, classes=range(STATES)).fit(inputs, labels)
    orders = itertools.product(itertools.permutations(tables), repeat=3)
    expected = [perceptron([[table] for one in order for table in one]) for order in orders]
    assert np.abs(expected - flat_weights(model)).max(axis=1).min() < 1e-5


def test_perceptron_takes_the_mean_update_of_a_batch():
    model = ChainPerceptron(epochs=5, batch_size=len(X)).fit(X, Y)
    expected = perceptron([list(map(feature_differences, X, Y))] * 5)
    np.testing.assert_allclose(flat_weights(model), expected, atol=1e-5)


def test_a_failed_perceptron_fit_changes_nothing():
    model = ChainPerceptron(batch_size=len(X)).fit(X, Y)
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(X, [row + 7 for row in Y], sample_weight=[1.0])
    assert model.classes_.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="epochs"):
        ChainPerceptron(epochs=0).fit(X, Y)


@pytest.mark.parametrize("estimator", [ChainCRF(C=30.0), ChainPerceptron(batch_size=len(X))])
def test_chain_baselines_clone_and_pickle(estimator):
    model = clone(estimator).fit(X, Y)
    for x, found in zip(X, pickle.loads(pickle.dumps(model)).predict(X), strict=True):
        labellings, features = joint_features(x)
        assert np.array_equal(found, labellings[np.argmax(features @ flat_weights(model))])


ROWS, CLASSES = (part[0] for part in sequences([40]))
NAMES = np.array(["ash", "elm", "oak"])


def crammer_singer_optimum(features, C):
    options = {"multi_class": "crammer_singer", "tol": 1e-8, "max_iter": 10**6, "random_state": 0}
    peer = LinearSVC(C=C / len(features), **options).fit(features, CLASSES)
    scores = peer.decision_function(features)
    hinge = (scores + 1 - np.eye(STATES)[CLASSES]).max(axis=1) - scores[range(40), CLASSES]
    return (np.sum(peer.coef_**2) + np.sum(peer.intercept_**2)) / 2 + C * hinge.mean()


@pytest.fixture(scope="module")
def svm():
    return MulticlassSVM(C=20.0).fit(scipy.sparse.csr_array(ROWS), NAMES[CLASSES])


def test_multiclass_svm_reaches_the_optimum_of_liblinear(svm):
    optimum = crammer_singer_optimum(ROWS, 20.0)
    assert svm.status_ == "converged"
    assert svm.dual_ <= optimum <= svm.primal_ * (1 + 1e-6)


@pytest.mark.slow
def test_a_quadratic_kernel_reaches_the_optimum_of_its_expansion():
    model = MulticlassSVM(C=20.0, kernel="poly", degree=2, gamma=1.0).fit(ROWS, CLASSES)
    optimum = crammer_singer_optimum((ROWS[:, :, None] * ROWS[:, None]).reshape(40, -1), 20.0)
    assert model.status_ == "converged"
    assert model.dual_ <= optimum <= model.primal_ * (1 + 1e-6)


def test_multiclass_answers_have_a_row_for_each_example(svm):
    scores = ROWS @ svm.coef_.T + svm.intercept_
    np.testing.assert_allclose(svm.decision_function(ROWS), scores, atol=1e-5)
    np.testing.assert_array_equal(svm.predict(ROWS), NAMES[scores.argmax(axis=1)])
    np.testing.assert_array_equal(svm.predict_fractional(ROWS), np.eye(3)[scores.argmax(axis=1)])
    assert svm.score(ROWS, NAMES[CLASSES]) == np.mean(scores.argmax(axis=1) == CLASSES)
    ranked = [[name for name, _ in row] for row in svm.predict_top_k(ROWS, 3)]
    np.testing.assert_array_equal(ranked, NAMES[np.argsort(-scores, axis=1)])
    without_ash = svm.predict(ROWS, known=[{"elm", "oak"}] * 40)
    np.testing.assert_array_equal(without_ash, NAMES[1 + scores[:, 1:].argmax(axis=1)])


@pytest.mark.parametrize(
    ("y", "message"), [(ROWS[:, 0], "continuous"), (CLASSES[1:], "40 rows"), (ROWS, "1d array")]
)
def test_multiclass_svm_refuses_bad_classes(y, message):
    with pytest.raises(ValueError, match=message):
        MulticlassSVM(C=100.0).fit(ROWS, y)


@pytest.mark.slow
def test_multiclass_svm_passes_the_checks_of_scikit_learn():
    inexact = "two fits agree only to the tolerance of the solver"
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    check_estimator(MulticlassSVM(C=100.0), expected_failed_checks=dict.fromkeys(names, inexact))
