"""A fitted model, and running inference with it over a data set."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jssvm.features import Kernel
from jssvm.features.explicit import Dense
from jssvm.features.kernels import kernel_scores
from jssvm.features.maps import FeatureMap
from jssvm.inference import Oracle, as_oracle, enumerable
from jssvm.inference.algorithms.reach import AFFORDABLE_LABELLINGS, MOST_LABELLINGS
from jssvm.inference.result import ask
from jssvm.models import Graph
from jssvm.models.base import Function, Model, Weights, is_forest
from jssvm.problems.batching import Data, Examples, arrange, checked_features, chunk_size, in_chunks
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix, default_float
from jssvm.structures import MRF, BinaryMRF, ForestMRF


def _searched(nodes: int, states: int) -> bool:
    return states == 2 and nodes <= 64


def _kinds(model: Graph, graphs: Sequence[Any]) -> np.ndarray:
    """For each graph, which exact methods it is within reach of."""

    def kind(nodes: int, edges: Any) -> int:
        if is_forest(nodes, np.reshape(edges, (-1, 2)).astype(int)):
            return 0
        labellings = model.states ** min(nodes, 64)
        reach = (
            labellings <= AFFORDABLE_LABELLINGS,
            labellings <= MOST_LABELLINGS,
            _searched(nodes, model.states),
        )
        return 4 - sum(reach)

    return np.array([kind(x[0].shape[0], x[1]) for x in graphs])


def automatic_decoder(shape: MRF) -> Oracle:
    """Exact where that is affordable, and relaxed elsewhere."""
    affordable = (
        isinstance(shape, BinaryMRF | ForestMRF)
        or enumerable(shape)
        or _searched(*shape.node.shape)
    )
    return Oracle("exact" if affordable else "relaxed")


def fitting_oracle(oracle: Any, shape: MRF, forest: bool) -> Any:
    """The oracle for MRFs of this shape. `exact` cannot see that a binary MRF is a forest."""
    oracle = automatic_decoder(shape) if oracle == "auto" else as_oracle(oracle)
    exact = isinstance(oracle, Oracle) and oracle.name == "exact"
    return Oracle("tree") if exact and forest and not enumerable(shape) else oracle


@dataclasses.dataclass(frozen=True)
class Decode:
    """A question for `Predictor.run`: the best labelling, and how good it is."""

    decoder: Any

    def __call__(self, mrf: MRF, forest: bool, labels: Array | None) -> dict[str, Array]:
        answer = ask(fitting_oracle(self.decoder, mrf, forest), mrf)
        score = mrf.score(answer.labels)
        return {
            "labels": answer.labels,
            "fractions": answer.marginals.node,
            "allowed": score > -jnp.inf,
            "impossible": answer.bound == -jnp.inf,
            "proved": answer.bound <= answer.score,
            "whole": jnp.all(answer.marginals.node == mrf.indicators(answer.labels).node),
        }


@dataclasses.dataclass(frozen=True, eq=False)
class Predictor:
    """All that prediction needs, on the host."""

    model: Model
    weights: Weights  # with an intercept and no kernel, the last row of `node` is the intercept
    intercept: bool = False
    kernel: Kernel | None = None
    support: Matrix | None = None  # the support vectors: one for each row of `weights.node`
    feature_map: FeatureMap | None = None

    def node_scores(self, matrix: Matrix) -> np.ndarray:
        """[rows, K] for feature rows."""
        node = self.weights.node
        if self.feature_map:
            matrix = self.feature_map(matrix)
        width = len(node) - self.intercept if self.support is None else self.support.shape[1]
        if matrix.shape[1] != width:
            raise ValueError(f"there are {matrix.shape[1]} features, but the model has {width}")
        if self.kernel:
            scores = kernel_scores(self.kernel, matrix, self.support, node, self.intercept)
        else:
            # In float32, BLAS would round a row's score differently by its place in the batch.
            scores = matrix @ node[:width].astype(float) + (node[-1] if self.intercept else 0)
        if not (np.abs(scores) <= np.finfo(default_float()).max).all():
            raise ValueError("the scores overflow: these features are far larger than in training")
        return scores.astype(default_float())

    def run(
        self,
        question: Callable[[MRF, bool, Array | None], dict[str, Array]],
        inputs: Any,
        *,
        allowed: Sequence[np.ndarray] | None = None,
        labels: Sequence[np.ndarray] | None = None,
        mesh: Mesh | None = None,
        per_node: Sequence[str] = (),
    ) -> dict[str, Any]:
        """Asks `question(mrf, forest, labels)` of every example's MRF, in compiled batches.

        Args:
          question: hashable, and equal by value if it is to compile once.
          inputs: a data set in the model's form.
          allowed: for each example, [nodes, states]: False forbids a state.
          labels: for each example, a labelling to pass on, padded with −1.
          mesh: devices to split the examples over.
          per_node: the answers whose first axis is the nodes. They lose their padding, and come
            as a list unless the model gives every example the same nodes.

        Returns each answer, with a row for each example.
        """
        unpacked = self.model.unpack(inputs)
        matrix = checked_features(unpacked)
        kinds = _kinds(self.model, inputs) if isinstance(self.model, Graph) else np.zeros(1)
        if kinds.min() < kinds.max() and not (mesh and mesh.is_multi_process):
            # Padded together, small graphs and trees would lose their exact methods.
            parts, merged = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)], []
            for part in parts:
                some = [
                    None if a is None else [a[i] for i in part.tolist()]
                    for a in (inputs, allowed, labels)
                ]
                merged.append(
                    self.run(
                        question,
                        some[0],
                        allowed=some[1],
                        labels=some[2],
                        mesh=mesh,
                        per_node=per_node,
                    )
                )
            return _interleaved(merged, np.argsort(np.concatenate(parts)))
        scores = self.node_scores(matrix)
        layout, groups = arrange(unpacked, mesh)
        data = Data(Dense(layout.rows_of(scores)), groups, self.model, unpacked.forest)
        edge = jax.tree.map(lambda leaf: np.asarray(leaf, default_float()), self.weights.edge)
        shapes = data.shapes(Weights(scores, edge))
        nodes = [len(shape.node) for shape in shapes]
        masks = None if allowed is None else layout.pad(allowed, nodes, True)
        truths = None if labels is None else layout.pad(labels, nodes, -1)
        split = devices.place(mesh, (data, masks, truths), devices.SPLIT)
        answers = _ask(
            *split, devices.place(mesh, edge, devices.WHOLE), question=question, mesh=mesh
        )
        ragged = not isinstance(self.model, Function) and not isinstance(shapes[0], BinaryMRF)

        def collected(name: str) -> Any:
            rows = layout.collect([answer[name] for answer in answers])
            if ragged and name in per_node:
                return [row[:size] for row, size in zip(rows, layout.sizes, strict=True)]
            return np.array(rows)

        return {name: collected(name) for name in answers[0]}

    def decode(self, inputs: Any, decoder: Any, **options: Any) -> dict[str, Any]:
        """Each example's best "labels", the node "fractions" behind them, and if it is "proved"."""
        question = Decode(decoder if decoder == "auto" else as_oracle(decoder))
        answers = self.run(question, inputs, per_node=("labels", "fractions"), **options)
        for example in np.flatnonzero(~answers["allowed"]):
            if answers["impossible"][example]:
                raise ValueError(f"example {example} has no allowed labelling")
            raise ValueError(
                f"the decoder found no allowed labelling of example {example}: try an exact one"
            )
        return answers | {"proved": answers["proved"] & answers["whole"]}


