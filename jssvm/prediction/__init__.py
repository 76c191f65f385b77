"""A fitted model, and running inference with it over a data set.

The host computes the node scores. Inference runs in a fixed set of compiled shapes (`blocks`),
apart from two common cases that need less: `tagging` and `active_labels`.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.sharding import Mesh

from jssvm.features import Kernel
from jssvm.features.maps import FeatureMap
from jssvm.features.scaling import Scaling
from jssvm.inference import as_oracle
from jssvm.inference.oracle import OracleLike
from jssvm.models.base import Model, Weights, checked_features
from jssvm.models.packing import Unpacked
from jssvm.prediction import active_labels, blocks, label_counts, tagging
from jssvm.prediction.couplings import Couplings
from jssvm.prediction.questions import Decode, Question
from jssvm.prediction.request import Request, merged
from jssvm.prediction.scores import NodeScores
from jssvm.runtime.arrays import Matrix, default_float
from jssvm.runtime.pytree import Tree


@dataclasses.dataclass(frozen=True, eq=False)
class Predictor:
    """All that prediction needs, on the host. Any number of threads may use one."""

    model: Model
    weights: Weights  # with an intercept and no kernel, the last row of `node` is the intercept
    intercept: bool = False
    kernel: Kernel | None = None
    support: Matrix | None = None  # the support vectors: one for each row of `weights.node`
    feature_map: FeatureMap | None = None
    offsets: np.ndarray | None = None  # [K], added to every node's scores after training
    scaling: Scaling | None = None  # of the rows, before a kernel or a feature map

    @property
    def own_weights(self) -> Tree:
        """The weights in the form that the model is called with."""
        return self.model.own_weights(self.weights)

    def features(self, unpacked: Unpacked) -> Matrix:
        """The checked rows. Weights in float64 may cancel a large mean, so it is not rounded."""
        unrounded = bool(self.scaling) or self.weights.node.dtype == np.float64
        return checked_features(unpacked, allow_empty=True, unrounded=unrounded)

    def node_scores(self, matrix: Matrix) -> np.ndarray:
        """[rows, K] for feature rows."""
        matrix = self.scaling(matrix).astype(default_float()) if self.scaling else matrix
        scores = self._node_scores(matrix)
        return scores if self.offsets is None else self.model.shifted(scores, self.offsets)

    def run(
        self,
        question: Question,
        inputs: Any,
        *,
        allowed: Sequence[np.ndarray] | None = None,
        labels: Sequence[np.ndarray] | None = None,
        mesh: Mesh | None = None,
    ) -> dict[str, Any]:
        """Asks the question of every example's MRF.

        Args:
          question: what to ask.
          inputs: a data set in the model's form.
          allowed: for each example, [nodes, states]: False forbids a state.
          labels: for each example, a labelling to pass on to the question.
          mesh: this host's devices in it share the examples.

        Returns each answer, with a row for each example. Those in `question.per_node` come as a
        list, unless the model gives every example the same nodes.
        """
        request = self._request(inputs, allowed, labels, mesh)
        return merged(request, blocks.ask(question, request, np.arange(request.count)))

    def decode(
        self,
        inputs: Any,
        decoder: OracleLike,
        *,
        allowed: Sequence[np.ndarray] | None = None,
        mesh: Mesh | None = None,
        fractions: bool = True,
        counts: label_counts.Counts | None = None,
    ) -> dict[str, Any]:
        """Each example's best "labels", the node "fractions" behind them, and if it is "proved".

        `counts` bounds how many binary labels are on. The fractions take no account of it.
        """
        question = Decode(decoder if decoder == "auto" else as_oracle(decoder))
        request = self._request(inputs, allowed, None, mesh)
        edges = self._couplings
        if question.name in ("auto", "exact", "relaxed") and edges and active_labels.pays(edges):
            parts = active_labels.decode(question, request, edges)
        elif question.passes_messages:
            parts = tagging.decode(question, request)
        else:
            parts = blocks.ask(question, request, np.arange(request.count))
        answers = merged(request, parts, skip=() if fractions else ("fractions",))
        for example in np.flatnonzero(~answers["allowed"]):
            if answers["impossible"][example]:
                raise ValueError(f"example {example} has no allowed labelling")
            raise ValueError(
                f'the decoder found no allowed labelling of example {example}: use decoder="exact"'
            )
        if counts and edges:
            label_counts.enforce(answers, request.scores, allowed, edges, counts)
        return answers

    def _request(
        self,
        inputs: Any,
        allowed: Sequence[np.ndarray] | None,
        labels: Sequence[np.ndarray] | None,
        mesh: Mesh | None,
    ) -> Request:
        unpacked = self.model.unpack(inputs)
        scores = self.node_scores(self.features(unpacked))
        edge = self.weights.edge
        return Request(self.model, edge, inputs, unpacked, scores, allowed, labels, mesh)

    @functools.cached_property
    def _node_scores(self) -> NodeScores:
        node = self.weights.node
        return NodeScores(node, self.intercept, self.kernel, self.support, self.feature_map)

    @functools.cached_property
    def _couplings(self) -> Couplings | None:
        pairs, (node, edge) = self.model.pairs, self.weights
        return None if pairs is None else Couplings(node.shape[1], pairs, edge)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the fields, and nothing cached."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
