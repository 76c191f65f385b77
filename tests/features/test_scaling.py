import numpy as np
import pytest
import scipy.sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler

from jssvm.features import Scaling


def tfidf(random):
    counts = random.poisson(20 / np.arange(5, 505), size=(300, 500))
    return scipy.sparse.csr_array(TfidfTransformer().fit_transform(counts))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("seed", range(3))
def test_full_columns_are_standardised_whatever_their_units(seed, form):
    random = np.random.default_rng(seed)
    X = random.normal(size=(50, 6))
    moved = form((X + random.uniform(-1e6, 1e6, 6)) * 10 ** random.uniform(-3, 6, 6))
    found = scipy.sparse.csr_array(Scaling.of(moved)(moved)).toarray()
    np.testing.assert_allclose(found, StandardScaler().fit_transform(X), atol=1e-6)


@pytest.mark.parametrize("amounts", [(0, 1e6), (1e6, 1), (0, 1e-5)])
def test_tfidf_keeps_its_scales_and_its_zeros_beside_a_column_out_of_line(amounts):
    random = np.random.default_rng(0)
    words = tfidf(random)
    X = scipy.sparse.hstack([words, random.normal(*amounts, (300, 1))], format="csr")
    found = Scaling.of(X)(X)
    assert (found[:, :-1] != words).nnz == 0
    assert 0.3 < found[:, [-1]].toarray().std() / np.median(words.data) < 1


def test_a_sparse_column_out_of_line_is_brought_to_the_others():
    X = 1.0 * (np.random.default_rng(0).random((100, 9)) < 0.2)
    np.testing.assert_allclose(Scaling.of(X * [1e5, *[1] * 8])(X * [1e5, *[1] * 8]), X)


def test_rounding_in_a_constant_column_is_not_magnified():
    X = np.c_[np.tile([0.1 + 0.2, 0.3], 5), np.zeros(10), np.arange(10)]
    assert np.abs(Scaling.of(X)(X)[:, :2]).max() < 1e-12


def test_without_an_intercept_nothing_is_subtracted():
    X = np.random.default_rng(0).normal(5, 1, (20, 3))
    assert not Scaling.of(X, centre=False).mean.any()


def test_weights_give_the_same_scores_on_either_side():
    random = np.random.default_rng(0)
    X, weights = random.normal(1e3, 10, (20, 3)), random.normal(size=(4, 2))
    scaling = Scaling.of(X)
    own = scaling.outward(weights)
    np.testing.assert_allclose(X @ own[:-1] + own[-1], scaling(X) @ weights[:-1] + weights[-1])
    np.testing.assert_allclose(scaling.inward(own), weights)
