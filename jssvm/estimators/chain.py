"""Sequence labelling."""

import dataclasses
from typing import Any

import numpy as np

from jssvm.estimators.max_margin import MaxMargin
from jssvm.estimators.nodes import NodeClassifier
from jssvm.models import Chain


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class ChainClassifier(NodeClassifier):
    """A chain model, however it is trained."""

    forbidden: Any = None

    def _inputs(self, X: Any, *, reset: bool) -> list[Any]:
        if not hasattr(X, "__len__") or getattr(X, "ndim", 1) == 2:
            raise ValueError(
                "X must be a list of sequences, each [steps, features] or a list of dicts"
            )
        pairs = [x if _has_edge_features(x) else (x, None) for x in X]
        nodes = self._node_features([pair[0] for pair in pairs], reset)
        counts = [matrix.shape[0] - 1 for matrix in nodes]
        edges = self._edge_features([pair[1] for pair in pairs], counts, reset)
        return nodes if edges is None else list(zip(nodes, edges, strict=True))

    def _model(self, inputs: Any, states: Any, sample_weight: Any) -> Chain:
        index = self._index() | {None: -1}
        if isinstance(self.forbidden, str) and self.forbidden == "bio":
            inside = [tag for tag in index if str(tag).startswith("I-")]
            pairs = [(a, b) for a in index for b in inside if a not in (b, f"B-{b[2:]}")]
        else:
            pairs = [] if self.forbidden is None else list(self.forbidden)
        for pair in pairs:
            if len(pair) != 2 or pair[0] not in index or pair[1] is None or pair[1] not in index:
                raise ValueError(f'forbidden must be "bio" or pairs of classes, not {pair!r}')
        return Chain(
            len(self.classes_),
            edge_features=self.n_edge_features_,
            symmetric=bool(self.symmetric),
            forbidden=tuple((index[a], index[b]) for a, b in pairs),
        )

    @property
    def transition_(self) -> np.ndarray:
        """[from, to], or [edge features, from, to]."""
        return self._tables()


def _has_edge_features(x: Any) -> bool:
    return (
        isinstance(x, tuple)
        and len(x) == 2
        and not isinstance(x[0], dict)
        and (np.ndim(x[0]) == 2 or np.ndim(x[1]) == 2)
    )


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class ChainSSVM(ChainClassifier, MaxMargin):
    """A max-margin Markov network over sequences.

    X is a list of sequences: [T, d] matrices, dense or sparse, or lists of feature dicts. A tuple
    (sequence, edge features [T − 1, F]) gives each step its own transition scores. y is a list of
    [T] classes.

    Attributes:
      classes: all classes, if training lacks some.
      symmetric: whether a → b and b → a share their weight.
      forbidden: pairs of classes (from, to) that never follow each other, with None for the start;
        or "bio", under which I-X follows only B-X or I-X.
    """
