import numpy as np
import pytest

from jssvm.datasets import load, make_grids, make_synth1, make_synth2


def test_synth1_labels_form_a_prefix_and_own_ten_features_each():
    data = make_synth1(2000, seed=3)
    assert (np.diff(data.Y, axis=1) <= 0).all()
    np.testing.assert_allclose(data.Y.mean(axis=0), 0.5 ** np.arange(1, 7), atol=0.03)
    for label in range(6):
        owned = data.X[:, 1000 * label : 1000 * (label + 1)]
        np.testing.assert_array_equal(owned.getnnz(axis=1), 10 * data.Y[:, label])
    assert set(data.X.data) == {1}


def test_synth2_shows_its_label_only_in_the_number_of_features():
    data = make_synth2(2000, seed=3)
    assert (data.Y.sum(axis=1) == 1).all()
    np.testing.assert_array_equal(data.X.sum(axis=1), 4 * (data.Y.argmax(axis=1) + 1))
    np.testing.assert_allclose(data.X.mean(axis=0), 0.55, atol=0.05)


def test_the_seed_fixes_the_draw():
    np.testing.assert_array_equal(make_synth2(9, seed=1).X, make_synth2(9, seed=1).X)
    assert (make_synth2(9, seed=1).X != make_synth2(9, seed=2).X).any()


@pytest.mark.parametrize(("name", "features", "labels"), [("synth1", 6000, 6), ("synth2", 40, 10)])
def test_named_synthetic_sets_have_the_papers_sizes(name, features, labels):
    train, test = load(name)
    assert (train.X.shape, test.Y.shape) == ((1000, features), (10000, labels))
    assert (test.Y[:1000] != train.Y).any()


def test_grids_are_patches_that_line_up_with_their_edges():
    data = make_grids(20, rows=6, columns=9, n_states=4, noise=0.5, seed=0)
    features, edges = data.X[0]
    assert (data.task, features.shape, len(edges)) == ("graph", (54, 4), 5 * 9 + 6 * 8)
    agreement = np.mean([y[edges[:, 0]] == y[edges[:, 1]] for y in data.Y])
    assert 0.8 < agreement < 1
    noise = [x - np.eye(4)[y] for (x, _), y in zip(data.X, data.Y, strict=True)]
    assert np.std(noise) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("make", [make_synth1, make_synth2, make_grids])
@pytest.mark.parametrize("n", [0, 2.5])
def test_sizes_are_checked(make, n):
    with pytest.raises(ValueError, match="n must be a whole number"):
        make(n)
