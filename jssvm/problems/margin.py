"""The margin problem, which is all that a solver sees of a model and its data.

    minimise ½‖w‖² + Σᵢ cᵢ max over y of Hᵢ(y),   Hᵢ(y) = Δ(yᵢ, y) + w·Ψ(xᵢ, y) − w·Ψ(xᵢ, yᵢ)

Hᵢ(y) is the *violation* of the margin by output y, and its maximum is the example's slack ξᵢ. The
*price* cᵢ of that slack is C times the example's share of the sample weights.

Every model computes scores θ = Aw, one for each *part* of an output, such as a node in a state. A
constraint is a loss Δ and a sparse vector δ, which is the indicator of y's parts minus that of the
true output's parts:

    Hᵢ(y) = Δ + δ·θ        Ψ(xᵢ, y) − Ψ(xᵢ, yᵢ) = Aᵀδ

So a constraint costs memory and time only where y differs from the truth. A problem is a pytree,
and its operations are pure functions that see the n examples of one device. Padding is an example
whose price is 0.
"""

import abc
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh
from jax.typing import ArrayLike

from jssvm.choice.solvers import Traits
from jssvm.inference.oracle import OracleLike
from jssvm.problems.constraints import Constraints
from jssvm.problems.prices import checked_c, shares_of
from jssvm.problems.score_maps import ScoreMap, Scores, WeightScores, WeightShapes, project
from jssvm.problems.weight_layout import WeightLayout
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float, inner
from jssvm.runtime.pytree import (
    Leaf,
    Tree,
    changed,
    checked_pytree,
    host_only,
    per_device,
    pytree,
    static,
)


@pytree
class Point:
    """Weights, with their scores and squared norm, which are then computed only once."""

    weights: Tree
    scores: Array = per_device()  # [parts]: θ = Aw
    norm: Array  # ‖w‖²

    def times(self, scale: Array) -> "Point":
        """The point `scale` × w."""
        return Point(
            optax.tree.scale(scale, self.weights), scale * self.scores, scale**2 * self.norm
        )


class Extent(NamedTuple):
    """The sizes of a group of similar examples, from which solvers set their capacities."""

    examples: int  # on one device
    rows: int  # of the scores, for one example
    parts: int  # that one example's constraints can touch
    entries: int  # an estimate of the most nonzero entries in one δ


class Sensitivity(NamedTuple):
    """How large the error of H(y) can be if each score has an error of 1.

    The errors are taken to be independent, so those of k wrong nodes add up to √k.
    """

    margin: Array  # ℓ: the error of H(y) is at most Δ(y) / ℓ. It is 0 if some mistake is free
    each: Array  # [n]: Sᵢ, the largest error of any H(y) of the example