def _interleaved(parts: list[dict[str, Any]], order: np.ndarray) -> dict[str, Any]:
    """The answers of several runs as those of one."""

    def joined(name: str) -> Any:
        rows = [row for part in parts for row in part[name]]
        return (
            [rows[i] for i in order] if isinstance(parts[0][name], list) else np.array(rows)[order]
        )

    return {name: joined(name) for name in parts[0]}


def restricted(mrf: MRF, allowed: Array) -> MRF:
    """The MRF with −∞ wherever `allowed` [nodes, states] is False."""
    barrier = jnp.where(allowed, 0, -jnp.inf).astype(mrf.node.dtype)
    if isinstance(mrf, BinaryMRF):
        return dataclasses.replace(mrf, node=mrf.node + barrier[:, 1], off=mrf.off + barrier[:, 0])
    return dataclasses.replace(mrf, node=mrf.node + barrier)


@devices.compiled("question", "mesh")
def _ask(
    data: Data, masks: Any, truths: Any, edge: Any, *, question: Callable, mesh: Mesh | None
) -> list:
    def local(data: Data, masks: Any, truths: Any, edge: Any) -> list:
        def one(scores: Array, example: Examples, allowed: Array | None, labels: Any) -> Any:
            mrf = data.mrf(scores, edge, example)
            return question(
                mrf if allowed is None else restricted(mrf, allowed), data.forest, labels
            )

        scores, nothing = data.features.written_out(), [None] * len(data.groups)  # type: ignore[attr-defined]
        sizes = map(chunk_size, data.shapes(Weights(scores, edge)))
        parts = zip(
            sizes,
            data.by_group(scores),
            data.groups,
            masks or nothing,
            truths or nothing,
            strict=True,
        )
        return [in_chunks(one, *part) for part in parts]

    specs = devices.SPLIT, devices.SPLIT, devices.SPLIT, devices.WHOLE
    return devices.on_each(mesh, local, specs, devices.SPLIT)(data, masks, truths, edge)
