"""The margin problem of a plain Python model: Ψ, Δ and an argmax, in PyStruct's protocol.

Its parts are the entries of Ψ, so A = I and δ = Ψ(xᵢ, ŷ) − Ψ(xᵢ, yᵢ). JAX cannot trace the model,
so a solver's step runs as Python, and calls compiled code between the passes of the oracle.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import joblib
import numpy as np
import scipy.sparse
from jax import Array
from numpy.typing import ArrayLike, DTypeLike

from jssvm.choice.solvers import Traits
from jssvm.features.spectrum import Diagonal
from jssvm.inference.oracle import OracleLike
from jssvm.problems import python_calls as calls
from jssvm.problems.constraints import Constraints, Entries
from jssvm.problems.margin import Extent, MarginProblem, Point, floor_of
from jssvm.problems.prices import checked_c, shares_of
from jssvm.problems.score_maps import Scores, WeightScores, WeightShapes
from jssvm.problems.weight_layout import WeightLayout
from jssvm.runtime import limits, precision
from jssvm.runtime.arrays import default_float, round_up
from jssvm.runtime.options import COUNT, check
from jssvm.runtime.pytree import Leaf, Tree, checked_pytree, static

_METHODS = ("joint_feature", "loss", "inference", "loss_augmented_inference")
# An exact oracle may miss the maximum by this fraction of the size of a score's terms, since it may
# work in float32.
_ORACLE_ROUNDING = 1e-5
_MISTAKE_LENGTH = 3  # ‖δ‖² of one wrong node in a built-in model, which step sizes are tuned to


class PythonData:
    """A model's examples, each with Ψ(xᵢ, yᵢ)."""

    def __init__(self, model: Any, inputs: Sequence, outputs: Sequence, n_jobs: int | None) -> None:
        for name in _METHODS:
            if not callable(getattr(model, name, None)):
                raise ValueError(f"the model has no method {name}: it needs {', '.join(_METHODS)}")
        self.size = getattr(model, "size_joint_feature", 0)
        check(COUNT, **{"the model's size_joint_feature": self.size})
        limits.WEIGHTS.check(self.size)
        # The model may use JAX itself, so its calls keep the user's setting of the x64 switch.
        self.float64 = not precision.in_float32()
        self.model, self.n_jobs, self.count = model, n_jobs, len(inputs)
        outputs = self._true_outputs(inputs, outputs)
        self.examples, self.places = list(zip(inputs, outputs, strict=True)), np.arange(self.count)
        losses, self.truths = self.answers(calls.truth, self.places, np.zeros(0))
        for example in np.flatnonzero(losses):
            raise ValueError(f"example {example}: loss(y, y) is {losses[example]:g}, and must be 0")

    def _true_outputs(self, inputs: Sequence, outputs: Sequence) -> Sequence:
        """The outputs in the form that `joint_feature` takes."""
        return outputs

    def call(self, function: Callable, items: list, weights: Leaf) -> list:
        """`function(model, item, weights)` for each item."""
        with precision.float64(self.float64):
            weights = np.asarray(weights, float)
            return calls.in_parallel(function, self.model, items, weights, self.n_jobs)

    def answers(
        self, oracle: Callable, chosen: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, scipy.sparse.csr_array]:
        """Δ [chosen] and Ψ [chosen, weights] of the outputs `oracle(model, x, y, w)`."""
        numbered = [(i, *self.examples[i]) for i in chosen.tolist()]
        found = self.call(functools.partial(calls.answer, oracle), numbered, weights)
        losses, columns, values = zip(*found, (0, np.zeros(0, np.int32), np.zeros(0)), strict=True)
        starts = np.cumsum([0, *map(len, columns[:-1])])
        arrays = np.concatenate(values), np.concatenate(columns), starts
        vectors = scipy.sparse.csr_array(arrays, (len(chosen), self.size))
        vectors.sum_duplicates()
        return np.array(losses[:-1], float), vectors

    @functools.cached_property
    def digest(self) -> np.ndarray:
        """A hash of the pickled examples, by which a warm start recognises the same data."""
        try:
            found = bytes.fromhex(joblib.hash((self.model.__class__, self.examples, self.truths)))
        except Exception:  # if they cannot be pickled, a random digest prevents any reuse
            found = np.random.default_rng().bytes(16)
        return np.frombuffer(found, np.uint32)


