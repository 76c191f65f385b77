"""`Problem`: a model, its data, a loss and C, checked and packed into one pytree.

This file only builds a problem. `margin.py` declares the operations that solvers use, and
`networks.py` implements them.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array
from jax.sharding import Mesh
from numpy.typing import ArrayLike

from jssvm.choice import decoder_after, fitting_oracle, training_oracle
from jssvm.choice.solvers import Traits
from jssvm.features import Fourier, Kernel, Nystroem
from jssvm.features.scaling import Scaling
from jssvm.inference.oracle import Oracle, OracleLike, as_argument
from jssvm.inference.result import Inference
from jssvm.losses.names import RESCALING, Loss, LossLike, as_loss
from jssvm.models.base import Function, Model
from jssvm.problems.feature_data import FeatureData
from jssvm.problems.function_data import FunctionData
from jssvm.problems.margin import Extent
from jssvm.problems.network_data import NetworkData
from jssvm.problems.networks import NetworkProblem
from jssvm.problems.prices import checked_c, shares_of
from jssvm.problems.score_maps import WeightShapes
from jssvm.problems.training_loss import checked_node_weight, training_loss, weighted_costs
from jssvm.runtime import devices
from jssvm.runtime.arrays import is_traced, round_up
from jssvm.runtime.options import NONE, POSITIVE, check, instance, require
from jssvm.runtime.pytree import Tree, changed, checked_pytree, hashable, host_only
from jssvm.structures import Structure

# `m3n` pays several times more for an edge in a list than in a dense table of all rows and edges.
# So it uses the list only above this many labels, and above this value of rows × labels².
_FEW_LABELS, _SMALL_TABLE = 24, 2**24
_NOT_TRACEABLE = (
    "this part of a Problem cannot be traced. C and sample_weight can be traced, and so can labels "
    "and dense inputs unless there is a feature_map, scaling or node_weight. The edges and edge "
    "features of a built-in model cannot. Build the Problem outside jit, vmap or grad, or write "
    "the model as a function"
)


@dataclasses.dataclass(frozen=True, eq=False)
class Arguments:
    """The arguments of `Problem` that `replace` needs to build the problem again."""

    loss: Loss
    rescaling: str
    oracle: OracleLike
    node_weight: np.ndarray | None  # [nodes of all examples]
    inputs: Tree
    labels: Tree
    pack: Callable[[Tree, Tree], NetworkData]  # checks and packs inputs and labels


@checked_pytree
class Problem(NetworkProblem):
    """A training problem: a model, its data, a loss and C.

    `solve` and `fit` find the weights w that minimise

        ½‖w‖² + C · meanᵢ max over y of [Δ(yᵢ, y) + w·Ψ(xᵢ, y) − w·Ψ(xᵢ, yᵢ)]

    where Δ is the loss, and w·Ψ(x, y) is the score that the model gives to output y for input x.

    A problem is a pytree, so it can be an argument of `jit` and `vmap`. `C`, `sample_weight`,
    `labels` and dense `inputs` may be traced. A traced value cannot be checked in advance, so an
    invalid one makes both bounds of the fit NaN.

    Args:
      model: A model from `jssvm.models`, or a JAX function from `(weights, x)` to an MRF or a
        `jssvm.structure`. The function's scores must be linear in the weights.
      inputs: The n training inputs, in the form that the model takes. For a function, they are an
        array or a pytree of arrays, with one row for each example.
      labels: The true state of each node of each example, as integers from 0. For a
        `jssvm.structure`, they are its 0/1 indicators. With a function as the model, pad an MRF's
        labels with −1, and pad a structure with indicators of 0 whose scores are −∞.
      like: Any weights of the shape that the function takes. It is required for a function, and not
        allowed for a built-in model.
      C: The weight of the mean slack in the objective. A larger C regularises less.
      loss: The loss Δ. "hamming" is the fraction of wrong nodes, and "hamming_count" is their
        number. A `Hamming` or a `CostMatrix` gives each kind of error its own cost. "f1",
        "jaccard", "subset", or a function of the counts of false positives and false negatives,
        scores an output as a whole.
      rescaling: "margin" gives the objective above. "slack" replaces the term in brackets by
        Δ(yᵢ, y) · [1 + w·Ψ(xᵢ, y) − w·Ψ(xᵢ, yᵢ)].
      oracle: The inference method that finds the maximum over y: a name, an `Oracle`, or a function
        of an MRF. "auto" is exact on chains, forests and attractive graphs with two states, and is
        the LP relaxation on other graphs with cycles.
      kernel: A `Kernel` on the node features. Edge scores stay linear.
      feature_map: A `Nystroem` or `Fourier` map. Training then uses explicit features that
        approximate `kernel`.
      intercept: Whether to append a constant feature of 1, or to add 1 to the kernel. The intercept
        is regularised like the other weights.
      row_length: A number by which training divides the features, but not the intercept. That
        multiplies the penalty on their weights by `row_length`². The fitted model takes the
        features undivided. It cannot be used with a kernel.
      scaling: A `Scaling` that training applies to the features first. The fitted model takes the
        features unscaled.
      sample_weight: The weight of each example in the mean, of shape `[n]`. A weight of 0 leaves
        the example out. By default all weights are equal.
      node_weight: The weight of each node in the loss, shaped like `labels`.
      nonnegative: A boolean mask shaped like the weights, which is True where a weight must not be
        negative. A single bool can stand for a whole array.
      mesh: The devices to split the examples over. With several hosts, each host passes its own
        examples.

    Raises:
      ValueError: If the data or an option is invalid, or two options cannot be combined.
      TypeError: If an argument is traced that cannot be.

    Examples:
      >>> from jssvm import models, solve
      >>> problem = Problem(models.MultiLabel(2), np.eye(2), np.eye(2, dtype=int), C=10.0)
      >>> solve(problem).status
      'converged'
    """

    arguments: Arguments = host_only()

    def __init__(
        self,
        model: Model | Callable[[Tree, Tree], Structure],
        inputs: Tree,
        labels: Tree,
        *,
        like: Tree = None,
        C: ArrayLike = 100.0,
        loss: LossLike = "hamming",
        rescaling: str = "margin",
        oracle: OracleLike = "auto",
        kernel: Kernel | None = None,
        feature_map: Nystroem | Fourier | None = None,
        intercept: bool = False,
        row_length: float = 1.0,
        scaling: Scaling | None = None,
        sample_weight: ArrayLike | None = None,
        node_weight: Any = None,
        nonnegative: Tree = None,
        mesh: Mesh | None = None,
    ) -> None:
        if isinstance(model, Model) != (like is None):
            raise ValueError(
                "pass like=weights, with weights of the right shape, if the model is a function. "
                "Leave like out if the model is one of jssvm.models"
            )
        if like is not None and (kernel or intercept or scaling):
            raise ValueError(
                "kernel, intercept and scaling need one of jssvm.models: if the model is a "
                "function, transform its inputs yourself"
            )
        if is_traced((row_length, node_weight, nonnegative)):
            raise TypeError(_NOT_TRACEABLE)
        check(POSITIVE, row_length=row_length)
        require(
            row_length == 1 or (like is None and not kernel),
            "row_length needs one of jssvm.models, and no kernel",
        )
        centred = scaling is not None and scaling.mean.any()
        require(
            not centred or intercept or kernel,
            "a scaling that subtracts a mean needs intercept=True or a kernel",
        )
        mesh = devices.as_mesh(mesh)
        _check_kernel(kernel, feature_map, mesh)
        options: dict[str, Any] = {"nonnegative": nonnegative, "mesh": mesh}
        if isinstance(model, Model):
            options |= {"kernel": kernel, "feature_map": feature_map, "row_length": row_length}
            options["scaling"] = scaling
            kind: Callable = functools.partial(FeatureData, model, intercept=bool(intercept))
        else:
            kind = functools.partial(FunctionData, Function(hashable(model)), like=like)
        traceable = not (feature_map or scaling) and node_weight is None
        pack = functools.partial(_packed, functools.partial(kind, **options), traceable)
        data, C = pack(inputs, labels), checked_c(C)
        if node_weight is not None:
            node_weight = checked_node_weight(node_weight, data.nodes)
        given = Arguments(as_loss(loss), rescaling, oracle, node_weight, inputs, labels, pack)
        shares = shares_of(sample_weight, data.places, mesh)
        vars(self).update(_fields(_weighted(data, given), given, shares), C=C)

    def replace(self, **changes: Any) -> Self:
        """Returns a copy of the problem with some of its arguments changed.

        The copy shares the arrays that stay the same, including the factorisation of XᵀX, so this
        is much cheaper than building a new problem.

        Args:
          **changes: New values for any of `C`, `sample_weight`, `loss`, `rescaling`, `oracle`,
            `inputs` and `labels`. New inputs and labels must keep the number of examples and their
            sizes.

        Raises:
          TypeError: If another argument is named. A problem that was itself passed to `jit` or
            `vmap` can change only `C` and `sample_weight`.
        """
        names = changes.keys() & {"loss", "rescaling", "oracle", "inputs", "labels"}
        own, problem = {name: changes.pop(name) for name in names}, self
        if own:
            if self.arguments is None:
                raise TypeError(
                    f"a Problem that was an argument of jit or vmap cannot change its {min(own)}: "
                    "let the function close over the problem, or build it inside"
                )
            given, data = dataclasses.replace(self.arguments, **own), self.data
            given = dataclasses.replace(given, loss=as_loss(given.loss))
            if names & {"inputs", "labels"}:
                data = given.pack(given.inputs, given.labels)
                require(
                    np.array_equal(data.places, self.data.places),
                    "the examples must keep their number and sizes: build a new Problem instead",
                )
            if names & {"inputs", "labels", "loss"}:
                data = _weighted(data, given)
            problem = changed(self, **_fields(data, given, self.shares))
        return NetworkProblem.replace(problem, **changes)

    def with_data(self, data: NetworkData) -> Self:
        """Returns the problem for the same examples with other labels, node costs or precision."""
        return changed(self, **_fields(data, self.arguments, self.shares))

    def with_node_costs(self, costs: np.ndarray | None) -> Self:
        """Returns the problem whose loss is Δ(yᵢ, y) = Σᵥ costs[v, yᵥ], summed over the nodes v.

        Args:
          costs: An array of shape `[nodes, states]`, with the nodes of this host's examples one
            after another. Costs must be finite, not negative, and 0 at each true state. None
            restores the problem's own `loss`.
        """
        require(
            self.traits.linear,
            'unknown labels and hidden states need rescaling="margin", and a loss that adds up '
            "over nodes, such as Hamming or CostMatrix",
        )
        return self.with_data(self.data.with_node_costs(costs))

    def with_negative_weight(self, weight: float) -> Self:
        """Returns the problem with the hinge of each negative label multiplied by `weight`.

        `weight` is at most 1. The model must have no edges, so that an example's slack is a sum of
        one hinge for each label. Scaling a label's loss and score then scales its hinge, because
        c·max(0, Δ + s) = max(0, cΔ + cs).
        """
        data, loss = self.data, self.arguments.loss
        plain = self.traits.linear and not (self.latent or data.kernel or len(data.pairs))
        require(
            plain,
            'negative_weight needs edges="none", no unknown labels, explicit features, '
            'rescaling="margin" and a Hamming loss',
        )
        factors, costs = np.where(data.labels == 1, 1, weight), data.node_costs
        costs = weighted_costs(loss, data, np.ones(len(factors))) if costs is None else costs
        data = data.with_factors(factors.reshape(data.count, -1))
        return self.with_data(data.with_node_costs(costs * factors[:, None]))

    def in_float64(self) -> Self | None:
        data = self.data and self.data.in_float64()
        return data and self.with_data(data)

    def factored(self) -> Self:
        if self.scales.bound is not None:
            return self
        if found := self.data and self.data.factored():
            return changed(self, score_map=found[0], scales=found[1])
        return changed(self, scales=_factored_scales(self.mesh, self))

    @property
    def mistake_cost(self) -> float:
        """The typical loss of one wrong node, computed on the host."""
        shares, sizes = devices.fetch((self.shares, self.loss_sizes))
        cost, mistakes = (devices.sum_over_hosts(self.mesh, shares @ own) for own in sizes[:2])
        return cost / mistakes if cost else 1.0

    @property
    def price(self) -> float:
        if is_traced((self.C, self.shares, self.loss_sizes)):
            return 1.0
        each = float(self.C) / devices.sum_over_hosts(self.mesh, len(self.sample_weight))
        return each * self.mistake_cost ** (1 if self.rescaling == "slack" else -1)

    def mean_loss(self, weights: Tree, decoder: OracleLike) -> float:
        shape = self.data.shapes[-1] if self.data else self.shape_of(self.groups[-1])
        decoder = as_argument(
            fitting_oracle(decoder_after(self.decoder, decoder), shape, self.traits.forest)
        )
        return float(_prediction_loss(self.mesh, self.for_steps(), weights, decoder))


@devices.program
def _factored_scales(problem: Problem) -> Tree:
    return NetworkProblem.factored(jax.lax.stop_gradient(problem)).scales


@devices.program
def _prediction_loss(problem: Problem, weights: Tree, decoder: Callable[..., Inference]) -> Array:
    return problem.prediction_loss(weights, decoder)


def _packed(
    pack: Callable[[Tree, Tree], NetworkData], traceable: bool, inputs: Tree, labels: Tree
) -> NetworkData:
    if is_traced((inputs, labels)) and not traceable:
        raise TypeError(_NOT_TRACEABLE)
    try:
        return pack(inputs, labels)
    except jax.errors.JAXTypeError as error:
        if is_traced((inputs, labels)):
            raise TypeError(_NOT_TRACEABLE) from error
        raise


def _weighted(data: NetworkData, given: Arguments) -> NetworkData:
    """Returns the data with the node costs that `node_weight` implies, if it was given."""
    if given.node_weight is None:
        return data
    return data.with_node_costs(weighted_costs(given.loss, data, given.node_weight))


def _fields(data: NetworkData, given: Arguments, shares: Array) -> dict[str, Any]:
    """Returns every field of a `Problem` except C."""
    check(RESCALING, rescaling=given.rescaling)
    costs, loss_sizes = training_loss(given.loss, given.rescaling == "slack", given.oracle, data)
    shape, weights = data.shapes[-1], WeightShapes.of(data.zeros)
    oracle = training_oracle(given.oracle, shape, data.forest) if costs.linear else Oracle("exact")
    fractional = getattr(oracle, "fractional", False)
    traits = Traits(
        examples=len(data.places) // data.layout.shards * (data.mesh.size if data.mesh else 1),
        weights=weights.size,
        parts=max(shape.node.size for shape in data.shapes),
        features=data.features,
        kernel=data.kernel is not None,
        recomputed=data.recomputed,
        binary=shape.binary,
        forest=data.forest,
        relaxed=fractional and not data.forest,
        polytope=costs.linear
        and (fractional or (data.forest and getattr(oracle, "proves", False))),
        linear=costs.linear,
        forbids=data.forbids,
        users_argmax=bool(shape.oracle),
        true_pairs=_true_pairs(data),
    )
    _, width, shared = data.shape
    extents = []
    for group, own in zip(data.groups, data.shapes, strict=True):
        (count, rows), parts = group.rows.shape, group.rows.shape[1] * width + shared
        extents.append(
            Extent(count // data.layout.shards, rows, parts, min(data.entries(own), parts))
        )
    return {
        "score_map": data.score_map,
        "shares": shares if data.valid is True else jnp.where(data.valid, shares, jnp.nan),
        "places": data.places,
        "floor": data.floor,
        "layout": data.weight_layout,
        "traits": traits,
        "extents": tuple(extents),
        "weight_shapes": weights,
        "mesh": data.mesh,
        "data": data,
        "groups": data.groups,
        "loss_sizes": loss_sizes,
        "costs": costs,
        "oracle": as_argument(oracle),
        "decoder": decoder_after(oracle, "auto"),
        "scales": data.scales,
        "build": data.build,
        "polytope": data.shapes[0].polytope(data.pairs),
        "rescaling": given.rescaling,
        "arguments": given,
    }


def _true_pairs(data: NetworkData) -> tuple[int, int] | None:
    """Returns `Traits.true_pairs`, or None if `m3n` should keep marginals for every edge."""
    labels, rows = data.shape[1], devices.sum_over_hosts(data.mesh, data.count)
    few = labels <= _FEW_LABELS or rows * labels**2 <= _SMALL_TABLE
    if few or data.pairs is None or is_traced(data.labels):
        return None
    truths = np.split(data.groups[0].labels * (data.places >= 0)[:, None], data.layout.shards)
    sparse = [scipy.sparse.csr_array(truth) for truth in truths]
    pairs = data.pairs.T if len(data.pairs) else None
    counts = np.array([(y.T @ y).tocsr()[*pairs] if pairs is not None else [] for y in sparse])
    most = devices.over_hosts(data.mesh, counts.sum(1).max()).max()
    distinct = devices.over_hosts(data.mesh, counts.any(0)).any(0).sum()
    return round_up(most), round_up(distinct)


def _check_kernel(
    kernel: Kernel | None, feature_map: Nystroem | Fourier | None, mesh: Mesh | None
) -> None:
    check(instance(Kernel, "a jssvm.features.Kernel") | NONE, kernel=kernel)
    check(instance(Nystroem | Fourier, "nystroem, fourier") | NONE, feature_map=feature_map)
    if feature_map and not kernel:
        raise ValueError('a feature map approximates a kernel, so pass a kernel too, such as "rbf"')
    if kernel and mesh and mesh.is_multi_process:
        shared = isinstance(feature_map, Fourier) and not isinstance(kernel.gamma, str)
        require(
            shared, "several hosts must share one feature map: use Fourier, with a number for gamma"
        )