@checked_pytree
class MarginProblem(abc.ABC):
    """The data of a margin problem, and the operations that solvers use."""

    score_map: ScoreMap = per_device()  # A
    C: Leaf  # []
    shares: Leaf = per_device()  # [n]: the sample weights, which sum to 1 over all devices
    places: Leaf = per_device()  # [n]: the example in each place; −1 is padding
    floor: Tree  # like the weights: 0 where w ≥ 0 is required, else −∞; None if nowhere
    layout: WeightLayout  # converts between a solver's weights and the model's
    traits: Traits = static()  # for choosing a solver
    extents: tuple[Extent, ...] = static()
    weight_shapes: WeightShapes = static()
    mesh: Mesh | None = static()
    data: Any = host_only()  # the host's copy of the data, from which the arrays were packed

    decoder: ClassVar[OracleLike] = "auto"  # what "auto" stands for in a prediction
    latent = False  # whether some labels are unknown; if so, the problem implements `latent.Latent`

    @abc.abstractmethod
    def separate(
        self,
        point: Point,
        slack: Array,
        wanted: Array | None = None,
        *,
        room: int = 0,
        in_weights: bool = False,
    ) -> Constraints:
        """The separation oracle: finds each example's most violated constraint at `point`.

        Args:
          point: The weights and their scores.
          slack: [n], the largest violation already known. An exact oracle must at least match it.
          wanted: [n], a mask of the examples to run the oracle on. The default is all of them.
          room: The capacity of the list of nonzero entries of all δ. With 0, only the losses,
            violations and bounds are returned.
          in_weights: Whether to list the entries of Aᵀδ instead of δ. It cannot be used with a
            kernel.
        """

    @abc.abstractmethod
    def minibatches(self, key: Array, size: int) -> list[Tree]:
        """Splits the examples into random minibatches of at most `size`.

        Returns a pytree for each group of examples, whose first axis runs over its minibatches.
        """

    @abc.abstractmethod
    def plane(self, weights: Tree, batch: Tree) -> tuple[Array, Tree]:
        """Returns Σ cᵢ Δ and Σ cᵢ Aᵀδ over the oracle's answers for a minibatch, on all devices."""

    @abc.abstractmethod
    def lengths(self) -> Scores:
        """Returns the diagonal of AAᵀ, as `Scores` that broadcast to all parts.

        Weighting the squared entries of δ by it gives a cheap estimate of ‖Aᵀδ‖².
        """

    @abc.abstractmethod
    def metric(self, parts: Array) -> Array:
        """The weight ω of each of these parts in the distance between constraints."""

    @abc.abstractmethod
    def preconditioner(self, uses: Array) -> Tree:
        """Returns an upper bound on Σᵢ AᵢᵀAᵢ / ω: a `Spectrum` or `Diagonal` for each weight array.

        `uses` [parts] counts the examples whose constraints touch each part.
        """

    @abc.abstractmethod
    def unit_loss(self, losses: Array | None = None, lengths: Array | None = None) -> Array:
        """Returns the loss of a typical single mistake, which sets the scale of the scores.

        A problem that does not know it estimates it from some constraints' `losses` and their
        `lengths` ‖δ‖².
        """

    @abc.abstractmethod
    def mean_loss(self, weights: Tree, decoder: OracleLike) -> float:
        """Returns the weighted mean loss of the training set's predictions, on the host."""

    @property
    def prices(self) -> Array:
        """[n]: cᵢ, the weight of each example's slack in the objective."""
        return jnp.asarray(self.C * self.shares, default_float())

    @property
    def zeros(self) -> Tree:
        """w = 0."""
        return self.weight_shapes.zeros()

    def at(self, weights: Tree, wanted: Array | None = None) -> Point:
        """Computes θ = Aw and ‖w‖². Only the scores of the `wanted` [n] have to be computed."""
        scores = self.score_map.scores(weights)
        return Point(weights, scores.flat(), self._norm(weights, scores))

    def transpose(self, change: Array) -> Tree:
        """Returns Aᵀ `change`, summed over devices. For `change` = −Σ cᵢ αᵢᵧ δᵢᵧ that is w(α)."""
        return devices.total(self.score_map.transpose(self.score_map.unflatten(change)))

    def image(self, weights: Tree) -> Tree:
        """See `ScoreMap.image`. Without a kernel the scores are unused, and are compiled away."""
        return self.score_map.image(weights, self.score_map.scores(weights))

    def norm(self, weights: Tree) -> Array:
        """‖w‖²."""
        return self._norm(weights, self.score_map.scores(weights))

    def _norm(self, weights: Tree, scores: Scores) -> Array:
        # Rounding can make a Gram matrix indefinite, and a negative norm would falsify both bounds.
        return jnp.abs(inner(weights, self.score_map.image(weights, scores)))

    def project(self, weights: Tree) -> Tree:
        """The nearest weights that obey the sign constraints."""
        return project(weights, self.floor)

    def total(self, values: ArrayLike) -> Array:
        """Σᵢ cᵢ valueᵢ over all devices."""
        prices = self.prices
        return devices.total(jnp.sum(jnp.where(prices == 0, 0, prices * values)))

    def count(self, mask: Array) -> Array:
        """Counts the examples on all devices for which `mask` [n] is True."""
        return devices.total(jnp.sum(mask, dtype=jnp.int32))

    def sensitivity(self) -> Sensitivity:
        """Returns how errors in the scores affect H. It is used only if `term_size` is not 0."""
        return Sensitivity(jnp.ones(()), jnp.ones(len(self.shares)))

    def term_size(self, weights: Tree) -> Array:
        """Returns the largest √Σⱼ (xⱼwⱼ)² of any score, which sets the score's rounding error.

        It is 0 if the scores are the weights themselves.
        """
        return jnp.zeros(())

    def longest_row(self) -> Array:
        """Returns the largest norm of a row of A, or 0 if products with A involve no rounding."""
        return jnp.zeros(())

    def factored(self) -> Self:
        """Returns the problem with its preconditioner computed, for reuse at every C and fold."""
        return self

    def for_steps(self) -> Self:
        """Returns the problem without `layout`, which no step needs, so that more problems can
        share one compiled program."""
        return changed(self, layout=None)

    def defining_arrays(self) -> list[Leaf]:
        """Returns the arrays that a solver's state depends on, apart from C and sample weights."""
        return jax.tree.leaves(changed(self, C=None, shares=None, layout=None))

    def in_weights(self) -> Self:
        """Returns the problem with A = I, for constraints from `separate(in_weights=True)`."""
        size = self.weight_shapes.size
        extents = (Extent(len(self.shares), size, size, size),)
        return changed(self, score_map=WeightScores(self.weight_shapes), extents=extents)

    def in_float64(self) -> Self | None:
        """Rebuilds the problem from the user's unrounded data, or returns None if it cannot.

        Call this, and use the result, with JAX's x64 switch on.
        """
        return None

    def replace(self, **changes: Any) -> Self:
        """Returns the problem with another `C` or `sample_weight`, sharing all other arrays."""
        for name in changes.keys() - {"C", "sample_weight"}:
            raise TypeError(f"replace cannot change {name}: build a new problem instead")
        fields = {"C": checked_c(changes["C"])} if "C" in changes else {}
        if "sample_weight" in changes:
            fields["shares"] = shares_of(changes["sample_weight"], self.places, self.mesh)
        return changed(self, **fields)

    @property
    def sample_weight(self) -> np.ndarray:
        """The sample weights in the user's order of examples, scaled to sum to 1."""
        return self.in_order(self.shares)

    def in_order(self, values: Leaf) -> np.ndarray:
        """Fetches a solver's `values` [n], drops the padding, and restores the user's order."""
        values, places = devices.fetch((values, self.places))
        return values[np.argsort(places)[np.count_nonzero(places < 0) :]]

    @property
    def price(self) -> float:
        """C / n after the loss of one wrong node is scaled to 1, or 1 if that is not known."""
        return 1.0


def floor_of(nonnegative: Tree, zeros: Tree) -> Tree:
    """Converts a mask of the weights to `MarginProblem.floor`. A bool can stand for an array."""

    def floor(zero: np.ndarray, mask: ArrayLike) -> np.ndarray:
        if not (np.shape(mask) in ((), zero.shape) and np.isin(mask, (0, 1)).all()):
            raise ValueError(
                f"expected bools of shape {zero.shape}, and got shape {np.shape(mask)}"
            )
        return np.where(mask, zero, -np.inf).astype(zero.dtype)

    if nonnegative is None:
        return None
    try:
        return jax.tree.map(floor, zeros, nonnegative)
    except (ValueError, TypeError) as error:
        raise ValueError(f"nonnegative must be a mask shaped like the weights: {error}") from None
