"""The dependency parser of `experiments.parsing`, with Chu-Liu-Edmonds in JAX.

python -m experiments.parsing_jax [--price=0.01] [--longest=20] [--quick]

All sentences are padded to the longest, and every product with the weights visits every arc. So
the cost grows with the square of `--longest`.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from absl import flags
from jax import Array

import jssvm
from experiments.common import Run, launch
from experiments.own_models import parsing
from jssvm.structures import Structure


def best_tree(scores: Array) -> Array:
    """[dependent, head]: 1 at each arc of the best tree under node 0.

    A node, or a cycle as a whole, takes its best arc from outside, until all reach the root. The
    arcs are then kept from the last to the first, unless a later one already enters that group.
    """
    size = len(scores)

    def choose(loop: tuple) -> tuple:
        scores, above, groups, arcs, count = loop  # above[a, b]: whether a reaches b by its heads
        group = above[jnp.argmin(jnp.where(above[:, 0], size, above.sum(axis=1)))]
        entering = jnp.where(group[:, None] & ~group, scores, -jnp.inf)
        dependent, head = jnp.divmod(jnp.argmax(entering), size)
        scores -= group[:, None] * scores[dependent, head]
        above |= above[:, dependent, None] & above[head]
        arc = jnp.stack([dependent, head])
        return scores, above, groups.at[count].set(group), arcs.at[count].set(arc), count + 1

    def keep(entered: Array, chosen: tuple[Array, Array]) -> tuple[Array, Array]:
        group, (dependent, _) = chosen
        kept = group.any() & ~jnp.any(group & entered)
        return entered | (kept & (jnp.arange(size) == dependent)), kept

    lists = jnp.zeros((2 * size, size), bool), jnp.zeros((2 * size, 2), int)
    start = scores, jnp.eye(size, dtype=bool), *lists, 0
    _, _, groups, arcs, _ = jax.lax.while_loop(lambda loop: ~loop[1][:, 0].all(), choose, start)
    kept = jax.lax.scan(keep, jnp.zeros(size, bool), (groups, arcs), reverse=True)[1]
    return jnp.zeros((size, size), int).at[*arcs.T].add(kept)


def parser(w: Array, x: tuple[Array, Array]) -> Structure:
    """x has each arc's places in w, and which arcs join two words. Padding hangs from the root."""
    places, real = x
    others = jnp.where(jnp.arange(len(real)) == 0, 0, -jnp.inf)
    return jssvm.structure(jnp.where(real, w[places].sum(axis=-1), others), best_tree, exact=True)


def padded(sentences: Sequence[Any], size: int) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    """The inputs, and the true arcs [sentences, size, size]."""
    X, Y = parsing.examples(sentences)
    places = np.array([np.pad(x, [(0, size - len(x))] * 2 + [(0, 0)]) for x in X])
    words = np.arange(size) < np.array([len(x) for x in X])[:, None]
    arcs = np.eye(size, dtype=int)[[np.pad(y, (1, size - 1 - len(y))) for y in Y]]
    arcs[:, 0] = 0
    return (places, words[:, :, None] & words[:, None]), arcs


def main(run: Run) -> None:
    train, test = ([s for s in part if len(s) <= LONGEST.value] for part in parsing.treebank())
    (X, Y), (X_test, Y_test) = (
        padded(part, LONGEST.value + 1) for part in (train[: 40 if run.quick else None], test)
    )
    loss = jssvm.Hamming(count=True, cost=0.5)  # a wrong head changes two indicators
    problem = jssvm.Problem(
        parser, X, Y, like=np.zeros(parsing.SIZE), C=PRICE.value * len(Y), loss=loss
    )
    fit, counted = jssvm.fit(problem, tol=0.01), Y_test * X_test[1]
    found = {
        "Each word under the next": np.eye(Y.shape[1], k=1),
        "jssvm": jssvm.predict(fit, X_test),
    }
    scores = {name: float(np.sum(counted * arcs) / counted.sum()) for name, arcs in found.items()}
    run.write_fit("Attachment score", scores, fit)


if __name__ == "__main__":
    PRICE = flags.DEFINE_float("price", 0.01, "C divided by the number of sentences.")
    LONGEST = flags.DEFINE_integer("longest", 20, "The most words of a sentence that is used.")
    launch("parsing_jax", main)
