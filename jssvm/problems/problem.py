"""The margin problem of a model whose outputs are labellings of an MRF."""

import copy
import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np
import scipy.sparse
from jax.sharding import Mesh

from jssvm.choice import decoder_after, fitting_oracle, training_oracle
from jssvm.choice.solvers import Facts
from jssvm.features import Fourier, Kernel, Nystroem
from jssvm.inference.oracle import Oracle, as_argument
from jssvm.losses.names import RESCALING, Loss, as_loss
from jssvm.models.base import Function, Model
from jssvm.problems import networks
from jssvm.problems.feature_data import FeatureData
from jssvm.problems.function_data import FunctionData
from jssvm.problems.margin import Constraints, MarginProblem, Point, Sensitivity, Update, inner
from jssvm.problems.network_data import NetworkData
from jssvm.problems.networks import Networks
from jssvm.problems.score_maps import RowScores
from jssvm.problems.training_loss import TrainingLoss, checked_node_weight, weighted_costs
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float
from jssvm.runtime.options import NONE, POSITIVE, check, instance, require
from jssvm.runtime.precision import uncached_copy
from jssvm.runtime.pytree import hashable
from jssvm.structures import MRF

# Of an edge's parts against a node's, in the distance between constraints. A wrong node changes
# several edges, which would otherwise set every step's length.
_EDGE_WEIGHT = 0.5


