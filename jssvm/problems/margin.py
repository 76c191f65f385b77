"""The margin problem: all that a solver sees of a model and its data.

    minimise ½‖w‖² + Σᵢ cᵢ max over y of Hᵢ(y),   Hᵢ(y) = Δ(yᵢ, y) + w·Ψ(xᵢ, y) − w·Ψ(xᵢ, yᵢ)

Every model computes scores θ = Aw, one for each *part* of an output, such as a node in a state. A
constraint is a loss and a sparse vector δ, the parts that y gains less those that it loses:

    Hᵢ(y) = Δ + δ·θ        Ψ(xᵢ, y) − Ψ(xᵢ, yᵢ) = Aᵀδ

So a constraint costs memory and time only where y differs from the truth. Arrays here are on the
host, with a row for each of this host's examples; padding is an example whose price is 0.
"""

import abc
import copy
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import numpy as np
import scipy.sparse
from jax.sharding import Mesh

from jssvm.choice.solvers import Facts
from jssvm.problems.score_maps import ScoreMap, project
from jssvm.runtime import devices
from jssvm.runtime.options import POSITIVE, check
from jssvm.runtime.pytree import pytree


@pytree
class Point:
    """The weights w = `scale` × `unscaled`, with the product that everything about them needs."""

    unscaled: Any
    scores: np.ndarray  # [parts]: θ of the unscaled weights
    norm: float  # ‖w‖²
    scale: float = 1.0

    @property
    def weights(self) -> Any:
        return jax.tree.map(lambda leaf: leaf * self.scale, self.unscaled)

    def times(self, scale: float) -> "Point":
        """The point `scale` × w."""
        scale = float(scale)  # a NumPy number would widen float32 weights
        return Point(self.unscaled, self.scores, self.norm * scale**2, self.scale * scale)

    def violations(self, losses: np.ndarray, vectors: scipy.sparse.csr_array) -> np.ndarray:
        """H = Δ + δ·θ of each constraint, shaped like `losses` and summed in float64."""
        return losses + self.scale * (vectors @ self.scores).reshape(losses.shape)


@dataclasses.dataclass(frozen=True, eq=False)
class Constraints:
    """The separation oracle's answer ŷ for each example; the truth where it was not asked."""

    losses: np.ndarray  # [n]: Δ(yᵢ, ŷ)
    vectors: scipy.sparse.csr_array  # [n, parts]: δ
    violations: np.ndarray  # [n]: H(ŷ)
    bounds: np.ndarray  # [n]: no output's H is larger; +∞ if the oracle proves nothing


class Sensitivity(NamedTuple):
    """How far H(y) is off if each score is off by 1. The errors of k wrong nodes add up to √k."""

    margin: float  # ℓ: H(y) is off by at most Δ(y) / ℓ. It is 0 if some mistake costs nothing
    each: np.ndarray  # [n]: Sᵢ, the most that any H(y) of the example is off


# (weights, what the rule carries, the slope of Σᵢ cᵢ Hᵢ as a minibatch estimates it) to the next
# weights and what it carries. It is compiled, so it must be hashable.
Update = Callable[[Any, Any, Any], tuple[Any, Any]]


