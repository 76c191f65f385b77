"""Bipartite matching in JAX, by optax's Hungarian method, on the points of `experiments.matching`.

python -m experiments.matching_jax [--C=100] [--quick]
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from absl import flags
from jax import Array

import jssvm
from experiments.common import Run, launch
from experiments.own_models.matching import NOISE, two_views
from jssvm.structures import Structure


def best_matching(scores: Array) -> Array:
    """[left, right]: 1 at each pair of the matching with the highest sum of scores."""
    return jnp.zeros_like(scores).at[optax.assignment.hungarian_algorithm(-scores)].set(1)


def matching(w: Array, x: Array) -> Structure:
    """x is [left, right, features], and Ψ is the mean over the pairs."""
    return jssvm.structure(x @ w / len(x), best_matching, exact=True)


def examples(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    X, partners = map(np.array, zip(*(two_views(rng) for _ in range(count)), strict=True))
    return X, np.eye(X.shape[1], dtype=int)[partners]


def main(run: Run) -> None:
    rng = np.random.default_rng(run.seed)
    (X, Y), (X_test, Y_test) = examples(rng, 20 if run.quick else 200), examples(rng, 200)
    # A wrong partner changes two indicators, so this is the fraction of points with a wrong one.
    loss = jssvm.Hamming(count=True, cost=0.5 / X.shape[1])
    fit = jssvm.fit(jssvm.Problem(matching, X, Y, like=np.zeros(len(NOISE)), C=C.value, loss=loss))
    nearest = jax.vmap(best_matching)(-jnp.sum(X_test, axis=-1))
    found = {"Euclidean distance": nearest, "jssvm": jssvm.predict(fit, X_test)}
    scores = {name: float(np.sum(Y_test * pairs) / Y_test.sum()) for name, pairs in found.items()}
    run.write_fit("Points matched rightly", scores, fit)


if __name__ == "__main__":
    C = flags.DEFINE_float("C", 100, "The weight of the mean hinge loss.")
    launch("matching_jax", main)