class Problem(MarginProblem):
    """minimise ½‖w‖² + C · meanᵢ max over y of [Δ(yᵢ, y) + w·Ψ(xᵢ, y) − w·Ψ(xᵢ, yᵢ)].

    Args:
      model: one of `jssvm.models`, or a function from (weights, x) to an MRF whose scores are
        linear in the weights.
      inputs: a data set in the model's form; for a function, arrays with a row for each example.
      labels: each example's states, as whole numbers. With a function, −1 marks padding.
      like: for a function, any weights of the shape that it takes.
      C: the price of slack.
      loss: "hamming", "hamming_count", a `Hamming` or a `CostMatrix`; or "f1", "jaccard", "subset"
        or a function of the counts of false positives and false negatives.
      rescaling: "margin", as above, or "slack", for Δ(yᵢ, y) · [1 + w·Ψ(xᵢ, y) − w·Ψ(xᵢ, yᵢ)].
      oracle: a name, an `Oracle` or a function of an MRF. "auto" is exact on forests and relaxed
        on loopy graphs.
      kernel: a `Kernel` on the node features.
      feature_map: a `Nystroem` or `Fourier`, to train on explicit features that approximate it.
      intercept: whether to append a constant feature of 1, or add 1 to the kernel.
      row_length: without a kernel, training divides the features by it, so that the norm counts
        their weights that many times. A solution's predictor takes the features as given.
      sample_weight: [n], the weights of the mean.
      node_weight: shaped like `labels`, the weight of each node in the loss.
      nonnegative: a mask shaped like the weights: True where w ≥ 0 is required.
      mesh: devices to split the examples over. With several hosts, each passes its own examples.
    """

    def __init__(
        self,
        model: Model | Callable[[Any, Any], MRF],
        inputs: Any,
        labels: Any,
        *,
        like: Any = None,
        C: float = 100.0,
        loss: Any = "hamming",
        rescaling: str = "margin",
        oracle: Any = "auto",
        kernel: Kernel | None = None,
        feature_map: Nystroem | Fourier | None = None,
        intercept: bool = False,
        row_length: float = 1.0,
        sample_weight: Any = None,
        node_weight: Any = None,
        nonnegative: Any = None,
        mesh: Mesh | None = None,
    ) -> None:
        if isinstance(model, Model) != (like is None):
            raise ValueError("a function as the model needs like=weights, and no other model does")
        if like is not None and (kernel or intercept):
            raise ValueError("kernel and intercept need one of jssvm.models")
        check(POSITIVE, row_length=row_length)
        require(row_length == 1 or (like is None and not kernel), "row_length needs plain features")
        self.mesh = devices.as_mesh(mesh)
        _check_kernel(kernel, feature_map, self.mesh)
        common = {"nonnegative": nonnegative, "mesh": self.mesh}
        self._data: NetworkData
        if isinstance(model, Model):
            features: Any = {"kernel": kernel, "feature_map": feature_map, "row_length": row_length}
            self._data = FeatureData(
                model, inputs, labels, intercept=bool(intercept), **features, **common
            )
        else:
            self._data = FunctionData(
                Function(hashable(model)), inputs, labels, like=like, **common
            )
        self.zeros, self.floor = self._data.zeros, self._data.floor
        self.shape = self._data.shape
        self.node_weight = None  # or [nodes of all examples]
        if node_weight is not None:
            self.node_weight = checked_node_weight(node_weight, self._data.nodes)
        self._set(C=C, loss=loss, rescaling=rescaling, oracle=oracle, sample_weight=sample_weight)

    @property
    def data(self) -> NetworkData:
        return self._data

    @property
    def score_map(self) -> RowScores:
        return self.data.transposable

    @property
    def settings(self) -> dict[str, Any]:
        own = {"loss": self.loss, "rescaling": self.rescaling, "oracle": self._given_oracle}
        return super().settings | own

    def _set(self, *, loss: Any, rescaling: str, oracle: Any, **settings: Any) -> None:  # type: ignore[override]
        super()._set(**settings)
        self._set_loss(as_loss(loss), rescaling, oracle)
        data, shape, linear = self.data, self.data.shapes[-1], self._costs.linear
        self._given_oracle = oracle
        self.oracle = training_oracle(oracle, shape, data.forest) if linear else Oracle("exact")
        fractional = getattr(self.oracle, "fractional", False)
        exact_on_forest = data.forest and getattr(self.oracle, "proves", False)
        self.facts = Facts(
            examples=int(self.sum(data.count)),
            weights=sum(leaf.size for leaf in jax.tree.leaves(self.zeros)),
            parts=max(mrf.node.size for mrf in data.shapes),
            C=self.C,
            features=data.features,
            price=self.C / self.sum(data.count) / self.unit_loss(),
            kernel=data.kernel is not None,
            recomputed=data.recomputed,
            binary=shape.dense,
            relaxed=fractional and not data.forest,
            polytope=linear and (fractional or exact_on_forest),
            linear=linear,
            forbids=data.forbids,
            signs=self.floor is not None,
        )
        vars(self).pop("networks", None)

    def _set_loss(self, loss: Loss, rescaling: str, oracle: Any) -> None:
        """Keeps what is set up already, since a search for C comes here for every value."""
        check(RESCALING, rescaling=rescaling)
        if self.node_weight is not None and loss is not getattr(self, "loss", None):
            costs = weighted_costs(loss, self.data, self.node_weight)
            self._data = self.data.with_node_costs(costs)
        self.loss: Loss = loss
        self.rescaling, given = rescaling, (loss, rescaling == "slack", oracle, self.data)
        if not (hasattr(self, "_training_loss") and self._training_loss.is_for(*given)):
            self._training_loss: TrainingLoss = TrainingLoss(*given)
            self._costs = devices.copies(self.mesh, self._training_loss.costs)

    @property
    def loss_description(self) -> Any:
        return self._training_loss.description

    def with_node_costs(self, costs: np.ndarray | None) -> Self:
        """The problem whose loss is Δ(yᵢ, y) = Σᵥ costs[v, yᵥ], with no mean over the nodes.

        `costs` is [nodes, states] for this host's examples, one after another. It is finite, not
        negative, and 0 at each true state. None goes back to `loss`.
        """
        require(
            self.facts.linear,
            'unknown labels and hidden states need rescaling="margin", and a loss that adds up '
            "over nodes, such as Hamming or CostMatrix",
        )
        problem = copy.copy(self)
        problem._data = self.data.with_node_costs(costs)
        problem._set(**self.settings)
        return problem

    def in_float64(self) -> Self | None:
        if (data := self.data.in_float64()) is None:
            return None
        problem = uncached_copy(self)
        problem._data, problem.zeros, problem.floor = data, data.zeros, data.floor
        problem._set(**self.settings)
        return problem

    @functools.cached_property
    def networks(self) -> Networks:
        """The examples' MRFs, for a solver that needs more than constraints."""
        data, prices = self.data, self.data.layout.by_group(self.prices.astype(default_float()))
        found = Networks(self.score_map, data.placed_groups, tuple(prices), self._costs, data.build)
        return devices.place(self.mesh, found, devices.SHARDED)

    def at(self, weights: Any) -> Point:
        scores = self.data.scores(weights)
        return Point(weights, scores, abs(inner(weights, self._image(weights, scores))))

    def image(self, weights: Any) -> Any:
        return self._image(weights, self.at(weights).scores) if self.facts.kernel else weights

    def _image(self, weights: Any, scores: np.ndarray) -> Any:
        """Under a kernel, the inner product with a row's coefficients is that row's scores."""
        return weights._replace(node=self.row_scores(scores)) if self.facts.kernel else weights

    def pruned(self, weights: Any, dual_weights: Any) -> Any:
        if not self.facts.kernel:
            return weights
        return devices.fetch(networks.pruned(self.mesh, self.score_map, weights, dual_weights))

    def separate(
        self, point: Point, slack: np.ndarray, examples: np.ndarray | None = None
    ) -> Constraints:
        wanted = self.data.places >= 0  # an example with no price has a slack to report too
        if examples is not None:
            wanted &= np.isin(np.arange(len(wanted)), examples) & (self.prices > 0)
        losses, vectors, excess = self.data.separate(point, wanted, self._costs, self.oracle)
        violations = point.violations(losses, vectors)
        return Constraints(losses, vectors, violations, violations + excess)

    def transpose(self, change: np.ndarray) -> Any:
        return self.data.transpose(change.astype(default_float()))

    def epoch(
        self, update: Update, weights: Any, carried: Any, seed: int, batch_size: int
    ) -> tuple[Any, Any, Any, tuple[float, Any]]:
        fixed = {"update": update, "size": batch_size}
        given = as_argument(self.oracle), self.floor, weights, carried, np.uint32(seed)
        return devices.fetch(networks.epoch(self.mesh, self.networks, *given, **fixed))

    @functools.cached_property
    def metric(self) -> np.ndarray:
        edges = self.data.edge_metric
        return np.where(edges > 0, _EDGE_WEIGHT * edges, 1)

    def preconditioner(self, vectors: scipy.sparse.csr_array) -> Any:
        return self.data.preconditioner(1.0, 1 / _EDGE_WEIGHT, tables=False)

    @property
    def lengths(self) -> np.ndarray:
        return self.data.lengths

    def unit_loss(self, losses: Any = None, lengths: Any = None) -> float:
        """Under slack rescaling the margin is 1, and a larger loss acts as a larger C does. Under
        margin rescaling a smaller loss does, so here it counts as its inverse."""
        unit = self._training_loss.least_mistake(self.total)
        return 1 / unit if self.rescaling == "slack" else unit

    def sensitivity(self) -> Sensitivity:
        return self._training_loss.sensitivity(self.prices > 0)

    def mean_loss(self, weights: Any, decoder: Any) -> float:
        data = self.data
        decoder = fitting_oracle(decoder_after(self.oracle, decoder), data.shapes[-1], data.forest)
        losses = data.prediction_losses(self.at(weights), self.prices > 0, self._costs, decoder)
        return self.total(losses) / self.C


def _check_kernel(kernel: Any, feature_map: Any, mesh: Mesh | None) -> None:
    check(instance(Kernel, "a jssvm.features.Kernel") | NONE, kernel=kernel)
    check(instance(Nystroem | Fourier, "nystroem, fourier") | NONE, feature_map=feature_map)
    if feature_map and not kernel:
        raise ValueError('a feature map approximates a kernel: choose one, such as "rbf"')
    if kernel and mesh and mesh.is_multi_process:
        shared = isinstance(feature_map, Fourier) and not isinstance(kernel.gamma, str)
        require(shared, "hosts must share one feature map: use Fourier, with a number for gamma")