class MarginProblem(abc.ABC):
    """A solver calls the operations below, and runs its inner loops on `score_map`."""

    C: float
    sample_weight: np.ndarray  # in the user's order of examples
    prices: np.ndarray  # [n]: cᵢ
    mesh: Mesh | None
    zeros: Any  # w = 0
    floor: Any  # like the weights: 0 where w ≥ 0 is required, else −∞; None if nowhere
    shape: tuple[int, int, int]  # of one device's `score_map`
    facts: Facts  # for choosing a solver and its sizes
    oracle: Any
    latent = False  # whether the truth is known only in part, which makes it a `latent.Latent`

    @property
    @abc.abstractmethod
    def score_map(self) -> ScoreMap:
        """A, for compiled loops."""

    @abc.abstractmethod
    def at(self, weights: Any) -> Point:
        """θ = Aw."""

    @abc.abstractmethod
    def separate(
        self, point: Point, slack: np.ndarray, examples: np.ndarray | None = None
    ) -> Constraints:
        """The most violated constraint at `point` of the `examples`, by default all with a price.

        `slack` [n] is the largest violation already known, which an exact oracle must reach.
        """

    @abc.abstractmethod
    def transpose(self, change: np.ndarray) -> Any:
        """The weights Aᵀ `change`, summed over hosts. For −Σ cᵢ αᵢᵧ δᵢᵧ they are w(α)."""

    @abc.abstractmethod
    def epoch(
        self, update: Update, weights: Any, carried: Any, seed: int, batch_size: int
    ) -> tuple[Any, Any, Any, tuple[float, Any]]:
        """Asks the oracle about every example in random order, and updates after each minibatch.

        Returns the last weights and `carried`, the mean of the iterates, and Σᵢ cᵢ Δ and
        Σᵢ cᵢ Aᵀδ of the answers.
        """

    @property
    @abc.abstractmethod
    def metric(self) -> np.ndarray:
        """[parts]: the weight ω of each in the distance between constraints."""

    @abc.abstractmethod
    def preconditioner(self, vectors: scipy.sparse.csr_array) -> Any:
        """A `Spectrum` or `Diagonal` for each array of weights, that bounds Σᵢ AᵢᵀAᵢ / ω on the
        parts of these constraints."""

    @property
    @abc.abstractmethod
    def lengths(self) -> np.ndarray:
        """[parts]: the diagonal of AAᵀ, with which δ's length stands in for that of Aᵀδ."""

    @abc.abstractmethod
    def unit_loss(self, losses: np.ndarray, lengths: np.ndarray) -> float:
        """The loss of the least mistake, which sets the scale of the scores. If it is not known,
        some constraints' `losses` and ‖δ‖² tell."""

    @abc.abstractmethod
    def mean_loss(self, weights: Any, decoder: Any) -> float:
        """The weighted mean of Δ(yᵢ, the prediction)."""

    @property
    @abc.abstractmethod
    def data(self) -> "TrainingData":
        """What stays the same when `replace` is called."""

    @property
    def parts(self) -> int:
        """How many scores this host's devices have between them."""
        return devices.local_shards(self.mesh) * (self.shape[0] * self.shape[1] + self.shape[2])

    def row_scores(self, scores: np.ndarray) -> np.ndarray:
        """[rows, width]: `scores` [parts] without the shared ones."""
        (rows, width, _), shards = self.shape, devices.local_shards(self.mesh)
        return scores.reshape(shards, -1)[:, : rows * width].reshape(-1, width)

    def image(self, weights: Any) -> Any:
        """The v with ⟨w, u⟩ = Σ v∘u for all weights u: w itself, except under a kernel."""
        return weights

    def pruned(self, weights: Any, dual_weights: Any) -> Any:
        """Under a kernel, `weights` without the rows that the dual has dropped."""
        return weights

    def norm(self, weights: Any) -> float:
        """‖w‖². Rounding can leave a kernel indefinite, and a negative norm would flatter both
        bounds."""
        return abs(inner(weights, self.image(weights)))

    def project(self, weights: Any) -> Any:
        """The nearest weights that obey the sign constraints."""
        return project(weights, self.floor, np.maximum)

    def total(self, values: np.ndarray) -> float:
        """Σᵢ cᵢ valueᵢ over all hosts."""
        return self.sum(np.dot(self.prices, np.where(self.prices > 0, values, 0)))

    def sum(self, value: Any) -> float:
        """The sum of a number over all hosts."""
        return float(devices.over_hosts(self.mesh, np.float64(value)).sum())

    def replace(self, **changes: Any) -> Self:
        """The problem with other `settings`. It shares this one's arrays and their factoring."""
        problem = copy.copy(self)
        problem._set(**self.settings | changes)
        return problem

    def sensitivity(self) -> Sensitivity:
        """It matters only if `TrainingData.term_size` is not 0."""
        return Sensitivity(1.0, np.ones(len(self.prices)))

    def in_float64(self) -> Self | None:
        """The same problem from the user's unrounded data, if it can be had. Call this, and use the
        result, with JAX's x64 switch on."""
        return None

    @property
    def settings(self) -> dict[str, Any]:
        """What `replace` can change."""
        return {"C": self.C, "sample_weight": self.sample_weight}

    @property
    def loss_description(self) -> Any:
        """What tells this loss from those under which a solver's state is not valid."""
        return None

    def _set(self, *, C: float, sample_weight: Any) -> None:
        check(POSITIVE, C=C)
        self.C, self.sample_weight = float(C), checked_sample_weight(sample_weight, self.data.count)
        largest = devices.over_hosts(self.mesh, self.sample_weight.max()).max()
        if not largest > 0:
            raise ValueError("sample_weight is zero everywhere: some weight must be positive")
        shares = self.sample_weight / largest  # or their sum could overflow
        places = self.data.places
        self.prices = np.where(places >= 0, shares[places], 0) * (self.C / self.sum(shares.sum()))


