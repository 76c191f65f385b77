"""Generated data: the two sets of Finley and Joachims (section 3.2), and noisy grids."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from jssvm.datasets.dataset import Dataset


def make_synth1(n: int, *, seed: int = 0) -> Dataset:
    """Generate Finley and Joachims' Synth1, whose six labels form a hierarchy.

    A label can be on only if the one before it is on, and then has probability 0.5. Each label
    owns 1000 of the 6000 binary features. When it is on, 10 of them, drawn at random, are set.

    Args:
        n: The number of rows.
        seed: The random seed.

    Returns:
        A multi-label data set whose `X` is a CSR matrix.

    Examples:
        >>> make_synth1(20)
        Dataset(task='multilabel', rows=20, features=6000, labels=6)
    """
    _check_counts(n=n)
    n_labels, owned, drawn = 6, 1000, 10
    rng = np.random.default_rng(seed)
    Y = np.cumprod(rng.integers(2, size=(n, n_labels)), axis=1).astype(np.int32)
    rows, labels = np.nonzero(Y)
    columns = np.empty((len(labels), drawn), dtype=int)
    for place, label in enumerate(labels):
        columns[place] = label * owned + rng.choice(owned, drawn, replace=False)
    X = sparse.csr_matrix(
        (np.ones(columns.size), (np.repeat(rows, drawn), columns.ravel())),
        shape=(n, n_labels * owned),
    )
    return _multilabel(X, Y)


def make_synth2(n: int, *, seed: int = 0) -> Dataset:
    """Generate Finley and Joachims' Synth2, in which exactly one of ten labels is on.

    When label i is on (counting from 1), 4i of the 40 binary features, drawn at random, are set.
    A linear model can learn this only with edges between the labels.

    Args:
        n: The number of rows.
        seed: The random seed.

    Returns:
        A multi-label data set with a dense `X`.

    Examples:
        >>> make_synth2(20)
        Dataset(task='multilabel', rows=20, features=40, labels=10)
    """
    _check_counts(n=n)
    n_labels, step = 10, 4
    rng = np.random.default_rng(seed)
    label = rng.integers(n_labels, size=n)
    leading = np.arange(n_labels * step) < step * (label[:, None] + 1)
    X = rng.permuted(leading, axis=1).astype(float)
    return _multilabel(X, np.eye(n_labels, dtype=np.int32)[label])


def make_grids(
    n: int,
    *,
    rows: int = 10,
    columns: int = 10,
    n_states: int = 3,
    noise: float = 1.0,
    seed: int = 0,
) -> Dataset:
    """Generate noisy images of patches, in which a pixel's neighbours help to label it.

    An image has `n_states + 1` centres, each with a random state, and a pixel takes the state
    of the nearest centre. Its features are that state's one-hot vector plus Gaussian noise.

    Args:
        n: The number of images.
        rows: An image's height.
        columns: An image's width.
        n_states: The number of states, which is also the number of features.
        noise: The standard deviation of the noise.
        seed: The random seed.

    Returns:
        A graph data set whose nodes are the pixels, row by row.
    """
    from jssvm.models import grid_edges

    _check_counts(n=n, rows=rows, columns=columns, n_states=n_states)
    if not 0 <= noise < np.inf:
        raise ValueError(f"noise must be a finite number from 0 up, not {noise!r}")
    rng = np.random.default_rng(seed)
    edges = np.asarray(grid_edges(rows, columns))
    pixels = np.indices((rows, columns)).reshape(2, -1).T + 0.5
    X, Y = [], []
    for _ in range(n):
        centres = rng.uniform(size=(n_states + 1, 2)) * (rows, columns)
        nearest = np.linalg.norm(pixels[:, None] - centres, axis=-1).argmin(axis=1)
        states = rng.integers(n_states, size=len(centres))[nearest]
        features = np.eye(n_states)[states] + noise * rng.normal(size=(len(pixels), n_states))
        X.append((features, edges))
        Y.append(states)
    return Dataset(X, Y, "graph", schema={"task": "graph", "n_features": n_states})


def _multilabel(X: Any, Y: np.ndarray) -> Dataset:
    schema = {"task": "multilabel", "n_features": X.shape[1], "n_labels": Y.shape[1]}
    return Dataset(X, Y, "multilabel", schema=schema)


def _check_counts(**counts: int) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or count < 1:
            raise ValueError(f"{name} must be a whole number from 1 up, not {count!r}")
