"""What every reader and generator returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

Schema = dict[str, Any]
TABLE_TASKS = ("multilabel", "multioutput")  # those with a row of X and of Y for each example


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """The inputs and labels of a data set, in the form that the estimator for its task takes.

    Attributes:
        X: The inputs. For the tasks "multilabel" and "multioutput", an `[n, d]` array or CSR
            matrix. For "chain", a list of sequences, each a `[T, d]` array, a CSR matrix or a list
            of feature dicts. For "graph", a list of `(node_features, edges)` or
            `(node_features, edges, edge_features)`.
        Y: The labels, or None if the file has none. For "multilabel", an `[n, L]` array of 0 and
            1. For "multioutput", an `[n, m]` array of text. Otherwise, a list with an array of
            classes for each example. An unknown label is −1, and an unknown class is None.
        task: "multilabel", "multioutput", "chain" or "graph".
        feature_names: The name of each feature, or None if the file names none.
        label_names: The name of each column of `Y`, or None.
        schema: A description of how the file was read, as plain JSON. Pass it to `read` to give
            another file the same features and labels.
        tokens: For a CoNLL-U file, each sentence as a list of `(word, UPOS, head)`. Heads count
            from 1. The root's head is 0, and a missing head is None.
        words: For a file of tokens or sentences, the words of each sentence.
        texts: The original text of each sentence, or None for a sentence that came as tokens.
        ids: The cells of the column that was named in `read(id=...)`, as text.
        groups: The cells of the column that was named in `read(groups=...)`. Pass them to `fit`.
        sample_weight: The `[n]` row weights of an ARFF file, or None. Pass them to `fit`.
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