class TrainingData(abc.ABC):
    """Labelled examples, and the way between a solver's weights and the user's."""

    count: int  # of this host's examples
    places: np.ndarray  # [n]: the example in each row of a solver's arrays; −1 is padding

    @property
    @abc.abstractmethod
    def digest(self) -> str:
        """Tells apart the data sets, models and layouts whose solver states do not mix."""

    @abc.abstractmethod
    def predictor(self, weights: Any) -> Any:
        """The model under a solver's weights."""

    @abc.abstractmethod
    def weights_of(self, predictor: Any) -> Any:
        """The weights of another fit, or None if they have no meaning here."""

    def term_size(self, weights: Any) -> float:
        """The root of the sum of the squares of a score's terms, at its largest. It is 0 if the
        scores are the weights themselves."""
        return 0.0

    @property
    def longest_row(self) -> float:
        """The largest length of a row of A; 0 if no product with A is rounded."""
        return 0.0

    def in_order(self, values: np.ndarray) -> np.ndarray:
        """A solver's values [n] in the user's order of examples, without padding."""
        return values[np.argsort(self.places)[len(self.places) - self.count :]]


def inner(first: Any, second: Any) -> float:
    """The sum of the products of all entries, in float64."""
    pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
    return float(sum(np.einsum("i,i", np.ravel(a), np.ravel(b), dtype=float) for a, b in pairs))


def checked_sample_weight(sample_weight: Any, count: int) -> np.ndarray:
    """[count] finite weights >= 0; ones for None."""
    weight = np.ones(count) if sample_weight is None else np.asarray(sample_weight, float)
    if weight.shape != (count,):
        raise ValueError(f"sample_weight must have shape ({count},), not {weight.shape}")
    for i in np.flatnonzero(~(np.isfinite(weight) & (weight >= 0))):
        raise ValueError(f"sample_weight[{i}] is {weight[i]}: weights must be finite and >= 0")
    return weight


def floor_of(nonnegative: Any, zeros: Any) -> Any:
    """`MarginProblem.floor` for a mask shaped like the weights. One bool stands for an array."""

    def floor(zero: np.ndarray, mask: Any) -> np.ndarray:
        if not (np.shape(mask) in ((), zero.shape) and np.isin(mask, (0, 1)).all()):
            raise ValueError(f"it needs {zero.shape} bools, not {np.shape(mask)}")
        return np.where(mask, zero, -np.inf).astype(zero.dtype)

    if nonnegative is None:
        return None
    try:
        return jax.tree.map(floor, zeros, nonnegative)
    except (ValueError, TypeError) as error:
        raise ValueError(f"nonnegative must be a mask shaped like the weights: {error}") from None
