"""What every reader and generator returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

Schema = dict[str, Any]
TABLE_TASKS = ("multilabel", "multioutput")  # those with a row of X and of Y for each example


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Inputs and labels, in the form that the estimator for `task` takes.

    Attributes:
        X: For "multilabel" and "multioutput", an [n, d] array or CSR matrix. For "chain", a list of
            [T, d] arrays or CSR matrices, or of lists of feature dicts. For "graph", a list of
            `(node_features, edges)`, or of `(node_features, edges, edge_features)`.
        Y: For "multilabel", an [n, L] array of 0 and 1; for "multioutput", [n, m] of text;
            otherwise a list with an array of classes for each example. None when a file to predict
            from has no labels. Under `partial`, an unknown label is −1 and an unknown class None.
        task: "multilabel", "multioutput", "chain" or "graph".
        feature_names: A name for each feature, or None when the file has none.
        label_names: A name for each column of Y, or None.
        schema: How the file was read, as plain JSON. Pass it to `read` to line up another file
            with this one.
        tokens: From CoNLL-U, each sentence as a list of `(word, UPOS, head)`. A head counts
            from 1, with 0 for the root and None where the file has none.
        words: From a file of tokens or sentences, each sentence's words.
        texts: Each sentence as the file has it, or None for one that it gives as tokens.
        ids: The cells of the column that `read` was given as `id`, as text.
        groups: The same for `groups`. Pass it to `fit`.
        sample_weight: [n], from an ARFF file with row weights. Pass it to `fit`.
    """

    X: Any
    Y: Any
    task: str
    feature_names: list[str] | None = None
    label_names: list[str] | None = None
    schema: Schema = field(default_factory=dict)
    tokens: list[list[tuple[str, str, int | None]]] | None = field(default=None, kw_only=True)
    words: list[Sequence[str]] | None = field(default=None, kw_only=True)
    texts: Sequence[str | None] | None = field(default=None, kw_only=True)
    ids: list[str] | None = field(default=None, kw_only=True)
    groups: list[str] | None = field(default=None, kw_only=True)
    sample_weight: Any = field(default=None, kw_only=True)

    def __repr__(self) -> str:
        if self.task in TABLE_TASKS:
            size = f"rows={self.X.shape[0]}, features={self.X.shape[1]}"
            labels = None if self.Y is None else self.Y.shape[1]
            return f"Dataset(task={self.task!r}, {size}, labels={labels})"
        return f"Dataset(task={self.task!r}, examples={len(self.X)})"
