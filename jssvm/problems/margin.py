"""The margin problem: all that a solver sees of a model and its data.

    minimise ½‖w‖² + Σᵢ cᵢ max over y of Hᵢ(y),   Hᵢ(y) = Δ(yᵢ, y) + w·Ψ(xᵢ, y) − w·Ψ(xᵢ, yᵢ)

Every model computes scores θ = Aw, one for each *part* of an output, such as a node in a state. A
constraint is a loss and a sparse vector δ, the parts that y gains less those that it loses:

    Hᵢ(y) = Δ + δ·θ        Ψ(xᵢ, y) − Ψ(xᵢ, yᵢ) = Aᵀδ

So a constraint costs memory and time only where y differs from the truth. A problem is a pytree,
and its operations are pure functions that see one device's n examples. Padding is an example whose
price cᵢ is 0.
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
from jssvm.problems.constraints import Constraints
from jssvm.problems.prices import checked_c, shares_of
from jssvm.problems.score_maps import ScoreMap, WeightScores, WeightShapes, project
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
    """Weights, with the product that everything about them needs."""

    weights: Tree
    scores: Array = per_device()  # [parts]: θ = Aw
    norm: Array  # ‖w‖²

    def times(self, scale: Array) -> "Point":
        """The point `scale` × w."""
        return Point(
            optax.tree.scale(scale, self.weights), scale * self.scores, scale**2 * self.norm
        )


class Extent(NamedTuple):
    """The sizes of a group of like examples, from which solvers set their capacities."""

    examples: int  # on one device
    rows: int  # of the scores, for one example
    parts: int  # that one example's constraints can touch
    entries: int  # about the most that one of its δ has


class Sensitivity(NamedTuple):
    """How far H(y) is off if each score is off by 1. The errors of k wrong nodes add up to √k."""

    margin: Array  # ℓ: H(y) is off by at most Δ(y) / ℓ. It is 0 if some mistake costs nothing
    each: Array  # [n]: Sᵢ, the most that any H(y) of the example is off


@checked_pytree
class MarginProblem(abc.ABC):
    """The data of the problem, and the operations that solvers are written in."""

    score_map: ScoreMap = per_device()  # A
    C: Leaf  # []
    shares: Leaf = per_device()  # [n]: the sample weights, which sum to 1 over all devices
    places: Leaf = per_device()  # [n]: the example in each place; −1 is padding
    floor: Tree  # like the weights: 0 where w ≥ 0 is required, else −∞; None if nowhere
    layout: WeightLayout  # the way from a solver's weights to the model's
    traits: Traits = static()  # for choosing a solver
    extents: tuple[Extent, ...] = static()
    weight_shapes: WeightShapes = static()
    mesh: Mesh | None = static()
    data: Any = host_only()  # what the arrays were packed from

    decoder: ClassVar[Any] = "auto"  # what "auto" stands for in a prediction
    latent = False  # whether the truth is known only in part, which makes it a `latent.Latent`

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
        """The separation oracle: the most violated constraint at `point` of each example.

        Args:
          point: the weights and their scores.
          slack: [n], the largest violation already known, which an exact oracle must reach.
          wanted: [n], the examples to ask about; by default all.
          room: how many entries of the δ to keep, at the most.
          in_weights: whether to list those of Aᵀδ instead. Not under a kernel.
        """

    @abc.abstractmethod
    def minibatches(self, key: Array, size: int) -> list[Tree]:
        """Every example once, in random order. Each pytree has a row for each of some batches."""

    @abc.abstractmethod
    def plane(self, weights: Tree, batch: Tree) -> tuple[Array, Tree]:
        """Σ cᵢ Δ and Σ cᵢ Aᵀδ of the oracle's answers for a minibatch on every device."""

    @abc.abstractmethod
    def lengths(self) -> Tree:
        """The diagonal of AAᵀ, as `Scores` that broadcast. With it, δ's length stands in for that
        of Aᵀδ."""

    @abc.abstractmethod
    def metric(self, parts: Array) -> Array:
        """The weight ω of each of these parts in the distance between constraints."""

    @abc.abstractmethod
    def preconditioner(self, uses: Array) -> Tree:
        """A `Spectrum` or `Diagonal` for each array of weights, that bounds Σᵢ AᵢᵀAᵢ / ω.

        `uses` [parts] counts the examples whose constraints touch each part.
        """

    @abc.abstractmethod
    def unit_loss(self, losses: Array | None = None, lengths: Array | None = None) -> Array:
        """The loss of the least mistake, which sets the scale of the scores. If it is not known,
        some constraints' `losses` and ‖δ‖² tell."""

    @abc.abstractmethod
    def mean_loss(self, weights: Tree, decoder: Any) -> float:
        """On the host: the weighted mean of Δ(yᵢ, the prediction)."""

    @property
    def prices(self) -> Array:
        """[n]: cᵢ."""
        return jnp.asarray(self.C * self.shares, default_float())

    @property
    def zeros(self) -> Tree:
        """w = 0."""
        return self.weight_shapes.zeros()

    def at(self, weights: Tree, wanted: Array | None = None) -> Point:
        """θ = Aw. Only the scores of the `wanted` [n] need be computed."""
        scores = self.score_map.scores(weights)
        return Point(weights, scores.flat(), self._norm(weights, scores))

    def transpose(self, change: Array) -> Tree:
        """The weights Aᵀ `change`, summed over devices. For −Σ cᵢ αᵢᵧ δᵢᵧ they are w(α)."""
        return devices.total(self.score_map.transpose(self.score_map.unflatten(change)))

    def image(self, weights: Tree) -> Tree:
        """`ScoreMap.image`. Without a kernel, the compiler drops the product."""
        return self.score_map.image(weights, self.score_map.scores(weights))

    def norm(self, weights: Tree) -> Array:
        """‖w‖²."""
        return self._norm(weights, self.score_map.scores(weights))

    def _norm(self, weights: Tree, scores: Tree) -> Array:
        # Rounding can leave a kernel indefinite, and a negative norm would flatter both bounds.
        return jnp.abs(inner(weights, self.score_map.image(weights, scores)))

    def project(self, weights: Tree) -> Tree:
        """The nearest weights that obey the sign constraints."""
        return project(weights, self.floor)

    def total(self, values: ArrayLike) -> Array:
        """Σᵢ cᵢ valueᵢ over all devices."""
        prices = self.prices
        return devices.total(jnp.sum(jnp.where(prices == 0, 0, prices * values)))

    def count(self, mask: Array) -> Array:
        """For how many examples on all devices `mask` [n] holds."""
        return devices.total(jnp.sum(mask, dtype=jnp.int32))

    def sensitivity(self) -> Sensitivity:
        """It matters only if `term_size` is not 0."""
        return Sensitivity(jnp.ones(()), jnp.ones(len(self.shares)))

    def term_size(self, weights: Tree) -> Array:
        """The root of the sum of the squares of a score's terms, at its largest. It is 0 if the
        scores are the weights themselves."""
        return jnp.zeros(())

    def longest_row(self) -> Array:
        """The largest length of a row of A; 0 if no product with A is rounded."""
        return jnp.zeros(())

    def factored(self) -> Self:
        """The problem with what `preconditioner` needs worked out, once for every C and fold."""
        return self

    def for_steps(self) -> Self:
        """The problem without its `layout`, which no step needs, so that more problems share a
        compiled program."""
        return changed(self, layout=None)

    def defining_arrays(self) -> list[Leaf]:
        """All that a solver's state depends on, apart from the prices and what is static."""
        return jax.tree.leaves(changed(self, C=None, shares=None, layout=None))

    def in_weights(self) -> Self:
        """The problem as constraints that were found `in_weights` see it: each weight is a part."""
        size = self.weight_shapes.size
        extents = (Extent(len(self.shares), size, size, size),)
        return changed(self, score_map=WeightScores(self.weight_shapes), extents=extents)

    def in_float64(self) -> Self | None:
        """The same problem from the user's unrounded data, if it can be had. Call this, and use the
        result, with JAX's x64 switch on."""
        return None

    def replace(self, **changes: Any) -> Self:
        """The problem with another `C` or `sample_weight`. It shares this one's other arrays."""
        for name in changes.keys() - {"C", "sample_weight"}:
            raise TypeError(f"replace cannot change {name}")
        fields = {"C": checked_c(changes["C"])} if "C" in changes else {}
        if "sample_weight" in changes:
            fields["shares"] = shares_of(changes["sample_weight"], self.places, self.mesh)
        return changed(self, **fields)

    @property
    def sample_weight(self) -> np.ndarray:
        """On the host: `shares`, in the user's order of examples."""
        return self.in_order(self.shares)

    def in_order(self, values: Leaf) -> np.ndarray:
        """On the host: a solver's values [n] in the user's order of examples, without padding."""
        values, places = devices.fetch((values, self.places))
        return values[np.argsort(places)[np.count_nonzero(places < 0) :]]

    @property
    def price(self) -> float:
        """On the host: C / n, if the loss of one wrong node is scaled to 1. Unless a problem knows
        better, it is 1."""
        return 1.0


def floor_of(nonnegative: Tree, zeros: Tree) -> Tree:
    """`MarginProblem.floor` for a mask shaped like the weights. One bool stands for an array."""

    def floor(zero: np.ndarray, mask: ArrayLike) -> np.ndarray:
        if not (np.shape(mask) in ((), zero.shape) and np.isin(mask, (0, 1)).all()):
            raise ValueError(f"it needs {zero.shape} bools, not {np.shape(mask)}")
        return np.where(mask, zero, -np.inf).astype(zero.dtype)

    if nonnegative is None:
        return None
    try:
        return jax.tree.map(floor, zeros, nonnegative)
    except (ValueError, TypeError) as error:
        raise ValueError(f"nonnegative must be a mask shaped like the weights: {error}") from None
