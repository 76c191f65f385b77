"""Every kind of features against the dense matrix that it stands for."""

import jax
import numpy as np
import pytest
import scipy.sparse
from sklearn.metrics.pairwise import pairwise_kernels

from jssvm.features import Fourier, Kernel, Nystroem, kernels
from jssvm.features.explicit import Sparse, for_training
from jssvm.features.spectrum import explicit_spectrum


def matrix(style, seed=0):
    rng = np.random.default_rng(seed)
    dense = rng.normal(size=(30, 400)) * (rng.random((30, 400)) < 0.01)
    if style == "ragged":
        dense[3], dense[[7, -1]] = rng.normal(size=400) / 10, 0
    return dense if style == "dense" else scipy.sparse.csr_array(dense)


def check_operations(features, gram, to_scores):
    """`to_scores` is the matrix from weights to scores, and `gram` the rows' inner products."""
    rng, rows = np.random.default_rng(1), np.array([29, 3, 7, 3, 11])
    weights, change = rng.normal(size=(to_scores.shape[1], 2)), rng.normal(size=(30, 2))

    weights[::3] = 0  # a recomputed kernel skips such rows

    @jax.jit
    def operations(features, weights, change):
        batch = features.take(rows)
        moved = features.dot(batch.add(weights, 0.5 * change[:5])) - features.dot(weights)
        round_trip = features.dot(features.transpose(change))
        return (
            features.dot(weights),
            round_trip,
            features.lengths(),
            batch.dot(weights),
            batch.gram()(change[:5]),
            moved,
        )

    expected = (
        to_scores @ weights,
        gram @ change,
        np.diag(gram),
        to_scores[rows] @ weights,
        gram[np.ix_(rows, rows)] @ change[:5],
        0.5 * gram[:, rows] @ change[:5],
    )
    for found, wanted in zip(operations(features, weights, change), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4 * np.abs(wanted).max())


@pytest.mark.parametrize("style", ["dense", "sparse", "ragged"])
def test_explicit_features(style):
    given = matrix(style)
    features, dense = for_training(given, None), scipy.sparse.csr_array(given).toarray()
    assert isinstance(features, Sparse) == (style != "dense")
    check_operations(features, dense @ dense.T, dense)


@pytest.mark.parametrize(
    ("style", "name", "stored"),
    [("dense", "rbf", True), ("dense", "poly", False), ("ragged", "rbf", False)],
)
def test_kernels_match_scikit_learn(style, name, stored, monkeypatch):
    monkeypatch.setattr(kernels, "MAX_STORED_GRAM", 10**6 * stored)
    monkeypatch.setattr(kernels, "_BLOCK", 1)
    given, settings = matrix(style), {"degree": 2, "gamma": 0.3, "coef0": 0.5}
    gram = pairwise_kernels(given, metric=name, filter_params=True, **settings) + 1
    features = kernels.kernel_features(Kernel(name, **settings), given, intercept=True)
    assert isinstance(features, kernels.Gram) == stored
    check_operations(features, gram, gram)


@pytest.mark.parametrize("width", [40, 3000])
def test_the_spectrum_is_an_upper_bound(width):
    rng = np.random.default_rng(0)
    X = rng.random((300, width)) * (rng.random((300, width)) < 0.2)
    X[:, 0] *= 1e4 if width == 40 else 30
    spectrum = explicit_spectrum(X, None)
    # I + s XᵀX is at most its stand-in exactly when s X (stand-in)⁻¹ Xᵀ is at most I.
    reach = X @ np.asarray(spectrum.solve(np.float32(10), X.T.astype(np.float32)), float) * 10
    assert 0.5 < np.linalg.eigvalsh((reach + reach.T) / 2).max() <= 1.01


@pytest.mark.parametrize(
    ("approximation", "error"), [(Fourier(components=8000), 0.05), (Nystroem(), 1e-3)]
)
def test_feature_maps_approximate_the_kernel(approximation, error):
    X = matrix("dense")
    mapped = approximation.fit(Kernel("rbf", gamma=0.3), X)(X)
    np.testing.assert_allclose(
        mapped @ mapped.T, pairwise_kernels(X, metric="rbf", gamma=0.3), atol=error
    )


@pytest.mark.parametrize(
    "settings", [{"gamma": -1}, {"degree": 1.5}, {"coef0": -1}, {"gamma": "big"}]
)
def test_what_is_no_kernel_is_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Kernel("poly", **settings)
