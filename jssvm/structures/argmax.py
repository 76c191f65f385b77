"""Any structure: scores for its parts, and a function that finds the best output."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.runtime.arrays import namespace
from jssvm.runtime.options import FLAG, FUNCTION, check, require
from jssvm.runtime.pytree import Leaf, Tree, hashable, pytree, static
from jssvm.structures.base import Marginals, Structure, as_scores, check_scores


@pytree
class Argmax(Structure):
    """A user's structure. Each part is a binary node, and only `argmax` knows the valid outputs."""

    node: Array  # [parts]: all scores, flattened and concatenated
    edge: Array  # [0]
    argmax: Callable[[Tree], Tree] = static()
    proves: bool = static()
    tree: Any = static()  # the pytree of the user's scores; `shapes` has its leaves' shapes
    shapes: tuple[tuple[int, ...], ...] = static()

    @property
    def states(self) -> int:
        return 2

    @property
    def exact(self) -> bool:
        return self.proves

    @property
    def oracle(self) -> Callable[["Argmax"], Array]:
        return Argmax._best

    def _best(self) -> Array:
        try:
            found = self.argmax(self.output(self.node))
        except jax.errors.JAXTypeError as error:
            raise TypeError(
                "JAX cannot trace this argmax: write it with jax.numpy and jax.lax, or train a "
                "plain Python model with StructuredSVM"
            ) from error
        return self.labels_of(found, what="argmax's answer")

    def indicators(self, labels: Array) -> Marginals:
        return Marginals(labels.astype(self.node.dtype), self.edge)

    def labels_of(self, output: Tree, batch: int = 0, what: str = "the labels") -> Leaf:
        xp = namespace(output)
        try:
            leaves = [xp.asarray(leaf) for leaf in self.tree.flatten_up_to(output)]
        except ValueError as error:
            raise ValueError(f"{what} must have the form of the scores: {error}") from None
        found = tuple(leaf.shape[batch:] for leaf in leaves)
        require(
            found == self.shapes,
            f"{what} must be indicators in the shapes of the scores, {self.shapes}, not {found}",
        )
        return xp.concatenate([leaf.reshape(*leaf.shape[:batch], -1) for leaf in leaves], axis=-1)

    def output(self, labels: Array) -> Tree:
        ends = np.cumsum([0, *map(math.prod, self.shapes)])
        parts = zip(ends, ends[1:], self.shapes, strict=False)
        return self.tree.unflatten(
            [labels[start:end].reshape(shape) for start, end, shape in parts]
        )


def structure(scores: Tree, argmax: Callable[[Tree], Tree], *, exact: bool = False) -> Structure:
    """Defines any structured output by the scores of its parts and a function for its argmax.

    An output y is a 0/1 indicator for each part, and its score is ⟨scores, y⟩. A model may return
    the result in place of an MRF.

    Args:
      scores: A pytree of arrays, with a score for each part that an output can have.
      argmax: A function that JAX can trace. It takes such scores and returns the best output, as
        0/1 indicators in the same pytree and shapes.
      exact: Whether `argmax` always finds the maximum. A fit has an upper bound only if this is
        True. Training notices some wrong answers, but not all.

    Returns:
      The structure, for `Problem` or `hinge_loss`.

    Examples:
      >>> best_two = lambda scores: jnp.zeros(4).at[jax.lax.top_k(scores, 2)[1]].set(1)
      >>> float(structure(jnp.arange(4.0), best_two).score(jnp.array([0, 0, 1, 1])))
      5.0
    """
    check(FUNCTION, argmax=argmax)
    check(FLAG, exact=exact)
    leaves, tree = jax.tree.flatten(scores)
    require(leaves, "scores must hold at least one array")
    leaves = as_scores(*leaves)
    flat = jnp.concatenate([leaf.ravel() for leaf in leaves])
    check_scores(scores=flat)
    shapes = tuple(leaf.shape for leaf in leaves)
    return Argmax(flat, flat[:0], hashable(argmax), bool(exact), tree, shapes)