@checked_pytree
class PythonProblem(MarginProblem):
    """minimise ½‖w‖² + C · meanᵢ max over y of [Δ(yᵢ, y) + w·Ψ(xᵢ, y) − w·Ψ(xᵢ, yᵢ)].

    `estimators.StructuredSVM` describes the arguments.
    """

    digest: Leaf  # represents the examples in `defining_arrays`
    exact: bool = static()

    def __init__(
        self,
        data: PythonData,
        *,
        exact: bool,
        C: float = 100.0,
        sample_weight: ArrayLike | None = None,
        nonnegative: ArrayLike | None = None,
    ) -> None:
        size, zeros = data.size, np.zeros(data.size)
        shapes, places = WeightShapes.of(zeros), data.places.astype(np.int32)
        # Any output's Ψ has about as many nonzeros as the true output's, and δ has those of both.
        entries = min(round_up(2 * data.truths.nnz // data.count + 1, 1), size)
        vars(self).update(
            score_map=WeightScores(shapes),
            C=checked_c(C),
            shares=shares_of(sample_weight, places, None),
            places=places,
            floor=floor_of(nonnegative, zeros),
            layout=WeightLayout(None),
            traits=Traits(
                examples=data.count, weights=size, parts=size, features=size, traceable=False
            ),
            extents=(Extent(data.count, size, size, entries),),
            weight_shapes=shapes,
            mesh=None,
            data=data,
            digest=data.digest,
            exact=exact,
        )

    def in_float64(self) -> Self:
        return self

    def _answers(self, weights: np.ndarray, chosen: np.ndarray) -> tuple:
        """Returns Δ and δ of the oracle's answers, and the sum of the absolute terms in each H."""
        losses, features = self.data.answers(calls.most_violated, chosen, weights)
        truths = self.data.truths[chosen]
        return losses, features - truths, (abs(features) + abs(truths)) @ np.abs(weights) + losses

    def separate(
        self,
        point: Point,
        slack: Array,
        wanted: Array | None = None,
        *,
        room: int = 0,
        in_weights: bool = False,
    ) -> Constraints:
        weights, count = np.asarray(point.weights, float), self.data.count
        chosen = np.flatnonzero(
            (np.asarray(self.shares) > 0) & (True if wanted is None else np.asarray(wanted))
        )
        losses, vectors, terms = self._answers(weights, chosen)
        violations, known = losses + vectors @ weights, np.asarray(slack)[chosen]
        missed = violations < known - _ORACLE_ROUNDING * (terms + known)
        for i in np.flatnonzero(missed & self.exact):
            raise ValueError(
                f"example {chosen[i]}: loss_augmented_inference is not exact. Its answer violates "
                f"the margin by {violations[i]:.6g}, but the truth or an earlier answer by "
                f"{known[i]:.6g}. It must maximise loss(y, y_hat) + w · joint_feature(x, y_hat); "
                "if it cannot, pass exact=False"
            )

        def spread(values: np.ndarray, dtype: DTypeLike = default_float()) -> np.ndarray:  # noqa: B008
            return np.bincount(chosen, values, count).astype(dtype)

        def listed(values: np.ndarray, dtype: DTypeLike = np.int32) -> np.ndarray:
            return np.pad(values[:room], (0, max(room - len(values), 0))).astype(dtype)

        vectors.sort_indices()
        sizes = np.diff(vectors.indptr)
        lists = (
            listed(chosen.repeat(sizes)),
            listed(vectors.indices),
            listed(vectors.data, default_float()),
        )
        bounds = spread(violations) + (0 if self.exact else np.inf)
        entries = Entries(*lists, np.int32(vectors.nnz))
        return Constraints(
            spread(losses), spread(violations), bounds, spread(sizes, np.int32), entries
        )

    def minibatches(self, key: Array, size: int) -> list[Tree]:
        count, batches = self.data.count, -(-self.data.count // size)
        order = jax.random.permutation(key, batches * -(-count // batches))
        return [np.asarray(order).reshape(batches, -1)]

    def plane(self, weights: Array, batch: np.ndarray) -> tuple[Leaf, Leaf]:
        prices, chosen = np.asarray(self.prices), batch[batch < self.data.count]
        chosen = chosen[prices[chosen] > 0]
        losses, vectors, _ = self._answers(np.asarray(weights, float), chosen)
        return prices[chosen] @ losses, vectors.T @ prices[chosen]

    def lengths(self) -> Scores:
        return Scores(np.ones((1, 1), default_float()), np.zeros(0, default_float()))

    def metric(self, parts: Array) -> Array:
        return jnp.ones(parts.shape)

    def preconditioner(self, uses: Array) -> Diagonal:
        return Diagonal(uses)

    def unit_loss(self, losses: Array | None = None, lengths: Array | None = None) -> Array:
        assert losses is not None and lengths is not None
        known = (losses.sum() > 0) & (lengths.sum() > 0)
        return jnp.where(known, _MISTAKE_LENGTH * losses.sum() / lengths.sum(), 1)

    def mean_loss(self, weights: Array, decoder: OracleLike) -> float:
        chosen = np.flatnonzero(self.shares)
        return self.shares[chosen] @ self.data.answers(calls.prediction, chosen, weights)[0]
