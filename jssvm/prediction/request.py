"""One call's examples, and their answers."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.sharding import Mesh

from jssvm.models.base import Model
from jssvm.models.packing import Unpacked
from jssvm.runtime.pytree import Tree


@dataclasses.dataclass
class Request:
    """Examples with their node scores. See `Predictor.run` for the rest."""

    model: Model
    edge: Tree  # the edge weights
    inputs: Any
    unpacked: Unpacked
    scores: np.ndarray  # [rows of all examples, K]
    allowed: Sequence[np.ndarray] | None = None
    labels: Sequence[np.ndarray] | None = None
    mesh: Mesh | None = None

    def __post_init__(self) -> None:
        self.lengths = self.unpacked.sizes[:, 0]  # [n]: each example's rows
        self.starts = self.unpacked.starts
        self.count = len(self.lengths)


class Part(NamedTuple):
    """The answers of some examples, a row for each."""

    examples: np.ndarray
    per_example: dict[str, np.ndarray]
    per_node: dict[str, np.ndarray]  # the second axis is the nodes, with any padding


def merged(request: Request, parts: Iterable[Part], skip: Sequence[str] = ()) -> dict[str, Any]:
    """The answers of all examples in their order, without padding and without those in `skip`."""
    answers: dict[str, Any] = {}
    for examples, per_example, per_node in parts:
        for name, rows in (per_example | per_node).items():
            if name in skip:
                continue
            if name in per_node and request.model.nodes_vary:
                found = answers.get(name) or answers.setdefault(name, [None] * request.count)
                lengths = request.lengths[examples].tolist()
                for example, row, length in zip(examples.tolist(), rows, lengths, strict=True):
                    found[example] = row[:length]
            else:
                if name not in answers:
                    answers[name] = np.empty((request.count, *rows.shape[1:]), rows.dtype)
                answers[name][examples] = rows
    return answers
