"""Exactly k labels: a label's score is linear, and the best output is the k highest.

python -m experiments.top_k [--C=100] [--quick]
"""

import jax
import jax.numpy as jnp
import numpy as np
from absl import flags
from jax import Array

import jssvm
from experiments.common import Run, launch
from jssvm.structures import Structure

FEATURES, LABELS, K = 20, 12, 3


def best_k(scores: Array) -> Array:
    """[labels]: 1 at the K highest scores."""
    return jnp.zeros_like(scores).at[jax.lax.top_k(scores, K)[1]].set(1)


def top_k_labels(w: Array, x: Array) -> Structure:
    return jssvm.structure(x @ w, best_k, exact=True)


def main(run: Run) -> None:
    rng, count = np.random.default_rng(run.seed), 200 if run.quick else 2000
    X = rng.normal(size=(2 * count, FEATURES))
    appeal = X @ rng.normal(size=(FEATURES, LABELS)) + rng.gumbel(size=(2 * count, LABELS))
    labels = np.array(jax.vmap(best_k)(jnp.asarray(appeal)))
    (X, X_test), (Y, Y_test) = np.split(X, 2), np.split(labels, 2)

    problem = jssvm.Problem(top_k_labels, X, Y, like=np.zeros((FEATURES, LABELS)), C=C.value)
    fit = jssvm.fit(problem)
    found = {
        "The commonest labels": best_k(jnp.sum(Y, axis=0)),
        "jssvm": jssvm.predict(fit, X_test),
    }
    scores = {name: float(np.sum(Y_test * on) / Y_test.sum()) for name, on in found.items()}
    run.write_fit(f"Precision at {K}", scores, fit)


if __name__ == "__main__":
    C = flags.DEFINE_float("C", 100, "The weight of the mean hinge loss.")
    launch("top_k", main)
