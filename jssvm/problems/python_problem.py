"""The margin problem of a plain Python model: Ψ, Δ and an argmax, in PyStruct's protocol.

Its parts are the entries of Ψ, so A = I and δ = Ψ(xᵢ, ŷ) − Ψ(xᵢ, yᵢ). Both bounds are computed on
the host in float64.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import joblib
import numpy as np
import scipy.sparse

from jssvm.choice.solvers import Facts
from jssvm.features.spectrum import Diagonal
from jssvm.problems import python_calls as calls
from jssvm.problems.digests import digest
from jssvm.problems.margin import (
    Constraints,
    MarginProblem,
    Point,
    TrainingData,
    Update,
    floor_of,
    inner,
)
from jssvm.problems.score_maps import WeightScores
from jssvm.runtime import limits
from jssvm.runtime.arrays import default_float
from jssvm.runtime.options import COUNT, check

_METHODS = ("joint_feature", "loss", "inference", "loss_augmented_inference")
_ORACLE_ROUNDING = 1e-5  # of the terms of a score: an exact oracle may work in float32
_MISTAKE_LENGTH = 3  # ‖δ‖² of one wrong node in a built-in model, which step sizes are tuned to


class Coefficients(NamedTuple):
    """The weights of a Python model, in the place of a `Predictor`."""

    own_weights: np.ndarray


class PythonData(TrainingData):
    """A model's examples, each with Ψ(xᵢ, yᵢ)."""

    def __init__(self, model: Any, inputs: Sequence, outputs: Sequence, n_jobs: int | None) -> None:
        for name in _METHODS:
            if not callable(getattr(model, name, None)):
                raise ValueError(f"the model has no method {name}: it needs {', '.join(_METHODS)}")
        self.size = getattr(model, "size_joint_feature", 0)
        check(COUNT, **{"the model's size_joint_feature": self.size})
        limits.WEIGHTS.check(self.size)
        self.model, self.n_jobs, self.count = model, n_jobs, len(inputs)
        outputs = self._true_outputs(inputs, outputs)
        self.examples, self.places = list(zip(inputs, outputs, strict=True)), np.arange(self.count)
        losses, self.truths = self.answers(calls.truth, self.places, np.zeros(0))
        for example in np.flatnonzero(losses):
            raise ValueError(f"example {example}: loss(y, y) is {losses[example]:g}, and must be 0")

    def _true_outputs(self, inputs: Sequence, outputs: Sequence) -> Sequence:
        """The outputs in the form that `joint_feature` takes."""
        return outputs

    def answers(
        self, oracle: Callable, chosen: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, scipy.sparse.csr_array]:
        """Δ [chosen] and Ψ [chosen, weights] of the outputs `oracle(model, x, y, w)`."""
        numbered = [(i, *self.examples[i]) for i in chosen.tolist()]
        found = calls.in_parallel(
            functools.partial(calls.answer, oracle), self.model, numbered, weights, self.n_jobs
        )
        losses, columns, values = zip(*found, (0, np.zeros(0, np.int32), np.zeros(0)), strict=True)
        arrays = (
            np.concatenate(values),
            np.concatenate(columns),
            np.cumsum([0, *map(len, columns[:-1])]),
        )
        vectors = scipy.sparse.csr_array(arrays, (len(chosen), self.size))
        vectors.sum_duplicates()
        return np.array(losses[:-1], float), vectors

    @functools.cached_property
    def digest(self) -> str:
        """Python objects have no value to compare, so this goes by their pickles."""
        try:
            return digest(joblib.hash((self.model.__class__, self.examples)), self.truths)
        except Exception:  # whatever a user's object raises: no state is then taken over
            return str(np.random.default_rng().integers(2**62))

    def slopes(self, vectors: scipy.sparse.csr_array) -> np.ndarray:
        """[n, weights]: Aᵀδ for each of the `vectors`."""
        return vectors.toarray()

    def predictor(self, weights: np.ndarray) -> Coefficients:
        return Coefficients(np.array(weights, float))

    def weights_of(self, predictor: Coefficients) -> np.ndarray | None:
        return predictor.own_weights if np.shape(predictor.own_weights) == (self.size,) else None


class PythonProblem(MarginProblem):
    """minimise ½‖w‖² + C · meanᵢ max over y of [Δ(yᵢ, y) + w·Ψ(xᵢ, y) − w·Ψ(xᵢ, yᵢ)].

    `estimators.StructuredSVM` has the arguments.
    """

    mesh = None

    def __init__(
        self,
        data: PythonData,
        *,
        exact: bool,
        C: float = 100.0,
        sample_weight: Any = None,
        nonnegative: Any = None,
    ) -> None:
        self._data, self.exact, self.oracle = data, exact, f"exact={exact}"
        self.zeros, self.shape = np.zeros(data.size), (data.size, 1, 0)
        self.floor = floor_of(nonnegative, self.zeros)
        self._set(C=C, sample_weight=sample_weight)

    @property
    def data(self) -> PythonData:
        return self._data

    @property
    def facts(self) -> Facts:  # type: ignore[override]
        size, signs = self.data.size, self.floor is not None
        return Facts(
            examples=self.data.count,
            weights=size,
            parts=size,
            C=self.C,
            features=size,
            signs=signs,
            compiled=False,
        )

    @property
    def score_map(self) -> WeightScores:
        return WeightScores(self.data.size)

    def in_float64(self) -> Self:
        return self

    def at(self, weights: np.ndarray) -> Point:
        weights = np.asarray(weights, float)
        return Point(weights, weights, inner(weights, weights))

    def norm(self, weights: np.ndarray) -> float:
        return inner(weights, weights)

    def separate(
        self, point: Point, slack: np.ndarray, examples: np.ndarray | None = None
    ) -> Constraints:
        data, weights = self.data, point.weights
        chosen = (
            np.flatnonzero(self.prices) if examples is None else examples[self.prices[examples] > 0]
        )
        found, features = data.answers(calls.most_violated, chosen, weights)
        place = np.full(data.count, len(chosen))  # the others get an extra row of zeros
        place[chosen] = np.arange(len(chosen))
        vectors = features - data.truths[chosen]
        vectors.resize((len(chosen) + 1, data.size))
        losses, vectors = np.append(found, 0)[place], vectors[place]
        violations = point.violations(losses, vectors)
        if not self.exact:
            return Constraints(losses, vectors, violations, np.full(data.count, np.inf))
        terms = (abs(features) + abs(data.truths[chosen])) @ np.abs(weights) + found + slack[chosen]
        for i in chosen[violations[chosen] < slack[chosen] - _ORACLE_ROUNDING * terms]:
            raise ValueError(
                f"example {i}: loss_augmented_inference is not exact. Its answer violates the "
                f"margin by {violations[i]:.6g}, but the truth or an earlier answer by "
                f"{slack[i]:.6g}. It must maximise loss(y, y_hat) + w · joint_feature(x, y_hat); "
                "if it cannot, pass exact=False"
            )
        return Constraints(losses, vectors, violations, violations)

    def transpose(self, change: np.ndarray) -> np.ndarray:
        return change

    def epoch(
        self, update: Update, weights: Any, carried: Any, seed: int, batch_size: int
    ) -> tuple[Any, Any, Any, tuple[float, Any]]:
        order = np.random.default_rng(seed).permutation(self.data.count)
        batches = np.array_split(order, -(-len(order) // batch_size))
        mean, loss, slope = self.zeros, 0.0, self.zeros
        for batch in batches:
            found = self.separate(self.at(weights), np.zeros(len(order)), batch)
            own = found.vectors.T @ self.prices
            weights, carried = _updated(weights, carried, len(batches) * own, update)
            weights = self.project(np.asarray(weights, float))
            mean, loss, slope = (
                mean + weights / len(batches),
                loss + self.total(found.losses),
                slope + own,
            )
        return weights, carried, mean, (loss, slope)

    @property
    def metric(self) -> np.ndarray:
        return np.broadcast_to(1.0, self.data.size)

    lengths = metric

    def preconditioner(self, vectors: scipy.sparse.csr_array) -> Diagonal:
        """How many examples have each part."""
        ends = vectors.indptr[:: vectors.shape[0] // self.data.count].copy()
        used = scipy.sparse.csr_array(
            (vectors.data != 0, vectors.indices.copy(), ends), self.data.truths.shape
        )
        used.sum_duplicates()
        return Diagonal(np.bincount(used.indices, minlength=self.data.size).astype(default_float()))

    def unit_loss(self, losses: np.ndarray, lengths: np.ndarray) -> float:
        return (
            float(_MISTAKE_LENGTH * losses.sum() / lengths.sum())
            if losses.any() and lengths.any()
            else 1.0
        )

    def mean_loss(self, weights: np.ndarray, decoder: Any) -> float:
        chosen = np.flatnonzero(self.prices)
        return (
            self.prices[chosen] @ self.data.answers(calls.prediction, chosen, weights)[0] / self.C
        )


@functools.partial(jax.jit, static_argnums=3)
def _updated(weights: Any, carried: Any, slope: Any, update: Update) -> tuple[Any, Any]:
    return update(weights, carried, slope)
